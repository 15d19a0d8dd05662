//! Judges a scenario by another tool's result: its assertions, and the built-in checks.

use super::assertions::Assertions;
use super::result::{ScenarioResult, StageResult};
use crate::plan::{Scenario, Simulator};
use crate::query::{ExternalResult, lone_stage};
use crate::verdict::{Baseline, Queries, Results, checks, place};

pub fn judge_external(written: &Scenario, external: &ExternalResult, baseline: Baseline) -> ScenarioResult {
    // The file says what was measured, whichever target the scenario would have had.
    let mut plan = written.clone();
    plan.targets.iter_mut().for_each(|target| target.simulator = external.simulated.then(Simulator::default));
    let external = &external.as_run_of(&plan);
    let rules = place(&plan);
    let queries = Queries::of(&rules);
    let answers = external.answer(&queries.of_run, Some(&plan));
    let assertions = Assertions::judge(&plan, Results::External(external), baseline, rules, queries, answers);
    let problems = checks::external_problems(&plan, external, &assertions.judged);
    let (verdict, skipped) = assertions.verdict(&problems);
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
        blocks: Vec::new(),
        decided_at: None,
    };
    ScenarioResult {
        name: plan.name.clone(),
        file: plan.quote.file.clone(),
        line: plan.quote.line,
        case: plan.case.clone(),
        verdict,
        skipped,
        simulated: external.simulated,
        partial: external.partial,
        interleave_s: None,
        elapsed_s,
        problems,
        what_changed: None,
        servers: Vec::new(),
        warnings: assertions.warning.into_iter().collect(),
        metrics: external.metrics(),
        stages: vec![stage],
        assertions: assertions.results,
        targets: Vec::new(),
        models: Vec::new(),
        datasets: Vec::new(),
        turns: Vec::new(),
        tenants: Vec::new(),
        error_messages: Vec::new(),
        timelines: Vec::new(),
        distributions: Vec::new(),
        baseline: assertions.baseline,
    }
}
