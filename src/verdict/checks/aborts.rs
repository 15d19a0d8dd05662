//! An `abort if` on a server's metric that no scrape had could never fire, so the run may have deserved it.

use crate::measure::{Ending, Scrape};
use crate::plan::{Measure, Rule, Scenario};
use crate::query::{Case, Listener, Reason, ServerTrack};
use crate::verdict::message;
use crate::verdict::outcome::Problem;

/// Each such metric on each target, with its rule. One whose name is malformed has no track.
pub struct AbortMetrics<'a>(Vec<(&'a Rule, &'a str, Option<ServerTrack>)>);

impl<'a> AbortMetrics<'a> {
    pub fn new(plan: &'a Scenario) -> Self {
        let mut metrics = Vec::new();
        for (rule, target) in itertools::iproduct!(&plan.aborts, &plan.targets) {
            for operand in rule.condition.outer_operands() {
                if let Measure::Server { name, .. } = &operand.measure {
                    metrics.push((rule, name.as_str(), ServerTrack::new(name, &target.name).ok()));
                }
            }
        }
        Self(metrics)
    }

    pub fn problems(self, case: Case) -> impl Iterator<Item = Problem> {
        let is_complete = case.recording.ending == Ending::Complete;
        let unseen = self
            .0
            .into_iter()
            .filter(move |(.., track)| is_complete && !track.as_ref().is_some_and(ServerTrack::was_seen));
        unseen.map(|(rule, name, _)| {
            message::problem(&Reason::AbortUnchecked { metric: name.into() }, None).at(&rule.quote)
        })
    }
}

impl Listener for AbortMetrics<'_> {
    fn scraped(&mut self, scrape: &Scrape) {
        self.0.iter_mut().flat_map(|(.., track)| track).for_each(|track| track.observe(scrape));
    }
}
