//! The rules that hold without being written.

use Verdict::{Error, Fail, Inconclusive, Pass};

use super::*;
use crate::measure::{Abort, Doubt, Ending, ReadLag};

fn sent_late(record: &mut Record, lag_ms: f64) {
    record.sent = Some(later(record.due, lag_ms));
    answer_after(record, lag_ms + 50.0);
}

#[test]
fn a_failed_request_fails_unless_an_upper_bound_selects_it() {
    for (condition, expected) in [
        ("ttft.p50 < 1s", Fail),
        ("error_rate < 5%", Pass),
        ("5 >= errors", Pass),
        ("errors == 2", Pass),
        ("error_rate <= 100%", Pass),
        ("errors / requests < 0.05", Pass),
        ("not error_rate > 5%", Pass),
        ("error_rate < 5% and ttft.p50 < 1s", Pass),
        ("error_rate < 1% or errors < 5", Pass),
        ("every 5s: error_rate < 5%", Pass),
        ("model(\"base\").error_rate < 5%", Pass),
        ("errors > 0", Fail),
        ("not errors == 0", Fail),
        ("min(errors, 1) < 5", Fail),
        ("error_rate < 5% or ttft.p50 < 1s", Fail),
        ("attainment(ttft < 1s) > 90%", Fail),
        ("model(\"lora\").error_rate < 5%", Fail),
    ] {
        let result = Run::main(&format!("assert {condition}"), |record| {
            one_in_fifty_fails(record);
            record.model = Some(["lora", "base"][record.index as usize % 2].into());
        })
        .judged();
        assert_eq!((result.assertions[0].verdict, result.verdict), (Pass, expected), "{condition}");
    }
}

#[test]
fn a_bound_in_one_stage_or_on_one_target_does_not_cover_another() {
    let stages = "stage a { rate = 10; duration = 5s; assert error_rate < 5% }\n stage b { rate = 10; duration = 5s }";
    let result =
        Run::new(stages).stage("a", 10.0, 5.0, one_in_fifty_fails).stage("b", 10.0, 5.0, one_in_fifty_fails).judged();
    assert_eq!((result.verdict, result.problems.len()), (Fail, 1));
    assert_says(&result.problems[0].message, "stage `b`: 1 of 50 requests failed (1 http_5xx): request req-7");

    let lines = "targets = [a, b]\n assert target(\"a\").error_rate <= target(\"b\").error_rate";
    let result = Run::main(lines, one_in_fifty_fails).on("b").stage("main", 10.0, 10.0, one_in_fifty_fails).judged();
    assert_eq!(result.problems.len(), 1);
    assert_says(&result.problems[0].message, "on `b`");
}

#[test]
fn a_stage_without_a_success_fails_whatever_is_allowed() {
    let result = Run::main("assert error_rate <= 100%", |record| fail(record, ErrorKind::Connect)).judged();
    assert_eq!((result.verdict, result.metrics.ttft_ms), (Fail, None));
    assert_says(&result.problems[0].message, "no request succeeded");
}

#[test]
fn failures_in_a_warm_up_are_only_reported() {
    let run = Run::new(&format!("stage warm {{ rate = 10; duration = 1s; warmup = true }}\n{MAIN}")).stage(
        "warm",
        10.0,
        1.0,
        |record| fail(record, ErrorKind::Http5xx),
    );
    let result = run.clone().stage("main", 10.0, 10.0, healthy).judged();
    assert_eq!(result.verdict, Pass);
    assert_says(&result.warnings[0], "warm-up stage `warm`");
    assert_says(
        &run.stage("main", 0.0, 10.0, healthy).judged().problems[0].message,
        "stage `main`: load was planned, but no request was sent",
    );
    let idle = Run::new("stage main { rate = 0; duration = 1s }").stage("main", 0.0, 1.0, healthy).judged();
    assert_eq!(idle.verdict, Fail);
    assert_says(&idle.problems[0].message, "nothing was measured");
}

#[test]
fn a_miss_that_lag_explains_is_inconclusive_and_any_other_fails() {
    let run =
        Run::main("assert ttft.p50 < 60ms\n assert ttft.p50 < 40ms\n assert lag.max < 1ms", |it| sent_late(it, 20.0));
    assert_eq!(run.verdicts(), [Inconclusive, Fail, Fail]);
    assert_says(&run.first().detail, "was late in sending or reading, so it may be 50ms to 70ms");
}

#[test]
fn a_client_that_is_late_with_over_one_request_in_a_hundred_rules_out_a_pass() {
    let verdict = |late: u64, lag_ms: f64| {
        Run::main("", |record| sent_late(record, if record.index < late { lag_ms } else { 0.0 })).judged().verdict
    };
    assert_eq!([verdict(1, 500.0), verdict(2, 500.0), verdict(100, 99.0)], [Pass, Inconclusive, Pass]);
    let burst =
        Run::new("stage main { rate = inf; requests = 100 }").stage("main", 100.0, 1.0, |it| sent_late(it, 500.0));
    assert_eq!(burst.judged().verdict, Pass);
}

#[test]
fn the_wait_for_a_slot_is_not_lag() {
    let run = Run::main("assert ttft.p50 < 100ms", |record| {
        sent_late(record, 500.0);
        record.admitted = record.sent;
    });
    assert_eq!((run.judged().verdict, run.judged().problems.len()), (Fail, 0));
}

#[test]
fn a_client_error_is_not_the_servers_failure() {
    let run = Run::main("assert errors == 0", |record| {
        if record.index == 7 {
            fail(record, ErrorKind::Client);
        }
    });
    assert_eq!(run.judged().verdict, Inconclusive);
    assert_says(&run.judged().problems[0].message, "could not make 1 request");
}

#[test]
fn requests_that_the_client_could_not_make_fail_no_assertion() {
    let lines = "assert ttft.p50 < 1s\n assert throughput > 9";
    assert_eq!(Run::main(lines, |record| fail(record, ErrorKind::Client)).verdicts(), [Inconclusive, Inconclusive]);
    let half = Run::main("assert ttft.p90 < 40ms\n assert ttft.p50 < 40ms\n assert throughput > 9", |record| {
        if record.index % 2 == 0 {
            fail(record, ErrorKind::Client);
        }
    });
    assert_eq!(half.verdicts(), [Fail, Inconclusive, Inconclusive]);
}

/// Tokens that were sent 10 ms apart, of which two in three were held up and came with the third.
fn read_in_bunches(record: &mut Record) {
    record.gaps = [30_000, 0, 0].repeat(5);
    record.read_lag = Some(ReadLag { events: 10, max_ms: 20.0, first_ms: None, last_ms: Some(20.0) });
}

#[test]
fn a_miss_that_late_reading_explains_is_inconclusive() {
    let lines = "assert max_itl.max < 15ms\n assert latency.max < 190ms\n assert latency.max < 170ms\n \
                 assert ttft.max < 45ms";
    assert_eq!(Run::main(lines, read_in_bunches).verdicts(), [Inconclusive, Inconclusive, Fail, Fail]);
}

#[test]
fn gaps_that_late_reading_shortened_cannot_pass() {
    let lines = "assert itl.p50 < 5ms\n assert itl.p50 < 35ms";
    let run = Run::main(lines, read_in_bunches);
    assert_eq!(run.verdicts(), [Inconclusive, Pass]);
    assert_says(&run.first().detail, "may be 0ms to 20ms");
    let sent_in_bunches = Run::main(lines, |record| record.gaps = [30_000, 0, 0].repeat(5));
    assert_eq!(sent_in_bunches.verdicts(), [Pass, Pass]);
}

/// A first token that was sent after 50 ms and read 100 ms late, with the ten that had followed it.
fn first_read_late(record: &mut Record) {
    record.gaps = [vec![0; 10], vec![10_000; 5]].concat();
    answer_after(record, 150.0);
    record.read_lag = Some(ReadLag { events: 11, max_ms: 100.0, first_ms: Some(100.0), last_ms: None });
}

#[test]
fn a_first_token_that_was_read_late_excuses_its_own_wait_and_no_more() {
    let lines = "assert ttft.max < 60ms\n assert answer_ttft.max < 60ms\n assert ttft.max < 40ms\n \
                 assert ttft.max < 60ms and tpot.max < 5ms\n assert latency.max < 90ms";
    assert_eq!(Run::main(lines, first_read_late).verdicts(), [Inconclusive, Inconclusive, Fail, Inconclusive, Fail]);
}

#[test]
fn a_reply_that_a_late_first_token_shortened_cannot_pass() {
    let lines = "assert tpot.max < 5ms\n assert attainment(tpot < 5ms) > 90%\n assert tpot.max < 11ms";
    assert_eq!(Run::main(lines, first_read_late).verdicts(), [Inconclusive, Inconclusive, Pass]);
}

#[test]
fn lost_records_and_doubts_rule_out_a_pass() {
    let mut lost = Run::main("assert requests == 100", healthy);
    let mut doubted = lost.clone();
    lost.records.pop();
    doubted.recording.doubts.push(Doubt::Text("shard 2 is missing".into()));
    for run in [&lost, &doubted] {
        assert_eq!((run.judged().verdict, run.judged().partial), (Inconclusive, true));
    }
    assert_says(&lost.judged().problems[0].message, "100 requests came due, but there are records of 99");
}

#[test]
fn a_run_that_was_cut_short_is_judged_by_how_it_ended() {
    let lines =
        "stage next { rate = 1; duration = 1s; assert ttft.max < 1s }\n abort if error_rate > 20%\n assert errors == 0";
    let mut run = Run::main(lines, |record| {
        if record.index > 97 {
            fail(record, ErrorKind::Cancelled);
        }
    });
    assert_eq!(run.judged().verdict, Fail);
    let abort = Abort { rule: 0, target: "a".into(), at: 1e4.into(), detail: "it was high".into() };
    for (ending, expected) in
        [(Ending::Interrupted, Inconclusive), (Ending::Broken("it died".into()), Error), (Ending::Aborted(abort), Fail)]
    {
        run.recording.ending = ending;
        let result = run.judged();
        assert_eq!((result.verdict, result.problems.len(), result.partial), (expected, 1, expected == Inconclusive));
    }
    assert_eq!(run.judged().problems[0].source, Some(run.plan.aborts[0].quote.clone()));
}
