//! Why a history cannot be used.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error(transparent)]
    BadPlace(io::Error),
    #[error("`{place}` is not a history: it holds `{found}` and no `{marker}`")]
    NotAHistory { place: String, marker: &'static str, found: String },
    #[error("the history `{place}` is damaged: `{file}` {problem}")]
    Damaged { place: String, file: String, problem: String },
    #[error("the history `{place}` is damaged: the reference of `{scenario}` has lost the file `{file}`")]
    Lost { place: String, file: String, scenario: String },
    #[error("the history `{place}` has `{file}` in the later format {found}, and this benchrun reads up to {known}")]
    LaterFormat { place: String, file: String, found: u64, known: u64 },
    /// The disk or the bucket failed or refused.
    #[error(transparent)]
    Unreachable(#[from] io::Error),
}

/// What is wrong with one file.
pub enum Fault {
    /// As the rest of a sentence about it.
    Damaged(String),
    LaterFormat {
        found: u64,
        known: u64,
    },
}

impl Fault {
    pub fn in_file(self, place: &str, file: &str) -> HistoryError {
        let (place, file) = (place.to_owned(), file.to_owned());
        match self {
            Self::Damaged(problem) => HistoryError::Damaged { place, file, problem },
            Self::LaterFormat { found, known } => HistoryError::LaterFormat { place, file, found, known },
        }
    }
}
