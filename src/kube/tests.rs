//! Specs to source and Jobs. The controller is tested on a real control plane, in tests/cluster.

use serde_json::{Value, json};

use super::*;

const EXAMPLE: &str = include_str!("../../deploy/example.yaml");

fn compiler() -> Compiler {
    Compiler { backends: crate::backend::catalog(), check_split: |_, _| Ok(()) }
}

/// The source for the example with these fields of its spec replaced, or why there is none.
fn source(fields: Value) -> Result<String, String> {
    let mut spec = serde_saphyr::from_str::<Value>(EXAMPLE).unwrap()["spec"].take();
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let work = compiler().work(&serde_json::from_value(spec).unwrap(), None);
    work.map(|work| work.source).map_err(|diagnostics| Outcome::refused(&diagnostics).message)
}

fn pod_settings(flags: &str) -> Result<PodSettings, clap::Error> {
    use clap::{Args, FromArgMatches};
    let words = ["render", "--image=benchrun:local"].into_iter().chain(flags.split_whitespace());
    PodSettings::from_arg_matches(&PodSettings::augment_args(clap::Command::new("render")).try_get_matches_from(words)?)
}

fn inline(text: &str) -> Value {
    json!({ "traffic": null, "scenario": { "inline": text } })
}

#[test]
fn the_deployed_definition_is_the_one_in_the_code() {
    assert!(crd() == include_str!("../../deploy/crd.yaml"), "run `benchrun kube crd > deploy/crd.yaml`");
}

#[test]
fn the_example_renders_as_two_jobs() {
    let pods = pod_settings("").unwrap();
    let jobs = render(EXAMPLE, "one", &pods, &compiler()).unwrap();
    assert_eq!(jobs, include_str!("../../golden/kube/example-jobs.yaml"));
}

#[test]
fn the_operator_sets_labels_and_annotations_on_the_pods_of_both_jobs() {
    let pods = pod_settings("--pod-label azure.workload.identity/use=true --pod-annotation linkerd.io/inject=disabled");
    let rendered = render(EXAMPLE, "one", &pods.unwrap(), &compiler()).unwrap();
    let jobs: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    assert_eq!(jobs.len(), 2);
    for metadata in jobs.iter().map(|job| &job["spec"]["template"]["metadata"]) {
        assert_eq!(metadata["labels"]["azure.workload.identity/use"], "true");
        assert_eq!(metadata["labels"]["benchrun.dev/benchmark"], "chat-spike");
        assert_eq!(metadata["annotations"], json!({ "linkerd.io/inject": "disabled" }));
    }
}

#[test]
fn an_invalid_or_reserved_label_is_refused() {
    for (flag, reason) in [
        ("--pod-label team", "expected KEY=VALUE"),
        ("--pod-label a/b/c=d", "not a valid key"),
        ("--pod-label team=a,b", "a label's value"),
        ("--pod-label benchrun.dev/role=merge", "is reserved"),
        ("--pod-annotation batch.kubernetes.io/job-completion-index=0", "is reserved"),
    ] {
        let message = pod_settings(flag).err().unwrap().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn strings_of_the_short_form_stay_strings() {
    let path = "s3://data/\" }; stage extra { rate = 9; requests = 9 }; dataset file { path = \"\\";
    let traffic = json!({ "requestRate": 1, "totalPrompts": 5, "dataset": { "kind": "File", "path": path } });
    let text = source(json!({ "traffic": traffic })).unwrap();
    let options = crate::compile::Options { backends: compiler().backends, offline: true, ..Default::default() };
    let input = crate::compile::Input::Text { name: "a".into(), text };
    let mut plan = crate::compile::compile(&[input], &options).unwrap().scenarios.remove(0);
    assert_eq!((plan.stages.len(), plan.datasets[0].source.path_mut().unwrap().to_str()), (1, Some(path)));
}

#[test]
fn files_and_variables_are_left_to_the_pods_but_mistakes_are_not() {
    let text = r#"scenario "a" {
        target {
            api_key = env("PATH")
            headers = { "x-team": "a" + env("TEAM", "b") }
            ca_cert = "ca.pem"; client_cert = "client.pem"; tokenizer = "org/model"
        }
        dataset file { path = "/absent.jsonl" }
        stage load { rate = 1; requests = 5 }
    }"#;
    assert!(source(inline(text)).unwrap().contains("assert error_rate < 1%"));
    assert!(source(inline(&text.replace("rate", "rat"))).unwrap_err().contains("`rat`"));
    let with_param = format!("param n = 1\n{}", text.replace("= 5", "= n"));
    source(json!({ "traffic": null, "scenario": { "inline": with_param, "params": { "n": "env(\"N\")" } } })).unwrap();
    assert!(source(inline(&format!("import \"/lib.bench\"\n{text}"))).unwrap_err().contains("may not import"));
}

#[test]
fn a_diffusion_model_is_asked_for_images() {
    let server = json!({ "endpoint": "images", "modelType": "Diffusion" });
    let traffic = json!({ "requestRate": 0.5, "totalPrompts": 5, "imageSize": "256x256" });
    let text = source(json!({ "server": server, "traffic": traffic, "assertions": ["latency.max < 9s"] })).unwrap();
    assert!(text.contains(r#"image_size = "256x256""#), "{text}");
}

#[test]
fn a_bad_spec_is_refused_with_its_reason() {
    let spike = json!({ "requestRate": 50, "durationSeconds": 2, "afterSeconds": 10 });
    for (fields, reason) in [
        (json!({ "assertions": ["errors < 1; stage extra { rate = 9; requests = 9 }"] }), "must be one condition"),
        (json!({ "traffic": { "requestRate": 1, "totalPrompts": 100, "spike": spike } }), "only after about 110"),
        (json!({ "traffic": { "requestRate": 0, "totalPrompts": 100 } }), "must be above 0"),
        (
            json!({ "server": { "endpoint": "a", "backend": "tgi", "modelType": "Diffusion" }, "traffic": { "requestRate": 1, "totalPrompts": 1 } }),
            "does not serve",
        ),
        (json!({ "server": { "endpoint": "http://ann:key@a" } }), "no credentials"),
        (json!({ "results": { "url": "file:///runs" } }), "share no disk"),
        (inline("param a = 1"), "holds no `scenario`"),
        (inline(&"#".repeat(200_000)), "over 100 KiB"),
    ] {
        let message = source(fields).unwrap_err();
        assert!(message.contains(reason), "{message}");
    }
}
