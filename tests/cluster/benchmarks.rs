//! `Benchmark` resources on a control plane. One cluster serves every step, since it is slow to start.

use serde_json::{Value, json};

use crate::fixture::{Fixture, until};
use crate::kubelet::Kubelet;
use crate::process::{Process, wait_for};

#[test]
#[ignore = "needs .ci/cluster/install"]
fn benchmarks_run_once_and_end_with_a_verdict() {
    let fixture = Fixture::start();
    let mut kubelet = Kubelet::new(&fixture.cluster);
    the_schema_refuses_bad_specs(&fixture);
    let controller = fixture.controller();
    bad_specs_fail_with_their_reason(&fixture, &mut kubelet);
    let _controller = the_example_passes_across_a_restart(&fixture, &mut kubelet, controller);
    a_missed_objective_fails(&fixture, &mut kubelet);
    a_lost_worker_is_not_replaced_and_gives_no_pass(&fixture, &mut kubelet);
    two_shards_keep_in_step_through_two_scenarios_with_long_replies(&fixture, &mut kubelet);
    a_quota_that_refuses_the_pods_is_named(&fixture, &mut kubelet);
    sidecars_do_not_keep_a_benchmark_from_ending(&fixture, &mut kubelet);
    rendered_jobs_need_no_controller(&fixture, &mut kubelet);
    deleting_benchmarks_removes_their_jobs(&fixture);
    assert!(!fixture.cluster.project.read("controller.log").contains("forbidden"));
}

fn the_schema_refuses_bad_specs(fixture: &Fixture) {
    for (patch, reason) in [
        (json!({ "workers": 0 }), "spec.workers"),
        (json!({ "scenario": { "inline": "" } }), "give either scenario or traffic"),
        (json!({ "server": null }), "traffic needs a server"),
        (json!({ "image": "another" }), "unknown field"),
    ] {
        fixture.cluster.apply(&fixture.benchmark("refused", patch)).exits(1).says(reason);
    }
}

fn bad_specs_fail_with_their_reason(fixture: &Fixture, kubelet: &mut Kubelet) {
    let needs_a_variable = r#"scenario "a" { target { api_key = env("UNSET") }; stage s { rate = 1; requests = 2 } }"#;
    let cases = [
        ("unitless", json!({ "assertions": ["ttft.p99 < 500"] }), "assert ttft.p99 < 500"),
        ("unshared", json!({ "secretRefs": [{ "name": "database" }] }), "must start with `benchrun-`"),
        ("unmeasurable", json!({ "resources": { "limits": { "cpu": "plenty" } } }), "quantities must match"),
        ("unset", json!({ "traffic": null, "scenario": { "inline": needs_a_variable } }), "`UNSET`"),
    ];
    for (name, patch, _) in &cases {
        fixture.cluster.apply(&fixture.benchmark(name, patch.clone())).exits(0);
    }
    for (name, _, reason) in cases {
        let status = fixture.finish(name, kubelet);
        assert!(status["verdict"] == "error" && status["message"].as_str().unwrap().contains(reason), "{status:#}");
    }
    assert!(kubelet.started.iter().all(|pod| pod.starts_with("unset-")));
}

fn the_example_passes_across_a_restart(fixture: &Fixture, kubelet: &mut Kubelet, controller: Process) -> Process {
    kubelet.held_back = vec!["-workers-1-".into()];
    fixture.cluster.apply(&fixture.example()).exits(0);
    until(kubelet, "a ready worker", |kubelet| kubelet.logs("chat-spike").contains("is ready"));
    drop(controller);
    fixture
        .cluster
        .apply(&fixture.example().replace("workers: 2", "workers: 3"))
        .exits(1)
        .says("its spec cannot change");
    let controller = fixture.controller();
    let released = chrono::Utc::now();
    kubelet.held_back.clear();

    let status = fixture.finish("chat-spike", kubelet);
    assert_eq!((&status["verdict"], &status["scenarios"][0]["requests"]), (&json!("pass"), &json!(120)), "{status:#}");
    assert_eq!(kubelet.started.iter().filter(|pod| pod.starts_with("chat-spike")).count(), 3);
    fixture.cluster.kubectl("wait --for condition=Passed --timeout 0 benchmark/chat-spike").exits(0);
    fixture.cluster.kubectl("get benchmarks chat-spike").exits(0).says("Finished   pass      120");

    let labelled = fixture.cluster.items("pods --selector team=perf,benchrun.dev/benchmark=chat-spike");
    assert_eq!(labelled.len(), 3);
    assert!(labelled.iter().all(|pod| pod["metadata"]["annotations"]["example.com/owner"] == "perf"));

    let url = status["resultsURL"].as_str().unwrap();
    let shard = fixture.s3.run(&fixture.cluster.project, &format!("merge {url}/shards/1 --out first")).exits(4);
    shard.says("shard 2/2 is missing");
    let recording = &fixture.cluster.project.json_lines("first/run.jsonl")[1]["recording"];
    assert!(recording["started_at"].as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap() > released);
    fixture.expect_report(url, "spike");
    controller
}

fn a_missed_objective_fails(fixture: &Fixture, kubelet: &mut Kubelet) {
    let scenario =
        json!({ "configMapKeyRef": { "name": "benchrun-chat", "key": "chat.bench" }, "params": { "n": "6" } });
    let patch = json!({ "traffic": null, "scenario": scenario, "assertions": ["output_tokens.max < 2"] });
    fixture.cluster.apply(&fixture.benchmark("strict", patch)).exits(0);
    wait_for("a message", || fixture.message("strict").contains("waiting for a ConfigMap").then_some(()));
    let source = r#"param n = 1
        scenario "costs $(AWS_SECRET_ACCESS_KEY)" {
          target { api_key = env("AWS_ACCESS_KEY_ID") }
          dataset synthetic { input_tokens = 8; output_tokens = 2 }
          stage load { rate = 10; requests = n }
        }"#;
    fixture.cluster.kubectl_with("create configmap benchrun-chat --from-file chat.bench=/dev/stdin", source).exits(0);
    fixture.touch("strict");

    let status = fixture.finish("strict", kubelet);
    assert_eq!(status["verdict"], "fail", "{status:#}");
    assert_eq!(status["failedAssertions"][0]["assertion"], "output_tokens.max < 2");
    assert_eq!(status["scenarios"][0]["name"], "costs $(AWS_SECRET_ACCESS_KEY)");
    assert_eq!(status["scenarios"][0]["requests"], 6);
    fixture.cluster.kubectl("wait --for condition=Passed --timeout 0 benchmark/strict").exits(1);
    fixture.expect_report(status["resultsURL"].as_str().unwrap(), "`output_tokens.max < 2`: measured 2");
}

fn a_lost_worker_is_not_replaced_and_gives_no_pass(fixture: &Fixture, kubelet: &mut Kubelet) {
    // A pod with no node is deleted at once, so the merge is held until the other worker has had its grace period.
    kubelet.held_back = vec!["-merge-".into()];
    fixture
        .cluster
        .apply(&fixture.benchmark("lossy", json!({ "traffic": { "requestRate": 10, "totalPrompts": 20 } })))
        .exits(0);
    let began = |kubelet: &Kubelet| kubelet.logs("lossy").matches("starting at").count() == 2;
    until(kubelet, "the start", began);
    let victim =
        kubelet.started.iter().find(|pod| pod.starts_with("lossy") && pod.contains("-workers-1-")).unwrap().clone();
    kubelet.kill(&victim);
    until(kubelet, "the other worker", |kubelet| kubelet.logs("lossy").contains("uploaded to"));
    kubelet.held_back.clear();

    let status = fixture.finish("lossy", kubelet);
    let message = status["message"].as_str().unwrap();
    assert_eq!(status["verdict"], "inconclusive", "{status:#}");
    assert!(message.contains("shard 2/2 is missing") && message.contains("ended with code 137"), "{message}");
    assert_eq!(kubelet.started.iter().filter(|pod| pod.starts_with("lossy")).count(), 3);
}

fn two_shards_keep_in_step_through_two_scenarios_with_long_replies(fixture: &Fixture, kubelet: &mut Kubelet) {
    // The first shard's reply takes seconds, and the second shard has no request to wait for.
    let scenario = |name| {
        let dataset = "dataset synthetic { input_tokens = 8; output_tokens = 400 }";
        format!("scenario {name:?} {{ {dataset}; stage s {{ rate = inf; requests = 1 }}; assert latency.min > 2s }}\n")
    };
    let source = scenario("first") + &scenario("second");
    let fields = json!({ "traffic": null, "assertions": null, "scenario": { "inline": source } });
    fixture.cluster.apply(&fixture.benchmark("stepped", fields)).exits(0);
    let status = fixture.finish("stepped", kubelet);
    assert!(status["verdict"] == "pass" && status["scenarios"][1]["name"] == "second", "{status:#}");
}

fn a_quota_that_refuses_the_pods_is_named(fixture: &Fixture, kubelet: &mut Kubelet) {
    // Pods that have ended do not count, so this admits one of the two workers.
    until(kubelet, "the earlier pods to end", |kubelet| kubelet.is_idle());
    fixture.cluster.kubectl("create quota small --hard pods=1").exits(0);
    fixture.cluster.kubectl("wait --for jsonpath={.status.used.pods}=0 --timeout 120s quota/small").exits(0);
    fixture.cluster.apply(&fixture.benchmark("limited", short_traffic())).exits(0);
    until(kubelet, "the quota's message", |_| {
        let message = fixture.message("limited");
        message.contains("has 1 of 2") && message.contains("exceeded quota: small")
    });
    assert_eq!(fixture.status("limited")["phase"], "Running");

    fixture.cluster.kubectl("delete quota small").exits(0);
    let status = fixture.finish("limited", kubelet);
    assert_eq!(status["scenarios"][0]["requests"], 10, "{status:#}");
}

fn sidecars_do_not_keep_a_benchmark_from_ending(fixture: &Fixture, kubelet: &mut Kubelet) {
    kubelet.sidecars = 15;
    let mut strict = short_traffic();
    strict["assertions"] = (1..=10).map(|limit| format!("requests > {}", 100 * limit)).collect();
    fixture.cluster.apply(&fixture.benchmark("meshed", strict)).exits(0);
    let status = fixture.finish("meshed", kubelet);
    // The merge's share of the termination messages is 768 bytes, which holds only the first few assertions.
    let listed = status["failedAssertions"].as_array().map_or(0, Vec::len);
    assert!(status["verdict"] == "fail" && (1..10).contains(&listed), "{status:#}");
    assert!(!fixture.message("meshed").contains("failed"), "{status:#}");

    // The other worker never starts, and would be waited for without end.
    kubelet.held_back = vec!["-workers-1-".into()];
    fixture.cluster.apply(&fixture.benchmark("crashed", short_traffic())).exits(0);
    until(kubelet, "a ready worker", |kubelet| kubelet.logs("crashed").contains("is ready"));
    kubelet.kill("crashed");
    let status = fixture.finish("crashed", kubelet);
    assert!(status["verdict"] == "error" && fixture.message("crashed").contains("ended with code 137"), "{status:#}");
    until(kubelet, "the sidecars to be stopped", |kubelet| kubelet.is_idle());
    kubelet.held_back.clear();
    kubelet.sidecars = 0;
}

fn short_traffic() -> Value {
    json!({ "traffic": { "requestRate": 10, "totalPrompts": 10, "maxOutputLength": 2 } })
}

fn rendered_jobs_need_no_controller(fixture: &Fixture, kubelet: &mut Kubelet) {
    let project = &fixture.cluster.project;
    project.write("plain.yaml", fixture.benchmark("plain", short_traffic()));
    let jobs = project.run("kube render plain.yaml --image benchrun:local --id one").exits(0).stdout;
    fixture.cluster.apply(&jobs).exits(0);
    let has =
        |condition| fixture.cluster.kubectl(&format!("wait --timeout 0 --for condition={condition}")).code == Some(0);
    until(kubelet, "the merge", |_| has("Complete job/plain-one-merge"));
    fixture.expect_report("s3://benchmarks/chat/plain-one", "load");

    fixture.cluster.kubectl("delete job plain-one-workers").exits(0);
    fixture.cluster.apply(&jobs).exits(0);
    until(kubelet, "a refusal", |kubelet| kubelet.logs("plain").contains("load is never sent twice"));
    fixture.cluster.kubectl_with("delete -f -", &jobs).exits(0);
}

fn deleting_benchmarks_removes_their_jobs(fixture: &Fixture) {
    assert_eq!(fixture.cluster.items("jobs").len(), 16);
    fixture.cluster.kubectl("delete benchmarks --all").exits(0);
    wait_for("the garbage collector", || fixture.cluster.items("jobs,pods").is_empty().then_some(()));
}
