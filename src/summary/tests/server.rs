//! `server()`.

use Verdict::{Fail, Inconclusive, Pass};

use super::*;
use crate::measure::{Bucket, Histogram};

/// A scrape each second from 0 to `last`.
fn scraped(mut run: Run, last: u32, series: impl Fn(f64) -> Option<Vec<(&'static str, f64)>>) -> Run {
    let scrape = |second: u32| {
        let series = series(second.into());
        Scrape {
            scenario: "s".into(),
            no_endpoint: false,
            histograms: Vec::new(),
            target: "a".into(),
            at: (f64::from(second) * 1e3).into(),
            error: series.is_none().then(|| "status 500".into()),
            series: series.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)).collect(),
        }
    };
    run.scrapes = (0..=last).map(scrape).collect();
    run
}

#[test]
fn a_gauge_is_read_for_the_stage_that_asks() {
    let stages = "stage a { rate = 10; duration = 4s; assert server(\"queue\").max == 4 }
                  stage b { rate = 10; duration = 4s; assert server(\"queue\").mean == 6.5 }
                  assert every 2s: server(\"queue\").max < 8";
    let run = Run::new(stages).stage("a", 10.0, 4.0, healthy).stage("b", 10.0, 4.0, healthy);
    let result = scraped(run, 9, |second| Some(vec![("tgi_queue_size", second)])).judged();
    assert_eq!(result.assertions.iter().map(|it| it.verdict).collect::<Vec<_>>(), [Pass, Pass, Fail]);
    assert_says(&result.assertions[2].detail, "from 2s to 4s of `b`; 1 of 4");
    assert_eq!(result.stages[1].server["queue"].max, 8.0);
    assert_eq!(result.timelines[0].bins.iter().filter_map(|bin| bin.queue).sum::<f64>(), 36.0);
}

#[test]
fn a_counter_is_summed_over_its_series() {
    let series = |second: f64| {
        Some(vec![("tokens_total{engine=\"0\"}", 5000.0 + second), ("tokens_total{engine=\"1\"}", 10.0 * second)])
    };
    let lines =
        "assert server(\"tokens_total\").increase == 121\n assert server(\"tokens_total{engine=0}\").increase == 11";
    assert_eq!(scraped(Run::main(lines, healthy), 11, series).verdicts(), [Pass, Pass]);
}

#[test]
fn an_absent_endpoint_or_metric_fails_with_the_reason() {
    let run = Run::main("assert server(\"queue\").max < 100", healthy);
    let mut no_endpoint = scraped(run.clone(), 0, |_| None);
    no_endpoint.scrapes[0].no_endpoint = true;
    let cases = [
        (no_endpoint, "the server gave no metrics (status 500)"),
        (scraped(run, 10, |_| Some(vec![("other", 0.0)])), "the server's metrics have no `queue`"),
    ];
    for (run, reason) in cases {
        assert_eq!(run.first().verdict, Fail);
        assert_says(&run.first().detail, reason);
    }
}

#[test]
fn a_gauge_is_judged_by_the_time_in_which_it_was_seen() {
    let lines =
        "assert server(\"queue\").max < 9\n assert server(\"queue\").median < 9\n assert server(\"queue\").max < 1";
    let mut run = scraped(Run::main(lines, healthy), 11, |_| Some(vec![("tgi_queue_size", 2.0)]));
    // A scrape that hangs is one failure, but hides several seconds.
    run.scrapes.drain(4..7);
    assert_eq!(run.verdicts(), [Inconclusive, Pass, Fail]);
    assert_eq!((run.first().reason, run.first().coverage), (Some(ReasonCode::MissedScrapes), Some(0.7)));
    assert_eq!(scraped(Run::main(lines, healthy), 11, |_| None).verdicts(), [Inconclusive; 3]);
}

#[test]
fn an_increase_needs_a_reading_at_both_ends() {
    let verdict = |missed: f64, count: f64| {
        let run = Run::main("assert server(\"preempted_total\").increase < 1", healthy);
        scraped(run, 11, |second| (second != missed).then(|| vec![("preempted_total", count)])).first().verdict
    };
    assert_eq!([verdict(5.0, 50.0), verdict(0.0, 50.0), verdict(11.0, 50.0)], [Pass, Inconclusive, Inconclusive]);
    // A counter that is still at zero has not risen, whenever it is first read.
    assert_eq!(verdict(0.0, 0.0), Pass);
}

#[test]
fn readings_of_several_processes_are_not_one_series() {
    let lines = "assert server(\"preempted_total\").increase < 1\n assert server(\"queue\").max < 9";
    let replicas = |second: f64| {
        let (count, started) = if second % 2.0 == 0.0 { (900.0, 1.7e9) } else { (40.0, 1.8e9) };
        Some(vec![("preempted_total", count), ("tgi_queue_size", 5.0), ("process_start_time_seconds", started)])
    };
    let result = scraped(Run::main(lines, healthy), 11, replicas).judged();
    assert!(
        result.assertions.iter().all(|it| it.reason == Some(ReasonCode::SeveralProcesses)),
        "{:?}",
        result.assertions
    );
    let unnamed = scraped(Run::main(lines, healthy), 11, |second| replicas(second).map(|series| series[..2].to_vec()));
    assert_eq!(unnamed.first().reason, Some(ReasonCode::SeveralProcesses));
}

#[test]
fn an_abort_on_a_metric_that_no_scrape_had_rules_out_a_pass() {
    let judged = |name: &str| {
        let run = Run::main(&format!("abort if server(\"{name}\").max > 10"), healthy);
        scraped(run, 11, |_| Some(vec![("tgi_queue_size", 0.0)])).judged()
    };
    assert_eq!([judged("queue").verdict, judged("qeue").verdict], [Pass, Inconclusive]);
    assert_says(&judged("qeue").problems[0].message, "no scrape had `qeue`");
}

/// Each second adds nine first tokens of 0.3 s and one of 0.8 s, to 900 earlier ones under 0.25 s.
fn with_ttft_histogram(run: Run, last: u32) -> Run {
    let mut run = scraped(run, last, |_| Some(Vec::new()));
    for (scrape, second) in run.scrapes.iter_mut().zip(0..) {
        let seconds = f64::from(second);
        let buckets = [(0.0, 0.25, 900.0), (0.25, 0.5, 9.0 * seconds), (0.5, 1.0, seconds)];
        let buckets = buckets.map(|(above, up_to, count)| Bucket { above, up_to: Some(up_to), count });
        let histogram = Histogram { buckets: buckets.into(), sum: Some(90.0 + 3.5 * seconds) };
        scrape.histograms = vec![("vllm:time_to_first_token_seconds{engine=\"0\"}".into(), histogram)];
    }
    run
}

#[test]
fn a_histogram_decides_by_the_increase_of_its_buckets() {
    for (condition, verdict) in [
        ("server(\"ttft\").p90 < 500ms", Pass),
        ("server(\"ttft\").p90 < 250ms", Fail),
        ("server(\"ttft\").p90 < 400ms", Inconclusive),
        ("server(\"ttft\").p95 < 500ms", Fail),
        ("server(\"ttft\").min >= 250ms", Pass),
        ("server(\"ttft\").max < 900ms", Inconclusive),
        ("server(\"ttft\").mean < 351ms and server(\"ttft\").mean > 349ms", Pass),
        ("server(\"ttft\").count == 110", Pass),
        ("server(\"vllm:time_to_first_token_seconds\").median < 600ms", Pass),
        ("server(\"vllm:time_to_first_token_seconds\").median < 0.6", Pass),
        ("200ms > server(\"vllm:time_to_first_token_seconds\").median", Fail),
    ] {
        let first = with_ttft_histogram(Run::main(&format!("assert {condition}"), healthy), 11).first();
        assert_eq!(first.verdict, verdict, "{condition}: {:?}", first.detail);
        assert_eq!(first.reason == Some(ReasonCode::WideBuckets), verdict == Inconclusive, "{condition}");
    }
}

#[test]
fn a_histogram_gives_no_pass_without_all_its_observations() {
    let whole = with_ttft_histogram(Run::main("assert server(\"ttft\").p99 < 2s", healthy), 11);
    assert_eq!(whole.first().verdict, Pass);
    let changed = |change: fn(&mut Vec<Scrape>)| {
        let mut run = whole.clone();
        change(&mut run.scrapes);
        run.first()
    };
    assert_eq!(changed(|scrapes| scrapes.truncate(6)).reason, Some(ReasonCode::MissedScrapes));
    assert_eq!(changed(|scrapes| drop(scrapes.drain(..3))).reason, Some(ReasonCode::MissedScrapes));
    let restarted = changed(|scrapes| scrapes[5].histograms[0].1 = Histogram::default());
    assert_eq!(restarted.reason, Some(ReasonCode::SeveralProcesses));
    let idle = changed(|scrapes| scrapes.iter_mut().for_each(|it| it.histograms[0].1 = Histogram::default()));
    assert_eq!(idle.verdict, Fail);
    let past_the_last_bound =
        changed(|scrapes| scrapes.iter_mut().for_each(|it| it.histograms[0].1.buckets[2].up_to = None));
    assert_eq!(past_the_last_bound.reason, Some(ReasonCode::WideBuckets));
}

#[test]
fn an_observation_at_a_stages_edge_may_be_of_either_stage() {
    let stages =
        "stage a { rate = 10; duration = 4.5s; assert server(\"ttft\").max < 2s; assert server(\"ttft\").median < 2s }
                  stage b { rate = 10; duration = 4s }";
    let mut run =
        with_ttft_histogram(Run::new(stages).stage("a", 10.0, 4.5, healthy).stage("b", 10.0, 4.0, healthy), 10);
    let slow = Bucket { above: 5.0, up_to: Some(10.0), count: 1.0 };
    run.scrapes[5..].iter_mut().for_each(|scrape| scrape.histograms[0].1.buckets.push(slow));
    assert_eq!(run.verdicts(), [Inconclusive, Pass]);
    assert_eq!(run.first().reason, Some(ReasonCode::StageEdge));
}
