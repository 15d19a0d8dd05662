//! Terminal colours, and foreign text made safe to print.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::syntax::{Diagnostic, is_unprintable};
use crate::verdict::Verdict;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const NOTE: Style = AnsiColor::Cyan.on_default().bold();

/// The columns that terminal text keeps within.
pub const WIDTH: usize = 100;

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn of_verdict(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => GOOD,
        Verdict::Inconclusive => CAUTION,
        Verdict::Error | Verdict::Fail => BAD,
    }
}

/// Text from a scenario or a server, on one line, with nothing left that a terminal or a CI runner would act on.
pub fn printable(text: &str) -> String {
    Diagnostic::printable(&text.replace(['\n', '\r', '\t'], " "))
}

/// For a file that no terminal or CI runner reads, such as HTML.
pub(super) fn printable_char(character: char) -> char {
    match character {
        '\t' | '\n' | '\r' | '\u{2028}' | '\u{2029}' => ' ',
        _ if is_unprintable(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}

/// Cuts uncoloured text to `columns`. The cut is in the middle, as names that look alike differ at their ends.
pub fn shortened(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let tail: Vec<char> = within(text.chars().rev(), columns.saturating_sub(1) / 2).collect();
    within(text.chars(), columns / 2).chain(['…']).chain(tail.into_iter().rev()).collect()
}

fn within(characters: impl Iterator<Item = char>, columns: usize) -> impl Iterator<Item = char> {
    characters.scan(0, move |used, character| {
        *used += character.width().unwrap_or(0);
        (*used <= columns).then_some(character)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_replaced_and_other_text_is_kept() {
        assert_eq!(printable("a\x1b[2Jb\u{9b}c\r\nd\u{202e}é日本"), "a�[2Jb�c  d�é日本");
    }

    #[test]
    fn a_long_name_loses_its_middle() {
        assert_eq!(shortened("meta-llama/Llama-3-8B", 12), "meta-l…-3-8B");
        assert_eq!(shortened("日本語日本語日本語", 9), "日本…本語");
        assert_eq!(shortened("short", 12), "short");
    }
}
