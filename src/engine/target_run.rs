//! One scenario against one target: its stages in order, with their pauses and probes.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::conversation::{Context, Event, Prepared};
use super::driver::{Driver, Halt, Track};
use super::platform::clock;
use super::recorder::Outbox;
use super::schedule::prefetch::Prefetch;
use super::schedule::rate_limiter::RateLimiter;
use super::schedule::scheduler::{Pace, Scheduler};
use super::schedule::timetable::Timetable;
use super::server::scraper::Scraper;
use super::{Job, Shard, Stop};
use crate::control;
use crate::control::{AbortWatch, ProbeJudge};
use crate::measure::{Doubt, Ending, Moment, Record, Recording, Span};
use crate::plan::{Dataset, Key, Load, Scenario, Search, Stage, concurrency_at};
use crate::workload::{Draw, Workload};

/// A client this far behind, and by a fiftieth of the stage, can no longer give a verdict.
const HOPELESS_LAG: Duration = Duration::from_secs(3);

pub struct TargetRun {
    plan: Arc<Scenario>,
    context: Arc<Context>,
    workload: Workload,
    scraper: Scraper,
    shard: Shard,
    salt: Key,
    /// What is left of the scenario's `requests`.
    requests_left: Option<u64>,
    /// How many requests each dataset has given.
    drawn: Vec<u64>,
    /// The earliest that the next stage may start.
    follows: Moment,
    recording: Recording,
}

/// The number and load of a search's probe.
type ProbeStep = (u32, f64);

impl TargetRun {
    pub fn new(job: &Job, context: Arc<Context>, workload: Workload, scraper: Scraper, recording: Recording) -> Self {
        Self {
            plan: job.plan.clone(),
            salt: Key::new(job.salt.into()).named(&job.plan.name).named(&context.server.target.name),
            context,
            workload,
            scraper,
            shard: job.shard,
            requests_left: job.plan.requests,
            drawn: vec![0; job.plan.datasets.len()],
            follows: Moment::default(),
            recording,
        }
    }

    /// Gives the recording with this pass added.
    pub async fn run(mut self, events: mpsc::UnboundedReceiver<Event>, outbox: Outbox, stop: Stop) -> Recording {
        let target = &self.context.server.target;
        let (guard, aborts) = (RateLimiter::new(target, self.shard), AbortWatch::new(&self.plan, &target.name));
        let mut driver = match Driver::new(self.context.clone(), events, outbox, stop.clone(), guard, aborts) {
            Ok(driver) => driver,
            Err(error) => return Recording { ending: client_fault(error), ..self.recording },
        };
        let mut outcome = self.run_stages(&mut driver, stop).await;
        while let Err(halt) = outcome {
            driver.close();
            outcome = match halt {
                Halt::Undelivered(reason) => {
                    self.recording.doubts.push(reason);
                    driver.run_until(Driver::is_idle).await
                }
                Halt::Ended(ending) => {
                    self.recording.ending = ending;
                    Ok(())
                }
            };
        }
        driver.cancel_flights().await;
        self.scraper.read_now().await;
        driver.flush();
        self.conclude(driver)
    }

    async fn run_stages(&mut self, driver: &mut Driver, mut stop: Stop) -> Result<(), Halt> {
        let plan = self.plan.clone();
        for (index, stage) in plan.stages.iter().enumerate() {
            if self.requests_left == Some(0) {
                break;
            }
            if index > 0 && (plan.pause.is_some() || matches!(stage.load, Load::Search(_))) {
                self.rest(driver).await?;
            }
            match &stage.load {
                Load::Search(search) => self.search(driver, index, search, &mut stop).await?,
                _ => self.run_stage(driver, index, stage, None, &mut stop).await?,
            }
        }
        self.drain(driver).await
    }

    async fn search(
        &mut self,
        driver: &mut Driver,
        index: usize,
        search: &Search,
        stop: &mut Stop,
    ) -> Result<(), Halt> {
        let (stage, first) = (self.plan.stages[index].clone(), self.recording.probes.len());
        while let Some(load) = control::next_probe(search, &self.recording.probes[first..]) {
            let number = (self.recording.probes.len() - first) as u32;
            if self.requests_left == Some(0) {
                return Err(Halt::Undelivered(Doubt::SearchCut { stage: stage.name }));
            }
            if number > 0 {
                self.rest(driver).await?;
            }
            let probe = Stage { load: search.probe_load(load), ..stage.clone() };
            self.run_stage(driver, index, &probe, Some((number, load)), stop).await?;
            self.drain(driver).await?;
            let evidence = driver.read_back()?;
            let stalls = driver.stalls.stalls();
            let Some(track) = driver.tracks.last_mut() else { break };
            let Some((_, judge)) = track.probe.take() else { break };
            let judged = judge.finish(&span_of(track), stalls, &*evidence);
            self.recording.probes.push(judged.map_err(|error| Halt::Ended(client_fault(error)))?);
        }
        Ok(())
    }

    /// Returns once the stage has begun and its end is known, so that the next can be prepared while it runs.
    async fn run_stage(
        &mut self,
        driver: &mut Driver,
        index: usize,
        stage: &Stage,
        probe: Option<ProbeStep>,
        stop: &mut Stop,
    ) -> Result<(), Halt> {
        let requests = [stage.requests, self.requests_left].into_iter().flatten().min();
        let (pace, opening) =
            match (&stage.load, Timetable::new(stage, index, requests, self.plan.seed, &self.workload)) {
                (Load::Concurrency { curve }, _) => {
                    (Pace::Closed(curve.clone()), concurrency_at(curve, Duration::ZERO).into())
                }
                (Load::Burst, Some(timetable)) => {
                    (Pace::Open(timetable), stage.max_in_flight.map_or(u64::MAX, u64::from))
                }
                (_, Some(timetable)) => (Pace::Open(timetable), 1),
                (_, None) => return Ok(()),
            };
        let total = requests.unwrap_or(u64::MAX);
        let source = self.requests(index, stage, probe.map(|(number, _)| number), total);
        let (feed, primed) = Prefetch::start(source, self.shard.share(opening.min(total)))
            .map_err(|error| Halt::Ended(client_fault(error)))?;
        let clock = self.context.clock.clone();
        let start = if driver.tracks.is_empty() {
            self.start_clock(primed, stop).await?
        } else {
            // It resolves by being dropped.
            let _ = driver.run_during(primed).await?;
            self.follows.max(clock.now())
        };

        let span = Span {
            target: self.context.server.target.name.clone(),
            stage: stage.name.clone(),
            probe: probe.map(|(number, _)| number),
            start,
            end: start,
            started: 0,
            forces_length: self.context.server.codec.forces_length(),
            cut_to: None,
        };
        let judge = |(_, load)| match &self.plan.stages[index].load {
            Load::Search(search) => Some((load, ProbeJudge::new(&self.plan, search, load, start))),
            _ => None,
        };
        driver.tracks.push(Track {
            stage: index,
            span,
            scheduler: Scheduler::new(stage, pace, requests, self.shard, start),
            feed: Some(feed),
            hopeless_lag: (stage.load != Load::Burst)
                .then(|| HOPELESS_LAG.max(stage.duration.unwrap_or_default() / 50)),
            probe: probe.and_then(judge),
        });
        driver
            .run_until(|driver| {
                clock.now() >= start && last_scheduler(driver).is_some_and(|scheduler| scheduler.end().is_some())
            })
            .await?;

        let planned = last_scheduler(driver).map_or(0, Scheduler::planned);
        self.follows = last_scheduler(driver).and_then(Scheduler::end).unwrap_or(start);
        self.requests_left = self.requests_left.map(|left| left.saturating_sub(planned));
        if let (Some(0), Some(track)) = (self.requests_left, driver.tracks.last_mut()) {
            let of_trace = || planned as f64 / self.workload.trace_times(index).count().max(1) as f64;
            track.span.cut_to = Some(stage.share_sent(planned, self.follows - start).unwrap_or_else(of_trace));
        }
        if probe.is_none() {
            self.drawn[stage.dataset] += planned;
        }
        Ok(())
    }

    /// This shard's requests of a stage, made as they are asked for.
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
        let place = Record {
            scenario: self.plan.name.as_str().into(),
            stage: stage.name.as_str().into(),
            target: context.server.target.name.as_str().into(),
            probe,
            ..Record::default()
        };
        (0..shard.share(total)).map(move |nth| {
            let index = shard.index(nth);
            Prepared::new(&context, Record { index, ..place.clone() }, workload.conversation(Draw { index, ..draw }))
        })
    }

    /// Gives the first stage's start: moment zero, unless another target went first.
    async fn start_clock(&mut self, primed: impl Future, stop: &mut Stop) -> Result<Moment, Halt> {
        let ready = async {
            primed.await;
            self.scraper.read_now().await;
            self.context.clock.start().await
        };
        self.recording.started_at = tokio::select! {
            started_at = ready => started_at,
            Ok(_) = stop.wait_for(|stop| *stop) => return Err(Halt::Ended(Ending::Interrupted)),
        };
        Ok(if self.recording.spans.is_empty() { Moment::default() } else { self.context.clock.now() })
    }

    /// Waits for the last stage to end and for its replies.
    async fn drain(&mut self, driver: &mut Driver) -> Result<(), Halt> {
        driver.run_until(Driver::is_idle).await?;
        let end = last_scheduler(driver).and_then(Scheduler::end).unwrap_or_default();
        driver.run_during(clock::sleep_until(self.context.clock.instant(end))).await
    }

    async fn rest(&mut self, driver: &mut Driver) -> Result<(), Halt> {
        self.drain(driver).await?;
        self.follows = self.context.clock.now() + self.plan.pause.unwrap_or_default();
        driver.run_during(self.scraper.read_now()).await
    }

    fn conclude(mut self, driver: Driver) -> Recording {
        self.recording.doubts.extend(driver.tracks.iter().filter_map(|it| it.scheduler.shortfall(&it.span.stage)));
        self.recording.stalls.extend(driver.stalls.stalls());
        let digest =
            |(index, dataset): (usize, &Dataset)| Some((dataset.name.clone(), self.workload.content_digest(index)?));
        self.recording.digests.extend(self.plan.datasets.iter().enumerate().filter_map(digest));
        for warning in
            self.drawn.iter().enumerate().filter_map(|(dataset, drawn)| self.workload.reuse_warning(dataset, *drawn))
        {
            if !self.recording.warnings.contains(&warning) {
                self.recording.warnings.push(warning);
            }
        }
        self.recording.spans.extend(driver.tracks.iter().map(span_of));
        self.recording
    }
}

fn last_scheduler(driver: &Driver) -> Option<&Scheduler> {
    driver.tracks.last().map(|track| &track.scheduler)
}

fn span_of(track: &Track) -> Span {
    Span { end: track.scheduler.end().unwrap_or(track.span.start), ..track.span.clone() }
}

pub fn client_fault(error: std::io::Error) -> Ending {
    Ending::Broken(format!("the client cannot go on: {error}"))
}
