//! Hands unbroken loads to the driver, and keeps count of what they use up.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::start::Starter;
use crate::control::{NextProbe, ProbeJudge};
use crate::engine::active_stage::{ActiveProbe, ActiveStage};
use crate::engine::conversation::{Context, Prepared};
use crate::engine::driver::{Driver, Halt, client_error};
use crate::engine::job::{Job, JudgeCase, Stop};
use crate::engine::platform::clock::{self, Clock};
use crate::engine::schedule::prefetch::Prefetch;
use crate::engine::schedule::scheduler::{Extent, Pace, Scheduler};
use crate::engine::schedule::timetable::Timetable;
use crate::engine::server::scraper::Scraper;
use crate::engine::shard::Shard;
use crate::measure::{Moment, Patience, Record, Recording, Span};
use crate::plan::{Abandon, Curve, Key, Load, Scenario, Stage, concurrency_at};
use crate::workload::{Draw, Workload};

/// The client gives up when it is this far behind, and also behind by a fiftieth of the load's duration.
const MAX_LAG: Duration = Duration::from_secs(3);

pub struct Sender {
    pub plan: Arc<Scenario>,
    pub driver: Driver,
    pub clock: Clock,
    pub judge: Arc<JudgeCase>,
    /// In the order of the driver's first lanes.
    pub destinations: Vec<Destination>,
    /// What is left of the scenario's `requests`.
    pub requests_left: Option<u64>,
    starter: Starter,
    shard: Shard,
    salt: Key,
    /// How many requests each dataset has given, to each tenant.
    drawn: BTreeMap<(usize, Option<String>), u64>,
}

/// A target that is ready for load.
pub struct Destination {
    pub context: Arc<Context>,
    /// For each tenant's load, by its place among the scenario's loads.
    pub of_tenants: HashMap<usize, Arc<Context>>,
    pub workload: Workload,
    pub scraper: Scraper,
}

/// One unbroken load for one target.
pub struct Part<'a> {
    pub stage: &'a Stage,
    /// An index into the scenario's loads.
    pub load: usize,
    /// An index into the sender's destinations.
    pub destination: usize,
    pub pace: Pace,
    pub extent: Extent,
    /// For a block, the index of its first request.
    pub block_first: Option<u64>,
    pub probe: Option<ProbeStep>,
}

/// Which probe of a search to run.
#[derive(Clone, Copy)]
pub struct ProbeStep {
    pub number: u32,
    pub probe: NextProbe,
}

impl Sender {
    /// `first_target` is the index in the plan of the first destination.
    pub fn new(job: &Job, first_target: usize, destinations: Vec<Destination>, mut driver: Driver, stop: Stop) -> Self {
        for (index, dataset) in job.plan.datasets.iter().enumerate() {
            let digest = destinations[0].workload.content_digest(index);
            driver.recording.digests.extend(digest.map(|digest| (dataset.name.clone(), digest)));
        }
        let clock = destinations[0].context.clock.clone();
        Self {
            plan: job.plan.clone(),
            driver,
            starter: Starter::new(job, first_target, clock.clone(), stop),
            clock,
            judge: job.judge.clone(),
            destinations,
            requests_left: job.plan.requests,
            shard: job.shard,
            salt: Key::new(job.salt.into()).named(&job.plan.name),
            drawn: BTreeMap::new(),
        }
    }

    /// Cancels what is in flight, and gives the whole recording.
    pub async fn finish(mut self) -> Recording {
        self.driver.cancel_in_flight().await;
        scrape_all(&self.destinations).await;
        self.driver.flush();
        for Destination { workload, .. } in &self.destinations {
            for ((dataset, _), drawn) in &self.drawn {
                let warnings = &mut self.driver.recording.warnings;
                warnings.extend(workload.reuse_warning(*dataset, *drawn).filter(|new| !warnings.contains(new)));
            }
        }
        self.driver.checkpoint();
        self.driver.snapshot()
    }

    /// The stage's own `requests`, or what is left of the scenario's if that is less.
    pub fn request_limit(&self, stage: &Stage) -> Option<u64> {
        [stage.requests, self.requests_left].into_iter().flatten().min()
    }

    /// `load` is an index into the scenario's loads.
    pub fn pace(&self, destination: usize, load: usize, stage: &Stage) -> Pace {
        let workload = &self.destinations[destination].workload;
        match (&stage.load, Timetable::new(stage, load, self.request_limit(stage), self.plan.seed, workload)) {
            (_, Some(timetable)) => Pace::Open(timetable),
            (Load::Concurrency { curve }, None) => Pace::Closed(curve.clone()),
            // Only the probes of a search have load.
            (_, None) => Pace::Closed(Curve::constant(0.0)),
        }
    }

    /// Sends a stage or a probe to the only destination. Returns once it has begun and its end is known, so that the
    /// next can be prepared while it runs.
    pub async fn send_whole(&mut self, index: usize, stage: &Stage, probe: Option<ProbeStep>) -> Result<(), Halt> {
        let part = |(stage, load)| {
            let (pace, extent) = (self.pace(0, load, stage), Extent::whole(stage, self.request_limit(stage)));
            Part { stage, load, destination: 0, pace, extent, block_first: None, probe }
        };
        let parts = stage.loads().iter().zip(self.plan.first_load(index)..).map(part).collect();
        let first = self.driver.stages.len();
        let start = self.begin(index, parts).await?;
        let clock = &self.clock;
        self.driver.run_until(|driver| clock.now() >= start && end_of(&driver.stages[first..]).is_some()).await?;

        let end = end_of(&self.driver.stages[first..]).unwrap_or(start);
        self.starter.earliest = Some(end);
        for (load, active) in stage.loads().iter().zip(first..) {
            let planned = self.driver.stages[active].scheduler.planned();
            self.driver.stages[active].span.cut_to = self.use_up(index, load, planned, end - start);
        }
        Ok(())
    }

    /// Counts the requests that a stage or a probe took in this time. If they were the last of the scenario's, it
    /// returns the share of its load that they were.
    pub fn use_up(&mut self, index: usize, stage: &Stage, requests: u64, elapsed: Duration) -> Option<f64> {
        if !matches!(self.plan.stages[index].load, Load::Search(_)) {
            *self.drawn.entry(draws_of(stage)).or_default() += requests;
        }
        self.requests_left = self.requests_left.map(|left| left.saturating_sub(requests));
        let of_trace = || {
            requests as f64
                / self.destinations[0].workload.trace_times(self.plan.first_load(index)).count().max(1) as f64
        };
        (self.requests_left == Some(0)).then(|| stage.share_sent(requests, elapsed).unwrap_or_else(of_trace))
    }

    /// Adds parts of the stage with this index to the driver's, and returns the time at which they all start.
    pub async fn begin(&mut self, index: usize, parts: Vec<Part<'_>>) -> Result<Moment, Halt> {
        let prefetch = |part: &Part| {
            let opening = sent_at_start(part.stage, part.extent.from).min(part.extent.requests.unwrap_or(u64::MAX));
            Prefetch::start(self.requests(part), self.shard.share(opening))
        };
        let started: io::Result<(Vec<_>, Vec<_>)> = parts.iter().map(prefetch).collect();
        let (prefetches, ready) = started.map_err(|error| Halt::Ended(client_error(error)))?;
        let ready = join_all(ready);
        let start = if self.starter.earliest.is_none() {
            let (rate_resets_at, scrape) = (self.rate_resets_at(), scrape_all(&self.destinations));
            self.starter.first(&mut self.driver, ready, rate_resets_at, scrape).await?
        } else {
            self.starter.later(&mut self.driver, ready, index).await?
        };
        self.starter.earliest = Some(start);

        let has_checked_rate = parts.iter().all(|part| matches!(part.stage.load, Load::Rate { .. }));
        for (part, prefetch) in parts.into_iter().zip(prefetches) {
            let active = self.activate(index, part, start);
            self.driver.stages.push(ActiveStage { prefetch: Some(prefetch), has_checked_rate, ..active });
        }
        self.driver.checkpoint_soon();
        Ok(start)
    }

    fn activate(&self, index: usize, part: Part, start: Moment) -> ActiveStage {
        let context = self.context(&part).clone();
        let Part { stage, load, destination, pace, extent, block_first, probe } = part;
        let tenant = stage.tenant_name().and_then(|own| self.plan.tenants().position(|name| name == own));
        let server = &context.server;
        let span = Span {
            target: server.target.name.clone(),
            stage: stage.name.clone(),
            tenant: stage.tenant_name().map(String::from),
            probe: probe.map(|probe| probe.number),
            start,
            end: start,
            forces_length: server.codec.forces_length(),
            ..Span::default()
        };
        let probe = match (probe, &self.plan.stages[index].load) {
            (Some(ProbeStep { probe, .. }), Load::Search(search)) => {
                Some(ActiveProbe { load: probe.load, judge: ProbeJudge::new(&self.plan, search, probe, start) })
            }
            _ => None,
        };
        ActiveStage {
            index,
            load,
            lane: tenant.map_or(destination, |tenant| self.destinations.len() + tenant),
            context,
            has_checked_rate: false,
            block_first,
            span,
            scheduler: Scheduler::new(stage, pace, extent, self.shard, start),
            prefetch: None,
            awaits_prefetch: false,
            max_lag: (stage.load != Load::Burst).then(|| MAX_LAG.max(extent.duration.unwrap_or_default() / 50)),
            probe,
            has_held_turns: false,
        }
    }

    fn context(&self, part: &Part) -> &Arc<Context> {
        let destination = &self.destinations[part.destination];
        destination.of_tenants.get(&part.load).unwrap_or(&destination.context)
    }

    /// This shard's requests of a part, built on demand.
    fn requests(&self, part: &Part) -> impl Iterator<Item = Prepared> + use<> {
        let (context, workload) = (self.context(part).clone(), self.destinations[part.destination].workload.clone());
        let (stage, shard) = (part.stage, self.shard);
        let (first, probe) = (part.block_first.unwrap_or(0), part.probe.map(|probe| probe.number));
        let salt = self.salt.named(&context.server.target.name);
        let salt = stage.tenant_name().map_or(salt, |tenant| salt.named("tenant").named(tenant));
        let salt = probe.map_or(salt, |number| salt.named(&stage.name).indexed(number.into()));
        let earlier = self.drawn.get(&draws_of(stage)).copied().unwrap_or(0);
        let draw = Draw { stage: part.load, index: 0, earlier, salt };
        let template = Record {
            scenario: self.plan.name.as_str().into(),
            stage: stage.name.as_str().into(),
            target: context.server.target.name.as_str().into(),
            tenant: stage.tenant_name().map(Arc::from),
            probe,
            ..Record::default()
        };
        let (abandon, key) = (stage.abandon, stage.key(self.plan.seed));
        (0..shard.share(part.extent.requests.unwrap_or(u64::MAX))).map(move |nth| {
            let index = first + shard.index(nth);
            let patience = abandon.filter(|abandon| abandon.takes(key, index)).map(patience);
            Prepared::new(&context, Record { index, patience, ..template.clone() }, &workload, Draw { index, ..draw })
        })
    }

    /// Waits for the last stage to end and for its replies.
    pub async fn drain(&mut self) -> Result<(), Halt> {
        self.driver.run_until(Driver::is_idle).await?;
        let end = end_of(&self.driver.stages).unwrap_or_default();
        self.driver.run_during(clock::sleep_until(self.clock.instant(end))).await
    }

    /// Drains, and puts the next start after the scenario's `pause` and after `max_rate` has reset.
    pub async fn pause(&mut self) -> Result<(), Halt> {
        self.drain().await?;
        let rate_reset = self.rate_resets_at().map(|reset| self.clock.moment_of_instant(reset)).unwrap_or_default();
        self.starter.earliest = Some(rate_reset.max(self.clock.now() + self.plan.pause.unwrap_or_default()));
        self.scrape().await
    }

    /// Reads every destination's metrics now.
    pub async fn scrape(&mut self) -> Result<(), Halt> {
        self.driver.run_during(scrape_all(&self.destinations)).await
    }

    fn rate_resets_at(&self) -> Option<Instant> {
        self.destinations.iter().filter_map(|it| it.context.guard.rate_resets_at()).max()
    }
}

async fn scrape_all(destinations: &[Destination]) {
    join_all(destinations.iter().map(|destination| destination.scraper.read_now())).await;
}

/// How many requests go out at once, over all shards, when a stage is taken up at this time.
fn sent_at_start(stage: &Stage, from: Duration) -> u64 {
    match &stage.load {
        Load::Concurrency { curve } => concurrency_at(curve, from).into(),
        Load::Burst => stage.max_in_flight.map_or(u64::MAX, u64::from),
        _ => 1,
    }
}

fn patience(Abandon { share, after }: Abandon) -> Patience {
    Patience { limit_ms: after.as_micros() as f64 / 1e3, share }
}

/// Each tenant goes through a dataset's rows on its own, so that its requests do not depend on the others.
fn draws_of(stage: &Stage) -> (usize, Option<String>) {
    (stage.dataset, stage.tenant_name().map(String::from))
}

/// `None` until the end of each is known.
fn end_of(stages: &[ActiveStage]) -> Option<Moment> {
    stages.iter().try_fold(Moment::default(), |latest, stage| Some(latest.max(stage.scheduler.end()?)))
}
