//! Refuses what `interleave` cannot send, and the rules that short blocks cannot answer.

use std::time::Duration;

use itertools::Itertools;

use crate::plan::{
    Comparison, Load, Measure, Operand, RequestMetric, Rule, Scenario, ServerStatistic, Stage, Statistic, Target,
    Total, Unit, survey_rate,
};
use crate::syntax::Diagnostic;

/// The times of every block are kept in memory and saved.
const MOST_BLOCKS: u64 = 10_000;
/// The noise between blocks is estimated from the blocks themselves.
const FEWEST_BLOCKS: u64 = 10;

pub fn problems(plan: &Scenario) -> Vec<Diagnostic> {
    let Some(block) = plan.interleave else { return Vec::new() };
    let of_stages = plan.stages.iter().filter_map(|stage| Some(stage_error(stage, block)?.at(stage.quote.clone())));
    let of_assertions = plan.assertions.iter().filter_map(|rule| Some(assertion_error(rule)?.at(rule.quote.clone())));
    let of_aborts = plan.aborts.iter().filter_map(|rule| Some(abort_error(rule)?.at(rule.quote.clone())));
    let of_scenario = [target_error(&plan.targets), too_few_blocks(plan, block)].into_iter().flatten();
    of_scenario.map(|it| it.at(plan.quote.clone())).chain(of_stages).chain(of_assertions).chain(of_aborts).collect()
}

fn target_error(targets: &[Target]) -> Option<Diagnostic> {
    if targets.len() == 1 {
        return Some(Diagnostic::error("`interleave` needs two or more `targets`"));
    }
    let origin = |target: &Target| target.url.as_ref().map(|url| url.expose().origin());
    let compete = |[a, b]: &[&Target; 2]| a.launch != b.launch && origin(a).is_some() && origin(a) == origin(b);
    let [a, b] = targets.iter().filter(|target| target.launch.is_some()).array_combinations().find(compete)?;
    let message = format!("the targets `{}` and `{}` `launch` different servers at one address", a.name, b.name);
    Some(Diagnostic::error(message).help("with `interleave` both run at once, so give each a port of its own"))
}

fn stage_error(stage: &Stage, block: Duration) -> Option<Diagnostic> {
    match &stage.load {
        Load::Search(_) => Some(
            Diagnostic::error("a search cannot be interleaved, since each target would choose other probes")
                .help("move it to a scenario without `interleave`"),
        ),
        Load::Burst if !stage.warmup => Some(
            Diagnostic::error("`rate = inf` cannot be cut into blocks, since all its requests are due at once")
                .help("use `concurrency`, or leave out `interleave`"),
        ),
        _ => block_count(stage, block).filter(|count| *count > MOST_BLOCKS).map(|count| {
            Diagnostic::error(format!(
                "`interleave` cuts this stage into {count} blocks, and the most is {MOST_BLOCKS}"
            ))
            .help("use longer blocks")
        }),
    }
}

/// `None` if only the run can tell.
fn block_count(stage: &Stage, block: Duration) -> Option<u64> {
    let length = match (&stage.load, stage.requests) {
        (Load::Rate { curve, .. }, Some(_)) => survey_rate(curve, stage.duration, stage.requests).ok()?.duration,
        _ => stage.duration?,
    };
    length.as_nanos().div_ceil(block.as_nanos()).try_into().ok()
}

fn too_few_blocks(plan: &Scenario, block: Duration) -> Option<Diagnostic> {
    plan.confidence?;
    let measured = plan.stages.iter().filter(|stage| stage.is_measured());
    let count: u64 = measured.map(|stage| block_count(stage, block)).sum::<Option<_>>()?;
    (count < FEWEST_BLOCKS).then(|| {
        Diagnostic::warning(format!("too few blocks for `confidence` to decide much: the plan has {count}"))
            .help(format!("use shorter blocks or longer stages, for {FEWEST_BLOCKS} or more"))
    })
}

fn assertion_error(rule: &Rule) -> Option<Diagnostic> {
    let has_recovery = rule.condition.operands().iter().any(|it| matches!(it.measure, Measure::Recovery { .. }));
    if rule.every.is_some() || has_recovery {
        let error = Diagnostic::error("`every` and `recovery` need unbroken load, and `interleave` sends it in blocks");
        return Some(error.help("move this to a scenario without `interleave`"));
    }
    let operand = rule.condition.comparisons().into_iter().find_map(without_counterpart)?;
    let message =
        format!("with `interleave`, `{}` can be compared only with another target or a baseline", operand.text);
    Some(
        Diagnostic::error(message)
            .help("short blocks never build a long queue, so a fixed limit could pass here and fail under steady load")
            .help("write `target(\"new\").ttft.p95 <= 1.05 * target(\"old\").ttft.p95`, and put limits in another scenario"),
    )
}

/// A figure that blocks change, if all such figures of the comparison come from one target of one run.
fn without_counterpart(comparison: &Comparison) -> Option<&Operand> {
    let changed = || comparison.operands().filter(|operand| depends_on_queue(&operand.measure));
    let has_one_source = changed().map(|operand| (operand.selector.baseline, &operand.selector.target)).all_equal();
    changed().next().filter(|_| has_one_source)
}

fn depends_on_queue(measure: &Measure) -> bool {
    match measure {
        Measure::Statistic(_, Statistic::Count) => false,
        Measure::Statistic(metric, _) | Measure::OfRequest(metric) => {
            *metric == RequestMetric::OutputSpeed || (metric.unit() == Unit::Ms && *metric != RequestMetric::Lag)
        }
        Measure::Total(Total::Abandoned) => true,
        Measure::Attainment(condition) => condition.operands().iter().any(|it| depends_on_queue(&it.measure)),
        Measure::Server { statistic, .. } => *statistic != ServerStatistic::Increase,
        _ => measure.is_completion_rate(),
    }
}

fn abort_error(rule: &Rule) -> Option<Diagnostic> {
    let counts_idle_time = |operand: &&Operand| match &operand.measure {
        Measure::Server { statistic: ServerStatistic::Increase | ServerStatistic::Gauge(Statistic::Max), .. } => false,
        Measure::Total(Total::OfferedRate) | Measure::Server { .. } => true,
        measure => measure.is_completion_rate(),
    };
    let text = &rule.condition.outer_operands().find(counts_idle_time)?.text;
    let message =
        format!("with `interleave`, `abort if` cannot use `{text}`, since a target is idle between its blocks");
    Some(Diagnostic::error(message).help("use a share, a latency, or a server's `.max` or `.increase`"))
}
