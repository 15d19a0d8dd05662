//! The work that a request asks for, and its reply, independent of any protocol.

use std::time::{Instant, SystemTime};

use crate::sim::tokens::{Tokens, reply_token};

/// The work that a request asks for.
pub struct Work {
    pub prompt: Tokens,
    /// At least 1. The simulated model never stops by itself.
    pub output_tokens: u32,
    pub stream: bool,
}

/// The part of a reply that has been generated so far.
pub struct Reply {
    pub(super) id: u64,
    pub(super) model: String,
    /// In seconds since 1970.
    pub(super) created: u64,
    pub(super) began: Instant,
    pub(super) prompt_tokens: u32,
    pub(super) wanted_tokens: u32,
    pub(super) text: String,
    pub cached_tokens: u32,
    pub output_tokens: u32,
}

impl Reply {
    pub fn new(id: u64, model: &str, work: &Work) -> Self {
        Self {
            id,
            model: model.to_owned(),
            created: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            began: Instant::now(),
            prompt_tokens: work.prompt.count(),
            wanted_tokens: work.output_tokens,
            text: String::new(),
            cached_tokens: 0,
            output_tokens: 0,
        }
    }

    pub fn add_token(&mut self) {
        self.text += reply_token(self.output_tokens);
        self.output_tokens += 1;
    }

    pub fn is_complete(&self) -> bool {
        self.output_tokens == self.wanted_tokens
    }

    /// The latest token, which needs no escaping in JSON.
    pub(super) fn delta(&self) -> &'static str {
        reply_token(self.output_tokens.saturating_sub(1))
    }

    pub(super) fn total_tokens(&self) -> u32 {
        self.prompt_tokens + self.output_tokens
    }
}
