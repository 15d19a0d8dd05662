//! The same scenario in several runs: each figure, its change from the first run, and whether that is more than noise.

use std::io;

use serde::Serialize;

use super::change::Change;
use crate::plan::{Load, Measure, RequestMetric, Scenario, Statistic, Total, Unit};
use crate::query::{Answer, Estimate, Query, Scope, read_run};
use crate::verdict::Results;

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// As they were given.
    pub runs: Vec<String>,
    /// What reports call each.
    pub names: Vec<String>,
    pub scenarios: Vec<ScenarioChanges>,
}

#[derive(Debug, Serialize)]
pub struct ScenarioChanges {
    pub name: String,
    pub simulated: bool,
    /// Why a run's figures cannot be set against the first's.
    pub problems: Vec<String>,
    pub sections: Vec<Section>,
}

#[derive(Debug, Serialize)]
pub struct Section {
    /// Set where the scenario has several.
    pub target: Option<String>,
    /// `None` for the whole scenario.
    pub stage: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    pub metrics: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub metric: String,
    pub unit: Unit,
    /// One for each run.
    pub values: Vec<Option<f64>>,
    /// One for each run after the first.
    pub changes: Vec<Option<Change>>,
}

/// `sides` has an entry for each of `runs`. There is nothing to compare with unless the first has the scenario.
pub fn compare(name: &str, runs: &[String], sides: &[Option<Results>]) -> io::Result<ScenarioChanges> {
    let simulated = sides.iter().flatten().any(|side| match side {
        Results::Run(case) => case.plan.is_simulated(),
        Results::External(external) => external.simulated,
    });
    let mut changes = ScenarioChanges { name: name.to_owned(), simulated, problems: Vec::new(), sections: Vec::new() };
    let first_run =
        sides.iter().flatten().find_map(|side| if let Results::Run(case) = side { Some(*case) } else { None });
    let (first, reference) = (first_run.map(|case| case.plan), first_run.map(Results::Run).or(sides[0]));
    let measures = measures();
    let of_whole = |measure| Query { scope: Scope::default(), measure, window: None };
    let queries = first.map_or_else(|| measures.iter().map(of_whole).collect(), |plan| queries(plan, &measures));
    let (mut columns, mut sound) = (Vec::new(), Vec::new());
    for (run, side) in runs.iter().zip(sides) {
        let (column, problem) = match *side {
            Some(side) => read(side, reference.unwrap_or(side), &queries)?,
            None => (vec![None; queries.len()], Some("does not have this scenario".into())),
        };
        columns.push(column);
        sound.push(problem.is_none());
        changes.problems.extend(problem.map(|problem| format!("`{run}` {problem}")));
    }
    for (index, query) in queries.iter().enumerate() {
        let change = |run: usize| {
            let (before, after) = (columns[0][index].as_ref()?, columns[run][index].as_ref()?);
            let plan = if let Some(Results::Run(case)) = sides[run] { Some(case.plan) } else { first };
            (sound[0] && sound[run]).then(|| Change::new(query, before, after, plan))?
        };
        let (metric, unit) = label(query.measure);
        let values: Vec<_> = columns.iter().map(|column| column[index].as_ref()?.value).collect();
        if values.iter().any(Option::is_some) {
            let changes_from_first = (1..columns.len()).map(change).collect();
            let target = first.is_some_and(|plan| plan.targets.len() > 1).then(|| query.scope.target.clone());
            changes.section(target, &query.scope).metrics.push(Row {
                metric,
                unit,
                values,
                changes: changes_from_first,
            });
        }
    }
    Ok(changes)
}

impl ScenarioChanges {
    fn section(&mut self, target: Option<String>, Scope { stage, tenant, .. }: &Scope) -> &mut Section {
        if self.sections.last().is_none_or(|last| (&last.target, &last.stage, &last.tenant) != (&target, stage, tenant))
        {
            self.sections.push(Section { target, stage: stage.clone(), tenant: tenant.clone(), metrics: Vec::new() });
        }
        self.sections.last_mut().expect("there is one now")
    }
}

fn measures() -> Vec<Measure> {
    let percentiles = |metric| [50.0, 95.0, 99.0].map(|it| Measure::Statistic(metric, Statistic::Percentile(it)));
    let timings = [RequestMetric::Ttft, RequestMetric::Tpot, RequestMetric::Latency].into_iter().flat_map(percentiles);
    let rates = [Total::Throughput, Total::OutputThroughput, Total::OutputThroughputPerGpu];
    let totals = rates.into_iter().chain([Total::CostPerMillionTokens, Total::ErrorRate]);
    timings.chain(totals.map(Measure::Total)).collect()
}

/// On each target: the whole scenario, its stages if there are several, and its searches. Then each tenant of those.
fn queries<'a>(plan: &Scenario, measures: &'a [Measure]) -> Vec<Query<'a>> {
    let several = plan.stages.iter().filter(|stage| stage.is_measured()).count() > 1;
    let stages = plan.stages.iter().filter_map(|stage| match stage.load {
        Load::Search(_) => Some((Some(&*stage.name), &[Measure::Capacity][..])),
        _ => (several && stage.is_measured()).then_some((Some(&*stage.name), measures)),
    });
    let parts: Vec<_> = [(None, measures)].into_iter().chain(stages).collect();
    let mut queries = Vec::new();
    for (target, (stage, measures)) in itertools::iproduct!(&plan.targets, parts) {
        let whole = Scope::new(&target.name, stage);
        let of_tenants = plan.tenants().map(|tenant| Scope { tenant: Some(tenant.to_owned()), ..whole.clone() });
        let has_load = |scope: &Scope| scope.stages(plan).next().is_some();
        for scope in [whole.clone()].into_iter().chain(of_tenants.filter(has_load)) {
            queries.extend(measures.iter().map(|measure| Query { scope: scope.clone(), measure, window: None }));
        }
    }
    queries
}

/// One side's figures, and why they cannot be set against those of `reference`.
fn read(side: Results, reference: Results, queries: &[Query]) -> io::Result<(Vec<Option<Estimate>>, Option<String>)> {
    let (answers, undelivered) = match side {
        Results::Run(case) => {
            let (delivery, answers) = read_run(case, queries, Vec::new())?;
            (answers, Results::undelivered(&delivery))
        }
        Results::External(external) => (external.answer(queries, None), None),
    };
    let mismatch = || side.mismatches(reference, queries).into_iter().flatten().next();
    Ok((estimates(answers), undelivered.or_else(mismatch)))
}

fn estimates(answers: Vec<Answer>) -> Vec<Option<Estimate>> {
    answers.into_iter().map(|answer| if let Answer::Whole(reading) = answer { reading.ok() } else { None }).collect()
}

fn label(measure: &Measure) -> (String, Unit) {
    match measure {
        Measure::Statistic(metric, statistic) => (format!("{}.{}", metric.name(), statistic.name()), metric.unit()),
        Measure::Total(total) => (total.name().to_owned(), total.unit()),
        _ => ("capacity".to_owned(), Unit::Number),
    }
}
