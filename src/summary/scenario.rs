//! Judges a recorded scenario: its assertions, and the built-in checks.

use std::io;

use super::assertions::Assertions;
use super::causes::{self, Causes};
use super::error_messages::ErrorMessages;
use super::overview::{Figures, Overview};
use super::result::{ScenarioResult, TenantResult};
use super::warnings::Warnings;
use crate::plan::Scenario;
use crate::query::{Case, Listener, OfTenant, Reason, read_run};
use crate::verdict::checks::{self, AbortMetrics};
use crate::verdict::{Baseline, Queries, Results, Verdict, place};

/// A shard has metrics but no verdict, unless it could not run.
pub fn measure_shard(case: Case) -> io::Result<ScenarioResult> {
    let plan = Scenario { assertions: Vec::new(), ..case.plan.clone() };
    let baseline = Baseline::Missing { reason: "a shard is not compared", allowed: true };
    let mut result = judge(Case { plan: &plan, ..case }, baseline)?;
    result.problems.retain(|problem| problem.verdict == Verdict::Error);
    let verdict = if result.problems.is_empty() { Verdict::Inconclusive } else { Verdict::Error };
    Ok(ScenarioResult { verdict, partial: true, ..result })
}

pub fn judge(case: Case, baseline: Baseline) -> io::Result<ScenarioResult> {
    let (plan, rules) = (case.plan, place(case.plan));
    let queries = Queries::of(&rules);
    let (mut overview, mut aborts) = (Overview::new(case), AbortMetrics::new(plan));
    let (mut warnings, mut errors) = (Warnings::default(), ErrorMessages::default());
    let mut tenants: Vec<_> = plan.tenants().map(|name| (name, Overview::of_tenant(case, Some(name)))).collect();
    let mut of_tenants: Vec<_> =
        tenants.iter_mut().map(|(name, listener)| OfTenant { tenant: Some(name), listener }).collect();
    let mut listeners: Vec<&mut dyn Listener> = vec![&mut overview, &mut aborts, &mut warnings, &mut errors];
    listeners.extend(of_tenants.iter_mut().map(|listener| listener as &mut dyn Listener));
    let (delivery, answers) = read_run(case, &queries.of_run, listeners)?;
    let mut assertions = Assertions::judge(plan, Results::Run(case), baseline, rules, queries, answers);
    let mut problems = checks::problems(&delivery, &assertions.judged);
    problems.extend(aborts.problems(case));

    let (verdict, skipped) = assertions.verdict(&problems);
    let of_spans = (0..delivery.spans.len()).flat_map(|span| delivery.span_shortfalls(span));
    let mut shortfalls = delivery.run_shortfalls().into_iter().chain(of_spans);
    // An abort or a broken target is itself the verdict on the whole plan.
    let partial = shortfalls.any(|reason| reason.is_partial() && !matches!(reason, Reason::Aborted | Reason::Broken));
    let figures = overview.finish();
    let earlier = match baseline {
        Baseline::Found(Results::Run(earlier)) => Some(earlier),
        _ => None,
    };
    let causes = Causes { delivery: &delivery, baseline: earlier.filter(|_| assertions.baseline.is_some()) };
    let has_failed_check = problems.iter().any(|problem| problem.verdict == Verdict::Fail);
    let explanations = causes.explain(&assertions.failures, has_failed_check)?;
    for (index, explanation) in explanations.of_assertions {
        let result = &mut assertions.results[index];
        (result.what_changed, result.worst_requests) = (explanation.what_changed, explanation.worst_requests);
    }
    Ok(ScenarioResult {
        name: plan.name.clone(),
        file: plan.quote.file.clone(),
        line: plan.quote.line,
        case: plan.case.clone(),
        verdict,
        skipped,
        simulated: plan.is_simulated(),
        partial,
        interleave_s: plan.interleave.map(|block| block.as_secs_f64()),
        elapsed_s: figures.elapsed_s,
        problems,
        what_changed: explanations.of_failed_requests,
        servers: causes::identities(case, earlier),
        warnings: warnings.finish(&delivery).into_iter().chain(assertions.warning).collect(),
        metrics: figures.metrics,
        stages: figures.stages,
        assertions: assertions.results,
        targets: figures.targets,
        models: figures.models,
        datasets: figures.datasets,
        turns: figures.turns,
        tenants: tenants.into_iter().map(|(name, overview)| tenant_result(name, overview.finish())).collect(),
        error_messages: errors.commonest(),
        timelines: figures.timelines,
        distributions: [figures.distributions, assertions.baseline_curves].concat(),
        baseline: assertions.baseline,
    })
}

fn tenant_result(name: &str, Figures { metrics, stages, timelines, .. }: Figures) -> TenantResult {
    TenantResult { name: name.to_owned(), metrics, stages, timelines }
}
