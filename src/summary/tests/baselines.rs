//! `baseline.`, comparisons of runs, and new assertions on an old plan.

use Verdict::{Error, Fail, Pass};

use super::*;
use crate::measure::Ending;
use crate::summary::{Mark, compare};
use crate::verdict::with_new_assertions;

const GATE: &str = "assert ttft.p50 <= 1.1 * baseline.ttft.p50";

fn against(run: &Run, baseline: &Run) -> ScenarioResult {
    run.against(baseline)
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
        (changed(|it| it.plan.datasets[0].salt = Some(false)), "the dataset's `salt` of stage `main` differs"),
        (changed(|it| it.plan.targets[0].ignore_eos = Some(false)), "the target's `ignore_eos` differs"),
        (changed(|it| _ = it.plan.targets[0].body.insert("n".into(), 2.into())), "the target's `body` differs"),
        (Run::main("", one_in_fifty_fails), "broke a built-in check: stage `main`: 2 of 100 requests failed"),
        (Run::main("", |it| it.sent = Some(later(it.due, 200.0))), "did not get its load"),
    ];
    for (baseline, reason) in cases {
        let result = against(&Run::main(GATE, healthy), &baseline);
        assert_eq!((result.verdict, result.baseline), (Error, None));
        assert_says(&result.assertions[0].detail, reason);
    }
}

#[test]
fn a_baseline_may_differ_in_its_seed_its_targets_name_and_later_stages() {
    let baseline = Run::new(&format!("seed = 5\n target = b\n{MAIN}\n stage extra {{ rate = 1; duration = 1s }}"));
    let mut baseline = baseline.on("b").stage("main", 10.0, 10.0, healthy).stage("extra", 1.0, 1.0, healthy);
    let run = Run::new(&format!("stage main {{ rate = 10; duration = 10s; {GATE} }}"));
    baseline.plan.targets[0].models.clone_from(&run.plan.targets[0].models);
    assert_eq!(against(&run.stage("main", 10.0, 10.0, healthy), &baseline).verdict, Pass);
}

#[test]
fn all_that_came_before_a_stage_is_part_of_its_workload() {
    let run = |before: &str| {
        let stages = format!("{before}\n stage main {{ rate = 10; duration = 10s; {GATE} }}");
        Run::new(&stages).stage("warm", 1.0, 1.0, healthy).stage("main", 10.0, 10.0, healthy)
    };
    let warm = "stage warm { rate = 1; duration = 1s; warmup = true }";
    assert_eq!(against(&run(warm), &run(warm)).verdict, Pass);
    for (before, reason) in [
        (format!("pause = 1s\n{warm}"), "the scenario's `pause` differs"),
        (warm.replace("rate = 1", "rate = 9"), "the load of stage `warm` differs"),
    ] {
        assert_says(&against(&run(&before), &run(warm)).assertions[0].detail, reason);
    }
}

#[test]
fn a_file_is_known_by_its_rows_and_not_by_its_name() {
    let run = |name: &str, digest: u64| {
        let stage = format!("stage main {{ rate = 10; duration = 10s; dataset file {{ path = \"{name}\" }} }}");
        let mut run = Run::new(&format!("{stage}\n{GATE}")).stage("main", 10.0, 10.0, healthy);
        run.recording.digests.insert("file".into(), digest);
        run
    };
    assert_eq!(against(&run("a.jsonl", 1), &run("b.jsonl", 1)).verdict, Pass);
    assert_says(
        &against(&run("a.jsonl", 1), &run("a.jsonl", 2)).assertions[0].detail,
        "the content of the dataset's file",
    );
}

#[test]
fn a_baseline_that_only_missed_an_assertion_can_be_used() {
    let baseline = Run::main("assert error_rate < 1%", one_in_fifty_fails);
    assert_eq!((baseline.judged().verdict, against(&Run::main(GATE, healthy), &baseline).verdict), (Fail, Pass));
}

#[test]
fn the_clients_delay_in_the_baseline_does_not_raise_the_limit() {
    let late = Run::main("", |record| {
        record.sent = Some(later(record.due, 90.0));
        answer_after(record, 140.0);
    });
    let found = against(&Run::main(GATE, |it| answer_after(it, 150.0)), &late).assertions.remove(0);
    assert_eq!((found.verdict, found.reason), (Verdict::Inconclusive, Some(ReasonCode::ClientDelay)));
    assert_says(&found.detail, "the limit may be 55ms to 154ms");
}

#[test]
fn what_a_stages_edges_do_to_a_rate_cancels_against_the_same_load() {
    let lines = "stage warm { rate = 10; duration = 4s; warmup = true }\n stage main { rate = 10; duration = 10s }
        assert throughput >= 0.99 * baseline.throughput";
    let slow = |record: &mut Record| answer_after(record, 3000.0);
    let run = Run::new(lines).stage("warm", 10.0, 4.0, slow).stage("main", 10.0, 10.0, slow);
    assert_eq!(against(&run, &run).verdict, Pass);
}

#[test]
fn a_baseline_that_may_be_missing_excuses_only_what_needs_it() {
    let first_night = |lines: &str, change: fn(&mut Record)| {
        let result =
            judge(Run::main(lines, change).case(), Baseline::Missing { reason: "none", allowed: true }).unwrap();
        assert_eq!(result.skipped, result.verdict == Pass);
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
    let changes = compare("s", &names, &runs.each_ref().map(|run| Some(Results::Run(run.case())))).unwrap();
    let marks: Vec<_> = changes.sections[0].metrics[0].changes.iter().map(|it| Some(it.as_ref()?.mark)).collect();
    assert_eq!(marks, [Some(Mark::WithinNoise), Some(Mark::Worse), Some(Mark::Better), None]);
    assert_eq!(changes.problems, ["`e` is of another workload: the load of stage `main` differs"]);
}

#[test]
fn what_a_saved_run_cannot_answer_is_refused() {
    let search = |require: &str| format!("search limit {{ rate = 1..10; duration = 1s; require {require} }}");
    let amend = |saved: &Scenario, written: &Scenario| with_new_assertions(saved, &Recording::default(), written);
    let refusal = |saved: &str, written: &str| amend(&plan(saved), &plan(written)).unwrap_err().remove(0).message;
    assert_says(&refusal(MAIN, &format!("{MAIN}\n stage new {{ rate = 1; duration = 1s }}")), "has no stage `new`");
    assert_says(&refusal(MAIN, &format!("{MAIN}\n targets = [a, b]")), "no target `b`");
    assert_says(
        &refusal(MAIN, &format!("{MAIN}\n targets = [a, b]\n assert target(\"b\").errors == 0")),
        "no target `b`",
    );
    assert_says(&refusal(MAIN, &format!("{MAIN}\n abort if errors > 0")), "`abort if`");
    assert_says(&refusal(&search("ttft.max < 1s"), &search("ttft.max < 2s")), "other `require` lines");
    assert!(amend(&plan(&search("attainment(ttft<1s) > 99%")), &plan(&search("attainment(ttft < 1s) > 99%"))).is_ok());
}

#[test]
fn a_saved_run_of_another_load_neither_passes_nor_fails() {
    let mut run = Run::main("", healthy);
    let written = plan("stage main { rate = 1000; duration = 10s }\n assert ttft.max < 1s\n assert ttft.max < 1ms");
    (run.plan, run.recording) = with_new_assertions(&run.plan, &run.recording, &written).unwrap();
    assert_eq!((run.verdicts(), run.judged().partial), (vec![Verdict::Inconclusive; 2], false));
    assert_says(&run.judged().problems[0].message, "the load of stage `main` differs");
}
