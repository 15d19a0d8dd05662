//! Reads named and inline datasets into the list that a scenario's stages point into.

use std::collections::HashMap;
use std::path::PathBuf;

use super::keys::{Keys, only_entries, repeated};
use super::problems::{Cause, Fault, suggest};
use super::schema::{DATASETS, dataset_kinds};
use super::scope::Scope;
use super::shape::{self, Shape};
use super::targets::resolve::Resolved;
use crate::plan::{Dataset, FileSource, Length, RowLimits, Source, Synthetic, Task};
use crate::syntax::{Block, Expr, Span, Word};

const DEFAULT_TOKENS: Length = Length::Fixed(128.0);
/// What a dataset costs to keep, in steps.
const DATASET_STEPS: usize = 60;

const IMAGE_SIZE: Shape<(u32, u32)> = Shape {
    wanted: "a width and a height of up to 8192, such as \"512x512\"",
    convert: |value| {
        let (width, height) = value.text()?.split_once(['x', 'X', '×'])?;
        let side = |text: &str| text.trim().parse().ok().filter(|side| (1..=8192).contains(side));
        Some((side(width)?, side(height)?))
    },
};

/// How a scenario or a stage names its dataset.
#[derive(Clone)]
pub enum Choice<'a> {
    Named(Expr),
    Inline(&'a Block),
}

pub struct Datasets<'a> {
    scope: &'a Scope<'a>,
    targets: &'a [Resolved],
    pub list: Vec<Dataset>,
    /// By the file and place of the block. `None` is one whose fault has been reported.
    read: HashMap<(&'a str, usize), Option<usize>>,
    inline_counts: HashMap<&'a str, usize>,
}

impl<'a> Datasets<'a> {
    pub fn new(scope: &'a Scope<'a>, targets: &'a [Resolved]) -> Self {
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
                let text = self.scope.keep(shape::NAME.read(self.scope, "a dataset", expr))?;
                self.declared(&Word { text, span: expr.span.clone() })?
            }
        };
        self.add(block)
    }

    /// Synthetic prompts with every default, for a stage that names no dataset.
    pub fn fallback(&mut self, header: &'a Span) -> Option<usize> {
        self.remember(header, |datasets| {
            let keys = Keys::new(datasets.scope, [], "", &[]);
            Some(finish(&keys, datasets.inline_name("synthetic"), header, Source::Synthetic(synthetic(&keys))))
        })
    }

    pub fn add(&mut self, block: &'a Block) -> Option<usize> {
        self.remember(&block.header, |datasets| datasets.read(block))
    }

    fn remember(&mut self, header: &'a Span, read: impl FnOnce(&mut Self) -> Option<Dataset>) -> Option<usize> {
        let place = (header.source.name.as_str(), header.start);
        if let Some(&known) = self.read.get(&place) {
            return known;
        }
        self.scope.keep(self.scope.compilation.spend(DATASET_STEPS, header))?;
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
            let error = match dataset_kinds().any(|kind| kind == text) {
                true => error.help(format!("that is a kind of dataset: write `dataset {text} {{ ... }}`")),
                false => suggest(error, text, "datasets", declared.keys().map(String::as_str)),
            };
            self.scope.report(Fault::because(Cause::UnknownName(text.clone()), error));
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
        let Some(&(kind, groups)) = DATASETS.iter().find(|(kind, _)| *kind == written.text) else {
            let error = written.span.error(format!("unknown kind of dataset `{}`", written.text));
            scope.report(match scope.names.datasets.contains_key(&written.text) {
                true => error.help("a named dataset is used as it is, with no `{ ... }`"),
                false => suggest(error, &written.text, "kinds", dataset_kinds()),
            });
            return None;
        };
        let name = match (&block.name, &block.kind) {
            (Some(name), Some(_)) => name.text.clone(),
            _ => self.inline_name(kind),
        };
        if kind == "mix" {
            return Some(finish(&Keys::new(scope, [], "", &[]), name, &block.header, self.mix(block)?));
        }
        let place = format!("a `{kind}` dataset");
        let keys = Keys::new(scope, only_entries(scope, &block.body, &place), &place, &groups.concat());
        if kind != "synthetic" && !keys.has("path") {
            keys.report_missing(block.header.error(format!("{place} needs a `path`")));
        }
        let dataset = finish(&keys, name, &block.header, source(kind, &keys, keys.path("path").unwrap_or_default()));
        self.check_backends(&keys, &dataset);
        Some(dataset)
    }

    fn mix(&mut self, block: &'a Block) -> Option<Source> {
        let scope = self.scope;
        let entries = only_entries(scope, &block.body, "a `mix`");
        let mut seen = HashMap::new();
        let mut parts = Vec::new();
        let mut is_sound = true;
        for entry in entries {
            let name = &entry.key;
            if let Some(first) = seen.insert(&name.text, &name.span) {
                scope.report(repeated(&format!("`{}` is set twice", name.text), &name.span, first));
            }
            let weight = scope.keep(shape::WEIGHT.read(scope, &format!("`{}`", name.text), &entry.value));
            match (self.declared(name), weight) {
                (Some(part), _) if part.kind.as_ref().is_some_and(|kind| kind.text == "mix") => {
                    scope.report(name.span.error(format!("`{}` is itself a mix, and mixes do not nest", name.text)));
                    is_sound = false;
                }
                (Some(_), Some(0.0)) => {}
                (Some(part), Some(weight)) => parts.push(self.add(part).map(|index| (index, weight))),
                _ => is_sound = false,
            }
        }
        if is_sound && parts.is_empty() {
            scope.report(block.header.error("a `mix` needs a named dataset with a weight above 0, such as `chat = 3`"));
        }
        Some(Source::Mix { parts: parts.into_iter().collect::<Option<_>>().filter(|_| is_sound)? })
    }

    fn check_backends(&self, keys: &Keys, dataset: &Dataset) {
        for traits in self.targets.iter().filter_map(|resolved| resolved.traits) {
            let refuse = |key, reason| keys.refuse(&[key], &format!("does not apply to `{}`, {reason}", traits.name));
            if dataset.turns.is_some_and(|turns| turns != Length::Fixed(1.0)) && traits.task != Task::Text {
                refuse("turns", "a backend that holds no conversation");
            }
            let Source::Synthetic(synthetic) = &dataset.source else { continue };
            if synthetic.images > 0 && !traits.sees_images && traits.task != Task::Image {
                refuse("images", "a backend that sees none");
            }
            if synthetic.batch > 1 && !matches!(traits.task, Task::Embedding | Task::Rerank) {
                refuse("batch", "a backend that takes one prompt a request");
            }
            if !keys.has("images") && traits.task != Task::Image {
                keys.refuse(&["image_size"], "has no effect without `images`");
            }
        }
    }
}

fn finish(keys: &Keys, name: String, header: &Span, source: Source) -> Dataset {
    if !keys.has("turns") {
        keys.refuse(&["think_time"], "has no effect without `turns`");
    }
    let quoted = keys.entry("path").map_or_else(|| header.clone(), |path| path.key.span.to(&path.value.span));
    Dataset {
        name,
        quote: quoted.quote(),
        source,
        shuffle: keys.get("shuffle", &shape::TRUTH).unwrap_or(true),
        salt: keys.get("salt", &shape::TRUTH),
        turns: keys.get("turns", &shape::LENGTH),
        think_time: keys.get("think_time", &shape::THINK_TIME),
    }
}

fn source(kind: &str, keys: &Keys, path: PathBuf) -> Source {
    let output_tokens = keys.get("output_tokens", &shape::LENGTH);
    let limits = RowLimits {
        max_input_tokens: keys.get("max_input_tokens", &shape::POSITIVE_COUNT),
        max_output_tokens: keys.get("max_output_tokens", &shape::POSITIVE_COUNT),
        max_total_tokens: keys.get("max_total_tokens", &shape::POSITIVE_COUNT),
    };
    match kind {
        "sharegpt" => Source::Sharegpt { path, limits, output_tokens },
        "sonnet" => {
            let (input_tokens, prefix_tokens) = prompt_lengths(keys, Length::Fixed(550.0), 200);
            Source::Sonnet {
                path,
                input_tokens,
                output_tokens: output_tokens.unwrap_or(Length::Fixed(150.0)),
                prefix_tokens,
            }
        }
        "file" => {
            if keys.has("prompt_field") {
                keys.refuse(&["template"], "cannot be set beside `prompt_field`");
            }
            let (prompt_field, template) = (keys.get("prompt_field", &shape::TEXT), keys.get("template", &shape::TEXT));
            Source::File(FileSource { path, limits, prompt_field, template, output_tokens })
        }
        "trace" => Source::Trace {
            path,
            limits,
            block_tokens: keys.get("block_tokens", &shape::POSITIVE_COUNT).unwrap_or(512),
            skip: keys.get("skip", &shape::OFFSET).unwrap_or_default(),
        },
        _ => Source::Synthetic(synthetic(keys)),
    }
}

fn synthetic(keys: &Keys) -> Synthetic {
    const BATCH: Shape<u32> = Shape {
        wanted: "a whole number from 1 to 100,000",
        convert: |value| shape::whole(value, 1.0, 1e5)?.try_into().ok(),
    };
    const IMAGES: Shape<u32> = Shape {
        wanted: "a whole number from 0 to 1,000",
        convert: |value| shape::whole(value, 0.0, 1e3)?.try_into().ok(),
    };
    let (input_tokens, prefix_tokens) = prompt_lengths(keys, DEFAULT_TOKENS, 0);
    if !keys.has("prefix_tokens") {
        keys.refuse(&["prefixes"], "has no effect without `prefix_tokens`");
    }
    Synthetic {
        input_tokens,
        output_tokens: keys.get("output_tokens", &shape::LENGTH).unwrap_or(DEFAULT_TOKENS),
        prefix_tokens,
        prefixes: keys.get("prefixes", &shape::POSITIVE_COUNT).unwrap_or(1),
        batch: keys.get("batch", &BATCH).unwrap_or(1),
        images: keys.get("images", &IMAGES).unwrap_or(0),
        image_size: keys.get("image_size", &IMAGE_SIZE).unwrap_or((512, 512)),
    }
}

/// `input_tokens`, and the `prefix_tokens` that must fit inside them.
fn prompt_lengths(keys: &Keys, default_input: Length, default_prefix: u32) -> (Length, u32) {
    let input = if keys.has("input_tokens") { keys.get("input_tokens", &shape::LENGTH) } else { Some(default_input) };
    let prefix =
        if keys.has("prefix_tokens") { keys.get("prefix_tokens", &shape::COUNT) } else { Some(default_prefix) };
    let (Some(input), Some(prefix)) = (input, prefix) else { return (default_input, default_prefix) };
    let (Length::Fixed(room)
    | Length::Uniform { low: room, .. }
    | Length::Normal { mean: room, .. }
    | Length::Lognormal { median: room, .. }) = input;
    if let Some(entry) = keys.entry("prefix_tokens").or(keys.entry("input_tokens")).filter(|_| f64::from(prefix) > room)
    {
        let error = entry.value.span.error(format!("a prefix of {prefix} tokens does not fit in a prompt of {room}"));
        keys.scope.report(error.help("`prefix_tokens` are counted inside `input_tokens`"));
    }
    (input, prefix)
}
