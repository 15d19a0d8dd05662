//! When a reply is too short, or a prompt was truncated, to stand for the length that was asked.

const LEAST_SHARE: f64 = 0.7;
/// Tokenizers differ, so a prompt must also lack this many tokens.
const FEWEST_CUT_TOKENS: f64 = 500.0;

pub fn is_short(asked: f64, found: f64) -> bool {
    found < LEAST_SHARE * asked
}

pub fn is_cut(asked: f64, found: f64) -> bool {
    is_short(asked, found) && asked - found > FEWEST_CUT_TOKENS
}

/// The requests of a stage whose length fell short.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lengths {
    pub short: u64,
    /// All the successes that they are among.
    pub of: u64,
    /// Both are totals over the short ones.
    pub asked_tokens: u64,
    pub found_tokens: u64,
}

impl Lengths {
    pub(super) fn add(&mut self, asked: u32, found: u32) {
        self.short += 1;
        self.asked_tokens += u64::from(asked);
        self.found_tokens += u64::from(found);
    }

    /// For a summary, which has only the mean length of all its requests.
    pub(super) fn of_means(requests: u64, asked: f64, found: f64) -> Self {
        let total = |mean: f64| (mean * requests as f64) as u64;
        Self { short: requests, of: requests, asked_tokens: total(asked), found_tokens: total(found) }
    }
}
