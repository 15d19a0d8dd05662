//! The settings of the simulated server: keys of a `backend = "sim"` target, and flags of `benchrun sim`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
