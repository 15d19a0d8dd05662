//! Sends a plan's requests on time and records what comes back. It judges nothing itself: it asks `control` whether
//! to abort and what to probe next, and records the answers.
//!
//! The timing threads only send (`driver`, `conversation_task`) and read (`transport`). Bodies are built ahead of them
//! (`schedule::prefetch`) and records are written behind them (`recorder`), each on a thread of its own.

mod active_stage;
mod connected;
mod conversation;
mod conversation_task;
mod driver;
mod guard;
mod job;
mod monitor;
mod platform;
mod recorder;
mod run;
mod schedule;
mod server;
mod session_task;
mod shard;
mod transport;

use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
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

use crate::measure::{Ending, Recording};
use connected::Connected;
use conversation::{Context, Event};
use driver::{Driver, client_error};
use guard::Guards;
use platform::clock::Clock;
use platform::fd_limit;
use recorder::RecorderHandle;
use run::{Destination, Sender};
use server::Server;
use server::launch::{self, Launched};
use server::scraper::Scraper;
use transport::read_scheduler::{self, ReadScheduler};

/// How long a blocking task, such as a name lookup that hangs, may delay the end of a scenario.
const SHUTDOWN_TIME: Duration = Duration::from_millis(250);

/// Dropping it waits for launched servers to stop.
pub struct Engine {
    threads: usize,
    /// For work that must not delay a request: scraping and serving metrics.
    background: Runtime,
    /// Kept from scenario to scenario, since a model can take minutes to load.
    launched: Vec<Launched>,
    guards: Guards,
}

impl Engine {
    pub fn new(threads: NonZeroUsize) -> io::Result<Self> {
        let background = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { threads: threads.get(), background, launched: Vec::new(), guards: Guards::default() })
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
        let mut recording = match job.earlier.clone() {
            Some(earlier) => Recording { ending: Ending::Complete, ..earlier },
            None => Recording { started_at: Utc::now(), salt: job.salt, ..Recording::default() },
        };
        sink.checkpoint(recording.clone())?;
        recorder::with_recorder(sink, observer, |recorder| {
            if let Err(ending) = self.run_targets(job, &recorder, stop, &mut recording) {
                recording.ending = ending;
            }
        })?;
        Ok(recording)
    }

    /// Sends launched servers SIGTERM, and does not wait for them.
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
        let count = job.plan.targets.len();
        let together = if job.plan.interleave.is_some() { count } else { 1 };
        // A later target that is down should show before the first one's load. A launched one has to wait its turn.
        for later in (job.targets.start + together..count).filter(|&index| job.plan.targets[index].launch.is_none()) {
            self.with_timing_runtime(|engine, timing| engine.connect(timing, job, later..later + 1, stop).map(drop))?;
        }
        let clock = job.earlier.as_ref().map_or(Clock::new(job.start_at), |it| Clock::started_at(it.started_at));
        for first in job.targets.clone().step_by(together) {
            *recording = self.with_timing_runtime(|engine, timing| {
                let servers = engine.connect(timing, job, first..first + together, stop)?;
                let identified = servers.iter().filter_map(Connected::identified);
                recording.servers.extend(identified.map(|it| (it.target.name.clone(), it.identity.clone())));
                if job.earlier.is_some() && first == job.targets.start {
                    let last_end = recording.spans.iter().map(|span| span.end).max().unwrap_or_default();
                    *recording.set_aside_s.get_or_insert_default() += (clock.now() - last_end).as_secs_f64();
                }
                let (sender, events) = mpsc::unbounded_channel();
                let destinations =
                    engine.destinations(timing, job, servers.into_iter().zip(first..), &clock, &sender)?;
                let contexts: Vec<_> = destinations.iter().map(|destination| destination.context.clone()).collect();
                let driver = {
                    let _runtime = timing.enter();
                    Driver::new(&job.plan, &contexts, events, recorder.clone(), stop.clone(), recording.clone())
                };
                let sender = Sender::new(job, first, destinations, driver.map_err(client_error)?, stop.clone());
                // As a task, the loop runs on the thread that its timer wakes.
                let finished = timing.block_on(timing.spawn(run::run(sender)));
                finished.map_err(|error| Ending::Broken(format!("the engine failed: {error}")))
            })?;
            recording.warnings.extend(self.launched.iter_mut().filter_map(Launched::exit_report));
            if recording.ending != Ending::Complete {
                break;
            }
        }
        Ok(())
    }

    /// `servers` come with their indexes among the plan's targets.
    fn destinations(
        &mut self,
        timing: &Runtime,
        job: &Job,
        servers: impl Iterator<Item = (Connected, usize)>,
        clock: &Clock,
        events: &mpsc::UnboundedSender<Event>,
    ) -> Result<Vec<Destination>, Ending> {
        let read_scheduler = ReadScheduler::start(timing.handle(), clock.clone()).map_err(client_error)?;
        let destination = |(Connected { server, of_tenants }, index): (Connected, usize)| {
            // Tenants share the server's cache.
            let answered_prefixes = Arc::default();
            let mut context = |server| {
                Arc::new(Context {
                    server,
                    guard: self.guards.for_target(&job.plan.targets[index], job.shard),
                    clock: clock.clone(),
                    read_scheduler: read_scheduler.clone(),
                    tokenizer: job.workloads[index].tokenizer(),
                    answered_prefixes: Arc::clone(&answered_prefixes),
                    events: events.clone(),
                })
            };
            let of_tenants = of_tenants.into_iter().map(|(load, server)| (load, context(server))).collect();
            let context = context(server);
            let scraper = Scraper::start(self.background(), &job.plan.name, &context).map_err(Ending::Broken)?;
            Ok(Destination { context, of_tenants, workload: job.workloads[index].clone(), scraper })
        };
        servers.map(destination).collect()
    }

    /// Targets that run one after another each get a runtime, so that their connections close before the next load.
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

    /// Starts the servers that these targets name, and waits until all are ready.
    fn connect(
        &mut self,
        timing: &Runtime,
        job: &Job,
        targets: Range<usize>,
        stop: &Stop,
    ) -> Result<Vec<Connected>, Ending> {
        let (targets, launched, mut stop) = (&job.plan.targets[targets], &mut self.launched, stop.clone());
        let ready = async {
            let wanted: Vec<_> = targets.iter().filter_map(|target| target.launch.as_ref()).collect();
            if !wanted.is_empty() {
                launch::stop_all_but(launched, &wanted).await;
            }
            let mut servers = Vec::new();
            for target in targets {
                let server = Server::new(target)?;
                let Some(launch) = &target.launch else {
                    servers.push(Connected::when_ready(server, &job.plan, || None).await?);
                    continue;
                };
                let mut position = launched.iter_mut().position(|running| running.serves(launch));
                if position.is_none() {
                    server.expect_absent().await?;
                    position = Some(launched.len());
                    launched.push(Launched::start(launch, target, job.folder, wanted.len() > 1)?);
                }
                servers.push(Connected::when_ready(server, &job.plan, || launched[position?].exit_report()).await?);
            }
            Ok(servers)
        };
        timing.block_on(async {
            tokio::select! {
                servers = ready => servers.map_err(Ending::Broken),
                Ok(_) = stop.wait_for(|stop| *stop) => Err(Ending::Interrupted),
            }
        })
    }
}
