//! An earlier run as the source of `baseline.`, for as much of it as is whole and comparable.

use std::cell::RefCell;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::Baseline;
use super::checks::Conduct;
use super::logic::unspelt;
use crate::measure::Ending;
use crate::plan::{Condition, Curve, Dataset, Load, Scenario, Source as Rows, Stage};
use crate::query::aggregate::Recorded;
use crate::query::external::{ExternalResult, Summarised};
use crate::query::scope::{Answer, Gap, Lag, Question, Source};
use crate::query::{Case, is_measured};
use crate::summary::overview::Overview;
use crate::summary::{BaselineResult, Quantiles};

/// The baseline of one scenario.
pub struct Earlier<'a> {
    plan: &'a Scenario,
    /// Another tool's result, where that is what is being judged.
    judged: Option<&'a ExternalResult>,
    baseline: Baseline<'a>,
    /// Known once its records have been read.
    survey: RefCell<Option<Survey>>,
}

/// What a result shows of its baseline, or why that cannot be used.
pub type Survey = Result<(BaselineResult, Vec<Quantiles>), String>;

impl<'a> Earlier<'a> {
    pub fn new(plan: &'a Scenario, baseline: Baseline<'a>) -> Self {
        Self { plan, judged: None, baseline, survey: RefCell::new(None) }
    }

    pub fn standing_in(plan: &'a Scenario, judged: &'a ExternalResult, baseline: Baseline<'a>) -> Self {
        Self { judged: Some(judged), ..Self::new(plan, baseline) }
    }

    /// Why it cannot be used, where either side is another tool's result.
    fn foreign_flaw(&self) -> Option<String> {
        match (self.baseline, self.judged) {
            (Baseline::ExternalResult(earlier), Some(judged)) => {
                earlier.unlike(judged).map(|it| format!("the baseline {it}"))
            }
            (Baseline::ExternalResult(earlier), None) => {
                earlier.unlike_plan(self.plan).map(|it| format!("the baseline {it}"))
            }
            (Baseline::Run(earlier), Some(judged)) => {
                judged.unlike_plan(earlier.plan).map(|it| format!("beside the baseline, this file {it}"))
            }
            _ => None,
        }
    }

    /// `None` if there is no baseline.
    pub fn survey(self) -> Option<Survey> {
        let earlier = match (self.baseline, self.foreign_flaw()) {
            (_, Some(flaw)) => return Some(Err(flaw)),
            (Baseline::Run(earlier), _) => earlier,
            (Baseline::ExternalResult(it), _) => {
                return Some(Ok((BaselineResult { started_at: it.started_at, metrics: it.metrics() }, Vec::new())));
            }
            (Baseline::Missing { .. }, _) => return None,
        };
        let difference = workload_difference(self.plan, earlier.plan, None);
        Some(self.survey.into_inner()?.and_then(|shown| difference.map_or(Ok(shown), |it| Err(another_workload(&it)))))
    }

    fn read(&self, earlier: Case, questions: &[Question], lag: Lag) -> Result<Vec<Answer>, String> {
        let unreadable = |error: io::Error| format!("the baseline cannot be read: {error}");
        if let Some(survey) = &*self.survey.borrow() {
            survey.as_ref().map_err(String::clone)?;
            return Recorded::new(earlier, Vec::new()).answer(questions, lag).map_err(unreadable);
        }
        let (mut overview, mut conduct) = (Overview::new(earlier), Conduct::new(earlier));
        let answers =
            Recorded::new(earlier, vec![&mut overview, &mut conduct]).answer(questions, lag).map_err(unreadable);
        let flaw = flaw(earlier, &conduct)
            .or(other_targets(self.plan, earlier.plan))
            .map(|flaw| format!("the baseline {flaw}"));
        let answers = answers.and_then(|answers| flaw.map_or(Ok(answers), Err));
        let figures = overview.finish();
        let result = BaselineResult { started_at: Some(earlier.recording.started_at), metrics: figures.metrics };
        let name = |of: &str| if earlier.plan.targets.len() > 1 { format!("baseline {of}") } else { "baseline".into() };
        let curves =
            figures.distributions.into_iter().map(|curve| Quantiles { of: name(&curve.of), ..curve }).collect();
        self.survey.replace(Some(answers.as_ref().map(|_| (result, curves)).map_err(String::clone)));
        answers
    }
}

impl Source for Earlier<'_> {
    fn answer(&self, questions: &[Question], lag: Lag) -> io::Result<Vec<Answer>> {
        let all = |gap: Gap| Ok(questions.iter().map(|_| Answer::Whole(Err(gap.clone()))).collect());
        if let Some(flaw) = self.foreign_flaw() {
            return all(Gap::Unusable(flaw));
        }
        let earlier = match self.baseline {
            Baseline::Run(earlier) => earlier,
            Baseline::ExternalResult(external) => {
                return Summarised { external, plan: Some(self.plan) }.answer(questions, lag);
            }
            Baseline::Missing { reason, allowed: true } => return all(Gap::Excused(reason.to_owned())),
            Baseline::Missing { reason, allowed: false } => return all(Gap::Unusable(reason.to_owned())),
        };
        let checked = |(question, answer): (&Question, Answer)| match workload_difference(
            self.plan,
            earlier.plan,
            question.scope.stage.as_deref(),
        ) {
            Some(difference) => Answer::Whole(Err(Gap::Unusable(another_workload(&difference)))),
            None => answer,
        };
        match self.read(earlier, questions, lag) {
            Ok(answers) => Ok(questions.iter().zip(answers).map(checked).collect()),
            Err(reason) => all(Gap::Unusable(reason)),
        }
    }
}

fn another_workload(difference: &str) -> String {
    format!("the baseline is of another workload: {difference}")
}

/// Why a run's figures are not those of its plan, as the rest of a sentence about it.
pub fn flaw(case: Case, conduct: &Conduct) -> Option<String> {
    match &case.recording.ending {
        Ending::Interrupted => Some("is partial: it was interrupted".into()),
        Ending::Aborted(abort) => Some(format!("is partial: it was aborted when {}", abort.detail)),
        Ending::Broken(reason) => Some(format!("is partial: {reason}")),
        Ending::Complete => match (conduct.doubts().first(), conduct.all_client_faults().first()) {
            (Some(doubt), _) => Some(format!("is partial: {doubt}")),
            (_, fault) => fault.map(|fault| format!("did not get its load: {fault}")),
        },
    }
}

/// Why the targets of `theirs` cannot stand for ours, in the same form. A lone target may have another name.
pub fn other_targets(ours: &Scenario, theirs: &Scenario) -> Option<String> {
    let lacks = |name: &String| theirs.targets.iter().all(|target| target.name != *name);
    let lacking = ours.targets.iter().map(|target| &target.name).find(|name| lacks(name));
    match (theirs.is_simulated(), ours.is_simulated(), lacking) {
        (true, false, _) => Some("is simulated, and cannot be set against a real server".into()),
        (false, true, _) => Some("is of a real server, and cannot be set against a simulated one".into()),
        (_, _, Some(name)) if ours.targets.len() + theirs.targets.len() > 2 => Some(format!("has no target `{name}`")),
        _ => None,
    }
}

/// How the load of one stage, or of all that are measured, differs. Seeds, targets and assertions may.
pub fn workload_difference(ours: &Scenario, theirs: &Scenario, stage: Option<&str>) -> Option<String> {
    let is_chosen = |candidate: &&Stage| stage.map_or(is_measured(candidate), |name| candidate.name == name);
    if ours.requests != theirs.requests {
        return Some("the scenario's `requests` differs".into());
    }
    let mut names = ours.stages.iter().chain(&theirs.stages).filter(is_chosen).map(|stage| &stage.name);
    names.find_map(|name| {
        let (Some(a), Some(b)) = (ours.stage(name), theirs.stage(name)) else {
            return Some(format!("only one of them has a stage `{name}`"));
        };
        let keys = [
            ("load", bare_load(&a.load) == bare_load(&b.load)),
            ("`duration`", a.duration == b.duration),
            ("`requests`", a.requests == b.requests),
            ("`max_in_flight`", a.max_in_flight == b.max_in_flight),
            ("`warmup`", a.warmup == b.warmup),
            ("dataset", same_dataset((ours, a.dataset), (theirs, b.dataset))),
        ];
        keys.iter().find(|(_, same)| !same).map(|(key, _)| format!("the {key} of stage `{name}` differs"))
    })
}

/// Without the spelling and the place of what was written.
fn bare_load(load: &Load) -> (Load, Vec<(Option<Duration>, Condition)>) {
    let (mut load, mut requirements) = (load.clone(), Vec::new());
    match &mut load {
        Load::Rate { curve: Curve { text, .. }, .. } | Load::Concurrency { curve: Curve { text, .. } } => text.clear(),
        Load::Search(search) => {
            requirements = search.requirements.drain(..).map(|rule| (rule.every, unspelt(&rule.condition))).collect();
            // The range and precision change how the capacity is found, and not what it is.
            (search.low, search.high, search.precision) = (0.0, 0.0, 0.0);
        }
        Load::Burst | Load::Replay { .. } => {}
    }
    (load, requirements)
}

fn same_dataset((ours, a): (&Scenario, usize), (theirs, b): (&Scenario, usize)) -> bool {
    let (Some(a), Some(b)) = (ours.datasets.get(a), theirs.datasets.get(b)) else {
        return ours.datasets.len() == theirs.datasets.len();
    };
    // Two checkouts keep the same file in different folders.
    let rows = |dataset: &Dataset| {
        let mut rows = dataset.source.clone();
        if let Some(path) = rows.path_mut() {
            *path = path.file_name().map(PathBuf::from).unwrap_or_default();
        }
        rows
    };
    let same_rows = match (&a.source, &b.source) {
        (Rows::Mix { parts: a }, Rows::Mix { parts: b }) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.1 == b.1 && same_dataset((ours, a.0), (theirs, b.0)))
        }
        _ => rows(a) == rows(b),
    };
    same_rows && (a.shuffle, a.salt, a.turns, a.think_time) == (b.shuffle, b.salt, b.turns, b.think_time)
}
