//! Judges one probe of a search: by its `require` lines, its errors, and whether its backlog kept growing.

use std::io;

use crate::measure::figure::{count, millis};
use crate::measure::{
    Distribution, ErrorKind, Evidence, Moment, Probe, ProbeOutcome, Record, Recording, Span, Waiting,
};
use crate::plan::{Measure, RequestMetric, Scenario, Search, SearchVariable, Total};
use crate::query::Case;
use crate::query::aggregate::{Listener, Recorded, Spans};
use crate::query::scope::Scope;
use crate::verdict::baseline::Earlier;
use crate::verdict::blame::examine;
use crate::verdict::checks::Conduct;
use crate::verdict::evaluate::Placed;
use crate::verdict::{Baseline, Verdict};

/// A server that gets 2% more than it can serve adds 20 ms to the wait in each second.
const LEAST_GROWTH: f64 = 0.02;

/// A smaller rise than this is no trend, however short the probe.
const JITTER_MS: f64 = 10.0;

/// Fewer requests than this in a quarter of a probe show no trend.
const FEWEST_IN_QUARTER: u64 = 3;

pub struct ProbeJudge {
    plan: Scenario,
    search: Search,
    load: f64,
    start: Moment,
    bounds_errors: bool,
    ended: u64,
    server_failed: bool,
    quickest_ttft_ms: Option<f64>,
    /// Why it was stopped early, unless its errors will tell.
    swamped: Option<String>,
}

impl ProbeJudge {
    pub fn new(plan: &Scenario, search: &Search, load: f64, start: Moment) -> Self {
        let mut operands = search.requirements.iter().flat_map(|rule| rule.condition.operands());
        Self {
            plan: plan.clone(),
            bounds_errors: operands.any(|it| matches!(it.measure, Measure::Total(Total::Errors | Total::ErrorRate))),
            search: search.clone(),
            load,
            start,
            ended: 0,
            server_failed: false,
            quickest_ttft_ms: None,
            swamped: None,
        }
    }

    pub fn observe(&mut self, record: &Record) {
        self.ended += 1;
        self.server_failed |=
            record.error.as_ref().is_some_and(|it| !matches!(it.kind, ErrorKind::Client | ErrorKind::Cancelled));
        self.quickest_ttft_ms =
            self.quickest_ttft_ms.into_iter().chain(record.value(RequestMetric::Ttft)).reduce(f64::min);
    }

    /// Called each second. When true, the engine stops sending and lets the probe drain.
    pub fn is_hopeless(&mut self, now: Moment, waiting: &[Waiting]) -> bool {
        if let (SearchVariable::Rate(_), Some(quickest)) = (self.search.knob, self.quickest_ttft_ms) {
            let is_stuck =
                |it: &&Waiting| it.first_token.is_none() && now.ms() - it.due.ms() > (10.0 * quickest).max(2e3);
            let (stuck, all) = (waiting.iter().filter(is_stuck).count() as u64, self.ended + waiting.len() as u64);
            if stuck >= 20 && stuck * 4 > all {
                let (stuck, all, after) = (count(stuck), count(all), millis(now.ms() - self.start.ms()));
                self.swamped = Some(format!(
                    "the backlog kept growing: after {after}, {stuck} of {all} requests were stuck in it"
                ));
            }
        }
        self.swamped.is_some() || (self.server_failed && !self.bounds_errors)
    }

    /// Called once the probe has drained and its records are in `evidence`.
    pub fn finish(self, span: &Span, evidence: &dyn Evidence) -> io::Result<Probe> {
        let recording = Recording { spans: vec![span.clone()], ..Recording::default() };
        let case = Case { plan: &self.plan, recording: &recording, evidence };
        let scope = Scope { probe: span.probe, ..Scope::new(&span.target, Some(&span.stage)) };
        let rules: Vec<_> = self.search.requirements.iter().map(|rule| Placed { rule, scope: scope.clone() }).collect();
        let baseline =
            Earlier::new(&self.plan, Baseline::Missing { reason: "`require` has no baseline", allowed: false });
        let (mut conduct, mut backlog) = (Conduct::new(case), Backlog::new());
        let examined =
            examine(&self.plan, &rules, [&Recorded::new(case, vec![&mut conduct, &mut backlog]), &baseline])?;

        let (mut bad, mut undecided, mut limited) = (Vec::new(), Vec::new(), conduct.client_faults(0));
        bad.extend(conduct.server_fault(0, &rules));
        let growth = backlog.growth(span).filter(|_| self.search.knob != SearchVariable::Concurrency).or(self.swamped);
        // A client that is behind sends in bursts, which is no fair test of the server's queue.
        bad.extend(growth.filter(|_| limited.is_empty()));
        for (placed, examined) in rules.iter().zip(examined) {
            let reasons = match examined.finding.verdict {
                Verdict::Pass => continue,
                Verdict::Inconclusive if examined.client_to_blame && !limited.is_empty() => &mut limited,
                Verdict::Inconclusive => &mut undecided,
                Verdict::Error | Verdict::Fail => &mut bad,
            };
            reasons.push(format!("`{}`: {}", placed.rule.text, examined.finding.detail));
        }
        if conduct.requests(0) == 0 {
            (bad, undecided) = (Vec::new(), vec!["no request came due".into()]);
        }
        undecided.extend(conduct.lost_records());
        let client_limited = bad.is_empty() && !limited.is_empty();
        let (outcome, reasons) = match (bad.is_empty(), [limited, undecided].concat()) {
            (false, _) => (ProbeOutcome::Bad, bad),
            (true, reasons) if reasons.is_empty() => (ProbeOutcome::Good, reasons),
            (true, reasons) => (ProbeOutcome::Inconclusive, reasons),
        };
        Ok(Probe {
            target: span.target.clone(),
            stage: span.stage.clone(),
            load: self.load,
            outcome,
            reasons,
            client_limited,
        })
    }
}

/// The TTFT and latency of the requests due in each quarter of a probe.
///
/// The number in flight would mislead: on a healthy server it grows for as long as a reply takes. The wait does not.
struct Backlog {
    ttft: [Distribution; 4],
    latency: [Distribution; 4],
}

impl Listener for Backlog {
    fn first(&mut self, record: &Record, span: usize, spans: &Spans) {
        let Span { start, end, .. } = spans.list[span];
        let quarter = (4.0 * (record.due - start).as_secs_f64() / (end - start).as_secs_f64()) as usize;
        if quarter < 4 {
            self.ttft[quarter].observe(record);
            self.latency[quarter].observe(record);
        }
    }
}

impl Backlog {
    fn new() -> Self {
        let quarters = |metric| std::array::from_fn(|_| Distribution::of(metric));
        Self { ttft: quarters(RequestMetric::Ttft), latency: quarters(RequestMetric::Latency) }
    }

    fn growth(&self, span: &Span) -> Option<String> {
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
