use std::time::Instant;

use super::*;
use crate::engine::schedule::rate_limiter::{RateLimit, RateLimiter};
use crate::engine::schedule::timetable::DueTimes;
use crate::plan::{Arrival, Arrivals, Formula, Key, Load};
use crate::syntax::Quote;

const TIMEOUT: Duration = Duration::from_secs(10);
const WHOLE: Extent = Extent { from: Duration::ZERO, duration: None, requests: None };

fn stage(duration_ms: Option<u64>, max_in_flight: Option<u32>) -> Stage {
    Stage {
        name: "load".into(),
        quote: Quote { file: String::new(), line: 1, lines: String::new(), start: 0, end: 0 },
        load: Load::Burst,
        duration: duration_ms.map(Duration::from_millis),
        requests: None,
        max_in_flight,
        warmup: false,
        until_decided: false,
        tenant: None,
        abandon: None,
        dataset: 0,
    }
}

fn even(rate: f64, requests: u64) -> Pace {
    let arrivals = Arrivals::new(&Curve::constant(rate), Arrival::Even, None, Some(requests), Key::new(0));
    Pace::Open(DueTimes::Rate(Box::new(arrivals)).into())
}

fn scheduler(stage: &Stage, pace: Pace, requests: Option<u64>) -> Scheduler {
    Scheduler::new(stage, pace, Extent::whole(stage, requests), Shard::WHOLE, Moment::default())
}

/// Acts as the driver, with a server that takes `service_ms`. Returns each request's due time and send time.
fn drive(scheduler: &mut Scheduler, service_ms: u64, max_rate: Option<f64>) -> Vec<(f64, f64)> {
    let limit = RateLimit::new(max_rate.unwrap_or(1e9), Shard::WHOLE);
    let (mut limiter, zero) = (RateLimiter::default(), Instant::now());
    let (mut now, mut ends, mut launches) = (Moment::default(), VecDeque::new(), Vec::new());
    loop {
        scheduler.advance(now, ends.len() as u64);
        while let Some(request) = scheduler.peek(now, ends.len() as u64, TIMEOUT) {
            let instant = zero + (now - Moment::default());
            if let Some(until) = limiter.full_until(limit, instant) {
                scheduler.hold_back(Moment::default() + (until - zero));
                continue;
            }
            limiter.count(instant);
            scheduler.pop();
            launches.push((request.due.ms(), now.ms()));
            if now < request.due + TIMEOUT {
                assert_eq!(request.admitted.unwrap_or(request.due), now, "a client that is on time has no lag");
                ends.push_back(now + Duration::from_millis(service_ms));
            }
        }
        if scheduler.is_finished() {
            return launches;
        }
        now =
            scheduler.next_wake(TIMEOUT).into_iter().chain(ends.front().copied()).min().expect("something to wait for");
        ends.pop_front_if(|end| *end <= now);
    }
}

fn due_times(launches: &[(f64, f64)]) -> Vec<f64> {
    launches.iter().map(|(due, _)| *due).collect()
}

#[test]
fn an_open_loop_ignores_a_slow_server() {
    let mut scheduler = scheduler(&stage(None, None), even(10.0, 1000), None);
    let expected: Vec<_> = (0..1000).map(|index| (100.0 * f64::from(index), 100.0 * f64::from(index))).collect();
    assert_eq!(drive(&mut scheduler, 5000, None), expected);
    assert_eq!(scheduler.end(), Some(100_000.0.into()));
}

#[test]
fn a_cap_delays_the_launch_but_not_the_due_time() {
    let launches = drive(&mut scheduler(&stage(None, Some(1)), even(10.0, 4), None), 500, None);
    assert_eq!(launches, [(0.0, 0.0), (100.0, 500.0), (200.0, 1000.0), (300.0, 1500.0)]);
}

#[test]
fn a_request_that_never_gets_a_slot_comes_out_at_its_timeout() {
    let launches = drive(
        &mut scheduler(&stage(None, Some(1)), Pace::Open(DueTimes::Burst { left: 3 }.into()), None),
        60_000,
        None,
    );
    assert_eq!(launches, [(0.0, 0.0), (0.0, 10_000.0), (0.0, 10_000.0)]);
}

#[test]
fn a_closed_loop_refills_each_slot_until_its_duration() {
    let mut scheduler = scheduler(&stage(Some(250), None), Pace::Closed(Curve::constant(2.0)), None);
    assert_eq!(due_times(&drive(&mut scheduler, 100, None)), [0.0, 0.0, 100.0, 100.0, 200.0, 200.0]);
    assert_eq!((scheduler.end(), scheduler.planned()), (Some(250.0.into()), 6));
}

#[test]
fn a_closed_loop_ends_when_the_request_after_its_last_would_be_due() {
    let mut scheduler = scheduler(&stage(None, None), Pace::Closed(Curve::constant(2.0)), Some(4));
    assert_eq!(due_times(&drive(&mut scheduler, 100, None)), [0.0, 0.0, 100.0, 100.0]);
    assert_eq!(scheduler.end(), Some(200.0.into()));
}

#[test]
fn a_closed_loop_follows_its_curve() {
    let curve = Curve { text: String::new(), formula: Formula::try_from("floor((x0*10))".to_owned()).unwrap() };
    let launches = drive(&mut scheduler(&stage(Some(250), None), Pace::Closed(curve), None), 1000, None);
    assert_eq!(due_times(&launches), [100.0, 200.0]);
}

#[test]
fn max_rate_holds_a_closed_loop_back_and_says_so() {
    let closed = |users| scheduler(&stage(Some(3000), None), Pace::Closed(Curve::constant(users)), None);
    let mut fast = closed(1.0);
    assert_eq!(due_times(&drive(&mut fast, 10, Some(2.0))), [0.0, 10.0, 1000.0, 1010.0, 2000.0, 2010.0]);
    assert!(fast.was_held_back());

    let mut slow = closed(4.0);
    assert_eq!(due_times(&drive(&mut slow, 5000, Some(2.0))), [0.0, 0.0, 1000.0, 1000.0]);
    assert!(!slow.was_held_back(), "it only slowed the users' first requests");
}

#[test]
fn max_rate_makes_an_open_loop_skip_requests_and_delays_none() {
    let mut scheduler = scheduler(&stage(None, None), even(10.0, 20), None);
    let launches = drive(&mut scheduler, 1, Some(2.0));
    assert_eq!(launches, [(0.0, 0.0), (100.0, 100.0), (1000.0, 1000.0), (1100.0, 1100.0)]);
    assert!(scheduler.was_held_back());
}

#[test]
fn a_closed_loop_that_is_held_back_still_sends_all_its_requests() {
    let mut scheduler = scheduler(&stage(None, None), Pace::Closed(Curve::constant(3.0)), Some(5));
    assert_eq!(due_times(&drive(&mut scheduler, 10, Some(2.0))), [0.0, 0.0, 1000.0, 1000.0, 2000.0]);
    assert!(scheduler.was_held_back() && scheduler.end() >= Some(2000.0.into()));
}

#[test]
fn a_closed_loop_whose_first_replies_end_before_its_last_user_starts_was_held_back() {
    let mut scheduler = scheduler(&stage(None, None), Pace::Closed(Curve::constant(4.0)), Some(4));
    assert_eq!(due_times(&drive(&mut scheduler, 10, Some(2.0))), [0.0, 0.0, 1000.0, 1000.0]);
    assert!(scheduler.was_held_back());
}

#[test]
fn shards_together_make_the_whole_plan() {
    let of_shard = |shard| {
        due_times(&drive(
            &mut Scheduler::new(&stage(None, None), even(50.0, 1001), WHOLE, shard, Moment::default()),
            1,
            None,
        ))
    };
    let mut together: Vec<_> = (1..=3).flat_map(|number| of_shard(Shard { number, count: 3 })).collect();
    together.sort_by(f64::total_cmp);
    assert_eq!(together, of_shard(Shard::WHOLE));
}

#[test]
fn a_user_who_is_busy_at_a_stages_start_is_due_when_free() {
    let mut scheduler = scheduler(&stage(None, None), Pace::Closed(Curve::constant(2.0)), Some(9));
    scheduler.advance(0.0.into(), 2);
    assert_eq!(scheduler.peek(0.0.into(), 2, TIMEOUT), None);
    scheduler.advance(800.0.into(), 1);
    assert_eq!(scheduler.peek(800.0.into(), 1, TIMEOUT).map(|request| request.due.ms()), Some(800.0));
}

fn block(pace: Pace, from_ms: u64, duration_ms: u64) -> Scheduler {
    let extent =
        Extent { from: Duration::from_millis(from_ms), duration: Some(Duration::from_millis(duration_ms)), ..WHOLE };
    Scheduler::new(&stage(None, None), pace, extent, Shard::WHOLE, Moment::default())
}

#[test]
fn blocks_together_make_the_whole_plan() {
    let poisson = || {
        let arrivals = Arrivals::new(&Curve::constant(900.0), Arrival::Poisson, None, Some(2000), Key::new(3));
        Pace::Open(DueTimes::Rate(Box::new(arrivals)).into())
    };
    let micros = |ms: f64| Moment::from(ms).micros();
    let (mut pace, mut together) = (poisson(), Vec::new());
    for from_ms in (0..3500).step_by(350) {
        let mut scheduler = block(pace, from_ms, 350);
        let due = due_times(&drive(&mut scheduler, 1, None));
        assert!(due.iter().all(|due| *due < 350.0) && scheduler.planned() == due.len() as u64);
        together.extend(due.into_iter().map(|due| micros(due) + from_ms * 1000));
        pace = scheduler.into_pace();
    }
    let whole = due_times(&drive(&mut scheduler(&stage(None, None), poisson(), None), 1, None));
    assert_eq!(together, whole.into_iter().map(micros).collect::<Vec<_>>());
}

#[test]
fn a_block_of_a_closed_loop_takes_up_its_curve_where_the_last_one_left_it() {
    let curve = Curve { text: String::new(), formula: Formula::try_from("floor((x0*10))".to_owned()).unwrap() };
    assert_eq!(due_times(&drive(&mut block(Pace::Closed(curve), 200, 150), 1000, None)), [0.0, 0.0, 100.0]);
}

#[test]
fn an_early_end_sends_what_is_due_and_keeps_the_rest_for_the_next_block() {
    let mut first = scheduler(&stage(None, Some(1)), even(10.0, 6), None);
    first.advance(0.0.into(), 0);
    first.end_early(250.0.into());
    assert_eq!(due_times(&drive(&mut first, 500, None)), [0.0, 100.0, 200.0]);
    assert_eq!((first.planned(), first.position(9000.0.into())), (3, Duration::from_millis(250)));
    assert_eq!(due_times(&drive(&mut block(first.into_pace(), 250, 9000), 1, None)), [50.0, 150.0, 250.0]);
}
