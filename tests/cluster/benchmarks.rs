//! The files of deploy/, applied to a control plane. One cluster serves every step, since it is slow to start.

use serde_json::{Value, json};

use crate::kubelet::Kubelet;
use crate::plane::{Cluster, Process, S3, free_port, spawn, wait_for};
use crate::support::repository;

struct Rig {
    s3: S3,
    port: u16,
    _server: Process,
    cluster: Cluster,
}

#[test]
#[ignore = "needs .ci/cluster/install"]
fn benchmarks_run_once_and_end_with_a_verdict() {
    let rig = Rig::start();
    let mut kubelet = Kubelet::new(&rig.cluster);
    the_schema_refuses_bad_specs(&rig);
    let controller = rig.controller();
    bad_specs_fail_with_their_reason(&rig, &mut kubelet);
    let _controller = the_example_passes_across_a_restart(&rig, &mut kubelet, controller);
    a_missed_objective_fails(&rig, &mut kubelet);
    a_lost_worker_is_not_replaced_and_gives_no_pass(&rig, &mut kubelet);
    rendered_jobs_need_no_controller(&rig, &mut kubelet);
    deleting_benchmarks_removes_their_jobs(&rig);
    assert!(!rig.cluster.project.read("controller.log").contains("forbidden"));
}

fn the_schema_refuses_bad_specs(rig: &Rig) {
    for (patch, reason) in [
        (json!({ "workers": 0 }), "spec.workers"),
        (json!({ "scenario": { "inline": "" } }), "give either scenario or traffic"),
        (json!({ "server": null }), "traffic needs a server"),
        (json!({ "image": "another" }), "unknown field"),
    ] {
        rig.cluster.apply(&rig.benchmark("refused", patch)).exits(1).says(reason);
    }
}

fn bad_specs_fail_with_their_reason(rig: &Rig, kubelet: &mut Kubelet) {
    let needs_a_variable = r#"scenario "a" { target { api_key = env("UNSET") }; stage s { rate = 1; requests = 2 } }"#;
    let cases = [
        ("unitless", json!({ "assertions": ["ttft.p99 < 500"] }), "assert ttft.p99 < 500"),
        ("unshared", json!({ "secretRefs": [{ "name": "database" }] }), "must start with `benchrun-`"),
        ("unmeasurable", json!({ "resources": { "limits": { "cpu": "plenty" } } }), "quantities must match"),
        ("unset", json!({ "traffic": null, "scenario": { "inline": needs_a_variable } }), "`UNSET`"),
    ];
    for (name, patch, _) in &cases {
        rig.cluster.apply(&rig.benchmark(name, patch.clone())).exits(0);
    }
    for (name, _, reason) in cases {
        let status = rig.finish(name, kubelet);
        assert!(status["verdict"] == "error" && status["message"].as_str().unwrap().contains(reason), "{status:#}");
    }
    assert!(kubelet.started.iter().all(|pod| pod.starts_with("unset-")));
}

fn the_example_passes_across_a_restart(rig: &Rig, kubelet: &mut Kubelet, controller: Process) -> Process {
    kubelet.held_back = vec!["-workers-1-".into()];
    rig.cluster.apply(&rig.example()).exits(0);
    until(kubelet, "a ready worker", |kubelet| kubelet.logs("chat-spike").contains("is ready"));
    drop(controller);
    rig.cluster.apply(&rig.example().replace("workers: 2", "workers: 3")).exits(1).says("its spec cannot change");
    let controller = rig.controller();
    let released = chrono::Utc::now();
    kubelet.held_back.clear();

    let status = rig.finish("chat-spike", kubelet);
    assert_eq!((&status["verdict"], &status["scenarios"][0]["requests"]), (&json!("pass"), &json!(120)), "{status:#}");
    assert_eq!(kubelet.started.iter().filter(|pod| pod.starts_with("chat-spike")).count(), 3);
    rig.cluster.kubectl("wait --for condition=Passed --timeout 0 benchmark/chat-spike").exits(0);
    rig.cluster.kubectl("get benchmarks chat-spike").exits(0).says("Finished   pass      120");

    let url = status["resultsURL"].as_str().unwrap();
    let shard = rig.s3.run(&rig.cluster.project, &format!("merge {url}/shards/1 --out first")).exits(4);
    shard.says("shard 2/2 is missing");
    let recording = &rig.cluster.project.json_lines("first/run.jsonl")[1]["recording"];
    assert!(recording["started_at"].as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap() > released);
    rig.expect_report(url, "spike");
    controller
}

fn a_missed_objective_fails(rig: &Rig, kubelet: &mut Kubelet) {
    let scenario =
        json!({ "configMapKeyRef": { "name": "benchrun-chat", "key": "chat.bench" }, "params": { "n": "6" } });
    let patch = json!({ "traffic": null, "scenario": scenario, "assertions": ["output_tokens.max < 2"] });
    rig.cluster.apply(&rig.benchmark("strict", patch)).exits(0);
    wait_for("a complaint", || {
        rig.status("strict")["message"].as_str()?.contains("waiting for a ConfigMap").then_some(())
    });
    let source = r#"param n = 1
        scenario "costs $(AWS_SECRET_ACCESS_KEY)" {
          target { api_key = env("AWS_ACCESS_KEY_ID") }
          dataset synthetic { input_tokens = 8; output_tokens = 2 }
          stage load { rate = 10; requests = n }
        }"#;
    rig.cluster.kubectl_with("create configmap benchrun-chat --from-file chat.bench=/dev/stdin", source).exits(0);
    rig.cluster.kubectl("annotate benchmark strict looked=again").exits(0);

    let status = rig.finish("strict", kubelet);
    assert_eq!(status["verdict"], "fail", "{status:#}");
    assert_eq!(status["failedAssertions"][0]["assertion"], "output_tokens.max < 2");
    assert_eq!(status["scenarios"][0]["name"], "costs $(AWS_SECRET_ACCESS_KEY)");
    assert_eq!(status["scenarios"][0]["requests"], 6);
    rig.cluster.kubectl("wait --for condition=Passed --timeout 0 benchmark/strict").exits(1);
    rig.expect_report(status["resultsURL"].as_str().unwrap(), "`output_tokens.max < 2`: measured 2");
}

fn a_lost_worker_is_not_replaced_and_gives_no_pass(rig: &Rig, kubelet: &mut Kubelet) {
    // A pod with no node is deleted at once, so the merge is held until the other worker has had its grace period.
    kubelet.held_back = vec!["-merge-".into()];
    rig.cluster
        .apply(&rig.benchmark("lossy", json!({ "traffic": { "requestRate": 10, "totalPrompts": 20 } })))
        .exits(0);
    let began = |kubelet: &Kubelet| kubelet.logs("lossy").matches("starting at").count() == 2;
    until(kubelet, "the start", began);
    let victim =
        kubelet.started.iter().find(|pod| pod.starts_with("lossy") && pod.contains("-workers-1-")).unwrap().clone();
    kubelet.kill(&victim);
    until(kubelet, "the other worker", |kubelet| kubelet.logs("lossy").contains("uploaded to"));
    kubelet.held_back.clear();

    let status = rig.finish("lossy", kubelet);
    let message = status["message"].as_str().unwrap();
    assert_eq!(status["verdict"], "inconclusive", "{status:#}");
    assert!(message.contains("shard 2/2 is missing") && message.contains("ended with code 137"), "{message}");
    assert_eq!(kubelet.started.iter().filter(|pod| pod.starts_with("lossy")).count(), 3);
}

fn rendered_jobs_need_no_controller(rig: &Rig, kubelet: &mut Kubelet) {
    let (project, traffic) =
        (&rig.cluster.project, json!({ "requestRate": 10, "totalPrompts": 10, "maxOutputLength": 2 }));
    project.write("plain.yaml", rig.benchmark("plain", json!({ "traffic": traffic })));
    let jobs = project.run("kube render plain.yaml --image benchrun:local --id one").exits(0).stdout;
    rig.cluster.apply(&jobs).exits(0);
    let has = |condition| rig.cluster.kubectl(&format!("wait --timeout 0 --for condition={condition}")).code == Some(0);
    until(kubelet, "the merge", |_| has("Complete job/plain-one-merge"));
    rig.expect_report("s3://benchmarks/chat/plain-one", "load");

    rig.cluster.kubectl("delete job plain-one-workers").exits(0);
    rig.cluster.apply(&jobs).exits(0);
    until(kubelet, "a refusal", |kubelet| kubelet.logs("plain").contains("load is never sent twice"));
    rig.cluster.kubectl_with("delete -f -", &jobs).exits(0);
}

fn deleting_benchmarks_removes_their_jobs(rig: &Rig) {
    assert_eq!(rig.cluster.items("jobs").len(), 8);
    rig.cluster.kubectl("delete benchmarks --all").exits(0);
    wait_for("the garbage collector", || rig.cluster.items("jobs,pods").is_empty().then_some(()));
}

#[track_caller]
fn until(kubelet: &mut Kubelet, what: &str, holds: impl Fn(&Kubelet) -> bool) {
    wait_for(what, || {
        kubelet.sync();
        holds(kubelet).then_some(())
    });
}

fn deployed(name: &str) -> String {
    std::fs::read_to_string(repository().join("deploy").join(name)).unwrap()
}

impl Rig {
    fn start() -> Self {
        let mut cluster = Cluster::start();
        for name in ["crd.yaml", "rbac.yaml", "controller.yaml"] {
            cluster.apply(&deployed(name)).exits(0);
        }
        cluster.kubectl("wait --for condition=Established crd/benchmarks.benchrun.dev").exits(0);
        cluster.kubectl("label namespace default pod-security.kubernetes.io/enforce=restricted").exits(0);
        cluster.start_job_controller();
        let token = cluster.kubectl("create token benchrun-controller --namespace benchrun-system").exits(0).stdout;
        cluster.write_kubeconfig("controller", token.trim());

        let s3 = S3::start(&cluster.project);
        let literals: String =
            s3.variables().iter().map(|(name, value)| format!(" --from-literal {name}={value}")).collect();
        cluster.kubectl(&format!("create secret generic benchrun-bucket{literals}")).exits(0);
        let port = free_port();
        let server = spawn(&cluster.project, "sim.log", &mut cluster.project.command(&format!("sim --port {port}")));
        Self { s3, port, _server: server, cluster }
    }

    /// It has only the rights of deploy/rbac.yaml.
    fn controller(&self) -> Process {
        let project = &self.cluster.project;
        let mut command = project.command("kube controller --image benchrun:local");
        spawn(project, "controller.log", command.env_clear().env("KUBECONFIG", project.path("controller")))
    }

    fn example(&self) -> String {
        deployed("example.yaml").replace("llm.default.svc", "127.0.0.1").replace("8000", &self.port.to_string())
    }

    /// The example, with these fields of its spec replaced.
    fn benchmark(&self, name: &str, fields: Value) -> String {
        let mut benchmark: Value = serde_saphyr::from_str(&self.example()).unwrap();
        benchmark["metadata"]["name"] = name.into();
        let spec = benchmark["spec"].as_object_mut().unwrap();
        spec.extend(fields.as_object().unwrap().clone());
        spec.retain(|_, value| !value.is_null());
        benchmark.to_string()
    }

    fn status(&self, name: &str) -> Value {
        self.cluster.kubectl(&format!("get benchmark {name} -o json")).exits(0).json()["status"].take()
    }

    #[track_caller]
    fn finish(&self, name: &str, kubelet: &mut Kubelet) -> Value {
        until(kubelet, name, |_| self.status(name)["phase"] == "Finished");
        self.status(name)
    }

    #[track_caller]
    fn expect_report(&self, url: &str, text: &str) {
        let key = url.strip_prefix("s3://").unwrap();
        assert!(self.cluster.project.path(&format!("minio/{key}/report.html")).exists());
        self.s3.run(&self.cluster.project, &format!("report {url} --format markdown")).says(text);
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.cluster.kubectl("get benchmarks,jobs,pods -o wide").stdout;
            let log = std::fs::read_to_string(self.cluster.project.path("controller.log")).unwrap_or_default();
            let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{state}\n{log}").as_bytes());
        }
    }
}
