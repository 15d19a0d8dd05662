//! The sentences and cells that every format of a comparison shares.

use itertools::Itertools;

use crate::plan::Unit;
use crate::report::figure::{self, in_unit, or_absent};
use crate::report::wording;
use crate::summary::{Change, Comparison, Mark, Row, ScenarioChanges, Section};
use crate::verdict::message::test_name;

/// `b and c against a`
pub fn title(comparison: &Comparison) -> String {
    format!("{} against {}", comparison.names[1..].join(" and "), comparison.names[0])
}

/// What a reader must know before trusting a figure.
pub fn caveats(comparison: &Comparison) -> Vec<String> {
    let is_simulated = comparison.scenarios.iter().any(|scenario| scenario.simulated);
    let problems = comparison.scenarios.iter().flat_map(|scenario| {
        scenario.problems.iter().map(|problem| format!("not compared in {}: {problem}", scenario.name))
    });
    is_simulated.then(|| wording::SIMULATED.to_owned()).into_iter().chain(problems).collect()
}

/// `Figures against a: 3 better, 0 worse, 9 within noise, by a paired test at 95%.`
pub fn conclusion(comparison: &Comparison) -> String {
    let tests = tests(comparison).map_or(String::new(), |tests| format!(", by {tests}"));
    format!("Figures against {}: {}{tests}.", comparison.names[0], tally(&comparison.scenarios))
}

/// `3 better, 0 worse, 9 within noise`
pub fn tally<'a>(scenarios: impl IntoIterator<Item = &'a ScenarioChanges>) -> String {
    let marks = changes(scenarios).map(|change| change.mark).collect_vec();
    let count = |mark| format!("{} {}", marks.iter().filter(|&&other| other == mark).count(), name(mark));
    [Mark::Better, Mark::Worse, Mark::WithinNoise].map(count).join(", ")
}

pub fn tests(comparison: &Comparison) -> Option<String> {
    let decided = changes(&comparison.scenarios).filter(|change| change.mark != Mark::Unknown);
    let tests = decided.filter_map(|change| Some((change.test?, figure::share(change.interval?.confidence))));
    let tests = tests.sorted().dedup().map(|(test, confidence)| format!("{} at {confidence}", test_name(test)));
    tests.reduce(|a, b| format!("{a}, or {b}"))
}

fn changes<'a>(scenarios: impl IntoIterator<Item = &'a ScenarioChanges>) -> impl Iterator<Item = &'a Change> {
    let rows = scenarios.into_iter().flat_map(|scenario| &scenario.sections).flat_map(|section| &section.metrics);
    rows.flat_map(|row| row.changes.iter().flatten())
}

/// `target a, stage peak`, or nothing for a whole scenario.
pub fn place(section: &Section) -> String {
    let parts = [("target", &section.target), ("stage", &section.stage), ("tenant", &section.tenant)];
    parts.into_iter().filter_map(|(kind, name)| Some(format!("{kind} {}", name.as_ref()?))).join(", ")
}

/// One for each run.
pub fn values(row: &Row) -> Vec<String> {
    row.values.iter().map(|value| or_absent(*value, |value| in_unit(value, row.unit))).collect()
}

/// Its size, its interval and its mark.
pub fn change(change: &Change, unit: Unit) -> [String; 3] {
    let signed = |share: f64| {
        let percent = if unit == Unit::Share { share * 100.0 } else { (share * 1e3).round() / 10.0 };
        let sign = if percent > 0.0 { "+" } else { "" };
        format!("{sign}{}{}", figure::number(percent), if unit == Unit::Share { "pt" } else { "%" })
    };
    let ends = change.interval.filter(|_| change.mark != Mark::Unknown);
    let interval =
        ends.map_or(String::new(), |it| [it.low, it.high].map(|end| end.map_or("?".into(), signed)).join(" to "));
    [signed(change.change), interval, name(change.mark).to_owned()]
}

fn name(mark: Mark) -> &'static str {
    match mark {
        Mark::Better => "better",
        Mark::Worse => "worse",
        Mark::WithinNoise => "within noise",
        Mark::Unknown => "too little data",
    }
}
