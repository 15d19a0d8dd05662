//! Reading all that a scenario needs before it runs, and each file only once.

use std::collections::HashMap;
use std::sync::Arc;

use super::datasets::rows::{Reading, RowSampler, Table, Terms};
use super::datasets::sonnet::{Corpus, SonnetMaker};
use super::datasets::synthetic::SyntheticMaker;
use super::datasets::trace::{Cut, Trace, TraceMaker};
use super::formats::Fault;
use super::generator::Generator;
use super::mix::Mix;
use super::tokenizer::hub::{Found, Hub};
use super::tokenizer::{Counter, Tokenizer};
use super::words::Words;
use super::{Loaded, Origin, RowCounts, StageDraws, Supply, Workload};
use crate::plan::{Dataset, Key, Length, Load, Scenario, Source, Target, Task, survey_rate};
use crate::syntax::Diagnostic;

/// Reads datasets and tokenizers, each once however many cases use it.
#[derive(Default)]
pub struct Loader {
    offline: bool,
    /// Nothing will be sent, so nothing is made ready to be sent quickly.
    dry: bool,
    /// With a warning about each.
    counters: Cache<(Counter, Option<String>)>,
    tables: Cache<Arc<Table>>,
    verses: Cache<Arc<Corpus>>,
    traces: Cache<Arc<Trace>>,
    makers: Cache<Arc<dyn Generator>>,
}

/// Told how far the reading of a large file has come.
pub trait LoadProgress {
    fn advance(&mut self, file: &str, done_bytes: u64, total_bytes: u64);
}

/// Results by all that they depend on. Failures are kept too, or each case would read a bad file again.
struct Cache<T>(HashMap<String, Result<T, Fault>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone> Cache<T> {
    fn get(&mut self, inputs: impl std::fmt::Debug, make: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.0.entry(format!("{inputs:?}")).or_insert_with(make).clone()
    }
}

/// What the datasets of one case have in common.
struct Setting<'a> {
    plan: &'a Scenario,
    target: &'a Target,
    task: Task,
    counter: Counter,
}

impl Loader {
    /// One that uses no network: in place of a hub tokenizer that is not in the cache, it estimates.
    pub fn offline() -> Self {
        Self { offline: true, ..Self::for_preview() }
    }

    /// One for looking at a plan, which is quicker than one for running it.
    pub fn for_preview() -> Self {
        Self { dry: true, ..Self::default() }
    }

    /// Reads and checks all that `plan` needs to run against `target`. It blocks, and must not run on a runtime.
    pub fn load(
        &mut self,
        plan: &Scenario,
        target: &Target,
        progress: &mut dyn LoadProgress,
    ) -> Result<Workload, Vec<Diagnostic>> {
        let (counter, mut warnings) = self.counter(target)?;
        let setting = Setting { plan, target, task: task(target), counter };
        let (mut datasets, mut errors) = (Vec::new(), Vec::new());
        for (index, dataset) in plan.datasets.iter().enumerate() {
            match self.supply(&setting, index, progress) {
                Ok(supply) => {
                    if let Origin::Generator { maker, .. } = &supply.origin {
                        warnings.extend(maker.census().iter().flat_map(|census| census_warnings(dataset, census)));
                    }
                    datasets.push(supply);
                }
                Err(fault) => {
                    errors.push(fault.about(&format!("dataset `{}`", dataset.name)).at(dataset.quote.clone()))
                }
            }
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        let seed = Key::new(plan.seed);
        let stages = plan.stages.iter().map(|stage| StageDraws {
            key: seed.named(&stage.name).named("request"),
            dataset: stage.dataset,
            replay: matches!(stage.load, Load::Replay { .. }),
        });
        let weights: Vec<_> = target.models.values().copied().collect();
        Ok(Workload(Arc::new(Loaded {
            datasets,
            stages: stages.collect(),
            models: (!weights.is_empty()).then(|| Mix::new(&weights, seed.named("model"))),
            generates_text: setting.task == Task::Text,
            tokenizer: setting.counter.tokenizer,
            warnings,
        })))
    }

    fn counter(&mut self, target: &Target) -> Result<(Counter, Vec<Diagnostic>), Vec<Diagnostic>> {
        let Some(name) = &target.tokenizer else { return Ok((Counter::estimating(), Vec::new())) };
        let subject = format!("tokenizer `{name}`");
        let opened = self.counters.get(name, || Ok(open_tokenizer(name, self.offline)?));
        let (counter, warning) = opened.map_err(|fault| vec![fault.about(&subject)])?;
        Ok((counter, warning.iter().map(|warning| Diagnostic::warning(format!("{subject}: {warning}"))).collect()))
    }

    fn supply(&mut self, setting: &Setting, index: usize, progress: &mut dyn LoadProgress) -> Result<Supply, Fault> {
        let dataset = &setting.plan.datasets[index];
        let key = Key::new(setting.plan.seed).named("dataset").named(&dataset.name);
        let origin = match &dataset.source {
            Source::Mix { parts } => {
                let (parts, weights): (Vec<_>, Vec<_>) = parts.iter().copied().unzip();
                Origin::Mix { mix: Mix::new(&weights, key), parts }
            }
            _ => Origin::Generator { maker: self.maker(setting, index, progress)? },
        };
        let Dataset { turns, think_time, .. } = *dataset;
        Ok(Supply { name: dataset.name.as_str().into(), key, salted: is_salted(dataset), turns, think_time, origin })
    }

    fn maker(
        &mut self,
        setting: &Setting,
        index: usize,
        progress: &mut dyn LoadProgress,
    ) -> Result<Arc<dyn Generator>, Fault> {
        let Setting { plan, target, task, counter } = setting;
        let dataset = &plan.datasets[index];
        let users = || plan.datasets.iter().enumerate().filter(|(user, _)| draws_from(plan, *user, index));
        let conversations = users().any(|(_, user)| user.turns.is_some());
        let salted = is_salted(dataset);
        let shuffle = dataset.shuffle.then(|| Key::new(plan.seed).named("order"));
        let inputs = (&dataset.source, conversations, salted, shuffle, task, &target.tokenizer);
        let maker = self.makers.get(inputs, || {
            let mut deck = |reading: Reading, limits, output_tokens| -> Result<Arc<dyn Generator>, Fault> {
                let table = self.tables.get(&reading, || Table::read(&reading, progress).map(Arc::new))?;
                let terms = Terms { limits, output_tokens, salted, task: *task, shuffle, counter: counter.clone() };
                Ok(Arc::new(RowSampler::new(table, terms)?))
            };
            let exact = counter.tokenizer.is_some();
            match &dataset.source {
                Source::Synthetic(keys) => Ok(Arc::new(SyntheticMaker::new(keys, *task, counter.words.clone())?)),
                Source::Sharegpt { path, limits, output_tokens } => {
                    let output_tokens = output_tokens.or(no_output(*task));
                    deck(Reading::sharegpt(path, conversations, exact), *limits, output_tokens)
                }
                Source::File(file) => {
                    let output_tokens = file.output_tokens.or(no_output(*task));
                    deck(Reading::file(file, conversations, exact), file.limits, output_tokens)
                }
                &Source::Sonnet { ref path, input_tokens, output_tokens, prefix_tokens } => {
                    let read = || Corpus::read(path, counter, progress).map(Arc::new);
                    let (verses, words) = (self.verses.get((path, &target.tokenizer), read)?, counter.words.clone());
                    Ok(Arc::new(SonnetMaker { verses, words, input_tokens, output_tokens, prefix_tokens }))
                }
                &Source::Trace { ref path, limits, block_tokens, skip } => {
                    let trace = self.traces.get(path, || Trace::read(path, progress).map(Arc::new))?;
                    let cut = Cut { limits, block_tokens, skip, shuffle };
                    Ok(Arc::new(TraceMaker::new(trace, cut, counter.words.clone())?))
                }
                Source::Mix { .. } => unreachable!("a mix makes nothing itself"),
            }
        })?;
        if counter.tokenizer.is_some() && !self.dry {
            maker.prepare(foreseen_draws(plan, index));
        }
        Ok(maker)
    }
}

fn is_salted(dataset: &Dataset) -> bool {
    dataset.salt.unwrap_or(true)
}

/// Where no text comes back, a row needs no reply, and the length of one must not count against its limits.
fn no_output(task: Task) -> Option<Length> {
    (task != Task::Text).then_some(Length::Fixed(1.0))
}

/// `backend` comes after this layer, so its list is out of reach.
fn task(target: &Target) -> Task {
    match target.backend.as_str() {
        "openai-embeddings" => Task::Embedding,
        "rerank" => Task::Rerank,
        "openai-images" => Task::Image,
        _ => Task::Text,
    }
}

/// Whether dataset `user` is dataset `part`, or a mix that holds it.
fn draws_from(plan: &Scenario, user: usize, part: usize) -> bool {
    user == part || matches!(&plan.datasets[user].source, Source::Mix { parts } if parts.iter().any(|it| it.0 == part))
}

/// About how many requests a dataset will make, in the stages where that is known before the run.
fn foreseen_draws(plan: &Scenario, dataset: usize) -> u64 {
    let stages = plan.stages.iter().filter(|stage| draws_from(plan, stage.dataset, dataset));
    let draws = stages.filter_map(|stage| match &stage.load {
        Load::Rate { curve, .. } => survey_rate(curve, stage.duration, stage.requests).ok().map(|it| it.requests),
        _ => stage.requests,
    });
    draws.sum::<u64>().min(plan.requests.unwrap_or(u64::MAX))
}

fn open_tokenizer(name: &str, offline: bool) -> Result<(Counter, Option<String>), String> {
    let hub = Hub::from_environment();
    let (tokenizer, warning) = match hub.find(name)? {
        Found::File(path) => (Tokenizer::read(&path)?, None),
        Found::OnHub if offline => return Ok((Counter::estimating(), None)),
        Found::OnHub => hub.download(name)?,
    };
    let words = tokenizer.exact_words();
    let inexact = "too few words are one token in it, so generated prompts will not have the length asked";
    let warning = if words.is_some() { warning } else { Some(inexact.to_owned()) };
    Ok((Counter { tokenizer: Some(Arc::new(tokenizer)), words: words.unwrap_or_else(Words::common) }, warning))
}

fn census_warnings(dataset: &Dataset, census: &RowCounts) -> Vec<Diagnostic> {
    let warn =
        |text: &str| Diagnostic::warning(format!("dataset `{}`: {text}", dataset.name)).at(dataset.quote.clone());
    let mut warnings: Vec<_> = census.notes.iter().map(|note| warn(note)).collect();
    if !census.dropped.is_empty() {
        let mut warning = warn(&format!("dropped {} of {} rows", census.dropped_rows(), census.rows()));
        warning.help.extend(census.dropped.iter().map(ToString::to_string));
        if census.unmeasured > 0 {
            warning.help.push(format!("{} more are held against the limits only if they are drawn", census.unmeasured));
        }
        warnings.push(warning);
    }
    warnings
}
