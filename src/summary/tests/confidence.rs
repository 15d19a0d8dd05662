//! Verdicts at a confidence. How often they are wrong is measured in `calibration`.

use Verdict::{Fail, Inconclusive, Pass};

use super::*;
use crate::plan::Key;

/// Independent TTFTs, evenly spread from 0 to 100 ms.
fn uniform(seed: u64) -> impl FnMut(&mut Record) {
    move |record| answer_after(record, (Key::new(seed).indexed(record.index).bits() % 100_000) as f64 / 1e3)
}

fn run(requests: f64, lines: &str, change: impl FnMut(&mut Record)) -> Run {
    Run::new(&format!("{MAIN}\n confidence = 95%\n{lines}")).stage("main", requests / 10.0, 10.0, change)
}

#[test]
fn only_a_clear_margin_decides() {
    for (near, far_below, far_above) in [
        ("ttft.median < 50ms", "ttft.median < 30ms", "ttft.median < 70ms"),
        ("ttft.mean < 50ms", "ttft.mean < 30ms", "ttft.mean < 70ms"),
        ("attainment(ttft < 50ms) > 50%", "attainment(ttft < 30ms) > 50%", "attainment(ttft < 70ms) > 50%"),
    ] {
        let lines = format!("assert {near}\n assert {far_below}\n assert {far_above}");
        assert_eq!(run(500.0, &lines, uniform(1)).verdicts(), [Inconclusive, Fail, Pass], "{near}");
    }
}

#[test]
fn it_needs_as_many_requests_as_the_binomial_bound_and_says_how_many() {
    for condition in ["ttft.p99 < 1h", "error_rate < 1%", "attainment(ttft < 1h) >= 99%"] {
        let lines = format!("assert {condition}");
        assert_eq!([298.0, 300.0].map(|count| run(count, &lines, healthy).first().verdict), [Inconclusive, Pass]);
        let needed = run(100.0, &lines, healthy).first().requests_needed.unwrap();
        assert!((199..=210).contains(&needed), "{condition}: {needed}");
    }
}

#[test]
fn slow_requests_in_one_burst_prove_less_than_scattered_ones() {
    let verdict = |is_slow: fn(u64) -> bool| {
        let slow_down = |record: &mut Record| answer_after(record, if is_slow(record.index) { 900.0 } else { 50.0 });
        run(2000.0, "assert ttft.p95 < 500ms", slow_down).first().verdict
    };
    assert_eq!([verdict(|index| index % 33 == 0), verdict(|index| index < 61)], [Pass, Inconclusive]);
}

#[test]
fn slow_requests_far_below_the_limit_do_not_stop_a_pass() {
    let hiccup = |record: &mut Record| answer_after(record, 50.0 + (100.0 - record.index as f64).max(0.0));
    assert_eq!(run(2000.0, "assert ttft.p99 < 1s", hiccup).first().verdict, Pass);
}

#[test]
fn any_formula_of_two_estimates_allows_for_the_noise_of_both() {
    let (a, b) = ("target(\"a\").ttft.median", "target(\"b\").ttft.median");
    let median = run(500.0, "", uniform(1)).judged().metrics.ttft_ms.unwrap().median;
    let lines = format!(
        "targets = [a, b]\n assert {a} <= {b}\n assert {a} / {b} < 1.5\n assert abs({a} - {b}) > 0.01ms
         assert min({a}, {b}) < {median}ms + 1ms\n assert {a} > 2 * {b}\n assert {a} <= 2 * {a}"
    );
    let run = run(500.0, &lines, uniform(1)).on("b").stage("main", 50.0, 10.0, uniform(1));
    assert_eq!(run.verdicts()[..2], [Inconclusive, Pass]);
    assert_eq!(run.verdicts()[2..], [Inconclusive, Inconclusive, Fail, Pass]);
}

#[test]
fn a_form_without_an_interval_goes_by_the_measured_value_and_says_so() {
    for condition in ["ttft.max < 100ms", "errors < 1", "output_tokens.median == 16", "every 5s: ttft.p99 < 100ms"] {
        let found = run(20.0, &format!("assert {condition}"), uniform(1)).first();
        assert_eq!((found.verdict, found.interval), (Pass, None));
        assert_says(&found.detail, "so the measured value decides");
    }
}

#[test]
fn without_confidence_the_interval_is_shown_and_a_thin_margin_draws_a_warning() {
    let result =
        Run::main("assert ttft.mean < 53ms\n assert ttft.mean < 90ms\n assert error_rate < 1%", uniform(1)).judged();
    let interval = result.assertions[0].interval.unwrap();
    assert!(interval.low < Some(50.0) && interval.high > Some(53.0), "{interval:?}");
    assert_eq!(result.assertions.iter().map(|it| it.warnings.len()).collect::<Vec<_>>(), [1, 0, 0]);
}
