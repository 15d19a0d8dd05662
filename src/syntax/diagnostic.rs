//! A message about a place in a file, drawn as rustc does. Compile errors and failed assertions share it.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A piece of source that stands alone, so that a saved run can still show it. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Quote {
    pub file: String,
    /// The number of the first of `lines`, from 1.
    pub line: usize,
    /// The whole lines that the piece touches.
    pub lines: String,
    /// The piece, as byte offsets into `lines`.
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub quote: Option<Quote>,
    /// Shown beside the underlined piece.
    pub label: Option<String>,
    pub help: Vec<String>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), quote: None, label: None, help: Vec::new() }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    pub fn at(self, quote: Quote) -> Self {
        Self { quote: Some(quote), ..self }
    }

    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    /// The text has ANSI colours, which the console strips where they are not wanted.
    pub fn render(&self) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(Self::printable(&self.message)));
        if let Some(quote) = self.quote.as_ref().and_then(Quote::printable) {
            let label = self.label.as_deref().map(Self::printable);
            let snippet = Snippet::source(quote.lines)
                .line_start(quote.line)
                .path(quote.file)
                .annotation(AnnotationKind::Primary.span(quote.start..quote.end).label(label));
            group = group.element(snippet);
        }
        group = group.elements(self.help.iter().map(|help| Level::HELP.message(Self::printable(help))));
        Renderer::styled().render(&[group])
    }

    /// `text` with nothing left that a terminal or a CI runner would act on. Line feeds and tabs are kept.
    /// All foreign text that is printed passes through here, in a diagnostic or in a report.
    pub fn printable(text: &str) -> String {
        let text = without_controls(text);
        with_spaces_at(&text, &command_breaks(&text))
    }
}

impl Quote {
    /// `None` if the offsets do not fit the lines, as in a damaged saved run.
    fn printable(&self) -> Option<Self> {
        let before = without_controls(self.lines.get(..self.start)?);
        let piece = without_controls(self.lines.get(self.start..self.end)?);
        let lines = format!("{before}{piece}{}", without_controls(&self.lines[self.end..]));
        let breaks = command_breaks(&lines);
        let moved = |offset: usize| offset + breaks.partition_point(|&position| position < offset);
        Some(Self {
            file: Diagnostic::printable(&self.file.replace('\n', " ")),
            line: self.line.min(u32::MAX as usize),
            start: moved(before.len()),
            end: moved(before.len() + piece.len()),
            lines: with_spaces_at(&lines, &breaks),
        })
    }
}

fn without_controls(text: &str) -> String {
    let mut follows_ascii = true;
    let replace = |character: char| {
        // Joiners belong in emoji and in some scripts. After ASCII, they could only disguise a command.
        let is_disguise = follows_ascii && matches!(character, '\u{200c}' | '\u{200d}');
        follows_ascii = character.is_ascii();
        match character {
            '\n' | '\t' => character,
            '\u{2028}' | '\u{2029}' => ' ',
            _ if is_disguise || is_unprintable(character) => char::REPLACEMENT_CHARACTER,
            _ => character,
        }
    };
    text.chars().map(replace).collect()
}

/// Control characters, those that reorder the text around them or are invisible, and two that XML cannot hold.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(character, '\u{200b}' | '\u{2060}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// The offsets, in order, at which a space turns a CI runner's command into plain text.
fn command_breaks(text: &str) -> Vec<usize> {
    // GitLab's and Travis's markers, which count anywhere in a line.
    const MARKERS: [&str; 4] = ["section_start", "section_end", "travis_fold", "travis_time"];
    let mut breaks = Vec::new();
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        // GitHub's `::error::`, at the start of a line.
        if line.trim_start().starts_with("::") {
            breaks.push(line_start + line.len() - line.trim_start().len() + 1);
        }
        line_start += line.len();
    }
    // GitHub's `##[error]`, Azure's `##vso[...]` and TeamCity's `##teamcity[...]`, anywhere in a line.
    for (bracket, _) in text.match_indices('[') {
        let before_name = text[..bracket].trim_end_matches(|character: char| character.is_ascii_alphabetic());
        breaks.extend(before_name.ends_with("##").then_some(before_name.len()));
    }
    let colons = text.match_indices(':').map(|(colon, _)| colon);
    breaks.extend(colons.filter(|&colon| MARKERS.iter().any(|marker| text[..colon].ends_with(marker))));
    breaks.sort_unstable();
    breaks
}

fn with_spaces_at(text: &str, offsets: &[usize]) -> String {
    let (mut spaced, mut position) = (String::with_capacity(text.len() + offsets.len()), 0);
    for &offset in offsets {
        spaced.extend([&text[position..offset], " "]);
        position = offset;
    }
    spaced + &text[position..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_command_of_a_ci_runner_is_left() {
        for (text, shown) in [
            ("a ##[error]b ###[group]", "a ## [error]b ### [group]"),
            ("##vso[task.complete] ##teamcity[message]", "## vso[task.complete] ## teamcity[message]"),
            ("::stop::a\n \t::add-mask::b c::d", ": :stop::a\n \t: :add-mask::b c::d"),
            ("section_start:1:a\r\x1b[0K travis_fold:start:a", "section_start :1:a��[0K travis_fold :start:a"),
            ("#\u{200d}#[error] \u{feff}", "#�#[error] �"),
            ("# a [b] 👩\u{200d}💻", "# a [b] 👩\u{200d}💻"),
        ] {
            assert_eq!(Diagnostic::printable(text), shown);
            assert_eq!(Diagnostic::printable(shown), shown);
        }
    }

    #[test]
    fn a_quote_keeps_its_mark_and_no_command_spans_the_mark() {
        let quote = Quote { file: "a".into(), line: 1, lines: "\x1b##[a] x ##[b]".into(), start: 7, end: 10 };
        let shown = quote.printable().unwrap();
        assert_eq!([&shown.lines, &shown.lines[shown.start..shown.end]], ["�## [a] x ## [b]", "x #"]);
    }
}
