//! Collects diagnostics, each once, and suggests names.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use itertools::Itertools;

use crate::syntax::{Diagnostic, Severity};

const MAX_SHOWN: usize = 100;

pub type Checked<T> = Result<T, CompileError>;

#[derive(Clone)]
pub struct CompileError {
    pub diagnostic: Box<Diagnostic>,
    pub cause: Cause,
}

/// An unset variable or an unknown name may not matter in a case that will not run.
#[derive(Clone, PartialEq)]
pub enum Cause {
    Invalid,
    UnsetVariable,
    UnknownName(String),
}

impl CompileError {
    pub fn new(cause: Cause, diagnostic: Diagnostic) -> Self {
        Self { diagnostic: Box::new(diagnostic), cause }
    }
}

impl From<Diagnostic> for CompileError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(Cause::Invalid, diagnostic)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    file: String,
    line: usize,
    bytes: Range<usize>,
}

#[derive(Default)]
pub struct Problems {
    errors: RefCell<Vec<Diagnostic>>,
    warnings: RefCell<Vec<Diagnostic>>,
    reported: RefCell<HashSet<(Option<Place>, String)>>,
    /// The first case that had an error at each place. Later ones would say the same with other numbers.
    first_failing_case: RefCell<HashMap<Place, usize>>,
    case: Cell<usize>,
    error_count: Cell<usize>,
}

impl Problems {
    pub fn report(&self, diagnostic: Diagnostic) {
        let is_error = diagnostic.severity == Severity::Error;
        self.error_count.set(self.error_count.get() + usize::from(is_error));
        let place = diagnostic.quote.as_ref().map(|quote| Place {
            file: quote.file.clone(),
            line: quote.line,
            bytes: quote.start..quote.end,
        });
        let case = self.case.get();
        let is_repeat = is_error
            && place
                .clone()
                .is_some_and(|place| *self.first_failing_case.borrow_mut().entry(place).or_insert(case) != case);
        let mut list = if is_error { &self.errors } else { &self.warnings }.borrow_mut();
        if !is_repeat
            && list.len() <= MAX_SHOWN
            && self.reported.borrow_mut().insert((place, diagnostic.message.clone()))
        {
            list.push(diagnostic);
        }
    }

    pub fn begin_case(&self) {
        self.case.set(self.case.get() + 1);
    }

    /// Repeated errors count too, so a rise always means that something failed.
    pub fn error_count(&self) -> usize {
        self.error_count.get()
    }

    /// Whether there is no point in looking for more.
    pub fn is_full(&self) -> bool {
        self.errors.borrow().len() > MAX_SHOWN
    }

    /// The warnings, or else the errors.
    pub fn finish(self) -> Result<Vec<Diagnostic>, Vec<Diagnostic>> {
        let is_full = self.is_full();
        let mut errors = self.errors.into_inner();
        if errors.is_empty() {
            return Ok(self.warnings.into_inner());
        }
        errors.truncate(MAX_SHOWN);
        errors.sort_by_cached_key(|error| {
            error.quote.as_ref().map(|quote| (quote.file.clone(), quote.line, quote.start))
        });
        if is_full {
            errors.push(Diagnostic::error(format!("stopped after {MAX_SHOWN} errors")));
        }
        Err(errors)
    }
}

/// The known name that `written` is most likely a typo of.
pub fn nearest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 64;
    const MAX_TRIED: usize = 500;
    let lower = Some(written).filter(|written| written.len() <= LONGEST)?.to_lowercase();
    let allowed = (lower.len() / 3).max(usize::from(lower.len() > 1));
    let scored = known.into_iter().take(MAX_TRIED).filter(|name| name.len() <= LONGEST && *name != written);
    let scored = scored.map(|name| (strsim::osa_distance(&lower, &name.to_lowercase()), name));
    let is_close = |&(distance, name): &(usize, &str)| {
        distance <= allowed
            || (lower.len().min(name.len()) >= 4 && (name.starts_with(&lower) || lower.starts_with(name)))
    };
    scored.filter(is_close).min().map(|(_, name)| name)
}

/// Adds the nearest name, or else lists the `things` that there are.
pub fn suggest<'a>(
    diagnostic: Diagnostic,
    written: &str,
    things: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Diagnostic {
    const MAX_LISTED: usize = 24;
    let known: Vec<_> = known.into_iter().collect();
    match nearest(written, known.iter().copied()) {
        Some(name) => diagnostic.help(format!("did you mean `{name}`?")),
        None if known.is_empty() || known.len() > MAX_LISTED => diagnostic,
        None => {
            diagnostic.help(format!("the {things} are {}", known.iter().map(|name| format!("`{name}`")).join(", ")))
        }
    }
}
