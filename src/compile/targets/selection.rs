//! Works out which keys make up a case's targets: the named one's, then the inline ones, then the flags.

use std::rc::Rc;

use itertools::Itertools;

use super::resolved::{ResolvedTarget, placeholder_url};
use super::settings::read_target;
use crate::compile::expression::evaluate::constant;
use crate::compile::files::config::{Config, NamedTarget};
use crate::compile::keys::{Keys, only_entries};
use crate::compile::problems::{Cause, Checked, CompileError, suggest};
use crate::compile::schema::key::{KeyInfo, Secrecy};
use crate::compile::schema::scenario::{TARGET, TARGETS};
use crate::compile::schema::target::{self as key, SIM};
use crate::compile::scope::Scope;
use crate::plan::{Target, UNNAMED_TARGET};
use crate::syntax::{Block, Diagnostic, Entry, Expr, ExprKind, Source, Span, Statement, Word};

/// What a scenario says about its targets.
pub struct TargetSelection<'a> {
    pub config: &'a Config,
    pub header: &'a Span,
    pub target: Option<&'a Entry>,
    pub targets: Option<&'a Entry>,
    pub inline: Option<&'a Block>,
}

struct ChosenTarget {
    name: String,
    /// Where it is named. `None` for `--target`.
    span: Option<Span>,
}

impl<'a> TargetSelection<'a> {
    /// The `params` of the named targets. A error in the names is left for `resolve` to report.
    pub fn params(&self, scope: &Scope) -> Vec<Rc<Vec<Entry>>> {
        let named = self.choices(scope).unwrap_or_default().into_iter();
        named.filter_map(|choice| Some(Rc::clone(&self.config.targets.get(&choice.name)?.params))).collect()
    }

    /// At least one, so that the rest of the case can be checked whatever is wrong here.
    pub fn resolve(&self, scope: &Scope) -> Vec<ResolvedTarget> {
        let inline = self.inline.map(|block| inline_entries(scope, block)).unwrap_or_default();
        let choices = match self.choices(scope) {
            Ok(choices) => choices,
            Err(error) => {
                if scope.needs_target() || error.cause != Cause::UnsetVariable {
                    scope.report(error);
                }
                return vec![placeholder(UNNAMED_TARGET)];
            }
        };
        let inline = if self.stands_alone(scope) && !choices.is_empty() { Vec::new() } else { inline };
        let build = |name: &str, named| self.build(scope, name, named, &inline);
        if choices.is_empty() {
            return vec![build(UNNAMED_TARGET, None).unwrap_or_else(|| placeholder(UNNAMED_TARGET))];
        }
        let each = choices.iter().map(|choice| {
            let resolved = self.named(scope, choice).and_then(|named| build(&choice.name, Some(named)));
            resolved.unwrap_or_else(|| placeholder(&choice.name))
        });
        each.collect()
    }

    fn inline_entry(&self, key: &KeyInfo) -> Option<&'a Entry> {
        self.inline?.body.iter().find_map(|statement| match statement {
            Statement::Entry(entry) if entry.key.text == key.name => Some(entry),
            _ => None,
        })
    }

    fn stands_alone(&self, scope: &Scope) -> bool {
        self.inline_entry(&key::URL).is_some() || is_sim(scope, self.inline_entry(&key::BACKEND))
    }

    fn choices(&self, scope: &Scope) -> Checked<Vec<ChosenTarget>> {
        if let Some(targets) = self.targets {
            return self.several(scope, targets);
        }
        if let Some(name) = &scope.options().target {
            return Ok(vec![ChosenTarget { name: name.clone(), span: None }]);
        }
        let named = self.target.map(|entry| &entry.value).or(self.config.default_target.as_ref());
        match named.filter(|_| !self.stands_alone(scope)) {
            Some(expr) => Ok(vec![ChosenTarget {
                name: TARGET.value_type.read(scope, "a target", expr)?,
                span: Some(expr.span.clone()),
            }]),
            None => Ok(Vec::new()),
        }
    }

    fn several(&self, scope: &Scope, targets: &Entry) -> Checked<Vec<ChosenTarget>> {
        let span = &targets.value.span;
        let names = TARGETS.value_type.read(scope, "`targets`", &targets.value)?;
        let options = scope.options();
        let message = if names.is_empty() || !names.iter().all_unique() {
            "`targets` must name at least one target, and each only once"
        } else if self.target.is_some() {
            "a scenario has `target` or `targets`, not both"
        } else if self.stands_alone(scope) {
            "an inline target with a `url` or `backend = \"sim\"` cannot be combined with `targets`"
        } else if scope.sends() && (options.url.is_some() || options.launch.is_some()) {
            "`--url` and `--launch` would make these `targets` one and the same server"
        } else {
            return Ok(names.into_iter().map(|name| ChosenTarget { name, span: Some(span.clone()) }).collect());
        };
        Err(span.error(message).into())
    }

    fn named(&self, scope: &Scope, ChosenTarget { name, span }: &ChosenTarget) -> Option<&'a NamedTarget> {
        let config = self.config;
        let found = config.targets.get(name);
        if found.is_none() && scope.sends() && !config.is_broken {
            let message = match &config.file {
                Some(file) => format!("there is no target `{name}` in `{file}`"),
                None => format!("there is no target `{name}`, since no benchrun.toml was found"),
            };
            let error = Diagnostic { quote: span.as_ref().map(Span::quote), ..Diagnostic::error(message) };
            scope.report(suggest(error, name, "targets", config.targets.keys().map(String::as_str)));
        }
        found.filter(|_| !config.is_broken)
    }

    fn build(
        &self,
        scope: &Scope,
        name: &str,
        named: Option<&NamedTarget>,
        inline: &[Entry],
    ) -> Option<ResolvedTarget> {
        let options = scope.options();
        let mut layers = Layers { scope, entries: named.map(|named| named.entries.clone()).unwrap_or_default() };
        layers.apply_inline(inline, options.target.is_some() && named.is_some());
        layers.apply_flags(self.inline_entry(&key::BACKEND).filter(|_| !inline.is_empty()));
        if named.is_none() && layers.get(&key::URL).is_none() && !layers.is_simulated() {
            if scope.needs_target() && !self.config.is_broken {
                scope.report(self.no_target());
            }
            return None;
        }
        let mut keys = Keys::new(scope, &layers.entries, "a target", key::ALL);
        keys.skips_unset_variables = !scope.needs_target();
        let header = named.map(|named| &named.header).or(self.inline.map(|block| &block.header));
        read_target(&keys, name, header.unwrap_or(self.header))
    }

    fn no_target(&self) -> CompileError {
        let advice = match self.config.targets.keys().next() {
            Some(name) => format!("choose one with `--target {name}`, or set `default_target` in benchrun.toml"),
            None => "pass `--url`, or declare one in benchrun.toml; `benchrun init` writes an example".to_owned(),
        };
        self.header.error("this scenario has no target").help(advice).into()
    }
}

/// For a case that sends nothing, or whose real target has an error that has been reported.
fn placeholder(name: &str) -> ResolvedTarget {
    let target = Target { url: placeholder_url(), ..Target::new(name, &key::BACKEND.default_value()) };
    ResolvedTarget { target, traits: None }
}

fn inline_entries(scope: &Scope, block: &Block) -> Vec<Entry> {
    let entries = only_entries(scope, &block.body, "a target");
    let keys = Keys::new(scope, entries, "a target", key::ALL);
    keys.refuse(&key::LAUNCH, "runs a command, so it is allowed only in benchrun.toml or as `--launch`");
    keys.refuse(&key::PARAMS, "is allowed only in benchrun.toml; a file declares its own with `param`");
    let in_table_order = key::ALL.iter().copied().flatten().filter_map(|key| keys.entry(key));
    in_table_order.filter(|entry| !is_one_of(entry, &[key::LAUNCH.info, key::PARAMS.info])).cloned().collect()
}

fn is_one_of(entry: &Entry, keys: &[KeyInfo]) -> bool {
    keys.iter().any(|key| key.name == entry.key.text)
}

fn is_sim(scope: &Scope, backend: Option<&Entry>) -> bool {
    backend.is_some_and(|entry| constant(scope, &entry.value).is_ok_and(|value| value.word() == Some(SIM)))
}

/// A target's keys, as the inline block and then the flags override them.
struct Layers<'a> {
    scope: &'a Scope<'a>,
    entries: Vec<Entry>,
}

impl Layers<'_> {
    fn get(&self, key: &KeyInfo) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.key.text == key.name)
    }

    fn remove(&mut self, keys: &[KeyInfo]) {
        self.entries.retain(|entry| !is_one_of(entry, keys));
    }

    /// They belong to one server, and must not follow `--url` to another.
    fn remove_credentials(&mut self) {
        let credentials = key::ALL.iter().copied().flatten().filter(|key| key.secrecy == Secrecy::Credential);
        self.remove(&credentials.copied().collect_vec());
    }

    fn set(&mut self, entry: Entry) {
        self.entries.retain(|other| other.key.text != entry.key.text);
        self.entries.push(entry);
    }

    fn is_simulated(&self) -> bool {
        is_sim(self.scope, self.get(&key::BACKEND))
    }

    /// Another backend for a simulated target is the protocol that the simulator is to speak.
    fn set_backend(&mut self, mut entry: Entry) {
        if is_sim(self.scope, Some(&entry)) {
            self.remove(key::SERVER);
        } else if self.is_simulated() {
            entry.key.text = key::PROTOCOL.name.into();
        }
        let name = constant(self.scope, &entry.value).ok();
        let mut user_defined = self.scope.options().backends.iter().filter(|traits| traits.is_user_defined);
        if !user_defined.any(|traits| name.as_ref().is_some_and(|name| name.word() == Some(traits.name))) {
            self.remove(key::CUSTOM);
        }
        self.set(entry);
    }

    /// `is_replaced` says that `--target` chose the named target.
    fn apply_inline(&mut self, inline: &[Entry], is_replaced: bool) {
        let model_keys = [key::MODEL.info, key::MODELS.info];
        if inline.iter().any(|entry| is_one_of(entry, &model_keys)) {
            self.remove(&model_keys);
        }
        // `backend` comes first, so it clears only keys of the named target.
        for entry in inline {
            let is_for_replaced_simulator = is_replaced && is_one_of(entry, key::SIMULATOR) && !self.is_simulated();
            if entry.key.text == key::BACKEND.name {
                self.set_backend(entry.clone());
            } else if !is_for_replaced_simulator {
                self.set(entry.clone());
            }
        }
    }

    fn apply_flags(&mut self, inline_backend: Option<&Entry>) {
        let options = self.scope.options();
        if let Some(url) = &options.url {
            self.set_url(flag(&key::URL, url), inline_backend);
        }
        if let Some(backend) = &options.backend {
            self.set_backend(flag(&key::BACKEND, backend));
            if let Some(url) = options.url.as_ref().filter(|_| self.is_simulated()) {
                self.set(flag(&key::URL, url));
            }
        }
        if let Some(model) = &options.model {
            self.remove(&[key::MODELS.info]);
            self.set(flag(&key::MODEL, model));
        }
        if let Some(command) = &options.launch {
            self.set(flag(&key::LAUNCH, command));
        }
    }

    fn set_url(&mut self, url: Entry, inline_backend: Option<&Entry>) {
        let scope = self.scope;
        let origin =
            |entry: &Entry| key::URL.value_type.read(scope, "", &entry.value).ok().map(|found| found.expose().origin());
        if self.is_simulated() {
            self.remove(key::SIMULATOR);
            self.remove(&[key::BACKEND.info]);
            self.remove_credentials();
            self.entries.extend(inline_backend.filter(|backend| !is_sim(scope, Some(backend))).cloned());
        } else if self.get(&key::URL).is_some_and(|old| origin(old) != origin(&url)) {
            self.remove_credentials();
        }
        self.set(url);
    }
}

/// A flag as an entry, so that it is checked and quoted as one.
fn flag(key: &KeyInfo, value: &str) -> Entry {
    let key = key.name;
    let source = Source::new("command line", "".as_ref(), &format!("--{key} {value:?}"));
    let key_end = key.len() + 2;
    Entry {
        key: Word { text: key.to_owned(), span: source.span(0..key_end) },
        value: Expr { form: ExprKind::Argument(value.to_owned()), span: source.span(key_end + 1..source.text.len()) },
    }
}
