//! The controller's settings, and its access to the API server.

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource};

use crate::kube::pod_settings::PodSettings;
use crate::kube::work::Compiler;

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    pub(super) pods: PodSettings,
    /// Watch only this namespace [default: all]
    #[arg(long)]
    namespace: Option<String>,
    /// A Benchmark may use only the Secrets and ConfigMaps whose names start with this
    #[arg(long, value_name = "TEXT", default_value = "benchrun-")]
    pub(super) shared_prefix: String,
}

pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub compiler: Compiler,
}

impl Context {
    /// The resources of this kind in the namespaces that the controller watches.
    pub fn watched<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        match &self.settings.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }
}
