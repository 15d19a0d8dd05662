//! Manifests as YAML: the resource's definition, and plain Jobs for clusters that allow no custom resources.

use kube::{CustomResourceExt, Resource};
use serde::Serialize;
use serde_json::Value;

use super::jobs::Jobs;
use super::pod_settings::PodSettings;
use super::resource::{Benchmark, KeyRef};
use super::work::Compiler;
use crate::syntax::Diagnostic;

pub fn crd() -> String {
    yaml(&Benchmark::crd())
}

/// The Jobs of each `Benchmark` in `manifests`, which must also hold any ConfigMap that one names.
pub fn render(manifests: &str, id: &str, pods: &PodSettings, compiler: &Compiler) -> Result<String, Vec<Diagnostic>> {
    let refuse = |reason| vec![Diagnostic::error(reason)];
    // The error must not quote the file, which may hold a Secret.
    let documents: Vec<Value> = serde_saphyr::from_multiple(manifests)
        .map_err(|error| refuse(format!("this is not valid YAML: {}", error.without_snippet())))?;
    let mut rendered = Vec::new();
    for document in documents.iter().filter(|document| document["kind"] == "Benchmark") {
        let Benchmark { metadata, spec, .. } = benchmark(document).map_err(refuse)?;
        let reference = spec.scenario.as_ref().and_then(|scenario| scenario.config_map_key_ref.as_ref());
        let text = reference.map(|reference| config_map_text(&documents, reference)).transpose().map_err(refuse)?;
        let name = metadata.name.or(metadata.generate_name).ok_or_else(|| refuse("a Benchmark has no name".into()))?;
        let jobs = Jobs::new(&name, id, &spec, pods);
        for mut job in [jobs.workers(&compiler.work(&spec, text)?), jobs.merge(true)] {
            if let Some(namespace) = &metadata.namespace {
                job["metadata"]["namespace"] = namespace.as_str().into();
            }
            rendered.push(yaml(&job));
        }
    }
    if rendered.is_empty() {
        Err(refuse("there is no `kind: Benchmark` here".into()))
    } else {
        Ok(rendered.join("---\n"))
    }
}

fn benchmark(document: &Value) -> Result<Benchmark, String> {
    let version = Benchmark::api_version(&());
    if document["apiVersion"] != *version {
        return Err(format!("a Benchmark's `apiVersion` must be `{version}`, not {}", document["apiVersion"]));
    }
    serde_json::from_value(document.clone()).map_err(|error| format!("this is not a valid Benchmark: {error}"))
}

fn config_map_text<'a>(documents: &'a [Value], KeyRef { name, key }: &KeyRef) -> Result<&'a str, String> {
    let mut named = documents.iter().filter(|it| it["kind"] == "ConfigMap" && it["metadata"]["name"] == **name);
    let text = named.find_map(|config_map| config_map["data"][key].as_str());
    text.ok_or_else(|| {
        format!("the file has no ConfigMap `{name}` with the key `{key}`; `render` does not read from a cluster")
    })
}

fn yaml(value: &impl Serialize) -> String {
    serde_saphyr::to_string(value).expect("a manifest is plain data")
}
