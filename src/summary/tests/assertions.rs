//! Plain assertions, and the figures of a result.

use Verdict::{Fail, Inconclusive, Pass};

use super::*;
use crate::measure::CountedBy;
use crate::verdict::lint;

fn verdict(condition: &str, change: impl FnMut(&mut Record)) -> Verdict {
    Run::main(&format!("assert {condition}"), change).first().verdict
}

#[test]
fn a_result_has_the_measured_side_whichever_way_it_is_written() {
    let run = Run::main("assert 120ms > ttft.p90", |record| answer_after(record, 1.0 + record.index as f64));
    let found = run.first();
    assert_eq!((found.verdict, found.measured, found.limit, found.count), (Pass, Some(90.0), Some(120.0), Some(100)));
    assert_eq!(found.detail, "measured 90ms over 100 requests");
}

#[test]
fn a_value_on_the_limit_meets_only_a_relation_that_includes_it() {
    let conditions =
        ["ttft.max < 50ms", "ttft.max <= 50ms", "not ttft.max > 50ms", "not ttft.max >= 50ms", "ttft.max == 50ms"];
    assert_eq!(conditions.map(|it| verdict(it, healthy)), [Fail, Pass, Pass, Fail, Pass]);
    assert_eq!(["error_rate < 2%", "error_rate <= 2%"].map(|it| verdict(it, one_in_fifty_fails)), [Fail, Pass]);
}

#[test]
fn an_absent_operand_fails_however_it_is_wrapped() {
    for condition in [
        "ttft.p50 < 1s",
        "not ttft.p50 > 1s",
        "min(ttft.p50, 1ms) < 1s",
        "latency.p50 < 1s or ttft.p50 < 1s",
        "if(requests > 1, 1ms, ttft.p50) < 1s",
        "model(\"lora\").errors == 0",
        "requests / errors > 1",
    ] {
        assert_eq!(verdict(condition, unstreamed), Fail, "{condition}");
    }
    assert_says(&Run::main("assert ttft.p50 < 1s", unstreamed).first().detail, "the replies were not streamed");
}

#[test]
fn rounding_decides_nothing() {
    let spread = |record: &mut Record| answer_after(record, 1000.0 + record.index as f64 * 0.333);
    // The median of these is 1,832.167 ms.
    let lines =
        "assert ttft.median < 1832.167ms\n assert ttft.median > 1832.167ms\n assert not ttft.median <= 1832.167ms
                 assert ttft.median < 1834ms\n assert ttft.median > 1830.4ms";
    let run = Run::new(&format!("{MAIN}\n{lines}")).stage("main", 500.0, 10.0, spread);
    assert_eq!(run.verdicts(), [Inconclusive, Inconclusive, Inconclusive, Pass, Pass]);
}

#[test]
fn attainment_counts_failures_and_absent_values_as_misses() {
    let attained = |condition: &str, change: fn(&mut Record)| {
        Run::main(&format!("assert attainment({condition}) >= 1%"), change).first().measured.unwrap()
    };
    assert_eq!(attained("ttft < 60ms and tpot < 11ms", one_in_fifty_fails), 0.98);
    assert_eq!(attained("ttft < 60ms", unstreamed), 0.0);
    assert_eq!(attained("not ttft > 60ms", unstreamed), 0.0);
    assert_eq!(attained("not slot_wait > 1s", healthy), 0.0);
    assert_eq!(attained("tpot < 1ms", |record| record.output_tokens = Some(1)), 1.0);
    assert_eq!(attained("tpot < 1ms", healthy), 0.0);
}

#[test]
fn rates_are_over_the_union_of_the_stages_and_leave_out_warm_ups() {
    let stages = "stage warm { rate = 10; duration = 1s; warmup = true }
                  stage a { rate = 10; duration = 2s }\n stage b { rate = 20; duration = 2s }";
    let slow = |record: &mut Record| answer_after(record, 900.0);
    let run = Run::new(&format!("{stages}\n assert goodput(ttft < 1s) > 11.9\n assert stage(\"warm\").ttft.max == 2s"))
        .stage("warm", 10.0, 1.0, |record| answer_after(record, 2000.0))
        .stage("a", 10.0, 2.0, slow)
        .stage("b", 20.0, 2.0, slow);
    let result = run.judged();
    let metrics = &result.metrics;
    assert_eq!((metrics.requests, metrics.ttft_ms.unwrap().max, metrics.duration_s), (60, 900.0, Some(5.0)));
    assert_eq!(
        (metrics.throughput, metrics.output_throughput, metrics.offered_rate),
        (Some(12.0), Some(192.0), Some(15.0))
    );
    assert_eq!(result.stages[2].metrics.steady_throughput, Some(20.0));
    assert_eq!((result.verdict, result.assertions[0].measured, result.elapsed_s), (Pass, Some(12.0), 6.0));
}

#[test]
fn later_turns_lengthen_the_time_of_a_closed_loops_offered_rate_but_not_an_open_loops() {
    let offered = |load: &str| {
        let mut run = Run::new(&format!("stage a {{ {load}; requests = 10 }}")).stage("a", 10.0, 1.0, healthy);
        let mut last_turn = Record { turn: 2, due: later(Moment::default(), 11e3), ..run.records[9].clone() };
        last_turn.sent = Some(last_turn.due);
        answer_after(&mut last_turn, 50.0);
        run.records.push(last_turn);
        run.judged().metrics.offered_rate
    };
    assert_eq!((offered("concurrency = 2"), offered("rate = 10")), (Some(1.0), Some(11.0)));
}

#[test]
fn an_assertion_that_names_no_target_is_judged_for_each() {
    let lines = "targets = [a, b]\n assert ttft.p50 < 100ms\n assert target(\"a\").ttft.p50 < target(\"b\").ttft.p50";
    let result = Run::main(lines, healthy).on("b").stage("main", 10.0, 10.0, |it| answer_after(it, 200.0)).judged();
    let found: Vec<_> = result.assertions.iter().map(|it| (it.target.as_deref(), it.verdict)).collect();
    assert_eq!(found, [(Some("a"), Pass), (Some("b"), Fail), (None, Pass)]);
    assert_eq!(result.targets.iter().map(|it| it.metrics.ttft_ms.unwrap().max).collect::<Vec<_>>(), [50.0, 200.0]);
    assert_eq!((result.timelines.len(), result.distributions.len(), result.models.len()), (2, 6, 0));
}

#[test]
fn the_order_of_the_records_changes_nothing() {
    let lines = "confidence = 95%\n assert ttft.p95 < 900ms\n assert tpot.mean < 1s\n assert every 1s: ttft.p95 < 1s
                 assert model(\"lora\").throughput > 1";
    let mut queue = queueing(80);
    let mut run = Run::new(&format!("{MAIN}\n{lines}")).stage("main", 410.0, 10.0, |record| {
        queue(record);
        one_in_fifty_fails(record);
        record.model = Some(["base", "lora"][record.index as usize % 2].into());
    });
    let in_order = run.judged();
    run.records.sort_by_key(|record| crate::plan::Key::new(record.index).bits());
    assert_eq!(run.judged(), in_order);
    assert_eq!(in_order.models.iter().map(|it| it.metrics.errors).collect::<Vec<_>>(), [0, 82]);
    assert_eq!(in_order.error_messages.iter().map(|it| it.count).collect::<Vec<_>>(), [82]);
}

#[test]
fn a_timeline_holds_every_request_in_at_most_300_bins() {
    let result = Run::main("", |record| answer_after(record, if record.index == 3 { 500e3 } else { 50.0 })).judged();
    let timeline = &result.timelines[0];
    let total = |of: fn(&crate::summary::Bin) -> f64| timeline.bins.iter().map(of).sum::<f64>();
    assert_eq!((timeline.bin_s, timeline.bins.len()), (2.0, 251));
    assert_eq!((total(|bin| bin.due as f64), total(|bin| bin.succeeded as f64)), (100.0, 100.0));
    assert!((total(|bin| bin.in_flight) * timeline.bin_s - (500.15 + 99.0 * 0.2)).abs() < 0.01);
    assert_eq!(timeline.bins[0].ttft_ms, Some([50.0, 50.0, 500e3]));
}

#[test]
fn long_prompts_and_thin_percentiles_draw_warnings() {
    let mut run = Run::main("assert ttft.p99.9 < 1s", |record| {
        (record.asked_input_tokens, record.input_counted_by) = (Some(20), Some(CountedBy::Server));
    });
    run.plan.targets[0].simulator = None;
    let result = run.judged();
    assert_eq!((result.verdict, result.warnings.len()), (Pass, 1));
    assert_says(&result.warnings[0], "100 tokens on average, for 20 asked");
    assert_says(&result.assertions[0].warnings[0], "p99.9 of only 100 requests");
}

#[test]
fn a_stage_too_short_to_decide_draws_a_warning_before_the_run() {
    let warned = |lines: &str| {
        lint::warnings(&plan(&format!("{MAIN}\n{lines}"))).into_iter().flat_map(|it| it.help).collect::<String>()
    };
    assert_eq!(warned("assert ttft.p99 < 1s\n assert error_rate < 0.1%"), "");
    assert_says(&warned("assert ttft.p99.9 < 1s"), "at least 1,000");
    assert_says(&warned("assert every 1s: ttft.p95 < 1s"), "at least 20");
    assert_says(&warned("confidence = 95%\n assert ttft.p99 < 1s"), "at least 299");
    assert_says(&warned("confidence = 95%\n assert attainment(ttft < 1s) >= 99.9%"), "at least 2,995");
    assert_says(&warned("confidence = 95%\n assert error_rate <= 0%"), "`errors == 0`");
    assert_eq!(warned("confidence = 95%\n assert ttft.p95 < 1s\n assert error_rate < 5%"), "");
}
