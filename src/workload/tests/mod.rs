//! Tests of whole workloads: a plan and its files go in, and conversations come out.

mod files;
mod generated;
mod limits;
mod messages;
mod sessions;
mod templates;
mod tokenizers;
mod traces;

use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;

use super::generator::Lengths;
use super::tokenizer::estimate_tokens;
use super::*;
use crate::plan::*;
use crate::syntax::Quote;

#[derive(Default)]
struct Reports(Vec<(u64, u64)>);

impl LoadProgress for Reports {
    fn advance(&mut self, _: &str, done_bytes: u64, total_bytes: u64) {
        self.0.push((done_bytes, total_bytes));
    }
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, contents).unwrap();
        path
    }
}

fn quote() -> Quote {
    Quote { file: "a.bench".into(), line: 1, lines: String::new(), start: 0, end: 0 }
}

fn fixed(tokens: u32) -> Length {
    Length::Fixed(tokens.into())
}

fn synthetic(input_tokens: Length) -> Synthetic {
    let output_tokens = fixed(16);
    Synthetic {
        input_tokens,
        output_tokens,
        prefix_tokens: 0,
        prefixes: 1,
        batch: 1,
        query_tokens: None,
        images: 0,
        image_size: (40, 24),
    }
}

fn sharegpt(path: PathBuf) -> Source {
    Source::Sharegpt { path, limits: RowLimits::default(), output_tokens: None }
}

fn file(path: PathBuf) -> FileSource {
    FileSource { path, limits: RowLimits::default(), prompt_field: None, template: None, output_tokens: None }
}

fn sonnet(path: PathBuf, input_tokens: Length, prefix_tokens: u32) -> Source {
    Source::Sonnet { path, input_tokens, output_tokens: fixed(8), prefix_tokens }
}

fn trace(path: PathBuf, block_tokens: u32) -> Source {
    Source::Trace { path, limits: RowLimits::default(), block_tokens, skip: Duration::ZERO, time_unit: None }
}

fn dataset(name: &str, source: Source) -> Dataset {
    Dataset {
        name: name.into(),
        quote: quote(),
        source,
        shuffle: false,
        salt: None,
        turns: None,
        think_time: None,
        expect: None,
    }
}

/// Two stages on one dataset, whose rows keep their order.
fn plan(source: Source) -> Scenario {
    let stage = |name: &str| Stage {
        name: name.into(),
        quote: quote(),
        load: Load::Burst,
        duration: None,
        requests: Some(1),
        max_in_flight: None,
        warmup: false,
        until_decided: false,
        tenant: None,
        abandon: None,
        dataset: 0,
    };
    Scenario {
        name: "case".into(),
        case: Default::default(),
        quote: quote(),
        tags: Vec::new(),
        seed: 0,
        requests: None,
        pause: None,
        interleave: None,
        confidence: None,
        drift: None,
        targets: vec![Target::new("default", "openai-chat")],
        datasets: vec![dataset("data", source)],
        stages: [stage("one"), stage("two")].into_iter().collect(),
        assertions: Vec::new(),
        aborts: Vec::new(),
    }
}

fn unsalted(source: Source) -> Scenario {
    let mut plan = plan(source);
    plan.datasets[0].salt = Some(false);
    plan
}

fn try_load(plan: &Scenario) -> Result<Workload, String> {
    let target = &plan.targets[0];
    let loaded = Loader::default().load(plan, target, crate::backend::traits(target), &mut Reports::default());
    loaded.map_err(|errors| format!("{}\n{}", errors[0].message, errors[0].help.join("\n")))
}

#[track_caller]
fn load(plan: &Scenario) -> Workload {
    try_load(plan).unwrap()
}

#[track_caller]
fn assert_refused(source: Source, cause: &str) {
    let error = try_load(&plan(source)).err().unwrap_or_else(|| panic!("accepted, but should say: {cause}"));
    assert!(error.contains(cause), "no `{cause}` in: {error}");
}

fn draw(index: u64) -> Draw {
    Draw { stage: 0, index, earlier: 0, salt: Key::new(1) }
}

fn text(workload: &Workload, draw: Draw) -> String {
    workload.conversation(draw).first.messages.remove(0).text
}

/// The unsalted prompt of each row, none of which may be dropped.
fn texts(source: Source) -> Vec<String> {
    let workload = load(&unsalted(source));
    assert_eq!(drops(&workload), [""; 0]);
    (0..workload.row_counts(0).unwrap().usable).map(|index| text(&workload, draw(index))).collect()
}

fn shared_words(a: &str, b: &str) -> usize {
    a.split_whitespace().zip(b.split_whitespace()).take_while(|(a, b)| a == b).count()
}

fn drops(workload: &Workload) -> Vec<String> {
    workload.row_counts(0).unwrap().dropped.iter().map(ToString::to_string).collect()
}
