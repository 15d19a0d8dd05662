//! Makes the requests of a trace, with equal text for equal block ids.

use std::sync::Arc;
use std::time::Duration;

use rand::seq::SliceRandom;

use super::file::{Request, Trace};
use crate::plan::{Key, RowLimits, Task};
use crate::workload::datasets::limits;
use crate::workload::error::LoadError;
use crate::workload::generator::{DrawContext, GeneratedTurns, Generator, Lengths};
use crate::workload::row_counts::RowCounts;
use crate::workload::tokenizer::Words;

pub struct TraceSettings {
    pub limits: RowLimits,
    pub block_tokens: u32,
    pub skip: Duration,
    pub shuffle: Option<Key>,
    pub task: Task,
}

pub struct TraceGenerator {
    trace: Arc<Trace>,
    settings: TraceSettings,
    words: Arc<Words>,
    /// Indexes of the usable requests, in the order of a replay.
    by_time: Vec<u32>,
    /// The same, in the order of any other stage.
    shuffled: Vec<u32>,
    counts: RowCounts,
}

impl TraceGenerator {
    pub fn new(trace: Arc<Trace>, settings: TraceSettings, words: Arc<Words>) -> Result<Self, LoadError> {
        let mut counts = trace.summary.counts.clone();
        let mut by_time = Vec::new();
        for (request, index) in trace.requests.iter().zip(0..) {
            check_block_size(&trace, request, settings.block_tokens)?;
            let output = if settings.task == Task::Text { request.lengths.output } else { 0 };
            match limits::check(settings.limits, Lengths { output, ..request.lengths }) {
                _ if request.time() < settings.skip => counts.skipped += 1,
                Err(reason) => counts.drop_row(reason, request.place()),
                Ok(()) => by_time.push(index),
            }
        }
        counts.usable = by_time.len() as u64;
        if by_time.is_empty() {
            return Err(trace.summary.no_usable_rows(&counts));
        }
        let mut shuffled = by_time.clone();
        if let Some(key) = settings.shuffle {
            shuffled.shuffle(&mut key.generator());
        }
        Ok(Self { trace, settings, words, by_time, shuffled, counts })
    }

    /// The request for a draw, and a key for the pass over the trace that it belongs to.
    fn request(&self, context: &DrawContext) -> (&Request, Key) {
        let (order, sequence_key) = match context.replay_stage {
            // Each replay starts from the beginning, so it is a pass of its own.
            Some(stage) => (&self.by_time, context.sequence_key.named("replay").indexed(stage as u64)),
            None => (&self.shuffled, context.sequence_key),
        };
        let (pass, place) = (context.position / self.counts.usable, context.position % self.counts.usable);
        (&self.trace.requests[order[place as usize] as usize], sequence_key.indexed(pass))
    }

    fn sent_lengths(&self, request: &Request) -> Lengths {
        Lengths { input: self.words.words_for(request.lengths.input) + self.words.overhead, ..request.lengths }
    }
}

/// The file does not say how large its blocks are. With too large a size, prompts would share far more than they did.
fn check_block_size(trace: &Trace, request: &Request, block_tokens: u32) -> Result<(), LoadError> {
    let (blocks, tokens) = (trace.blocks(request).len() as u32, request.lengths.input);
    // Some recorders count the block that the reply will start.
    if blocks <= tokens.div_ceil(block_tokens.max(1)) + 1 {
        return Ok(());
    }
    let (place, likely) = (request.place(), tokens.div_ceil(blocks).next_power_of_two());
    Err(trace.summary.error(&format!(
        "{place} has {blocks} `hash_ids` for {tokens} tokens, too many for blocks of {block_tokens}; \
         set `block_tokens` to the trace's own, perhaps {likely}"
    )))
}

impl Generator for TraceGenerator {
    fn generate(&self, context: &DrawContext) -> GeneratedTurns {
        let (request, pass_key) = self.request(context);
        let blocks_key = if context.salt.is_some() { pass_key } else { context.dataset_key };
        let block_tokens = self.settings.block_tokens;
        let mut words_left = self.words.words_for(request.lengths.input);
        let mut text = String::with_capacity(words_left as usize * 6);
        for (number, block) in self.trace.blocks(request).iter().enumerate() {
            let words = if number == 0 { self.words.words_for(block_tokens) } else { block_tokens }.min(words_left);
            self.words.write(&mut text, words, context.salted(blocks_key.indexed(*block)));
            words_left -= words;
        }
        self.words.write(&mut text, words_left, context.salted(context.request_key.named("text")));
        GeneratedTurns::from_texts([(text, self.sent_lengths(request))])
    }

    fn lengths(&self, context: &DrawContext) -> Vec<Lengths> {
        vec![self.sent_lengths(self.request(context).0)]
    }

    fn sample_size(&self) -> u64 {
        self.counts.usable
    }

    fn row_counts(&self) -> Option<RowCounts> {
        Some(self.counts.clone())
    }

    fn content_digest(&self) -> Option<u64> {
        Some(self.trace.summary.digest)
    }

    fn replay_time(&self, index: usize) -> Option<Duration> {
        Some(self.trace.requests[*self.by_time.get(index)? as usize].time() - self.settings.skip)
    }

    fn rows_if_repeated(&self, draws: u64) -> Option<u64> {
        // Only the text of `hash_ids` belongs to a row. The rest is drawn anew for each request.
        Some(self.counts.usable).filter(|rows| *rows < draws && self.trace.has_blocks())
    }
}
