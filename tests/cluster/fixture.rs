//! A control plane with the files of deploy/ applied, a bucket, and a simulated server.

use serde_json::Value;

use crate::control_plane::Cluster;
use crate::kubelet::Kubelet;
use crate::process::{Process, free_port, spawn, wait_for};
use crate::s3::S3;
use crate::support::repository;

pub struct Fixture {
    pub s3: S3,
    pub port: u16,
    _server: Process,
    pub cluster: Cluster,
}

/// Runs the kubelet until `holds` is true.
#[track_caller]
pub fn until(kubelet: &mut Kubelet, what: &str, holds: impl Fn(&Kubelet) -> bool) {
    wait_for(what, || {
        kubelet.sync();
        holds(kubelet).then_some(())
    });
}

fn deployed(name: &str) -> String {
    std::fs::read_to_string(repository().join("deploy").join(name)).unwrap()
}

impl Fixture {
    pub fn start() -> Self {
        let mut cluster = Cluster::start();
        for name in ["crd.yaml", "rbac.yaml", "controller.yaml"] {
            cluster.apply(&deployed(name)).exits(0);
        }
        cluster.kubectl("wait --for condition=Established crd/benchmarks.benchrun.dev").exits(0);
        cluster.kubectl("label namespace default pod-security.kubernetes.io/enforce=restricted").exits(0);
        cluster.start_controller_manager();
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
    pub fn controller(&self) -> Process {
        let project = &self.cluster.project;
        let mut command = project.command(
            "kube controller --image benchrun:local --pod-label team=perf --pod-annotation example.com/owner=perf",
        );
        spawn(project, "controller.log", command.env_clear().env("KUBECONFIG", project.path("controller")))
    }

    pub fn example(&self) -> String {
        deployed("example.yaml").replace("llm.default.svc", "127.0.0.1").replace("8000", &self.port.to_string())
    }

    /// The example, with these fields of its spec replaced.
    pub fn benchmark(&self, name: &str, fields: Value) -> String {
        let mut benchmark: Value = serde_saphyr::from_str(&self.example()).unwrap();
        benchmark["metadata"]["name"] = name.into();
        let spec = benchmark["spec"].as_object_mut().unwrap();
        spec.extend(fields.as_object().unwrap().clone());
        spec.retain(|_, value| !value.is_null());
        benchmark.to_string()
    }

    pub fn status(&self, name: &str) -> Value {
        self.cluster.kubectl(&format!("get benchmark {name} -o json")).exits(0).json()["status"].take()
    }

    /// The status's message, which is empty until the controller sets one.
    pub fn message(&self, name: &str) -> String {
        self.status(name)["message"].as_str().unwrap_or_default().to_owned()
    }

    /// Makes the controller look at a benchmark now, and not at its next poll.
    pub fn touch(&self, name: &str) {
        let time = chrono::Utc::now().timestamp_micros();
        self.cluster.kubectl(&format!("annotate --overwrite benchmark {name} touched={time}")).exits(0);
    }

    #[track_caller]
    pub fn finish(&self, name: &str, kubelet: &mut Kubelet) -> Value {
        until(kubelet, name, |_| self.status(name)["phase"] == "Finished");
        self.status(name)
    }

    #[track_caller]
    pub fn expect_report(&self, url: &str, text: &str) {
        let key = url.strip_prefix("s3://").unwrap();
        assert!(self.cluster.project.path(&format!("minio/{key}/report.html")).exists());
        self.s3.run(&self.cluster.project, &format!("report {url} --format markdown")).says(text);
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.cluster.kubectl("get benchmarks,jobs,pods -o wide").stdout;
            let log = std::fs::read_to_string(self.cluster.project.path("controller.log")).unwrap_or_default();
            let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{state}\n{log}").as_bytes());
        }
    }
}
