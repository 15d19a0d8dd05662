//! Scenario text that benchrun writes itself, from flags or from a job.

use std::fmt::Display;

use itertools::Itertools;
use serde_json::Value;

use super::Error;
use crate::backend;
use crate::compile;
use crate::compile::{Input, Options, Suite};
use crate::plan::job::{AT_ONCE, JobStage};
use crate::syntax::{self, Source};

/// The longest block that goes on one line.
const SHORT: usize = 90;

/// `header { ... }`. Values are written as they are, so a string must come through [`quoted`].
#[derive(Clone)]
pub struct Block {
    header: String,
    statements: Vec<String>,
}

impl Block {
    pub fn new(header: impl Into<String>) -> Self {
        Self { header: header.into(), statements: Vec::new() }
    }

    pub fn scenario(name: &str) -> Self {
        Self::new(format!("scenario {}", quoted(name)))
    }

    pub fn key(self, name: &str, value: impl Display) -> Self {
        self.line(format!("{name} = {value}"))
    }

    pub fn optional(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |block, value| block.key(name, value))
    }

    pub fn line(mut self, text: impl Into<String>) -> Self {
        self.statements.push(text.into());
        self
    }

    pub fn blocks(self, inner: impl IntoIterator<Item = Self>) -> Self {
        inner.into_iter().fold(self, |block, inner| block.line(inner.text()))
    }

    pub fn text(&self) -> String {
        let one_line = format!("{} {{ {} }}", self.header, self.statements.join("; "));
        if one_line.len() <= SHORT && self.statements.iter().all(|it| it.contains(" = ") && !it.contains('{')) {
            return one_line;
        }
        let lines = self.statements.iter().flat_map(|statement| statement.split('\n'));
        let indented = lines.map(|line| if line.is_empty() { String::new() } else { format!("  {line}") }).join("\n");
        format!("{} {{\n{indented}\n}}", self.header)
    }
}

/// How the requests of a stage arrive, whatever its rate.
#[derive(Clone, Copy)]
pub struct Pacing {
    pub burstiness: f64,
    pub max_concurrency: Option<u32>,
}

impl Pacing {
    pub const POISSON: Self = Self { burstiness: 1.0, max_concurrency: None };

    /// A cap on requests that are all due at once is a closed loop, in which no request's latency holds the wait.
    pub fn stage(self, name: &str, load: &JobStage) -> Block {
        let stage = Block::new(format!("stage {name}"));
        let arrival = match self.burstiness {
            1.0 => None,
            f64::INFINITY => Some("even".to_owned()),
            shape => Some(format!("gamma({shape})")),
        };
        let stage = match (load.rate.as_str(), self.max_concurrency) {
            (AT_ONCE, Some(users)) => stage.key("concurrency", users),
            (AT_ONCE, None) => stage.key("rate", AT_ONCE),
            (rate, cap) => stage.key("rate", rate).optional("arrival", arrival).optional("max_in_flight", cap),
        };
        stage.optional("duration", load.duration_s.map(seconds)).optional("requests", load.requests)
    }

    pub fn job_stages(self, stages: &[JobStage]) -> Vec<Block> {
        stages.iter().zip(1..).map(|(load, number)| self.stage(&format!("stage_{number}"), load)).collect()
    }
}

pub fn seconds(seconds: f64) -> String {
    format!("{seconds}s")
}

pub fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// `{ "name": value }`, of values that are already written.
pub fn map(fields: impl IntoIterator<Item = (impl AsRef<str>, impl Display)>) -> Option<String> {
    let fields = fields.into_iter().map(|(name, value)| format!("{}: {value}", quoted(name.as_ref()))).join(", ");
    (!fields.is_empty()).then(|| format!("{{ {fields} }}"))
}

/// A file of these scenarios after `preface`, laid out as `benchrun fmt` would.
pub fn file(preface: &str, scenarios: &[Block]) -> String {
    let text = preface.to_owned() + &scenarios.iter().map(|scenario| scenario.text() + "\n").join("\n");
    // What is past a limit of the parser is left for the compiler to report.
    syntax::format(&Source::new("", "".as_ref(), &text)).unwrap_or(text)
}

/// `name` stands for the file in diagnostics and results.
pub fn compile(name: &str, text: &str, options: Options) -> Result<Suite, Error> {
    let input = Input::Text { name: name.into(), text: text.into() };
    Ok(compile::compile(&[input], &Options { backends: backend::catalog(), ..options })?)
}
