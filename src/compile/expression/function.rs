//! The functions that an expression may call.

use std::ops::RangeInclusive;

use regex::Regex;

use super::evaluate::{Evaluator, Mode};
use super::term::{Dimension, Term};
use super::value::{Text, Value};
use crate::compile::problems::{Cause, Checked, suggest};
use crate::compile::scope::{metric_names, unset};
use crate::plan::{Expect, Function, Secret};
use crate::syntax::{Expr, Operator, Span, Word};

/// What compiling a regular expression costs, in steps.
const PATTERN_STEPS: usize = 4_000;

/// The name, the number of arguments and the usage of each function that has more than one argument or a special rule.
const FUNCTIONS: &[(&str, RangeInclusive<usize>, &str)] = &[
    ("min", 1..=usize::MAX, "min(a, b, ...)"),
    ("max", 1..=usize::MAX, "max(a, b, ...)"),
    ("clamp", 3..=3, "clamp(value, low, high)"),
    ("mod", 2..=2, "mod(a, b)"),
    ("atan2", 2..=2, "atan2(y, x)"),
    ("if", 3..=3, "if(condition, a, b)"),
    ("ramp", 2..=2, "ramp(from, to)"),
    ("env", 1..=2, "env(\"NAME\", default)"),
    ("uniform", 2..=2, "uniform(low, high)"),
    ("normal", 2..=2, "normal(mean, sd)"),
    ("lognormal", 2..=2, "lognormal(median, sigma)"),
    ("gamma", 1..=1, "gamma(shape)"),
    ("json_schema", 1..=1, "json_schema(\"FILE\")"),
    ("matches", 1..=1, "matches(\"REGEX\")"),
];

impl Evaluator<'_> {
    pub fn call(&mut self, name: &Word, arguments: &[Expr], span: &Span) -> Checked<Value> {
        let function = self.resolve_function(name, arguments.len(), span)?;
        match function {
            "if" => return self.choose(arguments, span),
            "env" => return self.env(arguments, span),
            "json_schema" | "matches" => return self.expectation(function, &arguments[0], span),
            _ => {}
        }
        let terms = arguments.iter().map(|argument| self.number(argument)).collect::<Checked<Vec<_>>>()?;
        let term = match function {
            "uniform" | "normal" | "lognormal" | "gamma" => {
                let known: Option<_> = terms.iter().map(|term| Some((term.constant()?, term.dimension))).collect();
                let known =
                    known.ok_or_else(|| span.error(format!("the arguments of `{function}` must be constant")))?;
                return Ok(Value::Distribution(function, known));
            }
            "ramp" => self.ramp(&terms[0], &terms[1]),
            _ => result_dimension(function, &terms).and_then(|dimension| {
                let function = Function::named(function).expect("the others were matched above");
                Term::call(function, &terms.iter().collect::<Vec<_>>(), dimension)
            }),
        };
        let value = Value::Term(term.map_err(|message| span.error(message))?);
        self.spend(value.weight(), span)?;
        Ok(value)
    }

    fn resolve_function(&self, name: &Word, count: usize, span: &Span) -> Checked<&'static str> {
        let unary = Function::unary().map(|function| (function.name(), 1..=1, ""));
        let all = FUNCTIONS.iter().cloned().chain(unary);
        let Some((function, counts, usage)) = all.clone().find(|(known, ..)| *known == name.text) else {
            let error = name.span.error(format!("unknown function `{}`", name.text));
            let metrics = metric_names().filter(|_| matches!(self.mode, Mode::Rule(_)));
            return Err(match name.text.as_str() {
                "log" => error.help("the natural logarithm is `ln`"),
                "stage" | "target" | "model" | "dataset" | "turn" => error.help("follow it with a metric: `.ttft.p99`"),
                text if text == "t" || self.scope.names.params.contains_key(text) => {
                    error.help(format!("to multiply, write `{text} * (...)`"))
                }
                text => suggest(error, text, "functions", all.map(|(name, ..)| name).chain(metrics)),
            }
            .into());
        };
        if !counts.contains(&count) {
            let usage = if usage.is_empty() { format!("{function}(x)") } else { usage.to_owned() };
            let plural = if count == 1 { "" } else { "s" };
            return Err(span.error(format!("expected `{usage}`, found {count} argument{plural}")).into());
        }
        Ok(function)
    }

    fn choose(&mut self, arguments: &[Expr], span: &Span) -> Checked<Value> {
        let condition = self.truth(&arguments[0])?;
        if let Some(holds) = condition.constant().filter(|holds| !holds.is_nan()) {
            let (taken, other) = if holds == 0.0 { (2, 1) } else { (1, 2) };
            // The branch that is not taken may use an unset variable and adds no operand, but other errors in it count.
            let operands = self.operands.len();
            let other = self.value(&arguments[other]).err();
            self.operands.truncate(operands);
            return match other.filter(|error| error.cause != Cause::UnsetVariable) {
                Some(error) => Err(error),
                None => self.value(&arguments[taken]),
            };
        }
        let (then, otherwise) = (self.term(&arguments[1])?, self.term(&arguments[2])?);
        let term = then
            .comparable(&otherwise)
            .and_then(|unit| Term::call(Function::If, &[&condition, &then, &otherwise], unit));
        Ok(Value::Term(term.map_err(|message| span.error(message))?))
    }

    fn env(&mut self, arguments: &[Expr], span: &Span) -> Checked<Value> {
        let name = self.value(&arguments[0])?;
        let name = name.text().ok_or_else(|| arguments[0].span.error("the variable's name goes in quotes"))?;
        match (self.scope.variable(name, span)?, arguments.get(1)) {
            (Some(text), _) => {
                self.spend(text.len() / 8, span)?;
                Ok(Value::Text(Text { variables: vec![Secret::new(&text)], ..Text::untyped(&text) }))
            }
            (None, Some(default)) => self.value(default),
            (None, None) => Err(unset(name, span)),
        }
    }

    fn expectation(&mut self, function: &str, argument: &Expr, span: &Span) -> Checked<Value> {
        let value = self.value(argument)?;
        let text = value.text().filter(|text| !text.is_empty());
        let text = text.ok_or_else(|| argument.span.error(format!("`{function}` takes a string that is not empty")))?;
        let expect = if function == "matches" {
            self.spend(PATTERN_STEPS, span)?;
            Regex::new(text).map_err(|error| {
                // The lines before the last one repeat the pattern.
                let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                argument.span.error(format!("this pattern does not compile: {cause}"))
            })?;
            Expect::Matches(text.to_owned())
        } else {
            self.scope.check_access("read a file", span)?;
            Expect::JsonSchema(argument.span.source.folder.join(text))
        };
        Ok(Value::Expect(expect, format!("{function}({text})")))
    }

    /// `from + (to - from) * t / duration`
    fn ramp(&self, from: &Term, to: &Term) -> Result<Term, String> {
        let duration = match self.mode {
            Mode::Curve(duration) => duration.ok_or("`ramp` needs its stage to have a `duration`")?,
            _ => return Err("`ramp` has a value only in a stage's `rate` or `concurrency`".into()),
        };
        let progress =
            Term::variable(0, Dimension::Plain).combine(Operator::Divide, &Term::plain(duration.as_secs_f64()))?;
        from.combine(Operator::Add, &to.combine(Operator::Subtract, from)?.combine(Operator::Multiply, &progress)?)
    }
}

fn result_dimension(function: &str, terms: &[Term]) -> Result<Dimension, String> {
    let shared = terms.iter().try_fold(terms[0].dimension, |so_far, term| {
        let refusal = || format!("`{function}` cannot mix {} and {}", so_far.noun(), term.dimension.noun());
        so_far.shared(term.dimension).ok_or_else(refusal)
    })?;
    match function {
        "min" | "max" | "clamp" | "mod" | "abs" => Ok(shared),
        "signum" | "atan2" => Ok(Dimension::Plain),
        _ if shared == Dimension::Time => Err(format!("`{function}` takes no duration; divide it by `1s` first")),
        "floor" | "ceil" | "round" => Ok(shared),
        _ => Ok(Dimension::Plain),
    }
}
