//! Turns a rate of output tokens into a figure for each GPU or a cost, with its range and its noise.

use crate::plan::{Conversion, Measure, Scenario};
use crate::query::estimate::{Estimate, Missing, Reading};

/// `None` for a measure that is not of the deployment.
pub fn conversion(measure: &Measure, plan: &Scenario, target: &str) -> Result<Option<Conversion>, Missing> {
    let Measure::Total(total) = measure else { return Ok(None) };
    let Some(key) = total.deployment_key() else { return Ok(None) };
    let lacks = || format!("`{}` needs `{key}`, and the target `{target}` had none when it ran", total.name());
    plan.deployment(target).conversion(*total).map(Some).ok_or_else(|| Missing::Unusable(lacks()))
}

/// A rate of zero gives a cost with no value, whose range is above every limit.
pub fn converted(rate: Reading, conversion: Option<Conversion>) -> Reading {
    Ok(conversion.into_iter().fold(rate?, Estimate::converted))
}
