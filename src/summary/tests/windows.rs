//! `assert every` and `recovery`.

use Verdict::{Fail, Pass};

use super::*;

/// 60 requests a second for 4 s leave a backlog of 80 on a server of capacity 40, which 20 a second clear in 4 s.
fn spike(lines: &str) -> Run {
    let mut server = queueing(8);
    Run::new(&format!(
        "stage spike {{ rate = 60; duration = 4s }}\n stage calm {{ rate = 20; duration = 30s\n{lines} }}"
    ))
    .stage("spike", 60.0, 4.0, &mut server)
    .stage("calm", 20.0, 30.0, &mut server)
}

/// Output that would have come between the two times comes after them.
fn frozen(from_ms: f64, to_ms: f64) -> impl FnMut(&mut Record) {
    move |record| {
        if (from_ms..to_ms).contains(&record.due.ms()) {
            answer_after(record, to_ms - record.due.ms() + 50.0);
        } else if record.due.ms() < from_ms && record.done.ms() >= from_ms {
            answer_after(record, to_ms - record.due.ms());
        }
    }
}

#[test]
fn recovery_is_the_time_that_a_backlog_takes_to_clear() {
    let found = spike("assert recovery(ttft.p95 < 100ms, 1s) < 5s").first();
    assert_eq!((found.verdict, found.measured), (Pass, Some(4000.0)));
    assert_eq!(spike("assert recovery(ttft.p95 < 5s, 1s) < 5s").first().measured, Some(0.0));
    let never = spike("assert recovery(ttft.p95 < 10ms, 1s) < 1h").first();
    assert_eq!(never.verdict, Fail);
    assert_says(&never.detail, "it never recovered");
}

#[test]
fn a_later_miss_restarts_the_recovery() {
    assert_eq!(
        Run::main("assert recovery(ttft.max < 100ms, 1s) < 5s", frozen(7200.0, 7600.0)).first().measured,
        Some(8000.0)
    );
}

#[test]
fn every_fails_where_the_whole_median_passes() {
    let run = spike("assert ttft.median < 100ms\n assert every 1s: ttft.median < 100ms");
    assert_eq!(run.verdicts(), [Pass, Fail]);
    assert_says(&run.judged().assertions[1].detail, "from 0s to 1s of `calm`; 4 of 30 windows failed");
}

#[test]
fn a_freeze_shows_in_the_tail_and_in_its_window() {
    let run = Run::main(
        "assert ttft.median < 60ms\n assert ttft.p99 < 900ms\n assert every 2s: ttft.p90 < 500ms",
        frozen(4300.0, 5300.0),
    );
    assert_eq!(run.verdicts(), [Pass, Fail, Fail]);
    assert_says(&run.judged().assertions[2].detail, "from 4s to 6s of `main`; 1 of 5 windows failed");
}

#[test]
fn a_window_in_which_requests_wait_has_a_rate_of_zero_and_no_errors() {
    let lines = "assert every 1s: throughput > 1\n assert every 1s: error_rate < 1%\n assert every 1s: ttft.max < 2s";
    let mut run = Run::main(lines, frozen(2900.0, 4100.0));
    // As in a closed loop, nothing comes due while its users wait.
    run.records.retain(|record| !(3e3..4e3).contains(&record.due.ms()));
    run.recording.spans[0].started = 90;
    assert_eq!(run.verdicts(), [Fail, Pass, Pass]);
    assert_says(&run.first().detail, "measured 0/s from 3s to 4s");
}

#[test]
fn the_time_before_a_reply_could_end_is_not_judged_for_rates() {
    let judged = |seconds: f64, limit: u32| {
        let run = Run::new(&format!("{MAIN}\n assert every 2s: throughput > {limit}"));
        let run = run.stage("main", 20.0, seconds, |record| answer_after(record, 1400.0));
        run.first().verdict
    };
    assert_eq!([judged(8.0, 19), judged(8.0, 21), judged(2.0, 1)], [Pass, Fail, Verdict::Inconclusive]);
}

#[test]
fn a_window_of_one_token_replies_is_excused_from_tpot() {
    let run = Run::main("assert every 1s: tpot.max < 11ms", |record| {
        if record.index / 10 == 4 {
            (record.output_tokens, record.gaps) = (Some(1), Vec::new());
            answer_after(record, 50.0);
        }
    });
    assert_eq!(run.first().verdict, Pass);
    assert_says(&run.first().detail, "the worst of 9 windows");
}

#[test]
fn an_idle_window_is_skipped_and_a_short_tail_joins_the_one_before() {
    let sparse =
        Run::new(&format!("{MAIN}\n assert every 1s: ttft.max < 1s")).stage("main", 0.3, 10.0, healthy).first();
    assert_eq!(sparse.verdict, Pass);
    assert_says(&sparse.detail, "the worst of 3 windows");
    let tail = Run::main("assert every 3s: requests <= 30", healthy).first();
    assert_eq!((tail.verdict, tail.measured), (Fail, Some(40.0)));
    assert_says(&tail.detail, "from 6s to 10s");
}

#[test]
fn a_window_whose_requests_all_failed_has_no_latency_and_fails() {
    let run = Run::main("assert every 1s: ttft.max < 1s\n assert error_rate < 50%", |record| {
        if record.index / 10 == 4 {
            fail(record, ErrorKind::Http5xx);
        }
    });
    assert_eq!(run.verdicts(), [Fail, Pass]);
}

#[test]
fn throughput_in_a_window_is_what_the_server_gave_in_it() {
    let run = Run::new(
        "stage main { rate = 60; duration = 6s; assert every 2s: throughput < 41; assert every 2s: offered_rate == 60 }",
    );
    assert_eq!(run.stage("main", 60.0, 6.0, queueing(8)).verdicts(), [Pass, Pass]);
}

#[test]
fn another_stage_is_a_fixed_reference_in_every_window() {
    let found = spike("assert every 1s: ttft.max < stage(\"spike\").ttft.min * 2").first();
    assert_eq!((found.verdict, found.limit), (Fail, Some(100.0)));
}

#[test]
fn the_same_windows_of_two_targets_are_set_against_each_other() {
    let lines = "targets = [a, b]\n assert every 2s: target(\"b\").ttft.max < 2 * target(\"a\").ttft.max";
    let run = Run::main(lines, frozen(1000.0, 1500.0)).on("b");
    assert_eq!(run.clone().stage("main", 10.0, 10.0, frozen(11_000.0, 11_500.0)).verdicts(), [Pass]);
    assert_eq!(run.stage("main", 10.0, 10.0, frozen(15_000.0, 15_500.0)).verdicts(), [Fail]);
}
