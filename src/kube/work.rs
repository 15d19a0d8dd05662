//! Turns a spec into the workers' source and flags, and checks all that does not need the pods' files and variables.

use url::Url;

use super::pod_inputs;
use super::resource::{BenchmarkSpec, MOST_WORKERS, ModelType, Server};
use super::source::{self, SCENARIO_FILE, check_size};
use crate::compile;
use crate::compile::{Input, Options};
use crate::plan::{BackendTraits, Scenario, Task};
use crate::store::Location;
use crate::syntax::{Diagnostic, Severity};

pub struct Work {
    pub source: String,
    /// The flags of `benchrun run` that go with it.
    pub flags: Vec<String>,
}

/// The parts of the compiler that `cli` supplies.
#[derive(Clone)]
pub struct Compiler {
    pub backends: Vec<BackendTraits>,
    pub check_split: fn(&[Scenario], u32) -> Result<(), Vec<Diagnostic>>,
}

impl Compiler {
    /// `from_config_map` is the text that `spec.scenario.configMapKeyRef` names.
    pub(super) fn work(&self, spec: &BenchmarkSpec, from_config_map: Option<&str>) -> Result<Work, Vec<Diagnostic>> {
        let refuse = |reason| vec![Diagnostic::error(reason)];
        check_fields(spec).map_err(refuse)?;
        let text = scenario_text(spec, from_config_map).map_err(refuse)?;
        let text = source::with_assertions(&text, &spec.assertions)?;
        let options = self.options(spec).map_err(refuse)?;
        match compile::compile(&[Input::Text { name: SCENARIO_FILE.into(), text: text.clone() }], &options) {
            Ok(suite) if suite.scenarios.is_empty() => return Err(refuse("the source holds no `scenario`".into())),
            Ok(suite) => (self.check_split)(&suite.scenarios, spec.workers)?,
            // The workers compile it again with their own files and variables, and none starts unless all succeed.
            Err(mut diagnostics) => {
                let left_to_pods = pod_inputs::places(&text, &options.params);
                diagnostics.retain(|diagnostic| diagnostic.quote.as_ref().is_none_or(|at| !left_to_pods.contains(at)));
                if diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
                    return Err(diagnostics);
                }
            }
        }
        let overrides = [("url", options.url), ("backend", options.backend), ("model", options.model)];
        let overrides = overrides.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
        let params = options.params.iter().map(|(name, value)| format!("--set={name}={value}"));
        Ok(Work { source: text, flags: overrides.chain(params).collect() })
    }

    fn options(&self, spec: &BenchmarkSpec) -> Result<Options, String> {
        let server = spec.server.as_ref();
        Ok(Options {
            backends: self.backends.clone(),
            params: spec.scenario.iter().flat_map(|scenario| scenario.params.clone()).collect(),
            url: server.map(url).transpose()?,
            backend: server.map(|server| self.backend(server)).transpose()?.flatten(),
            model: server.and_then(|server| server.model.clone()),
            sandboxed: true,
            ..Options::default()
        })
    }

    fn backend(&self, server: &Server) -> Result<Option<String>, String> {
        let Some(model_type) = server.model_type else { return Ok(server.backend.clone()) };
        let (default, task) = match model_type {
            ModelType::InstructionTuned => ("openai-chat", Task::Text),
            ModelType::Diffusion => ("openai-images", Task::Image),
        };
        let name = server.backend.as_deref().unwrap_or(default);
        match self.backends.iter().find(|traits| traits.name == name || traits.aliases.contains(&name)) {
            Some(traits) if traits.task != task => {
                Err(format!("the backend `{name}` does not serve `modelType: {model_type:?}`; `{default}` does"))
            }
            _ => Ok(Some(name.into())),
        }
    }
}

/// The CRD's schema checks some of this too, but `render` runs without an API server.
fn check_fields(spec: &BenchmarkSpec) -> Result<(), String> {
    if !(1..=MOST_WORKERS).contains(&spec.workers) {
        return Err(format!("`workers` must be from 1 to {MOST_WORKERS}, not {}", spec.workers));
    }
    if spec.scenario.is_some() && spec.server.as_ref().is_some_and(|server| server.api_key_secret_ref.is_some()) {
        return Err("`server.apiKeySecretRef` is for `traffic`; a `scenario` reads its key with `env()`".into());
    }
    let dataset = spec.traffic.as_ref().and_then(|traffic| traffic.dataset.as_ref()?.path.as_ref());
    let urls = [
        ("results.url", Some(&spec.results.url)),
        ("results.baseline", spec.results.baseline.as_ref()),
        ("traffic.dataset.path", dataset),
    ];
    for (field, url) in urls.into_iter().filter_map(|(field, url)| Some((field, url?))) {
        let location = Location::parse(url).map_err(|error| format!("`{field}`: {error}"))?;
        if location.local().is_some() && field.starts_with("results") {
            return Err(format!("`{field}` must be in a bucket, since the pods share no disk"));
        }
    }
    Ok(())
}

fn scenario_text(spec: &BenchmarkSpec, from_config_map: Option<&str>) -> Result<String, String> {
    let text = match (&spec.scenario, &spec.traffic, &spec.server) {
        (Some(scenario), None, _) => match (scenario.inline.as_deref(), from_config_map) {
            (Some(text), None) | (None, Some(text)) => text.to_owned(),
            _ => return Err("give either `scenario.inline` or `scenario.configMapKeyRef`".into()),
        },
        (None, Some(traffic), Some(server)) => source::short_form(traffic, server)?,
        (None, Some(_), None) => return Err("`traffic` needs a `server`".into()),
        _ => return Err("give either `scenario` or `traffic`".into()),
    };
    check_size(&text).map(|()| text)
}

fn url(Server { endpoint, port, .. }: &Server) -> Result<String, String> {
    let written = if endpoint.contains("://") { endpoint.clone() } else { format!("http://{endpoint}") };
    let mut url = Url::parse(&written).map_err(|error| format!("`server.endpoint` is no host or URL: {error}"))?;
    if url.authority().contains('@') {
        return Err("`server.endpoint` must hold no credentials; keep them in a Secret".into());
    }
    url.set_port(port.or(url.port())).map_err(|()| "`server.endpoint` takes no port")?;
    Ok(url.into())
}
