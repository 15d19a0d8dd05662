//! Finds and reads `benchrun.toml`. Its targets become the same entries as those of an inline `target { }`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::names::Names;
use crate::compile::keys::{Keys, unknown_key};
use crate::compile::schema::key::names;
use crate::compile::schema::scenario::{CONFIG, DEFAULT_TARGET, SKIP_TAGS, TARGET_TABLES};
use crate::compile::schema::target;
use crate::compile::scope::{Compilation, Purpose, Scope};
use crate::syntax::{Diagnostic, Entry, Expr, ExprKind, Source, Span, Word};

const FILE_NAME: &str = "benchrun.toml";

#[derive(Default)]
pub struct Config {
    /// `None` where there is no file.
    pub file: Option<String>,
    /// The file has an error that has been reported, so a missing target needs no second error.
    pub is_broken: bool,
    pub default_target: Option<Expr>,
    pub skip_tags: Vec<String>,
    pub targets: IndexMap<String, NamedTarget>,
}

pub struct NamedTarget {
    pub header: Span,
    pub entries: Vec<Entry>,
    pub params: Rc<Vec<Entry>>,
}

/// Reads each file once, and searches from each folder once.
#[derive(Default)]
pub struct Configs {
    by_folder: HashMap<PathBuf, Rc<Config>>,
    by_file: IndexMap<PathBuf, Rc<Config>>,
}

impl Configs {
    /// The config for the scenarios in `folder`, or for generated ones.
    pub fn find(&mut self, compilation: &Compilation, folder: Option<&Path>) -> Rc<Config> {
        let folder = match (&compilation.options.config, folder) {
            (Some(named), _) => return self.read(compilation, named),
            (None, Some(folder)) => folder,
            (None, None) => return Rc::default(),
        };
        if let Some(known) = self.by_folder.get(folder) {
            return Rc::clone(known);
        }
        let config = nearest(folder).map(|path| self.read(compilation, &path)).unwrap_or_default();
        self.by_folder.insert(folder.to_owned(), Rc::clone(&config));
        config
    }

    pub fn all(&self) -> impl Iterator<Item = &Config> {
        self.by_file.values().map(Rc::as_ref)
    }

    fn read(&mut self, compilation: &Compilation, path: &Path) -> Rc<Config> {
        let config = self.by_file.entry(path.to_owned()).or_insert_with(|| {
            let errors = compilation.problems.error_count();
            let mut config = Config::default();
            match Source::read(path) {
                Ok(source) => config.fill(compilation, &source),
                Err(message) => compilation.problems.report(Diagnostic::error(message)),
            }
            config.is_broken = compilation.problems.error_count() > errors;
            Rc::new(config)
        });
        Rc::clone(config)
    }
}

fn nearest(folder: &Path) -> Option<PathBuf> {
    let real = Path::new(".").join(folder).canonicalize().ok()?;
    let found = real.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.is_file())?;
    let here = Path::new(".").canonicalize().ok();
    Some(here.and_then(|here| found.strip_prefix(here).ok().map(PathBuf::from)).unwrap_or(found))
}

impl Config {
    fn fill(&mut self, compilation: &Compilation, source: &Rc<Source>) {
        self.file = Some(source.name.clone());
        let entries = match DeTable::parse(&source.text) {
            Ok(table) => entries(source, table.get_ref()),
            Err(error) => {
                let span = source.span(error.span().unwrap_or(0..0));
                return compilation.problems.report(span.error(format!("this is not valid TOML: {}", error.message())));
            }
        };
        let no_names = Names::default();
        let scope = Scope::new(compilation, &no_names, Purpose::Selected);
        let (plural, entries): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.key.text == "targets");
        for entry in plural {
            scope.report(entry.key.span.error("unknown key `targets`").help("did you mean `[target.NAME]`?"));
        }
        let keys = Keys::new(&scope, entries, "the top level of benchrun.toml", &[CONFIG]);
        self.default_target = keys.entry(&DEFAULT_TARGET).map(|entry| entry.value.clone());
        self.skip_tags = keys.get(&SKIP_TAGS).unwrap_or_default();
        for target in keys.entry(&TARGET_TABLES).map(|targets| table(&scope, targets)).unwrap_or_default() {
            let (params, entries): (Vec<_>, Vec<_>) =
                table(&scope, target).iter().cloned().partition(|entry| entry.key.text == target::PARAMS.name);
            for unknown in entries.iter().filter(|entry| !names(target::ALL).any(|name| name == entry.key.text)) {
                scope.report(unknown_key(&unknown.key, "a target", target::ALL));
            }
            let params = Rc::new(params.iter().flat_map(|params| table(&scope, params)).cloned().collect());
            self.targets
                .insert(target.key.text.clone(), NamedTarget { header: target.key.span.clone(), entries, params });
        }
    }
}

fn table<'a>(scope: &Scope, entry: &'a Entry) -> &'a [Entry] {
    if let ExprKind::Map(entries) = &entry.value.form {
        return entries;
    }
    let error = entry.key.span.error(format!("`{}` must be a table", entry.key.text));
    scope.report(error.help("a target starts with `[target.NAME]`, and has `params = { peak = 10 }`"));
    &[]
}

/// In the order of the file.
fn entries(source: &Rc<Source>, table: &DeTable) -> Vec<Entry> {
    let entry = |(key, value): (&Spanned<std::borrow::Cow<str>>, _)| Entry {
        key: Word { text: key.get_ref().to_string(), span: source.span(key.span()) },
        value: expr(source, value),
    };
    let mut entries: Vec<_> = table.iter().map(entry).collect();
    entries.sort_by_key(|entry| entry.key.span.start);
    entries
}

fn expr(source: &Rc<Source>, value: &Spanned<DeValue>) -> Expr {
    let span = source.span(value.span());
    let name = |text: &str| Expr::name(Word { text: text.to_owned(), span: span.clone() }).form;
    let form = match value.get_ref() {
        DeValue::String(text) => ExprKind::Setting(text.to_string()),
        DeValue::Integer(integer) => ExprKind::Number(
            i128::from_str_radix(integer.as_str(), integer.radix()).map_or_else(|_| "inf".into(), |n| n.to_string()),
        ),
        DeValue::Float(float) => match float.as_str().trim_start_matches('+') {
            "inf" => name("inf"),
            digits => ExprKind::Number(digits.to_owned()),
        },
        DeValue::Boolean(truth) => name(&truth.to_string()),
        DeValue::Datetime(date) => ExprKind::Text(date.to_string()),
        DeValue::Array(items) => ExprKind::List(items.iter().map(|item| expr(source, item)).collect()),
        DeValue::Table(table) => ExprKind::Map(entries(source, table)),
    };
    Expr { form, span }
}
