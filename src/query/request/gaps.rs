//! The range of each gap between a reply's events, where a proxy held them back or benchrun read them late.

use super::sample::{Cause, Sample};

/// No model decodes this fast, so events that are closer than this arrived together.
const SAME_READ_MICROS: u32 = 100;
/// Speculative decoding sends a few events together. This many were held back on their way.
const HELD_BACK_EVENTS: usize = 8;

/// How many gaps benchrun's own delay may have changed in one direction, and by how many microseconds each.
#[derive(Clone, Copy, Default)]
pub struct Shift {
    pub gaps: usize,
    pub most: u64,
}

/// How many events arrived together with the first, itself included.
pub fn first_group(gaps: &[u32]) -> usize {
    1 + gaps.iter().take_while(|gap| **gap < SAME_READ_MICROS).count()
}

/// One sample for each gap, in no particular order. `first_wait` is from sending to the first event.
pub fn samples(gaps: &[u32], first_wait: u64, lengthened: Shift, shortened: Shift) -> Vec<Sample> {
    let mut samples: Vec<_> = gaps.iter().map(|&gap| Sample::exact(gap.into())).collect();
    widen_held_back(&mut samples, gaps, first_wait, shortened.gaps);
    if lengthened.gaps > 0 {
        // With k gaps changed, the true gap of any rank lies within k ranks of it, and within the largest change.
        samples.sort_unstable_by_key(|sample| sample.value);
        let sorted: Vec<u64> = samples.iter().map(|sample| sample.value.unwrap_or_default()).collect();
        for (rank, sample) in samples.iter_mut().enumerate() {
            let below = rank.checked_sub(lengthened.gaps).map_or(0, |rank| sorted[rank]);
            let above = sorted.get(rank + shortened.gaps).copied().unwrap_or(u64::MAX);
            let low = sorted[rank].saturating_sub(lengthened.most).max(below);
            *sample = sample.widened(low, (sorted[rank] + shortened.most).min(above), Cause::ClientDelay);
        }
    }
    samples
}

/// Each token that a parser held back divides some gap, or the wait `first_wait` before the first event.
pub fn add_held_tokens(samples: &mut Vec<Sample>, held_tokens: u64, first_wait: u64) {
    if held_tokens == 0 {
        return;
    }
    let Some(longest) = samples.iter().map(|sample| sample.high).max() else { return };
    for sample in samples.iter_mut() {
        *sample = sample.widened(sample.low / (held_tokens + 1), 0, Cause::Buffered);
    }
    let unseen_gap = Sample::at_most(longest.max(first_wait), Cause::Buffered);
    samples.extend((0..held_tokens).map(|_| unseen_gap));
}

/// The events of a group that was held back were made at any times during the wait before it.
fn widen_held_back(samples: &mut [Sample], gaps: &[u32], first_wait: u64, late_events: usize) {
    // Event `first` comes after the gap `first - 1`.
    let mut first = 0;
    while first <= gaps.len() {
        let events = first_group(&gaps[first..]);
        let is_large = events >= HELD_BACK_EVENTS || (events > 1 && 2 * events > gaps.len() + 1);
        if is_large && events > late_events + 1 {
            let wait = first.checked_sub(1).map_or(first_wait, |before| gaps[before].into());
            for sample in &mut samples[first..first + events - 1] {
                *sample = sample.widened(0, wait, Cause::Buffered);
            }
            if let Some(before) = first.checked_sub(1) {
                samples[before] = samples[before].widened(wait / events as u64, wait, Cause::Buffered);
            }
        }
        first += events;
    }
}
