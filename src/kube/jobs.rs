//! The two Jobs of a benchmark. Nothing in a spec chooses an image, a service account, a volume or a node.

use serde_json::{Value, json};

use super::pod_settings::{MANAGED_BY, MANAGER, PodSettings};
use super::resource::BenchmarkSpec;
use super::source::API_KEY_VARIABLE;
use super::work::Work;

pub const SCENARIO_VARIABLE: &str = "BENCHRUN_SCENARIO";
/// The name of benchrun's container in each kind of pod, which is also its subcommand.
pub const WORKER: &str = "worker";
pub const MERGE: &str = "merge";
/// The merge writes its outcome here, and the kubelet copies it into the pod's status.
const OUTCOME_FILE: &str = "/dev/termination-log";

/// The Jobs of one run of a spec.
pub struct Jobs<'a> {
    spec: &'a BenchmarkSpec,
    pods: &'a PodSettings,
    name: &'a str,
    /// The name of the Jobs and the run's folder in the bucket.
    run: String,
}

impl<'a> Jobs<'a> {
    /// `id` distinguishes this run from others of the same name, and has at most 12 characters.
    pub fn new(name: &'a str, id: &str, spec: &'a BenchmarkSpec, pods: &'a PodSettings) -> Self {
        // A worker's host name adds `-workers-999`, and may have 63 characters and no dot.
        let stem = name[..name.floor_char_boundary(38)].replace('.', "-");
        Self { spec, pods, name, run: format!("{stem}-{id}") }
    }

    pub fn workers_name(&self) -> String {
        format!("{}-workers", self.run)
    }

    pub fn merge_name(&self) -> String {
        format!("{}-merge", self.run)
    }

    pub fn workers(&self, work: &Work) -> Value {
        let mut job = self.job(self.workers_name(), WORKER, work.flags.clone());
        let spec = &mut job["spec"];
        spec["completionMode"] = "Indexed".into();
        spec["completions"] = self.spec.workers.into();
        spec["parallelism"] = self.spec.workers.into();
        // Otherwise a pod is replaced as soon as it begins to terminate, before it counts as a failure.
        spec["podReplacementPolicy"] = "Failed".into();
        let key = self.spec.server.as_ref().and_then(|server| server.api_key_secret_ref.as_ref());
        let key = key.map(|key| json!({ "name": API_KEY_VARIABLE, "valueFrom": { "secretKeyRef": key } }));
        let source = json!({ "name": SCENARIO_VARIABLE, "value": literal(&work.source) });
        spec["template"]["spec"]["containers"][0]["env"] = [source].into_iter().chain(key).collect();
        job
    }

    /// With `waits`, the merge waits for the shards itself, so it can be created together with the workers.
    pub fn merge(&self, waits: bool) -> Value {
        let results = &self.spec.results;
        let mut flags = vec![format!("--outcome={OUTCOME_FILE}")];
        flags.extend(results.baseline.as_ref().map(|url| format!("--baseline={url}")));
        flags.extend(results.allow_missing_baseline.then(|| "--allow-missing-baseline".into()));
        flags.extend(waits.then(|| "--wait".into()));
        let mut job = self.job(self.merge_name(), MERGE, flags);
        // A merge sends no load, so one that was evicted may run again.
        let evicted =
            json!({ "action": "Ignore", "onPodConditions": [{ "type": "DisruptionTarget", "status": "True" }] });
        job["spec"]["podFailurePolicy"] = json!({ "rules": [evicted] });
        job
    }

    fn job(&self, name: String, role: &str, flags: Vec<String>) -> Value {
        let instance = self.name[..self.name.floor_char_boundary(63)].trim_end_matches(['-', '.']);
        let labels = json!({ MANAGED_BY: MANAGER, "benchrun.dev/benchmark": instance, "benchrun.dev/role": role });
        let pod = without_nulls(json!({
            "restartPolicy": "Never",
            "serviceAccountName": self.pods.service_account,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // A worker that is told to stop uploads what it has measured.
            "terminationGracePeriodSeconds": 120,
            "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } },
            "containers": [self.container(role, flags)],
            "volumes": [{ "name": "scratch", "emptyDir": {} }],
        }));
        let spec = without_nulls(json!({
            "backoffLimit": 0,
            "activeDeadlineSeconds": self.spec.timeout_seconds,
            "template": { "metadata": self.pods.metadata(&labels), "spec": pod },
        }));
        json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": name, "labels": labels }, "spec": spec })
    }

    fn container(&self, role: &str, flags: Vec<String>) -> Value {
        let results = format!("--results={}/{}", self.spec.results.url.trim_end_matches('/'), self.run);
        let arguments = [results, format!("--workers={}", self.spec.workers)].into_iter().chain(flags);
        without_nulls(json!({
            "name": role,
            "image": self.pods.image,
            "command": ["benchrun", "kube", role],
            "args": arguments.map(|argument| literal(&argument)).collect::<Value>(),
            "envFrom": self.spec.secret_refs.iter().map(|secret| json!({ "secretRef": secret })).collect::<Value>(),
            "resources": self.spec.resources,
            "workingDir": "/tmp",
            "volumeMounts": [{ "name": "scratch", "mountPath": "/tmp" }],
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": { "drop": ["ALL"] },
            },
        }))
    }
}

/// Escapes `$(NAME)`, which the kubelet would replace with a variable that may be a secret.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
