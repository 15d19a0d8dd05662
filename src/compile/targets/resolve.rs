//! Works out which keys make up a case's targets: the named one's, then the inline ones, then the flags.

use std::rc::Rc;

use itertools::Itertools;

use super::settings::{URL, read_target};
use crate::compile::files::config::{Config, Named};
use crate::compile::keys::{Keys, only_entries};
use crate::compile::problems::{Cause, Checked, Fault, suggest};
use crate::compile::schema::{CUSTOM, SERVER, SIMULATOR, target_keys};
use crate::compile::scope::Scope;
use crate::compile::shape;
use crate::plan::{Address, BackendTraits, Target};
use crate::syntax::{Block, Diagnostic, Entry, Expr, ExprKind, Source, Span, Statement, Word};

pub const DEFAULT_BACKEND: &str = "openai-chat";
const UNNAMED: &str = "default";
/// What must not follow `--url` to another server.
const BOUND_TO_ORIGIN: &[&str] = &["api_key", "headers", "client_cert", "metrics_url"];

pub struct Resolved {
    pub target: Target,
    /// `None` for a stand-in, of which nothing is known.
    pub traits: Option<BackendTraits>,
}

impl Resolved {
    /// For a case that sends nothing, or whose real target has a fault that has been reported.
    fn stand_in(name: &str) -> Self {
        Self { target: Target { url: placeholder_url(), ..Target::new(name, DEFAULT_BACKEND) }, traits: None }
    }
}

pub fn placeholder_url() -> Option<Address> {
    "http://unknown.invalid".parse().ok().map(Address::new)
}

/// What a scenario says about its targets.
pub struct Request<'a> {
    pub config: &'a Config,
    pub header: &'a Span,
    pub target: Option<&'a Entry>,
    pub targets: Option<&'a Entry>,
    pub inline: Option<&'a Block>,
}

/// The name of a target, and where it was asked for unless that was `--target`.
type Choice = (String, Option<Span>);

impl<'a> Request<'a> {
    /// The `params` of the named targets. A fault in the names is left for `resolve` to report.
    pub fn params(&self, scope: &Scope) -> Vec<Rc<Vec<Entry>>> {
        let named = self.choices(scope).unwrap_or_default().into_iter();
        named.filter_map(|(name, _)| Some(Rc::clone(&self.config.targets.get(&name)?.params))).collect()
    }

    /// At least one, so that the rest of the case can be checked whatever is wrong here.
    pub fn resolve(&self, scope: &Scope) -> Vec<Resolved> {
        let inline = self.inline.map(|block| inline_entries(scope, block)).unwrap_or_default();
        let choices = match self.choices(scope) {
            Ok(choices) => choices,
            Err(fault) => {
                if scope.sends() || fault.cause != Cause::UnsetVariable {
                    scope.report(fault);
                }
                return vec![Resolved::stand_in(UNNAMED)];
            }
        };
        let inline = if self.stands_alone(scope) && !choices.is_empty() { Vec::new() } else { inline };
        let build = |name: &str, named| self.build(scope, name, named, &inline);
        if choices.is_empty() {
            return vec![build(UNNAMED, None).unwrap_or_else(|| Resolved::stand_in(UNNAMED))];
        }
        let each = choices.iter().map(|choice| {
            let resolved = self.named(scope, choice).and_then(|named| build(&choice.0, Some(named)));
            resolved.unwrap_or_else(|| Resolved::stand_in(&choice.0))
        });
        each.collect()
    }

    fn inline_entry(&self, key: &str) -> Option<&'a Entry> {
        self.inline?.body.iter().find_map(|statement| match statement {
            Statement::Entry(entry) if entry.key.text == key => Some(entry),
            _ => None,
        })
    }

    fn stands_alone(&self, scope: &Scope) -> bool {
        self.inline_entry("url").is_some() || is_sim(scope, self.inline_entry("backend"))
    }

    fn choices(&self, scope: &Scope) -> Checked<Vec<Choice>> {
        if let Some(targets) = self.targets {
            return self.several(scope, targets);
        }
        if let Some(name) = &scope.options().target {
            return Ok(vec![(name.clone(), None)]);
        }
        let named = self.target.map(|entry| &entry.value).or(self.config.default_target.as_ref());
        match named.filter(|_| !self.stands_alone(scope)) {
            Some(expr) => Ok(vec![(shape::NAME.read(scope, "a target", expr)?, Some(expr.span.clone()))]),
            None => Ok(Vec::new()),
        }
    }

    fn several(&self, scope: &Scope, targets: &Entry) -> Checked<Vec<Choice>> {
        let span = &targets.value.span;
        let names = shape::NAMES.read(scope, "`targets`", &targets.value)?;
        let options = scope.options();
        let refusal = if names.is_empty() || !names.iter().all_unique() {
            "`targets` must name at least one target, and each only once"
        } else if self.target.is_some() {
            "a scenario has `target` or `targets`, not both"
        } else if self.stands_alone(scope) {
            "an inline target with a `url` or `backend = \"sim\"` cannot be combined with `targets`"
        } else if scope.sends() && (options.url.is_some() || options.launch.is_some()) {
            "`--url` and `--launch` would make these `targets` one and the same server"
        } else {
            return Ok(names.into_iter().map(|name| (name, Some(span.clone()))).collect());
        };
        Err(span.error(refusal).into())
    }

    fn named(&self, scope: &Scope, (name, span): &Choice) -> Option<&'a Named> {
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

    fn build(&self, scope: &Scope, name: &str, named: Option<&Named>, inline: &[Entry]) -> Option<Resolved> {
        let options = scope.options();
        let mut layers = Layers { scope, entries: named.map(|named| named.entries.clone()).unwrap_or_default() };
        layers.lay_inline(inline, options.target.is_some() && named.is_some());
        layers.lay_flags(self.inline_entry("backend").filter(|_| !inline.is_empty()));
        if named.is_none() && layers.get("url").is_none() && !layers.is_simulated() {
            if scope.sends() && !self.config.is_broken {
                scope.report(self.no_target());
            }
            return None;
        }
        let mut keys = Keys::new(scope, &layers.entries, "a target", &target_keys());
        keys.forgives_unset = !scope.sends();
        let header = named.map(|named| &named.header).or(self.inline.map(|block| &block.header));
        read_target(&keys, name, header.unwrap_or(self.header))
    }

    fn no_target(&self) -> Fault {
        let advice = match self.config.targets.keys().next() {
            Some(name) => format!("choose one with `--target {name}`, or set `default_target` in benchrun.toml"),
            None => "pass `--url`, or declare one in benchrun.toml; `benchrun init` writes an example".to_owned(),
        };
        self.header.error("this scenario has no target").help(advice).into()
    }
}

fn inline_entries(scope: &Scope, block: &Block) -> Vec<Entry> {
    let entries = only_entries(scope, &block.body, "a target");
    let keys = Keys::new(scope, entries, "a target", &target_keys());
    keys.refuse(&["launch"], "runs a command, so it is allowed only in benchrun.toml or as `--launch`");
    keys.refuse(&["params"], "is allowed only in benchrun.toml; a file declares its own with `param`");
    let allowed = target_keys().into_iter().filter(|key| !["launch", "params"].contains(key));
    allowed.filter_map(|key| keys.entry(key)).cloned().collect()
}

fn is_sim(scope: &Scope, backend: Option<&Entry>) -> bool {
    backend.is_some_and(|entry| scope.constant(&entry.value).is_ok_and(|value| value.word() == Some("sim")))
}

struct Layers<'a> {
    scope: &'a Scope<'a>,
    entries: Vec<Entry>,
}

impl Layers<'_> {
    fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.key.text == key)
    }

    fn remove(&mut self, keys: &[&str]) {
        self.entries.retain(|entry| !keys.contains(&entry.key.text.as_str()));
    }

    fn set(&mut self, entry: Entry) {
        self.remove(&[&entry.key.text]);
        self.entries.push(entry);
    }

    fn is_simulated(&self) -> bool {
        is_sim(self.scope, self.get("backend"))
    }

    /// Another backend for a simulated target is the protocol that the simulator is to speak.
    fn set_backend(&mut self, mut entry: Entry) {
        if is_sim(self.scope, Some(&entry)) {
            self.remove(SERVER);
        } else if self.is_simulated() {
            entry.key.text = "protocol".into();
        }
        if !self.scope.constant(&entry.value).is_ok_and(|value| value.word() == Some("custom")) {
            self.remove(CUSTOM);
        }
        self.set(entry);
    }

    fn lay_inline(&mut self, inline: &[Entry], redirected: bool) {
        if inline.iter().any(|entry| ["model", "models"].contains(&entry.key.text.as_str())) {
            self.remove(&["model", "models"]);
        }
        // `backend` comes first, so it clears only what lies beneath it.
        for entry in inline {
            let key = entry.key.text.as_str();
            match key {
                "backend" => self.set_backend(entry.clone()),
                _ if redirected && SIMULATOR.contains(&key) && !self.is_simulated() => {}
                _ => self.set(entry.clone()),
            }
        }
    }

    fn lay_flags(&mut self, inline_backend: Option<&Entry>) {
        let options = self.scope.options();
        if let Some(url) = &options.url {
            self.set_url(flag("url", url), inline_backend);
        }
        if let Some(backend) = &options.backend {
            self.set_backend(flag("backend", backend));
            if let Some(url) = options.url.as_ref().filter(|_| self.is_simulated()) {
                self.set(flag("url", url));
            }
        }
        if let Some(model) = &options.model {
            self.remove(&["models"]);
            self.set(flag("model", model));
        }
        if let Some(command) = &options.launch {
            self.set(flag("launch", command));
        }
    }

    fn set_url(&mut self, url: Entry, inline_backend: Option<&Entry>) {
        let scope = self.scope;
        let origin = |entry: &Entry| URL.read(scope, "", &entry.value).ok().map(|found| found.expose().origin());
        if self.is_simulated() {
            self.remove(&[SIMULATOR, BOUND_TO_ORIGIN, &["backend"]].concat());
            self.entries.extend(inline_backend.filter(|backend| !is_sim(scope, Some(backend))).cloned());
        } else if self.get("url").is_some_and(|old| origin(old) != origin(&url)) {
            self.remove(BOUND_TO_ORIGIN);
        }
        self.set(url);
    }
}

/// A flag as an entry, so that it is checked and quoted as one.
fn flag(key: &str, value: &str) -> Entry {
    let source = Source::new("command line", "".as_ref(), &format!("--{key} {value:?}"));
    let key_end = key.len() + 2;
    Entry {
        key: Word { text: key.to_owned(), span: source.span(0..key_end) },
        value: Expr { form: ExprKind::Argument(value.to_owned()), span: source.span(key_end + 1..source.text.len()) },
    }
}
