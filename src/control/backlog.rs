//! Whether a server's backlog kept growing through a probe.

use crate::measure::figure::millis;
use crate::measure::{Distribution, Span};
use crate::plan::RequestMetric;
use crate::query::{Delivery, Listener, Request};

/// A server that gets 2% more than it can serve adds 20 ms to the wait in each second.
const LEAST_GROWTH: f64 = 0.02;

/// A smaller rise than this is no trend, however short the probe.
const JITTER_MS: f64 = 10.0;

/// Fewer requests than this in a quarter of a probe show no trend.
const FEWEST_IN_QUARTER: u64 = 3;

/// The TTFT and latency of the requests due in each quarter of a probe.
///
/// The number in flight would mislead: on a healthy server it grows for as long as a reply takes. The wait does not.
pub struct Backlog {
    ttft: [Distribution; 4],
    latency: [Distribution; 4],
}

impl Listener for Backlog {
    fn first_pass(&mut self, Request { record, .. }: &Request, span: usize, delivery: &Delivery) {
        let Span { start, end, .. } = *delivery.span(span);
        let quarter = (4.0 * (record.due - start).as_secs_f64() / (end - start).as_secs_f64()) as usize;
        if quarter < 4 {
            self.ttft[quarter].observe(record);
            self.latency[quarter].observe(record);
        }
    }
}

impl Backlog {
    pub fn new() -> Self {
        let quarters = |metric| std::array::from_fn(|_| Distribution::of(metric));
        Self { ttft: quarters(RequestMetric::Ttft), latency: quarters(RequestMetric::Latency) }
    }

    pub fn growth(&self, span: &Span) -> Option<String> {
        let quarter_ms = (span.end - span.start).as_secs_f64() * 1e3 / 4.0;
        let wait = if self.ttft.iter().any(|quarter| quarter.count() > 0) { &self.ttft } else { &self.latency };
        // A server with no queue slows all requests alike. The last quarter is then spared by the drain, and the
        // first is usable only if replies are short enough for the server to fill early in it.
        let fills_early = self.latency[0].percentile(10.0).is_some_and(|reply_ms| reply_ms < quarter_ms / 2.0);
        rise(&wait[1..], quarter_ms)
            .or_else(|| rise(&self.latency[..3], quarter_ms).filter(|_| fills_early && rise_lasts(&self.latency)))
    }
}

/// A stall that the server got over has left the last quarter as quick as the second.
fn rise_lasts(quarters: &[Distribution; 4]) -> bool {
    quarters[3].percentile(50.0) > quarters[1].percentile(50.0)
}

/// Says so if the median rose from each quarter to the next, and by more in all than chance would have it.
fn rise(quarters: &[Distribution], quarter_ms: f64) -> Option<String> {
    let median_and_error = |quarter: &Distribution| {
        let spread = quarter.percentile(75.0)? - quarter.percentile(25.0)?;
        let error = 0.93 * spread / (quarter.count() as f64).sqrt();
        (quarter.count() >= FEWEST_IN_QUARTER).then_some((quarter.percentile(50.0)?, error))
    };
    let medians = quarters.iter().map(median_and_error).collect::<Option<Vec<_>>>()?;
    let (first, last) = (medians.first()?, medians.last()?);
    let is_steady = medians.windows(2).all(|pair| pair[1].0 - pair[0].0 > (LEAST_GROWTH * quarter_ms).max(JITTER_MS));
    (is_steady && last.0 - first.0 > 3.0 * first.1.hypot(last.1)).then(|| {
        let metric = quarters[0].metric().name();
        format!("the backlog kept growing: the median `{metric}` rose from {} to {}", millis(first.0), millis(last.0))
    })
}
