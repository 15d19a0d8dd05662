//! Takes one benchmark a step further. The Jobs' names follow from its UID, so no step can be taken twice.

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{ListParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Context, observe};
use crate::kube::jobs::Jobs;
use crate::kube::resource::{Benchmark, BenchmarkSpec, KeyRef};
use crate::kube::status::{Outcome, Phase};
use crate::verdict::Verdict;

type Next = kube::Result<(Phase, Outcome)>;

struct Step<'a> {
    benchmark: &'a Benchmark,
    context: &'a Context,
    jobs: Jobs<'a>,
}

pub async fn advance(benchmark: &Benchmark, context: &Context) -> kube::Result<()> {
    let (name, uid) = (benchmark.name_any(), benchmark.uid().unwrap_or_default());
    let id: String = uid.chars().filter(char::is_ascii_alphanumeric).take(12).collect();
    let step = Step { benchmark, context, jobs: Jobs::new(&name, &id, &benchmark.spec, &context.settings.pods) };
    let old = benchmark.status.clone().unwrap_or_default();
    let (phase, outcome) = match step.next(old.phase).await {
        Err(kube::Error::Api(refusal)) if refusal.is_invalid() => finished(&refusal.message),
        // A quota or a policy, which may yet be changed.
        Err(kube::Error::Api(refusal)) if refusal.is_forbidden() => (old.phase, Outcome::waiting(&refusal.message)),
        next => next?,
    };
    let new = old.then(phase, outcome, benchmark.metadata.generation);
    if new != old {
        // It carries the version that was read, so it cannot undo a newer status.
        let updated = Benchmark { status: Some(new), ..benchmark.clone() };
        step.api::<Benchmark>().replace_status(&name, &PostParams::default(), &updated).await?;
    }
    Ok(())
}

impl Step<'_> {
    async fn next(&self, phase: Phase) -> Next {
        let workers = self.owned_job(&self.jobs.workers_name()).await?;
        match (workers, self.owned_job(&self.jobs.merge_name()).await?) {
            (workers, Some(merge)) if observe::has_ended(&merge) => self.conclude(workers, &merge).await,
            (_, Some(merge)) => self.wait_for(&merge, Phase::Merging).await,
            (Some(workers), None) if observe::has_ended(&workers) => {
                self.create(self.jobs.merge(false)).await.map(|()| (Phase::Merging, Outcome::default()))
            }
            (Some(workers), None) => self.wait_for(&workers, Phase::Running).await,
            (None, None) if phase == Phase::Pending => self.begin().await,
            (None, None) => Ok(finished("the workers' Job was deleted, and load is never sent twice")),
        }
    }

    async fn begin(&self) -> Next {
        let (spec, prefix) = (self.benchmark.spec.clone(), &self.context.settings.shared_prefix);
        if let Some(name) = references(&spec).find(|name| !name.starts_with(prefix)) {
            return Ok(finished(&format!(
                "`{name}` is not shared with benchmarks: its name must start with `{prefix}`"
            )));
        }
        let mut text = None;
        if let Some(KeyRef { name, key }) = spec.scenario.as_ref().and_then(|it| it.config_map_key_ref.as_ref()) {
            // The name becomes part of a request's path.
            if !name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) || name.starts_with('.') {
                return Ok(finished(&format!("`{name}` is not the name of a ConfigMap")));
            }
            text = self.api::<ConfigMap>().get_opt(name).await?.and_then(|found| found.data?.remove(key));
            if text.is_none() {
                let message = format!("waiting for a ConfigMap `{name}` with the key `{key}`");
                return Ok((Phase::Pending, Outcome::waiting(&message)));
            }
        }
        let compiler = self.context.compiler.clone();
        match tokio::task::spawn_blocking(move || compiler.work(&spec, text.as_deref())).await {
            Ok(Ok(work)) => self.create(self.jobs.workers(&work)).await.map(|()| (Phase::Running, Outcome::default())),
            Ok(Err(diagnostics)) => Ok((Phase::Finished, Outcome::refused(&diagnostics))),
            Err(error) => Ok(finished(&format!("the compiler failed: {error}"))),
        }
    }

    async fn wait_for(&self, job: &Job, phase: Phase) -> Next {
        Ok((phase, Outcome::waiting(&observe::obstacle(&self.pods(job).await?).unwrap_or_default())))
    }

    async fn conclude(&self, workers: Option<Job>, merge: &Job) -> Next {
        let mut outcome = observe::outcome(merge, &self.pods(merge).await?);
        // The merge knows that a shard is missing, and only the cluster knows why.
        if let Some(workers) = workers.filter(|_| outcome.verdict != Some(Verdict::Pass))
            && let Some(failure) = observe::failure(&workers, &self.pods(&workers).await?)
        {
            outcome.message = format!("{}\n{failure}", outcome.message).trim_start().into();
        }
        Ok((Phase::Finished, outcome))
    }

    async fn create(&self, mut job: Value) -> kube::Result<()> {
        let Benchmark { metadata, .. } = self.benchmark;
        job["metadata"]["ownerReferences"] = json!([{
            "apiVersion": Benchmark::api_version(&()),
            "kind": Benchmark::kind(&()),
            "name": metadata.name,
            "uid": metadata.uid,
            "controller": true,
        }]);
        let job: Job = serde_json::from_value(job).map_err(kube::Error::SerdeError)?;
        match self.api::<Job>().create(&PostParams::default(), &job).await {
            // It is how the API server refuses a quantity that it cannot read.
            Err(kube::Error::Api(mut refusal)) if refusal.code == 400 => {
                (refusal.code, refusal.reason) = (422, "Invalid".into());
                Err(kube::Error::Api(refusal))
            }
            created => created.map(drop),
        }
    }

    async fn owned_job(&self, name: &str) -> kube::Result<Option<Job>> {
        let is_ours =
            |job: &Job| job.owner_references().iter().any(|it| Some(&it.uid) == self.benchmark.uid().as_ref());
        Ok(self.api::<Job>().get_opt(name).await?.filter(is_ours))
    }

    async fn pods(&self, job: &Job) -> kube::Result<Vec<Pod>> {
        let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
        Ok(self.api::<Pod>().list(&ListParams::default().labels(&selector)).await?.items)
    }

    /// Everything is read and made in the benchmark's own namespace.
    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.context.client.clone(), &self.benchmark.namespace().unwrap_or_default())
    }
}

/// The Secrets and the ConfigMap that a spec names.
fn references(spec: &BenchmarkSpec) -> impl Iterator<Item = &String> {
    let key = spec.server.as_ref().and_then(|server| server.api_key_secret_ref.as_ref());
    let config_map = spec.scenario.as_ref().and_then(|scenario| scenario.config_map_key_ref.as_ref());
    spec.secret_refs.iter().map(|secret| &secret.name).chain(key.into_iter().chain(config_map).map(|it| &it.name))
}

fn finished(error: &str) -> (Phase, Outcome) {
    (Phase::Finished, Outcome::error(error))
}
