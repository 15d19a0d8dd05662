//! Whether one run can stand for another: as its baseline, or in a history's reference.

use crate::plan::{Scenario, SentLoad, request_difference};

/// Why `other` cannot be set against `first`, as the rest of a sentence about it.
/// `stage` is the last whose load counts; `None` is the last that is measured.
pub fn load_mismatch(other: SentLoad, first: SentLoad, stage: Option<&str>) -> Option<String> {
    let difference = || first.difference(other, stage).map(|it| format!("is of another workload: {it}"));
    target_mismatch(first.plan, other.plan).or_else(difference)
}

/// A lone target may have another name.
fn target_mismatch(ours: &Scenario, theirs: &Scenario) -> Option<String> {
    match (theirs.is_simulated(), ours.is_simulated()) {
        (true, false) => return Some("is simulated, and cannot be set against a real server".into()),
        (false, true) => return Some("is of a real server, and cannot be set against a simulated one".into()),
        _ => {}
    }
    let are_lone = ours.targets.len() == 1 && theirs.targets.len() == 1;
    ours.targets.iter().find_map(|target| match theirs.targets.iter().find(|it| are_lone || it.name == target.name) {
        Some(other) => request_difference(target, other).map(|it| format!("is of another workload: {it}")),
        None => Some(format!("has no target `{}`", target.name)),
    })
}
