//! `cache_hit_rate` and `cache_efficiency`, which are ratios of two sums of tokens, with their ranges.

use crate::measure::{CacheShare, CacheUse, CountedBy, next_prefix_length};
use crate::plan::{Range, RequestMetric, Total};
use crate::query::estimate::{Estimate, Missing, Reading};
use crate::query::reason::Reason;
use crate::query::request::{Outcome, Request};

pub struct CacheMeter {
    total: Total,
    measured: CacheShare,
    /// With each denominator at its greatest, and at its least.
    bounds: [CacheShare; 2],
    has_estimates: bool,
    has_unknown: bool,
}

impl CacheMeter {
    pub fn new(total: Total) -> Self {
        Self {
            total,
            measured: CacheShare::default(),
            bounds: Default::default(),
            has_estimates: false,
            has_unknown: false,
        }
    }

    pub fn observe(&mut self, request: &Request) {
        let record = request.record;
        if request.outcome == Outcome::Unknown {
            self.has_unknown = true;
            let unknown = CacheUse { cached: None, tokens: record.asked_input_tokens.unwrap_or(0).into() };
            self.bounds.iter_mut().for_each(|bound| bound.add(unknown));
        }
        // Only a success has a sample.
        let Some((used, input)) = record.cache_use(self.total).zip(request.sample(RequestMetric::InputTokens)) else {
            return;
        };
        self.measured.add(used);
        let tokens = used.tokens as u32;
        let is_estimated = record.input_counted_by == Some(CountedBy::Estimate);
        self.has_estimates |= is_estimated;
        let most = if self.total == Total::CacheEfficiency { next_prefix_length(tokens) } else { tokens };
        // A share of an estimated prompt is as uncertain as the whole.
        let scaled = |tokens: u32, by: u64| (u64::from(tokens) * by / input.value.unwrap_or(1).max(1)) as u32;
        let limits = if is_estimated { [scaled(most, input.high), scaled(tokens, input.low)] } else { [most, tokens] };
        self.bounds.iter_mut().zip(limits).for_each(|(bound, tokens)| bound.add(record.cached_among(tokens)));
    }

    pub fn read(&self, successes: u64) -> Reading {
        let Some(value) = self.measured.value() else {
            return Err(Missing::Absent(match self.measured.tokens {
                _ if self.has_unknown => return Ok(Estimate::unknown(Range::ZERO_TO_ONE, Reason::ClientDelay)),
                _ if successes == 0 => "no request succeeded".into(),
                0 => "no prompt began like an earlier one that had been answered".into(),
                _ => "the server did not report cached tokens".into(),
            }));
        };
        let [greatest, least] = self.bounds;
        let low = greatest.cached as f64 / greatest.tokens.max(1) as f64;
        let high = (least.cached + least.unreported) as f64 / least.tokens.max(1) as f64;
        let reason = match self.measured.unreported {
            1.. => Reason::NotReported(RequestMetric::CachedTokens),
            0 if self.has_unknown => Reason::ClientDelay,
            0 if self.has_estimates => Reason::EstimatedTokens,
            0 => Reason::PrefixRounding,
        };
        let mut estimate = Estimate::exact(value, Some(successes));
        estimate.widen(Range::new(low.min(value), high.max(value)), reason);
        Ok(estimate)
    }
}
