//! Turns an expression into a value, filling in params and checking units.

use std::collections::HashMap;
use std::time::Duration;

use indexmap::IndexMap;

use super::term::{Dimension, Term};
use super::value::{Text, Value, read_number};
use crate::compile::assertion::context::RuleContext;
use crate::compile::problems::Checked;
use crate::compile::scope::{Scope, metric_names};
use crate::plan::{Function, Operand};
use crate::syntax::{Diagnostic, Entry, Expr, ExprKind, MAX_DEPTH, Operator, Segment, Span, Word};

/// Enough for any expression that fits in a file, but not for params that double each other.
const EXPRESSION_STEPS: usize = 2_000_000;
/// Brackets and params have a limit each, but one may be inside the other.
const MAX_RECURSION: usize = 16 * MAX_DEPTH;

#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Constant,
    /// A `rate` or a `concurrency`, with the duration of its stage.
    Curve(Option<Duration>),
    Rule(RuleContext<'a>),
}

/// The value of an expression that is known before the run.
pub fn constant(scope: &Scope, expr: &Expr) -> Checked<Value> {
    Evaluator::new(scope, Mode::Constant).value(expr)
}

/// Evaluates one expression of a file.
pub struct Evaluator<'a> {
    pub scope: &'a Scope<'a>,
    pub mode: Mode<'a>,
    /// The metrics met so far on this side of a comparison.
    pub operands: Vec<Operand>,
    params: HashMap<String, Checked<Value>>,
    open_params: Vec<String>,
    depth: usize,
    steps: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: &'a Scope<'a>, mode: Mode<'a>) -> Self {
        Self { scope, mode, operands: Vec::new(), params: HashMap::new(), open_params: Vec::new(), depth: 0, steps: 0 }
    }

    pub fn value(&mut self, expr: &Expr) -> Checked<Value> {
        self.spend(1, &expr.span)?;
        if self.depth == MAX_RECURSION {
            return Err(expr.span.error(format!("this expression nests deeper than the limit of {MAX_RECURSION} levels once its params are filled in")).into());
        }
        self.depth += 1;
        let value = self.by_kind(expr);
        self.depth -= 1;
        value
    }

    pub fn term(&mut self, expr: &Expr) -> Checked<Term> {
        let value = self.value(expr)?;
        self.as_term(&value, &expr.span)
    }

    pub fn as_term(&self, value: &Value, span: &Span) -> Checked<Term> {
        match (value.term(), value) {
            (Some(term), _) if matches!(self.mode, Mode::Curve(_)) => Ok(term.without_unit()),
            (Some(term), _) => Ok(term),
            (None, Value::Word(word)) => Err(self.scope.unknown_name(word, matches!(self.mode, Mode::Rule(_)))),
            (None, Value::Text(text)) if text.is_untyped => {
                Err(span.error("expected a number, found text that is not one").into())
            }
            (None, _) => Err(span.error(format!("expected a number, found {}", value.describe())).into()),
        }
    }

    pub fn spend(&mut self, steps: usize, span: &Span) -> Checked<()> {
        self.steps += steps;
        if self.steps > EXPRESSION_STEPS {
            return Err(span.error("this value is too large once its params are filled in").into());
        }
        self.scope.compilation.spend(steps, span)
    }

    fn by_kind(&mut self, expr: &Expr) -> Checked<Value> {
        let span = &expr.span;
        let literal = match &expr.form {
            ExprKind::Number(written) => {
                Value::Term(read_number(written).map_err(|advice| {
                    span.error(format!("cannot read the number `{}`", span.one_line())).help(advice)
                })?)
            }
            ExprKind::Text(text) => Value::Text(Text::quoted(text)),
            ExprKind::Setting(text) => Value::Text(self.scope.expand(text, span)?),
            ExprKind::Argument(text) => Value::Text(Text::untyped(text)),
            ExprKind::Path(segments) => return self.path(segments, span),
            ExprKind::List(items) => {
                return items.iter().map(|item| self.value(item)).collect::<Checked<_>>().map(Value::List);
            }
            ExprKind::Map(fields) => return self.map(fields),
            ExprKind::Negative(inner) => {
                Value::Term(self.number(inner)?.negated().within_limit().map_err(|message| span.error(message))?)
            }
            ExprKind::Not(inner) => {
                let inner = self.truth(inner)?;
                Value::Term(
                    Term::call(Function::Not, &[&inner], Dimension::Truth).map_err(|message| span.error(message))?,
                )
            }
            ExprKind::Chain(first, rest) => return self.chain(first, rest),
        };
        self.spend(literal.weight() - 1, span)?;
        Ok(literal)
    }

    /// A term that is not a condition.
    pub fn number(&mut self, expr: &Expr) -> Checked<Term> {
        match self.term(expr)? {
            term if term.dimension == Dimension::Truth => {
                Err(expr.span.error("expected a number, found a condition").help("choose with `if(c, a, b)`").into())
            }
            term => Ok(term),
        }
    }

    pub fn truth(&mut self, expr: &Expr) -> Checked<Term> {
        match self.term(expr)? {
            term if term.dimension == Dimension::Truth => Ok(term),
            term => Err(expr.span.error(format!("expected a condition, found {}", term.dimension.noun())).into()),
        }
    }

    fn map(&mut self, fields: &[Entry]) -> Checked<Value> {
        let mut map = IndexMap::new();
        for Entry { key, value } in fields {
            self.spend(key.text.len() / 8, &key.span)?;
            if map.insert(key.text.clone(), self.value(value)?).is_some() {
                return Err(key.span.error(format!("`{}` appears twice in this map", key.text)).into());
            }
        }
        Ok(Value::Map(map))
    }

    fn chain(&mut self, first: &Expr, rest: &[(Operator, Expr)]) -> Checked<Value> {
        let mut left = self.value(first)?;
        let mut left_span = first.span.clone();
        if let (Value::Word(_), Some(word)) = (&left, hyphenated(first, rest)) {
            return Ok(Value::Word(word));
        }
        for (operator, expr) in rest {
            let right = self.value(expr)?;
            let whole = left_span.to(&expr.span);
            // A formula has a size limit of its own, so it costs little here, or a long sum would be refused.
            self.spend(if matches!(left, Value::Term(_)) { 1 + left.weight() / 256 } else { left.weight() }, &whole)?;
            left = match string_operation(&left, *operator, &right) {
                Some(value) => value,
                None => {
                    let (a, b) = (self.as_term(&left, &left_span)?, self.as_term(&right, &expr.span)?);
                    match (operator, range_end(&a), range_end(&b)) {
                        (Operator::Range, Some(low), Some(high)) => Value::Range(low, high),
                        _ => Value::Term(a.combine(*operator, &b).map_err(|message| whole.error(message))?),
                    }
                }
            };
            left_span = whole;
        }
        Ok(left)
    }

    fn path(&mut self, segments: &[Segment], span: &Span) -> Checked<Value> {
        let first = &segments[0].name;
        let names_metric = metric_names().any(|name| name == first.text);
        let is_declared =
            self.scope.matrix.contains_key(&first.text) || self.scope.names.params.contains_key(&first.text);
        let is_bare = segments.len() == 1 && segments[0].arguments.is_none();
        // A declared name wins, so that a new metric never changes a scenario.
        let is_metric = segments.len() > 1 || (names_metric && !(is_bare && is_declared));
        if names_metric && !is_metric && matches!(self.mode, Mode::Rule(_)) && self.open_params.is_empty() {
            let warning = Diagnostic::warning(format!("`{}` is your param here, and not the metric", first.text));
            self.scope.report(warning.at(span.quote()).help("to use the metric, give the param another name"));
        }
        match (&segments[0].arguments, self.mode) {
            (_, Mode::Rule(context)) if is_metric && self.open_params.is_empty() => {
                self.metric(context, segments, span).map(Value::Term)
            }
            _ if is_metric => {
                let error = span.error(format!("`{}` is not a value that is known before the run", span.one_line()));
                Err(error.help("metrics belong in `assert`, `require` and `abort if`, and text goes in quotes").into())
            }
            (Some(arguments), _) => self.call(first, arguments, span),
            (None, _) => self.name(first),
        }
    }

    fn name(&mut self, word: &Word) -> Checked<Value> {
        let scope = self.scope;
        let value = match (scope.matrix.get(&word.text), scope.names.params.get(&word.text)) {
            (Some(value), _) => value.clone(),
            (None, Some(declared)) => self.param(word, &declared.item)?,
            (None, None) => self.built_in(word)?,
        };
        self.spend(value.weight(), &word.span)?;
        Ok(value)
    }

    fn built_in(&self, word: &Word) -> Checked<Value> {
        Ok(Value::Term(match word.text.as_str() {
            "t" if matches!(self.mode, Mode::Curve(_)) => Term::variable(0, Dimension::Plain),
            "t" => return Err(word.span.error("`t` has a value only in a stage's `rate` or `concurrency`").into()),
            truth @ ("true" | "false") => Term::truth(truth == "true"),
            "inf" => Term::plain(f64::INFINITY),
            "pi" => Term::plain(std::f64::consts::PI),
            "e" => Term::plain(std::f64::consts::E),
            "null" => return Ok(Value::Null),
            _ => return Ok(Value::Word(word.clone())),
        }))
    }

    fn param(&mut self, word: &Word, declared: &Entry) -> Checked<Value> {
        let name = &word.text;
        if let Some(known) = self.params.get(name) {
            return known.clone();
        }
        if let Some(start) = self.open_params.iter().position(|open| open == name) {
            let error = word.span.error(format!("the param `{name}` depends on itself"));
            return Err(error.label(format!("{} -> {name}", self.open_params[start..].join(" -> "))).into());
        }
        if self.open_params.len() == MAX_DEPTH {
            return Err(word.span.error(format!("params nest deeper than the limit of {MAX_DEPTH} levels")).into());
        }
        let replacement = self.scope.replacement(declared)?;
        self.open_params.push(name.clone());
        let mut value = self.value(replacement.as_ref().map_or(&declared.value, |it| &it.expr));
        if let (Ok(value), Some(replacement)) = (&mut value, &replacement) {
            value.add_variables(&replacement.variables);
        }
        self.open_params.pop();
        self.params.insert(name.clone(), value.clone());
        value
    }
}

/// `staging-eu` parses as a subtraction, but where `staging` is no param it can only be one word.
fn hyphenated(first: &Expr, rest: &[(Operator, Expr)]) -> Option<Word> {
    let span = first.span.to(&rest.last()?.1.span);
    let text = span.one_line();
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter)).then_some(Word { text, span })
}

fn range_end(term: &Term) -> Option<f64> {
    term.constant().filter(|_| matches!(term.dimension, Dimension::Plain | Dimension::PerSecond))
}

/// Joins or compares strings. `None` leaves the operator to arithmetic.
fn string_operation(left: &Value, operator: Operator, right: &Value) -> Option<Value> {
    let is_string = |value: &Value| value.text().is_some() && value.term().is_none();
    let is_known = |value: &Value| value.text().is_some() || value.term().is_some_and(|term| term.constant().is_some());
    let is_word = |value: &Value| value.word().is_some() && value.term().is_none();
    match operator {
        Operator::Add if (is_string(left) || is_string(right)) && is_known(left) && is_known(right) => {
            let variables = [left.variables(), right.variables()].concat();
            Some(Value::Text(Text { content: format!("{left}{right}"), is_untyped: false, variables }))
        }
        Operator::Equal | Operator::Unequal if is_word(left) || is_word(right) => {
            Some(Value::Term(Term::truth((left.word()? == right.word()?) == (operator == Operator::Equal))))
        }
        _ => None,
    }
}
