//! Some of a run's time on one target, cut into equal parts, with the token counts of each part's requests.

use std::time::Duration;

use crate::measure::Moment;
use crate::query::{Delivery, Listener, Request, Scope, Selection};

pub type Period = (Moment, Moment);

/// Enough to see how much a figure varies.
const MOST_PARTS: u32 = 8;
/// Servers are scraped each second.
const SHORTEST_PART: Duration = Duration::from_secs(1);

pub struct Slice {
    pub selection: Selection,
    pub whole: Part,
    pub parts: Vec<Part>,
}

#[derive(Default)]
pub struct Part {
    pub periods: Vec<Period>,
    pub input_tokens: Ratio,
    pub output_tokens: Ratio,
    pub cached_share: Ratio,
}

#[derive(Clone, Copy, Default)]
pub struct Ratio {
    sum: f64,
    of: f64,
}

impl Ratio {
    pub fn add(&mut self, amount: Option<impl Into<f64>>, of: f64) {
        if let Some(amount) = amount {
            self.sum += amount.into();
            self.of += of;
        }
    }

    pub fn value(self) -> Option<f64> {
        (self.of > 0.0).then(|| self.sum / self.of)
    }
}

impl Slice {
    pub fn new(scope: &Scope, delivery: &Delivery) -> Self {
        let selection = Selection::new(scope, delivery);
        let periods = selection.spans().flat_map(|span| delivery.scrape_ranges(span)).collect();
        Self::over(selection, periods)
    }

    pub fn within(&self, window: Period) -> Self {
        self.cut(|period| [(period.0.max(window.0), period.1.min(window.1))])
    }

    pub fn outside(&self, window: Period) -> Self {
        self.cut(|period| [(period.0, period.1.min(window.0)), (period.0.max(window.1), period.1)])
    }

    /// The part in which a request came due.
    pub fn part_of(&self, due: Moment) -> Option<usize> {
        self.parts.iter().position(|part| part.periods.iter().any(|&(start, end)| (start..end).contains(&due)))
    }

    fn cut<const N: usize>(&self, pieces: impl Fn(Period) -> [Period; N]) -> Self {
        Self::over(self.selection.clone(), self.whole.periods.iter().copied().flat_map(pieces).collect())
    }

    fn over(selection: Selection, mut periods: Vec<Period>) -> Self {
        periods.retain(|(start, end)| start < end);
        let whole = Part { periods, ..Part::default() };
        let count = (whole.length().div_duration_f64(SHORTEST_PART) as u32).clamp(1, MOST_PARTS);
        let part_length = Duration::from_micros((whole.length().as_micros() as u64).div_ceil(count.into()));
        let (mut parts, mut current) = (Vec::new(), Part::default());
        for &(mut start, end) in &whole.periods {
            while start < end {
                let until = end.min(start + (part_length - current.length()));
                current.periods.push((start, until));
                if current.length() >= part_length {
                    parts.push(std::mem::take(&mut current));
                }
                start = until;
            }
        }
        parts.extend((!current.periods.is_empty()).then_some(current));
        Self { selection, whole, parts }
    }
}

impl Part {
    pub fn length(&self) -> Duration {
        self.periods.iter().map(|&(start, end)| end - start).sum()
    }

    /// From its first moment to its last.
    pub fn extent(&self) -> Option<Period> {
        Some((self.periods.first()?.0, self.periods.last()?.1))
    }
}

impl Listener for Slice {
    fn first_pass(&mut self, Request { record, .. }: &Request, span: usize, delivery: &Delivery) {
        let is_ours = record.succeeded() && self.selection.takes(record, span, delivery);
        let Some(index) = is_ours.then(|| self.part_of(record.due)).flatten() else { return };
        for part in [&mut self.whole, &mut self.parts[index]] {
            part.input_tokens.add(record.input_tokens, 1.0);
            part.output_tokens.add(record.output_tokens, 1.0);
            part.cached_share.add(record.cached_tokens, record.input_tokens.unwrap_or(0).into());
        }
    }
}
