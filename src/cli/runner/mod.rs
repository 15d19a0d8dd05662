//! Runs compiled scenarios one at a time, as a test suite: each is sent, saved, judged and shown.

mod finished;
mod options;
mod order;
mod shard_sync;
mod simulators;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{io, thread};

use chrono::{DateTime, Utc};

pub use finished::Finished;
pub use options::RunOptions;
pub use simulators::with_simulators;

use super::baseline::Judge;
use super::console::Console;
use super::exit::{Error, Exit};
use super::live::Live;
use super::output::{self, cannot_write};
use super::preflight;
use super::prometheus::Exporter;
use super::remote::{self, Downloads};
use super::signals::Signals;
use crate::compile::Suite;
use crate::engine::{self, Engine, Job, Shard};
use crate::measure::{Ending, Recording};
use crate::plan::Key;
use crate::store::{Header, Rendezvous, RunWriter, SavedCase};
use crate::summary::{self, ScenarioResult};
use crate::verdict::Verdict;
use crate::workload::{Loader, Workload};
use order::Step;
use shard_sync::JoinedShards;

/// A suite whose input has all been read and checked. Nothing has been sent.
pub struct Runner {
    suite: Suite,
    workloads: Vec<Vec<Workload>>,
    options: RunOptions,
    judge: Arc<Judge>,
    rendezvous: Option<Rendezvous>,
    _downloads: Downloads,
}

/// What lasts from the first scenario to the last.
struct RunState {
    engine: Engine,
    signals: Signals,
    exporter: Option<Exporter>,
    writer: RunWriter,
    shards: Option<JoinedShards>,
    salt: u32,
    /// Those that have ended, and those whose later targets are still to run. Each by its place in the suite.
    ended: BTreeMap<usize, SavedCase>,
    set_aside: BTreeMap<usize, SavedCase>,
}

impl Runner {
    pub fn prepare(suite: Suite, options: RunOptions, console: &Console) -> Result<Self, Error> {
        engine::claim_open_files();
        preflight::check_can_pass(&suite.scenarios)?;
        if let Some(shard) = options.shard {
            preflight::check_split(&suite.scenarios, shard.count)?;
            if options.baseline.history.is_some() {
                return Err(Error::bad_input("a shard has no verdict; give `--history` to `benchrun merge`"));
            }
        }
        let rendezvous = shard_sync::open(&options, &suite.scenarios, console)?;
        options.baseline.check_apart_from(options.output.out.as_deref())?;
        options.upload.check(options.output.overwrite, console)?;
        // Only these copies of the plans point at the downloads. The saved plans keep the URLs that the user wrote.
        let mut local = suite.scenarios.clone();
        let downloads = remote::fetch_datasets(&mut local)?;
        let workloads = preflight::load(&local, Loader::default(), console)?;
        let judge = options.baseline.open(suite.scenarios.iter().map(|scenario| &scenario.name))?.into();
        Ok(Self { suite, workloads, judge, options, rendezvous, _downloads: downloads })
    }

    /// Leaves a complete run in its folder, unless that cannot be written.
    pub fn run(self, console: &Console) -> Result<Finished, Error> {
        self.run_with(Signals::listen(console)?, console)
    }

    /// As `run`, for a caller that already listens for signals.
    pub fn run_with(mut self, signals: Signals, console: &Console) -> Result<Finished, Error> {
        let header = Header {
            labels: self.options.label.iter().cloned().collect(),
            shard: self.options.shard,
            ..Header::new(&self.suite.scenarios, self.suite.skipped)
        };
        let mut state = self.set_up(&header, signals, console)?;
        let (mut results, mut exit) = (BTreeMap::new(), Exit::Passed);
        for step in order::steps(&self.suite.scenarios) {
            let result = match self.run_step(&step, &mut state, console) {
                Ok(Some(result)) => &*results.entry(step.case).or_insert(result),
                Ok(None) if state.signals.received().is_some() => break,
                Ok(None) => continue,
                Err(error) => {
                    exit = console.report_error(Err(cannot_write(error)));
                    break;
                }
            };
            let is_shard = self.options.shard.is_some();
            if !is_shard || result.verdict == Verdict::Error {
                exit = console.report_error(self.options.output.show_scenario(result, console));
            }
            let fails_fast = self.options.fail_fast && !is_shard && result.verdict != Verdict::Pass;
            if exit != Exit::Passed || state.signals.received().is_some() || fails_fast {
                break;
            }
        }
        // A launched server may take long to stop, so nothing waits for it until the results are saved and uploaded.
        state.engine.terminate_server();
        for (index, case) in &state.set_aside {
            let judged = self.judge.judge(case.case()).map(|result| drop(results.insert(*index, result)));
            exit = exit.or(console.report_error(judged.map_err(cannot_write)));
        }
        let result = output::run_result(&header, results.into_values().collect());
        exit = exit.or(console.report_error(output::save(&state.writer, &result, &self.suite.scenarios)));
        let (quiet, cases) = (self.options.output.quiet, Vec::from_iter(state.ended.into_values()));
        exit = exit.or(console.report_error(self.options.baseline.record(&result, &cases, quiet, console)));
        state.shards.iter().for_each(JoinedShards::leave);
        Ok(Finished::new(result, exit, state.signals, state.engine, state.writer))
    }

    fn set_up(&mut self, header: &Header, signals: Signals, console: &Console) -> Result<RunState, Error> {
        let options = &self.options;
        let threads = options.threads.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        let engine = Engine::new(threads).map_err(|error| Error::broken(format!("cannot start: {error}")))?;
        let exporter = options.prometheus.map(|address| serve_metrics(address, &engine, console)).transpose()?;
        let writer = options.output.create_folder(header)?;
        // A shard can join only once, so it joins after everything else that could refuse the run.
        let shards = match self.rendezvous.take().zip(options.shard) {
            Some((rendezvous, shard)) => {
                Some(JoinedShards::join(rendezvous, shard, &self.suite.scenarios, &signals, console)?)
            }
            None => None,
        };
        let shared_time = shards.as_ref().map(|shards| shards.all_ready_at).or(options.start_at);
        let salt = options.salt.unwrap_or_else(|| new_salt(shared_time));
        Ok(RunState {
            engine,
            signals,
            exporter,
            writer,
            shards,
            salt,
            ended: BTreeMap::new(),
            set_aside: BTreeMap::new(),
        })
    }

    /// Gives the case's result if this step has ended it.
    fn run_step(&self, step: &Step, state: &mut RunState, console: &Console) -> io::Result<Option<ScenarioResult>> {
        let (index, plan) = (step.case, &self.suite.scenarios[step.case]);
        if state.ended.contains_key(&index) {
            return Ok(None);
        }
        let earlier = state.set_aside.remove(&index);
        match &earlier {
            Some(earlier) => state.writer.continue_case(earlier)?,
            None => state.writer.begin_case(plan)?,
        }
        let earlier = earlier.map(|earlier| earlier.recording);
        let recording = match with_simulators(plan) {
            Ok((served, _simulators)) => {
                let (folder, judge) = (state.writer.folder().to_owned(), self.judge.clone());
                let job = Job {
                    plan: Arc::new(served),
                    workloads: &self.workloads[index],
                    targets: step.targets.clone(),
                    earlier,
                    salt: state.salt,
                    shard: self.options.shard.unwrap_or(Shard::WHOLE),
                    start_at: self.options.start_at,
                    shard_sync: state.shards.as_ref().and_then(|shards| shards.for_scenario(index)),
                    judge: Arc::new(move |case| judge.judge(case)),
                    folder: &folder,
                };
                let mut live = Live::new(plan, self.options.output.quiet, state.exporter.as_ref(), console);
                state.engine.run(&job, &mut state.writer, &mut live, &state.signals.stop)?
            }
            Err(error) => Recording {
                ending: Ending::Broken(format!("cannot start the simulator: {error}")),
                ..earlier.unwrap_or_else(|| Recording { started_at: Utc::now(), ..Recording::default() })
            },
        };
        if recording.ending == Ending::Complete && step.targets.end < plan.targets.len() {
            // If the run goes no further, this is all that the case has, and it must not pass.
            let so_far = Recording { ending: Ending::Interrupted, ..recording };
            state.set_aside.insert(index, state.writer.finish_case(plan.clone(), so_far)?);
            return Ok(None);
        }
        let saved = state.ended.entry(index).or_insert(state.writer.finish_case(plan.clone(), recording)?);
        match self.options.shard {
            Some(_) => summary::measure_shard(saved.case()).map(Some),
            None => self.judge.judge(saved.case()).map(Some),
        }
    }
}

fn serve_metrics(address: SocketAddr, engine: &Engine, console: &Console) -> Result<Exporter, Error> {
    let exporter = Exporter::serve(address, engine.background())
        .map_err(|error| Error::bad_input(format!("`--prometheus` cannot listen on {address}: {error}")))?;
    console.note(&format!("serving metrics at http://{}/metrics", exporter.address));
    Ok(exporter)
}

/// Shards derive it from a time that they share, or prompts that should share a prefix would not.
fn new_salt(shared_time: Option<DateTime<Utc>>) -> u32 {
    match shared_time {
        Some(time) => Key::new(time.timestamp_micros() as u64).bits() as u32,
        None => RandomState::new().hash_one(()) as u32,
    }
}
