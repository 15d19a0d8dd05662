//! Holding a request's lengths against a dataset's `max_*_tokens`.

use super::generator::Lengths;
use super::length::MOST_TOKENS;
use crate::plan::RowLimits;

/// Why a row of these lengths is dropped, if it is.
pub fn excess(limits: RowLimits, lengths: Lengths) -> Option<&'static str> {
    let checks = [
        (lengths.input, limits.max_input_tokens, "over `max_input_tokens`"),
        (lengths.output, limits.max_output_tokens, "over `max_output_tokens`"),
        (lengths.input.saturating_add(lengths.output), limits.max_total_tokens, "over `max_total_tokens`"),
        (lengths.input.max(lengths.output), Some(MOST_TOKENS), "over ten million tokens"),
    ];
    checks.into_iter().find(|(tokens, limit, _)| limit.is_some_and(|limit| *tokens > limit)).map(|check| check.2)
}

/// The longest reply that the limits leave for a prompt of `input` tokens, and at least 1.
pub fn room_for_output(limits: RowLimits, input: u32) -> u32 {
    let by_total = limits.max_total_tokens.map(|total| total.saturating_sub(input));
    by_total.into_iter().chain(limits.max_output_tokens).min().unwrap_or(u32::MAX).max(1)
}
