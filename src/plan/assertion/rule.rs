//! What `assert`, `require` and `abort if` lines ask, with names bound and units checked.
//! Durations are milliseconds and shares run from 0 to 1.

use std::time::Duration;

use super::error_kind::ErrorKind;
use super::metric::{RequestMetric, Total, Unit};
use crate::plan::Formula;
use crate::syntax::Quote;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// As written after the keyword, on one line: `ttft.p99 < 500ms`, `every 10s: ttft.p95 < 1s`.
    pub text: String,
    pub quote: Quote,
    /// The stage or search that it stands in; `None` in a scenario.
    pub stage: Option<String>,
    /// The tenant that it stands in. Its operands already select it.
    pub tenant: Option<String>,
    /// The window of `assert every`.
    pub every: Option<Duration>,
    pub condition: Condition,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Compare(Box<Comparison>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    pub left: Quantity,
    pub relation: Relation,
    pub right: Quantity,
    /// Of both sides.
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
}

/// One side of a comparison: variable `xN` of the formula is operand N. A plain limit has no operands.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantity {
    pub formula: Formula,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    /// As written: `stage("peak").ttft.p99`.
    pub text: String,
    pub selector: Selector,
    pub measure: Measure,
}

/// The prefixes written on a metric. What is `None` is left to the place where the rule stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    pub baseline: bool,
    pub stage: Option<String>,
    pub target: Option<String>,
    pub tenant: Option<String>,
    pub model: Option<String>,
    pub dataset: Option<String>,
    /// From 1.
    pub turn: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    /// `ttft.p99`
    Statistic(RequestMetric, Statistic),
    /// A bare `ttft`: only inside `attainment` and `goodput`, whose conditions hold nothing else.
    OfRequest(RequestMetric),
    Total(Total),
    /// `errors("timeout")`. The total is `Errors` or `ErrorRate`.
    OfKind(Total, ErrorKind),
    Attainment(Condition),
    Goodput(Condition),
    Server {
        name: String,
        statistic: ServerStatistic,
    },
    Recovery {
        condition: Condition,
        window: Duration,
    },
    Capacity,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Mean,
    Min,
    Max,
    Sd,
    Count,
    /// Above 0 and at most 100; the median is 50.
    Percentile(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerStatistic {
    Gauge(Statistic),
    Increase,
    Rate,
}

impl Condition {
    /// Every comparison in it, but not those inside a measure such as `attainment`.
    pub fn comparisons(&self) -> Vec<&Comparison> {
        match self {
            Self::Compare(comparison) => vec![comparison],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::comparisons).collect(),
            Self::Not(inner) => inner.comparisons(),
        }
    }

    /// The operands of its own comparisons, without those inside a measure.
    pub fn outer_operands(&self) -> impl Iterator<Item = &Operand> {
        self.comparisons().into_iter().flat_map(Comparison::operands)
    }

    /// Without the text of its operands.
    fn normalized(&self) -> Self {
        match self {
            Self::All(parts) => Self::All(parts.iter().map(Self::normalized).collect()),
            Self::Any(parts) => Self::Any(parts.iter().map(Self::normalized).collect()),
            Self::Not(inner) => Self::Not(Box::new(inner.normalized())),
            Self::Compare(comparison) => {
                let mut bare = comparison.clone();
                for operand in bare.left.operands.iter_mut().chain(&mut bare.right.operands) {
                    operand.text.clear();
                    operand.measure = operand.measure.normalized();
                }
                Self::Compare(bare)
            }
        }
    }

    /// Every operand in it, those inside other measures too.
    pub fn operands(&self) -> Vec<&Operand> {
        let mut found = Vec::new();
        for operand in self.outer_operands() {
            found.push(operand);
            if let Measure::Attainment(inner) | Measure::Goodput(inner) | Measure::Recovery { condition: inner, .. } =
                &operand.measure
            {
                found.extend(inner.operands());
            }
        }
        found
    }
}

impl Operand {
    pub fn means_the_same(&self, other: &Self) -> bool {
        self.selector == other.selector && self.measure.means_the_same(&other.measure)
    }
}

impl Measure {
    /// Whether its sampling noise can be estimated from one run.
    pub fn has_interval(&self) -> bool {
        match self {
            Self::Statistic(_, Statistic::Percentile(percent)) => *percent < 100.0,
            Self::Statistic(_, Statistic::Mean) => true,
            _ => self.is_share() || self.is_completion_rate(),
        }
    }

    pub fn is_share(&self) -> bool {
        self.is_error_rate() || matches!(self, Self::Attainment(_))
    }

    pub fn is_error_rate(&self) -> bool {
        matches!(self, Self::Total(Total::ErrorRate) | Self::OfKind(Total::ErrorRate, _))
    }

    /// Whether it is a count or a share of failed requests.
    pub fn is_of_errors(&self) -> bool {
        matches!(self, Self::Total(Total::Errors | Total::ErrorRate) | Self::OfKind(..))
    }

    pub fn counts_error(&self, kind: ErrorKind) -> bool {
        match self {
            Self::OfKind(_, counted) => *counted == kind,
            _ => self.is_of_errors(),
        }
    }

    pub fn unit(&self) -> Unit {
        match self {
            Self::Statistic(_, Statistic::Count) | Self::Server { .. } | Self::Capacity => Unit::Number,
            Self::Statistic(metric, _) | Self::OfRequest(metric) => metric.unit(),
            Self::Total(total) | Self::OfKind(total, _) => total.unit(),
            Self::Attainment(_) => Unit::Share,
            Self::Goodput(_) => Unit::PerSecond,
            Self::Recovery { .. } => Unit::Ms,
        }
    }

    /// Whether both are the same figure, however their conditions are spaced.
    pub fn means_the_same(&self, other: &Self) -> bool {
        self.normalized() == other.normalized()
    }

    fn normalized(&self) -> Self {
        let mut bare = self.clone();
        if let Self::Attainment(inner) | Self::Goodput(inner) | Self::Recovery { condition: inner, .. } = &mut bare {
            *inner = inner.normalized();
        }
        bare
    }

    /// For a timing, a share of errors, a rate or a cost.
    pub fn is_better_when_lower(&self) -> bool {
        match self {
            Self::Statistic(metric, _) => *metric != RequestMetric::OutputSpeed,
            _ => self.is_of_errors() || *self == Self::Total(Total::CostPerMillionTokens),
        }
    }

    /// Whether it counts what ended well in each second, or follows from such a count.
    pub fn is_completion_rate(&self) -> bool {
        match self {
            Self::Total(total) if total.deployment_key().is_some() => true,
            Self::Total(total) => total.unit() == Unit::PerSecond && *total != Total::OfferedRate,
            _ => matches!(self, Self::Goodput(_)),
        }
    }
}

impl Statistic {
    pub fn name(self) -> String {
        match self {
            Self::Mean => "mean".into(),
            Self::Min => "min".into(),
            Self::Max => "max".into(),
            Self::Sd => "sd".into(),
            Self::Count => "count".into(),
            Self::Percentile(50.0) => "median".into(),
            Self::Percentile(percent) => format!("p{percent}"),
        }
    }
}

impl Rule {
    /// Whether both ask the same, however they are spaced and wherever they are written.
    pub fn means_the_same(&self, other: &Self) -> bool {
        (self.every, &self.stage, self.condition.normalized())
            == (other.every, &other.stage, other.condition.normalized())
    }
}

impl Comparison {
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.left.operands.iter().chain(&self.right.operands)
    }
}
