//! The saved form of `assert`, `require` and `abort if` lines.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::mirror::{Saved, mirror};
use crate::{plan, syntax};

mirror!(struct Quote for syntax::Quote { file: String, line: usize, lines: String, start: usize, end: usize });

mirror!(struct Rule for plan::Rule {
    text: String,
    quote: Quote,
    stage: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    every: Option<Duration>,
    condition: Condition,
});

mirror!(enum Condition for plan::Condition {
    Compare(comparison: Box<Comparison>),
    All(parts: Vec<Condition>),
    Any(parts: Vec<Condition>),
    Not(inner: Box<Condition>),
});

mirror!(struct Comparison for plan::Comparison { left: Quantity, relation: Relation, right: Quantity, unit: Unit });

mirror!(enum Relation for plan::Relation { Less, AtMost, Greater, AtLeast, Equal });

mirror!(enum Unit for plan::Unit { Ms, Share, PerSecond, Number });

mirror!(struct Quantity for plan::Quantity { formula: Formula, operands: Vec<Operand> });

mirror!(struct Operand for plan::Operand { text: String, selector: Selector, measure: Measure });

mirror!(struct Selector for plan::Selector {
    baseline: bool,
    stage: Option<String>,
    target: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    model: Option<String>,
    dataset: Option<String>,
    turn: Option<u32>,
});

mirror!(enum Measure for plan::Measure {
    Statistic(metric: RequestMetric, statistic: Statistic),
    OfRequest(metric: RequestMetric),
    Total(total: Total),
    OfKind(total: Total, kind: ErrorKind),
    Attainment(condition: Condition),
    Goodput(condition: Condition),
    Server { name: String, statistic: ServerStatistic },
    Recovery { condition: Condition, window: Duration },
    Capacity,
});

mirror!(enum Statistic for plan::Statistic { Mean, Min, Max, Sd, Count, Percentile(percent: f64) });

mirror!(enum ServerStatistic for plan::ServerStatistic { Gauge(statistic: Statistic), Increase, Rate });

/// Declares a type that is saved as text, given how to print and how to read it.
macro_rules! text {
    ($name:ident, $print:expr, $read:expr) => {
        pub struct $name(plan::$name);

        impl Saved<plan::$name> for $name {
            fn save(value: plan::$name) -> Self {
                Self(value)
            }

            fn load(self) -> plan::$name {
                self.0
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(&$print(&self.0))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                $read(&*text).map(Self).ok_or_else(|| D::Error::custom(format!("cannot read `{text}`")))
            }
        }
    };
}

// A metric is saved under its name in the language, which never changes.
text!(RequestMetric, |metric: &plan::RequestMetric| metric.name(), plan::RequestMetric::named);
text!(Total, |total: &plan::Total| total.name(), plan::Total::named);
text!(ErrorKind, |kind: &plan::ErrorKind| kind.name(), plan::ErrorKind::named);
text!(Formula, plan::Formula::tree, |text: &str| plan::Formula::try_from(text.to_owned()).ok());
