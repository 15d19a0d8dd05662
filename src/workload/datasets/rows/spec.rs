//! Which file to read, and what to keep of its rows. Datasets with equal specs share one table.

use std::path::{Path, PathBuf};

use crate::plan::{BackendTraits, FileSource};

#[derive(Clone, Debug)]
pub struct TableSpec {
    pub path: PathBuf,
    pub prompt: PromptLocation,
    pub backend: BackendTraits,
    pub keeps_later_turns: bool,
    /// True if a tokenizer will measure the replies. Otherwise only their estimated lengths are kept.
    pub keeps_reply_text: bool,
}

/// Where a row has its prompt.
#[derive(Clone, Debug, PartialEq)]
pub enum PromptLocation {
    Sharegpt,
    UsualFields,
    Field(String),
    Template(String),
}

impl TableSpec {
    pub fn sharegpt(path: &Path, backend: BackendTraits, keeps_later_turns: bool, keeps_reply_text: bool) -> Self {
        Self { path: path.to_owned(), prompt: PromptLocation::Sharegpt, backend, keeps_later_turns, keeps_reply_text }
    }

    pub fn file(file: &FileSource, backend: BackendTraits, keeps_later_turns: bool, keeps_reply_text: bool) -> Self {
        let prompt = match (&file.template, &file.prompt_field) {
            (Some(template), _) => PromptLocation::Template(template.clone()),
            (None, Some(field)) => PromptLocation::Field(field.clone()),
            (None, None) => PromptLocation::UsualFields,
        };
        Self { path: file.path.clone(), prompt, backend, keeps_later_turns, keeps_reply_text }
    }
}
