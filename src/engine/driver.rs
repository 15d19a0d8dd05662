//! The one engine loop: it launches what is due, collects what has ended, and watches for reasons to stop.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::Stop;
use super::conversation::{Context, Event, Flight};
use super::monitor::cpu_monitor;
use super::monitor::cpu_monitor::CpuMonitor;
use super::monitor::request_progress::RequestProgress;
use super::platform::clock::Timer;
use super::recorder::{Message, Outbox, Status};
use super::schedule::prefetch::Prefetch;
use super::schedule::rate_limiter::RateLimiter;
use super::schedule::scheduler::Scheduler;
use crate::control::{AbortWatch, ProbeJudge};
use crate::measure::{Doubt, Ending, Evidence, Moment, Record, SHORTEST_STALL, Span, StallLog, Waiting};

const TICK: Duration = Duration::from_millis(100);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How many launches may follow each round of reading. A client that is behind then shows it as lag, and does not
/// open ever more streams that it has no time to read.
const LAUNCHES_PER_ROUND: u32 = 32;
const RECORDS_PER_BATCH: usize = 128;
/// Enough of a long queue for the abort rules to see its age.
const QUEUED_SHOWN: usize = 10_000;

/// A stage or probe that has begun or is about to.
pub struct Track {
    pub stage: usize,
    pub span: Span,
    pub scheduler: Scheduler,
    /// Dropped when the scheduler is spent, which ends its thread.
    pub feed: Option<Prefetch>,
    /// A request this late shows that the client cannot keep up. `None` for a burst.
    pub hopeless_lag: Option<Duration>,
    pub probe: Option<(f64, ProbeJudge)>,
}

/// Why a scenario's load stops before its plan does.
pub enum Halt {
    /// Requests in flight are cancelled.
    Ended(Ending),
    /// Requests in flight may finish, but the verdict cannot be a pass, for this reason.
    Undelivered(Doubt),
}

pub struct Driver {
    context: Arc<Context>,
    events: mpsc::UnboundedReceiver<Event>,
    outbox: Outbox,
    stop: Stop,
    timer: Timer,
    guard: RateLimiter,
    aborts: AbortWatch,
    pub tracks: Vec<Track>,
    /// The tracks before this one are spent.
    first_live: usize,
    flights: HashMap<u64, (AbortHandle, RequestProgress)>,
    launched: u64,
    launches_left: u32,
    unsaved: Vec<Record>,
    next_tick: Moment,
    next_check: Moment,
    pub stalls: StallLog,
    /// Since when there has always been a request in flight. A stall before that delayed no reply.
    busy_since: Moment,
    cpu_monitor: CpuMonitor,
    /// The track that waits for its feed.
    starved: Option<usize>,
}

impl Driver {
    pub fn new(
        context: Arc<Context>,
        events: mpsc::UnboundedReceiver<Event>,
        outbox: Outbox,
        stop: Stop,
        guard: RateLimiter,
        aborts: AbortWatch,
    ) -> io::Result<Self> {
        let now = context.clock.now();
        Ok(Self {
            context,
            events,
            outbox,
            stop,
            timer: Timer::new()?,
            guard,
            aborts,
            tracks: Vec::new(),
            first_live: 0,
            flights: HashMap::new(),
            launched: 0,
            launches_left: LAUNCHES_PER_ROUND,
            unsaved: Vec::new(),
            next_tick: now + TICK,
            next_check: now + CHECK_INTERVAL,
            stalls: StallLog::default(),
            busy_since: now,
            cpu_monitor: CpuMonitor::new(Handle::current().metrics().num_workers()),
            starved: None,
        })
    }

    /// Nothing is in flight, and nothing is left to send.
    pub fn is_idle(&self) -> bool {
        self.flights.is_empty() && self.first_live == self.tracks.len()
    }

    /// Keeps the load going until `done` holds, which is looked at whenever something has happened.
    pub async fn run_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), Halt> {
        loop {
            self.launch_due(self.context.clock.now())?;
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
        self.tracks.retain(|track| track.span.start <= now);
        self.tracks.iter_mut().for_each(|track| track.scheduler.close(now));
        (self.first_live, self.starved) = (self.tracks.len(), None);
    }

    pub async fn cancel_flights(&mut self) {
        self.flights.values().for_each(|(task, _)| task.abort());
        while !self.flights.is_empty() {
            let Some(event) = self.events.recv().await else { break };
            self.land(event);
        }
    }

    /// Hands over all that has ended so far.
    pub fn flush(&mut self) {
        while let Ok(event) = self.events.try_recv() {
            self.land(event);
        }
        self.save();
    }

    /// Blocks, so it is only for when nothing is in flight.
    pub fn read_back(&mut self) -> Result<Box<dyn Evidence + Send>, Halt> {
        self.flush();
        self.outbox.read_back().ok_or_else(sink_failed)
    }

    async fn wait(&mut self) -> Result<(), Halt> {
        let timeout = self.context.server.target.timeout;
        let live =
            self.tracks.iter().enumerate().skip(self.first_live).filter(|(index, _)| self.starved != Some(*index));
        let wake = live.filter_map(|(_, track)| track.scheduler.next_wake(timeout)).fold(self.next_tick, Moment::min);
        let feed = self.starved.and_then(|index| self.tracks[index].feed.as_mut());
        let had_flights = !self.flights.is_empty();
        tokio::select! {
            biased;
            Some(event) = self.events.recv() => {
                if let Some(freed) = self.land(event) {
                    self.launches_left += 1;
                    self.advance(freed);
                }
            }
            Some(fed) = async { Some(feed?.refill().await) } => if !fed {
                return Err(Halt::Ended(Ending::Broken("the thread that prepares requests failed".into())));
            },
            () = self.timer.wait_until(self.context.clock.instant(wake)) => self.launches_left = LAUNCHES_PER_ROUND,
        }
        let now = self.context.clock.now();
        if !had_flights {
            self.busy_since = now;
        }
        let unread_for = self.context.read_scheduler.stall_detector.unseen_for(now).min(now - self.busy_since);
        self.stalls.observe(now, unread_for, self.flights.len());
        if now >= self.next_tick { self.tick(now) } else { Ok(()) }
    }

    fn advance(&mut self, at: Moment) {
        for track in &mut self.tracks[self.first_live..] {
            track.scheduler.advance(at, self.flights.len() as u64, &mut self.guard);
        }
    }

    fn launch_due(&mut self, now: Moment) -> Result<(), Halt> {
        self.advance(now);
        self.starved = None;
        for index in self.first_live..self.tracks.len() {
            while self.launches_left > 0 && self.launch_one(index, now)? {
                self.launches_left -= 1;
            }
        }
        while let Some(track) = self.tracks.get_mut(self.first_live).filter(|track| track.scheduler.is_spent()) {
            track.feed = None;
            self.first_live += 1;
        }
        Ok(())
    }

    fn launch_one(&mut self, index: usize, now: Moment) -> Result<bool, Halt> {
        let (track, target) = (&mut self.tracks[index], &self.context.server.target);
        let Some(ticket) = track.scheduler.peek(now, self.flights.len() as u64, target.timeout) else {
            return Ok(false);
        };
        let lag = now - ticket.admitted.unwrap_or(ticket.due);
        if let Some(hopeless) = track.hopeless_lag {
            if lag >= SHORTEST_STALL {
                self.stalls.observe(now, lag, self.flights.len());
            }
            if lag > hopeless {
                let stage = track.span.stage.clone();
                return Err(Halt::Undelivered(Doubt::ClientGaveUp { stage, behind_s: lag.as_secs_f64() }));
            }
        }
        let Some(prepared) = track.feed.as_mut().and_then(Prefetch::try_next) else {
            self.starved.get_or_insert(index);
            return Ok(false);
        };
        if !self.guard.spend(prepared.turns()) {
            let (stage, target) = (track.span.stage.clone(), target.name.clone());
            return Err(Halt::Undelivered(Doubt::MaxRequests { stage, target }));
        }
        track.scheduler.pop();
        track.span.started += 1;
        self.launched += 1;
        let waiting = Waiting { stage: track.stage, due: ticket.due, first_token: None };
        let (progress, flight) =
            Flight::launch(self.context.clone(), self.launched, prepared, waiting, ticket.admitted);
        self.flights.insert(self.launched, (tokio::spawn(flight).abort_handle(), progress));
        Ok(true)
    }

    /// Gives the time at which a slot came free, if one did.
    fn land(&mut self, event: Event) -> Option<Moment> {
        let (record, freed) = match event {
            Event::Turn(record) => (record, None),
            Event::Last(record, number) => {
                let freed = self.flights.remove(&number).map(|_| record.done);
                (record, freed)
            }
            Event::Scraped(scrape) => {
                self.aborts.scraped(&scrape);
                self.outbox.send(Message::Scrape(scrape));
                return None;
            }
        };
        self.aborts.observe(&record);
        if let Some((_, judge)) = self.tracks.last_mut().and_then(|track| track.probe.as_mut()) {
            judge.observe(&record);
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
            self.outbox.send(Message::Records(std::mem::take(&mut self.unsaved)));
        }
    }

    fn tick(&mut self, now: Moment) -> Result<(), Halt> {
        self.next_tick = now + TICK;
        if *self.stop.borrow() {
            return Err(Halt::Ended(Ending::Interrupted));
        }
        let Some(current) = self.tracks.iter().rposition(|track| track.span.start <= now) else { return Ok(()) };
        self.save();
        if !self.outbox.send(Message::Status(self.status(&self.tracks[current], now))) {
            return Err(sink_failed());
        }
        if now < self.next_check {
            return Ok(());
        }
        self.next_check = self.next_check.max(now) + (CHECK_INTERVAL - TICK / 2);
        if let Some(since) = self.cpu_monitor.full_since(now, cpu_monitor::cpu_time()) {
            self.stalls.cpu_was_full(since, now);
        }
        let waiting = self.waiting(now);
        let track = &mut self.tracks[current];
        if track.probe.as_mut().is_some_and(|(_, judge)| judge.is_hopeless(now, &waiting)) {
            track.scheduler.close(now);
        }
        let abort = self.aborts.check(now, track.stage, &waiting, &self.stalls);
        abort.map_or(Ok(()), |abort| Err(Halt::Ended(Ending::Aborted(abort))))
    }

    fn status(&self, track: &Track, now: Moment) -> Status {
        Status {
            now,
            target: track.span.target.as_str().into(),
            stage: track.stage,
            stage_start: track.span.start,
            probe: track.probe.as_ref().map(|(load, _)| *load),
            draining: track.scheduler.end().is_some_and(|end| end <= now),
            started: self.launched,
            in_flight: self.flights.len(),
        }
    }

    fn waiting(&self, now: Moment) -> Vec<Waiting> {
        let flying = self.flights.values().map(|(_, progress)| progress.read());
        let queued = self.tracks[self.first_live..].iter().flat_map(|track| {
            track.scheduler.overdue(now).take(QUEUED_SHOWN).map(|due| Waiting {
                stage: track.stage,
                due,
                first_token: None,
            })
        });
        // A reply may be lying unread, so only the wait before that is surely the server's.
        let unseen_for = self.context.read_scheduler.stall_detector.unseen_for(now);
        let younger = |it: Waiting| Waiting {
            due: it.due + unseen_for,
            first_token: it.first_token.map(|at| at + unseen_for),
            ..it
        };
        flying.chain(queued).map(younger).filter(|waiting| waiting.due <= now).collect()
    }
}

fn sink_failed() -> Halt {
    Halt::Ended(Ending::Broken("the results cannot be written".into()))
}
