//! Says in plain words why a text does not parse.

use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;
use pest::error::{Error, ErrorVariant, InputLocation};

use super::diagnostic::Diagnostic;
use super::grammar::{MAX_DEPTH, Parsed, Rule};
use super::source::Source;
use super::token::{Kind, Token, tokens};

/// Runs before the grammar, which recurses once for each bracket.
pub fn check_nesting(source: &Rc<Source>) -> Parsed<()> {
    let mut depth = 0_usize;
    for token in tokens(&source.text) {
        depth = (depth + usize::from(token.opens())).saturating_sub(usize::from(token.closes()));
        let message = match token.kind {
            Kind::UnclosedString => "this string is never closed".to_owned(),
            Kind::String if token.text.starts_with("'''") => "a string of several lines goes in `\"\"\"`".to_owned(),
            _ if depth > MAX_DEPTH => format!("brackets nest deeper than the limit of {MAX_DEPTH} levels"),
            _ => continue,
        };
        return Err(source.span(token.start..token.start + 1).error(message).into());
    }
    Ok(())
}

pub fn explain(source: &Rc<Source>, error: &Error<Rule>) -> Diagnostic {
    let position = position(error);
    let all: Vec<_> = tokens(&source.text).filter(|token| token.kind != Kind::Comment).collect();
    let (before, after) = all.split_at(all.partition_point(|token| token.end() <= position));
    let opener = innermost_opener(before);
    let (span, found) = match (after.first(), opener) {
        (None, Some(opener)) => {
            return source.span(opener.start..opener.end()).error(format!("this `{}` is never closed", opener.text));
        }
        (None, None) => {
            let end = before.last().map_or(0, Token::end);
            (source.span(end..end), "the end of the text".to_owned())
        }
        (Some(token), _) if token.kind == Kind::Newline => {
            (source.span(token.start..token.start), "the end of the line".to_owned())
        }
        (Some(token), _) => {
            let span = source.span(token.start.max(position)..token.end());
            let found = if token.kind == Kind::String { "a string".into() } else { format!("`{}`", span.one_line()) };
            (span, found)
        }
    };
    let ErrorVariant::ParsingError { positives, .. } = &error.variant else {
        return span.error("this nests too deeply");
    };
    let mut diagnostic = span.error(format!("expected {}, found {found}", expectation(positives)));
    diagnostic.help.extend(after.first().and_then(|found| hint(before, found)).map(String::from));
    if let Some(opener) =
        opener.filter(|opener| opener.text != "{" && source.text[opener.start..position].contains('\n'))
    {
        let place = source.span(opener.start..opener.end()).place();
        diagnostic.help.push(format!("the `{}` at {place} is still open", opener.text));
    }
    diagnostic
}

fn position(error: &Error<Rule>) -> usize {
    let (InputLocation::Pos(position) | InputLocation::Span((position, _))) = error.location;
    position
}

/// The line of an error, if it holds only whole statements, so that the rest of the text can be parsed without it.
pub fn separable_line(text: &str, error: &Error<Rule>) -> Option<Range<usize>> {
    let all: Vec<_> = tokens(text).filter(|token| token.kind != Kind::Comment).collect();
    let at = all.partition_point(|token| token.end() <= position(error));
    let is_newline = |token: &Token| token.kind == Kind::Newline;
    let start = all[..at].iter().rposition(is_newline).map_or(0, |index| index + 1);
    let end = all[at..].iter().position(is_newline).map_or(all.len(), |index| at + index);
    let (before, line) = (&all[..start], &all[start..end]);
    let may_end = |token: &Token| token.kind != Kind::Mark || token.closes() || matches!(token.text, "{" | ";" | "%");
    let has_balanced_brackets =
        line.iter().filter(|token| token.opens()).count() == line.iter().filter(|token| token.closes()).count();
    let in_block = innermost_opener(before).is_none_or(|opener| {
        opener.text == "{" && text[..opener.start].trim_end().ends_with(|c: char| !"=:,([".contains(c))
    });
    let starts_a_statement = before.iter().rfind(|token| !is_newline(token)).is_none_or(may_end);
    (has_balanced_brackets && in_block && starts_a_statement).then_some(line.first()?.start..line.last()?.end())
}

fn innermost_opener<'a>(tokens: &[Token<'a>]) -> Option<Token<'a>> {
    let mut open = Vec::new();
    for token in tokens {
        if token.opens() {
            open.push(*token);
        } else if token.closes() {
            open.pop();
        }
    }
    open.pop()
}

fn expectation(rules: &[Rule]) -> String {
    let has = |rule| rules.contains(&rule);
    if has(Rule::import_keyword) || has(Rule::import) {
        return "a statement".into();
    }
    if [Rule::number, Rule::expression, Rule::bracketed, Rule::prefix].into_iter().any(has) {
        return "a value".into();
    }
    let words = [
        (has(Rule::if_keyword), "`if`"),
        (has(Rule::member) || has(Rule::word) || has(Rule::field), "a name"),
        (has(Rule::string) && !has(Rule::word), "a string"),
        (has(Rule::infix), "an operator"),
        (has(Rule::colon), "`:`"),
        ((has(Rule::equals) || has(Rule::kind)) && !has(Rule::colon), "`=`"),
        (has(Rule::open_brace), "`{`"),
        (has(Rule::comma), "`,`"),
        (has(Rule::close_paren), "`)`"),
        (has(Rule::close_bracket), "`]`"),
        (has(Rule::close_brace) && !has(Rule::separator), "`}`"),
        (has(Rule::separator), "the end of the statement"),
    ];
    let words: Vec<_> = words.into_iter().filter_map(|(wanted, word)| wanted.then_some(word)).collect();
    match words.split_last() {
        None => "something else".into(),
        Some((only, [])) => (*only).into(),
        Some((last, others)) => format!("{} or {last}", others.iter().join(", ")),
    }
}

/// Advice for syntax that is common in other languages.
fn hint(before: &[Token], found: &Token) -> Option<&'static str> {
    let previous = before.last().map_or("\n", |token| token.text);
    let line = before.rsplit(|token| matches!(token.text, "\n" | ";" | "{")).next().unwrap_or_default();
    match line.iter().map(|token| token.text).take(2).collect_vec()[..] {
        ["import", path] if !path.starts_with(['"', '\'']) => return Some("the path of an import goes in quotes"),
        ["abort", next] if next != "if" => return Some("write `abort if CONDITION`"),
        _ => {}
    }
    let after_number = previous.starts_with(|c: char| c.is_ascii_digit());
    Some(match (previous, found.text) {
        (_, "%") | ("%", _) if found.kind != Kind::Newline => "`%` only follows a number; a remainder is `mod(a, b)`",
        (_, "&" | "|" | "!") => "the logical operators are `and`, `or` and `not`",
        ("*", "*") => "a power is `a^b`",
        ("\n" | "/", "/") => "a comment starts with `#`",
        ("\n", "{") => "put the `{` at the end of the line before",
        ("\n", "and" | "or" | "+" | "-" | "*") => "to continue a line, end it with the operator",
        (_, "“" | "”" | "‘" | "’") => "strings go in straight quotes: \"...\"",
        (_, ".") if after_number => "a decimal point needs a digit after it",
        (_, "us" | "ms" | "s" | "m" | "h") if after_number => "a unit follows its number with no space: `500ms`",
        (_, ",") => "statements end at a newline or `;`, and large numbers are written `10_000`",
        (_, "=") => "a key is set with `=`, and values are compared with `==`, `<=` or `>=`",
        (_, ":") => "a key is set with `=`, and a URL goes in quotes",
        (_, "-") => "a name with `-` in it goes in quotes",
        _ => return None,
    })
}
