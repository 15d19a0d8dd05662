//! Makes the requests of a trace, with equal text for equal block ids.

use std::sync::Arc;
use std::time::Duration;

use super::file::{Request, Trace};
use crate::plan::{Key, RowLimits, Task};
use crate::workload::datasets::order::Order;
use crate::workload::datasets::{blocks, limits};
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
    order: Order,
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
        let order = Order::new(by_time, settings.shuffle);
        Ok(Self { trace, settings, words, order, counts })
    }

    /// The request for a draw, and a key for the pass over the trace that it belongs to.
    fn request(&self, context: &DrawContext) -> (&Request, Key) {
        let (index, pass_key) = self.order.entry(context);
        (&self.trace.requests[index], pass_key)
    }

    fn sent_lengths(&self, request: &Request) -> Lengths {
        Lengths { input: self.words.words_for(request.lengths.input) + self.words.overhead, ..request.lengths }
    }
}

/// The file does not say how large its blocks are.
fn check_block_size(trace: &Trace, request: &Request, block_tokens: u32) -> Result<(), LoadError> {
    let fits = |request: &Request, size| blocks::fit(trace.blocks(request).len(), request.lengths.input, size);
    if fits(request, block_tokens) {
        return Ok(());
    }
    let fits_all = |size| trace.requests.iter().all(|request| fits(request, size));
    let cause = blocks::misfit(trace.blocks(request).len(), request.lengths.input, block_tokens, fits_all);
    Err(trace.summary.error(&format!("{} {cause}", request.place())))
}

impl Generator for TraceGenerator {
    fn generate(&self, context: &DrawContext) -> GeneratedTurns {
        let (request, pass_key) = self.request(context);
        let blocks_key = if context.salt.is_some() { pass_key } else { context.dataset_key };
        let blocks = (self.trace.blocks(request), self.settings.block_tokens.into());
        let block_key = |id| context.salted(blocks_key.indexed(id));
        let rest_key = context.salted(context.request_key.named("text"));
        let text = blocks::text(&self.words, request.lengths.input, blocks, block_key, rest_key);
        GeneratedTurns::from_texts([(text, self.sent_lengths(request))]).of_row(Some(request.place().row))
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
        let index = self.order.by_time.get(index).filter(|_| self.trace.is_timed)?;
        Some(self.trace.requests[*index as usize].time() - self.settings.skip)
    }

    fn rows_if_repeated(&self, draws: u64) -> Option<u64> {
        // Only the text of `hash_ids` belongs to a row. The rest is drawn anew for each request.
        Some(self.counts.usable).filter(|rows| *rows < draws && self.trace.has_blocks())
    }
}
