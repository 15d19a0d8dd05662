//! Works out one figure from the records that it is shown.

use crate::measure::figure::counted;
use crate::measure::{Distribution, Elapsed, Moment, Record, Totals, nearest_rank};
use crate::plan::{Condition, Measure, Operand, RequestMetric, Statistic, Total, Unit};
use crate::query::scope::{Estimate, Gap, Reading};
use crate::verdict::logic;

pub struct Meter<'a> {
    measure: &'a Measure,
    totals: Totals,
    /// The requests that gave a value, or that met the condition.
    counted: u64,
    pub values: Option<Distribution>,
}

impl<'a> Meter<'a> {
    /// `None` for a measure that is no figure of a group of records.
    pub fn new(measure: &'a Measure) -> Option<Self> {
        let values = match measure {
            Measure::Statistic(metric, _) => Some(Distribution::of(*metric)),
            Measure::Total(_) | Measure::Attainment(_) | Measure::Goodput(_) => None,
            _ => return None,
        };
        Some(Self { measure, totals: Totals::default(), counted: 0, values })
    }

    /// Returns whether the record gave a value or met the condition.
    pub fn observe(&mut self, record: &Record, stage_end: Moment) -> bool {
        self.totals.observe(record, stage_end);
        let counts = match (&mut self.values, self.measure) {
            (Some(values), _) => {
                let before = values.count();
                values.observe(record);
                values.count() > before
            }
            (_, Measure::Attainment(condition) | Measure::Goodput(condition)) => meets(record, condition, 1.0),
            _ => record.succeeded(),
        };
        self.counted += u64::from(counts);
        counts
    }

    pub fn read(&self, elapsed: Elapsed) -> Reading {
        let requests = self.totals.requests;
        let absent = |reason: &str| Gap::Absent(reason.to_owned());
        let of_all = |value: f64| Estimate::exact(value, Some(requests));
        match (self.measure, &self.values) {
            (Measure::Total(Total::Requests), _) => Ok(of_all(requests as f64)),
            _ if requests == 0 => Err(absent("there were no such requests")),
            (&Measure::Statistic(metric, statistic), Some(values)) => {
                self.statistic(values, statistic).ok_or_else(|| absent(self.why_no(metric)))
            }
            (&Measure::Total(total), _) => self.totals.get(total, elapsed).map(of_all).ok_or_else(|| {
                absent(match total {
                    Total::OfferedRate => "the requests were all due at once",
                    _ if self.totals.successes == 0 => "no request succeeded",
                    Total::SteadyThroughput => "no reply came before the stage's end",
                    _ => "the replies had no such tokens",
                })
            }),
            (Measure::Attainment(_), _) => Ok(of_all(self.counted as f64 / requests as f64)),
            _ => Ok(of_all(self.counted as f64 / elapsed.busy_s)),
        }
    }

    fn statistic(&self, values: &Distribution, statistic: Statistic) -> Option<Estimate> {
        let mut estimate = Estimate::exact(values.statistic(statistic)?, Some(self.counted));
        if let Statistic::Percentile(percent) = statistic {
            estimate.least = values.at_rank(nearest_rank(percent, values.count()))?.0;
            estimate.warning = too_few(percent, values.count()).map(|needed| {
                let noun = if values.metric() == RequestMetric::Itl { "gap" } else { "request" };
                format!(
                    "p{percent} of only {} is just the most extreme of them; it needs {needed}",
                    counted(values.count(), noun)
                )
            });
        }
        Some(estimate)
    }

    fn why_no(&self, metric: RequestMetric) -> &'static str {
        use RequestMetric::*;
        match metric {
            Lag => "no request was sent",
            SlotWait => "the stage has no `max_in_flight`",
            _ if self.totals.successes == 0 => "no request succeeded",
            Ttft => "the replies were not streamed",
            AnswerTtft => "no streamed reply had more than reasoning",
            Tpot | Itl | MaxItl => "no streamed reply had more than one token",
            CachedTokens => "the server did not report cached tokens",
            _ => "the replies had no such tokens",
        }
    }
}

/// How many values a percentile needs, if that is more than `count`.
pub fn too_few(percent: f64, count: u64) -> Option<u64> {
    let needed = (100.0 / percent.min(100.0 - percent) - 1e-6).ceil();
    (needed.is_finite() && (count as f64) < needed).then_some(needed as u64)
}

/// Whether a request succeeded and met a condition, were its timings `slowdown` times as long.
pub fn meets(record: &Record, condition: &Condition, slowdown: f64) -> bool {
    let value = |operand: &Operand| match operand.measure {
        Measure::OfRequest(metric) => {
            Some(record.value(metric)? * if metric.unit() == Unit::Ms { slowdown } else { 1.0 })
        }
        _ => None,
    };
    // A reply of one token, or of one event, has no pace that could be too slow.
    let has_no_pace = |operand: &Operand| match operand.measure {
        Measure::OfRequest(RequestMetric::Tpot) => record.output_tokens == Some(1),
        Measure::OfRequest(RequestMetric::Itl | RequestMetric::MaxItl) => {
            record.output_tokens == Some(1) || (record.first_token.is_some() && record.first_token == record.last_token)
        }
        _ => false,
    };
    record.succeeded()
        && logic::holds(condition, |test| match test.operands().map(value).collect::<Option<Vec<f64>>>() {
            Some(values) => Some(test.margin(&values)).is_some_and(|it| it.is_finite() && test.is_met_by(it)),
            None => {
                let values: Option<Vec<f64>> =
                    test.operands().map(|it| value(it).or(has_no_pace(it).then_some(0.0))).collect();
                values.is_some_and(|values| test.operands().all(has_no_pace) || test.holds(&values))
            }
        })
}
