//! Brings a case of an earlier format up to the current one, in memory. The files are never rewritten.

use url::Url;

use crate::backend::Codec;
use crate::measure::Recording;
use crate::plan::{Address, Scenario, Source, Target};

pub fn from_format_1(plan: &mut Scenario, recording: &mut Recording) {
    // A `file` was not salted unless the scenario said so.
    for dataset in plan.datasets.iter_mut().filter(|dataset| matches!(dataset.source, Source::File(_))) {
        dataset.salt.get_or_insert(false);
    }
    for target in &plan.targets {
        let (forces_length, mut sent) = (forces_length(target), 0_u64);
        for span in recording.spans.iter_mut().filter(|span| span.target == target.name) {
            span.forces_length = forces_length;
            sent = sent.saturating_add(span.started);
            if plan.requests.is_some_and(|cap| sent >= cap) {
                span.cut_to = plan.stage(&span.stage).and_then(|it| it.share_sent(span.started, span.end - span.start));
            }
        }
    }
}

fn forces_length(target: &Target) -> bool {
    // A simulated target is saved with no URL.
    let url = target.url.clone().or_else(|| Url::parse("http://localhost").ok().map(Address::new));
    Codec::new(&Target { url, ..target.clone() }).is_ok_and(|codec| codec.forces_length())
}
