//! Seeded random files: the compiler never panics, and `fmt` changes no plan.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value as Json;

use super::*;
use crate::store::SavedPlan;
use crate::syntax::tests::{seeded, token_soup};
use crate::syntax::{Diagnostic, Source, format};

fn text(text: &str) -> Result<Suite, Vec<Diagnostic>> {
    let options = Options { backend: Some("sim".into()), ..options() };
    compile(&[Input::Text { name: "a".into(), text: text.into() }], &options)
}

/// `~` marks where white space may go, and `¶` where a line may also break.
fn expression(atoms: &'static str, forms: &'static str) -> impl Strategy<Value = String> {
    let split = |list: &'static str| select(list.split('|').collect::<Vec<_>>());
    split(atoms).prop_map(String::from).prop_recursive(3, 12, 2, move |inner| {
        (split(forms), inner.clone(), inner).prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
    })
}

fn any_expression() -> impl Strategy<Value = String> {
    expression(
        "0|1|1e308|inf|5%|0s|720h|t|p|true|null|even|\"x\"|[]|{}|ttft|ttft.p99|errors|capacity|server(\"q\").max",
        "A+B|A-B|A*B|A/B|A^B|(A<B)|(A==B)|(A..B)|A and B|not A|-A|[A,B]|{a:A}|if(A,B,A)|min(A,B)|ramp(A,B)|\
         uniform(A,B)|gamma(A)|attainment(A)|recovery(A,B)|stage(A).errors|env(A,B)|clamp(A,B,A)",
    )
}

fn any_scenario() -> impl Strategy<Value = String> {
    let places = "seed = X|pause = X|tags = X|targets = X|matrix { m = X }|dataset = X|assert X|assert X < 1s|\
        assert every X: errors == 0|abort if X > 5|target { body = X }|target { models = X }|\
        stage b { rate = X; duration = 2s }|stage b { concurrency = X; duration = 2s }|\
        stage b { rate = 1; duration = X }|search b { rate = X; duration = 1s }|dataset synthetic { turns = X }";
    (select(places.split('|').collect::<Vec<_>>()), any_expression(), select(vec!["2", "t", "[1, 2]"])).prop_map(
        |(place, value, param)| format!("param p = {param}\nscenario a {{ {STAGE}; {} }}", place.replace('X', &value)),
    )
}

fn untidy_scenario() -> impl Strategy<Value = String> {
    let forms = "A~+¶B|A~*¶B|max~(¶A¶,¶B¶)|2(¶A¶)|abs(A~-¶B)|-¶-~A|if(not¶ t~<¶5 or¶ false,A,B)";
    let gaps = prop::collection::vec(0..7_usize, 200);
    (expression("1|.5|t|p|1s|10%", forms), gaps).prop_map(|(rate, gaps)| {
        let template = format!(
            "¶param p~=¶3~;¶scenario \"a # b\"~{{¶tags~=~[¶'x'¶,¶]~;¶target~{{¶body~=¶{{¶\"k\"¶:¶[~]¶}}¶}}~;¶\
             stage one~{{¶rate~=¶{rate}~;¶duration=1s¶}}~;¶search two{{rate=1~..¶9;duration=1s}}\n¶\
             assert every 1s~:¶stage~(\"one\")~.~ttft.p99.9~<=¶p*1s¶}}¶"
        );
        let mut gaps = gaps.into_iter().cycle();
        let fill = |c: char| match (c, gaps.next().unwrap_or(0)) {
            ('¶', gap) => ["", "", " ", "\n", "\n\n\n\t", "# c\n", "     # d \n  # e\n"][gap].to_owned(),
            ('~', gap) => ["", " ", "\t  "][gap % 3].to_owned(),
            _ => c.to_string(),
        };
        template.chars().map(fill).collect()
    })
}

/// The plan without what repeats its source.
fn meaning(source: &str) -> Json {
    fn strip(json: &mut Json) {
        match json {
            Json::Array(items) => items.iter_mut().for_each(strip),
            Json::Object(fields) => {
                fields.retain(|name, _| name != "quote" && name != "text");
                fields.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let mut json = serde_json::to_value(saved(text(source).unwrap().scenarios)).unwrap();
    strip(&mut json);
    json
}

fn saved(scenarios: Vec<Scenario>) -> Vec<SavedPlan> {
    scenarios.into_iter().map(SavedPlan::from).collect()
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn any_file_gives_a_plan_that_can_be_saved_or_an_error(source in prop_oneof![1 => token_soup(), 4 => any_scenario()]) {
        match text(&source) {
            Ok(Suite { scenarios, .. }) => {
                let json = serde_json::to_string(&saved(scenarios.clone())).unwrap();
                let read = serde_json::from_str::<Vec<SavedPlan>>(&json).unwrap();
                // By their text, since a formula may hold NaN.
                prop_assert_eq!(format!("{:?}", read.into_iter().map(Scenario::from).collect::<Vec<_>>()), format!("{scenarios:?}"));
            }
            Err(errors) => prop_assert!(errors.iter().all(|error| error.render().contains("a:"))),
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn fmt_keeps_the_plan_and_the_comments_and_is_idempotent(source in untidy_scenario()) {
        let tidy = |text: &str| format(&Source::new("a", "".as_ref(), text)).unwrap();
        let formatted = tidy(&source);
        prop_assert_eq!(&tidy(&formatted), &formatted);
        prop_assert_eq!(formatted.matches('#').count(), source.matches('#').count());
        prop_assert_eq!(meaning(&formatted), meaning(&source));
    }
}
