//! The `trace` dataset: recorded times and lengths, with text that is made as each request comes due.

mod file;
mod timestamp;

use std::sync::Arc;
use std::time::Duration;

use rand::seq::SliceRandom;

use crate::plan::{Key, RowLimits};
use crate::workload::formats::Fault;
use crate::workload::generator::{DrawContext, Generator, Lengths, Script};
use crate::workload::limits::excess;
use crate::workload::row_counts::RowCounts;
use crate::workload::words::Words;
use file::Request;
pub use file::Trace;

/// Which part of a trace a dataset takes, and how.
pub struct Cut {
    pub limits: RowLimits,
    pub block_tokens: u32,
    pub skip: Duration,
    pub shuffle: Option<Key>,
}

pub struct TraceMaker {
    trace: Arc<Trace>,
    cut: Cut,
    words: Arc<Words>,
    /// Indexes into the trace's requests: as a replay takes them, and as other stages do.
    by_time: Vec<u32>,
    dealt: Vec<u32>,
    census: RowCounts,
}

impl TraceMaker {
    pub fn new(trace: Arc<Trace>, cut: Cut, words: Arc<Words>) -> Result<Self, Fault> {
        let mut census = trace.survey.census.clone();
        let mut by_time = Vec::new();
        for (request, index) in trace.requests.iter().zip(0..) {
            check_blocks(&trace, request, cut.block_tokens)?;
            match excess(cut.limits, request.lengths) {
                _ if request.time() < cut.skip => census.skipped += 1,
                Some(reason) => census.drop_row(reason, request.place()),
                None => by_time.push(index),
            }
        }
        census.usable = by_time.len() as u64;
        if by_time.is_empty() {
            return Err(trace.survey.nothing_usable(&census));
        }
        let mut dealt = by_time.clone();
        if let Some(key) = cut.shuffle {
            dealt.shuffle(&mut key.generator());
        }
        Ok(Self { trace, cut, words, by_time, dealt, census })
    }

    /// The request for a ticket, and a key for the pass over the trace that it belongs to.
    fn deal(&self, ticket: &DrawContext) -> (&Request, Key) {
        let rows = self.by_time.len() as u64;
        let (order, route) = match ticket.replay {
            // Each replay starts from the beginning.
            Some(stage) => (&self.by_time, ticket.route.named("replay").indexed(stage as u64)),
            None => (&self.dealt, ticket.route),
        };
        (&self.trace.requests[order[(ticket.position % rows) as usize] as usize], route.indexed(ticket.position / rows))
    }

    fn sent(&self, request: &Request) -> Lengths {
        Lengths { input: self.words.in_prompt(request.lengths.input) + self.words.overhead, ..request.lengths }
    }
}

/// The file does not say how large its blocks are, and with the wrong size far more would be shared than was.
fn check_blocks(trace: &Trace, request: &Request, block_tokens: u32) -> Result<(), Fault> {
    let (blocks, tokens) = (trace.blocks(request).len() as u32, request.lengths.input);
    // Some recorders count the block that the reply will start.
    if blocks <= tokens.div_ceil(block_tokens.max(1)) + 1 {
        return Ok(());
    }
    let (place, likely) = (request.place(), tokens.div_ceil(blocks).next_power_of_two());
    Err(trace.survey.fault(&format!(
        "{place} has {blocks} `hash_ids` for {tokens} tokens, too many for blocks of {block_tokens}; \
         set `block_tokens` to the trace's own, perhaps {likely}"
    )))
}

impl Generator for TraceMaker {
    fn script(&self, ticket: &DrawContext) -> Script {
        let (request, pass) = self.deal(ticket);
        let shared = if ticket.salt.is_some() { pass } else { ticket.shared };
        let mut left = self.words.in_prompt(request.lengths.input);
        let mut text = String::with_capacity(left as usize * 6);
        for (number, block) in self.trace.blocks(request).iter().enumerate() {
            let size = if number == 0 { self.words.in_prompt(self.cut.block_tokens) } else { self.cut.block_tokens };
            self.words.write(&mut text, size.min(left), ticket.salted(shared.indexed(*block)));
            left -= size.min(left);
        }
        self.words.write(&mut text, left, ticket.salted(ticket.own.named("text")));
        Script::from_turns([(text, self.sent(request))])
    }

    fn lengths(&self, ticket: &DrawContext) -> Vec<Lengths> {
        vec![self.sent(self.deal(ticket).0)]
    }

    fn population(&self) -> u64 {
        self.census.usable
    }

    fn census(&self) -> Option<RowCounts> {
        Some(self.census.clone())
    }

    fn content_digest(&self) -> Option<u64> {
        Some(self.trace.survey.digest)
    }

    fn due(&self, index: usize) -> Option<Duration> {
        Some(self.trace.requests[*self.by_time.get(index)? as usize].time() - self.cut.skip)
    }

    fn exhausted_by(&self, drawn: u64) -> Option<u64> {
        // Only the text of `hash_ids` belongs to a row. The rest is drawn anew for each request.
        Some(self.census.usable).filter(|rows| *rows < drawn && self.trace.has_blocks())
    }
}
