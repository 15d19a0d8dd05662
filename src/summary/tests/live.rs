//! What the engine asks while a run goes: whether to abort, and what to probe next.

use Verdict::{Fail, Inconclusive, Pass};

use super::*;
use crate::control::{AbortWatch, NextProbe, ProbeJudge, next_probe};
use crate::measure::{Probe, ProbeOutcome, ReadLag, StallLog, Waiting};
use crate::plan::{Key, Load, Search};

/// The second at which a run would have been aborted.
fn aborted_at(run: &Run) -> Option<u32> {
    let mut watch = AbortWatch::new(&run.plan, "a");
    (1..=run.recording.spans.last()?.end.ms() as u32 / 1000).find(|&second| {
        let now = Moment::from(f64::from(second) * 1e3);
        let ended = run.records.iter().filter(|record| record.done <= now && later(record.done, 1e3) > now);
        ended.for_each(|record| watch.observe(record));
        let stage = |name: &str| run.plan.stages.iter().position(|stage| stage.name == name).unwrap();
        let waiting: Vec<_> = (run.records.iter().filter(|record| record.due <= now && record.done > now))
            .map(|it| Waiting {
                load: stage(&it.stage),
                due: it.due,
                first_token: it.first_token.filter(|&at| at <= now),
            })
            .collect();
        let running = run.recording.spans.iter().rfind(|span| span.start < now).unwrap();
        watch.check(now, stage(&running.stage), &waiting, &StallLog::default()).is_some()
    })
}

fn minute(rule: &str, rate: f64, change: impl FnMut(&mut Record)) -> Option<u32> {
    aborted_at(&Run::new(&format!("{MAIN}\n abort if {rule}")).stage("main", rate, 60.0, change))
}

fn from(second: f64, change: impl Fn(&mut Record)) -> impl Fn(&mut Record) {
    move |record| {
        if record.due.ms() >= second * 1e3 {
            change(record);
        }
    }
}

#[test]
fn an_abort_looks_at_the_last_ten_seconds_and_at_least_twenty_outcomes() {
    let failing = |record: &mut Record| fail(record, ErrorKind::Http5xx);
    assert_eq!(minute("error_rate > 20%", 10.0, one_in_fifty_fails), None);
    assert_eq!(minute("error_rate > 20%", 10.0, from(30.0, failing)), Some(33));
    assert_eq!(minute("error_rate > 20%", 1.0, failing), Some(20));
    assert_eq!(minute("error_rate > 20%", 1.0, from(30.0, failing)), Some(35));
}

#[test]
fn the_clients_own_delay_and_errors_abort_nothing() {
    let slow = |record: &mut Record| answer_after(record, 500.0);
    let read_late = |record: &mut Record| {
        slow(record);
        record.read_lag = Some(ReadLag { events: 1, max_ms: 450.0, first_ms: Some(450.0), last_ms: None });
    };
    assert_eq!([minute("ttft.p50 > 400ms", 10.0, slow), minute("ttft.p50 > 400ms", 10.0, read_late)], [Some(2), None]);
    assert_eq!(minute("error_rate > 20%", 10.0, |record| fail(record, ErrorKind::Client)), None);
}

#[test]
fn a_request_still_waiting_counts_at_its_age() {
    let hang = |record: &mut Record| answer_after(record, 600e3);
    assert_eq!(minute("ttft.p50 > 2s", 10.0, hang), Some(5));
    assert_eq!(minute("ttft.p50 < 2s", 10.0, hang), None);
    assert_eq!(minute("throughput < 1", 10.0, from(20.0, hang)), Some(30));
    assert_eq!(minute("attainment(ttft < 2s and tpot < 1s) < 50%", 10.0, hang), Some(4));
}

#[test]
fn a_rate_is_not_checked_while_the_server_fills() {
    assert_eq!(minute("throughput < 9", 10.0, |record| answer_after(record, 15e3)), None);
}

#[test]
fn a_scenarios_abort_leaves_its_warm_up_alone() {
    let run =
        Run::new(&format!("stage warm {{ rate = 10; duration = 5s; warmup = true }}\n{MAIN}\n abort if errors > 0"));
    let run = run.stage("warm", 10.0, 5.0, |record| fail(record, ErrorKind::Http5xx));
    assert_eq!(aborted_at(&run.stage("main", 10.0, 10.0, healthy)), None);
}

fn search_of(plan: &Scenario) -> Search {
    let Load::Search(search) = &plan.stages[0].load else { panic!("not a search") };
    search.clone()
}

/// Runs a search to its end. Each probe gets a fresh server.
fn searched<S: FnMut(&mut Record)>(lines: &str, seconds: f64, server: impl Fn(f64) -> S) -> ScenarioResult {
    let mut run = Run::new(&format!("search limit {{ rate = 1..200; duration = {seconds}s\n{lines} }}"));
    let search = search_of(&run.plan);
    while let Some(next @ NextProbe { load, .. }) = next_probe(&search, &run.recording.probes) {
        let seconds = next.stage(&search, &run.plan.stages[0]).duration.unwrap().as_secs_f64();
        let (number, mut server) = (Some(run.recording.probes.len() as u32), server(load));
        run = run.stage("limit", load, seconds, |record| {
            record.probe = number;
            server(record);
        });
        run.recording.spans.last_mut().unwrap().probe = number;
        let span = run.recording.spans.last().unwrap();
        let probe = ProbeJudge::new(&run.plan, &search, next, span.start).finish(span, Vec::new(), &run);
        run.recording.probes.push(probe.unwrap());
    }
    run.judged()
}

#[test]
fn a_growing_backlog_gives_the_capacity_even_with_a_loose_requirement() {
    let result =
        searched("require ttft.p99 < 1h\n assert capacity >= 36\n assert capacity >= 44", 2.0, |_| queueing(8));
    let (capacity, search) = (result.stages[0].capacity.unwrap(), result.stages[0].search.as_ref().unwrap());
    assert!((38.0..=41.0).contains(&capacity) && search.lowest_bad.unwrap() <= capacity * 1.05, "{search:?}");
    assert!(search.probes.len() <= 13 && search.probes[0].probe.load < 5.0 && !search.lower_bound);
    assert_eq!(result.assertions.iter().map(|it| it.verdict).collect::<Vec<_>>(), [Pass, Fail]);
    assert_eq!((result.metrics.requests, result.problems.len()), (0, 0));
}

#[test]
fn a_load_that_only_a_short_probe_survives_is_not_the_capacity() {
    // Above 20 a second, it runs out of memory in the fourth second.
    let leaking = |load: f64| {
        let mut server = queueing(8);
        move |record: &mut Record| match load > 20.0 && record.index as f64 > 3.0 * load {
            true => fail(record, ErrorKind::Http5xx),
            false => server(record),
        }
    };
    let result = searched("require errors == 0\n assert capacity >= 30", 2.0, leaking);
    assert!((19.0..=20.0).contains(&result.stages[0].capacity.unwrap()), "{:?}", result.stages[0].capacity);
    assert_eq!(result.verdict, Fail);
}

/// A search that had these probes: each with its load, the rate that it offered, its outcome and whether it was long.
fn probed(lines: &str, probes: &[(f64, f64, ProbeOutcome, bool)]) -> Run {
    let mut run = Run::new(&format!("search limit {{ rate = 1..200; duration = 2s; require errors == 0 }}\n{lines}"));
    let search = search_of(&run.plan);
    for (number, &(load, offered, outcome, is_long)) in (0..).zip(probes) {
        run = run.stage("limit", offered, 2.0, |record| record.probe = Some(number));
        run.recording.spans.last_mut().unwrap().probe = Some(number);
        let span = run.recording.spans.last().unwrap();
        let judge = ProbeJudge::new(&run.plan, &search, NextProbe { load, is_long }, span.start);
        run.recording.probes.push(Probe { outcome, ..judge.finish(span, Vec::new(), &run).unwrap() });
    }
    run
}

#[test]
fn the_capacity_is_what_a_long_probe_really_offered() {
    let (good, bad) = (ProbeOutcome::Good, ProbeOutcome::Bad);
    let lines = "assert capacity >= 46\n assert capacity >= 48\n assert capacity >= 53\n assert capacity >= 56";
    let probes = [(50.0, 50.0, good, false), (52.0, 55.0, bad, false), (50.0, 46.0, good, true)];
    let run = probed(lines, &probes);
    assert_eq!(run.judged().stages[0].capacity, Some(46.0));
    assert_eq!(run.verdicts(), [Pass, Inconclusive, Inconclusive, Fail]);

    let unconfirmed = probed(lines, &probes[..2]).judged();
    assert_eq!((unconfirmed.assertions[0].verdict, unconfirmed.stages[0].capacity), (Inconclusive, None));
    assert_says(&unconfirmed.problems[0].message, "before a longer probe could confirm 50");
}

#[test]
fn capacities_are_compared_as_their_brackets() {
    let bracket = |lines: &str, good: f64, bad: f64| {
        probed(lines, &[(good, good, ProbeOutcome::Good, true), (bad, bad, ProbeOutcome::Bad, false)])
    };
    let verdict = |keys: &str, good, bad| {
        let run = bracket(&format!("{keys}\n assert capacity >= 0.9 * baseline.capacity"), good, bad);
        run.against(&bracket("", 100.0, 105.0)).assertions[0].verdict
    };
    let plain = [(95.0, 99.0), (92.0, 96.0), (88.0, 92.0), (85.0, 89.0)].map(|(good, bad)| verdict("", good, bad));
    assert_eq!(plain, [Pass, Inconclusive, Inconclusive, Fail]);
    let with_drift = [(102.0, 105.0), (95.0, 99.0), (85.0, 89.0), (80.0, 83.0)];
    let with_drift = with_drift.map(|(good, bad)| verdict("confidence = 95%", good, bad));
    assert_eq!(with_drift, [Pass, Inconclusive, Inconclusive, Fail]);
}

#[test]
fn a_backlog_is_seen_without_streaming_and_without_a_queue() {
    let unstreamed = |_| {
        let mut server = queueing(8);
        move |record: &mut Record| {
            server(record);
            record.first_token = None;
        }
    };
    let sharing = |load: f64| {
        move |record: &mut Record| {
            let behind_s = record.index as f64 / 40.0 - record.index as f64 / load;
            record.done = later(record.done, behind_s.max(0.0) * 1e3);
            record.last_token = Some(record.done);
        }
    };
    for result in [searched("require errors == 0", 3.0, unstreamed), searched("require errors == 0", 3.0, sharing)] {
        assert!((38.0..=41.0).contains(&result.stages[0].capacity.unwrap()), "{:?}", result.stages[0].capacity);
    }
}

#[test]
fn long_replies_filling_a_healthy_server_are_no_backlog() {
    let long_replies = |_| {
        |record: &mut Record| {
            record.gaps =
                vec![10_000 + 10 * record.due.ms().min(1e3) as u32; 100 + Key::new(record.index).bits() as usize % 50];
            answer_after(record, 50.0 + (record.index % 7) as f64);
        }
    };
    let rules = "require ttft.p99 < 1s\n assert capacity >= 200\n assert capacity < 300";
    let result = searched(rules, 16.0, long_replies);
    assert_eq!((result.stages[0].capacity, result.stages[0].search.as_ref().unwrap().lower_bound), (Some(200.0), true));
    assert_eq!(result.assertions.iter().map(|it| it.verdict).collect::<Vec<_>>(), [Pass, Inconclusive]);

    let too_short = searched(rules, 2.0, long_replies);
    assert_eq!((too_short.verdict, too_short.stages[0].capacity), (Inconclusive, None));
    assert_says(&too_short.problems[0].message, "too short to fill a server whose replies take");
}

#[test]
fn a_probe_is_good_only_if_it_offered_its_load() {
    let outcome = |range: &str, load: f64, sent_rate: f64, cut_to: Option<f64>| {
        let run = Run::new(&format!("search s {{ {range}; duration = 2s; require errors == 0 }}"));
        let mut run = run.stage("s", sent_rate, 2.0, |record| record.probe = Some(0));
        (run.recording.spans[0].probe, run.recording.spans[0].cut_to) = (Some(0), cut_to);
        let judge =
            ProbeJudge::new(&run.plan, &search_of(&run.plan), NextProbe { load, is_long: false }, Moment::default());
        judge.finish(&run.recording.spans[0], Vec::new(), &run).unwrap().outcome
    };
    assert_eq!(outcome("rate = 1..99", 50.0, 48.0, None), ProbeOutcome::Good);
    assert_eq!(outcome("rate = 1..99", 50.0, 40.0, None), ProbeOutcome::Inconclusive);
    assert_eq!(outcome("rate = 1..99", 50.0, 50.0, Some(0.2)), ProbeOutcome::Inconclusive);
    assert_eq!(outcome("concurrency = 1..99", 16.0, 8.0, None), ProbeOutcome::Good);
    assert_eq!(outcome("concurrency = 1..99", 64.0, 8.0, None), ProbeOutcome::Inconclusive);
}

#[test]
fn the_backlog_after_a_stall_aborts_nothing() {
    let run = Run::main("abort if ttft.p50 > 400ms", |record| answer_after(record, 900.0));
    let aborts = |stall_ms: u64| {
        let (mut watch, mut stalls) = (AbortWatch::new(&run.plan, "a"), StallLog::default());
        stalls.observe(1e3.into(), Duration::from_millis(stall_ms), 0);
        stalls.observe(1e4.into(), Duration::ZERO, 9);
        run.records.iter().for_each(|record| watch.observe(record));
        watch.check(1e4.into(), 0, &[], &stalls).is_some()
    };
    assert_eq!([0, 100, 800].map(aborts), [true, true, false]);
}

#[test]
fn errors_make_a_probe_bad_unless_a_requirement_allows_them() {
    let flaky = |_| {
        |record: &mut Record| {
            if record.index % 50 == 1 {
                fail(record, ErrorKind::Http429);
            }
        }
    };
    let result = searched("require ttft.p50 < 1s", 2.0, flaky);
    assert_eq!((result.verdict, result.stages[0].capacity), (Fail, None));
    assert_says(&result.problems[0].message, "found no good load; at 1, 1 of 2 requests failed");
    assert_eq!(searched("require error_rate < 20%", 2.0, flaky).stages[0].capacity, Some(200.0));
}

#[test]
fn a_probe_that_the_client_limits_makes_the_search_inconclusive() {
    let weak_client = |load: f64| {
        move |record: &mut Record| {
            let lag_ms = if load > 30.0 { 300.0 } else { 0.0 };
            record.sent = Some(later(record.due, lag_ms));
            answer_after(record, lag_ms + 50.0);
        }
    };
    let result = searched("require ttft.p50 < 100ms\n assert capacity >= 40", 2.0, weak_client);
    assert_eq!(result.verdict, Inconclusive);
    assert_says(&result.problems[0].message, "was limited by the client");
}

#[test]
fn a_search_always_ends_in_its_range_and_brackets_any_capacity() {
    for (range, precision) in [
        ("rate = 0.01..0.5", 5.0),
        ("rate = 1..100_000", 0.1),
        ("concurrency = 1..512", 5.0),
        ("concurrency = 3..4", 5.0),
    ] {
        let search = search_of(&plan(&format!(
            "search s {{ {range}; precision = {precision}%; duration = 1s; require errors == 0 }}"
        )));
        for step in 0..=20 {
            let capacity = search.low * (search.high / search.low).powf(f64::from(step) / 20.0);
            let mut probes = Vec::new();
            while let Some(NextProbe { load, is_long }) = next_probe(&search, &probes) {
                assert!(
                    (search.low..=search.high).contains(&load) && (range.starts_with("rate") || load.fract() == 0.0)
                );
                let outcome = if load <= capacity { ProbeOutcome::Good } else { ProbeOutcome::Bad };
                probes.push(Probe {
                    target: "a".into(),
                    stage: "s".into(),
                    load,
                    offered: None,
                    provisional: !is_long,
                    outcome,
                    required: vec![],
                    reasons: vec![],
                    client_limited: false,
                    help: None,
                });
            }
            let found = probes.iter().filter(|it| it.is_confirmed_good()).map(|it| it.load).fold(0.0, f64::max);
            let reach =
                (found * (1.0 + search.precision)).max(if range.starts_with("rate") { 0.0 } else { found + 1.0 });
            assert!(capacity <= reach && probes.len() <= 21, "{range}: {found} for {capacity} in {}", probes.len());
        }
    }
}
