//! The same scenario in several runs: each figure, its change from the first run, and whether that is more than noise.

use std::io;

use serde::Serialize;

use crate::plan::{Load, Measure, RequestMetric, Scenario, Statistic, Total, Unit};
use crate::query::aggregate::Recorded;
use crate::query::external::{ExternalResult, Summarised};
use crate::query::scope::{Answer, Estimate, Lag, Question, Scope, Source};
use crate::query::{Case, is_measured};
use crate::verdict::Interval;
use crate::verdict::baseline::{flaw, other_targets, workload_difference};
use crate::verdict::checks::Conduct;
use crate::verdict::finding::statistic_name;
use crate::verdict::propagation::Variables;

/// For each end, so that the interval as a whole has 95%.
const CONFIDENCE: f64 = 0.975;

/// An interval knows only the noise within each run. Machines drift by this much between runs.
const DRIFT: f64 = 0.02;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub runs: Vec<String>,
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

/// A share of the first run's value; for a metric that is itself a share, a difference.
#[derive(Debug, Serialize)]
pub struct Change {
    pub change: f64,
    pub interval: Option<Interval>,
    pub mark: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Better,
    Worse,
    WithinNoise,
    /// The figure has no interval, or too few requests for one.
    Unknown,
}

/// What a column is made from.
#[derive(Clone, Copy)]
pub enum Side<'a> {
    Run(Case<'a>),
    ExternalResult(&'a ExternalResult),
}

impl<'a> From<Case<'a>> for Side<'a> {
    fn from(case: Case<'a>) -> Self {
        Self::Run(case)
    }
}

/// `sides` has an entry for each of `runs`. There is nothing to compare with unless the first has the scenario.
pub fn compare<'a>(
    name: &str,
    runs: &[String],
    sides: &[Option<impl Into<Side<'a>> + Copy>],
) -> io::Result<ScenarioChanges> {
    let sides: Vec<Option<Side>> = sides.iter().map(|side| side.map(Into::into)).collect();
    let simulated = sides.iter().flatten().any(|side| match side {
        Side::Run(case) => case.plan.is_simulated(),
        Side::ExternalResult(external) => external.simulated,
    });
    let mut changes = ScenarioChanges { name: name.to_owned(), simulated, problems: Vec::new(), sections: Vec::new() };
    let first = sides.iter().flatten().find_map(|side| if let Side::Run(case) = side { Some(case.plan) } else { None });
    let measures = measures();
    let of_whole = |measure| Question { scope: Scope::default(), measure, window: None };
    let questions = first.map_or_else(|| measures.iter().map(of_whole).collect(), |plan| questions(plan, &measures));
    let (mut columns, mut sound) = (Vec::new(), Vec::new());
    for (run, side) in runs.iter().zip(&sides) {
        let (column, problem) = match *side {
            Some(Side::Run(case)) => read(case, first.unwrap_or(case.plan), &questions)?,
            Some(Side::ExternalResult(external)) => {
                let problem = match sides[0] {
                    Some(Side::ExternalResult(other)) if first.is_none() => external.unlike(other),
                    _ => first.and_then(|plan| external.unlike_plan(plan)),
                };
                (estimates(Summarised { external, plan: None }.answer(&questions, Lag::Counted)?), problem)
            }
            None => (vec![None; questions.len()], Some("does not have this scenario".into())),
        };
        columns.push(column);
        sound.push(problem.is_none());
        changes.problems.extend(problem.map(|problem| format!("`{run}` {problem}")));
    }
    for (index, question) in questions.iter().enumerate() {
        let change = |(column, &is_sound): (&Vec<Option<Estimate>>, &bool)| {
            let (before, after) = (columns[0][index].as_ref()?, column[index].as_ref()?);
            (sound[0] && is_sound).then(|| change(first, question, before, after))?
        };
        let (metric, unit) = label(question.measure);
        let values: Vec<_> = columns.iter().map(|column| Some(column[index].as_ref()?.value)).collect();
        if values.iter().any(Option::is_some) {
            let changes_from_first = columns.iter().zip(&sound).skip(1).map(change).collect();
            let target = first.is_some_and(|plan| plan.targets.len() > 1).then(|| question.scope.target.clone());
            changes.section(target, &question.scope.stage).metrics.push(Row {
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
    fn section(&mut self, target: Option<String>, stage: &Option<String>) -> &mut Section {
        if self.sections.last().is_none_or(|last| last.target != target || last.stage != *stage) {
            self.sections.push(Section { target, stage: stage.clone(), metrics: Vec::new() });
        }
        self.sections.last_mut().expect("there is one now")
    }
}

fn measures() -> Vec<Measure> {
    let percentiles = |metric| [50.0, 95.0, 99.0].map(|it| Measure::Statistic(metric, Statistic::Percentile(it)));
    let timings = [RequestMetric::Ttft, RequestMetric::Tpot, RequestMetric::Latency].into_iter().flat_map(percentiles);
    timings.chain([Total::Throughput, Total::OutputThroughput, Total::ErrorRate].map(Measure::Total)).collect()
}

/// On each target: the whole scenario, its stages if there are several, and its searches.
fn questions<'a>(plan: &Scenario, measures: &'a [Measure]) -> Vec<Question<'a>> {
    let several = plan.stages.iter().filter(|stage| is_measured(stage)).count() > 1;
    let stages = plan.stages.iter().filter_map(|stage| match stage.load {
        Load::Search(_) => Some((Some(&*stage.name), &[Measure::Capacity][..])),
        _ => (several && is_measured(stage)).then_some((Some(&*stage.name), measures)),
    });
    let parts: Vec<_> = [(None, measures)].into_iter().chain(stages).collect();
    let mut questions = Vec::new();
    for (target, (stage, measures)) in itertools::iproduct!(&plan.targets, parts) {
        let scope = Scope::new(&target.name, stage);
        questions.extend(measures.iter().map(|measure| Question { scope: scope.clone(), measure, window: None }));
    }
    questions
}

/// A run's figures, and why they cannot be set against those of `first`.
fn read(case: Case, first: &Scenario, questions: &[Question]) -> io::Result<(Vec<Option<Estimate>>, Option<String>)> {
    let mut conduct = Conduct::new(case);
    let answers = Recorded::new(case, vec![&mut conduct]).answer(questions, Lag::Counted)?;
    let searches = first.stages.iter().filter(|it| matches!(it.load, Load::Search(_))).map(|it| Some(&*it.name));
    let difference = [None].into_iter().chain(searches).find_map(|stage| workload_difference(first, case.plan, stage));
    let problem = flaw(case, &conduct)
        .or(difference.map(|difference| format!("is of another workload: {difference}")))
        .or_else(|| other_targets(first, case.plan));
    Ok((estimates(answers), problem))
}

fn estimates(answers: Vec<Answer>) -> Vec<Option<Estimate>> {
    answers.into_iter().map(|answer| if let Answer::Whole(reading) = answer { reading.ok() } else { None }).collect()
}

fn label(measure: &Measure) -> (String, Unit) {
    match measure {
        Measure::Statistic(metric, statistic) => {
            (format!("{}.{}", metric.name(), statistic_name(*statistic)), metric.unit())
        }
        Measure::Total(total) => (total.name().to_owned(), total.unit()),
        _ => ("capacity".to_owned(), Unit::Number),
    }
}

fn change(
    plan: Option<&Scenario>,
    Question { scope, measure, .. }: &Question,
    before: &Estimate,
    after: &Estimate,
) -> Option<Change> {
    let is_share = label(measure).1 == Unit::Share;
    let of = |values: &[f64]| if is_share { values[1] - values[0] } else { values[1] / values[0] - 1.0 };
    let change = Some(of(&[before.value, after.value])).filter(|change| change.is_finite())?;
    let mut pair = [before.clone(), after.clone()];
    if let Some(Load::Search(search)) = scope.stage.as_ref().and_then(|name| Some(&plan?.stage(name)?.load)) {
        pair.iter_mut().for_each(|it| it.open_to = it.open_to.or(Some(it.value * (1.0 + search.precision))));
    }
    if pair.iter().any(|estimate| estimate.noise.is_none() && estimate.open_to.is_none()) {
        return Some(Change { change, interval: None, mark: Mark::Unknown });
    }
    let scopes = [Scope { baseline: true, ..scope.clone() }, scope.clone()];
    let variables = Variables::new(scopes.into_iter().zip(pair).map(|(scope, estimate)| (scope, *measure, estimate)));
    let region = variables.region(Some((CONFIDENCE, 1.0)));
    let interval = region.interval(CONFIDENCE, of);
    let (rose, fell) = (interval.low.is_some_and(|low| low > 0.0), interval.high.is_some_and(|high| high < 0.0));
    let less_is_better = is_share || matches!(measure, Measure::Statistic(..));
    let mark = match (rose || fell) && (is_share || change.abs() > DRIFT) {
        true if fell == less_is_better => Mark::Better,
        true => Mark::Worse,
        false if region.is_bounded() => Mark::WithinNoise,
        false => Mark::Unknown,
    };
    Some(Change { change, interval: Some(interval), mark })
}
