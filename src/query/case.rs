//! A scenario with all that was recorded of it.

use crate::measure::{Evidence, Recording};
use crate::plan::{Scenario, SentLoad};

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub plan: &'a Scenario,
    pub recording: &'a Recording,
    pub evidence: &'a dyn Evidence,
}

impl<'a> Case<'a> {
    pub fn sent_load(self) -> SentLoad<'a> {
        SentLoad { plan: self.plan, digests: &self.recording.digests }
    }

    /// A run with one target answers for any, so that a baseline's target may have another name.
    pub fn target_name(self, asked: &'a str) -> &'a str {
        if let [only] = &self.plan.targets[..] { &only.name } else { asked }
    }
}
