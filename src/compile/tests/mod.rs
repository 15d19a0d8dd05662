//! What files compile to. The diagnostics are in golden/diagnostics.

mod limits;
mod properties;
mod scenarios;
mod schema;
mod secrets;
mod targets;

use std::fs;

use tempfile::TempDir;

use super::{Input, Options, Suite, compile};
use crate::plan::{Load, Scenario};

const SIM: &str = "default_target = \"sim\"\n[target.sim]\nbackend = \"sim\"\n";
const STAGE: &str = "stage one { rate = 1; duration = 1s }";

fn options() -> Options {
    Options { backends: crate::backend::catalog(), ..Options::default() }
}

fn with_set(name: &str, value: &str) -> Options {
    Options { params: vec![(name.into(), value.into())], ..options() }
}

/// Compiles a folder of files beside a config for the simulator, unless one of them replaces it.
fn folder(files: &[(&str, &str)], options: &Options) -> Result<Suite, String> {
    let root = TempDir::new().unwrap();
    for (name, text) in [("benchrun.toml", SIM)].iter().chain(files) {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let compiled = compile(&[Input::Path(root.path().into())], options);
    compiled.map_err(|errors| errors.into_iter().map(|error| error.message + "\n").collect())
}

fn file(text: &str) -> Result<Suite, String> {
    folder(&[("a.bench", text)], &options())
}

#[track_caller]
fn only(suite: Result<Suite, String>) -> Scenario {
    let [scenario] = suite.unwrap().scenarios.try_into().unwrap();
    scenario
}

#[track_caller]
fn scenario(body: &str) -> Scenario {
    only(file(&format!("scenario a {{\n{body}\n}}")))
}

fn names(suite: Result<Suite, String>) -> Vec<String> {
    suite.unwrap().scenarios.into_iter().map(|scenario| scenario.name).collect()
}

fn first_rate(scenario: &Scenario, seconds: f64) -> f64 {
    let Load::Rate { curve, .. } = &scenario.stages[0].load else { panic!("{:?}", scenario.stages) };
    curve.at(seconds)
}
