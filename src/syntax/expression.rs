//! Gives the grammar's flat lists of terms and operators their precedence.

use std::iter::Peekable;
use std::rc::Rc;
use std::vec::IntoIter;

use pest::iterators::Pair;

use super::ast::{Entry, Expr, ExprKind, Operator, Segment};
use super::grammar::{MAX_DEPTH, Parsed, Rule, child, children, span, word};
use super::source::{Source, Span};

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Or,
    And,
    Not,
    Comparison,
    Range,
    Sum,
    Product,
    Sign,
    Power,
}

enum Item {
    Term(Expr),
    Prefix(Span),
    Infix(Operator, Precedence, Span),
}

pub(super) fn expression(source: &Rc<Source>, pair: Pair<Rule>) -> Parsed<Expr> {
    let mut items = Vec::new();
    for part in pair.into_inner() {
        let span = span(source, &part);
        match part.as_rule() {
            Rule::prefix => items.push(Item::Prefix(span)),
            Rule::infix => items.push(infix(part.as_str(), span)),
            Rule::coefficient => items.extend([Item::Term(term(source, part)?), infix("*", span)]),
            _ => items.push(Item::Term(term(source, part)?)),
        }
    }
    TreeBuilder { items: items.into_iter().peekable(), depth: 0 }.expression_from(Precedence::Or)
}

pub(super) fn entry(source: &Rc<Source>, pair: Pair<Rule>) -> Parsed<Entry> {
    let mut parts = children(pair);
    Ok(Entry { key: word(source, &child(&mut parts))?, value: expression(source, child(&mut parts))? })
}

fn infix(text: &str, span: Span) -> Item {
    let (operator, level) = match text {
        "or" => (Operator::Or, Precedence::Or),
        "and" => (Operator::And, Precedence::And),
        "<" => (Operator::Less, Precedence::Comparison),
        "<=" => (Operator::AtMost, Precedence::Comparison),
        ">" => (Operator::Greater, Precedence::Comparison),
        ">=" => (Operator::AtLeast, Precedence::Comparison),
        "==" => (Operator::Equal, Precedence::Comparison),
        "!=" => (Operator::Unequal, Precedence::Comparison),
        ".." => (Operator::Range, Precedence::Range),
        "+" => (Operator::Add, Precedence::Sum),
        "-" => (Operator::Subtract, Precedence::Sum),
        "*" => (Operator::Multiply, Precedence::Product),
        "/" => (Operator::Divide, Precedence::Product),
        _ => (Operator::Power, Precedence::Power),
    };
    Item::Infix(operator, level, span)
}

fn term(source: &Rc<Source>, pair: Pair<Rule>) -> Parsed<Expr> {
    let span = span(source, &pair);
    let form = match pair.as_rule() {
        Rule::path => return path(source, pair),
        Rule::string => ExprKind::Text(word(source, &pair)?.text),
        Rule::group => expression(source, child(&mut children(pair)))?.form,
        Rule::list => ExprKind::List(expressions(source, pair)?),
        Rule::map => ExprKind::Map(children(pair).map(|field| entry(source, field)).collect::<Parsed<_>>()?),
        _ => ExprKind::Number(pair.as_str().to_owned()),
    };
    Ok(Expr { form, span })
}

fn expressions(source: &Rc<Source>, pair: Pair<Rule>) -> Parsed<Vec<Expr>> {
    children(pair).map(|item| expression(source, item)).collect()
}

fn path(source: &Rc<Source>, pair: Pair<Rule>) -> Parsed<Expr> {
    // The pair's own span includes the white space after it.
    let mut whole = span(source, &pair);
    let mut segments: Vec<Segment> = Vec::new();
    for part in children(pair) {
        whole.end = part.as_span().end();
        match (part.as_rule(), segments.last_mut()) {
            (Rule::arguments, Some(segment)) => segment.arguments = Some(expressions(source, part)?),
            _ => segments.push(Segment { name: word(source, &part)?, arguments: None }),
        }
    }
    Ok(Expr { form: ExprKind::Path(segments), span: whole })
}

/// Builds the tree by precedence climbing.
struct TreeBuilder {
    items: Peekable<IntoIter<Item>>,
    depth: usize,
}

impl TreeBuilder {
    /// Reads an expression whose operators bind at `lowest` or tighter.
    fn expression_from(&mut self, lowest: Precedence) -> Parsed<Expr> {
        let mut left = self.operand()?;
        while let Some(&Item::Infix(_, level, _)) = self.items.peek()
            && level >= lowest
        {
            left = self.chain(left, level)?;
        }
        Ok(left)
    }

    fn chain(&mut self, first: Expr, level: Precedence) -> Parsed<Expr> {
        let mut rest = Vec::new();
        let mut whole = first.span.clone();
        while let Some(Item::Infix(operator, _, span)) =
            self.items.next_if(|item| matches!(item, Item::Infix(_, found, _) if *found == level))
        {
            let (tighter, chaining_error) = match level {
                Precedence::Or => (Precedence::And, None),
                Precedence::And | Precedence::Not => (Precedence::Not, None),
                Precedence::Comparison => {
                    (Precedence::Range, Some(("comparisons do not chain", "write `a < b and b < c`")))
                }
                Precedence::Range => (Precedence::Sum, Some(("a range has two ends", "write `1..200`"))),
                Precedence::Sum => (Precedence::Product, None),
                // `^` binds to the right, so its operand takes every later `^`.
                Precedence::Product | Precedence::Sign | Precedence::Power => (Precedence::Sign, None),
            };
            if let Some((message, help)) = chaining_error.filter(|_| !rest.is_empty()) {
                return Err(span.error(message).help(help).into());
            }
            let right = self.nested(tighter, &span)?;
            whole.end = right.span.end;
            rest.push((operator, right));
        }
        Ok(Expr { form: ExprKind::Chain(Box::new(first), rest), span: whole })
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let sign = match self.items.next() {
            Some(Item::Term(term)) => return Ok(term),
            Some(Item::Prefix(span)) => span,
            _ => unreachable!("the grammar puts a term after each operator"),
        };
        let written = &sign.source.text[sign.start..sign.end];
        let inner = self.nested(if written == "not" { Precedence::Not } else { Precedence::Sign }, &sign)?;
        let span = sign.to(&inner.span);
        let form = match written {
            "not" => ExprKind::Not(Box::new(inner)),
            "-" => ExprKind::Negative(Box::new(inner)),
            _ => inner.form,
        };
        Ok(Expr { form, span })
    }

    fn nested(&mut self, lowest: Precedence, operator: &Span) -> Parsed<Expr> {
        if self.depth == MAX_DEPTH {
            return Err(operator.error(format!("operators nest deeper than the limit of {MAX_DEPTH} levels")).into());
        }
        self.depth += 1;
        let inner = self.expression_from(lowest);
        self.depth -= 1;
        inner
    }
}
