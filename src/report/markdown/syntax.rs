//! Markdown for GitHub and GitLab, in which a user's or a server's text stays text.

use itertools::Itertools;

use crate::report::figure::counted;
use crate::report::grid::Grid;
use crate::report::style::{printable, shortened};

/// The bytes that each of a document's three parts may take. GitHub refuses a comment of over 65,536 characters.
const PART_BUDGET: usize = 20_000;
pub const LONGEST_MESSAGE: usize = 400;

pub fn within_budget(mut parts: impl Iterator<Item = String>, noun: &str, rest_is_in: &str) -> String {
    let mut text = String::new();
    while let Some(part) = parts.next() {
        if text.len() + part.len() > PART_BUDGET {
            let left_out = counted(1 + parts.count() as u64, &format!("more {noun}"));
            return format!("{text}\n{left_out}: see {rest_is_in}.\n");
        }
        text += &part;
    }
    text
}

pub fn grid_head(labels: &[&str], grid: &Grid) -> String {
    table_head(labels, grid.headings().iter().map(|heading| plain(&heading.name())).collect())
}

pub fn table_head(labels: &[&str], figures: Vec<String>) -> String {
    let rule = "|---".repeat(labels.len()) + &"|--:".repeat(figures.len());
    table_row(labels.iter().map(|label| label.to_string()).chain(figures)) + &rule + "|\n"
}

/// Only a code span can still hold a `|`. Parsers disagree on a backslash before its escape, so a space separates the two.
pub fn table_row(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |\n", cells.into_iter().map(|cell| cell.replace("\\|", "\\ |").replace('|', "\\|")).join(" | "))
}

/// A message, in which pairs of backticks are code and nothing else is markup.
pub fn prose(text: &str) -> String {
    let text = shortened(text, LONGEST_MESSAGE);
    let parts = text.split('`').collect_vec();
    if parts.len().is_multiple_of(2) || text.contains("``") {
        return plain(&text);
    }
    parts.iter().enumerate().map(|(index, part)| if index % 2 == 1 { code(part) } else { plain(part) }).collect()
}

pub fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for character in unlinked(text).chars() {
        match character {
            '|' => escaped += "&#124;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '~' | '&' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Markdown's escapes do not work inside a `<summary>`.
pub fn in_html(text: &str) -> String {
    unlinked(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// GitHub and GitLab make links and mentions of these even when they are escaped. An invisible word joiner stops that.
fn unlinked(text: &str) -> String {
    let separated = [("@", "@\u{2060}"), ("#", "#\u{2060}"), ("://", ":\u{2060}//"), ("www.", "www\u{2060}.")];
    separated.iter().fold(printable(text), |text, (whole, separated)| text.replace(whole, separated))
}

pub fn code(text: &str) -> String {
    let text = printable(text);
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}
