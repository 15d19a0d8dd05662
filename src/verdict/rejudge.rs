//! Puts new assertions on a saved run, and refuses what that run cannot answer.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::measure::{Doubt, Recording};
use crate::plan::{Deployment, Load, Rule, Scenario, SentLoad, Stage, Target};
use crate::syntax::{Diagnostic, Quote};

/// The load, targets and datasets of `saved` with the assertions, confidence and drift of `written`. The recording
/// gets a doubt if the load that is written is not the one that was sent.
pub fn with_new_assertions(
    saved: &Scenario,
    recording: &Recording,
    written: &Scenario,
) -> Result<(Scenario, Recording), Vec<Diagnostic>> {
    let mut refusals: Vec<_> = written.stages.iter().filter_map(|stage| stage_refusal(saved, written, stage)).collect();
    refusals.extend(missing_target(saved, written));
    let is_new = |rule: &&Rule| !saved.aborts.iter().any(|it| it.means_the_same(rule));
    refusals.extend(written.aborts.iter().filter(is_new).map(|rule| {
        Diagnostic::error("the saved run did not have this `abort if`, which acts only while a run goes")
            .at(rule.quote.clone())
            .help("run the scenario again, or write it as `assert every 10s: ...`")
    }));
    if !refusals.is_empty() {
        return Err(refusals);
    }
    let mut recording = recording.clone();
    // An earlier `judge --out` may have left one, about another file.
    recording.doubts.retain(|doubt| !matches!(doubt, Doubt::OtherLoad { .. }));
    recording.doubts.extend(load_difference(saved, written).map(|difference| Doubt::OtherLoad { difference }));
    let (assertions, confidence, drift) = (written.assertions.clone(), written.confidence, written.drift);
    let (targets, quote) = (with_deployments(saved, written), written.quote.clone());
    Ok((Scenario { assertions, confidence, drift, quote, targets, ..saved.clone() }, recording))
}

/// A target that ran without `gpus` or a price takes those that it has now.
fn with_deployments(saved: &Scenario, written: &Scenario) -> Vec<Target> {
    let completed = |target: &Target| {
        let (then, now) = (target.deployment, written.deployment(&target.name));
        let (gpus, price_per_hour) = (then.gpus.or(now.gpus), then.price_per_hour.or(now.price_per_hour));
        Target { deployment: Deployment { gpus, price_per_hour }, ..target.clone() }
    };
    saved.targets.iter().map(completed).collect()
}

fn load_difference(saved: &Scenario, written: &Scenario) -> Option<String> {
    // A `salt` that is not written asks for whatever the default was when the run was made.
    let mut written = written.clone();
    for (dataset, sent) in written.datasets.iter_mut().zip(&saved.datasets) {
        dataset.salt = dataset.salt.or(sent.salt);
    }
    let digests = &BTreeMap::new();
    let (ours, theirs) = (SentLoad { plan: &written, digests }, SentLoad { plan: saved, digests });
    ours.difference(theirs, None).or_else(|| ours.difference(theirs, Some(&written.stages.last()?.name)))
}

/// A lone target may have another name, unless an assertion names it.
fn missing_target(saved: &Scenario, written: &Scenario) -> Option<Diagnostic> {
    let listed = written.targets.iter().filter(|_| written.targets.len() > 1).map(|it| (&it.name, &written.quote));
    let selected = written.assertions.iter().flat_map(|rule| {
        let operands = rule.condition.operands().into_iter().filter(|operand| !operand.selector.baseline);
        operands.filter_map(|operand| Some((operand.selector.target.as_ref()?, &rule.quote)))
    });
    let (name, quote) = selected.chain(listed).find(|(name, _)| saved.targets.iter().all(|it| it.name != **name))?;
    Some(lacks(saved, &format!("target `{name}`"), quote, saved.targets.iter().map(|it| &it.name)))
}

fn lacks<'a>(saved: &Scenario, what: &str, quote: &Quote, known: impl Iterator<Item = &'a String>) -> Diagnostic {
    let known = known.map(|name| format!("`{name}`")).join(", ");
    let error = Diagnostic::error(format!("the saved run of `{}` has no {what}", saved.name));
    error.at(quote.clone()).help(format!("it has {known}"))
}

/// A search chose each probe by the verdict on the last, so other requirements would have sent other loads.
fn stage_refusal(saved: &Scenario, written: &Scenario, stage: &Stage) -> Option<Diagnostic> {
    let name = &stage.name;
    let within = |some: &[Rule], all: &[Rule]| some.iter().all(|a| all.iter().any(|b| a.means_the_same(b)));
    let message = match (&stage.load, saved.stage(name).map(|stage| &stage.load)) {
        (Load::Search(search), Some(Load::Search(ran))) => {
            if !within(&search.requirements, &ran.requirements) || !within(&ran.requirements, &search.requirements) {
                format!("search `{name}` ran with other `require` lines")
            } else if saved.confidence != written.confidence {
                format!("search `{name}` ran with another `confidence`")
            } else {
                return None;
            }
        }
        (Load::Search(_), _) => format!("the saved run of `{}` has no search `{name}`", saved.name),
        (_, Some(_)) => return None,
        (_, None) => {
            return Some(lacks(
                saved,
                &format!("stage `{name}`"),
                &stage.quote,
                saved.stages.iter().map(|it| &it.name),
            ));
        }
    };
    Some(Diagnostic::error(message).at(stage.quote.clone()).help("its probes would differ, so run the scenario again"))
}
