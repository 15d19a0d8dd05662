//! Which runs make up a history's reference, and what `baseline.` reads from it.

use chrono::{DateTime, TimeDelta};

use super::*;
use crate::measure::Ending;
use crate::summary::{FORMAT, RunResult, ScenarioTrend, Standing, history_entries};
use crate::verdict::history::{Acceptance, Entry, History, Reference, ScenarioHistory};

const GATE: &str = "assert ttft.median <= 1.1 * baseline.ttft.median";

/// One run a night, each judged against the earlier ones.
#[derive(Default)]
struct Nights {
    entries: Vec<Entry>,
    acceptances: Vec<Acceptance>,
}

fn with_ttft(lines: &str, ms: f64) -> Run {
    Run::main(lines, |record| answer_after(record, ms))
}

impl Nights {
    fn scenario(&self) -> ScenarioHistory {
        let mut history = History::new(self.entries.clone(), self.acceptances.clone());
        history.scenarios.shift_remove("s").unwrap_or_default()
    }

    fn judge(&self, run: &Run, allow_missing: bool) -> ScenarioResult {
        let scenario = self.scenario();
        judge(run.case(), Baseline::History(Reference::new(&scenario, run.case(), allow_missing).unwrap())).unwrap()
    }

    fn add(&mut self, mut run: Run) -> Run {
        let now = DateTime::UNIX_EPOCH + TimeDelta::days(self.entries.len() as i64);
        run.recording.started_at = now;
        let scenario = self.judge(&run, true);
        let result = RunResult {
            format: FORMAT,
            verdict: scenario.verdict,
            partial: scenario.partial,
            version: String::new(),
            started_at: now,
            labels: Default::default(),
            skipped: 0,
            not_run: Vec::new(),
            scenarios: vec![scenario],
        };
        let history = History::new(self.entries.clone(), self.acceptances.clone());
        self.entries.extend(history_entries(&history, &result, &[run.case()], now).unwrap());
        run
    }

    fn accept(&mut self) {
        let run = &self.entries.last().unwrap().run;
        let id = format!("accepted {}", run.id);
        self.acceptances.push(Acceptance { id, accepted_at: run.added_at, scenario: "s".into(), run: run.id.clone() });
    }

    fn standings(&self) -> Vec<Standing> {
        ScenarioTrend::of("s", &self.scenario()).unwrap().runs.iter().map(|run| run.standing).collect()
    }

    fn last_verdict(&self) -> Verdict {
        self.entries.last().unwrap().verdict
    }
}

#[test]
fn the_reference_is_pinned_so_that_a_slow_creep_fails() {
    let mut nights = Nights::default();
    for night in 0..40 {
        nights.add(with_ttft(GATE, 100.0 * 1.005_f64.powi(night)));
    }
    // The first ten average 102.3 ms, and 10% more than that is passed on night 24.
    assert_eq!(nights.entries.iter().position(|entry| entry.verdict == Verdict::Fail), Some(24));
    assert!(nights.entries[24..].iter().all(|entry| entry.verdict == Verdict::Fail));
    assert_eq!(nights.standings()[9..11], [Standing::Reference, Standing::ReferenceFull]);
}

#[test]
fn a_failed_or_partial_run_never_joins_the_reference() {
    let mut nights = Nights::default();
    nights.add(with_ttft(GATE, 100.0));
    nights.add(with_ttft(GATE, 200.0));
    let mut interrupted = with_ttft(GATE, 50.0);
    interrupted.recording.ending = Ending::Interrupted;
    nights.add(interrupted);
    nights.add(Run::main(GATE, one_in_fifty_fails));
    assert_eq!(nights.standings(), [Standing::Reference, Standing::NotPassed, Standing::Unusable, Standing::Unusable]);
    let limit = nights.judge(&with_ttft(GATE, 101.0), false).assertions[0].limit.unwrap();
    assert!((limit - 110.0).abs() < 1e-6, "{limit}");
}

#[test]
fn an_accepted_run_begins_a_new_reference() {
    let mut nights = Nights::default();
    nights.add(with_ttft(GATE, 100.0));
    nights.add(with_ttft(GATE, 200.0));
    nights.accept();
    nights.add(with_ttft(GATE, 205.0));
    assert_eq!(nights.last_verdict(), Verdict::Pass);
    assert_eq!(nights.standings(), [Standing::BeforeAccept, Standing::Reference, Standing::Reference]);
}

#[test]
fn a_run_is_never_its_own_baseline() {
    let mut nights = Nights::default();
    let only = nights.add(with_ttft(GATE, 100.0));
    let result = nights.judge(&only, false);
    assert_eq!(result.verdict, Verdict::Error);
    assert_says(&result.assertions[0].detail, "holds only this run");
}

#[test]
fn another_workload_is_an_error_until_it_is_accepted() {
    let faster =
        || Run::new(&format!("stage main {{ rate = 20; duration = 10s }}\n{GATE}")).stage("main", 20.0, 10.0, healthy);
    let mut nights = Nights::default();
    nights.add(with_ttft(GATE, 50.0));
    assert_says(&nights.judge(&faster(), true).assertions[0].detail, "another workload: the load of stage `main`");
    nights.add(faster());
    assert_eq!(nights.last_verdict(), Verdict::Error);
    nights.accept();
    nights.add(faster());
    assert_eq!(nights.last_verdict(), Verdict::Pass);
}

#[test]
fn a_new_figure_is_missing_until_a_passing_run_has_it() {
    let gate = "assert ttft.p90 <= 1.1 * baseline.ttft.p90";
    let mut nights = Nights::default();
    nights.add(with_ttft(GATE, 100.0));
    assert_eq!(nights.judge(&with_ttft(gate, 101.0), false).verdict, Verdict::Error);
    nights.add(with_ttft(gate, 100.0));
    let verdicts = [101.0, 120.0].map(|ms| nights.judge(&with_ttft(gate, ms), false).verdict);
    assert_eq!(verdicts, [Verdict::Pass, Verdict::Fail]);
}

#[test]
fn a_reference_of_one_run_gives_each_figure_as_that_run_would() {
    let lines = r#"
        assert recovery(ttft.max < 80ms, 1s) <= baseline.recovery(ttft.max<80ms, 1s)
        assert attainment(ttft < 80ms) >= baseline.attainment(ttft < 80ms)
        assert model("base").latency.mean <= baseline.model("base").latency.mean
        assert stage("main").requests == baseline.requests
        assert errors <= baseline.errors
        assert every 5s: ttft.max <= baseline.ttft.max"#;
    let slow_until = |last| Run::main(lines, |it| answer_after(it, if it.index < last { 100.0 } else { 50.0 }));
    let mut nights = Nights::default();
    let first = nights.add(slow_until(30));
    let tonight = slow_until(50);
    let (of_history, of_run) = (nights.judge(&tonight, false), tonight.against(&first));
    assert_eq!(of_run.assertions[0].limit, Some(3000.0));
    for (ours, theirs) in of_history.assertions.iter().zip(&of_run.assertions) {
        assert_eq!(ours.verdict, theirs.verdict, "{}", ours.text);
        assert!((ours.limit.unwrap() - theirs.limit.unwrap()).abs() < 1e-6, "{}", ours.text);
    }
}

#[test]
fn a_deleted_run_is_missed_only_if_it_was_in_the_reference() {
    let mut nights = Nights::default();
    for _ in 0..12 {
        nights.add(with_ttft(GATE, 100.0));
    }
    nights.entries.remove(10);
    assert_eq!(nights.scenario().lost(), None);
    let first = nights.entries.remove(0);
    assert_eq!(nights.scenario().lost(), Some(&*first.run.id));
    nights.accept();
    assert_eq!(nights.scenario().lost(), None);
}
