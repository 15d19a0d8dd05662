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
        let mut group = Group::with_title(level.primary_title(printable(&self.message)));
        if let Some(quote) = &self.quote
            && let Some([before, piece, after]) = quote.parts().map(|parts| parts.map(printable))
        {
            let mark = AnnotationKind::Primary.span(before.len()..before.len() + piece.len());
            let snippet = Snippet::source(before + &piece + &after)
                .line_start(quote.line.min(u32::MAX as usize))
                .path(printable(&quote.file).replace('\n', " "))
                .annotation(mark.label(self.label.as_deref().map(printable)));
            group = group.element(snippet);
        }
        group = group.elements(self.help.iter().map(|help| Level::HELP.message(printable(help))));
        Renderer::styled().render(&[group])
    }
}

impl Quote {
    /// What comes before the piece, the piece and what follows. A saved quote may have been damaged.
    fn parts(&self) -> Option<[&str; 3]> {
        Some([self.lines.get(..self.start)?, self.lines.get(self.start..self.end)?, self.lines.get(self.end..)?])
    }
}

/// Replaces whatever could move the cursor, change colours or reorder the line.
fn printable(text: &str) -> String {
    text.replace(|character| is_unprintable(character) && !matches!(character, '\n' | '\t'), "\u{fffd}")
}

/// Beside the controls: two ranges that reorder the text around them, and two characters that XML cannot hold.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}
