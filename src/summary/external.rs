//! Judges a scenario by another tool's result: its assertions, and the rules that need no writing.

use std::io;

use super::scenario::{assertion_result, place};
use super::{ScenarioResult, StageResult};
use crate::measure::figure::{count, counted};
use crate::plan::{Load, Scenario, Simulator};
use crate::query::external::{ExternalResult, Pace, Summarised, lone_stage};
use crate::verdict::baseline::Earlier;
use crate::verdict::blame::examine;
use crate::verdict::checks::{ALLOW_HELP, bounds_errors};
use crate::verdict::evaluate::Placed;
use crate::verdict::{Baseline, Problem, Verdict};

/// Of `written`, only the assertions, the confidence and the names of the stages count.
pub fn judge_external(written: &Scenario, external: &ExternalResult, baseline: Baseline) -> io::Result<ScenarioResult> {
    // The file says what was measured, whichever target the scenario would have had.
    let mut plan = written.clone();
    plan.targets.iter_mut().for_each(|target| target.simulator = external.simulated.then(Simulator::default));
    let (rules, earlier) = (place(&plan), Earlier::standing_in(&plan, external, baseline));
    let examined = examine(&plan, &rules, [&Summarised { external, plan: Some(&plan) }, &earlier])?;
    let mut assertions: Vec<_> =
        rules.iter().zip(examined).map(|(rule, it)| assertion_result(&plan, rule, it.finding)).collect();
    for assertion in assertions.iter_mut().filter(|it| external.partial && it.measured.is_some()) {
        assertion.verdict = Verdict::Inconclusive;
        assertion.detail += ", but the run was interrupted";
    }
    let judged: Vec<_> = rules.iter().zip(&assertions).filter(|(_, it)| !it.skipped).map(|(rule, _)| rule).collect();
    let problems = problems(&plan, external, &judged);
    let verdicts = problems.iter().map(|it| it.verdict).chain(assertions.iter().map(|it| it.verdict));
    let elapsed_s = external.duration_s.unwrap_or_default();
    let stage = StageResult {
        name: lone_stage(&plan).map_or(external.tool, |stage| &stage.name).to_owned(),
        target: plan.targets.first().map(|target| target.name.clone()).unwrap_or_default(),
        warmup: false,
        start_s: 0.0,
        end_s: elapsed_s,
        metrics: external.metrics(),
        server: Default::default(),
        capacity: None,
        search: None,
    };
    Ok(ScenarioResult {
        name: plan.name.clone(),
        file: plan.quote.file.clone(),
        line: plan.quote.line,
        case: plan.case.clone(),
        verdict: verdicts.max().unwrap_or(Verdict::Pass),
        simulated: external.simulated,
        partial: external.partial,
        elapsed_s,
        problems,
        warnings: warnings(&plan, external),
        metrics: external.metrics(),
        stages: vec![stage],
        assertions,
        targets: Vec::new(),
        models: Vec::new(),
        datasets: Vec::new(),
        turns: Vec::new(),
        error_messages: Vec::new(),
        timelines: Vec::new(),
        distributions: Vec::new(),
        baseline: earlier.survey().and_then(Result::ok).map(|(shown, _)| shown),
    })
}

fn problems(plan: &Scenario, external: &ExternalResult, judged: &[&Placed]) -> Vec<Problem> {
    let at_header =
        |verdict, message: String| Problem { source: Some(plan.quote.clone()), ..Problem::new(verdict, message) };
    let (errors, tool) = (external.errors.unwrap_or(0), external.tool);
    let said = external.error_message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    let failures = format!("{} of {} failed{said}", count(errors), counted(external.metrics().requests, "request"));
    // A bound on any narrower scope has no value here, so it fails by itself.
    let are_allowed = judged.iter().any(|rule| bounds_errors(rule, |_| true));
    let mut problems = Vec::from_iter(match (external.successes, errors) {
        (0, 0) => Some(at_header(Verdict::Fail, format!("nothing was measured: {tool} counted no request"))),
        (0, _) => Some(at_header(Verdict::Fail, format!("no request succeeded: {failures}"))),
        (_, 1..) if !are_allowed => {
            Some(Problem { help: Some(ALLOW_HELP.into()), ..at_header(Verdict::Fail, failures) })
        }
        _ => None,
    });
    if external.partial {
        problems.push(Problem::new(Verdict::Inconclusive, "the run was interrupted, so its results are partial"));
    }
    if plan.targets.len() > 1 {
        problems.push(at_header(
            Verdict::Error,
            format!("a file of {tool} is of one server, and cannot stand for `targets`"),
        ));
    }
    problems.extend(plan.stages.iter().filter(|stage| matches!(stage.load, Load::Search(_))).map(|search| {
        let message = format!("a file of {tool} is of one load, and cannot stand for the search `{}`", search.name);
        Problem { source: Some(search.quote.clone()), ..Problem::new(Verdict::Error, message) }
    }));
    problems
}

fn warnings(plan: &Scenario, external: &ExternalResult) -> Vec<String> {
    let (tool, written) = (external.tool, Pace::of(plan));
    let other_load = external.pace.filter(|sent| *sent != written);
    let remarks = [
        other_load.map(|sent| format!("{tool} ran with {sent}, and the scenario has {written}")),
        external
            .errors
            .is_none()
            .then(|| format!("this file of {tool} does not count failed requests, so they go unseen")),
        (!plan.aborts.is_empty()).then(|| "`abort if` acts only while benchrun sends, so it was not checked".into()),
    ];
    remarks.into_iter().flatten().chain(external.caveats.iter().cloned()).collect()
}
