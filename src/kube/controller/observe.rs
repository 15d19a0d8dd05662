//! Reads what became of a Job and its pods.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerState, Pod};

use crate::kube::status::Outcome;
use crate::verdict::Verdict;

pub fn has_ended(job: &Job) -> bool {
    condition(job, "Complete").or(condition(job, "Failed")).is_some()
}

/// Why a Job failed, with the first of its pods that did.
pub fn failure(job: &Job, pods: &[Pod]) -> Option<String> {
    let reason = condition(job, "Failed")?.reason.as_deref().unwrap_or("no reason given");
    let endings = pods.iter().filter_map(|pod| Some((pod.metadata.name.as_ref()?, state(pod)?.terminated.as_ref()?)));
    let first = endings.filter(|(_, end)| end.exit_code != 0).min_by_key(|(_, end)| end.finished_at.clone());
    let culprit = first.map(|(name, end)| {
        format!(": pod `{name}` ended with code {} ({})", end.exit_code, end.reason.as_deref().unwrap_or("Error"))
    });
    Some(format!("the Job `{}` failed ({reason}){}", job.metadata.name.as_ref()?, culprit.unwrap_or_default()))
}

/// What keeps a pod from running: no node, no image or no Secret.
pub fn obstacle(pods: &[Pod]) -> Option<String> {
    pods.iter().find_map(|pod| {
        let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
        let unscheduled = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False");
        let waiting = state(pod).and_then(|state| state.waiting.as_ref()?.message.as_ref());
        let reason = unscheduled.and_then(|it| it.message.as_ref()).or(waiting)?;
        Some(format!("pod `{}` cannot start: {reason}", pod.metadata.name.as_ref()?))
    })
}

/// The outcome that the last pod of an ended merge left. A pass counts only if the Job succeeded too.
pub fn outcome(merge: &Job, pods: &[Pod]) -> Outcome {
    let last = pods.iter().max_by_key(|pod| &pod.metadata.creation_timestamp);
    let message = last.and_then(|pod| state(pod)?.terminated.as_ref()?.message.as_ref());
    let left = message.and_then(|json| serde_json::from_str::<Outcome>(json).ok());
    match (left.filter(|outcome| outcome.verdict.is_some()), failure(merge, pods)) {
        (Some(outcome), None) => outcome,
        (Some(outcome), Some(_)) if outcome.verdict != Some(Verdict::Pass) => outcome,
        (_, failure) => {
            Outcome::error(&format!("the merge left no verdict: {}", failure.unwrap_or("its pod is gone".into())))
        }
    }
}

fn condition<'a>(job: &'a Job, name: &str) -> Option<&'a JobCondition> {
    job.status.as_ref()?.conditions.as_ref()?.iter().find(|it| it.type_ == name && it.status == "True")
}

/// A sidecar that the cluster added is passed over.
fn state(pod: &Pod) -> Option<&ContainerState> {
    let mut containers = pod.status.as_ref()?.container_statuses.iter().flatten();
    containers.find(|container| ["worker", "merge"].contains(&container.name.as_str()))?.state.as_ref()
}
