//! What a request adds to `cache_hit_rate` and `cache_efficiency`.

use super::Record;
use crate::plan::Total;

/// The lengths at which prompts are compared. A shared prefix may be as long as the next, less one token.
pub fn next_prefix_length(tokens: u32) -> u32 {
    tokens.saturating_add((tokens / 100).max(16))
}

/// A server that reports more cached tokens than input tokens has left them out of its count.
pub fn whole_prompt(input: u32, cached: Option<u32>) -> u32 {
    input.saturating_add(cached.filter(|cached| *cached > input).unwrap_or(0))
}

/// Of `tokens` that could have been cached, `cached` were. That is `None` if the server did not say.
#[derive(Clone, Copy)]
pub struct CacheUse {
    pub cached: Option<u64>,
    pub tokens: u64,
}

impl Record {
    /// `None` for a total that is not about the cache, and for a request that adds nothing to it.
    pub fn cache_use(&self, total: Total) -> Option<CacheUse> {
        match total {
            Total::CacheHitRate => Some(self.cached_among(whole_prompt(self.input_tokens?, self.cached_tokens))),
            Total::CacheEfficiency => Some(self.cached_among(self.cacheable_tokens?)),
            _ => None,
        }
    }

    /// A server may also cache replies and other clients' prompts, and that must not make up for a miss elsewhere.
    pub fn cached_among(&self, tokens: u32) -> CacheUse {
        CacheUse { cached: self.cached_tokens.map(|cached| cached.min(tokens).into()), tokens: tokens.into() }
    }
}

/// The sum of requests' `CacheUse`.
#[derive(Clone, Copy, Debug, Default)]
pub struct CacheShare {
    pub cached: u64,
    pub tokens: u64,
    /// Those of `tokens` of which the server did not say whether they were cached.
    pub unreported: u64,
}

impl CacheShare {
    pub fn add(&mut self, CacheUse { cached, tokens }: CacheUse) {
        self.merge(Self { cached: cached.unwrap_or(0), tokens, unreported: if cached.is_none() { tokens } else { 0 } });
    }

    pub fn merge(&mut self, other: Self) {
        self.cached += other.cached;
        self.tokens += other.tokens;
        self.unreported += other.unreported;
    }

    /// Some servers leave out a count of 0, so an unreported request counts as a miss.
    pub fn value(self) -> Option<f64> {
        (self.unreported < self.tokens).then(|| self.cached as f64 / self.tokens as f64)
    }
}
