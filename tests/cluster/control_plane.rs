//! A real Kubernetes control plane on loopback, which stops when it is dropped.

use std::io::Write;
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::process::{Process, free_port, program, spawn, wait_for};
use crate::support::{Finished, Project};

const ADMIN_TOKEN: &str = "the-admin-of-this-test";

pub struct Cluster {
    _servers: Vec<Process>,
    port: u16,
    pub project: Project,
}

impl Cluster {
    pub fn start() -> Self {
        let [port, client, peer] = [(); 3].map(|()| free_port());
        let key = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let project = Project::new()
            .file("tokens.csv", format!("{ADMIN_TOKEN},admin,admin,system:masters\n"))
            .file("server.crt", key.cert.pem())
            .file("server.key", key.signing_key.serialize_pem());
        let start = |name: &str, arguments: &str| {
            spawn(&project, &format!("{name}.log"), &mut program(&project, name, arguments))
        };
        let [client_url, peer_url] = [client, peer].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = start(
            "etcd",
            &format!(
                "--data-dir etcd --listen-client-urls {client_url} --advertise-client-urls {client_url} \
                 --listen-peer-urls {peer_url} --initial-advertise-peer-urls {peer_url} --initial-cluster default={peer_url}"
            ),
        );
        wait_for("etcd", || TcpStream::connect(("127.0.0.1", client)).ok());
        let api_server = start(
            "kube-apiserver",
            &format!(
                "--etcd-servers {client_url} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port} \
                 --endpoint-reconciler-type none --tls-cert-file server.crt --tls-private-key-file server.key \
                 --token-auth-file tokens.csv --authorization-mode RBAC --service-cluster-ip-range 10.0.0.0/24 \
                 --service-account-issuer https://127.0.0.1 --service-account-key-file server.crt \
                 --service-account-signing-key-file server.key --enable-admission-plugins OwnerReferencesPermissionEnforcement"
            ),
        );
        let mut cluster = Self { _servers: vec![api_server, etcd], port, project };
        cluster.write_kubeconfig("admin", ADMIN_TOKEN);
        wait_for("the API server", || (cluster.kubectl("get --raw /readyz").code == Some(0)).then_some(()));
        cluster
    }

    /// Call it after applying the CRD, since the garbage collector is slow to discover new kinds.
    pub fn start_controller_manager(&mut self) {
        let arguments = "--kubeconfig admin --secure-port 0 --bind-address 127.0.0.1 --leader-elect=false \
                         --controllers job,garbagecollector,serviceaccount,resourcequota";
        let mut manager = program(&self.project, "kube-controller-manager", arguments);
        self._servers.insert(0, spawn(&self.project, "kube-controller-manager.log", &mut manager));
        wait_for("a service account", || (self.kubectl("get serviceaccount default").code == Some(0)).then_some(()));
    }

    pub fn write_kubeconfig(&mut self, name: &str, token: &str) {
        let server = format!("https://127.0.0.1:{}", self.port);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": name } }],
            "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority": self.project.path("server.crt") } }],
            "users": [{ "name": name, "user": { "token": token } }],
        });
        self.project.write(name, config.to_string());
    }

    pub fn kubectl(&self, arguments: &str) -> Finished {
        self.kubectl_with(arguments, "")
    }

    pub fn kubectl_with(&self, arguments: &str, input: &str) -> Finished {
        let mut command = program(&self.project, "kubectl", &format!("--kubeconfig admin {arguments}"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap().into()
    }

    pub fn apply(&self, manifests: &str) -> Finished {
        self.kubectl_with("apply -f -", manifests)
    }

    pub fn items(&self, query: &str) -> Vec<Value> {
        self.kubectl(&format!("get {query} -o json")).exits(0).json()["items"].as_array().unwrap().clone()
    }
}
