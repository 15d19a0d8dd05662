//! Reads the state of a Job and its pods: whether benchrun has exited in them, and if not, what they wait for.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Event, Pod, PodCondition};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::kube::jobs::{MERGE, WORKER};

/// Ending a Job deletes its pods, so the controller first saves their `ContainerExit` in this annotation of the Job.
pub const EXIT_ANNOTATION: &str = "benchrun.dev/exit";

pub struct JobState {
    pub job: Job,
    pub pods: Vec<Pod>,
}

/// How benchrun's container ended in one pod.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ContainerExit {
    pod: String,
    pub code: i32,
    reason: Option<String>,
    pub termination_message: Option<String>,
}

impl JobState {
    pub fn has_ended(&self) -> bool {
        self.condition("Complete").or(self.condition("Failed")).is_some()
    }

    /// The exit that the controller saved when it ended the Job.
    pub fn saved_exit(&self) -> Option<ContainerExit> {
        serde_json::from_str(self.job.annotations().get(EXIT_ANNOTATION)?).ok()
    }

    /// The exit that decides the Job: the first failure, or the last success once every pod has succeeded.
    pub fn deciding_exit(&self) -> Option<ContainerExit> {
        if let Some(saved) = self.saved_exit() {
            return Some(saved);
        }
        // The Job replaces a merge that was evicted.
        let counted = self.pods.iter().filter(|pod| !is_evicted_merge(pod));
        let mut exits: Vec<_> = counted.filter_map(|pod| Some((pod, termination(pod)?))).collect();
        exits.sort_by_key(|(_, ended)| ended.finished_at.clone());
        let first_failure = exits.iter().find(|(_, ended)| ended.exit_code != 0);
        let (pod, ended) = first_failure.or(exits.last().filter(|_| exits.len() >= self.wanted_pods()))?;
        Some(ContainerExit {
            pod: pod.name_any(),
            code: ended.exit_code,
            reason: ended.reason.clone(),
            termination_message: ended.message.clone(),
        })
    }

    /// Whether benchrun has exited in a pod that another container keeps running, as a service mesh's proxy does.
    /// Kubernetes then counts neither a success nor a failure, and the Job never ends.
    pub fn is_held_by_sidecar(&self) -> bool {
        let is_running =
            |container: &ContainerStatus| container.state.as_ref().is_none_or(|it| it.terminated.is_none());
        self.pods.iter().any(|pod| termination(pod).is_some() && containers(pod).any(is_running))
    }

    /// Why the Job failed, with the first of its pods that did.
    pub fn failure(&self) -> Option<String> {
        let reason = match self.saved_exit() {
            Some(exit) if exit.code == 0 => return None,
            Some(_) => String::new(),
            None => format!(" ({})", self.condition("Failed")?.reason.as_deref().unwrap_or("no reason given")),
        };
        let failed_pod = self.deciding_exit().filter(|exit| exit.code != 0).map(|exit| {
            format!(
                ": pod `{}` ended with code {} ({})",
                exit.pod,
                exit.code,
                exit.reason.as_deref().unwrap_or("Error")
            )
        });
        Some(format!("the Job `{}` failed{reason}{}", self.job.name_any(), failed_pod.unwrap_or_default()))
    }

    pub fn lacks_pods(&self) -> bool {
        self.current_pods() < self.wanted_pods()
    }

    /// What a Job that has not ended is waiting for. `refusal` is why the API server last refused one of its pods.
    pub fn waiting_for(&self, refusal: Option<&str>) -> String {
        let name = self.job.name_any();
        if self.condition("Suspended").is_some() {
            return format!("waiting for the Job `{name}`, which is suspended");
        }
        if let Some(obstacle) = self.pods.iter().find_map(obstacle) {
            return obstacle;
        }
        if self.saved_exit().is_some() || self.condition("FailureTarget").is_some() {
            return format!("waiting for the Job `{name}` to stop");
        }
        if self.lacks_pods() {
            let (current, wanted) = (self.current_pods(), self.wanted_pods());
            let reason = refusal.map(|refusal| format!(": {refusal}")).unwrap_or_default();
            return format!("waiting for the pods of the Job `{name}`, which has {current} of {wanted}{reason}");
        }
        if let Some(pod) = self.pods.iter().find(|pod| phase(pod) == "Pending") {
            return format!("waiting for pod `{}` to start", pod.name_any());
        }
        format!("waiting for the Job `{name}` to finish")
    }

    fn wanted_pods(&self) -> usize {
        self.job.spec.as_ref().and_then(|spec| spec.completions).unwrap_or(1) as usize
    }

    fn current_pods(&self) -> usize {
        self.pods.iter().filter(|pod| !is_evicted_merge(pod)).count()
    }

    fn condition(&self, name: &str) -> Option<&JobCondition> {
        self.job.status.as_ref()?.conditions.as_ref()?.iter().find(|it| it.type_ == name && it.status == "True")
    }
}

/// The message of the newest of `events`.
pub fn newest_message(events: Vec<Event>) -> Option<String> {
    events.into_iter().max_by_key(|event| event.last_timestamp.clone())?.message
}

/// What keeps a pod from starting or from stopping: no node, no image, no Secret, or a node that is gone.
fn obstacle(pod: &Pod) -> Option<String> {
    let name = pod.name_any();
    if ["Succeeded", "Failed"].contains(&phase(pod)) {
        return None;
    }
    if pod.metadata.deletion_timestamp.is_some() {
        return Some(format!("waiting for pod `{name}` to terminate"));
    }
    let unscheduled = pod_condition(pod, "PodScheduled").filter(|it| it.status == "False");
    let init_containers = pod.status.as_ref()?.init_container_statuses.iter().flatten();
    let waiting =
        init_containers.chain(containers(pod)).find_map(|it| it.state.as_ref()?.waiting.as_ref()?.message.as_ref());
    let reason = unscheduled.and_then(|it| it.message.as_ref()).or(waiting)?;
    Some(format!("pod `{name}` cannot start: {reason}"))
}

fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

fn pod_condition<'a>(pod: &'a Pod, name: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == name)
}

fn is_evicted_merge(pod: &Pod) -> bool {
    let is_merge = pod.spec.as_ref().is_some_and(|spec| spec.containers.iter().any(|it| it.name == MERGE));
    let has_succeeded = termination(pod).is_some_and(|ended| ended.exit_code == 0);
    is_merge && !has_succeeded && pod_condition(pod, "DisruptionTarget").is_some_and(|it| it.status == "True")
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten())
}

/// How benchrun's own container ended. Sidecars are ignored.
fn termination(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let container = containers(pod).find(|container| [WORKER, MERGE].contains(&container.name.as_str()))?;
    container.state.as_ref()?.terminated.as_ref()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn exited(code: i32) -> Value {
        json!({ "terminated": { "exitCode": code } })
    }

    fn running() -> Value {
        json!({ "running": {} })
    }

    fn pod(containers: &[(&str, Value)]) -> Value {
        let status = |(name, state): &(&str, Value)| json!({ "name": name, "state": state, "image": "", "imageID": "", "ready": false, "restartCount": 0 });
        json!({
            "metadata": { "name": "p" },
            "spec": { "containers": [{ "name": containers[0].0 }] },
            "status": { "phase": "Running", "containerStatuses": containers.iter().map(status).collect::<Value>() },
        })
    }

    fn state(completions: u32, pods: Vec<Value>) -> JobState {
        let job = json!({ "metadata": { "name": "j" }, "spec": { "completions": completions, "template": {} } });
        JobState { job: serde_json::from_value(job).unwrap(), pods: serde_json::from_value(pods.into()).unwrap() }
    }

    #[test]
    fn one_failure_decides_a_job_but_a_success_needs_every_pod() {
        let decided = |first, second| {
            let pods = [first, second].map(|worker| pod(&[(WORKER, worker), ("proxy", running())]));
            state(2, pods.into()).deciding_exit().map(|exit| exit.code)
        };
        assert_eq!(decided(exited(0), running()), None);
        assert_eq!(decided(exited(0), exited(0)), Some(0));
        assert_eq!(decided(running(), exited(137)), Some(137));
    }

    #[test]
    fn only_a_running_sidecar_holds_a_job() {
        let is_held = |containers: &[_]| state(1, vec![pod(containers)]).is_held_by_sidecar();
        assert!(is_held(&[(WORKER, exited(0)), ("proxy", running())]));
        assert!(!is_held(&[(WORKER, exited(0))]));
        assert!(!is_held(&[(WORKER, running()), ("proxy", running())]));
    }

    #[test]
    fn an_evicted_merge_decides_nothing() {
        let mut evicted = pod(&[(MERGE, exited(143))]);
        evicted["status"]["conditions"] = json!([{ "type": "DisruptionTarget", "status": "True" }]);
        let state = state(1, vec![evicted]);
        assert_eq!(state.deciding_exit(), None);
        assert!(state.waiting_for(Some("exceeded quota")).ends_with("has 0 of 1: exceeded quota"));
    }

    #[test]
    fn a_pod_that_cannot_start_or_stop_is_named() {
        let no_image = pod(&[(WORKER, json!({ "waiting": { "message": "no such image" } }))]);
        assert_eq!(state(1, vec![no_image]).waiting_for(None), "pod `p` cannot start: no such image");
        let mut stuck = pod(&[(WORKER, running())]);
        stuck["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        assert_eq!(state(1, vec![stuck]).waiting_for(None), "waiting for pod `p` to terminate");
    }
}
