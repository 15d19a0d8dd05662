//! `server()`.

use Verdict::{Fail, Pass};

use super::*;

/// A scrape each second from 0 to `last`.
fn scraped(mut run: Run, last: u32, series: impl Fn(f64) -> Option<Vec<(&'static str, f64)>>) -> Run {
    let scrape = |second: u32| {
        let series = series(second.into());
        Scrape {
            scenario: "s".into(),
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
fn a_counter_survives_the_reset_of_one_of_its_series() {
    let series = |second: f64| {
        let reset = if second < 5.0 { 1000.0 + 10.0 * second } else { 10.0 * (second - 4.0) };
        Some(vec![("tokens_total{engine=\"0\"}", 5000.0 + second), ("tokens_total{engine=\"1\"}", reset)])
    };
    let lines =
        "assert server(\"tokens_total\").increase == 121\n assert server(\"tokens_total{engine=0}\").increase == 11";
    assert_eq!(scraped(Run::main(lines, healthy), 11, series).verdicts(), [Pass, Pass]);
}

#[test]
fn a_broken_or_absent_endpoint_fails_with_the_reason() {
    let run = Run::main("assert server(\"queue\").max < 100", healthy);
    let cases = [
        (run.clone(), "the server gave no metrics"),
        (scraped(run.clone(), 10, |_| None), "10 of 10 scrapes failed: status 500"),
        (scraped(run.clone(), 10, |second| (second < 6.0).then(|| vec![("tgi_queue_size", 0.0)])), "5 of 10 scrapes"),
        (scraped(run, 10, |_| Some(vec![("other", 0.0)])), "the server's metrics have no `queue`"),
    ];
    for (run, reason) in cases {
        assert_eq!(run.first().verdict, Fail);
        assert_says(&run.first().detail, reason);
    }
}
