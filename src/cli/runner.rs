//! Runs compiled scenarios one at a time, as a test suite: each is sent, saved, judged and shown.

use std::hash::{BuildHasher, RandomState};
use std::net::Ipv4Addr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::{io, thread};

use chrono::Utc;

use super::baseline::Judge;
use super::commands::run::RunOptions;
use super::live::Live;
use super::output::{self, cannot_write};
use super::prometheus::Exporter;
use super::remote::{self, Downloads};
use super::signals::Signals;
use super::{Console, Error, Exit, preflight};
use crate::compile::Suite;
use crate::engine::{self, Engine, Job, Shard};
use crate::measure::{Ending, Recording};
use crate::plan::{Address, Key, Scenario};
use crate::query::Case;
use crate::sim;
use crate::store::{Header, RunWriter, SavedCase};
use crate::summary::{RunResult, ScenarioResult};
use crate::verdict::Verdict;
use crate::workload::{Loader, Workload};

/// A suite whose input has all been read and checked. Nothing has been sent.
pub struct Runner {
    suite: Suite,
    workloads: Vec<Vec<Workload>>,
    options: RunOptions,
    judge: Judge,
    _downloads: Downloads,
}

pub struct Finished {
    pub result: RunResult,
    pub folder: PathBuf,
    /// What applies besides the verdict: a signal, or output that could not be written.
    pub exit: Exit,
}

/// What lasts from the first scenario to the last.
struct Rig {
    engine: Engine,
    signals: Signals,
    exporter: Option<Exporter>,
    writer: RunWriter,
    salt: u32,
}

impl Runner {
    pub fn prepare(suite: Suite, options: RunOptions, console: &Console) -> Result<Self, Error> {
        engine::claim_open_files();
        preflight::check_can_pass(&suite.scenarios)?;
        if let Some(shard) = options.shard {
            preflight::check_split(&suite.scenarios, shard.count)?;
        }
        options.baseline.check_apart_from(options.output.out.as_deref())?;
        options.upload.check(options.output.overwrite, console)?;
        // The saved plan names each dataset as the user did, wherever its copy lay.
        let mut local = suite.scenarios.clone();
        let downloads = remote::fetch_datasets(&mut local)?;
        let workloads = preflight::load(&local, Loader::default(), console)?;
        Ok(Self { suite, workloads, judge: options.baseline.open(), options, _downloads: downloads })
    }

    #[cfg(feature = "kube")]
    pub fn starting_at(mut self, time: chrono::DateTime<Utc>) -> Self {
        self.options.start_at = Some(time);
        self
    }

    /// Leaves a whole run in its folder, unless that cannot be written.
    pub fn run(self, console: &Console) -> Result<Finished, Error> {
        let header = Header {
            labels: self.options.label.iter().cloned().collect(),
            shard: self.options.shard,
            ..Header::new(&self.suite.scenarios, self.suite.skipped)
        };
        let mut rig = self.set_up(&header, console)?;
        let (mut results, mut exit) = (Vec::<ScenarioResult>::new(), Exit::Passed);
        for (plan, workloads) in self.suite.scenarios.iter().zip(&self.workloads) {
            let shown =
                self.run_scenario(plan, workloads, &mut rig, console).map_err(cannot_write).and_then(|result| {
                    let result = &*results.push_mut(result);
                    if self.options.shard.is_some() && result.verdict != Verdict::Error {
                        return Ok(());
                    }
                    self.options.output.show_scenario(result, console)
                });
            exit = console.settle(shown);
            let passed =
                self.options.shard.is_some() || results.last().is_some_and(|last| last.verdict == Verdict::Pass);
            if exit != Exit::Passed || rig.signals.received().is_some() || (self.options.fail_fast && !passed) {
                break;
            }
        }
        drop(rig.engine);
        let result = output::run_result(&header, results);
        exit = exit.or(console.settle(output::save(&rig.writer, &result, &self.suite.scenarios)));
        exit = rig.signals.received().map_or(exit, |signal| signal.or(exit));
        Ok(Finished { result, folder: rig.writer.folder().to_owned(), exit })
    }

    fn set_up(&self, header: &Header, console: &Console) -> Result<Rig, Error> {
        let cannot_start = |error| Error::broken(format!("cannot start: {error}"));
        let threads =
            self.options.threads.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        let engine = Engine::new(threads).map_err(cannot_start)?;
        let signals = Signals::listen(engine.side()).map_err(cannot_start)?;
        let serve = |address| {
            let exporter = Exporter::serve(address, engine.side())
                .map_err(|error| Error::bad_input(format!("`--prometheus` cannot listen on {address}: {error}")))?;
            console.note(&format!("serving metrics at http://{}/metrics", exporter.address));
            Ok::<_, Error>(exporter)
        };
        let exporter = self.options.prometheus.map(serve).transpose()?;
        // Shards that start together must agree on it, or prompts that should share a prefix would not.
        let shared = self.options.start_at.map(|time| Key::new(time.timestamp_micros() as u64).bits());
        let salt =
            self.options.salt.unwrap_or_else(|| shared.unwrap_or_else(|| RandomState::new().hash_one(())) as u32);
        Ok(Rig { engine, signals, exporter, writer: self.options.output.create_folder(header)?, salt })
    }

    fn run_scenario(
        &self,
        plan: &Scenario,
        workloads: &[Workload],
        rig: &mut Rig,
        console: &Console,
    ) -> io::Result<ScenarioResult> {
        let recording = match with_simulators(plan) {
            Ok((served, _simulators)) => {
                let folder = rig.writer.folder().to_owned();
                let shard = self.options.shard.unwrap_or(Shard::WHOLE);
                let job = Job {
                    plan: Arc::new(served),
                    workloads,
                    salt: rig.salt,
                    shard,
                    start_at: self.options.start_at,
                    folder: &folder,
                };
                let mut live = Live::new(plan, self.options.output.quiet, rig.exporter.as_ref(), console);
                rig.engine.run(&job, &mut rig.writer, &mut live, &rig.signals.stop)?
            }
            Err(error) => Recording {
                started_at: Utc::now(),
                ending: Ending::Broken(format!("cannot start the simulator: {error}")),
                ..Recording::default()
            },
        };
        let saved = rig.writer.finish_case(plan.clone(), recording)?;
        match self.options.shard {
            Some(_) => self.measure_shard(&saved),
            None => self.judge.judge(saved.case()),
        }
    }

    /// A shard has metrics but no verdict, unless it could not run.
    fn measure_shard(&self, saved: &SavedCase) -> io::Result<ScenarioResult> {
        let plan = Scenario { assertions: Vec::new(), ..saved.plan.clone() };
        let mut result = self.judge.judge(Case { plan: &plan, ..saved.case() })?;
        result.problems.retain(|problem| problem.verdict == Verdict::Error);
        let verdict = if result.problems.is_empty() { Verdict::Inconclusive } else { Verdict::Error };
        Ok(ScenarioResult { verdict, partial: true, ..result })
    }
}

impl Finished {
    /// Uploads the run, prints the end of the output, and gives the exit code.
    pub fn conclude(&self, options: &RunOptions, console: &Console) -> Exit {
        if !options.output.quiet {
            console.note(&format!("results in {}", self.folder.display()));
        }
        let exit = self.exit.or(console.settle(options.upload.upload(&self.folder, options.output.overwrite, console)));
        let Some(shard) = options.shard else {
            let shown = console.settle(options.output.show_run(&self.result, console).map(drop));
            return exit.or(shown).or(self.result.verdict.into());
        };
        let shown = console.settle(options.output.show_shard(shard, &self.result, console));
        exit.or(shown).or(if self.result.verdict == Verdict::Error { Exit::Broken } else { Exit::Passed })
    }
}

/// The plan with a fresh server behind each simulated target. They stop when they are dropped.
fn with_simulators(plan: &Scenario) -> io::Result<(Scenario, Vec<sim::Server>)> {
    let (mut plan, mut servers) = (plan.clone(), Vec::new());
    for target in &mut plan.targets {
        let Some(settings) = &target.simulator else { continue };
        let models: Vec<_> = target.models.keys().cloned().collect();
        let server = sim::Server::start(settings, &models, (Ipv4Addr::LOCALHOST, 0).into())?;
        target.url = Some(Address::new(format!("http://{}", server.address()).parse().map_err(io::Error::other)?));
        servers.push(server);
    }
    Ok((plan, servers))
}
