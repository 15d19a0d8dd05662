//! `baseline.`, comparisons of runs, and new assertions on an old plan.

use Verdict::{Error, Fail, Pass};

use super::*;
use crate::measure::Ending;
use crate::summary::{Mark, compare};
use crate::verdict::amend;

const GATE: &str = "assert ttft.p50 <= 1.1 * baseline.ttft.p50";

fn against(run: &Run, baseline: &Run) -> ScenarioResult {
    judge(run.case(), Baseline::Run(baseline.case())).unwrap()
}

#[test]
fn a_slower_run_fails_against_its_baseline() {
    let baseline = Run::main("", healthy);
    assert_eq!(against(&Run::main(GATE, |it| answer_after(it, 54.0)), &baseline).verdict, Pass);
    let result = against(&Run::main(GATE, |it| answer_after(it, 60.0)), &baseline);
    assert_eq!((result.verdict, result.baseline.unwrap().metrics.requests), (Fail, 100));
    assert_eq!(result.assertions[0].detail, "measured 60ms over 100 requests, against 55ms");
}

#[test]
fn a_baseline_that_cannot_stand_for_this_run_is_an_error_that_says_why() {
    let changed = |change: fn(&mut Run)| {
        let mut baseline = Run::main("", healthy);
        change(&mut baseline);
        baseline
    };
    let cases = [
        (changed(|it| it.recording.ending = Ending::Interrupted), "is partial: it was interrupted"),
        (changed(|it| it.records.truncate(50)), "is partial"),
        (changed(|it| it.plan.targets[0].simulator = None), "is of a real server"),
        (changed(|it| it.plan.datasets[0].shuffle ^= true), "the dataset of stage `main` differs"),
        (changed(|it| it.plan = plan("stage main { rate = 11; duration = 10s }")), "the load of stage `main` differs"),
        (Run::main("", |it| it.sent = Some(later(it.due, 200.0))), "did not get its load"),
    ];
    for (baseline, reason) in cases {
        let result = against(&Run::main(GATE, healthy), &baseline);
        assert_eq!((result.verdict, result.baseline), (Error, None));
        assert_says(&result.assertions[0].detail, reason);
    }
}

#[test]
fn a_baseline_may_differ_in_its_seed_its_targets_name_and_other_stages() {
    let stages = "seed = 5\n target = b\n stage extra { rate = 1; duration = 1s }";
    let baseline = Run::new(&format!("{stages}\n{MAIN}"))
        .on("b")
        .stage("extra", 1.0, 1.0, healthy)
        .stage("main", 10.0, 10.0, healthy);
    let run =
        Run::new(&format!("stage main {{ rate = 10; duration = 10s; {GATE} }}")).stage("main", 10.0, 10.0, healthy);
    assert_eq!(against(&run, &baseline).verdict, Pass);
}

#[test]
fn a_baseline_that_may_be_missing_excuses_only_what_needs_it() {
    let first_night = |lines: &str, change: fn(&mut Record)| {
        let result =
            judge(Run::main(lines, change).case(), Baseline::Missing { reason: "none", allowed: true }).unwrap();
        (result.verdict, result.assertions[0].skipped)
    };
    assert_eq!(Run::main(GATE, healthy).judged().verdict, Error);
    assert_eq!(first_night(GATE, healthy), (Pass, true));
    assert_eq!(first_night("assert every 5s: ttft.p50 < baseline.ttft.p50", healthy), (Pass, true));
    assert_eq!(first_night(&format!("{GATE} and ttft.p50 < 1ms"), healthy), (Fail, false));
    assert_eq!(first_night("assert error_rate <= baseline.error_rate", one_in_fifty_fails), (Fail, true));
}

#[test]
fn a_change_is_marked_only_when_it_is_more_than_noise() {
    let run = |seed: u64, scale: f64| {
        Run::new(MAIN).stage("main", 50.0, 10.0, move |record| {
            answer_after(record, scale * (50 + crate::plan::Key::new(seed).indexed(record.index).bits() % 50) as f64);
        })
    };
    let runs = [
        run(1, 1.0),
        run(2, 1.0),
        run(3, 1.3),
        run(4, 0.7),
        Run::new("stage main { rate = 5; duration = 1s }").stage("main", 5.0, 1.0, healthy),
    ];
    let names = ["a", "b", "c", "d", "e"].map(String::from);
    let changes = compare("s", &names, &runs.each_ref().map(|run| Some(run.case()))).unwrap();
    let marks: Vec<_> = changes.sections[0].metrics[0].changes.iter().map(|it| Some(it.as_ref()?.mark)).collect();
    assert_eq!(marks, [Some(Mark::WithinNoise), Some(Mark::Worse), Some(Mark::Better), None]);
    assert_eq!(changes.problems, ["`e` is of another workload: the load of stage `main` differs"]);
}

#[test]
fn what_a_saved_run_cannot_answer_is_refused() {
    let search = |require: &str| format!("search limit {{ rate = 1..10; duration = 1s; require {require} }}");
    let refusal = |saved: &str, written: &str| amend(&plan(saved), &plan(written)).unwrap_err().remove(0).message;
    assert_says(&refusal(MAIN, "stage new { rate = 1; duration = 1s; assert errors == 0 }"), "has no stage `new`");
    assert_says(
        &refusal(MAIN, &format!("{MAIN}\n targets = [a, b]\n assert target(\"b\").errors == 0")),
        "no target `b`",
    );
    assert_says(&refusal(MAIN, &format!("{MAIN}\n abort if errors > 0")), "`abort if`");
    assert_says(&refusal(&search("ttft.max < 1s"), &search("ttft.max < 2s")), "other `require` lines");
    assert!(amend(&plan(&search("attainment(ttft<1s) > 99%")), &plan(&search("attainment(ttft < 1s) > 99%"))).is_ok());
    let (amended, warning) =
        amend(&plan(MAIN), &plan("stage main { rate = 1; duration = 1s; assert errors == 0 }")).unwrap();
    assert_eq!((amended.stages, amended.assertions.len()), (plan(MAIN).stages, 1));
    assert_says(&warning.unwrap(), "the saved run's load");
}
