//! Why a scenario did not pass: its problems and its assertions that did not hold, in one shape for every format.

use std::cmp::Reverse;

use super::style::{BOLD, WIDTH, paint, printable, printable_char};
use super::wording::{self, causes};
use crate::summary::{AssertionResult, ScenarioResult};
use crate::syntax::{Diagnostic, Quote};
use crate::verdict::{Problem, Verdict};

pub struct Finding<'a> {
    pub verdict: Verdict,
    /// `` assertion failed in stage `peak` ``
    pub headline: String,
    pub assertion: Option<&'a AssertionResult>,
    /// What to do about it.
    pub remedy: Option<&'a str>,
    /// The remedy, and then any warnings.
    pub help: Vec<&'a str>,
    pub source: Option<&'a Quote>,
    /// What changed, and the worst requests.
    pub causes: Vec<causes::List>,
}

/// The worst come first.
pub fn findings(scenario: &ScenarioResult) -> Vec<Finding<'_>> {
    let missed = scenario.assertions.iter().filter(|assertion| is_missed(assertion)).map(Finding::of_assertion);
    let mut found: Vec<_> = scenario.problems.iter().map(Finding::of_problem).chain(missed).collect();
    if let Some(failed_check) = found.iter_mut().find(|it| it.assertion.is_none() && it.verdict == Verdict::Fail) {
        failed_check.causes = causes::lists(scenario.what_changed.as_ref(), &[]);
    }
    found.sort_by_key(|finding| Reverse(finding.verdict));
    found
}

pub fn is_missed(assertion: &AssertionResult) -> bool {
    !assertion.skipped && assertion.verdict != Verdict::Pass
}

impl<'a> Finding<'a> {
    pub fn of_problem(problem: &'a Problem) -> Self {
        Self {
            verdict: problem.verdict,
            headline: problem.message.clone(),
            assertion: None,
            remedy: problem.help.as_deref(),
            help: problem.help.as_deref().into_iter().collect(),
            source: problem.source.as_ref(),
            causes: Vec::new(),
        }
    }

    pub fn of_assertion(assertion: &'a AssertionResult) -> Self {
        let outcome = match assertion.verdict {
            Verdict::Pass => "held",
            Verdict::Inconclusive => "is inconclusive",
            Verdict::Error => "could not be checked",
            Verdict::Fail => "failed",
        };
        Self {
            verdict: assertion.verdict,
            headline: format!("assertion {outcome}{}", wording::place(assertion)),
            assertion: Some(assertion),
            remedy: assertion.help.as_deref(),
            help: assertion.help.iter().chain(&assertion.warnings).map(String::as_str).collect(),
            source: Some(&assertion.source),
            causes: causes::lists(assertion.what_changed.as_ref(), &assertion.worst_requests),
        }
    }

    /// On one line.
    pub fn summary(&self) -> String {
        match self.assertion {
            Some(assertion) => format!("`{}`{}: {}", assertion.text, wording::place(assertion), assertion.detail),
            None => self.headline.clone(),
        }
    }

    /// As a compile error looks, in colour.
    pub fn render(&self) -> String {
        let shown = |text: &str| text.lines().map(printable).collect::<Vec<_>>().join("\n");
        let mut diagnostic = match self.verdict {
            Verdict::Fail | Verdict::Error => Diagnostic::error(shown(&self.headline)),
            Verdict::Pass | Verdict::Inconclusive => Diagnostic::warning(shown(&self.headline)),
        };
        diagnostic.quote = self.source.and_then(printable_quote);
        let mut help = self.help.clone();
        if let Some(detail) = self.assertion.map(|assertion| assertion.detail.as_str()) {
            let (label, rest) = split_label(detail, diagnostic.quote.as_ref());
            diagnostic.label = label.map(printable);
            help.splice(0..0, rest);
        }
        diagnostic.help = help.iter().map(|help| shown(help)).collect();
        let mut text = diagnostic.render();
        for list in &self.causes {
            text += &format!("\n  {}", paint(BOLD, printable(&list.heading) + ":"));
            text.extend(list.lines.iter().map(|line| format!("\n    {}", printable(line))));
        }
        text
    }
}

/// Wraps `detail` at a semicolon: what fits beside the underline, and the rest, which goes below it.
fn split_label<'a>(detail: &'a str, quote: Option<&Quote>) -> (Option<&'a str>, Option<&'a str>) {
    let Some(quote) = quote else { return (None, Some(detail)) };
    let underlined = quote.lines[..quote.end].lines().last().map_or(0, str::len);
    let room = WIDTH.saturating_sub(underlined + 8);
    if detail.len() <= room {
        return (Some(detail), None);
    }
    match detail.match_indices("; ").map(|(index, _)| index).take_while(|index| *index <= room).last() {
        Some(index) => (Some(&detail[..index]), Some(&detail[index + 2..])),
        None => (None, Some(detail)),
    }
}

/// The text before the quoted piece, the piece and the text after it, printable but for their newlines.
fn pieces(quote: &Quote) -> Option<[String; 3]> {
    let clean = |text: &str| -> String {
        let kept = text.chars().filter(|character| *character != '\r');
        kept.map(|character| if character == '\n' { character } else { printable_char(character) }).collect()
    };
    let lines = &quote.lines;
    Some([lines.get(..quote.start)?, lines.get(quote.start..quote.end)?, lines.get(quote.end..)?].map(clean))
}

fn printable_quote(quote: &Quote) -> Option<Quote> {
    let pieces = pieces(quote)?;
    let (start, end) = (pieces[0].len(), pieces[0].len() + pieces[1].len());
    let line = quote.line.min(u32::MAX as usize);
    Some(Quote { file: printable(&quote.file), line, lines: pieces.concat(), start, end })
}
