//! One scenario against one target: its stages in order, with their pauses and probes.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use chrono::{DateTime, Utc};
use tokio::sync::oneshot;

use super::active_stage::{ActiveProbe, ActiveStage};
use super::conversation::{Context, Prepared};
use super::driver::{Driver, Halt};
use super::job::{self, Job, ShardSync, Stop};
use super::platform::clock;
use super::schedule::prefetch::{Prefetch, Ready};
use super::schedule::scheduler::{Pace, Scheduler};
use super::schedule::timetable::Timetable;
use super::server::scraper::Scraper;
use super::shard::Shard;
use crate::control::{self, ProbeJudge};
use crate::measure::{Doubt, Ending, Moment, Probe, ProbeOutcome, Record, Recording, Span};
use crate::plan::{Key, Load, Scenario, Search, Stage, concurrency_at};
use crate::workload::{Draw, Workload};

/// The client gives up when it is this far behind, and also behind by a fiftieth of the stage.
const MAX_LAG: Duration = Duration::from_secs(3);

pub struct TargetRun {
    plan: Arc<Scenario>,
    /// An index into the plan's targets.
    target: usize,
    context: Arc<Context>,
    workload: Workload,
    scraper: Scraper,
    driver: Driver,
    stop: Stop,
    shard: Shard,
    shard_sync: Option<Arc<dyn ShardSync>>,
    salt: Key,
    /// What is left of the scenario's `requests`.
    requests_left: Option<u64>,
    /// How many requests each dataset has given.
    drawn: Vec<u64>,
    /// The earliest that the next stage may start.
    next_start: Moment,
}

/// Which probe of a search to run.
#[derive(Clone, Copy)]
struct ProbeStep {
    number: u32,
    load: f64,
}

impl TargetRun {
    pub fn new(job: &Job, target: usize, context: Arc<Context>, scraper: Scraper, driver: Driver, stop: Stop) -> Self {
        Self {
            plan: job.plan.clone(),
            target,
            salt: Key::new(job.salt.into()).named(&job.plan.name).named(&context.server.target.name),
            context,
            workload: job.workloads[target].clone(),
            scraper,
            driver,
            stop,
            shard: job.shard,
            shard_sync: job.shard_sync.clone(),
            requests_left: job.plan.requests,
            drawn: vec![0; job.plan.datasets.len()],
            next_start: Moment::default(),
        }
    }

    /// Returns the driver's recording, with this target's part added.
    pub async fn run(mut self) -> Recording {
        for (index, dataset) in self.plan.datasets.iter().enumerate() {
            let digest = self.workload.content_digest(index);
            self.driver.recording.digests.extend(digest.map(|digest| (dataset.name.clone(), digest)));
        }
        let mut outcome = self.run_stages().await;
        while let Err(halt) = outcome {
            self.driver.close();
            outcome = match halt {
                Halt::Undelivered(doubt) => {
                    self.driver.recording.doubts.push(doubt);
                    self.driver.run_until(Driver::is_idle).await
                }
                Halt::Ended(ending) => {
                    self.driver.recording.ending = ending;
                    Ok(())
                }
            };
        }
        self.driver.cancel_in_flight().await;
        self.scraper.read_now().await;
        self.driver.flush();
        for (dataset, drawn) in self.drawn.iter().enumerate() {
            let warnings = &mut self.driver.recording.warnings;
            warnings.extend(self.workload.reuse_warning(dataset, *drawn).filter(|new| !warnings.contains(new)));
        }
        self.driver.checkpoint();
        self.driver.snapshot()
    }

    async fn run_stages(&mut self) -> Result<(), Halt> {
        let plan = self.plan.clone();
        for (index, stage) in plan.stages.iter().enumerate() {
            if self.requests_left == Some(0) {
                break;
            }
            if index > 0 && (plan.pause.is_some() || matches!(stage.load, Load::Search(_))) {
                self.pause().await?;
            }
            match &stage.load {
                Load::Search(search) => self.search(index, search).await?,
                _ => self.run_stage(index, stage, None).await?,
            }
        }
        self.drain().await
    }

    async fn search(&mut self, index: usize, search: &Search) -> Result<(), Halt> {
        let stage = self.plan.stages[index].clone();
        let first = self.driver.recording.probes.len();
        while let Some(load) = control::next_probe(search, &self.driver.recording.probes[first..]) {
            let number = (self.driver.recording.probes.len() - first) as u32;
            if self.requests_left == Some(0) {
                return Err(Halt::Undelivered(Doubt::SearchCut { stage: stage.name }));
            }
            if number > 0 {
                self.pause().await?;
            }
            let probe_stage = Stage { load: search.probe_load(load), ..stage.clone() };
            self.run_stage(index, &probe_stage, Some(ProbeStep { number, load })).await?;
            self.drain().await?;
            // A `require` on a server's counter needs a reading after the probe's last reply.
            self.driver.run_during(self.scraper.read_now()).await?;
            let evidence = self.driver.read_back()?;
            let stalls = self.driver.stalls.stalls();
            let Some(active) = self.driver.stages.last_mut() else { break };
            let Some(ActiveProbe { judge, .. }) = active.probe.take() else { break };
            let probe = judge.finish(&active.span(), stalls, &*evidence);
            let probe = probe.map_err(|error| Halt::Ended(client_error(error)))?;
            if active.was_held_back() {
                // The probe did not offer its load, so it says nothing about the server. Nor would a higher one.
                let reasons = vec!["the target's `max_rate` held its load back".into()];
                let outcome = ProbeOutcome::Inconclusive;
                self.driver.recording.probes.push(Probe { outcome, reasons, help: None, ..probe });
                break;
            }
            self.driver.recording.probes.push(probe);
        }
        Ok(())
    }

    /// Returns once the stage has begun and its end is known, so that the next can be prepared while it runs.
    async fn run_stage(&mut self, index: usize, stage: &Stage, probe: Option<ProbeStep>) -> Result<(), Halt> {
        let requests = [stage.requests, self.requests_left].into_iter().flatten().min();
        let pace = match (&stage.load, Timetable::new(stage, index, requests, self.plan.seed, &self.workload)) {
            (Load::Concurrency { curve }, _) => Pace::Closed(curve.clone()),
            (_, Some(timetable)) => Pace::Open(timetable),
            (_, None) => return Ok(()),
        };
        let total = requests.unwrap_or(u64::MAX);
        let source = self.requests(index, stage, probe.map(|probe| probe.number), total);
        let (prefetch, ready) = Prefetch::start(source, self.shard.share(sent_at_start(stage).min(total)))
            .map_err(|error| Halt::Ended(client_error(error)))?;
        let start = match self.driver.stages.is_empty() {
            true => self.start_of_first_stage(ready).await?,
            false => self.start_of_later_stage(index, ready).await?,
        };

        let span = Span {
            target: self.context.server.target.name.clone(),
            stage: stage.name.clone(),
            probe: probe.map(|probe| probe.number),
            start,
            end: start,
            started: 0,
            forces_length: self.context.server.codec.forces_length(),
            cut_to: None,
        };
        let active_probe = match (probe, &self.plan.stages[index].load) {
            (Some(ProbeStep { load, .. }), Load::Search(search)) => {
                Some(ActiveProbe { load, judge: ProbeJudge::new(&self.plan, search, load, start) })
            }
            _ => None,
        };
        self.driver.stages.push(ActiveStage {
            index,
            span,
            scheduler: Scheduler::new(stage, pace, requests, self.shard, start),
            prefetch: Some(prefetch),
            max_lag: (stage.load != Load::Burst).then(|| MAX_LAG.max(stage.duration.unwrap_or_default() / 50)),
            probe: active_probe,
            has_held_turns: false,
        });
        self.driver.checkpoint();
        let clock = &self.context.clock;
        self.driver.run_until(|driver| clock.now() >= start && last_stage_end(driver).is_some()).await?;

        self.next_start = last_stage_end(&self.driver).unwrap_or(start);
        let Some(active) = self.driver.stages.last_mut() else { return Ok(()) };
        let planned = active.scheduler.planned();
        self.requests_left = self.requests_left.map(|left| left.saturating_sub(planned));
        if self.requests_left == Some(0) {
            let of_trace = || planned as f64 / self.workload.trace_times(index).count().max(1) as f64;
            active.span.cut_to = Some(stage.share_sent(planned, self.next_start - start).unwrap_or_else(of_trace));
        }
        if probe.is_none() {
            self.drawn[stage.dataset] += planned;
        }
        Ok(())
    }

    /// This shard's requests of a stage, built on demand.
    fn requests(
        &self,
        index: usize,
        stage: &Stage,
        probe: Option<u32>,
        total: u64,
    ) -> impl Iterator<Item = Prepared> + use<> {
        let (context, workload, shard) = (self.context.clone(), self.workload.clone(), self.shard);
        let salt = probe.map_or(self.salt, |number| self.salt.named(&stage.name).indexed(number.into()));
        let draw = Draw { stage: index, index: 0, earlier: self.drawn[stage.dataset], salt };
        let template = Record {
            scenario: self.plan.name.as_str().into(),
            stage: stage.name.as_str().into(),
            target: context.server.target.name.as_str().into(),
            probe,
            ..Record::default()
        };
        (0..shard.share(total)).map(move |nth| {
            let index = shard.index(nth);
            Prepared::new(&context, Record { index, ..template.clone() }, workload.conversation(Draw { index, ..draw }))
        })
    }

    /// Starts the scenario's clock, unless another target went first.
    async fn start_of_first_stage(&mut self, ready: Ready) -> Result<Moment, Halt> {
        let mut stop = self.stop.clone();
        let started = async {
            let _ = ready.await;
            // The previous scenario's last requests must not hold back this one's first.
            if let Some(reset) = self.context.guard.rate_resets_at() {
                clock::sleep_until(reset).await;
            }
            let agreed = self.wait_for_shards(0, Duration::ZERO).await;
            let agreed = self.agreed_or_warn(agreed);
            self.scraper.read_now().await;
            let wait = agreed.and_then(|time| (time - Utc::now()).to_std().ok()).unwrap_or_default();
            clock::sleep_until(Instant::now() + wait).await;
            self.driver.recording.started_at = self.context.clock.start().await;
            if self.driver.recording.spans.is_empty() { Moment::default() } else { self.context.clock.now() }
        };
        tokio::select! {
            biased;
            Ok(_) = stop.wait_for(|stop| *stop) => Err(Halt::Ended(Ending::Interrupted)),
            start = started => Ok(start),
        }
    }

    async fn start_of_later_stage(&mut self, index: usize, ready: Ready) -> Result<Moment, Halt> {
        let _ = self.driver.run_during(ready).await?;
        let mut agreed = None;
        if self.plan.pause.is_some() {
            let waiting = self.wait_for_shards(index, self.next_start - self.context.clock.now());
            let answer = self.driver.run_during(waiting).await?;
            if *self.stop.borrow() {
                return Err(Halt::Ended(Ending::Interrupted));
            }
            agreed = self.agreed_or_warn(answer);
        }
        let clock = &self.context.clock;
        let agreed = agreed.map(|time| clock.moment_of_time(time)).unwrap_or_default();
        Ok(self.next_start.max(agreed).max(clock.now()))
    }

    /// Resolves to the time at which all shards begin the stage, or at once to `None` if they are not kept in step.
    fn wait_for_shards(
        &self,
        stage: usize,
        pause: Duration,
    ) -> impl Future<Output = io::Result<Option<DateTime<Utc>>>> + use<> {
        let (sync, step) = (self.shard_sync.clone(), job::sync_step(&self.plan, self.target, stage));
        async move {
            let Some(sync) = sync else { return Ok(None) };
            // A thread that is never joined, so that a bucket that does not answer cannot delay a stop.
            let (sender, answer) = oneshot::channel();
            thread::Builder::new().name("shard-sync".into()).spawn(move || sender.send(sync.wait(step, pause)))?;
            answer.await.map_err(io::Error::other)?
        }
    }

    /// A shard that cannot reach the others goes on alone, and `merge` finds out whether it was late.
    fn agreed_or_warn(&mut self, answer: io::Result<Option<DateTime<Utc>>>) -> Option<DateTime<Utc>> {
        answer.unwrap_or_else(|error| {
            self.driver.recording.warnings.push(format!("shard {} could not wait for the others: {error}", self.shard));
            None
        })
    }

    /// Waits for the last stage to end and for its replies.
    async fn drain(&mut self) -> Result<(), Halt> {
        self.driver.run_until(Driver::is_idle).await?;
        let end = last_stage_end(&self.driver).unwrap_or_default();
        self.driver.run_during(clock::sleep_until(self.context.clock.instant(end))).await
    }

    /// Drains, and puts the next start after the scenario's `pause` and after `max_rate` has reset.
    async fn pause(&mut self) -> Result<(), Halt> {
        self.drain().await?;
        let Context { clock, guard, .. } = &*self.context;
        let rate_reset = guard.rate_resets_at().map(|reset| clock.moment_of_instant(reset)).unwrap_or_default();
        self.next_start = rate_reset.max(clock.now() + self.plan.pause.unwrap_or_default());
        self.driver.run_during(self.scraper.read_now()).await
    }
}

/// How many requests a stage sends at its very start, over all shards.
fn sent_at_start(stage: &Stage) -> u64 {
    match &stage.load {
        Load::Concurrency { curve } => concurrency_at(curve, Duration::ZERO).into(),
        Load::Burst => stage.max_in_flight.map_or(u64::MAX, u64::from),
        _ => 1,
    }
}

fn last_stage_end(driver: &Driver) -> Option<Moment> {
    driver.stages.last()?.scheduler.end()
}

pub fn client_error(error: io::Error) -> Ending {
    Ending::Broken(format!("the client cannot go on: {error}"))
}
