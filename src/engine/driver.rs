//! The one engine loop: it starts what is due, collects what has ended, and watches for reasons to stop.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::active_stage::ActiveStage;
use super::conversation::{Context, Event, Prepared};
use super::conversation_task::ConversationTask;
use super::guard::{Arrival, Refusal};
use super::job::Stop;
use super::monitor::cpu_monitor::CpuMonitor;
use super::monitor::request_progress::RequestProgress;
use super::platform::clock::{Timer, cpu_time};
use super::recorder::{Message, RecorderHandle, Status};
use super::schedule::prefetch::Prefetch;
use super::schedule::scheduler::HeldRequest;
use crate::control::AbortWatch;
use crate::measure::{Doubt, Ending, Evidence, Moment, Record, Recording, SHORTEST_STALL, StallLog, Waiting};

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
    task: AbortHandle,
    progress: RequestProgress,
}

pub struct Driver {
    context: Arc<Context>,
    events: mpsc::UnboundedReceiver<Event>,
    recorder: RecorderHandle,
    stop: Stop,
    timer: Timer,
    aborts: AbortWatch,
    /// The scenario so far, without the spans, doubts and stalls that `snapshot` adds.
    pub recording: Recording,
    pub stages: Vec<ActiveStage>,
    /// The stages before this one have sent everything.
    first_unfinished: usize,
    in_flight: HashMap<u64, InFlight>,
    started: u64,
    starts_left: u32,
    unsaved: Vec<Record>,
    next_tick: Moment,
    next_check: Moment,
    pub stalls: StallLog,
    /// Since when there has always been a request in flight. A stall before that delayed no reply.
    busy_since: Moment,
    cpu_monitor: CpuMonitor,
    /// The stage whose next request is due but has not been prepared yet.
    awaiting_prefetch: Option<usize>,
}

impl Driver {
    pub fn new(
        context: Arc<Context>,
        events: mpsc::UnboundedReceiver<Event>,
        recorder: RecorderHandle,
        stop: Stop,
        aborts: AbortWatch,
        recording: Recording,
    ) -> io::Result<Self> {
        let now = context.clock.now();
        Ok(Self {
            context,
            events,
            recorder,
            stop,
            timer: Timer::new()?,
            aborts,
            recording,
            stages: Vec::new(),
            first_unfinished: 0,
            in_flight: HashMap::new(),
            started: 0,
            starts_left: STARTS_PER_ROUND,
            unsaved: Vec::new(),
            next_tick: now + TICK,
            next_check: now + CHECK_INTERVAL,
            stalls: StallLog::default(),
            busy_since: now,
            cpu_monitor: CpuMonitor::new(Handle::current().metrics().num_workers()),
            awaiting_prefetch: None,
        })
    }

    /// Nothing is in flight, and nothing is left to send.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && self.first_unfinished == self.stages.len()
    }

    /// Keeps the load going until `done` holds, which is checked after each event.
    pub async fn run_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), Halt> {
        loop {
            self.start_due(self.context.clock.now())?;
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
        let now = self.context.clock.now();
        self.stages.retain(|stage| stage.span.start <= now);
        self.stages.iter_mut().for_each(|stage| stage.scheduler.close(now));
        (self.first_unfinished, self.awaiting_prefetch) = (self.stages.len(), None);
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
        recording.spans.extend(self.stages.iter().map(ActiveStage::span));
        recording.doubts.extend(self.stages.iter().flat_map(ActiveStage::doubts));
        recording.stalls.extend(self.stalls.stalls());
        recording
    }

    /// Saves the recording as it stands, in case the process dies.
    pub fn checkpoint(&self) {
        self.recorder.send(Message::Checkpoint(Box::new(self.snapshot())));
    }

    /// Blocks, so it is only for when nothing is in flight.
    pub fn read_back(&mut self) -> Result<Box<dyn Evidence + Send>, Halt> {
        self.flush();
        self.recorder.read_back().ok_or_else(sink_failed)
    }

    async fn wait(&mut self) -> Result<(), Halt> {
        let timeout = self.context.server.target.timeout;
        let unfinished = self.stages.iter().enumerate().skip(self.first_unfinished);
        let ready = unfinished.filter(|(index, _)| self.awaiting_prefetch != Some(*index));
        let wake = ready.filter_map(|(_, stage)| stage.scheduler.next_wake(timeout)).fold(self.next_tick, Moment::min);
        let prefetch = self.awaiting_prefetch.and_then(|index| self.stages[index].prefetch.as_mut());
        let was_busy = !self.in_flight.is_empty();
        tokio::select! {
            biased;
            Some(event) = self.events.recv() => {
                if let Some(freed) = self.handle(event) {
                    self.starts_left += 1;
                    self.advance(freed);
                }
            }
            Some(refilled) = async { Some(prefetch?.refill().await) } => if !refilled {
                return Err(Halt::Ended(Ending::Broken("the thread that prepares requests failed".into())));
            },
            () = self.timer.wait_until(self.context.clock.instant(wake)) => self.starts_left = STARTS_PER_ROUND,
        }
        let now = self.context.clock.now();
        if !was_busy {
            self.busy_since = now;
        }
        let unread_for = self.context.read_scheduler.stall_detector.unseen_for(now).min(now - self.busy_since);
        self.stalls.observe(now, unread_for, self.in_flight.len());
        if now >= self.next_tick { self.tick(now) } else { Ok(()) }
    }

    fn advance(&mut self, at: Moment) {
        for stage in &mut self.stages[self.first_unfinished..] {
            stage.scheduler.advance(at, self.in_flight.len() as u64);
        }
    }

    fn start_due(&mut self, now: Moment) -> Result<(), Halt> {
        self.advance(now);
        self.awaiting_prefetch = None;
        for index in self.first_unfinished..self.stages.len() {
            while self.starts_left > 0 && self.start_one(index, now)? {
                self.starts_left -= 1;
            }
        }
        while let Some(stage) = self.stages.get_mut(self.first_unfinished).filter(|stage| stage.scheduler.is_finished())
        {
            stage.prefetch = None;
            self.first_unfinished += 1;
        }
        Ok(())
    }

    /// Starts or skips the next conversation of a stage. False if there is none to deal with now.
    fn start_one(&mut self, index: usize, now: Moment) -> Result<bool, Halt> {
        let Context { server, guard, clock, .. } = &*self.context;
        let stage = &mut self.stages[index];
        let Some(request) = stage.scheduler.peek(now, self.in_flight.len() as u64, server.target.timeout) else {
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
            self.awaiting_prefetch.get_or_insert(index);
            return Ok(false);
        };
        let is_on_time = now - request.due <= ON_TIME;
        let arrival =
            if is_on_time && stage.scheduler.has_checked_rate() { Arrival::AtCheckedRate } else { Arrival::Other };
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
        let Some(prepared) = stage.prefetch.as_mut().and_then(Prefetch::pop) else { return Ok(false) };
        stage.scheduler.pop();
        stage.span.started += 1;
        self.started += 1;
        let waiting = Waiting { stage: stage.index, due: request.due, first_token: None };
        let (progress, task) =
            ConversationTask::start(self.context.clone(), self.started, prepared, permit, waiting, request.admitted);
        self.in_flight.insert(self.started, InFlight { task: tokio::spawn(task).abort_handle(), progress });
        Ok(true)
    }

    /// Returns the time at which a slot came free, if one did.
    fn handle(&mut self, event: Event) -> Option<Moment> {
        let (record, freed) = match event {
            Event::Turn(record) => (record, None),
            Event::Last { record, conversation } => {
                let freed = self.in_flight.remove(&conversation).map(|_| record.done);
                (record, freed)
            }
            Event::TurnHeld { stage } => {
                // The probes of a search share an index, but only the last has anything in flight.
                self.stages.iter_mut().rfind(|active| active.index == stage)?.has_held_turns = true;
                return None;
            }
            Event::Scraped(scrape) => {
                self.aborts.scraped(&scrape);
                self.recorder.send(Message::Scrape(scrape));
                return None;
            }
        };
        self.aborts.observe(&record);
        if let Some(probe) = self.stages.last_mut().and_then(|stage| stage.probe.as_mut()) {
            probe.judge.observe(&record);
        }
        self.unsaved.push(record);
        if self.unsaved.len() >= RECORDS_PER_BATCH {
            self.save();
        }
        freed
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
        let Some(current) = self.stages.iter().rposition(|stage| stage.span.start <= now) else { return Ok(()) };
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
        let waiting = self.waiting(now);
        let stage = &mut self.stages[current];
        if stage.probe.as_mut().is_some_and(|probe| probe.judge.is_hopeless(now, &waiting)) {
            stage.scheduler.close(now);
        }
        let abort = self.aborts.check(now, stage.index, &waiting, &self.stalls);
        abort.map_or(Ok(()), |abort| Err(Halt::Ended(Ending::Aborted(abort))))
    }

    fn status(&self, stage: &ActiveStage, now: Moment) -> Status {
        Status {
            now,
            target: stage.span.target.as_str().into(),
            stage: stage.index,
            stage_start: stage.span.start,
            probe: stage.probe.as_ref().map(|probe| probe.load),
            draining: stage.scheduler.end().is_some_and(|end| end <= now),
            started: self.started,
            in_flight: self.in_flight.len(),
        }
    }

    /// The requests that are due and have not ended.
    fn waiting(&self, now: Moment) -> Vec<Waiting> {
        let sent = self.in_flight.values().map(|conversation| conversation.progress.read());
        let queued = self.stages[self.first_unfinished..].iter().flat_map(|stage| {
            stage.scheduler.overdue(now).take(QUEUED_SHOWN).map(|due| Waiting {
                stage: stage.index,
                due,
                first_token: None,
            })
        });
        // A reply may have arrived and not been read, so only the wait before that is known to be the server's.
        let unseen_for = self.context.read_scheduler.stall_detector.unseen_for(now);
        let without_read_delay = |it: Waiting| Waiting {
            due: it.due + unseen_for,
            first_token: it.first_token.map(|at| at + unseen_for),
            ..it
        };
        sent.chain(queued).map(without_read_delay).filter(|waiting| waiting.due <= now).collect()
    }
}

fn sink_failed() -> Halt {
    Halt::Ended(Ending::Broken("the results cannot be written".into()))
}
