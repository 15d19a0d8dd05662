//! A continuous-batching server with chunked prefill, in virtual time.
//!
//! It shares no code with the simulator, and its cost for each step does not grow with the batch.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rand::RngExt;
use rand_distr::{Distribution, Exp1, StandardNormal};

use crate::plan::{Generator, Key};

/// Each step takes up to this much more or less than its usual time.
const JITTER: f64 = 0.1;
const PREFILL_CHUNK: u32 = 2048;
const STALL_MS: f64 = 2000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Server {
    pub slots: usize,
    pub step_ms: f64,
    /// What each running request adds to a step.
    pub batch_ms: f64,
    pub prefill_ms_per_token: f64,
    /// The median of each length, and the standard deviation of its logarithm.
    pub prompt: (f64, f64),
    pub reply: (f64, f64),
    /// The mean time between stalls of two seconds.
    pub stalls_every_ms: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub due_ms: f64,
    pub prompt_tokens: u32,
    pub reply_tokens: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Reply {
    pub first_ms: f64,
    pub last_ms: f64,
}

impl Server {
    /// Poisson arrivals with lognormal lengths. They are all that a scenario's seed fixes.
    pub fn requests(&self, seed: Key, per_second: f64, count: usize) -> Vec<Request> {
        let (mut generator, mut due_ms) = (seed.generator(), 0.0);
        let length = |(median, sigma): (f64, f64), generator: &mut Generator| {
            let normal: f64 = StandardNormal.sample(generator);
            ((median * (sigma * normal).exp()) as u32).clamp(2, 16_384)
        };
        let request = |_| {
            due_ms += 1e3 / per_second * Distribution::<f64>::sample(&Exp1, &mut generator);
            let prompt_tokens = length(self.prompt, &mut generator);
            Request { due_ms, prompt_tokens, reply_tokens: length(self.reply, &mut generator) }
        };
        (0..count).map(request).collect()
    }

    /// The requests that it ends in a second when it is never short of them.
    pub fn capacity(&self) -> f64 {
        let requests = self.requests(Key::new(0), f64::INFINITY, 40_000);
        let replies = self.serve(&requests, Key::new(0), 1.0);
        requests.len() as f64 / replies[replies.len() - 1].first_ms * 1e3
    }

    /// `machine` draws what differs between two runs of the same requests. Steps take `slowdown` times as long.
    pub fn serve(&self, requests: &[Request], machine: Key, slowdown: f64) -> Vec<Reply> {
        let mut generator = machine.generator();
        let until_stall = |generator: &mut Generator| {
            self.stalls_every_ms.map_or(f64::INFINITY, |mean| mean * Distribution::<f64>::sample(&Exp1, generator))
        };
        let (mut now, mut next_stall, mut step) = (0.0_f64, until_stall(&mut generator), 0_u64);
        let mut replies = vec![Reply::default(); requests.len()];
        // The requests that have a slot: with the prompt tokens that are left, or by the step that ends them.
        let (mut prefilling, mut decoding) = (VecDeque::<(usize, u32)>::new(), BinaryHeap::new());
        let mut admitted = 0;
        while admitted < requests.len() || !prefilling.is_empty() || !decoding.is_empty() {
            if prefilling.is_empty() && decoding.is_empty() {
                now = now.max(requests[admitted].due_ms);
            }
            while let Some(request) = requests.get(admitted)
                && request.due_ms <= now
                && prefilling.len() + decoding.len() < self.slots
            {
                prefilling.push_back((admitted, request.prompt_tokens));
                admitted += 1;
            }
            let mut prefilled = 0;
            for (_, left) in &mut prefilling {
                let chunk = (*left).min(PREFILL_CHUNK - prefilled);
                (*left, prefilled) = (*left - chunk, prefilled + chunk);
            }
            let usual_ms =
                self.step_ms + self.batch_ms * decoding.len() as f64 + self.prefill_ms_per_token * f64::from(prefilled);
            now += usual_ms * slowdown * (1.0 + JITTER * (2.0 * generator.random::<f64>() - 1.0));
            if now >= next_stall {
                now += STALL_MS;
                next_stall = now + until_stall(&mut generator);
            }
            step += 1;
            while let Some((index, _)) = prefilling.pop_front_if(|(_, left)| *left == 0) {
                replies[index].first_ms = now;
                decoding.push(Reverse((step + u64::from(requests[index].reply_tokens) - 1, index)));
            }
            while let Some(&Reverse((last_step, index))) = decoding.peek()
                && last_step == step
            {
                replies[index].last_ms = now;
                decoding.pop();
            }
        }
        replies
    }
}
