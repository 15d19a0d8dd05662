//! The pest grammar, and helpers for reading its pairs.

use std::rc::Rc;

use pest::iterators::Pair;

use super::ast::Word;
use super::diagnostic::Diagnostic;
use super::source::{Source, Span};

/// The limit on nested brackets, operators, params and imports.
pub const MAX_DEPTH: usize = 64;

#[derive(pest_derive::Parser)]
#[grammar = "grammar/bench.pest"]
pub struct Grammar;

pub(super) type Parsed<T> = Result<T, Box<Diagnostic>>;

/// The children that carry meaning: not punctuation, and not keywords.
pub(super) fn children(pair: Pair<'_, Rule>) -> impl Iterator<Item = Pair<'_, Rule>> {
    use Rule::*;
    pair.into_inner().filter(|child| {
        matches!(child.as_rule(), word | string | member | arguments | field | expression | bracketed | every)
    })
}

pub(super) fn child<'a>(pairs: &mut impl Iterator<Item = Pair<'a, Rule>>) -> Pair<'a, Rule> {
    pairs.next().expect("the grammar requires this child")
}

pub(super) fn span(source: &Rc<Source>, pair: &Pair<Rule>) -> Span {
    source.span(pair.as_span().start()..pair.as_span().end())
}

/// A name, or the text of a string.
pub(super) fn word(source: &Rc<Source>, pair: &Pair<Rule>) -> Parsed<Word> {
    let span = span(source, pair);
    let written = pair.as_str();
    let inside = |fence: usize| &written[fence..written.len() - fence];
    let text = match written.as_bytes() {
        [b'"', b'"', b'"', ..] => inside(3).strip_prefix('\n').unwrap_or(inside(3)).to_owned(),
        [b'\'', ..] => inside(1).to_owned(),
        [b'"', ..] => serde_json::from_str(&written.replace('\t', "\\t")).map_err(|_| {
            span.error("this string has an unknown escape or a control character")
                .help(r#"the escapes are JSON's: \" \\ \n \t \uXXXX; a string in 'single quotes' has none"#)
        })?,
        _ => written.to_owned(),
    };
    Ok(Word { text, span })
}
