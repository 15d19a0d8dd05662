//! Stands in for the kubelet: it runs each pod's command as a local process, and reports how it ended.

use std::collections::{BTreeMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::process::{Process, spawn};

const MESSAGE_PATH: &str = "/dev/termination-log";
/// The kubelet divides this among the termination messages of a pod's containers.
const POD_MESSAGE_BYTES: usize = 12 << 10;

pub struct Kubelet<'a> {
    cluster: &'a Cluster,
    running: BTreeMap<String, Container>,
    /// Pods in which only sidecars still run.
    lingering: HashSet<String>,
    /// Every pod that it has started.
    pub started: HashSet<String>,
    /// Pods whose names contain any of these are left pending, as if their image were slow to pull.
    pub held_back: Vec<String>,
    /// How many containers to report beside benchrun's. They run until their pod is deleted.
    pub sidecars: usize,
}

struct Container {
    name: String,
    process: Process,
}

impl<'a> Kubelet<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            running: BTreeMap::new(),
            lingering: HashSet::new(),
            started: HashSet::new(),
            held_back: Vec::new(),
            sidecars: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty() && self.lingering.is_empty()
    }

    pub fn sync(&mut self) {
        let pods = self.cluster.items("pods");
        for pod in &pods {
            let name = text(&pod["metadata"]["name"]);
            if !self.held_back.iter().any(|part| name.contains(part)) && self.started.insert(name.into()) {
                self.start(name, pod);
            }
        }
        // These pods have no node, so the API server removes a deleted one without waiting for a kubelet.
        self.lingering.retain(|name| pods.iter().any(|pod| pod["metadata"]["name"] == **name));
        let has_ended = |_: &String, container: &mut Container| container.process.0.try_wait().unwrap().is_some();
        for (pod, container) in self.running.extract_if(.., has_ended).collect::<Vec<_>>() {
            self.report_exit(pod, container);
        }
    }

    /// Kills the process of the pod whose name contains `part`, as running out of memory would.
    pub fn kill(&mut self, part: &str) {
        let (_, container) = self.running.iter_mut().find(|(name, _)| name.contains(part)).unwrap();
        container.process.0.kill().unwrap();
    }

    /// What the pods whose names contain `part` have printed.
    pub fn logs(&self, part: &str) -> String {
        let names = self.started.iter().filter(|name| name.contains(part));
        names.map(|name| self.cluster.project.read(&format!("{name}/log"))).collect()
    }

    fn start(&mut self, name: &str, pod: &Value) {
        let (project, container) = (&self.cluster.project, &pod["spec"]["containers"][0]);
        project.write(&format!("{name}/message"), "");
        let message = project.path(&format!("{name}/message"));
        let mut words = list(&container["command"]).chain(list(&container["args"])).map(expanded);
        assert_eq!(words.next().unwrap(), "benchrun");
        let mut command = project.command("");
        command.args(words.map(|word| word.replace(MESSAGE_PATH, message.to_str().unwrap())));
        command.current_dir(project.path(name)).env_clear().env("TMPDIR", project.path(name)).envs(self.variables(pod));
        let process = spawn(project, &format!("{name}/log"), &mut command);
        self.running.insert(name.into(), Container { name: text(&container["name"]).into(), process });
        self.report(name, text(&container["name"]), "Running", json!({ "running": {} }));
    }

    fn report_exit(&mut self, pod: String, mut container: Container) {
        let code = container.process.0.wait().unwrap().code().unwrap_or(137);
        let mut message = self.cluster.project.read(&format!("{pod}/message"));
        message.truncate(message.floor_char_boundary(POD_MESSAGE_BYTES / (1 + self.sidecars)));
        let phase = match code {
            _ if self.sidecars > 0 => "Running",
            0 => "Succeeded",
            _ => "Failed",
        };
        self.report(&pod, &container.name, phase, json!({ "terminated": { "exitCode": code, "message": message } }));
        self.lingering.extend((self.sidecars > 0).then_some(pod));
    }

    fn variables(&self, pod: &Value) -> BTreeMap<String, String> {
        let container = &pod["spec"]["containers"][0];
        let mut variables: BTreeMap<_, _> =
            list(&container["envFrom"]).flat_map(|source| self.secret(&source["secretRef"])).collect();
        assert!(
            variables["AWS_ENDPOINT"].starts_with("http://127.0.0.1:") && variables.contains_key("AWS_ACCESS_KEY_ID")
        );
        for variable in list(&container["env"]) {
            let (key, field) =
                (&variable["valueFrom"]["secretKeyRef"], &variable["valueFrom"]["fieldRef"]["fieldPath"]);
            let value = match field.as_str().map(|path| path.split('\'').nth(1).unwrap()) {
                Some(label) => text(&pod["metadata"]["labels"][label]).into(),
                None if key.is_object() => self.secret(key)[text(&key["key"])].clone(),
                None => expanded(&variable["value"]),
            };
            variables.insert(text(&variable["name"]).into(), value);
        }
        variables
    }

    fn secret(&self, reference: &Value) -> BTreeMap<String, String> {
        let secret = self.cluster.kubectl(&format!("get secret {} -o json", reference["name"])).exits(0).json();
        let decoded = |value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
        secret["data"].as_object().unwrap().iter().map(|(key, value)| (key.clone(), decoded(value))).collect()
    }

    /// The pod may have been deleted meanwhile.
    fn report(&self, name: &str, container: &str, phase: &str, state: Value) {
        let status = |name: &str, state: Value| json!({ "name": name, "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state });
        let sidecars = (0..self.sidecars).map(|number| status(&format!("sidecar-{number}"), json!({ "running": {} })));
        let containers: Value = sidecars.chain([status(container, state)]).collect();
        let patch = json!({ "status": { "phase": phase, "containerStatuses": containers } });
        let arguments = format!("patch pod {name} --subresource status --type merge --patch-file /dev/stdin");
        let patched = self.cluster.kubectl_with(&arguments, &patch.to_string());
        assert!(patched.code == Some(0) || patched.stderr.contains("NotFound"), "{}", patched.stderr);
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn expanded(value: &Value) -> String {
    assert!(!text(value).replace("$$", "").contains("$("), "the kubelet would put a variable in {value}");
    text(value).replace("$$", "$")
}
