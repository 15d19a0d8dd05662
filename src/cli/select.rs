//! The flags that say which scenarios to compile and for which target. Several commands share them.

use std::path::PathBuf;

use super::{Console, Error};
use crate::backend;
use crate::compile;
use crate::compile::{Input, Options, Suite};

#[derive(clap::Args, Clone, Default)]
pub struct Selection {
    /// Scenario files, and folders to search for them
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// Keep only scenarios whose name contains TEXT
    #[arg(long, value_name = "TEXT", help_heading = "Scenarios")]
    filter: Vec<String>,
    /// Keep only scenarios with this tag
    #[arg(long, value_name = "TAG", help_heading = "Scenarios")]
    tag: Vec<String>,
    /// Leave out scenarios with this tag
    #[arg(long, value_name = "TAG", help_heading = "Scenarios")]
    skip_tag: Vec<String>,
    /// Give a param a value
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value, help_heading = "Scenarios")]
    set: Vec<(String, String)>,
    /// Replace each scenario's seed
    #[arg(long, value_name = "N", help_heading = "Scenarios")]
    seed: Option<u64>,
    /// Use this file in place of the nearest benchrun.toml
    #[arg(long, value_name = "FILE", help_heading = "Target")]
    config: Option<PathBuf>,
    /// Use this target of benchrun.toml
    #[arg(long, value_name = "NAME", help_heading = "Target")]
    target: Option<String>,
    /// Replace the target's URL
    #[arg(long, help_heading = "Target")]
    url: Option<String>,
    /// Replace the target's backend
    #[arg(long, help_heading = "Target")]
    backend: Option<String>,
    /// Replace the target's model
    #[arg(long, help_heading = "Target")]
    model: Option<String>,
}

impl Selection {
    pub fn options(&self) -> Options {
        Options {
            backends: backend::catalog(),
            config: self.config.clone(),
            params: self.set.clone(),
            seed: self.seed,
            target: self.target.clone(),
            url: self.url.clone(),
            backend: self.backend.clone(),
            model: self.model.clone(),
            filters: self.filter.clone(),
            tags: self.tag.clone(),
            skip_tags: self.skip_tag.clone(),
            ..Options::default()
        }
    }

    /// Compiles the paths and prints the compiler's warnings. Selecting nothing is an error.
    pub fn compile(&self, options: &Options, console: &Console) -> Result<Suite, Error> {
        let inputs: Vec<_> = self.paths.iter().cloned().map(Input::Path).collect();
        let suite = compile::compile(&inputs, options)?;
        console.diagnose(&suite.warnings);
        match (suite.scenarios.is_empty(), suite.skipped) {
            (false, _) => Ok(suite),
            (true, 0) => Err(Error::bad_input("nothing to run: these files hold no `scenario`")),
            (true, skipped) => {
                Err(Error::bad_input(format!("nothing to run: filters and tags left out every scenario ({skipped})")))
            }
        }
    }
}

pub fn name_and_value(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value.to_owned())),
        _ => Err("expected NAME=VALUE".into()),
    }
}
