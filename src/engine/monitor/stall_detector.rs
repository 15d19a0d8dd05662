//! Notices when the sockets go unread: under a backlog, or while the process is paused or its CPU is throttled.
//!
//! A timer beats through the same queue as the sockets. So once a beat has been seen, so has all that came before it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::engine::platform::clock::{Clock, Timer};
use crate::measure::{Moment, SHORTEST_STALL};

const BEAT: Duration = Duration::from_millis(5);

pub struct StallDetector {
    /// All that came before this moment, in microseconds, has been read.
    horizon: AtomicU64,
}

impl StallDetector {
    pub fn new(now: Moment) -> Self {
        Self { horizon: now.micros().into() }
    }

    /// How long something that is read at `now` may have lain unseen.
    pub fn unseen_for(&self, now: Moment) -> Duration {
        let spell = now - Moment::from_micros(self.horizon.load(Relaxed));
        if spell < SHORTEST_STALL { Duration::ZERO } else { spell }
    }

    /// It runs for as long as the runtime does.
    pub async fn watch(&self, clock: &Clock, mut timer: Timer) {
        let mut beats = Beats::default();
        loop {
            let due = clock.now() + BEAT;
            timer.wait_until(clock.instant(due)).await;
            if let Some(horizon) = beats.seen(due, clock.now()) {
                self.horizon.store(horizon.micros(), Relaxed);
            }
        }
    }
}

/// Beats that have been seen, each with the time by which the replies that woke before it will have been read too.
#[derive(Default)]
struct Beats(VecDeque<(Moment, Moment)>);

impl Beats {
    /// Gives the new horizon, if it has moved.
    fn seen(&mut self, due: Moment, now: Moment) -> Option<Moment> {
        let caught_up = std::iter::from_fn(|| self.0.pop_front_if(|(_, read_by)| *read_by <= due)).last();
        // The longer the wait, the more has gathered in the sockets.
        self.0.push_back((due, now + (now - due) / 4));
        caught_up.map(|(beat, _)| beat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each beat is late by so many ms. Gives what `unseen_for` says, in ms, just after each.
    fn spells(late_by: impl IntoIterator<Item = u64>) -> Vec<u128> {
        let (mut now, mut beats) = (Moment::default(), Beats::default());
        let stall_detector = StallDetector::new(now);
        let spell = |late_by| {
            let due = now + BEAT;
            now = due + Duration::from_millis(late_by);
            beats.seen(due, now).inspect(|horizon| stall_detector.horizon.store(horizon.micros(), Relaxed));
            stall_detector.unseen_for(now).as_millis()
        };
        late_by.into_iter().map(spell).collect()
    }

    #[test]
    fn small_delays_are_no_spell() {
        assert_eq!(spells([0, 1, 8, 0, 3, 3, 0]), [0; 7]);
    }

    #[test]
    fn a_pause_is_covered_whole_until_its_backlog_has_been_read() {
        assert_eq!(spells([0, 0, 60, 0, 0, 0, 0, 0]), [0, 0, 65, 70, 75, 0, 0, 0]);
    }

    #[test]
    fn a_lasting_backlog_is_bounded_by_its_own_depth() {
        assert!(spells([100; 50])[5..].iter().all(|spell| (100..=320).contains(spell)));
    }
}
