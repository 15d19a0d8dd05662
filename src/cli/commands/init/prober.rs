//! Sends the steps of `init --url`, within its bound on requests. A step ends at its first error.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use tempfile::TempDir;
use tokio::sync::watch;

use super::load::Step;
use crate::backend;
use crate::cli::console::Console;
use crate::cli::exit::Error;
use crate::cli::generated;
use crate::cli::runner::with_simulators;
use crate::cli::signals::Signals;
use crate::compile::Options;
use crate::engine::{self, Engine, Job, Observer, Shard, Status};
use crate::measure::{Ending, ErrorKind, Failure, Metrics, Record};
use crate::plan::{Scenario, Task};
use crate::query::Case;
use crate::report::figure::counted;
use crate::store::{Header, RunWriter};
use crate::summary::{self, ScenarioResult};
use crate::syntax::Diagnostic;
use crate::syntax::writer::{self, Block, quoted};
use crate::verdict::{Baseline, ReasonCode};
use crate::workload::{Loader, Workload};

/// The file name that diagnostics give for a step.
const FILE: &str = "init --url";

#[derive(clap::Args)]
pub struct ServerArgs {
    /// Measure this server, and fit the library's loads and limits to it
    #[arg(long, help_heading = "Server")]
    pub url: Option<String>,
    /// Its protocol [default: openai-chat]
    #[arg(long, requires = "url", help_heading = "Server")]
    backend: Option<String>,
    /// The model to ask for [default: the only one that it lists]
    #[arg(long, requires = "url", help_heading = "Server")]
    model: Option<String>,
    /// The name of the variable that holds its key
    // Not checked by clap, whose error would print a key that was given in place of a name.
    #[arg(long, value_name = "NAME", requires = "url", help_heading = "Server")]
    api_key_env: Option<String>,
    /// Measure for about this long
    #[arg(long, value_name = "N", default_value = "60", requires = "url", help_heading = "Server")]
    #[arg(value_parser = clap::value_parser!(u32).range(4..=3600))]
    seconds: u32,
    /// Send no more requests than this
    #[arg(long, value_name = "N", default_value = "3000", requires = "url", help_heading = "Server")]
    #[arg(value_parser = clap::value_parser!(u64).range(20..=1_000_000))]
    max_requests: u64,
}

/// What benchrun.toml says of the server.
pub struct MeasuredTarget {
    /// `None` if it holds a secret.
    pub url: Option<String>,
    pub backend: String,
    pub model: Option<String>,
    pub key_variable: Option<String>,
    pub honours_ignore_eos: bool,
}

pub struct Measured {
    pub step: Step,
    pub metrics: Metrics,
    /// Requests a second, from the step's start to its last reply.
    pub throughput: f64,
}

pub enum Outcome {
    Served(Box<Measured>),
    /// The server gave an error or fell far behind, or the load was not delivered.
    NotServed {
        kind: Option<ErrorKind>,
        cause: String,
    },
}

pub struct Prober<'a> {
    args: &'a ServerArgs,
    console: &'a Console,
    engine: Engine,
    signals: Signals,
    url: Option<String>,
    backend: String,
    honours_ignore_eos: bool,
    requests_left: u64,
    began: Instant,
}

impl<'a> Prober<'a> {
    /// Checks the flags, and sends nothing.
    pub fn new(args: &'a ServerArgs, console: &'a Console) -> Result<Self, Error> {
        args.check_key_variable()?;
        let plan = args.compile(Block::scenario("check").line("stage load { concurrency = 1; requests = 1 }"), true)?;
        let target = &plan.targets[0];
        if backend::traits(target).task != Task::Text {
            let refusal =
                format!("`init --url` measures servers that generate text, and `{}` does not", target.backend);
            return Err(vec![Diagnostic::error(refusal).help("begin from plain `benchrun init`")].into());
        }
        engine::check_target(target).map_err(Error::bad_input)?;
        engine::claim_open_files();
        let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Ok(Self {
            args,
            console,
            engine: Engine::new(threads).map_err(cannot_measure)?,
            signals: Signals::listen(console)?,
            url: args.url.clone().filter(|_| target.url.iter().all(|url| url.secrets().is_empty())),
            backend: target.backend.clone(),
            honours_ignore_eos: true,
            requests_left: args.max_requests,
            began: Instant::now(),
        })
    }

    pub fn target(&self) -> MeasuredTarget {
        MeasuredTarget {
            url: self.url.clone(),
            backend: self.backend.clone(),
            model: self.args.model.clone(),
            key_variable: self.args.api_key_env.clone(),
            honours_ignore_eos: self.honours_ignore_eos,
        }
    }

    pub fn planned_seconds(&self) -> f64 {
        self.args.seconds.into()
    }

    pub fn spent_seconds(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    pub fn requests_left(&self) -> u64 {
        self.requests_left
    }

    /// Fails if the server cannot be reached, or at a signal.
    pub fn send(&mut self, step: Step) -> Result<Outcome, Error> {
        let most_requests = step.most_requests.min(self.requests_left);
        if most_requests == 0 {
            let cause = format!("the bound of {} is used up", counted(self.args.max_requests, "request"));
            return Ok(Outcome::NotServed { kind: None, cause });
        }
        let plan = self.args.compile(scenario(step, most_requests), self.honours_ignore_eos)?;
        let workload = Loader::default().load(
            &plan,
            &plan.targets[0],
            backend::traits(&plan.targets[0]),
            &mut self.console.load_progress(),
        )?;
        let (result, ending, cut_short) = self.run(&plan, workload, step).map_err(cannot_measure)?;
        self.requests_left = self.requests_left.saturating_sub(result.metrics.requests);
        if let Some(exit) = self.signals.received() {
            return Err(Error { exit, diagnostics: vec![Diagnostic::error("interrupted, so nothing was written")] });
        }
        if let Ending::Broken(cause) = ending {
            return Err(Error::broken(cause));
        }
        if let Some(outcome) = cut_short {
            return Ok(outcome);
        }
        let (short, others): (Vec<_>, Vec<_>) =
            result.problems.iter().partition(|problem| problem.reason == Some(ReasonCode::ShortReplies));
        self.honours_ignore_eos &= short.is_empty();
        if let Some(problem) = others.first() {
            return Ok(Outcome::NotServed { kind: None, cause: problem.message.clone() });
        }
        let throughput = result.metrics.requests as f64 / result.elapsed_s;
        Ok(Outcome::Served(Box::new(Measured { step, metrics: result.metrics, throughput })))
    }

    fn run(
        &mut self,
        plan: &Scenario,
        workload: Workload,
        step: Step,
    ) -> io::Result<(ScenarioResult, Ending, Option<Outcome>)> {
        /// A step's last replies are awaited for half of the planned time, and at least this long.
        const LEAST_DRAIN_SECONDS: f64 = 20.0;
        let folder = TempDir::with_prefix("benchrun-")?;
        let header = Header::new(std::slice::from_ref(plan), 0);
        let mut writer = RunWriter::create(Some(folder.path()), false, &header).map_err(io::Error::other)?;
        writer.begin_case(plan)?;
        let (served, _simulators) = with_simulators(plan)?;
        let job = Job {
            plan: Arc::new(served),
            workloads: &[workload],
            targets: 0..1,
            earlier: None,
            salt: RandomState::new().hash_one(()) as u32,
            shard: Shard::WHOLE,
            start_at: None,
            shard_sync: None,
            judge: Arc::new(judge),
            folder: folder.path(),
        };
        let (stopper, stop) = watch::channel(false);
        let patience = Duration::from_secs_f64(step.seconds + (self.planned_seconds() / 2.0).max(LEAST_DRAIN_SECONDS));
        let mut watchdog = Watchdog { stopper, signals: &self.signals, began: Instant::now(), patience, outcome: None };
        let recording = self.engine.run(&job, &mut writer, &mut watchdog, &stop)?;
        let ending = recording.ending.clone();
        let saved = writer.finish_case(plan.clone(), recording)?;
        Ok((judge(saved.case())?, ending, watchdog.outcome))
    }
}

impl ServerArgs {
    /// The value is never quoted, since it may be the key itself.
    fn check_key_variable(&self) -> Result<(), Error> {
        let Some(name) = &self.api_key_env else { return Ok(()) };
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_name && std::env::var_os(name).is_some_and(|value| !value.is_empty()) {
            return Ok(());
        }
        let refusal = Diagnostic::error("`--api-key-env` does not name a variable that is set");
        Err(vec![refusal.help("export the key, and give its name, as in `--api-key-env LLM_KEY`")].into())
    }

    fn compile(&self, scenario: Block, honours_ignore_eos: bool) -> Result<Scenario, Error> {
        let target = Block::new("target")
            .optional("api_key", self.api_key_env.as_ref().map(|name| format!("env({})", quoted(name))))
            .optional("ignore_eos", (!honours_ignore_eos).then_some(false));
        let (url, backend, model) = (self.url.clone(), self.backend.clone(), self.model.clone());
        let text = writer::file("", &[scenario.blocks([target])]);
        let mut suite = generated::compile(FILE, &text, Options { url, backend, model, ..Options::default() })?;
        Ok(suite.scenarios.remove(0))
    }
}

fn scenario(step: Step, most_requests: u64) -> Block {
    let dataset = Block::new("dataset synthetic")
        .key("input_tokens", step.lengths.input_tokens)
        .key("output_tokens", step.lengths.output_tokens);
    let stage = step.stage(step.load.level(), writer::seconds(step.seconds)).key("requests", most_requests);
    Block::scenario(step.load.scenario_name()).blocks([dataset, stage])
}

fn judge(case: Case) -> io::Result<ScenarioResult> {
    summary::judge(case, Baseline::Missing { reason: "a measurement asserts nothing", allowed: true })
}

fn cannot_measure(error: io::Error) -> Error {
    Error::broken(format!("cannot measure: {error}"))
}

/// Stops a step at its first error, when it takes far too long, or at a signal.
struct Watchdog<'a> {
    stopper: watch::Sender<bool>,
    signals: &'a Signals,
    began: Instant,
    patience: Duration,
    /// Why it stopped the step, unless for a signal.
    outcome: Option<Outcome>,
}

impl Watchdog<'_> {
    fn stop(&mut self, kind: Option<ErrorKind>, cause: String) {
        self.outcome.get_or_insert(Outcome::NotServed { kind, cause });
        self.stopper.send_replace(true);
    }
}

impl Observer for Watchdog<'_> {
    fn record(&mut self, record: &Record) {
        if let Some(Failure { kind, message }) = &record.error {
            self.stop(Some(*kind), format!("a request failed ({}): {message}", kind.name()));
        }
    }

    fn status(&mut self, _: &Status) {
        if self.signals.received().is_some() {
            self.stopper.send_replace(true);
        } else if self.began.elapsed() > self.patience {
            self.stop(None, format!("requests were still waiting after {:.0}s", self.patience.as_secs_f64()));
        }
    }
}
