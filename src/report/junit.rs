//! `junit.xml`: a suite for each scenario, with a case for its built-in checks and one for each assertion.
//! JUnit has no word for inconclusive, so that is an `<error>`: no reader may take it for a pass.

use std::time::Duration;

use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::finding::{Finding, is_missed};
use super::style::printable;
use super::{text, wording};
use crate::summary::{AssertionResult, RunResult, ScenarioResult};
use crate::verdict::Verdict;

const BUILT_IN: &str = "built-in checks";

pub fn render(result: &RunResult) -> String {
    let mut report = Report::new("benchrun");
    report.set_timestamp(result.started_at).set_time(duration(wording::elapsed_s(result)));
    report.add_test_suites(result.scenarios.iter().map(|scenario| suite(result, scenario)));
    for name in &result.not_run {
        report.add_test_suite(lone_case(&printable(name), BUILT_IN, skipped("not run: the run ended before it")));
    }
    if let Some(status) = status_of_run(result) {
        report.add_test_suite(lone_case("benchrun", "the whole run", status));
    }
    report.to_string().expect("writing XML to a string cannot fail")
}

/// What is wrong with the run that no scenario shows, such as a signal between two of them.
fn status_of_run(result: &RunResult) -> Option<TestCaseStatus> {
    let unexplained = result.scenarios.iter().all(|scenario| scenario.verdict < result.verdict);
    match (result.verdict, result.partial) {
        (Verdict::Pass, true) => Some(skipped(wording::PARTIAL)),
        (verdict, true) => Some(missed(verdict.min(Verdict::Error), wording::PARTIAL, "")),
        (verdict, false) if unexplained && verdict != Verdict::Pass => {
            Some(missed(verdict, &wording::counts(result), ""))
        }
        _ => None,
    }
}

fn suite(run: &RunResult, scenario: &ScenarioResult) -> TestSuite {
    let name = printable(&scenario.name);
    let mut suite = TestSuite::new(&name);
    suite.set_time(duration(scenario.elapsed_s));
    suite.add_property(("simulated", scenario.simulated.to_string().as_str()));
    suite.add_property(("partial", scenario.partial.to_string().as_str()));
    for (key, value) in &run.labels {
        suite.add_property((printable(&format!("label.{key}")).as_str(), printable(value).as_str()));
    }
    let mut built_in = case(&name, BUILT_IN, built_in_status(scenario), Some((&scenario.file, scenario.line)));
    built_in.set_time(duration(scenario.elapsed_s)).set_system_out(text::scenario(scenario).trim_end());
    suite.add_test_case(built_in);
    // Readers merge cases of one name, and the same assertion may be written twice.
    let mut seen = std::collections::HashMap::new();
    for assertion in &scenario.assertions {
        let title = printable(&format!("{}{}", assertion.text, wording::place(assertion)));
        let repeat = *seen.entry(title.clone()).and_modify(|times| *times += 1).or_insert(1);
        let title = if repeat == 1 { title } else { format!("{title} ({repeat})") };
        let mut case = case(&name, &title, assertion_status(assertion), Some((&assertion.source.file, assertion.line)));
        case.set_system_out(printable(&assertion.detail));
        suite.add_test_case(case);
    }
    suite
}

fn built_in_status(scenario: &ScenarioResult) -> TestCaseStatus {
    let explained =
        scenario.assertions.iter().any(|assertion| is_missed(assertion) && assertion.verdict >= scenario.verdict);
    let unexplained = (!explained).then_some(scenario.verdict);
    let verdict = scenario.problems.iter().map(|problem| problem.verdict).chain(unexplained).max();
    match verdict.unwrap_or(Verdict::Pass) {
        Verdict::Pass if scenario.partial => skipped(wording::PARTIAL),
        Verdict::Pass => TestCaseStatus::success(),
        verdict => {
            let message = scenario.problems.iter().map(|problem| &problem.message).join("; ");
            let description =
                scenario.problems.iter().map(|problem| Finding::of_problem(problem).render()).join("\n\n");
            missed(verdict, if message.is_empty() { wording::verdict(verdict) } else { &message }, &description)
        }
    }
}

fn assertion_status(assertion: &AssertionResult) -> TestCaseStatus {
    match assertion.verdict {
        _ if assertion.skipped => skipped(&assertion.detail),
        Verdict::Pass => TestCaseStatus::success(),
        verdict => missed(verdict, &assertion.detail, &Finding::of_assertion(assertion).render()),
    }
}

fn missed(verdict: Verdict, message: &str, description: &str) -> TestCaseStatus {
    let kind = if verdict == Verdict::Fail { NonSuccessKind::Failure } else { NonSuccessKind::Error };
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(wording::verdict(verdict)).set_message(printable(message));
    if !description.is_empty() {
        status.set_description(description);
    }
    status
}

fn skipped(message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(printable(message));
    status
}

fn case(suite: &str, name: &str, status: TestCaseStatus, place: Option<(&str, usize)>) -> TestCase {
    let mut case = TestCase::new(name, status);
    case.set_classname(suite);
    if let Some((file, line)) = place {
        case.extra.insert("file".into(), printable(file).into());
        case.extra.insert("line".into(), line.to_string().into());
    }
    case
}

fn lone_case(suite_name: &str, name: &str, status: TestCaseStatus) -> TestSuite {
    let mut suite = TestSuite::new(suite_name);
    suite.add_test_case(case(suite_name, name, status, None));
    suite
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
