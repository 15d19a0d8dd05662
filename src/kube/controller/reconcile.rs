//! Moves one benchmark to its next phase. The Jobs' names follow from its UID, so none can be created twice.

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Pod};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::context::Context;
use super::observe::{self, EXIT_ANNOTATION, JobState};
use crate::kube::jobs::Jobs;
use crate::kube::outcome::Outcome;
use crate::kube::pod_settings::is_dns_name;
use crate::kube::resource::{Benchmark, BenchmarkSpec, KeyRef};
use crate::kube::status::Phase;
use crate::kube::termination_message;
use crate::verdict::Verdict;

/// What a benchmark's status should now say.
pub struct Progress {
    pub phase: Phase,
    pub outcome: Outcome,
}

impl Progress {
    pub fn waiting(phase: Phase, message: &str) -> Self {
        Self { phase, outcome: Outcome::waiting(message) }
    }

    fn finished(outcome: Outcome) -> Self {
        Self { phase: Phase::Finished, outcome }
    }

    fn error(message: &str) -> Self {
        Self::finished(Outcome::error(message))
    }
}

struct Reconciler<'a> {
    benchmark: &'a Benchmark,
    context: &'a Context,
    jobs: Jobs<'a>,
}

pub async fn advance(benchmark: &Benchmark, phase: Phase, context: &Context) -> kube::Result<Progress> {
    let (name, uid) = (benchmark.name_any(), benchmark.uid().unwrap_or_default());
    let id: String = uid.chars().filter(char::is_ascii_alphanumeric).take(12).collect();
    let jobs = Jobs::new(&name, &id, &benchmark.spec, &context.settings.pods);
    match (Reconciler { benchmark, context, jobs }).advance(phase).await {
        Err(kube::Error::Api(refusal)) if refusal.is_invalid() => Ok(Progress::error(&refusal.message)),
        // A quota, a policy, a missing permission or a webhook that is down. Any of them may be fixed later.
        Err(kube::Error::Api(refusal)) => {
            Ok(Progress::waiting(phase, &format!("waiting for the API server to accept: {}", refusal.message)))
        }
        progress => progress,
    }
}

impl Reconciler<'_> {
    async fn advance(&self, phase: Phase) -> kube::Result<Progress> {
        let workers = self.observe(&self.jobs.workers_name()).await?;
        let merge = self.observe(&self.jobs.merge_name()).await?;
        match (workers, merge) {
            (workers, Some(merge)) if merge.has_ended() || merge.saved_exit().is_some() => {
                Ok(Progress::finished(self.final_outcome(workers.as_ref(), &merge).await))
            }
            (_, Some(merge)) => self.wait_for(&merge, Phase::Merging).await,
            (Some(workers), None) if workers.has_ended() => self.create(self.jobs.merge(false), Phase::Merging).await,
            (Some(workers), None) => self.wait_for(&workers, Phase::Running).await,
            (None, None) if phase == Phase::Pending => self.start_workers().await,
            (None, None) => Ok(Progress::error("the workers' Job was deleted, and load is never sent twice")),
        }
    }

    async fn start_workers(&self) -> kube::Result<Progress> {
        let (spec, prefix) = (self.benchmark.spec.clone(), &self.context.settings.shared_prefix);
        if let Some(name) = references(&spec).find(|name| !name.starts_with(prefix)) {
            let message = format!("`{name}` is not shared with benchmarks: its name must start with `{prefix}`");
            return Ok(Progress::error(&message));
        }
        let mut text = None;
        if let Some(KeyRef { name, key }) = spec.scenario.as_ref().and_then(|it| it.config_map_key_ref.as_ref()) {
            // The name becomes part of a request's path.
            if !is_dns_name(name) {
                return Ok(Progress::error(&format!("`{name}` is not the name of a ConfigMap")));
            }
            text = self.api::<ConfigMap>().get_opt(name).await?.and_then(|found| found.data?.remove(key));
            if text.is_none() {
                let message = format!("waiting for a ConfigMap `{name}` with the key `{key}`");
                return Ok(Progress::waiting(Phase::Pending, &message));
            }
        }
        let compiler = self.context.compiler.clone();
        match tokio::task::spawn_blocking(move || compiler.work(&spec, text.as_deref())).await {
            Ok(Ok(work)) => self.create(self.jobs.workers(&work), Phase::Running).await,
            Ok(Err(diagnostics)) => Ok(Progress::finished(Outcome::refused(&diagnostics))),
            Err(error) => Ok(Progress::error(&format!("the compiler failed: {error}"))),
        }
    }

    async fn wait_for(&self, state: &JobState, phase: Phase) -> kube::Result<Progress> {
        if state.is_held_by_sidecar()
            && state.saved_exit().is_none()
            && let Some(exit) = state.deciding_exit()
        {
            // A deadline that has already passed makes the Job controller stop the pods and end the Job.
            let exit = serde_json::to_string(&exit).map_err(kube::Error::SerdeError)?;
            let patch = Patch::Merge(json!({
                "metadata": { "annotations": { EXIT_ANNOTATION: exit } },
                "spec": { "activeDeadlineSeconds": 1 },
            }));
            self.api::<Job>().patch(&state.job.name_any(), &PatchParams::default(), &patch).await?;
        }
        Ok(Progress::waiting(phase, &state.waiting_for(self.pod_refusal(state).await.as_deref())))
    }

    async fn final_outcome(&self, workers: Option<&JobState>, merge: &JobState) -> Outcome {
        let mut outcome = match merge_outcome(merge) {
            Some(outcome) => outcome,
            None => {
                let failure = merge.failure().unwrap_or_else(|| "its pod is gone".into());
                let refusal = self.pod_refusal(merge).await.map(|refusal| format!(": {refusal}")).unwrap_or_default();
                Outcome::error(&format!("the merge left no verdict: {failure}{refusal}"))
            }
        };
        // The merge knows that a shard is missing, and only the cluster knows why.
        if outcome.verdict != Some(Verdict::Pass)
            && let Some(failure) = workers.and_then(JobState::failure)
        {
            outcome.message = format!("{}\n{failure}", outcome.message).trim_start().into();
        }
        outcome
    }

    /// Why the API server last refused a pod of a Job that lacks some. A ResourceQuota or an admission policy refuses
    /// the pods and not the Job, and only an event records that.
    async fn pod_refusal(&self, state: &JobState) -> Option<String> {
        let uid = state.job.uid().filter(|_| state.lacks_pods())?;
        let selection = ListParams::default().fields(&format!("involvedObject.uid={uid},reason=FailedCreate"));
        match self.api::<Event>().list(&selection).await {
            Ok(events) => observe::newest_message(events.items),
            Err(_) => Some("the controller cannot list events; `kubectl describe job` shows them".into()),
        }
    }

    async fn create(&self, mut job: Value, phase: Phase) -> kube::Result<Progress> {
        let Benchmark { metadata, .. } = self.benchmark;
        job["metadata"]["ownerReferences"] = json!([{
            "apiVersion": Benchmark::api_version(&()),
            "kind": Benchmark::kind(&()),
            "name": metadata.name,
            "uid": metadata.uid,
            "controller": true,
        }]);
        let job: Job = match serde_json::from_value(job) {
            Ok(job) => job,
            Err(error) => return Ok(Progress::error(&format!("the spec does not make a valid Job: {error}"))),
        };
        match self.api::<Job>().create(&PostParams::default(), &job).await {
            Ok(job) => Ok(Progress::waiting(phase, &JobState { job, pods: Vec::new() }.waiting_for(None))),
            // The API server answers 400, and not 422, to a quantity that it cannot parse.
            Err(kube::Error::Api(refusal)) if refusal.code == 400 => Ok(Progress::error(&refusal.message)),
            Err(error) => Err(error),
        }
    }

    /// `None` unless the Job exists and belongs to this benchmark.
    async fn observe(&self, name: &str) -> kube::Result<Option<JobState>> {
        let owner = self.benchmark.uid().unwrap_or_default();
        let is_ours = |job: &Job| job.owner_references().iter().any(|reference| reference.uid == owner);
        let Some(job) = self.api::<Job>().get_opt(name).await?.filter(is_ours) else { return Ok(None) };
        let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
        let pods = self.api::<Pod>().list(&ListParams::default().labels(&selector)).await?.items;
        Ok(Some(JobState { job, pods }))
    }

    /// Everything is read and created in the benchmark's own namespace.
    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.context.client.clone(), &self.benchmark.namespace().unwrap_or_default())
    }
}

/// The outcome in the merge's termination message. A pass counts only if its container also exited with 0.
fn merge_outcome(merge: &JobState) -> Option<Outcome> {
    let exit = merge.deciding_exit()?;
    let outcome = termination_message::decode(exit.termination_message.as_deref()?)?;
    (exit.code == 0 || outcome.verdict != Some(Verdict::Pass)).then_some(outcome)
}

/// The names of the Secrets and the ConfigMap that a spec refers to.
fn references(spec: &BenchmarkSpec) -> impl Iterator<Item = &String> {
    let key = spec.server.as_ref().and_then(|server| server.api_key_secret_ref.as_ref());
    let config_map = spec.scenario.as_ref().and_then(|scenario| scenario.config_map_key_ref.as_ref());
    spec.secret_refs.iter().map(|secret| &secret.name).chain(key.into_iter().chain(config_map).map(|it| &it.name))
}
