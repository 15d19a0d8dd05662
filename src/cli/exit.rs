//! The exit codes, and the errors that end a command.

use crate::syntax::Diagnostic;
use crate::verdict::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    /// Bad input or usage, or nothing to run. No load was sent.
    BadInput = 2,
    /// A scenario could not run, or results could not be written.
    Broken = 3,
    Inconclusive = 4,
    Interrupted = 130,
    Terminated = 143,
}

impl Exit {
    /// Where several codes apply, the one that counts.
    pub fn or(self, other: Self) -> Self {
        use Exit::*;
        let by_rank = [BadInput, Interrupted, Terminated, Failed, Broken, Inconclusive];
        by_rank.into_iter().find(|exit| [self, other].contains(exit)).unwrap_or(Passed)
    }
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Passed,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Error => Self::Broken,
            Verdict::Fail => Self::Failed,
        }
    }
}

#[derive(Debug)]
pub struct Error {
    pub exit: Exit,
    pub diagnostics: Vec<Diagnostic>,
}

impl Error {
    pub fn bad_input(message: impl Into<String>) -> Self {
        vec![Diagnostic::error(message)].into()
    }

    pub fn broken(message: impl Into<String>) -> Self {
        Self { exit: Exit::Broken, diagnostics: vec![Diagnostic::error(message)] }
    }
}

impl From<Vec<Diagnostic>> for Error {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        Self { exit: Exit::BadInput, diagnostics }
    }
}
