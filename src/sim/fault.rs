//! Injected faults: which request gets which, and how a freeze delays a step.

use std::ops::Range;
use std::time::Duration;

use rand::RngExt;

use crate::plan::{Key, Simulator};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Fail,
    Reject,
    ErrorEvent,
    Cut,
    Stall,
}

/// The fault of the valid request that arrives `index`th.
pub fn draw(settings: &Simulator, index: u64) -> Option<Fault> {
    let mut place: f64 = Key::new(settings.fault_seed).named("fault").indexed(index).generator().random();
    let shares = [
        (Fault::Fail, settings.fail_share),
        (Fault::Reject, settings.reject_share),
        (Fault::ErrorEvent, settings.error_event_share),
        (Fault::Cut, settings.cut_share),
        (Fault::Stall, settings.stall_share),
    ];
    shares.into_iter().find_map(|(fault, share)| {
        place -= share;
        (place < 0.0).then_some(fault)
    })
}

/// When `work` that begins at `start` is done, given that none of it happens during `freeze`.
pub fn end_of_work(start: Duration, work: Duration, freeze: Option<&Range<Duration>>) -> Duration {
    match freeze {
        Some(freeze) if start < freeze.end && start + work >= freeze.start => {
            freeze.end + work - freeze.start.saturating_sub(start)
        }
        _ => start + work,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_come_in_their_shares_and_follow_the_seed() {
        let settings = Simulator { fail_share: 0.1, cut_share: 0.3, ..Simulator::default() };
        let draws = |settings: &Simulator| (0..10_000).map(|index| draw(settings, index)).collect::<Vec<_>>();
        let faults = draws(&settings);
        for (fault, expected) in [(Some(Fault::Fail), 1000), (Some(Fault::Cut), 3000), (None, 6000)] {
            assert!(faults.iter().filter(|drawn| **drawn == fault).count().abs_diff(expected) < 150, "{fault:?}");
        }
        assert_ne!(faults, draws(&Simulator { fault_seed: 1, ..settings }));
        assert!(draws(&Simulator::default()).iter().all(Option::is_none));
    }

    #[test]
    fn work_pauses_during_a_freeze() {
        let at = Duration::from_secs;
        let ends = [0, 8, 15, 20].map(|start| end_of_work(at(start), at(3), Some(&(at(10)..at(20)))));
        assert_eq!(ends, [3, 21, 23, 23].map(at));
    }
}
