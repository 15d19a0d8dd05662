//! Keeps a server that never stops from using up the client's memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::Value;

use crate::measure::{ErrorKind, Failure};
use crate::workload::Prompt;

/// A token may come in several events, and a server may round a small cap up.
const EVENTS_PER_TOKEN: u64 = 4;
const SPARE_EVENTS: u64 = 16_384;
/// Some servers do not count reasoning towards the cap.
const REASONING_EVENTS: u64 = 262_144;
/// The cap of a request that has none.
const UNCAPPED_TOKENS: u64 = 1_000_000;
const CHOICE_FIELDS: [&str; 5] = ["n", "best_of", "num_return_sequences", "beam_width", "sampling_param_n"];

/// What a target's requests say about the length of their replies, whatever `body` or a template has changed.
#[derive(Clone, Copy, Default)]
pub struct ReplyCap {
    /// A cap that holds whatever length the prompt asks for.
    fixed_tokens: u64,
    choices: u64,
}

impl ReplyCap {
    /// The two requests are for one prompt, with different output lengths.
    pub fn of(request: &[u8], longer_request: &[u8]) -> Self {
        let mut numbers = Vec::new();
        let fields: Value = serde_json::from_slice(request).unwrap_or_default();
        collect_numbers("", &fields, &mut numbers);
        // A cap of -1 means no cap.
        let tokens = |cap: f64| if cap < 1.0 { UNCAPPED_TOKENS } else { cap as u64 };
        let largest_cap = numbers.iter().filter(|(name, _)| is_cap(name)).map(|(_, cap)| tokens(*cap)).max();
        let choices = numbers.iter().filter(|(name, _)| CHOICE_FIELDS.contains(name)).map(|(_, count)| *count as u64);
        let follows_prompt = request != longer_request;
        Self {
            fixed_tokens: largest_cap.unwrap_or(if follows_prompt { 0 } else { UNCAPPED_TOKENS }),
            choices: choices.fold(1, u64::max),
        }
    }

    /// A recorded body may ask for several choices, and may have no cap.
    pub fn for_prompt(self, prompt: &Prompt, choices: u32) -> Self {
        let is_uncapped = prompt.recorded.is_some() && prompt.output_tokens == 0;
        let fixed_tokens = if is_uncapped { UNCAPPED_TOKENS } else { self.fixed_tokens };
        Self { fixed_tokens, choices: self.choices.max(choices.into()) }
    }

    pub fn allowance(self, output_tokens: u32) -> EventAllowance {
        let tokens = self.fixed_tokens.max(output_tokens.into());
        let answer = tokens.saturating_mul(EVENTS_PER_TOKEN).saturating_add(SPARE_EVENTS);
        let for_all_choices = |events: u64| u32::try_from(events.saturating_mul(self.choices)).unwrap_or(u32::MAX);
        EventAllowance {
            answer: for_all_choices(answer),
            reasoning: for_all_choices(answer.saturating_add(REASONING_EVENTS)),
        }
    }
}

fn is_cap(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let bounds_tokens = (name.contains("max") || name.contains("min")) && name.contains("tokens");
    bounds_tokens || ["num_predict", "n_predict", "max_length", "budget_tokens"].contains(&name.as_str())
}

fn collect_numbers<'a>(name: &'a str, value: &'a Value, numbers: &mut Vec<(&'a str, f64)>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| collect_numbers(name, value, numbers)),
        // A variable in `body` is sent as a string.
        Value::String(text) => numbers.extend(text.parse().ok().map(|number| (name, number))),
        _ => numbers.extend(value.as_f64().map(|number| (name, number))),
    }
}

/// How many more events with output a reply may have.
pub struct EventAllowance {
    answer: u32,
    reasoning: u32,
}

impl EventAllowance {
    pub fn spend(&mut self, is_answer: bool) -> Result<(), Failure> {
        let left = if is_answer { &mut self.answer } else { &mut self.reasoning };
        *left = left.checked_sub(1).ok_or_else(past_the_cap)?;
        Ok(())
    }
}

#[cold]
fn past_the_cap() -> Failure {
    Failure::new(ErrorKind::BadResponse, "the reply ran far past its token cap, so it was stopped")
}

const SHARED_BUFFER_BYTES: usize = 512 << 20;
/// A reply holds this much without a reservation, and reserves more in steps of this size.
pub const BUFFER_STEP: usize = 64 << 10;

/// The memory that all replies of one target may hold together.
#[derive(Clone)]
pub struct SharedBuffer {
    free_bytes: Arc<AtomicUsize>,
}

impl Default for SharedBuffer {
    fn default() -> Self {
        Self::of_size(SHARED_BUFFER_BYTES)
    }
}

impl SharedBuffer {
    pub fn of_size(bytes: usize) -> Self {
        Self { free_bytes: Arc::new(bytes.into()) }
    }

    pub fn reservation(&self) -> Reservation {
        Reservation { bytes: 0, buffer: self.clone() }
    }
}

/// One reply's part of the shared buffer. It is given back when the reply ends.
pub struct Reservation {
    bytes: usize,
    buffer: SharedBuffer,
}

impl Reservation {
    pub fn cover(&mut self, held_bytes: usize) -> Result<(), Failure> {
        let needed = held_bytes.saturating_sub(1) / BUFFER_STEP * BUFFER_STEP;
        if needed == self.bytes { Ok(()) } else { self.resize(needed) }
    }

    /// The limit is benchrun's own, so reaching it is a `client` error and not the server's failure.
    #[cold]
    fn resize(&mut self, bytes: usize) -> Result<(), Failure> {
        let exchange = |free: usize| (free + self.bytes).checked_sub(bytes);
        self.buffer.free_bytes.try_update(Relaxed, Relaxed, exchange).map_err(|_| {
            let limit = SHARED_BUFFER_BYTES >> 20;
            Failure::new(ErrorKind::Client, format!("the replies in flight fill benchrun's buffer of {limit} MiB"))
        })?;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.buffer.free_bytes.fetch_add(self.bytes, Relaxed);
        }
    }
}
