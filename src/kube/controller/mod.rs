//! Watches `Benchmark` resources and their Jobs. It keeps no state of its own, so it may be restarted at any time.

mod observe;
mod reconcile;

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::batch::v1::Job;
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::runtime::controller::{Action, Config};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, Resource, ResourceExt};

use super::jobs::{MANAGED_LABEL, Pods};
use super::resource::Benchmark;
use super::status::Phase;
use super::work::Compiler;

/// Pods and ConfigMaps are not watched, so an unfinished benchmark is looked at this often.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    pods: Pods,
    /// Watch only this namespace [default: all]
    #[arg(long)]
    namespace: Option<String>,
    /// A Benchmark may use only the Secrets and ConfigMaps whose names start with this
    #[arg(long, value_name = "TEXT", default_value = "benchrun-")]
    shared_prefix: String,
}

struct Context {
    client: Client,
    settings: Settings,
    compiler: Compiler,
}

/// One resource that cannot be read must not stop the watch for all the others.
type Watched = DeserializeGuard<Benchmark>;

/// Returns when it is told to stop, or at once if the resources cannot be listed.
pub async fn run(settings: Settings, compiler: Compiler, log: impl Fn(&str)) -> Result<(), String> {
    let client = Client::try_default().await.map_err(|error| format!("cannot find a cluster: {error}"))?;
    let context = Context { client, settings, compiler };
    let benchmarks = context.watched::<Watched>();
    benchmarks.list(&ListParams::default().limit(1)).await.map_err(|error| {
        format!("cannot list benchmarks: {}; are the definition and the roles of deploy/ applied?", in_words(&error))
    })?;
    log("watching benchmarks");
    let ours = watcher::Config::default().labels(&format!("{}={}", MANAGED_LABEL.0, MANAGED_LABEL.1));
    let mut events = Controller::new(benchmarks, watcher::Config::default())
        .owns(context.watched::<Job>(), ours)
        .with_config(Config::default().concurrency(4))
        .shutdown_on_signal()
        .run(visit, |_, _, _| Action::requeue(LOOK_AGAIN / 5), Arc::new(context))
        .boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(_) | Err(kube::runtime::controller::Error::ObjectNotFound(_)) => {}
            Err(kube::runtime::controller::Error::ReconcilerFailed(error, object)) => {
                log(&format!("{object}: {}", in_words(&error)));
            }
            Err(error) => log(&format!("{error}: {}", std::error::Error::source(&error).unwrap_or(&error))),
        }
    }
    Ok(())
}

async fn visit(seen: Arc<Watched>, context: Arc<Context>) -> kube::Result<Action> {
    let is_finished = |it: &Benchmark| it.status.as_ref().is_some_and(|status| status.phase == Phase::Finished);
    if seen.0.as_ref().is_ok_and(is_finished) {
        return Ok(Action::await_change());
    }
    // The cache may be behind, and acting on an old phase could create the workers again.
    let benchmarks = Api::<Benchmark>::namespaced(context.client.clone(), &seen.namespace().unwrap_or_default());
    match benchmarks.get_opt(&seen.name_any()).await? {
        Some(benchmark) if !is_finished(&benchmark) && benchmark.metadata.deletion_timestamp.is_none() => {
            reconcile::advance(&benchmark, &context).await.map(|()| Action::requeue(LOOK_AGAIN))
        }
        _ => Ok(Action::await_change()),
    }
}

impl Context {
    fn watched<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        match &self.settings.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }
}

fn in_words(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        _ => error.to_string(),
    }
}
