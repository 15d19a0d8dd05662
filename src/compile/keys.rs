//! Reads the `key = value` lines of a block or of a TOML table, and refuses whatever does not belong there.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::problems::{Cause, Checked, suggest};
use super::schema::home_of;
use super::scope::Scope;
use super::shape::{self, Shape};
use crate::syntax::{Diagnostic, Entry, Span, Statement, Verb, Word};

pub struct Keys<'a> {
    pub scope: &'a Scope<'a>,
    entries: IndexMap<&'a str, &'a Entry>,
    /// A key that seems to be missing may be one that was misspelt, which is reported already.
    has_strays: bool,
    /// Whether a key whose variable is unset is simply left out.
    pub forgives_unset: bool,
}

impl<'a> Keys<'a> {
    /// `place` is how a message names the block: `a stage`.
    pub fn new(
        scope: &'a Scope<'a>,
        entries: impl IntoIterator<Item = &'a Entry>,
        place: &str,
        known: &[&str],
    ) -> Self {
        let mut keys = Self { scope, entries: IndexMap::new(), has_strays: false, forgives_unset: false };
        for entry in entries {
            let name = entry.key.text.as_str();
            if !known.contains(&name) {
                keys.has_strays = true;
                scope.report(unknown_key(&entry.key, place, known));
            } else if let Some(first) = keys.entries.get(name) {
                scope.report(repeated(&format!("`{name}` is set twice"), &entry.key.span, &first.key.span));
            } else {
                keys.entries.insert(name, entry);
            }
        }
        keys
    }

    pub fn entry(&self, name: &str) -> Option<&'a Entry> {
        self.entries.get(name).copied()
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// `None` if the key is absent, or wrong and reported.
    pub fn get<T>(&self, name: &str, shape: &Shape<T>) -> Option<T> {
        self.keep(shape.read(self.scope, &format!("`{name}`"), &self.entry(name)?.value))
    }

    pub fn required<T>(&self, name: &str, shape: &Shape<T>, header: &Span, owner: &str) -> Option<T> {
        if !self.has(name) {
            self.report_missing(header.error(format!("{owner} needs a `{name}`")));
        }
        self.get(name, shape)
    }

    /// One of a few words.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        let written = self.get(name, &shape::NAME)?;
        let found = choices.iter().find(|(word, _)| *word == written).map(|&(_, meaning)| meaning);
        if found.is_none() {
            let error = self.entry(name)?.value.span.error(format!("unknown {name} `{written}`"));
            self.scope.report(suggest(error, &written, "choices", choices.iter().map(|&(word, _)| word)));
        }
        found
    }

    /// A file, relative to the one that names it.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        let span = &self.entry(name)?.value.span;
        let written = self.get(name, &shape::TEXT)?;
        self.keep(self.scope.check_access("read a file", span))?;
        Some(if written.contains("://") { written.into() } else { span.source.folder.join(written) })
    }

    /// Reports each of `names` that is set. `reason` finishes the sentence "`key` ...".
    pub fn refuse(&self, names: &[&str], reason: &str) {
        for entry in names.iter().filter_map(|name| self.entry(name)) {
            self.scope.report(entry.key.span.error(format!("`{}` {reason}", entry.key.text)));
        }
    }

    pub fn report_missing(&self, diagnostic: Diagnostic) {
        if !self.has_strays {
            self.scope.report(diagnostic);
        }
    }

    fn keep<T>(&self, result: Checked<T>) -> Option<T> {
        match result {
            Err(fault) if self.forgives_unset && fault.cause == Cause::UnsetVariable => None,
            result => self.scope.keep(result),
        }
    }
}

pub fn unknown_key(key: &Word, place: &str, known: &[&str]) -> Diagnostic {
    let name = &key.text;
    match home_of(name) {
        Some(home) => {
            key.span.error(format!("`{name}` does not apply to {place}")).help(format!("it is a key of {home}"))
        }
        None => {
            suggest(key.span.error(format!("unknown key `{name}` in {place}")), name, "keys", known.iter().copied())
        }
    }
}

pub fn repeated(message: &str, second: &Span, first: &Span) -> Diagnostic {
    second.error(message).help(format!("the first is at {}", first.place()))
}

/// The entries of a block that may hold nothing else.
pub fn only_entries<'a>(scope: &Scope, body: &'a [Statement], place: &str) -> Vec<&'a Entry> {
    let mut entries = Vec::new();
    for statement in body {
        match statement {
            Statement::Entry(entry) => entries.push(entry),
            other => scope.report(out_of_place(other, place)),
        }
    }
    entries
}

/// The error for a statement that `place` cannot hold.
pub fn out_of_place(statement: &Statement, place: &str) -> Diagnostic {
    const BLOCKS: [(&str, &str); 7] = [
        ("scenario", "at the top of a file"),
        ("slo", "at the top of a file"),
        ("stage", "in a scenario"),
        ("search", "in a scenario"),
        ("matrix", "in a scenario"),
        ("target", "in a scenario; named targets are declared in benchrun.toml"),
        ("dataset", "at the top of a file, in a scenario or in a stage"),
    ];
    let span = statement.span();
    let misplaced = |what: &str, home: &str| {
        span.error(format!("`{what}` cannot stand in {place}")).help(format!("it belongs {home}"))
    };
    let keyword = match statement {
        Statement::Import(_) => return misplaced("import", "at the top of a file"),
        Statement::Param(_) => return misplaced("param", "at the top of a file"),
        Statement::Rule(line) if line.verb == Verb::Require => return misplaced("require", "in a `search`"),
        Statement::Rule(line) => return misplaced(line.verb.keyword(), "in a scenario, a stage or an slo"),
        Statement::Entry(entry) if home_of(&entry.key.text).is_some() => return unknown_key(&entry.key, place, &[]),
        Statement::Entry(entry) => {
            let error = unknown_key(&entry.key, place, &[]);
            return error
                .help(format!("to name a value, write `param {} = ...` at the top of the file", entry.key.text));
        }
        Statement::Block(block) => &block.keyword,
        Statement::Mention { keyword, .. } => keyword,
    };
    let name = keyword.text.as_str();
    let is_block = matches!(statement, Statement::Block(_));
    match BLOCKS.iter().find(|(known, _)| *known == name) {
        Some((_, home)) if is_block => misplaced(name, home),
        _ if name == "import" => span.error("the path of an import goes in quotes"),
        _ if name == "param" => span.error("a param needs a value: `param name = 1`"),
        _ if name == "dataset" => span.error(format!("a dataset cannot be chosen in {place}")),
        _ if home_of(name).is_some() => span.error(format!("expected `=` after `{name}`")),
        Some(_) => span.error(format!("expected a `{{` on the same line as this `{name}`")),
        None => {
            let known = BLOCKS.iter().map(|&(known, _)| known).chain(["import", "param", "assert", "require", "abort"]);
            suggest(keyword.span.error(format!("unknown keyword `{name}`")), name, "keywords", known)
        }
    }
}
