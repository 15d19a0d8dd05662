//! What names mean in one test case, and which errors matter there.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;

use super::expression::value::{Text, Value};
use super::files::names::Names;
use super::options::Options;
use super::problems::{Cause, Checked, CompileError, Problems, nearest};
use crate::plan::{CurveFault, GuardKey, RequestMetric, Secret, Survey, Total};
use crate::syntax::{Entry, Expr, ExprKind, Source, Span, Word, parse_expression};

/// The work that one file may take, in steps of about one evaluated node: enough for the largest matrix of a long scenario, and a few seconds of work.
const FILE_STEPS: usize = 50_000_000;

/// A rate's formula, its stage's duration and its requests.
pub type SurveyKey = (String, Option<Duration>, Option<u64>);

/// What all the files of a run share.
pub struct Compilation<'a> {
    pub options: &'a Options,
    pub problems: Problems,
    pub surveys: RefCell<HashMap<SurveyKey, Result<Survey, CurveFault>>>,
    /// The requests that the selected cases so far plan for each guarded target.
    pub planned_requests: RefCell<HashMap<GuardKey, u64>>,
    steps: Cell<usize>,
}

impl<'a> Compilation<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            problems: Problems::default(),
            surveys: RefCell::default(),
            planned_requests: RefCell::default(),
            steps: Cell::new(0),
        }
    }

    pub fn begin_file(&self) {
        self.steps.set(0);
    }

    /// Bounds time and memory however params, slos and matrices multiply each other.
    pub fn spend(&self, steps: usize, span: &Span) -> Checked<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() > FILE_STEPS {
            return Err(span.error("this file is too large once its params, slos and matrices are filled in").into());
        }
        Ok(())
    }

    pub fn should_stop(&self) -> bool {
        self.steps.get() > FILE_STEPS || self.problems.is_full()
    }
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Selected,
    /// A case that will not run needs no variable and no target.
    Skipped,
    /// A declaration on its own may also use these names, which other files and matrices declare.
    Declaration(&'a HashSet<String>),
}

/// The value that `--set` or a target gives a param.
pub struct Replacement {
    pub expr: Expr,
    /// The values of the environment variables that were filled into it.
    pub variables: Vec<Secret>,
}

#[derive(Clone)]
pub struct Scope<'a> {
    pub compilation: &'a Compilation<'a>,
    pub names: &'a Names,
    pub purpose: Purpose<'a>,
    pub matrix: IndexMap<String, Value>,
    /// The `params` of the case's targets.
    pub target_params: Vec<Rc<Vec<Entry>>>,
}

impl<'a> Scope<'a> {
    pub fn new(compilation: &'a Compilation<'a>, names: &'a Names, purpose: Purpose<'a>) -> Self {
        Self { compilation, names, purpose, matrix: IndexMap::new(), target_params: Vec::new() }
    }

    pub fn options(&self) -> &'a Options {
        self.compilation.options
    }

    /// Whether this case is going to send requests.
    pub fn sends(&self) -> bool {
        matches!(self.purpose, Purpose::Selected) && !self.options().offline
    }

    /// Whether this case must have a target with all its variables set. `--target` asks for one.
    pub fn needs_target(&self) -> bool {
        self.sends() && (!self.options().needs_no_target || self.options().target.is_some())
    }

    pub fn report(&self, error: impl Into<CompileError>) {
        let CompileError { diagnostic, cause } = error.into();
        match (cause, self.purpose) {
            (Cause::UnsetVariable, Purpose::Skipped | Purpose::Declaration(_)) => {}
            (Cause::UnknownName(name), Purpose::Declaration(elsewhere)) if elsewhere.contains(&name) => {}
            _ => self.compilation.problems.report(*diagnostic),
        }
    }

    /// Reports an error, so that the caller can go on without the value.
    pub fn ok_or_report<T>(&self, result: Checked<T>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    /// What `--set` or a target gives in place of the value that a file declares.
    pub fn replacement(&self, declared: &Entry) -> Checked<Option<Replacement>> {
        let name = &declared.key.text;
        if let Some(expr) = self.set_by_flag(declared)? {
            return Ok(Some(Replacement { expr, variables: Vec::new() }));
        }
        let mut given = self.target_params.iter().filter_map(|params| params.iter().find(|p| p.key.text == *name));
        let Some(first) = given.next() else { return Ok(None) };
        if let Some(other) = given.find(|other| !other.value.span.reads_as(&first.value.span)) {
            let error = other.value.span.error(format!("the targets of one scenario disagree on the param `{name}`"));
            return Err(error.help(format!("they get the same requests, so choose with `--set {name}=...`")).into());
        }
        match &first.value.form {
            ExprKind::Setting(text) => {
                let Text { content, variables, .. } = self.expand(text, &first.value.span)?;
                Ok(Some(Replacement {
                    expr: parse_replacement(&content, &first.value.span.place(), declared)?,
                    variables,
                }))
            }
            _ => Ok(Some(Replacement { expr: first.value.clone(), variables: Vec::new() })),
        }
    }

    pub fn set_by_flag(&self, declared: &Entry) -> Checked<Option<Expr>> {
        let set = self.options().params.iter().rfind(|(name, _)| *name == declared.key.text);
        set.map(|(name, text)| parse_replacement(text, &format!("--set {name}"), declared)).transpose()
    }

    /// `None` if the variable is unset or empty.
    pub fn variable(&self, name: &str, span: &Span) -> Checked<Option<String>> {
        self.check_access("read a variable", span)?;
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(span.error("a variable's name is made of letters, digits and `_`").into());
        }
        match std::env::var(name) {
            Err(std::env::VarError::NotUnicode(_)) => {
                Err(span.error(format!("the variable `{name}` is not valid UTF-8")).into())
            }
            found => Ok(found.ok().filter(|value| !value.is_empty())),
        }
    }

    /// Fills in each `${VAR}`. `$${` stands for `${`.
    pub fn expand(&self, mut text: &str, span: &Span) -> Checked<Text> {
        let (mut expanded, mut variables) = (String::new(), Vec::new());
        while let Some((before, after)) = text.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                text = after;
                continue;
            }
            let (name, rest) = after.split_once('}').ok_or_else(|| span.error("a `${` here has no closing `}`"))?;
            let value = self.variable(name, span)?.ok_or_else(|| unset(name, span))?;
            self.compilation.spend(value.len(), span)?;
            expanded.push_str(&value);
            variables.push(Secret::new(value));
            text = rest;
        }
        Ok(Text { content: expanded + text, is_untyped: true, variables })
    }

    pub fn check_access(&self, action: &str, span: &Span) -> Checked<()> {
        if self.options().sandboxed {
            return Err(span.error(format!("a scenario that is submitted as text may not {action}")).into());
        }
        Ok(())
    }

    pub fn unknown_name(&self, word: &Word, in_rule: bool) -> CompileError {
        let name = word.text.as_str();
        let error = word.span.error(format!("unknown name `{}`", word.span.one_line()));
        let declared = self.matrix.keys().chain(self.names.params.keys()).map(String::as_str);
        let metrics = metric_names().chain(self.names.slos.keys().map(String::as_str)).filter(|_| in_rule);
        let error = match nearest(name, ["true", "false", "inf"].into_iter().chain(metrics).chain(declared)) {
            _ if self.names.datasets.contains_key(name) => error.help("that is a dataset, and a value is needed here"),
            _ if self.names.slos.contains_key(name) => error.help(format!("an slo stands alone: `assert {name}`")),
            Some(near) => error.help(format!("did you mean `{near}`?")),
            None => error.help("declare it with `param`, or put it in quotes if it is text"),
        };
        CompileError::new(Cause::UnknownName(name.to_owned()), error)
    }
}

pub fn unset(name: &str, span: &Span) -> CompileError {
    CompileError::new(Cause::UnsetVariable, span.error(format!("the variable `{name}` is unset or empty")))
}

pub fn metric_names<'a>() -> impl Iterator<Item = &'a str> {
    let of_requests = RequestMetric::ALL.iter().map(|metric| metric.name());
    let totals = Total::ALL.iter().map(|total| total.name());
    of_requests.chain(totals).chain(["attainment", "goodput", "recovery", "capacity", "server"])
}

/// Text that replaces a string is a string, with or without quotes. Any other is an expression.
fn parse_replacement(text: &str, origin: &str, declared: &Entry) -> Checked<Expr> {
    let parsed = parse_expression(&Source::new(origin, "".as_ref(), text.trim()));
    let span = declared.value.span.clone();
    let replaces_list = matches!(declared.value.form, ExprKind::List(_)) && text.starts_with('[');
    match parsed {
        Ok(Expr { form: ExprKind::Text(text), .. }) => Ok(Expr { form: ExprKind::Text(text), span }),
        _ if is_textual(&declared.value) && !replaces_list => Ok(Expr { form: ExprKind::Argument(text.into()), span }),
        parsed => parsed.map_err(|error| (*error).into()),
    }
}

fn is_textual(expr: &Expr) -> bool {
    match &expr.form {
        ExprKind::Text(_) => true,
        ExprKind::List(items) => items.first().is_some_and(is_textual),
        ExprKind::Chain(first, rest) => {
            is_textual(first) || rest.iter().any(|(_, part)| matches!(part.form, ExprKind::Text(_)))
        }
        ExprKind::Path(segments) => segments.iter().any(|segment| {
            matches!(segment.name.text.as_str(), "env" | "if")
                && segment.arguments.as_ref().and_then(|arguments| arguments.last()).is_some_and(is_textual)
        }),
        _ => false,
    }
}
