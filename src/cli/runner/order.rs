//! The order in which cases and their targets run. A model can take minutes to load, so within a matrix all that
//! needs one launched server runs together.

use std::ops::Range;

use itertools::Itertools;

use crate::plan::{Launch, Scenario};

/// Some targets of one case. Both are indexes.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub case: usize,
    pub targets: Range<usize>,
}

/// Each case's targets keep their order.
pub fn steps(cases: &[Scenario]) -> Vec<Step> {
    let numbered = cases.iter().enumerate().collect_vec();
    numbered.chunk_by(|(_, a), (_, b)| a.quote == b.quote && !a.case.is_empty()).flat_map(of_matrix).collect()
}

fn of_matrix(cases: &[(usize, &Scenario)]) -> Vec<Step> {
    // Each set of servers that run together, in order of first use.
    let mut servers: Vec<Vec<&Launch>> = Vec::new();
    let mut steps = Vec::new();
    for &(case, plan) in cases {
        let together = if plan.interleave.is_some() { plan.targets.len() } else { 1 };
        for (targets, first) in plan.targets.chunks(together).zip((0..).step_by(together)) {
            let launches = targets.iter().filter_map(|target| target.launch.as_ref()).collect_vec();
            if !servers.contains(&launches) {
                servers.push(launches.clone());
            }
            let server = servers.iter().position(|known| *known == launches);
            steps.push(((first, server), Step { case, targets: first..first + together }));
        }
    }
    if servers.iter().filter(|launches| !launches.is_empty()).count() > 1 {
        steps.sort_by_key(|(place, _)| *place);
    }
    let joined = |a: Step, b: Step| match a.case == b.case {
        true => Ok(Step { targets: a.targets.start..b.targets.end, ..a }),
        false => Err((a, b)),
    };
    steps.into_iter().map(|(_, step)| step).coalesce(joined).collect()
}
