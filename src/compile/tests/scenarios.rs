//! Expressions, params, rules, datasets, matrices and selection.

use std::time::Duration;

use super::*;
use crate::plan::{
    Arrival, Condition, Length, Measure, RequestMetric, SearchVariable, Selector, Source, Statistic, Unit,
};

const USES_PEAK: &str = "scenario a { stage one { rate = peak; duration = 1m } }";

#[test]
fn rates_follow_the_rules_of_arithmetic() {
    for (rate, seconds, expected) in [
        ("min(40, 20+20*floor(t/300))", 299.0, 20.0),
        ("20(floor(t/5m))", 300.0, 20.0),
        ("12/2(3)", 0.0, 18.0),
        ("10 - 2 - 3", 0.0, 5.0),
        ("2^3^2", 0.0, 512.0),
        ("-2^2 + 5", 0.0, 1.0),
        ("100 + -t^2/1e4", 100.0, 99.0),
        ("2^-1", 0.0, 0.5),
        ("ramp(10, 20)", 150.0, 12.5),
        ("if(t < 1m or not t < 2m and false, 1, 2)", 30.0, 1.0),
        ("if(t != 5, 1, 2)", 5.0, 2.0),
        ("clamp(mod(t, 7), 1, 3)", 9.0, 2.0),
        ("50% * 1_000 + .5 + 1h30m + 500us", 0.0, 5900.5005),
        ("1 +\n 2 * (3\n + 4)", 0.0, 15.0),
    ] {
        let scenario = scenario(&format!("stage one {{ rate = {rate}; duration = 10m }}"));
        assert_eq!(first_rate(&scenario, seconds), expected, "{rate}");
    }
}

#[test]
fn limits_are_converted_to_the_unit_of_their_metric() {
    for (assertion, limit, unit) in [
        ("ttft.p99 < 1.5s", 1500.0, Unit::Ms),
        ("itl.max < 250us", 0.25, Unit::Ms),
        ("error_rate < 0.7%", 0.007, Unit::Share),
        ("error_rate < 0.007", 0.007, Unit::Share),
        ("throughput > 120/1m", 2.0, Unit::PerSecond),
        ("throughput > 90% * 40", 36.0, Unit::PerSecond),
        ("ttft.count > 5", 5.0, Unit::Number),
        ("ttft.p99 / ttft.median < 3", 3.0, Unit::Number),
        ("errors / requests < 1%", 0.01, Unit::Share),
        ("server(\"kv_cache\").max < 90%", 0.9, Unit::Share),
    ] {
        let scenario = scenario(&format!("{STAGE}; assert {assertion}"));
        let comparison = scenario.assertions[0].condition.comparisons()[0];
        assert_eq!((comparison.right.formula.evaluate(&[]), comparison.unit), (limit, unit), "{assertion}");
    }
}

#[test]
fn each_side_numbers_its_own_metrics() {
    let scenario = scenario(&format!(
        "{STAGE}; assert attainment(ttft < 1s) - error_rate >= 2 * baseline.stage(\"one\").turn(1).ttft.p99.9 / 1s"
    ));
    let comparison = scenario.assertions[0].condition.comparisons()[0];
    assert_eq!(comparison.left.formula.evaluate(&[0.75, 0.25]), 0.5);
    assert_eq!(comparison.right.formula.evaluate(&[250.0]), 0.5);
    let operand = &comparison.right.operands[0];
    let selector = Selector { baseline: true, stage: Some("one".into()), turn: Some(1), ..Selector::default() };
    assert_eq!(operand.selector, selector);
    assert_eq!(operand.measure, Measure::Statistic(RequestMetric::Ttft, Statistic::Percentile(99.9)));
}

#[test]
fn an_slo_adds_its_rules_to_the_block_that_names_it() {
    let scenario = only(file(
        "slo quick { assert ttft.p95 <  # why\n 1s }
         slo both { assert quick; assert quick; abort if error_rate > 20% }
         scenario a {
           stage one { rate = 1; duration = 1m; assert every 10s: both }
           search limit { rate = 1..200; duration = 5s; arrival = \"even\"; require quick }
           assert capacity >= 40 and errors == 0
         }",
    ));
    let [windowed, whole] = &scenario.assertions[..] else { panic!("{:?}", scenario.assertions) };
    assert_eq!((windowed.text.as_str(), windowed.stage.as_deref()), ("every 10s: ttft.p95 < 1s", Some("one")));
    assert_eq!((windowed.every, windowed.quote.line), (Some(Duration::from_secs(10)), 1));
    assert!(matches!(whole.condition, Condition::All(_)));
    assert_eq!(whole.condition.operands()[0].selector.stage.as_deref(), Some("limit"));
    assert_eq!((scenario.aborts.len(), scenario.aborts[0].every), (1, None));
    let Load::Search(search) = &scenario.stages[1].load else { panic!() };
    assert_eq!(
        (search.variable, search.low, search.high, search.precision),
        (SearchVariable::Rate(Arrival::Even), 1.0, 200.0, 0.05)
    );
    assert_eq!(search.requirements[0].text, "ttft.p95 < 1s");
}

#[test]
fn a_param_comes_from_the_flag_then_the_target_then_the_file_then_its_imports() {
    let peak = |own: &str, config: &str, options: Options| {
        let main =
            format!("import \"lib/rates.bench\"\n{own}\nscenario a {{ stage one {{ rate = twice; duration = 1m }} }}");
        let library = ("lib/rates.bench", "param twice = 2 * peak; param peak = 1");
        let config = format!("{SIM}{config}");
        first_rate(&only(folder(&[("a.bench", &main), library, ("benchrun.toml", &config)], &options)), 10.0) / 2.0
    };
    assert_eq!(peak("", "", options()), 1.0);
    assert_eq!(peak("param peak = 2", "", options()), 2.0);
    assert_eq!(peak("param peak = 2", "params = { peak = 3 }", options()), 3.0);
    assert_eq!(peak("param peak = 2", "params = { peak = \"t / 2\" }", options()), 5.0);
    assert_eq!(peak("param peak = 2", "params = { peak = 3 }", with_set("peak", "ramp(0, 24)")), 4.0);
}

#[test]
fn a_diamond_of_imports_declares_each_name_once() {
    let files = [
        ("a.bench", &*format!("import \"left.bench\"; import \"right.bench\"\n{USES_PEAK}")),
        ("left.bench", "import \"base.bench\""),
        ("right.bench", "import \"./base.bench\"; param peak = 2"),
        ("base.bench", "param peak = 1; dataset chat = synthetic {}; slo clean { assert errors == 0 }"),
    ];
    assert_eq!(first_rate(&only(folder(&files, &options())), 0.0), 2.0);
}

#[test]
fn a_flag_that_replaces_a_string_needs_no_quotes() {
    let text = format!("param name = \"a\"\nscenario a {{ target {{ model = name + \":\" + 8 }}; {STAGE} }}");
    for value in ["org/model-1.10", "1.10", "\"quoted\""] {
        let scenario = only(folder(&[("a.bench", &text)], &with_set("name", value)));
        assert_eq!(scenario.targets[0].models.keys().next().unwrap(), &format!("{}:8", value.trim_matches('"')));
    }
}

#[test]
fn a_variable_gives_text_or_a_number_or_its_default() {
    let text = format!("param peak = env(\"CARGO_PKG_VERSION_MINOR\") + env(\"BENCHRUN_UNSET\", 5)\n{USES_PEAK}");
    assert_eq!(first_rate(&only(file(&text)), 0.0), 5.0 + env!("CARGO_PKG_VERSION_MINOR").parse::<f64>().unwrap());
}

#[test]
fn datasets_are_listed_once_with_paths_beside_their_file() {
    let main = "import \"lib/data.bench\"
        scenario a {
          dataset mix { chat = 3; poem = 1; unused = 0 }
          stage one { rate = 1; duration = 1s }
          stage two { rate = 1; duration = 1s; dataset = chat }
          stage three { rate = 1; duration = 1s; dataset synthetic { turns = 3; think_time = uniform(1s, 2s) } }
          stage four { rate = 1; duration = 1s; dataset synthetic { input_tokens = lognormal(500, 0.5) } }
        }";
    let library =
        "dataset chat = sharegpt { path = \"chat.json\" }; dataset poem = sonnet { path = \"https://a.test/b\" }
        dataset unused = synthetic {}";
    let mut scenario = only(folder(&[("a.bench", main), ("lib/data.bench", library)], &options()));
    let names: Vec<_> = scenario.datasets.iter().map(|dataset| dataset.name.as_str()).collect();
    assert_eq!(names, ["chat", "poem", "mix", "synthetic", "synthetic-2"]);
    assert_eq!(scenario.stages.iter().map(|stage| stage.dataset).collect::<Vec<_>>(), [2, 0, 3, 4]);
    assert_eq!(scenario.datasets[2].source, Source::Mix { parts: vec![(0, 3.0), (1, 1.0)] });
    assert_eq!(scenario.datasets[3].think_time, Some(Length::Uniform { low: 1000.0, high: 2000.0 }));
    assert!(scenario.datasets[0].source.path_mut().unwrap().ends_with("lib/chat.json"));
    assert_eq!(scenario.datasets[1].source.path_mut().unwrap().to_str(), Some("https://a.test/b"));
}

#[test]
fn a_matrix_makes_a_case_of_each_combination() {
    let text = "dataset short = synthetic {}; dataset long = synthetic { input_tokens = 100 * users }
        scenario a {
          matrix { users = [1, 8]; data = [short, long]; span = [90s] }
          stage one { rate = users; duration = span; dataset data }
        }";
    let scenarios = file(text).unwrap().scenarios;
    assert_eq!(scenarios[1].name, "a [users=1, data=long, span=90s]");
    let Source::Synthetic(synthetic) = &scenarios[3].datasets[0].source else { panic!() };
    assert_eq!((scenarios.len(), synthetic.input_tokens), (4, Length::Fixed(800.0)));
    assert_eq!(scenarios[3].stages[0].duration, Some(Duration::from_secs(90)));
    let pinned =
        names(folder(&[("a.bench", text)], &Options { filters: vec!["=short".into()], ..with_set("users", "4") }));
    assert_eq!(pinned, ["a [users=4, data=short, span=90s]"]);
}

#[test]
fn folders_run_in_sorted_order_without_hidden_files() {
    let texts = ["b", "a/z", "a/c", ".git/x", "c"]
        .map(|name| (format!("{name}.bench"), format!("scenario \"{name}\" {{ {STAGE} }}")));
    let files: Vec<_> = texts.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    assert_eq!(names(folder(&files, &options())), ["a/c", "a/z", "b", "c"]);
}

#[test]
fn one_name_in_two_files_is_refused() {
    let text = format!("scenario a {{ {STAGE} }}");
    assert_eq!(
        folder(&[("a.bench", &text), ("b.bench", &text)], &options()).unwrap_err(),
        "two scenarios are named `a`\n"
    );
}

#[test]
fn tags_choose_and_the_config_skips_unless_they_are_named() {
    let text = format!(
        "scenario plain {{ {STAGE} }}; scenario night {{ tags = [night]; {STAGE} }}
         scenario soak {{ tags = [\"night\", \"long\"]; {STAGE} }}"
    );
    let config = format!("skip_tags = [\"long\"]\n{SIM}");
    let chosen = |tags: &[&str], skip_tags: &[&str]| {
        let [tags, skip_tags] = [tags, skip_tags].map(|tags| tags.iter().map(ToString::to_string).collect());
        names(folder(&[("a.bench", &text), ("benchrun.toml", &config)], &Options { tags, skip_tags, ..options() }))
    };
    assert_eq!(chosen(&[], &[]), ["plain", "night"]);
    assert_eq!(chosen(&["night"], &[]), ["night"]);
    assert_eq!(chosen(&["long"], &[]), ["soak"]);
    assert_eq!(chosen(&[], &["night"]), ["plain"]);
}

#[test]
fn a_skipped_case_needs_no_variable_but_is_still_checked() {
    let options = Options { filters: vec!["other".into()], ..options() };
    let text = |rest| format!("scenario a {{ target = absent; seed = env(\"BENCHRUN_UNSET\"); {STAGE}; {rest} }}");
    assert_eq!(folder(&[("a.bench", &text(""))], &options).unwrap().skipped, 1);
    assert!(folder(&[("a.bench", &text("assert ttft.p99 < 5"))], &options).is_err());
}

#[test]
fn the_editor_grammar_has_every_metric_and_kind_of_dataset() {
    use crate::compile::{schema, scope};
    let grammar = include_str!("../../../grammar/bench.tmLanguage.json");
    serde_json::from_str::<serde_json::Value>(grammar).unwrap();
    for name in scope::metric_names().chain(schema::dataset::KINDS.iter().map(|kind| kind.name)) {
        assert!(grammar.split(['(', '|', ')']).any(|word| word == name), "{name}");
    }
}

#[test]
fn a_declared_name_wins_over_a_metric_or_a_kind_of_dataset() {
    let scenario = only(file(
        "param output_tokens = 7\n dataset file = synthetic { output_tokens = output_tokens }
         scenario a { dataset file; stage one { rate = 1; duration = 1s }; assert output_tokens.min >= output_tokens }",
    ));
    let comparison = scenario.assertions[0].condition.comparisons()[0];
    assert_eq!((comparison.left.operands.len(), comparison.right.formula.evaluate(&[])), (1, 7.0));
    assert_eq!(scenario.datasets[0].name, "file");
}

#[test]
fn a_bare_one_is_refused_as_the_upper_limit_of_a_share() {
    let compiled = |rule: &str| file(&format!("scenario a {{ stage one {{ rate = 1; duration = 1s }}; {rule} }}"));
    for rule in
        ["assert error_rate < 1", "assert 1 >= error_rate", "assert not error_rate > 1", "abort if error_rate >= 1"]
    {
        assert!(compiled(rule).unwrap_err().contains("`1` means 100%"), "{rule}");
    }
    for rule in ["assert error_rate < 100%", "assert attainment(latency < 1s) >= 1", "assert errors < 1"] {
        assert!(compiled(rule).is_ok(), "{rule}");
    }
}
