//! Continuous batching as a pure state engine. It reads no clock: times are offsets that its caller gives it.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use super::histogram::Histogram;
use super::kv_cache::{KvCache, Lease};
use super::tokens::{Tokens, reply_token};
use crate::plan::Simulator;

const BLOCK: u32 = Simulator::BLOCK_TOKENS;
/// The most prompt tokens that one step computes.
const PREFILL_CHUNK: u32 = 2048;
/// The longest request, however large the KV cache is.
const MAX_CONTEXT: u32 = 1 << 20;
/// Keeps the sums of absurd settings from overflowing.
const MAX_STEP_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

pub type JobId = u64;

pub struct Batcher {
    settings: Simulator,
    cache: KvCache,
    /// Ids rise, so this is in order of arrival.
    waiting: BTreeMap<JobId, Job>,
    running: Vec<Running>,
    /// Whether the head of the queue waits for KV memory, not for a slot.
    short_of_memory: bool,
    next_id: JobId,
    totals: Totals,
    /// When the current step ends.
    step_end: Duration,
}

struct Job {
    arrived: Duration,
    prompt_tokens: u32,
    output_tokens: u32,
    /// Of the prompt and then the reply; none without a prefix cache.
    blocks: Vec<u64>,
}

struct Running {
    id: JobId,
    job: Job,
    admitted: Duration,
    lease: Lease,
    progress: Progress,
    /// Prompt tokens that are cached or computed.
    prefilled: u32,
    /// Prompt tokens that the current step computes.
    chunk: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    pub cached_tokens: u32,
    pub output_tokens: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub prompt_tokens: u64,
    pub output_tokens: u64,
    pub prefix_queries: u64,
    pub prefix_hits: u64,
    pub finished: u64,
    pub queue_time: Histogram,
    pub prefill_time: Histogram,
    pub ttft: Histogram,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Status {
    pub running: usize,
    pub waiting: usize,
    pub kv_usage: f64,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueueFull;

impl Batcher {
    pub fn new(settings: &Simulator) -> Self {
        Self {
            settings: settings.clone(),
            cache: KvCache::new((settings.kv_tokens / BLOCK) as usize),
            waiting: BTreeMap::new(),
            running: Vec::new(),
            short_of_memory: false,
            next_id: 0,
            totals: Totals::default(),
            step_end: Duration::ZERO,
        }
    }

    /// The most tokens, prompt and reply together, that can ever run.
    pub fn context_length(settings: &Simulator) -> u32 {
        (settings.kv_tokens / BLOCK * BLOCK).min(MAX_CONTEXT)
    }

    pub fn status(&self) -> Status {
        let (running, waiting) = (self.running.len(), self.waiting.len());
        Status { running, waiting, kv_usage: self.cache.usage(), totals: self.totals }
    }

    /// The prompt and at least one token of output must fit the context length.
    pub fn submit(&mut self, now: Duration, mut prompt: Tokens, output_tokens: u32) -> Result<JobId, QueueFull> {
        // Requests that the next step will start do not count as queued.
        let free_slots = if self.short_of_memory { 0 } else { self.settings.slots as usize - self.running.len() };
        if self.settings.max_queue.is_some_and(|limit| self.waiting.len() >= limit as usize + free_slots) {
            return Err(QueueFull);
        }
        let prompt_tokens = prompt.count();
        // The reply is cached as well, which is what makes a conversation's next turn cheap.
        (0..output_tokens).for_each(|index| prompt.push_text(reply_token(index)));
        let blocks = if self.settings.prefix_cache { prompt.into_blocks() } else { Vec::new() };
        self.next_id += 1;
        self.waiting.insert(self.next_id, Job { arrived: now, prompt_tokens, output_tokens, blocks });
        Ok(self.next_id)
    }

    pub fn cancel(&mut self, id: JobId) {
        if self.waiting.remove(&id).is_some() {
            self.short_of_memory &= !self.waiting.is_empty();
        } else if let Some(index) = self.running.iter().position(|running| running.id == id) {
            let running = self.running.remove(index);
            self.cache.release(&running.lease, &running.job.blocks);
        }
    }

    /// When the next step can begin, if there is any work and the last one ended at `last_end`.
    pub fn next_start(&self, last_end: Duration) -> Option<Duration> {
        let first_arrival = || self.waiting.first_key_value().map(|(_, job)| job.arrived.max(last_end));
        if self.running.is_empty() { first_arrival() } else { Some(last_end) }
    }

    /// Forms the batch from what had arrived by `start`, and gives the time that its step takes.
    pub fn begin_step(&mut self, start: Duration) -> Duration {
        let mut budget = PREFILL_CHUNK;
        let mut index = 0;
        while index < self.running.len() || (budget > 0 && self.admit(start)) {
            let running = &mut self.running[index];
            running.chunk = (running.job.prompt_tokens - running.prefilled).min(budget);
            budget -= running.chunk;
            index += 1;
        }
        let Simulator { step_time, batch_cost, prefill_rate, .. } = self.settings;
        let prefill = Duration::try_from_secs_f64(f64::from(PREFILL_CHUNK - budget) / prefill_rate);
        let others = self.running.len().saturating_sub(1) as u32;
        let work =
            (step_time + batch_cost * others).saturating_add(prefill.unwrap_or(MAX_STEP_TIME)).min(MAX_STEP_TIME);
        self.step_end = start + work;
        work
    }

    /// Starts the head of the queue, if it can start. Its reply's memory is reserved now, so none is ever preempted.
    fn admit(&mut self, start: Duration) -> bool {
        let has_slot = self.running.len() < self.settings.slots as usize;
        let Some(head) = self.waiting.first_entry().filter(|head| has_slot && head.get().arrived <= start) else {
            return false;
        };
        let job = head.get();
        // The last token of a prompt is always computed, since the first of the reply comes from it.
        let reusable = job.blocks_of(job.prompt_tokens.saturating_sub(1));
        let lease = self.cache.lease(reusable, (job.prompt_tokens + job.output_tokens).div_ceil(BLOCK) as usize);
        self.short_of_memory = lease.is_none();
        let Some(lease) = lease else { return false };
        let (id, job) = head.remove_entry();
        let cached_tokens = lease.shared as u32 * BLOCK;
        if self.settings.prefix_cache {
            self.totals.prefix_queries += u64::from(job.prompt_tokens);
            self.totals.prefix_hits += u64::from(cached_tokens);
        }
        let progress = Progress { cached_tokens, output_tokens: 0 };
        self.totals.queue_time.observe(start - job.arrived);
        self.running.push(Running { id, job, admitted: start, lease, progress, prefilled: cached_tokens, chunk: 0 });
        true
    }

    /// Ends the step, and reports each request that it gave a token.
    pub fn end_step(&mut self, mut report: impl FnMut(JobId, Progress)) {
        self.running.retain_mut(|Running { id, job, admitted, lease, progress, prefilled, chunk }| {
            *prefilled += *chunk;
            if *prefilled == job.prompt_tokens {
                progress.output_tokens += 1;
                self.totals.output_tokens += 1;
                if progress.output_tokens == 1 {
                    self.totals.prompt_tokens += u64::from(*prefilled);
                    self.totals.prefill_time.observe(self.step_end.saturating_sub(*admitted));
                    self.totals.ttft.observe(self.step_end.saturating_sub(job.arrived));
                }
                report(*id, *progress);
            }
            self.cache.publish(lease, job.blocks_of(*prefilled + progress.output_tokens));
            let finished = progress.output_tokens >= job.output_tokens;
            if finished {
                self.cache.release(lease, &job.blocks);
                self.totals.finished += 1;
            }
            !finished
        });
    }
}

impl Job {
    /// The full blocks within its first `tokens`.
    fn blocks_of(&self, tokens: u32) -> &[u64] {
        &self.blocks[..self.blocks.len().min((tokens / BLOCK) as usize)]
    }
}
