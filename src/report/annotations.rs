//! Workflow commands that make GitHub Actions mark each failing line.

use super::finding::{Finding, findings};
use super::style::printable;
use super::wording;
use crate::summary::{RunResult, ScenarioResult};
use crate::verdict::Verdict;

pub fn render(result: &RunResult) -> String {
    let mut commands = String::new();
    for scenario in &result.scenarios {
        commands.extend(findings(scenario).iter().map(|finding| annotation(scenario, finding)));
    }
    commands
        .extend(wording::caveats(result).iter().map(|caveat| format!("::notice title=benchrun::{}\n", data(caveat))));
    commands
}

fn annotation(scenario: &ScenarioResult, finding: &Finding) -> String {
    let level = if finding.verdict > Verdict::Inconclusive { "error" } else { "warning" };
    let (file, line) = finding.source.map_or((&scenario.file, scenario.line), |quote| (&quote.file, quote.line));
    let marks: String = wording::scenario_marks(scenario).iter().map(|mark| format!(" ({mark})")).collect();
    let title = format!("{}: {}{marks}", wording::verdict(finding.verdict), scenario.name);
    let help: String = finding.help.iter().map(|help| format!("%0A{}", data(help))).collect();
    let file = property(file.strip_prefix("./").unwrap_or(file));
    format!("::{level} file={file},line={line},title={}::{}{help}\n", property(&title), data(&finding.summary()))
}

fn data(text: &str) -> String {
    printable(text).replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
