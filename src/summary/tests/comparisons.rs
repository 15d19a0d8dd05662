//! The test of one run or target against another. How often it is wrong is measured in `calibration`.

use Verdict::{Fail, Inconclusive, Pass};

use super::*;
use crate::plan::Key;
use crate::query::{Answer, Estimate, read_run, reference_band};
use crate::summary::{Mark, compare};
use crate::verdict::{Queries, Test, place};

/// TTFTs that the workload spreads from 10 ms to over a second, and the machine by 1%.
fn server(workload: u64, night: u64, slowdown: f64) -> impl FnMut(&mut Record) {
    move |record| {
        let draw = |key: Key| (key.indexed(record.index).bits() % 1_000_000) as f64 / 1e6;
        let (of_workload, of_machine) = (draw(Key::new(workload)), draw(Key::new(night).named("machine")));
        answer_after(record, 10.0 / (of_workload + 0.005) * (0.99 + 0.02 * of_machine) * slowdown);
    }
}

fn night(lines: &str, seed: u64, number: u64, slowdown: f64) -> Run {
    let run = Run::new(&format!("{MAIN}\n seed = {seed}\n confidence = 95%\n{lines}"));
    run.stage("main", 100.0, 10.0, server(seed, number, slowdown))
}

fn tonight(lines: &str, seed: u64, slowdown: f64) -> AssertionResult {
    night(lines, seed, 2, slowdown).against(&night("", 0, 1, 1.0)).assertions.remove(0)
}

const WITH_ROOM: &str = "assert ttft.p95 <= 1.1 * baseline.ttft.p95";
const NO_WORSE: &str = "assert ttft.p95 <= baseline.ttft.p95";

#[test]
fn runs_with_one_seed_are_paired_and_decide_what_others_cannot() {
    let found = [tonight(WITH_ROOM, 0, 1.0), tonight(NO_WORSE, 0, 1.15), tonight(WITH_ROOM, 7, 1.0)];
    let expected = [(Pass, Test::Paired), (Fail, Test::Paired), (Inconclusive, Test::Unpaired)];
    assert_eq!(found.each_ref().map(|it| (it.verdict, it.test.unwrap())), expected);
    assert_says(&found[0].detail, "by a paired test");
}

#[test]
fn a_baseline_whose_sends_were_late_is_named_as_the_cause_and_not_drift() {
    let mut before = night("", 0, 1, 1.0);
    for record in &mut before.records {
        record.sent = Some(record.due + (record.first_token.unwrap() - record.due) / 18);
    }
    let found = night(WITH_ROOM, 0, 2, 1.0).against(&before).assertions.remove(0);
    assert_eq!((found.verdict, found.reason), (Inconclusive, Some(ReasonCode::ClientDelay)), "{}", found.detail);
}

#[test]
fn a_pair_decides_however_its_ratio_is_written() {
    for gate in ["A / B < 1.1", "(A - B) / B < 0.1", "B * 1.1 >= A", "not (A > 1.1 * B)", "abs(A - B) < 0.11 * B"] {
        let gate = format!("assert {}", gate.replace('A', "ttft.p95").replace('B', "baseline.ttft.p95"));
        assert_eq!(
            [1.0, 1.1, 1.25].map(|slowdown| tonight(&gate, 0, slowdown).verdict),
            [Pass, Inconclusive, Fail],
            "{gate}"
        );
    }
}

#[test]
fn noise_that_a_pair_shares_still_counts_against_a_constant() {
    let limit = 1.05 * night("", 0, 1, 1.0).judged().metrics.ttft_ms.unwrap().p95;
    let gate = format!("drift = 0%\n assert max(ttft.p95, baseline.ttft.p95) < {limit}ms");
    assert_eq!(tonight(&gate, 0, 1.0).verdict, Inconclusive);
}

#[test]
fn where_drift_is_the_limit_more_requests_are_not_the_advice() {
    let gate = "assert ttft.mean <= baseline.ttft.mean";
    let found = tonight(gate, 0, 1.04);
    assert_eq!((found.verdict, found.reason, found.requests_needed), (Inconclusive, Some(ReasonCode::Drift), None));
    assert!((0.058..0.063).contains(&found.smallest_change.unwrap()), "{:?}", found.smallest_change);
    assert_eq!(tonight(gate, 0, 1.065).verdict, Fail);
    assert_eq!(tonight(&format!("drift = 1%\n{gate}"), 0, 1.04).verdict, Fail);
}

#[test]
fn an_attainment_drifts_as_far_as_its_timings_would_move_it() {
    let verdict = |limit_ms: u32, slowdown: f64| {
        let share = format!("attainment(ttft < {limit_ms}ms)");
        tonight(&format!("assert {share} >= baseline.{share} - 1%"), 0, slowdown).verdict
    };
    assert_eq!([verdict(1000, 1.0), verdict(12, 1.05), verdict(12, 1.15)], [Pass, Inconclusive, Fail]);
}

#[test]
fn confidence_is_shared_among_failures_and_among_the_passes_of_an_or() {
    let (no_worse, with_room) = ("ttft.mean <= baseline.ttft.mean", "ttft.mean <= 1.07 * baseline.ttft.mean");
    let suite = |gate: &str| format!("assert {gate}\n").repeat(10);
    assert_eq!(
        [tonight(&format!("assert {no_worse}"), 0, 1.07), tonight(&suite(no_worse), 0, 1.07)].map(|it| it.verdict),
        [Fail, Inconclusive]
    );
    let either = format!("assert {with_room} or {with_room}");
    assert_eq!(
        [tonight(&suite(with_room), 0, 1.0), tonight(&either, 0, 1.0)].map(|it| it.verdict),
        [Pass, Inconclusive]
    );
}

#[test]
fn compare_marks_a_figure_worse_exactly_when_a_gate_fails_it() {
    for (seed, slowdown) in itertools::iproduct!([0, 7], [1.0, 1.05, 1.06, 1.07, 1.08, 1.2, 1.6, 2.5]) {
        let (before, after) = (night("", 0, 1, 1.0), night(NO_WORSE, seed, 2, slowdown));
        let sides = [&before, &after].map(|run| Some(Results::Run(run.case())));
        let compared = compare("s", &["1".into(), "2".into()], &sides).unwrap();
        let row = compared.sections[0].metrics.iter().find(|row| row.metric == "ttft.p95").unwrap();
        let (change, fails) = (row.changes[0].as_ref().unwrap(), after.against(&before).verdict == Fail);
        let is_above_zero = change.interval.unwrap().low > Some(0.0);
        assert_eq!((change.mark == Mark::Worse, is_above_zero), (fails, fails), "seed {seed}, {slowdown} times");
    }
}

#[test]
fn interleaved_targets_have_no_drift_between_them() {
    assert_eq!(plan(&format!("{MAIN}\n targets = [a, b]\n interleave = 1s")).drift_between_targets(), 0.0);
    let verdict = |keys: &str| {
        let gate =
            format!("{keys}\n targets = [a, b]\n assert target(\"b\").ttft.mean <= 1.03 * target(\"a\").ttft.mean");
        night(&gate, 0, 1, 1.0).on("b").stage("main", 100.0, 10.0, server(0, 2, 1.0)).first().verdict
    };
    assert_eq!([verdict(""), verdict("drift = 0%")], [Inconclusive, Pass]);
}

#[test]
fn a_stage_that_may_stop_early_needs_more_the_earlier_it_is() {
    let verdict = |stage: &str| {
        let run = Run::new(&format!("confidence = 95%\n stage main {{ rate = 10; {stage} }}\n assert error_rate < 1%"));
        run.stage("main", 10.0, 50.0, healthy).first().verdict
    };
    let stages = ["duration = 500s", "duration = 500s; until = decided", "duration = 60s; until = decided"];
    assert_eq!(stages.map(verdict), [Pass, Inconclusive, Pass]);
}

fn figure(run: &Run) -> Estimate {
    let queries = Queries::of(&place(&run.plan)).of_run;
    let Answer::Whole(Ok(estimate)) = read_run(run.case(), &queries, Vec::new()).unwrap().1.remove(0) else { panic!() };
    estimate
}

#[test]
fn five_reference_runs_show_their_own_spread() {
    let gate = "assert ttft.mean <= baseline.ttft.mean";
    let found = |speeds: &[f64], seed: u64, slowdown: f64| {
        let summary = |(number, &speed): (u64, &f64)| figure(&night(gate, 0, number, speed)).summary().unwrap();
        let (runs, now) = ((1..).zip(speeds).map(summary).collect::<Vec<_>>(), night(gate, seed, 0, slowdown));
        let rules = place(&now.plan);
        let queries = Queries::of(&rules);
        let measure = queries.of_run[0].measure;
        let is_in_band = reference_band(measure, &runs, 0.95, 0.025).unwrap().contains(figure(&now).value.unwrap());
        let answers =
            [figure(&now), Estimate::of_reference(measure, &runs).unwrap()].map(|it| vec![Answer::Whole(Ok(it))]);
        let finding = queries.findings(&now.plan, &rules, answers).remove(0);
        (finding.verdict, finding.test.unwrap(), is_in_band)
    };
    let (steady, wild) = ([1.0, 1.004, 0.996, 1.002, 0.998], [1.0, 1.1, 0.9, 1.05, 0.95]);
    assert_eq!(found(&steady[..4], 0, 1.03), (Inconclusive, Test::Paired, true));
    assert_eq!(found(&steady, 0, 1.03), (Fail, Test::History, false));
    assert_eq!(found(&wild, 0, 1.15), (Inconclusive, Test::History, true));
    // Runs of one seed say nothing of how far another seed moves the figure.
    assert!((1..6).all(|seed| found(&steady, seed, 1.0).0 == Inconclusive));
}
