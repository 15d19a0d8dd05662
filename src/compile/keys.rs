//! Reads the `key = value` lines of a block or of a TOML table, and refuses whatever does not belong there.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::problems::{Cause, Checked, suggest};
use super::schema::key::{Defaulted, Key, KeyInfo, Secrecy, Table, names};
use super::schema::lookup::blocks_with_key;
use super::scope::Scope;
use crate::syntax::{Diagnostic, Entry, Span, Statement, Verb, Word};

pub struct Keys<'a> {
    pub scope: &'a Scope<'a>,
    entries: IndexMap<&'a str, &'a Entry>,
    /// A key that seems to be missing may be one that was misspelt, which is reported already.
    has_unknown_keys: bool,
    /// Whether a key whose variable is unset is left out with no error.
    pub skips_unset_variables: bool,
}

impl<'a> Keys<'a> {
    /// `place` is how a message names the block: `a stage`.
    pub fn new(
        scope: &'a Scope<'a>,
        entries: impl IntoIterator<Item = &'a Entry>,
        place: &str,
        known: &[Table],
    ) -> Self {
        let mut keys = Self { scope, entries: IndexMap::new(), has_unknown_keys: false, skips_unset_variables: false };
        for entry in entries {
            let name = entry.key.text.as_str();
            if !names(known).any(|known| known == name) {
                keys.has_unknown_keys = true;
                scope.report(unknown_key(&entry.key, place, known));
            } else if let Some(first) = keys.entries.get(name) {
                scope.report(repeated(&format!("`{name}` is set twice"), &entry.key.span, &first.key.span));
            } else {
                keys.entries.insert(name, entry);
            }
        }
        keys
    }

    pub fn entry(&self, key: &KeyInfo) -> Option<&'a Entry> {
        self.entries.get(key.name).copied()
    }

    pub fn has(&self, key: &KeyInfo) -> bool {
        self.entries.contains_key(key.name)
    }

    /// `None` if the key is absent, or wrong and reported.
    pub fn get<T, const HAS_DEFAULT: bool>(&self, key: &Key<T, HAS_DEFAULT>) -> Option<T> {
        let (subject, expr) = (format!("`{}`", key.name), &self.entry(key)?.value);
        self.ok_or_report(match key.secrecy {
            Secrecy::Public => key.value_type.read(self.scope, &subject, expr),
            Secrecy::Secret | Secrecy::Credential => key.value_type.read_secret(self.scope, &subject, expr),
        })
    }

    /// The default if the key is absent, and `None` if it is wrong and reported.
    pub fn valid<T>(&self, key: &Defaulted<T>) -> Option<T> {
        if self.has(key) { self.get(key) } else { Some(key.default_value()) }
    }

    /// The default if the key is absent, or wrong and reported.
    pub fn value<T>(&self, key: &Defaulted<T>) -> T {
        self.get(key).unwrap_or_else(|| key.default_value())
    }

    /// Reports the key if it is absent. `owner` names the block that `header` starts.
    pub fn require(&self, key: &KeyInfo, header: &Span, owner: &str) {
        if !self.has(key) {
            let error = header.error(format!("{owner} needs a `{}`", key.name));
            let (first_letter, rest) = key.help.split_at(1);
            self.report_missing(error.help(format!("`{}`: {}{rest}", key.name, first_letter.to_lowercase())));
        }
    }

    /// The meaning of `written`, which is the key's value, among a few words.
    pub fn choose<T: Copy>(&self, key: &KeyInfo, written: &str, choices: &[(&str, T)]) -> Option<T> {
        let found = choices.iter().find(|(word, _)| *word == written).map(|&(_, meaning)| meaning);
        if found.is_none() {
            let error = self.entry(key)?.value.span.error(format!("unknown {} `{written}`", key.name));
            self.scope.report(suggest(error, written, "choices", choices.iter().map(|&(word, _)| word)));
        }
        found
    }

    /// A file, relative to the one that names it.
    pub fn path(&self, key: &Key<PathBuf>) -> Option<PathBuf> {
        const PEM_START: &str = "-----BEGIN";
        const PEM_START_IN_BASE64: &str = "LS0tLS1CRUdJT";
        let span = &self.entry(key)?.value.span;
        let written = self.get(key)?.display().to_string();
        self.ok_or_report(self.scope.check_access("read a file", span))?;
        // A path is printed and saved, and a private key must not be.
        if written.contains(PEM_START) || written.starts_with(PEM_START_IN_BASE64) {
            let error = span.error(format!("`{}` must be the path of a file, found the contents of one", key.name));
            self.scope.report(error.help("write them to a file, and give its path"));
            return None;
        }
        Some(if written.contains("://") { written.into() } else { span.source.folder.join(written) })
    }

    /// Reports the key if it is set. `reason` finishes the sentence "`key` ...".
    pub fn refuse(&self, key: &KeyInfo, reason: &str) {
        if let Some(entry) = self.entry(key) {
            self.scope.report(entry.key.span.error(format!("`{}` {reason}", key.name)));
        }
    }

    pub fn refuse_all(&self, table: Table, reason: &str) {
        table.iter().for_each(|key| self.refuse(key, reason));
    }

    /// Reports `key` if it is set and `needed` is not.
    pub fn refuse_without(&self, key: &KeyInfo, needed: &KeyInfo) {
        if !self.has(needed) {
            self.refuse(key, &format!("has no effect without `{}`", needed.name));
        }
    }

    pub fn report_missing(&self, diagnostic: Diagnostic) {
        if !self.has_unknown_keys {
            self.scope.report(diagnostic);
        }
    }

    fn ok_or_report<T>(&self, result: Checked<T>) -> Option<T> {
        match result {
            Err(error) if self.skips_unset_variables && error.cause == Cause::UnsetVariable => None,
            result => self.scope.ok_or_report(result),
        }
    }
}

pub fn unknown_key(key: &Word, place: &str, known: &[Table]) -> Diagnostic {
    let name = &key.text;
    match blocks_with_key(name) {
        Some(blocks) => {
            key.span.error(format!("`{name}` does not apply to {place}")).help(format!("it is a key of {blocks}"))
        }
        None => suggest(key.span.error(format!("unknown key `{name}` in {place}")), name, "keys", names(known)),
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
    const BLOCKS: [(&str, &str); 8] = [
        ("scenario", "at the top of a file"),
        ("slo", "at the top of a file"),
        ("stage", "in a scenario"),
        ("search", "in a scenario"),
        ("tenant", "in a stage"),
        ("matrix", "in a scenario"),
        ("target", "in a scenario; named targets are declared in benchrun.toml"),
        ("dataset", "at the top of a file, in a scenario or in a stage"),
    ];
    let span = statement.span();
    let belongs_elsewhere = |what: &str, home: &str| {
        span.error(format!("`{what}` is not allowed in {place}")).help(format!("it belongs {home}"))
    };
    let keyword = match statement {
        Statement::Import(_) => return belongs_elsewhere("import", "at the top of a file"),
        Statement::Param(_) => return belongs_elsewhere("param", "at the top of a file"),
        Statement::Rule(line) if line.verb == Verb::Require => return belongs_elsewhere("require", "in a `search`"),
        Statement::Rule(line) => return belongs_elsewhere(line.verb.keyword(), "in a scenario, a stage or an slo"),
        Statement::Entry(entry) if blocks_with_key(&entry.key.text).is_some() => {
            return unknown_key(&entry.key, place, &[]);
        }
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
        Some((_, home)) if is_block => belongs_elsewhere(name, home),
        _ if name == "import" => span.error("the path of an import goes in quotes"),
        _ if name == "param" => span.error("a param needs a value: `param name = 1`"),
        _ if name == "dataset" => span.error(format!("a dataset cannot be chosen in {place}")),
        _ if blocks_with_key(name).is_some() => span.error(format!("expected `=` after `{name}`")),
        Some(_) => span.error(format!("expected a `{{` on the same line as this `{name}`")),
        None => {
            let known = BLOCKS.iter().map(|&(known, _)| known).chain(["import", "param", "assert", "require", "abort"]);
            suggest(keyword.span.error(format!("unknown keyword `{name}`")), name, "keywords", known)
        }
    }
}
