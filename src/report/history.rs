//! A history in the terminal, and the words that its page shares.

use std::fmt::Write;

use itertools::Itertools;

use super::figure::{self, ABSENT, counted, in_unit, or_absent};
use super::style::{BOLD, CAUTION, DIM, PLAIN, of_verdict, paint, printable, shortened};
use super::table::{Align, Cell, Table};
use super::wording;
use crate::plan::Unit;
use crate::summary::{FigureTrend, RunResult, RunStanding, ScenarioTrend, Standing, Trends};
use crate::verdict::history::{Entry, REFERENCE_RUNS};

/// The table of runs has a column for this many figures.
const MOST_COLUMNS: usize = 4;
const NAME_COLUMNS: usize = 28;
const SPARKLINE_RUNS: usize = 30;

pub fn text(trends: &Trends) -> String {
    let mut text = String::new();
    for scenario in &trends.scenarios {
        let gap = if text.is_empty() { "" } else { "\n" };
        let _ = writeln!(text, "{gap}{} {}", paint(BOLD, printable(&scenario.name)), paint(DIM, facts(scenario)));
        let _ = write!(text, "{}\n{}", runs_table(scenario).render(2), figures_table(scenario).render(2));
    }
    text
}

/// What became of a run that was added. Each of its new scenarios comes with the size of its reference.
pub fn added(place: &str, result: &RunResult, scenarios: &[(&str, RunStanding, usize)]) -> Vec<String> {
    let (run, place) = (wording::time(result.started_at), printable(place));
    if scenarios.is_empty() {
        return vec![format!("the history `{place}` already has the run of {run}")];
    }
    let of_scenarios = scenarios.iter().filter_map(|(name, run, size)| {
        let outcome = match run.standing {
            Standing::ReferenceFull => return None,
            Standing::Reference => format!("joins the reference, which has {size} of {REFERENCE_RUNS} runs"),
            _ => format!("stays out of the reference: it {}", exclusion(run)),
        };
        Some(printable(&format!("  `{name}` {outcome}")))
    });
    [format!("added the run of {run} to the history `{place}`")].into_iter().chain(of_scenarios).collect()
}

pub fn accepted(entries: &[&Entry]) -> String {
    let line = |Entry { plan, run, .. }: &&Entry| {
        let labels = run.labels.iter().map(|(key, value)| format!(", {key}={value}")).join("");
        let line = format!("`{}`: the new normal is the run of {}{labels}", plan.name, wording::time(run.started_at));
        printable(&line) + "\n"
    };
    entries.iter().map(line).collect()
}

/// Why a run is not in the reference, as the rest of a sentence about it.
fn exclusion(run: &RunStanding) -> &str {
    run.detail.as_deref().unwrap_or(match run.standing {
        Standing::NotPassed => "did not pass",
        Standing::BeforeAccept => "is older than the accepted run",
        _ => "is part of a partial run",
    })
}

/// `12 runs; the reference has 10`
pub(super) fn facts(scenario: &ScenarioTrend) -> String {
    let reference = match scenario.reference_runs() {
        0 => "no reference yet".to_owned(),
        runs => format!("the reference has {runs} of {REFERENCE_RUNS}"),
    };
    let simulated = if scenario.simulated { "; simulated" } else { "" };
    format!("{}; {reference}{simulated}", counted(scenario.runs.len() as u64, "run"))
}

pub(super) fn verdict(run: &RunStanding) -> &'static str {
    if run.skipped { "skip" } else { wording::verdict(run.verdict) }
}

/// What the verdict does not say of a run's place in the history.
pub(super) fn role(run: &RunStanding) -> String {
    let standing = match run.standing {
        Standing::Reference => Some("reference"),
        Standing::Unusable => Some("unusable"),
        Standing::Partial => Some("partial"),
        Standing::OtherWorkload => Some("other workload"),
        Standing::NotPassed | Standing::BeforeAccept | Standing::ReferenceFull => None,
    };
    run.accepted.then_some("accepted").into_iter().chain(standing).join(", ")
}

pub(super) fn labels(run: &RunStanding) -> String {
    run.labels.iter().map(|(key, value)| format!("{key}={value}")).join(" ")
}

pub(super) fn value(figure: &FigureTrend, value: Option<f64>) -> String {
    or_absent(value, |value| in_unit(value, figure.unit))
}

/// `48.1ms to 55ms`
pub(super) fn band(figure: &FigureTrend) -> Option<String> {
    let band = figure.reference.as_ref()?.band?;
    Some(match [band.low, band.high].map(|end| end.map(|end| in_unit(end, figure.unit))) {
        [Some(low), Some(high)] if low == high => low,
        [Some(low), Some(high)] => format!("{low} to {high}"),
        [Some(low), None] => format!("{low} or more"),
        [None, high] => format!("up to {}", high?),
    })
}

/// The newest run against the reference: `+4.2%`, or for a share, `+0.5pt`.
pub(super) fn change(figure: &FigureTrend) -> Option<String> {
    let (newest, reference) = (figure.newest()?, figure.reference.as_ref()?.value);
    let (change, unit) = match figure.unit {
        Unit::Share => ((newest - reference) * 100.0, "pt"),
        _ if newest == reference => (0.0, "%"),
        _ => (((newest / reference - 1.0) * 1e3).round() / 10.0, "%"),
    };
    let sign = if change > 0.0 { "+" } else { "" };
    change.is_finite().then(|| format!("{sign}{}{unit}", figure::number(change)))
}

fn runs_table(scenario: &ScenarioTrend) -> Table {
    let figures = &scenario.figures[..scenario.figures.len().min(MOST_COLUMNS)];
    let left = |heading: &str| (heading.to_owned(), Align::Left);
    let of_figures = figures.iter().map(|figure| (shortened(&figure.name, NAME_COLUMNS), Align::Right));
    let mut table = Table::new(["run", "verdict"].map(left).into_iter().chain(of_figures).chain(["", ""].map(left)));
    for (index, run) in scenario.runs.iter().enumerate() {
        let style = if run.skipped { DIM } else { of_verdict(run.verdict) };
        let mut cells = vec![Cell::from(wording::time(run.started_at)), Cell::styled(style, verdict(run))];
        cells.extend(figures.iter().map(|figure| value_cell(figure, figure.values[index])));
        cells.extend([Cell::styled(DIM, role(run)), Cell::from(labels(run))]);
        table.row(cells);
    }
    table
}

fn figures_table(scenario: &ScenarioTrend) -> Table {
    let numbers = ["reference", "band", "newest", "change"].map(|heading| (heading, Align::Right));
    let mut table = Table::new([("figure", Align::Left)].into_iter().chain(numbers).chain([("trend", Align::Left)]));
    for figure in &scenario.figures {
        table.row([
            Cell::styled(if figure.asserted { BOLD } else { PLAIN }, &figure.name),
            Cell::from(value(figure, figure.reference.as_ref().map(|reference| reference.value))),
            Cell::styled(DIM, band(figure).unwrap_or(ABSENT.into())),
            value_cell(figure, figure.newest()),
            Cell::from(change(figure).unwrap_or(ABSENT.into())),
            Cell::from(sparkline(&figure.values[figure.values.len().saturating_sub(SPARKLINE_RUNS)..])),
        ]);
    }
    table
}

fn value_cell(figure: &FigureTrend, measured: Option<f64>) -> Cell {
    let is_outside = measured.is_some_and(|measured| figure.is_outside_band(measured));
    Cell::styled(if is_outside { CAUTION } else { PLAIN }, value(figure, measured))
}

fn sparkline(values: &[Option<f64>]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    /// The bars span at least this share of the least value, so that a steady figure looks steady.
    const LEAST_SPAN: f64 = 0.1;
    let Some((low, high)) = values.iter().flatten().minmax().into_option() else { return String::new() };
    let span = (high - low).max(LEAST_SPAN * low.abs()).max(f64::MIN_POSITIVE);
    let bar = |value: f64| BARS[((value - low) / span * (BARS.len() - 1) as f64).round() as usize];
    values.iter().map(|value| value.map_or(' ', bar)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_shows_a_step_and_a_gap_but_does_not_magnify_noise() {
        assert_eq!(sparkline(&[Some(10.0), Some(10.0), None, Some(20.0)]), "▁▁ █");
        assert_eq!(sparkline(&[Some(100.0), Some(100.5), Some(100.1)]), "▁▁▁");
        assert_eq!(sparkline(&[Some(0.0), Some(0.0)]), "▁▁");
    }
}
