//! Sends a plan's requests on time and records what comes back. It judges nothing itself: it asks `control` whether
//! to abort and what to probe next, and records the answers.
//!
//! The timing threads only send (`driver`, `conversation_task`) and read (`transport`). Bodies are built ahead of them
//! (`schedule::prefetch`) and records are written behind them (`recorder`), each on a thread of its own.

mod active_stage;
mod conversation;
mod conversation_task;
mod driver;
mod guard;
mod job;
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
use std::time::Duration;

use chrono::Utc;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::mpsc;

pub use job::{Job, ShardSync, Stop, sync_steps};
pub use platform::fd_limit::claim_open_files;
pub use platform::signals::{StopSignal, on_stop_signal};
pub use recorder::{Observer, Sink, Status};
pub use server::check_target;
pub use server::launch::SERVER_LOG;
pub use shard::Shard;

use crate::control::AbortWatch;
use crate::measure::{Ending, Recording};
use crate::plan::Target;
use conversation::Context;
use driver::Driver;
use guard::Guards;
use platform::clock::Clock;
use platform::fd_limit;
use recorder::RecorderHandle;
use server::Server;
use server::launch::Launched;
use server::scraper::Scraper;
use target_run::{TargetRun, client_error};
use transport::read_scheduler::{self, ReadScheduler};

/// How long a blocking task, such as a name lookup that hangs, may delay the end of a scenario.
const SHUTDOWN_TIME: Duration = Duration::from_millis(250);

/// Dropping it waits for a launched server to stop.
pub struct Engine {
    threads: usize,
    /// For work that must not delay a request: scraping and serving metrics.
    background: Runtime,
    /// Kept from scenario to scenario, since a model can take minutes to load.
    launched: Option<Launched>,
    guards: Guards,
}

impl Engine {
    pub fn new(threads: NonZeroUsize) -> io::Result<Self> {
        let background = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { threads: threads.get(), background, launched: None, guards: Guards::default() })
    }

    pub fn background(&self) -> &Handle {
        self.background.handle()
    }

    /// Fails only if the sink does. Whatever else goes wrong is in the recording.
    pub fn run(
        &mut self,
        job: &Job,
        sink: &mut dyn Sink,
        observer: &mut dyn Observer,
        stop: &Stop,
    ) -> io::Result<Recording> {
        let mut recording = Recording { started_at: Utc::now(), salt: job.salt, ..Recording::default() };
        sink.checkpoint(recording.clone())?;
        recorder::with_recorder(sink, observer, |recorder| {
            if let Err(ending) = self.run_targets(job, &recorder, stop, &mut recording) {
                recording.ending = ending;
            }
        })?;
        Ok(recording)
    }

    /// Sends a launched server SIGTERM, and does not wait for it.
    pub fn terminate_server(&mut self) {
        self.launched.iter_mut().for_each(Launched::terminate);
    }

    fn run_targets(
        &mut self,
        job: &Job,
        recorder: &RecorderHandle,
        stop: &Stop,
        recording: &mut Recording,
    ) -> Result<(), Ending> {
        fd_limit::check(&job.plan, job.shard).map_err(Ending::Broken)?;
        // A later target that is down should show before the first one's load. A launched one has to wait its turn.
        for target in job.plan.targets.iter().skip(1).filter(|target| target.launch.is_none()) {
            self.with_timing_runtime(|engine, timing| engine.connect(timing, target, job.folder, stop).map(drop))?;
        }
        let clock = Clock::new(job.start_at);
        for (index, target) in job.plan.targets.iter().enumerate() {
            *recording = self.with_timing_runtime(|engine, timing| {
                let server = engine.connect(timing, target, job.folder, stop)?;
                let (sender, events) = mpsc::unbounded_channel();
                let context = Arc::new(Context {
                    server,
                    guard: engine.guards.for_target(target, job.shard),
                    clock: clock.clone(),
                    read_scheduler: ReadScheduler::start(timing.handle(), clock.clone()).map_err(client_error)?,
                    tokenizer: job.workloads[index].tokenizer(),
                    events: sender,
                });
                let scraper = Scraper::start(engine.background(), &job.plan.name, &context).map_err(Ending::Broken)?;
                let aborts = AbortWatch::new(&job.plan, &target.name);
                let driver = {
                    let _runtime = timing.enter();
                    Driver::new(context.clone(), events, recorder.clone(), stop.clone(), aborts, recording.clone())
                };
                let run = TargetRun::new(job, index, context, scraper, driver.map_err(client_error)?, stop.clone());
                // As a task, the loop runs on the thread that its timer wakes.
                let finished = timing.block_on(timing.spawn(run.run()));
                finished.map_err(|error| Ending::Broken(format!("the engine failed: {error}")))
            })?;
            recording.warnings.extend(self.launched.as_mut().and_then(Launched::exit_report));
            if recording.ending != Ending::Complete {
                break;
            }
        }
        Ok(())
    }

    /// Each target gets a runtime of its own, so that its connections close before the next target's load.
    fn with_timing_runtime<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &Runtime) -> Result<T, Ending>,
    ) -> Result<T, Ending> {
        let mut builder = if self.threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
        builder.worker_threads(self.threads).max_blocking_threads(self.threads + 1);
        builder.max_io_events_per_tick(read_scheduler::EVENTS_PER_TICK);
        let timing = builder.enable_all().build().map_err(client_error)?;
        let result = work(self, &timing);
        timing.shutdown_timeout(SHUTDOWN_TIME);
        result
    }

    /// Starts the target's server if it names one, and waits until it is ready.
    fn connect(&mut self, timing: &Runtime, target: &Target, folder: &Path, stop: &Stop) -> Result<Server, Ending> {
        let server = Server::new(target).map_err(Ending::Broken)?;
        let mut stop = stop.clone();
        let launched = &mut self.launched;
        let ready = async {
            let Some(launch) = &target.launch else { return server.ready(|| None).await };
            if !launched.as_mut().is_some_and(|running| running.serves(launch)) {
                if let Some(previous) = launched {
                    previous.stop().await;
                }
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
