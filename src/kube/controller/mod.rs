//! Watches `Benchmark` resources and their Jobs. It keeps no state of its own, so it may be restarted at any time.

mod context;
mod observe;
mod reconcile;

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use kube::api::{ApiResource, DynamicObject, ListParams, PostParams};
use kube::core::DeserializeGuard;
use kube::runtime::controller::{Action, Config};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::json;

pub use context::Settings;

use super::pod_settings::{MANAGED_BY, MANAGER};
use super::resource::Benchmark;
use super::status::{BenchmarkStatus, Phase};
use super::work::Compiler;
use context::Context;
use reconcile::Progress;

/// Pods, events and ConfigMaps are not watched, so an unfinished benchmark is reconciled this often.
const POLL_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// One resource that cannot be read must not stop the watch for all the others.
type Watched = DeserializeGuard<Benchmark>;

/// Returns when it is told to stop, or at once if the resources cannot be listed.
pub async fn run(settings: Settings, compiler: Compiler, log: impl Fn(&str)) -> Result<(), String> {
    let client = Client::try_default().await.map_err(|error| format!("cannot find a cluster: {error}"))?;
    let context = Context { client, settings, compiler };
    let benchmarks = context.watched::<Watched>();
    benchmarks.list(&ListParams::default().limit(1)).await.map_err(|error| {
        format!("cannot list benchmarks: {}; are the definition and the roles of deploy/ applied?", describe(&error))
    })?;
    log("watching benchmarks");
    let ours = watcher::Config::default().labels(&format!("{MANAGED_BY}={MANAGER}"));
    let mut events = Controller::new(benchmarks, watcher::Config::default())
        .owns(context.watched::<Job>(), ours)
        .with_config(Config::default().concurrency(4))
        .shutdown_on_signal()
        .run(update_status, |_, _, _| Action::requeue(RETRY_INTERVAL), Arc::new(context))
        .boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(_) | Err(kube::runtime::controller::Error::ObjectNotFound(_)) => {}
            Err(kube::runtime::controller::Error::ReconcilerFailed(error, object)) => {
                log(&format!("{object}: {}", describe(&error)));
            }
            Err(error) => log(&format!("{error}: {}", std::error::Error::source(&error).unwrap_or(&error))),
        }
    }
    Ok(())
}

async fn update_status(cached: Arc<Watched>, context: Arc<Context>) -> kube::Result<Action> {
    let cached_status = cached.0.as_ref().ok().and_then(|benchmark| benchmark.status.as_ref());
    if cached_status.is_some_and(|status| status.phase == Phase::Finished) {
        return Ok(Action::await_change());
    }
    // The cache may be stale, and acting on an old phase could create the workers again. The resource is read
    // untyped, so that one whose spec cannot be parsed still gets a status.
    let (name, namespace) = (cached.name_any(), cached.namespace().unwrap_or_default());
    let kind = ApiResource::erase::<Benchmark>(&());
    let benchmarks = Api::<DynamicObject>::namespaced_with(context.client.clone(), &namespace, &kind);
    let Some(mut resource) = benchmarks.get_opt(&name).await? else { return Ok(Action::await_change()) };
    let old = Option::<BenchmarkStatus>::deserialize(&resource.data["status"]).map_err(kube::Error::SerdeError)?;
    let old = old.unwrap_or_default();
    if old.phase == Phase::Finished || resource.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let progress = match resource.clone().try_parse::<Benchmark>() {
        Ok(benchmark) => reconcile::advance(&benchmark, old.phase, &context).await?,
        Err(error) => Progress::waiting(old.phase, &format!("waiting for a controller that can read it: {error}")),
    };
    let new = old.updated(progress.phase, progress.outcome, resource.metadata.generation);
    if new != old {
        // The request carries the resource version that was read, so it cannot overwrite a newer status.
        resource.data["status"] = json!(new);
        benchmarks.replace_status(&name, &PostParams::default(), &resource).await?;
    }
    Ok(Action::requeue(POLL_INTERVAL))
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        _ => error.to_string(),
    }
}
