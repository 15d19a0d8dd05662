//! Load that was not delivered gives no pass.

use Verdict::{Fail, Inconclusive, Pass};

use super::*;
use crate::measure::CountedBy;
use crate::verdict::{lint, message};

const LIMITS: &str = "assert latency.p50 < 1s\n assert latency.p50 < 1ms";

fn reasons(result: &ScenarioResult) -> Vec<ReasonCode> {
    result.problems.iter().filter_map(|problem| problem.reason).collect()
}

#[test]
fn replies_far_shorter_than_was_forced_are_not_the_load() {
    let run = |short: u64, asked: u32, forces_length: bool| {
        let mut run = Run::main(LIMITS, |it| it.asked_output_tokens = Some(if it.index < short { asked } else { 16 }));
        run.recording.spans[0].forces_length = forces_length;
        run
    };
    assert_eq!(run(6, 23, true).verdicts(), [Inconclusive, Fail]);
    assert_eq!(
        (reasons(&run(6, 23, true).judged()), run(6, 23, true).first().coverage),
        (vec![ReasonCode::ShortReplies], Some(0.94))
    );
    for whole in [run(5, 23, true), run(100, 22, true), run(100, 256, false)] {
        assert_eq!(whole.verdicts(), [Pass, Fail]);
    }
}

#[test]
fn short_replies_do_not_excuse_a_low_request_rate() {
    let lines = "assert throughput > 1000\n assert throughput > 0.01\n assert output_throughput > 100000";
    let mut run = Run::main(lines, |it| it.asked_output_tokens = Some(256));
    run.recording.spans[0].forces_length = true;
    assert_eq!(run.verdicts(), [Fail, Inconclusive, Inconclusive]);
}

#[test]
fn prompts_that_the_server_truncated_are_not_the_load() {
    let verdict = |asked: u32, counted: u32, cached: Option<u32>| {
        let mut run = Run::main(LIMITS, |record| {
            (record.asked_input_tokens, record.input_tokens, record.cached_tokens) =
                (Some(asked), Some(counted), cached);
            record.input_counted_by = Some(CountedBy::Server);
        });
        run.plan.targets[0].simulator = None;
        run.first().verdict
    };
    assert_eq!([verdict(8000, 2048, None), verdict(8000, 2048, Some(2000))], [Inconclusive; 2]);
    assert_eq!([verdict(8000, 5600, None), verdict(600, 100, None), verdict(8000, 100, Some(7900))], [Pass; 3]);
}

#[test]
fn a_stage_that_the_cap_cut_gives_no_pass_to_what_is_asserted_of_it() {
    let lines = "assert stage(\"main\").ttft.max < 1s\n assert ttft.max < 1s";
    let verdicts = |share: f64| {
        let mut run = Run::main(lines, healthy);
        run.recording.spans[0].cut_to = Some(share);
        run.verdicts()
    };
    assert_eq!([verdicts(0.49), verdicts(0.5)], [[Inconclusive, Pass], [Pass, Pass]]);
}

#[test]
fn a_measured_stage_that_sent_nothing_is_inconclusive() {
    let run = Run::main("stage users { concurrency = 8; duration = 2s }\n assert errors == 0", healthy);
    for run in [run.clone(), run.stage("users", 0.0, 2.0, healthy)] {
        assert_eq!((run.first().verdict, reasons(&run.judged())), (Inconclusive, vec![ReasonCode::NothingSent]));
    }
    let pause = Run::main("stage idle { rate = 0; duration = 2s }\n assert errors == 0", healthy);
    assert_eq!(pause.stage("idle", 0.0, 2.0, healthy).judged().verdict, Pass);
}

#[test]
fn what_the_plan_shows_cannot_pass_is_refused() {
    let errors = |lines: &str| lint::errors(&plan(lines)).into_iter().map(|it| it.message).collect::<String>();
    let peak = |cap: u32, rule: &str| {
        errors(&format!("requests = {cap}\n{MAIN}\n stage peak {{ rate = 100; duration = 2s\n{rule} }}"))
    };
    assert_says(&peak(199, "assert ttft.max < 1s"), "cut `peak` to 49.5% of its load");
    assert_says(&peak(100, ""), "cut `peak` to 0% of its load");
    assert_eq!([peak(200, "assert ttft.max < 1s"), peak(101, "")], ["", ""]);
    assert_says(&errors("search s { concurrency = 8..64; requests = 4; require errors == 0 }"), "offered only 50%");
    let windows = |duration: &str| {
        errors(&format!("stage a {{ rate = 1; duration = {duration} }}\n assert every 1ms: errors < 1"))
    };
    assert_says(&windows("1000001ms"), "1,000,001 windows");
    assert_eq!(windows("1000s"), "");
}

#[test]
fn the_manual_gives_every_reason_with_its_remedy() {
    let manual = include_str!("../../../docs/gating.md");
    let schema = schemars::schema_for!(ReasonCode);
    for name in schema.get("enum").unwrap().as_array().unwrap() {
        let start = format!("| `{}` |", name.as_str().unwrap());
        let remedy = message::remedy(serde_json::from_value(name.clone()).unwrap());
        let row = manual.lines().find(|line| line.starts_with(&start)).unwrap_or_else(|| panic!("no row for {name}"));
        assert_says(&row.to_lowercase(), &remedy.to_lowercase());
    }
}
