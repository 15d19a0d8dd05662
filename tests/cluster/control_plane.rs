//! A real control plane and a real S3 server, on loopback, for as long as a test holds them.

use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Finished, Project};

pub const SECRET_KEY: &str = "a-secret-of-this-test";
const ADMIN_TOKEN: &str = "the-admin-of-this-test";

/// It is killed when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(300));
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// An installed program, which sees none of this machine's settings.
fn program(project: &Project, name: &str, arguments: &str) -> Command {
    let home = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
    let path =
        std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("benchrun-cluster/bin").join(name);
    assert!(path.exists(), "there is no {}; run .ci/cluster/install", path.display());
    let mut command = Command::new(path);
    command
        .args(shlex::split(arguments).unwrap())
        .current_dir(project.path(""))
        .env_clear()
        .env("HOME", project.path(""));
    command
}

pub fn spawn(project: &Project, log: &str, command: &mut Command) -> Process {
    let log = File::options().create(true).append(true).open(project.path(log)).unwrap();
    Process(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
}

/// It has one bucket, `benchmarks`.
pub struct S3 {
    pub port: u16,
    _server: Process,
}

impl S3 {
    pub fn start(project: &Project) -> Self {
        let (port, console) = (free_port(), free_port());
        std::fs::create_dir_all(project.path("minio/benchmarks")).unwrap();
        let arguments = format!("server minio --address 127.0.0.1:{port} --console-address 127.0.0.1:{console}");
        let mut command = program(project, "minio", &arguments);
        command.envs([("MINIO_ROOT_USER", "tester"), ("MINIO_ROOT_PASSWORD", SECRET_KEY)]);
        command.envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
        let server = spawn(project, "minio.log", &mut command);
        wait_for("MinIO", || project.read("minio.log").contains("API:").then_some(()));
        Self { port, _server: server }
    }

    /// With an endpoint and static credentials, nothing asks a cloud's metadata address.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_ACCESS_KEY_ID", "tester".into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
        ]
    }

    pub fn command(&self, project: &Project, arguments: &str) -> Command {
        let mut command = project.command(arguments);
        command.env_clear().envs(self.variables()).env("TMPDIR", project.path(""));
        command
    }

    pub fn run(&self, project: &Project, arguments: &str) -> Finished {
        self.command(project, arguments).output().unwrap().into()
    }
}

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

    /// The garbage collector knows at once only the kinds that exist when it starts.
    pub fn start_job_controller(&mut self) {
        let arguments = "--kubeconfig admin --secure-port 0 --bind-address 127.0.0.1 --leader-elect=false \
                         --controllers job,garbagecollector,serviceaccount";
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
