//! Reads named and inline datasets into the list that a scenario's stages point into.

use std::collections::HashMap;
use std::path::PathBuf;

use super::keys::{Keys, only_entries, repeated};
use super::problems::{Cause, CompileError, suggest};
use super::schema::dataset::{self as key, KINDS, Kind, kind_named};
use super::schema::key::Defaulted;
use super::schema::value_type as types;
use super::scope::Scope;
use super::targets::resolved::ResolvedTarget;
use crate::plan::{
    Dataset, Expect, FileSource, Length, RecordedSource, RowLimits, SessionsSource, Source, Synthetic, Task,
};
use crate::syntax::{Block, Expr, Span, Word};

/// What a dataset costs, in steps.
const DATASET_STEPS: usize = 60;

/// How a scenario or a stage names its dataset.
#[derive(Clone)]
pub enum Choice<'a> {
    Named(Expr),
    Inline(&'a Block),
}

pub struct Datasets<'a> {
    scope: &'a Scope<'a>,
    targets: &'a [ResolvedTarget],
    pub list: Vec<Dataset>,
    /// By the file and place of the block. `None` is one whose error has been reported.
    read: HashMap<(&'a str, usize), Option<usize>>,
    inline_counts: HashMap<&'a str, usize>,
}

impl<'a> Datasets<'a> {
    pub fn new(scope: &'a Scope<'a>, targets: &'a [ResolvedTarget]) -> Self {
        Self { scope, targets, list: Vec::new(), read: HashMap::new(), inline_counts: HashMap::new() }
    }

    /// The index of the dataset in the list.
    pub fn choose(&mut self, choice: &Choice<'a>) -> Option<usize> {
        let block = match choice {
            Choice::Inline(block) if block.name.is_some() == block.kind.is_some() => {
                let error = block.header.error("expected `dataset KIND { ... }`");
                self.scope.report(error.help("a named dataset is declared at the top of the file"));
                return None;
            }
            Choice::Inline(block) => block,
            Choice::Named(expr) => {
                let text = self.scope.ok_or_report(types::NAME.read(self.scope, "a dataset", expr))?;
                self.declared(&Word { text, span: expr.span.clone() })?
            }
        };
        self.add(block)
    }

    /// Synthetic prompts with every default, for a stage that names no dataset.
    pub fn fallback(&mut self, header: &'a Span) -> Option<usize> {
        self.read_once(header, |datasets| {
            let keys = Keys::new(datasets.scope, [], "", &[]);
            Some(with_common_keys(
                &keys,
                datasets.inline_name("synthetic"),
                header,
                Source::Synthetic(synthetic(&keys)),
            ))
        })
    }

    pub fn add(&mut self, block: &'a Block) -> Option<usize> {
        self.read_once(&block.header, |datasets| datasets.read(block))
    }

    fn read_once(&mut self, header: &'a Span, read: impl FnOnce(&mut Self) -> Option<Dataset>) -> Option<usize> {
        let place = (header.source.name.as_str(), header.start);
        if let Some(&known) = self.read.get(&place) {
            return known;
        }
        self.scope.ok_or_report(self.scope.compilation.spend(DATASET_STEPS, header))?;
        let dataset = read(self);
        let index = dataset.is_some().then_some(self.list.len());
        self.list.extend(dataset);
        self.read.insert(place, index);
        index
    }

    fn declared(&self, name: &Word) -> Option<&'a Block> {
        let declared = &self.scope.names.datasets;
        let found = declared.get(&name.text).map(|dataset| &dataset.item);
        if found.is_none() {
            let text = &name.text;
            let error = name.span.error(format!("unknown dataset `{text}`"));
            let error = match kind_named(text).is_some() {
                true => error.help(format!("that is a kind of dataset: write `dataset {text} {{ ... }}`")),
                false => suggest(error, text, "datasets", declared.keys().map(String::as_str)),
            };
            self.scope.report(CompileError::new(Cause::UnknownName(text.clone()), error));
        }
        found
    }

    fn inline_name(&mut self, kind: &'a str) -> String {
        let count = self.inline_counts.entry(kind).or_default();
        loop {
            *count += 1;
            let name = if *count == 1 { kind.to_owned() } else { format!("{kind}-{count}") };
            if !self.scope.names.datasets.contains_key(&name) {
                return name;
            }
        }
    }

    fn read(&mut self, block: &'a Block) -> Option<Dataset> {
        let scope = self.scope;
        let written = block.kind.as_ref().or(block.name.as_ref())?;
        let Some(kind) = kind_named(&written.text) else {
            let error = written.span.error(format!("unknown kind of dataset `{}`", written.text));
            scope.report(match scope.names.datasets.contains_key(&written.text) {
                true => error.help("a named dataset is used as it is, with no `{ ... }`"),
                false => suggest(error, &written.text, "kinds", KINDS.iter().map(|kind| kind.name)),
            });
            return None;
        };
        let name = match (&block.name, &block.kind) {
            (Some(name), Some(_)) => name.text.clone(),
            _ => self.inline_name(kind.name),
        };
        let place = format!("a `{}` dataset", kind.name);
        let entries = if kind.kind == Kind::Mix { Vec::new() } else { only_entries(scope, &block.body, &place) };
        let keys = Keys::new(scope, entries, &place, kind.keys);
        let path = || {
            keys.require(&key::PATH, &block.header, &place);
            keys.path(&key::PATH).unwrap_or_default()
        };
        let source = match kind.kind {
            Kind::Synthetic => Source::Synthetic(synthetic(&keys)),
            Kind::Sharegpt => Source::Sharegpt {
                path: path(),
                limits: row_limits(&keys),
                output_tokens: keys.get(&key::REPLY_TOKENS),
            },
            Kind::Sonnet => {
                let (input_tokens, prefix_tokens) =
                    prompt_lengths(&keys, &key::SONNET_INPUT_TOKENS, &key::SONNET_PREFIX_TOKENS);
                let output_tokens = keys.value(&key::SONNET_OUTPUT_TOKENS);
                Source::Sonnet { path: path(), input_tokens, output_tokens, prefix_tokens }
            }
            Kind::File => Source::File(file(&keys, path())),
            Kind::Trace => Source::Trace {
                path: path(),
                limits: row_limits(&keys),
                block_tokens: keys.value(&key::BLOCK_TOKENS),
                skip: keys.value(&key::SKIP),
                time_unit: keys.get(&key::TIME_UNIT),
            },
            Kind::Recorded => Source::Recorded(RecordedSource {
                path: path(),
                limits: row_limits(&keys),
                time_unit: keys.get(&key::TIME_UNIT),
                keep_model: keys.value(&key::KEEP_MODEL),
            }),
            Kind::Sessions => Source::Sessions(SessionsSource {
                path: path(),
                limits: row_limits(&keys),
                time_unit: keys.get(&key::TIME_UNIT),
                block_tokens: keys.get(&key::SESSION_BLOCK_TOKENS),
                scale: keys.value(&key::SCALE),
                max_think_time: keys.get(&key::MAX_THINK_TIME),
            }),
            Kind::Mix => self.mix(block)?,
        };
        let dataset = with_common_keys(&keys, name, &block.header, source);
        self.check_backends(&keys, &dataset);
        Some(dataset)
    }

    fn mix(&mut self, block: &'a Block) -> Option<Source> {
        let scope = self.scope;
        let entries = only_entries(scope, &block.body, "a `mix`");
        let mut seen = HashMap::new();
        let mut parts = Vec::new();
        let mut is_valid = true;
        for entry in entries {
            let name = &entry.key;
            if let Some(first) = seen.insert(&name.text, &name.span) {
                scope.report(repeated(&format!("`{}` is set twice", name.text), &name.span, first));
            }
            let weight = scope.ok_or_report(types::WEIGHT.read(scope, &format!("`{}`", name.text), &entry.value));
            match (self.declared(name), weight) {
                (Some(part), _) if is_mix(part) => {
                    scope.report(name.span.error(format!("`{}` is itself a mix, and mixes do not nest", name.text)));
                    is_valid = false;
                }
                (Some(_), Some(0.0)) => {}
                (Some(part), Some(weight)) => parts.push(self.add(part).map(|index| (index, weight))),
                _ => is_valid = false,
            }
        }
        if is_valid && parts.is_empty() {
            scope.report(block.header.error("a `mix` needs a named dataset with a weight above 0, such as `chat = 3`"));
        }
        Some(Source::Mix { parts: parts.into_iter().collect::<Option<_>>().filter(|_| is_valid)? })
    }

    fn check_backends(&self, keys: &Keys, dataset: &Dataset) {
        for traits in self.targets.iter().filter_map(|resolved| resolved.traits) {
            let refuse = |key, reason| keys.refuse(key, &format!("does not apply to `{}`, {reason}", traits.name));
            if dataset.turns.is_some_and(|turns| turns != Length::Fixed(1.0)) && traits.task != Task::Text {
                refuse(&key::TURNS, "a backend that generates no text");
            }
            if traits.task != Task::Text {
                refuse(&key::EXPECT, "a backend that generates no text");
            } else if dataset.expect == Some(Expect::ToolCall) && !traits.takes_tools {
                refuse(&key::EXPECT, "a backend that gives no tool calls");
            }
            let Source::Synthetic(synthetic) = &dataset.source else { continue };
            if synthetic.images > 0 && !traits.takes_images && traits.task != Task::Image {
                refuse(&key::IMAGES, "a backend that takes no images");
            }
            if synthetic.batch > 1 && !matches!(traits.task, Task::Embedding | Task::Rerank) {
                refuse(&key::BATCH, "a backend that takes one prompt a request");
            }
            if traits.task != Task::Rerank {
                refuse(&key::QUERY_TOKENS, "a backend that does not rerank");
            }
            if traits.task != Task::Image {
                keys.refuse_without(&key::IMAGE_SIZE, &key::IMAGES);
            }
        }
    }
}

fn is_mix(dataset: &Block) -> bool {
    dataset.kind.as_ref().and_then(|kind| kind_named(&kind.text)).is_some_and(|found| found.kind == Kind::Mix)
}

fn with_common_keys(keys: &Keys, name: String, header: &Span, source: Source) -> Dataset {
    keys.refuse_without(&key::THINK_TIME, &key::TURNS);
    let quoted = keys.entry(&key::PATH).map_or_else(|| header.clone(), |path| path.key.span.to(&path.value.span));
    Dataset {
        name,
        quote: quoted.quote(),
        source,
        shuffle: keys.value(&key::SHUFFLE),
        salt: keys.get(&key::SALT),
        turns: keys.get(&key::TURNS),
        think_time: keys.get(&key::THINK_TIME),
        expect: keys.get(&key::EXPECT),
    }
}

fn row_limits(keys: &Keys) -> RowLimits {
    RowLimits {
        max_input_tokens: keys.get(&key::MAX_INPUT_TOKENS),
        max_output_tokens: keys.get(&key::MAX_OUTPUT_TOKENS),
        max_total_tokens: keys.get(&key::MAX_TOTAL_TOKENS),
    }
}

fn file(keys: &Keys, path: PathBuf) -> FileSource {
    if keys.has(&key::PROMPT_FIELD) {
        keys.refuse(&key::TEMPLATE, "cannot be set beside `prompt_field`");
    }
    FileSource {
        path,
        limits: row_limits(keys),
        prompt_field: keys.get(&key::PROMPT_FIELD),
        template: keys.get(&key::TEMPLATE),
        output_tokens: keys.get(&key::REPLY_TOKENS),
    }
}

fn synthetic(keys: &Keys) -> Synthetic {
    let (input_tokens, prefix_tokens) = prompt_lengths(keys, &key::INPUT_TOKENS, &key::PREFIX_TOKENS);
    keys.refuse_without(&key::PREFIXES, &key::PREFIX_TOKENS);
    Synthetic {
        input_tokens,
        output_tokens: keys.value(&key::OUTPUT_TOKENS),
        prefix_tokens,
        prefixes: keys.value(&key::PREFIXES),
        batch: keys.value(&key::BATCH),
        query_tokens: keys.get(&key::QUERY_TOKENS),
        images: keys.value(&key::IMAGES),
        image_size: keys.value(&key::IMAGE_SIZE),
    }
}

/// The length of a prompt, and of the prefix that must fit inside it.
fn prompt_lengths(keys: &Keys, input_key: &Defaulted<Length>, prefix_key: &Defaulted<u32>) -> (Length, u32) {
    let (Some(input), Some(prefix)) = (keys.valid(input_key), keys.valid(prefix_key)) else {
        return (input_key.default_value(), prefix_key.default_value());
    };
    let (Length::Fixed(room)
    | Length::Uniform { low: room, .. }
    | Length::Normal { mean: room, .. }
    | Length::Lognormal { median: room, .. }) = input;
    if let Some(entry) = keys.entry(prefix_key).or(keys.entry(input_key)).filter(|_| f64::from(prefix) > room) {
        let error = entry.value.span.error(format!("a prefix of {prefix} tokens does not fit in a prompt of {room}"));
        keys.scope.report(error.help("`prefix_tokens` are counted inside `input_tokens`"));
    }
    (input, prefix)
}
