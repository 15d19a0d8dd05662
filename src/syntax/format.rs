//! Lays out a file in the standard way. It changes only white space and `;`, and keeps the writer's line breaks,
//! blank lines and comments.

use std::rc::Rc;

use pest::iterators::Pairs;
use unicode_width::UnicodeWidthStr;

use super::diagnostic::Diagnostic;
use super::grammar::Rule;
use super::parser::{parse, run};
use super::source::Source;

const INDENT: &str = "  ";
/// A comment further than this from its code was lined up with others, so it keeps its column.
const COMMENT_GAP: usize = 2;

pub fn format(source: &Rc<Source>) -> Result<String, Vec<Diagnostic>> {
    parse(source)?;
    let pairs = run(Rule::file, source).map_err(|error| vec![*error])?;
    let mut reader = Reader { text: &source.text, position: 0, newlines: 0, pieces: Vec::new() };
    reader.read(pairs, Rule::file);
    let mut writer = Writer::default();
    reader.pieces.iter().for_each(|piece| writer.write(piece));
    Ok(writer.finish())
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Word,
    /// Nothing may come between it and what follows: `-`, the `20` of `20(x)`.
    Prefix,
    /// It has no space on either side: `.`, `..`, and a `*` that was written so.
    TightOperator,
    /// A line that ends in it continues on the next: `+`, `=`, `not`.
    Operator,
    /// `,` or `:`
    Separator,
    Semicolon,
    Newline,
    Comment {
        column: usize,
        gap: usize,
    },
    /// The `(` of a call.
    Call,
    Open,
    Close,
    OpenMap,
    CloseMap,
    OpenBlock {
        is_multiline: bool,
    },
    CloseBlock,
}

struct Piece<'a> {
    role: Role,
    text: &'a str,
}

/// Flattens the parse into its tokens, with the comments and line breaks between them.
struct Reader<'a> {
    text: &'a str,
    position: usize,
    newlines: usize,
    pieces: Vec<Piece<'a>>,
}

impl<'a> Reader<'a> {
    fn read(&mut self, pairs: Pairs<'a, Rule>, parent: Rule) {
        let mut opened = None;
        for pair in pairs {
            let (rule, span) = (pair.as_rule(), pair.as_span());
            let inner = pair.into_inner();
            if inner.peek().is_some() {
                self.read(inner, rule);
                continue;
            }
            self.read_gap(span.start());
            let role = self.role(rule, parent, span);
            match (role, opened) {
                (Role::OpenBlock { .. }, _) => opened = Some((self.pieces.len(), self.newlines)),
                (Role::CloseBlock, Some((index, newlines))) => {
                    self.pieces[index].role = Role::OpenBlock { is_multiline: self.newlines > newlines };
                }
                _ => {}
            }
            self.push(role, span.as_str());
            self.position = span.end();
        }
    }

    fn push(&mut self, role: Role, text: &'a str) {
        self.newlines += usize::from(role == Role::Newline);
        self.pieces.push(Piece { role, text });
    }

    fn read_gap(&mut self, end: usize) {
        for line in self.text[self.position..end].split_inclusive('\n') {
            if let Some(hash) = line.find('#') {
                let before = self.text[..self.position + hash].rsplit('\n').next().unwrap_or_default();
                let role = Role::Comment { column: before.width(), gap: line[..hash].chars().count() };
                self.push(role, line[hash..].trim_end());
            }
            if line.ends_with('\n') {
                self.push(Role::Newline, "\n");
            }
            self.position += line.len();
        }
    }

    fn role(&self, rule: Rule, parent: Rule, span: pest::Span) -> Role {
        let is_tight = || {
            !self.text[..span.start()].ends_with(char::is_whitespace)
                && !self.text[span.end()..].starts_with(|c: char| c.is_whitespace() || c == '#')
        };
        let follows_name = || {
            let mut words =
                self.text[..span.start()].rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c));
            words.next().is_some_and(|word| word.starts_with(char::is_alphabetic) && !word.contains('.') && word != "t")
        };
        match (rule, span.as_str()) {
            (Rule::separator, ";") => Role::Semicolon,
            (Rule::separator | Rule::EOI, _) => Role::Newline,
            (Rule::prefix, "-" | "+") | (Rule::coefficient, _) => Role::Prefix,
            (Rule::dot, _) | (Rule::infix, "..") => Role::TightOperator,
            (Rule::infix, "*" | "/" | "^") if is_tight() => Role::TightOperator,
            // It may be the hyphen of a word such as `staging-eu`.
            (Rule::infix, "-") if is_tight() && follows_name() => Role::TightOperator,
            (Rule::infix | Rule::prefix | Rule::equals, _) => Role::Operator,
            (Rule::comma | Rule::colon, _) => Role::Separator,
            (Rule::open_paren, _) if parent == Rule::arguments => Role::Call,
            (Rule::open_paren | Rule::open_bracket, _) => Role::Open,
            (Rule::close_paren | Rule::close_bracket, _) => Role::Close,
            (Rule::open_brace, _) if parent == Rule::map => Role::OpenMap,
            (Rule::close_brace, _) if parent == Rule::map => Role::CloseMap,
            (Rule::open_brace, _) => Role::OpenBlock { is_multiline: false },
            (Rule::close_brace, _) => Role::CloseBlock,
            _ => Role::Word,
        }
    }
}

#[derive(Default)]
struct Writer {
    output: String,
    /// The brackets that are open, each with the indent of its line.
    open: Vec<(Role, usize)>,
    indent: usize,
    /// The last piece written, and the last that was not a comment.
    last: Option<Role>,
    last_code: Option<Role>,
    /// The line breaks that were read since then.
    newlines: usize,
    /// Whether a statement has just ended in `;`.
    semicolon: bool,
}

impl Writer {
    fn write(&mut self, piece: &Piece) {
        match piece.role {
            Role::Newline => return self.newlines += 1,
            Role::Semicolon => return self.semicolon = true,
            Role::Comment { column, gap } if self.newlines == 0 && self.last.is_some() => {
                let width = self.output.rsplit('\n').next().unwrap_or_default().width();
                let gap = if gap > COMMENT_GAP { column.saturating_sub(width).max(COMMENT_GAP) } else { gap.max(1) };
                self.output.push_str(&" ".repeat(gap));
            }
            role if self.starts_line(role) => self.break_line(role),
            role => self.output.push_str(self.spacing(role)),
        }
        self.output.push_str(piece.text);
        match piece.role {
            Role::Call | Role::Open | Role::OpenMap | Role::OpenBlock { .. } => {
                self.open.push((piece.role, self.indent))
            }
            role if closes(role) => self.indent = self.open.pop().map_or(0, |(_, indent)| indent),
            _ => {}
        }
        (self.last, self.newlines, self.semicolon) = (Some(piece.role), 0, false);
        if !matches!(piece.role, Role::Comment { .. }) {
            self.last_code = self.last;
        }
    }

    /// In a block of several lines, and at the top of the file, each statement has a line of its own.
    fn starts_line(&self, role: Role) -> bool {
        let is_multiline = self.open.last().is_none_or(|&(open, _)| open == Role::OpenBlock { is_multiline: true });
        let at_edge = role == Role::CloseBlock || matches!(self.last, Some(Role::OpenBlock { .. }));
        self.last.is_some() && (self.newlines > 0 || (is_multiline && (self.semicolon || at_edge)))
    }

    fn break_line(&mut self, role: Role) {
        let after_opener = matches!(self.last, Some(Role::Call | Role::Open | Role::OpenMap | Role::OpenBlock { .. }));
        let keeps_blank = self.newlines > 1 && !after_opener && !closes(role);
        self.output.push_str(if keeps_blank { "\n\n" } else { "\n" });
        let among_statements = self.open.last().is_none_or(|(open, _)| matches!(open, Role::OpenBlock { .. }));
        let continues =
            matches!(self.last_code, Some(Role::Operator | Role::TightOperator | Role::Prefix | Role::Separator));
        let inside = self.open.last().map_or(0, |(_, indent)| indent + usize::from(!closes(role)));
        self.indent = inside + usize::from(among_statements && continues);
        self.output.push_str(&INDENT.repeat(self.indent));
    }

    fn spacing(&self, role: Role) -> &'static str {
        match (self.last, role) {
            (None, _) | (Some(Role::OpenBlock { .. }), Role::CloseBlock) | (Some(Role::OpenMap), Role::CloseMap) => "",
            (Some(Role::OpenBlock { .. }), _) | (_, Role::CloseBlock) => " ",
            _ if self.semicolon => "; ",
            (Some(Role::Prefix | Role::TightOperator | Role::Call | Role::Open), _) => "",
            (_, Role::TightOperator | Role::Separator | Role::Call | Role::Close) => "",
            _ => " ",
        }
    }

    fn finish(self) -> String {
        if self.output.is_empty() { self.output } else { self.output + "\n" }
    }
}

fn closes(role: Role) -> bool {
    matches!(role, Role::Close | Role::CloseMap | Role::CloseBlock)
}
