//! A stage, probe, block or tenant's load that has begun or is about to.

use std::sync::Arc;
use std::time::Duration;

use super::conversation::Context;
use super::schedule::prefetch::Prefetch;
use super::schedule::scheduler::Scheduler;
use crate::control::ProbeJudge;
use crate::measure::{Block, Doubt, Recording, Span};

pub struct ActiveStage {
    /// An index into the scenario's stages.
    pub index: usize,
    /// An index into the scenario's loads.
    pub load: usize,
    /// An index into the driver's lanes.
    pub lane: usize,
    pub context: Arc<Context>,
    /// Whether the compiler has checked its rate, with all that runs beside it, against `max_rate`.
    pub has_checked_rate: bool,
    /// For a block, the index of its first request.
    pub block_first: Option<u64>,
    /// Its `end` is not kept up to date; `span()` has it.
    pub span: Span,
    pub scheduler: Scheduler,
    /// Dropped once every request has been sent, which ends its thread.
    pub prefetch: Option<Prefetch>,
    /// Its next request is due, and has not been prepared yet.
    pub awaits_prefetch: bool,
    /// A request this late shows that the client cannot keep up. `None` for a burst.
    pub max_lag: Option<Duration>,
    pub probe: Option<ActiveProbe>,
    /// The target's `max_rate` delayed a later turn of one of its conversations.
    pub has_held_turns: bool,
}

pub struct ActiveProbe {
    pub load: f64,
    pub judge: ProbeJudge,
}

impl ActiveStage {
    pub fn span(&self) -> Span {
        Span { end: self.scheduler.end().unwrap_or(self.span.start), ..self.span.clone() }
    }

    /// Whether the target's `max_rate` kept it below its planned load.
    pub fn was_held_back(&self) -> bool {
        self.has_held_turns || self.scheduler.was_held_back()
    }

    /// A block joins the span of its stage.
    pub fn add_to(&self, recording: &mut Recording) {
        let mut own = self.span();
        let Span { start, end, started, .. } = own;
        own.blocks.extend(self.block_first.map(|first| Block { start, end, first, started }));
        let is_continued = |span: &&mut Span| span.target == own.target && span.stage == own.stage;
        match self.block_first.and_then(|_| recording.spans.iter_mut().rfind(is_continued)) {
            Some(span) => {
                (span.end, span.started) = (end, span.started + started);
                span.blocks.append(&mut own.blocks);
            }
            None => own.add_to(&mut recording.spans),
        }
        for doubt in self.doubts() {
            if !recording.doubts.contains(&doubt) {
                recording.doubts.push(doubt);
            }
        }
    }

    /// Why it did not get the load that it asked for.
    fn doubts(&self) -> impl Iterator<Item = Doubt> {
        let stage = || self.span.stage.clone();
        let held_back = self.was_held_back().then(|| Doubt::MaxRate { stage: stage() });
        held_back.into_iter().chain(self.scheduler.rate_ended_early().then(|| Doubt::RateEnded { stage: stage() }))
    }
}
