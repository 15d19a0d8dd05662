//! Checks a request's lengths against a dataset's `max_*_tokens`.

use crate::plan::RowLimits;
use crate::workload::generator::Lengths;
use crate::workload::length::MAX_TOKENS;

/// The error is the reason to drop a row of these lengths.
pub fn check(limits: RowLimits, Lengths { input, output }: Lengths) -> Result<(), &'static str> {
    let within = |tokens: u32, limit: Option<u32>, reason| match limit {
        Some(limit) if tokens > limit => Err(reason),
        _ => Ok(()),
    };
    within(input, limits.max_input_tokens, "over `max_input_tokens`")?;
    within(output, limits.max_output_tokens, "over `max_output_tokens`")?;
    within(input.saturating_add(output), limits.max_total_tokens, "over `max_total_tokens`")?;
    within(input.max(output), Some(MAX_TOKENS), "over ten million tokens")
}

/// The longest reply that the limits allow after a prompt of `input` tokens, and at least 1.
pub fn max_output(limits: RowLimits, input: u32) -> u32 {
    let by_total = limits.max_total_tokens.map(|total| total.saturating_sub(input));
    by_total.into_iter().chain(limits.max_output_tokens).min().unwrap_or(u32::MAX).max(1)
}
