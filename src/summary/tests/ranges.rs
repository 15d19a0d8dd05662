//! Figures that a run shows only within a range.

use Verdict::{Fail, Inconclusive, Pass};

use super::*;
use crate::measure::{CountedBy, Stall};

fn all_but_one(change: fn(&mut Record)) -> impl Fn(&mut Record) {
    move |record| {
        if record.index > 0 {
            change(record);
        }
    }
}

#[test]
fn among_streamed_replies_an_unstreamed_one_has_its_latency_as_its_ttft() {
    let lines = "assert ttft.median < 100ms\n assert answer_ttft.max <= 200ms\n assert tpot.max < 11ms\n assert tpot.max < 14ms";
    let run = Run::main(lines, all_but_one(unstreamed));
    assert_eq!(run.verdicts(), [Fail, Pass, Inconclusive, Pass]);
    assert_eq!(run.judged().metrics.ttft_ms.map(|ttft| (ttft.count, ttft.max)), Some((100, 200.0)));
}

#[test]
fn a_reply_that_never_answers_has_an_unbounded_answer_ttft() {
    let lines = "assert answer_ttft.p90 < 1s\n assert answer_ttft.p91 < 1h\n assert answer_ttft.mean < 1h
        assert attainment(answer_ttft < 1h) > 90%";
    let run = Run::main(lines, |record| record.first_answer = record.first_answer.filter(|_| record.index >= 10));
    assert_eq!(run.verdicts(), [Pass, Fail, Fail, Fail]);
}

#[test]
fn a_reply_without_cached_tokens_stays_in_the_count() {
    let lines = "assert cached_tokens.median > 50\n assert cached_tokens.max >= 90";
    let run = Run::main(lines, |record| record.cached_tokens = (record.index < 10).then_some(90));
    assert_eq!((run.verdicts(), run.first().reason), (vec![Inconclusive, Pass], Some(ReasonCode::NotReported)));
}

#[test]
fn a_buffered_stream_bounds_its_pace_only_by_its_latency() {
    let lines = "assert tpot.p99 < 50ms\n assert itl.median < 50ms\n assert attainment(tpot < 50ms) > 90%\n assert tpot.p99 < 101ms";
    for gaps in [vec![0; 15], Vec::new()] {
        let run = Run::main(lines, |record| {
            record.gaps.clone_from(&gaps);
            answer_after(record, 1500.0);
        });
        assert_eq!(run.verdicts(), [Inconclusive, Inconclusive, Inconclusive, Pass]);
        assert_eq!(run.first().reason, Some(ReasonCode::Buffered));
    }
}

#[test]
fn a_stream_that_is_flushed_in_pieces_has_the_pace_of_its_later_pieces() {
    // Tokens are made 10 ms apart, and passed on 20 at a time.
    let run = Run::main("assert tpot.max < 9ms\n assert tpot.max < 10.1ms\n assert itl.median < 9ms", |record| {
        (record.output_tokens, record.gaps) =
            (Some(60), (1..60).map(|it| if it % 20 == 0 { 200_000 } else { 0 }).collect());
        answer_after(record, 250.0);
    });
    assert_eq!(run.verdicts(), [Inconclusive, Pass, Inconclusive]);
}

#[test]
fn a_few_tokens_an_event_still_decide() {
    let lines = "assert tpot.max < 10.1ms\n assert tpot.max < 9ms\n assert itl.max == 40ms";
    let run = Run::main(lines, |record| {
        (record.output_tokens, record.gaps) = (Some(128), vec![40_000; 31]);
        answer_after(record, 50.0);
    });
    assert_eq!(run.verdicts(), [Pass, Fail, Pass]);
}

#[test]
fn estimated_tokens_decide_only_with_room() {
    let lines = "assert output_tokens.mean < 20\n assert output_tokens.mean < 25\n assert output_tokens.mean >= 16";
    let estimated = |asked: u32| {
        Run::main(lines, |it| (it.output_counted_by, it.asked_output_tokens) = (Some(CountedBy::Estimate), Some(asked)))
    };
    assert_eq!([estimated(99).verdicts(), estimated(16).verdicts()], [[Inconclusive, Pass, Pass], [Pass; 3]]);
}

#[test]
fn a_rate_over_a_span_that_is_short_beside_a_reply_is_a_range() {
    // 32 users at 2 s a reply are 16 a second, but their first replies all come at once.
    let run = Run::new(
        "stage main { concurrency = 32; duration = 2.2s }\n assert steady_throughput > 50\n assert throughput > 15",
    );
    let run = run.stage("main", 64.0 / 2.2, 2.2, |record| {
        record.due = (2e3 * (record.index / 32) as f64).into();
        record.sent = Some(record.due);
        answer_after(record, 1850.0);
    });
    assert_eq!((run.verdicts(), run.first().reason), (vec![Inconclusive, Pass], Some(ReasonCode::ShortSpan)));
}

#[test]
fn what_the_server_gave_to_a_warm_ups_requests_fails_no_throughput() {
    let stages = "stage warm { rate = 10; duration = 4s; warmup = true }\n stage main { rate = 10; duration = 30s }";
    let slow = |record: &mut Record| answer_after(record, 1850.0);
    let run =
        Run::new(&format!("{stages}\n assert throughput > 9.3\n assert throughput > 9.9\n assert throughput > 10.2"));
    assert_eq!(
        run.stage("warm", 10.0, 4.0, slow).stage("main", 10.0, 30.0, slow).verdicts(),
        [Pass, Inconclusive, Fail]
    );
}

#[test]
fn requests_that_queue_behind_the_burst_after_a_stall_fail_nothing() {
    let mut run = Run::main("assert ttft.p90 < 100ms\n assert ttft.p90 < 10ms", |record| {
        answer_after(record, if (30..60).contains(&record.index) { 1000.0 } else { 50.0 });
    });
    assert_eq!(run.verdicts(), [Fail, Fail]);
    run.recording.stalls.push(Stall {
        start: 2e3.into(),
        end: 2970.0.into(),
        backlog_end: 6e3.into(),
        delay_ms: 970.0,
    });
    assert_eq!(run.verdicts(), [Inconclusive, Fail]);
}

#[test]
fn refusals_of_the_burst_after_a_stall_are_not_the_servers_failures() {
    let mut run = Run::main("", |record| {
        if record.index == 25 {
            record.sent = Some(3e3.into());
            fail(record, ErrorKind::Http429);
        }
    });
    assert_eq!(run.judged().verdict, Fail);
    run.recording.stalls.push(Stall { start: 2e3.into(), end: 3e3.into(), backlog_end: 4e3.into(), delay_ms: 1e3 });
    assert_eq!(run.judged().verdict, Inconclusive);
}

#[test]
fn lost_records_leave_only_the_failures_that_they_could_not_reverse() {
    let lines =
        "assert ttft.p50 < 40ms\n assert ttft.min < 40ms\n assert ttft.p50 < 1s\n assert every 1s: ttft.max < 40ms";
    let mut run = Run::main(lines, healthy);
    run.records.truncate(90);
    assert_eq!((run.verdicts(), run.first().coverage), (vec![Fail, Inconclusive, Inconclusive, Fail], Some(0.9)));
}
