//! Which target a case gets, and with which keys.

use std::time::Duration;

use super::*;
use crate::plan::{Secret, Target};

const CONFIG: &str = r#"
default_target = "sim"

[target.sim]
backend = "sim"
slots = 4
step_time = "2ms"
fail_share = "1%"

[target.staging]
backend = "vllm"
url = "https://staging.test/v1"
api_key = "key-${CARGO_PKG_NAME}-$${kept}\n"
headers = { X-Team = "search" }
models = { base = 9, lora = 1 }
body = { top_p = 0.9, top_k = -1, stop = ["a"], stream_options = "null" }
max_requests = 100

[target.local]
url = "http://localhost:1"
launch = "serve"

[target.unused]
url = "${BENCHRUN_UNSET}"
"#;

fn targets(lines: &str, options: &Options) -> Result<Vec<Target>, String> {
    let text = format!("scenario a {{ {lines}; {STAGE} }}");
    Ok(folder(&[("deep/a.bench", &text), ("benchrun.toml", CONFIG)], options)?.scenarios.remove(0).targets)
}

#[track_caller]
fn target(lines: &str, flags: &[(&str, &str)]) -> Target {
    let flag = |name| flags.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
    let (target, url, backend, model) = (flag("target"), flag("url"), flag("backend"), flag("model"));
    targets(lines, &Options { target, url, backend, model, ..options() }).unwrap().remove(0)
}

#[test]
fn the_flag_wins_over_the_scenario_and_that_over_the_default() {
    assert_eq!(target("", &[]).name, "sim");
    assert_eq!(target("target = staging", &[]).name, "staging");
    assert_eq!(target("target = staging", &[("target", "local")]).name, "local");
}

#[test]
fn toml_values_are_read_as_their_keys_need() {
    let simulator = target("", &[]).simulator.unwrap();
    assert_eq!((simulator.slots, simulator.step_time, simulator.fail_share), (4, Duration::from_millis(2), 0.01));
    let staging = target("target = staging", &[]);
    assert_eq!((staging.backend.as_str(), staging.api_key), ("openai", Some(Secret::new("key-benchrun-${kept}"))));
    let body = r#"{"top_p":0.9,"top_k":-1,"stop":["a"],"stream_options":null}"#;
    assert_eq!(serde_json::to_string(&staging.body).unwrap(), body);
    assert_eq!(target("target = local", &[]).ready_timeout, Duration::from_secs(600));
}

#[test]
fn inline_keys_override_the_named_target() {
    let merged = target("target { model = \"mine\"; timeout = 5s }", &[("target", "staging")]);
    assert_eq!((merged.models.keys().collect::<Vec<_>>(), merged.timeout.as_secs()), (vec![&"mine".to_owned()], 5));
    assert!(merged.api_key.is_some());
}

#[test]
fn an_inline_server_stands_alone_until_the_flag_replaces_it() {
    let inline = "target = staging; target { url = \"http://mine.test\"; model = \"mine\" }";
    let alone = target(inline, &[]);
    assert_eq!((alone.name.as_str(), alone.backend.as_str(), alone.api_key), ("default", "openai-chat", None));
    assert_eq!(target(inline, &[("target", "staging")]), target("target = staging", &[]));
    assert_eq!(target("target { backend = \"sim\" }", &[]).simulator.unwrap().slots, 64);
}

#[test]
fn credentials_stay_with_their_origin() {
    let moved = |url| target("target = staging", &[("url", url)]);
    assert!(moved("https://staging.test:443/other").api_key.is_some());
    for url in ["https://other.test/v1", "http://staging.test/v1", "https://staging.test:8443/v1"] {
        let moved = moved(url);
        assert_eq!((moved.api_key, moved.headers.len(), moved.max_requests), (None, 0, Some(100)), "{url}");
    }
    assert!(target("target = unused", &[("url", "http://mine.test")]).url.is_some());
}

#[test]
fn a_url_or_a_real_target_replaces_the_simulator_and_its_keys() {
    let at_url = target("target { slots = 2; protocol = openai }", &[("url", "http://mine.test")]);
    assert_eq!((at_url.backend.as_str(), at_url.simulator), ("openai-chat", None));
    assert_eq!(target("target { slots = 2 }", &[("target", "staging")]).simulator, None);
    assert!(targets("target = staging; target { slots = 2 }", &options()).unwrap_err().contains("only to a simulated"));
}

#[test]
fn a_backend_for_the_simulator_is_its_protocol() {
    let inline = "target { backend = \"openai-embeddings\" }";
    for simulated in [target("", &[("backend", "openai-embeddings")]), target(inline, &[])] {
        assert_eq!((simulated.backend.as_str(), simulated.stream), ("openai-embeddings", false));
        assert_eq!(simulated.simulator.unwrap().slots, 4);
    }
    assert_eq!(target(inline, &[("url", "http://mine.test")]).backend, "openai-embeddings");
}

#[test]
fn the_flag_leaves_several_targets_alone() {
    let found = targets("targets = [staging, sim]", &Options { target: Some("local".into()), ..options() }).unwrap();
    assert_eq!(found.iter().map(|target| target.name.as_str()).collect::<Vec<_>>(), ["staging", "sim"]);
    assert!(targets("targets = [staging, sim]", &Options { url: Some("http://a.test".into()), ..options() }).is_err());
}

#[test]
fn no_target_is_an_error_unless_nothing_will_be_sent() {
    let text = format!("scenario a {{ {STAGE}; assert target(\"b\").errors == 0 }}");
    let files = [("a.bench", text.as_str()), ("benchrun.toml", "")];
    assert_eq!(folder(&files, &options()).unwrap_err(), "this scenario has no target\n");
    assert!(!only(folder(&files, &Options { offline: true, ..options() })).is_simulated());
    assert!(targets("target = unused", &Options { offline: true, ..options() }).is_ok());
}

#[test]
fn a_plan_may_go_right_up_to_a_guard() {
    let plan = |rest| file(&format!("scenario a {{ target {{ max_rate = 10; max_requests = 100 }}; {rest} }}"));
    assert!(plan("stage one { rate = 10; duration = 10s }").is_ok());
    assert!(plan("requests = 100; stage one { rate = 10; duration = 1h }").is_ok());
    assert!(plan("stage one { rate = 10.1; duration = 1s }").is_err());
    assert!(plan("stage one { concurrency = 1; requests = 101 }").is_err());
    assert!(plan("dataset synthetic { turns = 2 }; stage one { rate = 10; requests = 51 }").is_err());
}

#[test]
fn max_requests_counts_over_the_selected_scenarios_of_one_target() {
    let scenario = |name: &str, host: &str, rest: &str| {
        let target = format!("target {{ url = \"http://{host}.test\"; max_requests = 100 }}");
        format!("scenario {name} {{ {target}; {rest}; stage one {{ rate = 10; requests = 50 }} }}\n")
    };
    let two = scenario("a", "paid", "seed = 1") + &scenario("b", "paid", "seed = 1");
    let compiled = |third: String, options: Options| folder(&[("a.bench", &(two.clone() + &third))], &options);
    let refusal = compiled(scenario("c", "paid", "seed = 1"), options()).unwrap_err();
    assert!(refusal.contains("this brings the plan to 150 requests"), "{refusal}");
    assert!(compiled(scenario("c", "other", "seed = 1"), options()).is_ok());
    let skipping = Options { skip_tags: vec!["slow".into()], ..options() };
    assert!(compiled(scenario("c", "paid", "tags = [\"slow\"]"), skipping).is_ok());
    assert!(file(&scenario("a", "paid", "matrix { n = [1, 2] }")).is_ok());
    assert!(file(&scenario("a", "paid", "matrix { n = [1, 2, 3] }")).is_err());
}

#[test]
fn submitted_text_reads_no_file_and_no_variable() {
    for (top, inside) in [
        ("import \"a.bench\"", ""),
        ("", "seed = env(\"HOME\", 1)"),
        ("", "dataset file { path = \"a.txt\" }"),
        ("", "target { tokenizer = \"a.json\" }"),
        ("", "target { ca_cert = \"a.pem\" }"),
    ] {
        let input = Input::Text { name: "a".into(), text: format!("{top}\nscenario a {{ {inside}; {STAGE} }}") };
        let errors = compile(&[input], &Options { sandboxed: true, url: Some("http://a.test".into()), ..options() });
        assert!(errors.unwrap_err()[0].message.contains("may not"), "{top}{inside}");
    }
}
