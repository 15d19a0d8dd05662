//! The settings of the simulated server: keys of a `backend = "sim"` target, and flags of `benchrun sim`.

use std::time::Duration;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Simulator {
    /// Requests that run at once; the rest queue.
    pub slots: u32,
    /// The queue's length past which requests are refused with status 503.
    pub max_queue: Option<u32>,
    /// Prompt tokens a second; cached tokens are free.
    pub prefill_rate: f64,
    /// One decode step of a batch of one.
    pub step_time: Duration,
    /// What each further request in the batch adds to a step.
    pub batch_cost: Duration,
    /// The size of the KV cache, which running requests and cached prefixes share.
    pub kv_tokens: u32,
    pub prefix_cache: bool,
    /// The shares of requests that get status 500, status 429, an error inside the stream, a cut and silence.
    pub fail_share: f64,
    pub reject_share: f64,
    pub error_event_share: f64,
    pub cut_share: f64,
    pub stall_share: f64,
    /// The whole server stands still for `freeze_for`, this long after its first request.
    pub freeze_at: Option<Duration>,
    pub freeze_for: Duration,
    pub fault_seed: u64,
}

impl Default for Simulator {
    fn default() -> Self {
        Self {
            slots: 64,
            max_queue: None,
            prefill_rate: 50_000.0,
            step_time: Duration::from_millis(5),
            batch_cost: Duration::from_micros(50),
            kv_tokens: 500_000,
            prefix_cache: true,
            fail_share: 0.0,
            reject_share: 0.0,
            error_event_share: 0.0,
            cut_share: 0.0,
            stall_share: 0.0,
            freeze_at: None,
            freeze_for: Duration::from_secs(1),
            fault_seed: 0,
        }
    }
}

impl Simulator {
    /// Refuses settings that no server could run with, naming them by their keys.
    pub fn check(&self) -> Result<(), String> {
        const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
        let shares = [self.fail_share, self.reject_share, self.error_event_share, self.cut_share, self.stall_share];
        let total: f64 = shares.iter().sum();
        let times = [self.step_time, self.batch_cost, self.freeze_for, self.freeze_at.unwrap_or_default()];
        if self.slots == 0 {
            Err("`slots` is 0; it must be at least 1".into())
        } else if self.kv_tokens < Self::BLOCK_TOKENS {
            Err(format!("`kv_tokens` is {}; it must be at least {}, one block", self.kv_tokens, Self::BLOCK_TOKENS))
        } else if self.prefill_rate.is_nan() || self.prefill_rate <= 0.0 {
            Err(format!("`prefill_rate` is {}; it must be above 0", self.prefill_rate))
        } else if !shares.iter().all(|share| *share >= 0.0) {
            Err("the share of a fault must be between 0% and 100%".into())
        } else if total > 1.0 + 1e-9 {
            let percent = (total * 1e6).round() / 1e4;
            Err(format!(
                "the shares of the faults add up to {percent}%; a request gets one at most, so 100% is the limit"
            ))
        } else if times.iter().any(|time| *time > LONGEST) {
            Err("`step_time`, `batch_cost`, `freeze_at` and `freeze_for` can be 30 days at most".into())
        } else {
            Ok(())
        }
    }

    /// The KV cache is given out, and prefixes are shared, in blocks of this many tokens.
    pub const BLOCK_TOKENS: u32 = 16;
}
