//! As much of a load as other tools record, which is all that can be checked against a scenario.

use std::fmt;

use itertools::Itertools;

use crate::plan::{Load, Scenario, Stage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    Rate(f64),
    Concurrency(f64),
    AtOnce,
    Varying,
}

impl Pace {
    pub fn of(plan: &Scenario) -> Self {
        match lone_stage(plan).map(|stage| (&stage.load, stage.max_in_flight)) {
            Some((Load::Rate { curve, .. }, _)) if curve.formula.is_constant() => Self::Rate(curve.at(0.0)),
            Some((Load::Concurrency { curve }, _)) if curve.formula.is_constant() => {
                Self::Concurrency(curve.at(0.0).floor())
            }
            Some((Load::Burst, None)) => Self::AtOnce,
            Some((Load::Burst, Some(cap))) => Self::Concurrency(cap.into()),
            _ => Self::Varying,
        }
    }
}

impl fmt::Display for Pace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rate(rate) => write!(formatter, "`rate = {rate}`"),
            Self::Concurrency(users) => write!(formatter, "`concurrency = {users}`"),
            Self::AtOnce => formatter.write_str("`rate = inf`"),
            Self::Varying => formatter.write_str("a load that varies"),
        }
    }
}

/// The stage that a summary can stand for.
pub fn lone_stage(plan: &Scenario) -> Option<&Stage> {
    plan.stages.iter().filter(|stage| stage.is_measured()).exactly_one().ok()
}
