//! `server()`.

use Verdict::{Fail, Inconclusive, Pass};

use super::*;

/// A scrape each second from 0 to `last`.
fn scraped(mut run: Run, last: u32, series: impl Fn(f64) -> Option<Vec<(&'static str, f64)>>) -> Run {
    let scrape = |second: u32| {
        let series = series(second.into());
        Scrape {
            scenario: "s".into(),
            no_endpoint: false,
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
