//! Sends a plan's requests on time and records what comes back. It passes no judgement: it asks `verdict`
//! whether to abort and what to probe next, and records the answers.
//!
//! The timing threads only send (`driver`, `exchange`) and read (`read_scheduler`, `stream`). Bodies are made before them
//! (`feed`), and records are written after them (`recorder`), each on a thread of its own.

mod conversation;
mod driver;
mod monitor;
mod platform;
mod recorder;
mod schedule;
mod server;
mod shard;
mod target_run;
mod transport;

use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{mpsc, watch};

pub use platform::fd_limit::claim_open_files;
pub use recorder::{Sink, Status, Watcher};
pub use server::check_target;
pub use server::launch::SERVER_LOG;
pub use shard::Shard;

use crate::measure::{Ending, Recording};
use crate::plan::{Scenario, Target};
use crate::workload::Workload;
use conversation::Context;
use platform::clock::Clock;
use platform::fd_limit;
use recorder::Outbox;
use server::Server;
use server::launch::Launched;
use server::scraper::Scraper;
use target_run::TargetRun;
use transport::read_scheduler::{self, ReadScheduler};

/// Becomes true when the run is to stop.
pub type Stop = watch::Receiver<bool>;

/// One scenario to run.
pub struct Job<'a> {
    /// Each of its targets has a URL.
    pub plan: Arc<Scenario>,
    /// One for each target.
    pub workloads: &'a [Workload],
    pub salt: u32,
    pub shard: Shard,
    pub start_at: Option<DateTime<Utc>>,
    /// Where a launched server's log goes.
    pub folder: &'a Path,
}

pub struct Engine {
    threads: usize,
    /// For work that must not delay a request: scraping, signals, serving metrics.
    side: Runtime,
    /// Kept from scenario to scenario, since a model can take minutes to load.
    launched: Option<Launched>,
}

impl Engine {
    pub fn new(threads: NonZeroUsize) -> io::Result<Self> {
        let side = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { threads: threads.get(), side, launched: None })
    }

    pub fn side(&self) -> &Handle {
        self.side.handle()
    }

    /// Fails only if the sink does. Whatever else goes wrong is in the recording.
    pub fn run(
        &mut self,
        job: &Job,
        sink: &mut dyn Sink,
        watcher: &mut dyn Watcher,
        stop: &Stop,
    ) -> io::Result<Recording> {
        let mut recording = Recording { started_at: Utc::now(), salt: job.salt, ..Recording::default() };
        recorder::recording(sink, watcher, |outbox| {
            if let Err(ending) = self.run_passes(job, &outbox, stop, &mut recording) {
                recording.ending = ending;
            }
        })?;
        Ok(recording)
    }

    fn run_passes(&mut self, job: &Job, outbox: &Outbox, stop: &Stop, recording: &mut Recording) -> Result<(), Ending> {
        fd_limit::check(&job.plan, job.shard).map_err(Ending::Broken)?;
        // A second target that is down should show before the first one's load. A launched one must wait its turn.
        for target in job.plan.targets.iter().skip(1).filter(|target| target.launch.is_none()) {
            self.connect(&self.timing_runtime()?, target, job.folder, stop)?;
        }
        let clock = Clock::new(job.start_at);
        for (target, workload) in job.plan.targets.iter().zip(job.workloads) {
            let timing = self.timing_runtime()?;
            let server = self.connect(&timing, target, job.folder, stop)?;
            let (sender, events) = mpsc::unbounded_channel();
            let read_scheduler =
                ReadScheduler::start(timing.handle(), clock.clone()).map_err(target_run::client_fault)?;
            let tokenizer = workload.tokenizer();
            let context = Arc::new(Context { server, clock: clock.clone(), read_scheduler, tokenizer, events: sender });
            let scraper = Scraper::start(self.side(), &job.plan.name, &context).map_err(Ending::Broken)?;
            let pass = TargetRun::new(job, context, workload.clone(), scraper, recording.clone());
            let running = pass.run(events, outbox.clone(), stop.clone());
            // As a task, the loop runs on the thread that its timer wakes.
            let finished = timing.block_on(timing.spawn(running));
            *recording = finished.map_err(|error| Ending::Broken(format!("the engine failed: {error}")))?;
            recording.warnings.extend(self.launched.as_mut().and_then(Launched::exit_report));
            if recording.ending != Ending::Complete {
                break;
            }
        }
        Ok(())
    }

    /// Each pass has its own, so that its connections close when it ends and none is left to the next.
    fn timing_runtime(&self) -> Result<Runtime, Ending> {
        let mut builder = if self.threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
        builder.worker_threads(self.threads).max_blocking_threads(self.threads + 1);
        builder.max_io_events_per_tick(read_scheduler::EVENTS_PER_TICK);
        builder.enable_all().build().map_err(target_run::client_fault)
    }

    /// Starts the target's server if it names one, and waits until it is ready.
    fn connect(&mut self, timing: &Runtime, target: &Target, folder: &Path, stop: &Stop) -> Result<Server, Ending> {
        let server = Server::new(target).map_err(Ending::Broken)?;
        let mut stop = stop.clone();
        let launched = &mut self.launched;
        let ready = async {
            let Some(launch) = &target.launch else { return server.ready(|| None).await };
            if !launched.as_mut().is_some_and(|running| running.serves(launch)) {
                *launched = None;
                server.expect_absent().await?;
                *launched = Some(Launched::start(launch, target, folder)?);
            }
            server.ready(|| launched.as_mut()?.exit_report()).await
        };
        timing.block_on(async {
            tokio::select! {
                server = ready => server.map_err(Ending::Broken),
                Ok(_) = stop.wait_for(|stop| *stop) => Err(Ending::Interrupted),
            }
        })
    }
}
