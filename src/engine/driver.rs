//! The one engine loop: it starts what is due, collects what has ended, and watches for reasons to stop.
//!
//! It drives any number of loads at once. Each belongs to a lane, which is a target or a tenant and has its own count
//! of requests in flight. A lane's stages share that count, so a closed loop waits for the users of the stage before it.

use std::collections::HashMap;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use itertools::Itertools;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::active_stage::ActiveStage;
use super::conversation::{Context, Event, Prepared};
use super::conversation_task::ConversationTask;
use super::guard::{Arrival, Refusal};
use super::job::Stop;
use super::monitor::cpu_monitor::CpuMonitor;
use super::monitor::request_progress::{NOT_DUE, RequestProgress};
use super::platform::clock::{Clock, Timer, cpu_time};
use super::recorder::{Message, RecorderHandle, Status};
use super::schedule::prefetch::Prefetch;
use super::schedule::scheduler::{HeldRequest, Scheduler};
use super::session_task::SessionTask;
use super::transport::read_scheduler::ReadScheduler;
use crate::control::AbortWatch;
use crate::measure::{Doubt, Ending, Evidence, Moment, Record, Recording, SHORTEST_STALL, StallLog, Waiting};
use crate::plan::Scenario;

const TICK: Duration = Duration::from_millis(100);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How many conversations may start after each round of reading. A client that is behind then shows it as lag, and
/// does not open ever more streams that it has no time to read.
const STARTS_PER_ROUND: u32 = 32;
const RECORDS_PER_BATCH: usize = 128;
/// How much of a long queue the abort rules see, which is enough to tell its age.
const QUEUED_SHOWN: usize = 10_000;
/// Requests that are later than this go out in a burst, which is not the rate that the compiler checked.
const ON_TIME: Duration = Duration::from_millis(250);

/// Why a scenario's load stops before its plan does.
pub enum Halt {
    /// Requests in flight are cancelled.
    Ended(Ending),
    /// Requests in flight may finish, but the verdict cannot be a pass, for this reason.
    Undelivered(Doubt),
}

struct InFlight {
    /// An index into the driver's stages.
    stage: usize,
    /// The index of the conversation in its stage, and when its first turn was due.
    origin: (u64, Moment),
    task: AbortHandle,
    progress: RequestProgress,
    /// For a session, its later requests that may be in flight.
    steps: Vec<RequestProgress>,
}

pub struct Driver {
    /// How many requests each lane has in flight.
    lanes: Vec<u64>,
    has_had_turn: Vec<bool>,
    clock: Clock,
    read_scheduler: Arc<ReadScheduler>,
    events: mpsc::UnboundedReceiver<Event>,
    recorder: RecorderHandle,
    stop: Stop,
    timer: Timer,
    /// One for each target.
    aborts: Vec<AbortWatch>,
    /// The scenario so far, without the active stages and the stalls, which `snapshot` adds.
    pub recording: Recording,
    pub stages: Vec<ActiveStage>,
    /// The stages before this one have sent everything.
    first_unfinished: usize,
    in_flight: HashMap<u64, InFlight>,
    started: u64,
    /// How many requests of sessions were not sent because their stage had ended.
    unsent_steps: u64,
    starts_left: u32,
    unsaved: Vec<Record>,
    next_tick: Moment,
    next_check: Moment,
    checkpointed_at: Option<Moment>,
    wants_checkpoint: bool,
    pub stalls: StallLog,
    /// Since when there has always been a request in flight. A stall before that delayed no reply.
    busy_since: Moment,
    cpu_monitor: CpuMonitor,
}

impl Driver {
    /// There is a lane for each of `contexts`, and then for each tenant. The contexts are at least one, and share a
    /// clock and a read scheduler.
    pub fn new(
        plan: &Scenario,
        contexts: &[Arc<Context>],
        events: mpsc::UnboundedReceiver<Event>,
        recorder: RecorderHandle,
        stop: Stop,
        recording: Recording,
    ) -> io::Result<Self> {
        let now = contexts[0].clock.now();
        let lanes = contexts.len() + plan.tenants().count();
        let targets = contexts.iter().map(|context| &context.server.target.name).unique();
        Ok(Self {
            lanes: vec![0; lanes],
            has_had_turn: vec![false; lanes],
            clock: contexts[0].clock.clone(),
            read_scheduler: contexts[0].read_scheduler.clone(),
            events,
            recorder,
            stop,
            timer: Timer::new()?,
            aborts: targets.map(|target| AbortWatch::new(plan, target)).collect(),
            recording,
            stages: Vec::new(),
            first_unfinished: 0,
            in_flight: HashMap::new(),
            started: 0,
            unsent_steps: 0,
            starts_left: STARTS_PER_ROUND,
            unsaved: Vec::new(),
            next_tick: now + TICK,
            next_check: now + CHECK_INTERVAL,
            checkpointed_at: None,
            wants_checkpoint: false,
            stalls: StallLog::default(),
            busy_since: now,
            cpu_monitor: CpuMonitor::new(Handle::current().metrics().num_workers()),
        })
    }

    /// Nothing is in flight, and nothing is left to send.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && self.first_unfinished == self.stages.len()
    }

    /// Keeps the load going until `done` holds, which is checked after each event.
    pub async fn run_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), Halt> {
        loop {
            self.start_due(self.clock.now())?;
            if done(self) {
                return Ok(());
            }
            self.wait().await?;
        }
    }

    /// Keeps the load going until `future` resolves.
    pub async fn run_during<T>(&mut self, future: impl Future<Output = T>) -> Result<T, Halt> {
        tokio::select! {
            biased;
            output = future => Ok(output),
            Err(halt) = self.run_until(|_| false) => Err(halt),
        }
    }

    /// Sends nothing more.
    pub fn close(&mut self) {
        let now = self.clock.now();
        while self.stages.pop_if(|stage| stage.span.start > now).is_some() {}
        self.stages.iter_mut().for_each(|stage| stage.scheduler.close(now));
        self.first_unfinished = self.stages.len();
    }

    /// Moves the stages into the recording, and gives back the last one's scheduler. It must be idle.
    pub fn retire(&mut self) -> Option<Scheduler> {
        self.stages.iter().for_each(|stage| stage.add_to(&mut self.recording));
        self.first_unfinished = 0;
        Some(self.stages.drain(..).next_back()?.scheduler)
    }

    /// The index and due time of the last stage's earliest conversation that is still in flight.
    pub fn oldest_in_flight(&self) -> Option<(u64, Moment)> {
        self.in_flight.values().filter(|it| it.stage + 1 == self.stages.len()).map(|it| it.origin).min()
    }

    pub async fn cancel_in_flight(&mut self) {
        self.in_flight.values().for_each(|conversation| conversation.task.abort());
        while !self.in_flight.is_empty() {
            let Some(event) = self.events.recv().await else { break };
            self.handle(event);
        }
    }

    /// Passes all that has ended so far to the recorder.
    pub fn flush(&mut self) {
        while let Ok(event) = self.events.try_recv() {
            self.handle(event);
        }
        self.save();
    }

    /// The recording as it stands.
    pub fn snapshot(&self) -> Recording {
        let mut recording = self.recording.clone();
        self.stages.iter().for_each(|stage| stage.add_to(&mut recording));
        recording.stalls.extend(self.stalls.stalls());
        recording.warnings.extend((self.unsent_steps > 0).then(|| {
            format!("sessions end with their stage, so {} of their requests were not sent", self.unsent_steps)
        }));
        recording
    }

    /// Saves the recording as it stands, in case the process dies.
    pub fn checkpoint(&mut self) {
        (self.checkpointed_at, self.wants_checkpoint) = (Some(self.clock.now()), false);
        self.recorder.send(Message::Checkpoint(Box::new(self.snapshot())));
    }

    /// A checkpoint copies every stage so far, so very short stages and blocks share one.
    pub fn checkpoint_soon(&mut self) {
        match self.checkpointed_at {
            Some(last) if self.clock.now() < last + TICK => self.wants_checkpoint = true,
            _ => self.checkpoint(),
        }
    }

    /// Gives a function that reads back at least all that has ended by now. That function blocks, so it is for another
    /// thread, or for when nothing is in flight.
    pub fn read_back(&mut self) -> impl FnOnce() -> Result<Box<dyn Evidence + Send>, Halt> + Send + use<> {
        self.flush();
        let recorder = self.recorder.clone();
        move || recorder.read_back().ok_or_else(sink_failed)
    }

    async fn wait(&mut self) -> Result<(), Halt> {
        let unfinished = &mut self.stages[self.first_unfinished..];
        let next_wake = |stage: &ActiveStage| stage.scheduler.next_wake(stage.context.server.target.timeout);
        let ready = unfinished.iter().filter(|stage| !stage.awaits_prefetch);
        let wake = ready.filter_map(next_wake).fold(self.next_tick, Moment::min);
        let was_busy = !self.in_flight.is_empty();
        tokio::select! {
            biased;
            Some(event) = self.events.recv() => {
                if let Some((lane, freed)) = self.handle(event) {
                    self.starts_left += 1;
                    self.advance(lane, freed);
                }
            }
            refilled = any_refill(unfinished) => if !refilled {
                return Err(Halt::Ended(Ending::Broken("the thread that prepares requests failed".into())));
            },
            () = self.timer.wait_until(self.clock.instant(wake)) => self.starts_left = STARTS_PER_ROUND,
        }
        let now = self.clock.now();
        if !was_busy {
            self.busy_since = now;
        }
        let unread_for = self.read_scheduler.stall_detector.unseen_for(now).min(now - self.busy_since);
        self.stalls.observe(now, unread_for, self.in_flight.len());
        if now >= self.next_tick { self.tick(now) } else { Ok(()) }
    }

    fn advance(&mut self, lane: usize, at: Moment) {
        for stage in self.stages[self.first_unfinished..].iter_mut().filter(|stage| stage.lane == lane) {
            stage.scheduler.advance(at, self.lanes[lane]);
        }
    }

    fn start_due(&mut self, now: Moment) -> Result<(), Halt> {
        for stage in &mut self.stages[self.first_unfinished..] {
            stage.scheduler.advance(now, self.lanes[stage.lane]);
            stage.awaits_prefetch = false;
        }
        while self.start_one_in_each_lane(now)? {}
        while let Some(stage) = self.stages.get_mut(self.first_unfinished).filter(|stage| stage.scheduler.is_finished())
        {
            stage.prefetch = None;
            self.first_unfinished += 1;
        }
        Ok(())
    }

    /// The lanes take turns, so that a burst in one does not use up the starts of the others. In a lane, an earlier
    /// stage goes first. False if nothing was due.
    fn start_one_in_each_lane(&mut self, now: Moment) -> Result<bool, Halt> {
        self.has_had_turn.fill(false);
        for index in self.first_unfinished..self.stages.len() {
            let lane = self.stages[index].lane;
            if self.starts_left > 0 && !self.has_had_turn[lane] && self.start_one(index, now)? {
                self.starts_left -= 1;
                self.has_had_turn[lane] = true;
            }
        }
        Ok(self.has_had_turn.contains(&true))
    }

    /// Starts or skips the next conversation of a stage. False if there is none to deal with now.
    fn start_one(&mut self, index: usize, now: Moment) -> Result<bool, Halt> {
        let stage = &mut self.stages[index];
        let in_lane = &mut self.lanes[stage.lane];
        let Context { server, guard, clock, .. } = &*stage.context;
        let Some(request) = stage.scheduler.peek(now, *in_lane, server.target.timeout) else {
            return Ok(false);
        };
        let lag = now - request.admitted.unwrap_or(request.due);
        if let Some(max_lag) = stage.max_lag {
            if lag >= SHORTEST_STALL {
                self.stalls.observe(now, lag, self.in_flight.len());
            }
            if lag > max_lag {
                let stage = stage.span.stage.clone();
                return Err(Halt::Undelivered(Doubt::ClientGaveUp { stage, behind_s: lag.as_secs_f64() }));
            }
        }
        let Some(turns) = stage.prefetch.as_mut().and_then(Prefetch::peek).map(Prepared::turns) else {
            stage.awaits_prefetch = true;
            return Ok(false);
        };
        let is_on_time = now - request.due <= ON_TIME;
        let arrival = if is_on_time && stage.has_checked_rate { Arrival::AtCheckedRate } else { Arrival::Other };
        let permit = match guard.start_conversation(turns, arrival, Instant::now()) {
            Ok(permit) => permit,
            Err(Refusal::MaxRequests) => {
                let (stage, target) = (stage.span.stage.clone(), server.target.name.clone());
                return Err(Halt::Undelivered(Doubt::MaxRequests { stage, target }));
            }
            Err(Refusal::MaxRate { retry_at }) => {
                let is_skipped = stage.scheduler.hold_back(clock.moment_of_instant(retry_at)) == HeldRequest::Skipped;
                if is_skipped {
                    stage.prefetch.as_mut().and_then(Prefetch::pop);
                }
                return Ok(is_skipped);
            }
        };
        let Some(mut prepared) = stage.prefetch.as_mut().and_then(Prefetch::pop) else { return Ok(false) };
        stage.scheduler.pop();
        stage.span.started += 1;
        *in_lane += 1;
        self.started += 1;
        let origin = (prepared.record.index, request.due);
        let waiting = Waiting { load: stage.load, due: request.due, first_token: None };
        let (context, number, admitted) = (stage.context.clone(), self.started, request.admitted);
        let (progress, task) = if let Some(session) = prepared.session.take() {
            let (session, deadline) = ((prepared, *session), stage.scheduler.deadline());
            let (progress, task) = SessionTask::start(context, number, session, permit, waiting, admitted, deadline);
            (progress, tokio::spawn(task).abort_handle())
        } else {
            let (progress, task) = ConversationTask::start(context, Some(number), prepared, permit, waiting, admitted);
            (progress, tokio::spawn(task).abort_handle())
        };
        self.in_flight.insert(number, InFlight { stage: index, origin, task, progress, steps: Vec::new() });
        Ok(true)
    }

    /// Returns the lane in which a slot came free and when, if one did.
    fn handle(&mut self, event: Event) -> Option<(usize, Moment)> {
        let (record, freed) = match event {
            Event::Turn(record) => (record, None),
            Event::Last { record, conversation } => {
                let freed = self.free_slot(conversation, record.done);
                (record, freed)
            }
            Event::StepBegan { conversation, progress } => {
                let steps = &mut self.in_flight.get_mut(&conversation)?.steps;
                steps.retain(|step| step.read().due != NOT_DUE);
                steps.push(progress);
                return None;
            }
            Event::SessionEnded { conversation, at, unsent } => {
                self.unsent_steps += unsent as u64;
                return self.free_slot(conversation, at);
            }
            Event::TurnHeld { conversation } => {
                self.stages[self.in_flight.get(&conversation)?.stage].has_held_turns = true;
                return None;
            }
            Event::Scraped(scrape) => {
                self.aborts.iter_mut().for_each(|watch| watch.scraped(&scrape));
                self.recorder.send(Message::Scrape(scrape));
                return None;
            }
        };
        self.aborts.iter_mut().for_each(|watch| watch.observe(&record));
        if let Some(probe) = self.stages.last_mut().and_then(|stage| stage.probe.as_mut()) {
            probe.judge.observe(&record);
        }
        self.unsaved.push(record);
        if self.unsaved.len() >= RECORDS_PER_BATCH {
            self.save();
        }
        freed
    }

    fn free_slot(&mut self, conversation: u64, at: Moment) -> Option<(usize, Moment)> {
        let lane = self.stages[self.in_flight.remove(&conversation)?.stage].lane;
        self.lanes[lane] -= 1;
        Some((lane, at))
    }

    fn save(&mut self) {
        if !self.unsaved.is_empty() {
            // A sink that has failed is noticed at the next tick.
            self.recorder.send(Message::Records(std::mem::take(&mut self.unsaved)));
        }
    }

    fn tick(&mut self, now: Moment) -> Result<(), Halt> {
        self.next_tick = now + TICK;
        if *self.stop.borrow() {
            return Err(Halt::Ended(Ending::Interrupted));
        }
        let Some(current) = self.current(now) else { return Ok(()) };
        if self.wants_checkpoint {
            self.checkpoint();
        }
        self.save();
        if !self.recorder.send(Message::Status(self.status(&self.stages[current], now))) {
            return Err(sink_failed());
        }
        if now < self.next_check {
            return Ok(());
        }
        self.next_check = self.next_check.max(now) + (CHECK_INTERVAL - TICK / 2);
        if let Some(since) = self.cpu_monitor.full_since(now, cpu_time()) {
            self.stalls.cpu_was_full(since, now);
        }
        self.checkpoint();
        for watch in 0..self.aborts.len() {
            let waiting = self.waiting(self.aborts[watch].target(), now);
            let (stage, watch) = (&mut self.stages[current], &mut self.aborts[watch]);
            let probe = stage.probe.as_mut().filter(|_| stage.span.target == watch.target());
            if probe.is_some_and(|probe| probe.judge.is_hopeless(now, &waiting)) {
                stage.scheduler.close(now);
            }
            if let Some(abort) = watch.check(now, stage.index, &waiting, &self.stalls) {
                return Err(Halt::Ended(Ending::Aborted(abort)));
            }
        }
        Ok(())
    }

    /// The stage that began last. Of its tenants, the one that ends last.
    fn current(&self, now: Moment) -> Option<usize> {
        let last = self.stages.iter().rposition(|stage| stage.span.start <= now)?;
        let is_beside = |&index: &usize| {
            self.stages[index].span.tenant.is_some() && self.stages[index].index == self.stages[last].index
        };
        let end = |&index: &usize| self.stages[index].scheduler.end().map_or(u64::MAX, Moment::micros);
        (0..=last).rev().take_while(is_beside).max_by_key(end).or(Some(last))
    }

    fn status(&self, stage: &ActiveStage, now: Moment) -> Status {
        Status {
            now,
            target: stage.span.target.as_str().into(),
            stage: stage.index,
            elapsed: stage.scheduler.position(now),
            probe: stage.probe.as_ref().map(|probe| probe.load),
            draining: stage.scheduler.end().is_some_and(|end| end <= now),
            started: self.started,
            in_flight: self.in_flight.len(),
        }
    }

    /// A target's requests that are due and have not ended.
    fn waiting(&self, target: &str, now: Moment) -> Vec<Waiting> {
        let is_ours = |stage: &ActiveStage| stage.span.target == target;
        let sent = self.in_flight.values().filter(|it| is_ours(&self.stages[it.stage]));
        let sent = sent.flat_map(|it| it.steps.iter().chain([&it.progress])).map(RequestProgress::read);
        let queued = self.stages[self.first_unfinished..].iter().filter(|stage| is_ours(stage)).flat_map(|stage| {
            stage.scheduler.overdue(now).take(QUEUED_SHOWN).map(|due| Waiting {
                load: stage.load,
                due,
                first_token: None,
            })
        });
        // A reply may have arrived and not been read, so only the wait before that is known to be the server's.
        let unseen_for = self.read_scheduler.stall_detector.unseen_for(now);
        let without_read_delay = |it: Waiting| Waiting {
            due: it.due + unseen_for,
            first_token: it.first_token.map(|at| at + unseen_for),
            ..it
        };
        sent.chain(queued).map(without_read_delay).filter(|waiting| waiting.due <= now).collect()
    }
}

/// Resolves when a stage that waits for its next request has it, or with false if it never will.
fn any_refill(stages: &mut [ActiveStage]) -> impl Future<Output = bool> {
    poll_fn(move |context| {
        let waiting = stages.iter_mut().filter(|stage| stage.awaits_prefetch).filter_map(|it| it.prefetch.as_mut());
        waiting.map(|prefetch| prefetch.poll_refill(context)).find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
}

pub fn client_error(error: io::Error) -> Ending {
    Ending::Broken(format!("the client cannot go on: {error}"))
}

fn sink_failed() -> Halt {
    Halt::Ended(Ending::Broken("the results cannot be written".into()))
}
