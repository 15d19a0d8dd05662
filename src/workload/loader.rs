//! Loads the datasets and the tokenizer that a scenario needs. Each file is read once, however many cases use it.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use super::datasets::recorded::{Log, RecordedGenerator};
use super::datasets::rows::{RowSampler, RowTable, SamplerSettings, TableSpec};
use super::datasets::sessions::{SessionGenerator, SessionSet};
use super::datasets::sonnet::{Corpus, SonnetGenerator};
use super::datasets::synthetic::SyntheticGenerator;
use super::datasets::trace::{Trace, TraceGenerator, TraceSettings};
use super::error::LoadError;
use super::expect::{Expectation, ToolCheck};
use super::generator::Generator;
use super::mix::Mix;
use super::progress::LoadProgress;
use super::requests::{Contents, LoadedDataset, LoadedScenario, StageDraws, Workload};
use super::row_counts::RowCounts;
use super::tokenizer::{OpenedTokenizer, TokenCounter, open_tokenizer};
use crate::plan::{BackendTraits, Dataset, Expect, Key, Load, Scenario, Source, Stage, Target, Task, survey_rate};
use crate::syntax::Diagnostic;

#[derive(Default)]
pub struct Loader {
    is_offline: bool,
    /// Nothing will be sent, so rows need not be tokenized in advance.
    is_preview: bool,
    tokenizers: Cache<OpenedTokenizer>,
    tables: Cache<Arc<RowTable>>,
    corpora: Cache<Arc<Corpus>>,
    traces: Cache<Arc<Trace>>,
    logs: Cache<Arc<Log>>,
    session_sets: Cache<Arc<SessionSet>>,
    generators: Cache<Arc<dyn Generator>>,
    expectations: Cache<Arc<Expectation>>,
}

/// Results, keyed by all that they depend on. Failures are kept too, so that a bad file is read only once.
struct Cache<T>(HashMap<String, Result<T, LoadError>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone> Cache<T> {
    fn get(&mut self, inputs: impl Debug, make: impl FnOnce() -> Result<T, LoadError>) -> Result<T, LoadError> {
        self.0.entry(format!("{inputs:?}")).or_insert_with(make).clone()
    }
}

/// What the datasets of one case have in common.
struct CaseContext<'a> {
    plan: &'a Scenario,
    target: &'a Target,
    backend: BackendTraits,
    counter: TokenCounter,
}

impl Loader {
    /// A loader that uses no network. If a hub tokenizer is not in the cache, it estimates lengths.
    pub fn offline() -> Self {
        Self { is_offline: true, ..Self::for_preview() }
    }

    /// A quicker loader, for a plan that will be shown and not run.
    pub fn for_preview() -> Self {
        Self { is_preview: true, ..Self::default() }
    }

    /// Reads and checks all that `plan` needs to run against `target`. It blocks, and must not run on a runtime.
    pub fn load(
        &mut self,
        plan: &Scenario,
        target: &Target,
        backend: BackendTraits,
        progress: &mut dyn LoadProgress,
    ) -> Result<Workload, Vec<Diagnostic>> {
        let (mut warnings, mut errors, mut datasets) = (Vec::new(), Vec::new(), Vec::new());
        let counter = self.token_counter(target, &mut warnings)?;
        let case = CaseContext { plan, target, backend, counter };
        for (index, dataset) in plan.datasets.iter().enumerate() {
            match self.dataset(&case, index, progress) {
                Ok(loaded) => {
                    if let Contents::Generator(generator) = &loaded.contents {
                        let rows = generator.row_counts().unwrap_or_default();
                        warnings.extend(dropped_rows_warning(dataset, &rows));
                        warnings.extend(incomplete_rows_warning(dataset, &rows));
                    }
                    datasets.push(loaded);
                }
                Err(error) => {
                    let subject = format!("dataset `{}`", dataset.name);
                    errors.push(error.into_diagnostic(&subject).at(dataset.quote.clone()));
                }
            }
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        let seed = Key::new(plan.seed);
        let stages = plan.loads().map(|stage| StageDraws {
            key: stage.key(plan.seed).named("request"),
            has_own_model: stage.tenant.as_ref().is_some_and(|tenant| tenant.model.is_some()),
            dataset: stage.dataset,
            replay_speed: if let Load::Replay { speed } = stage.load { Some(speed) } else { None },
        });
        let model_weights: Vec<_> = target.models.values().copied().collect();
        Ok(Workload(Arc::new(LoadedScenario {
            datasets,
            stages: stages.collect(),
            models: (!model_weights.is_empty()).then(|| Mix::new(&model_weights, seed.named("model"))),
            generates_text: backend.task == Task::Text,
            tokenizer: case.counter.tokenizer,
            warnings,
        })))
    }

    fn token_counter(
        &mut self,
        target: &Target,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<TokenCounter, Vec<Diagnostic>> {
        let Some(name) = &target.tokenizer else { return Ok(TokenCounter::estimating()) };
        let subject = format!("tokenizer `{name}`");
        let opened = self.tokenizers.get(name, || Ok(open_tokenizer(name, self.is_offline)?));
        let opened = opened.map_err(|error| vec![error.into_diagnostic(&subject)])?;
        warnings.extend(opened.warnings.iter().map(|warning| Diagnostic::warning(format!("{subject}: {warning}"))));
        Ok(opened.counter)
    }

    fn dataset(
        &mut self,
        case: &CaseContext,
        index: usize,
        progress: &mut dyn LoadProgress,
    ) -> Result<LoadedDataset, LoadError> {
        let dataset = &case.plan.datasets[index];
        let key = Key::new(case.plan.seed).named("dataset").named(&dataset.name);
        let contents = if let Source::Mix { parts } = &dataset.source {
            let (parts, weights): (Vec<_>, Vec<_>) = parts.iter().copied().unzip();
            Contents::Mix { mix: Mix::new(&weights, key), parts }
        } else {
            let generator = self.generator(case, dataset, progress)?;
            let mut stages = case.plan.loads().filter(|stage| stage.dataset == index);
            if stages.any(|stage| matches!(stage.load, Load::Replay { .. })) && generator.replay_time(0).is_none() {
                let message = "it has no `timestamp` for `replay` to follow; send it at a `rate` or `concurrency`";
                return Err(message.to_owned().into());
            }
            if dataset.expect == Some(Expect::ToolCall) {
                check_tools(case, index, generator.as_ref())?;
            }
            if case.counter.tokenizer.is_some() && !self.is_preview {
                generator.prepare(expected_draws(case.plan, index));
            }
            Contents::Generator(generator)
        };
        let Dataset { turns, think_time, .. } = *dataset;
        let name = dataset.name.as_str().into();
        let load = |expect| self.expectations.get(expect, || Ok(Arc::new(Expectation::load(expect)?)));
        let expectation = dataset.expect.as_ref().map(load).transpose()?;
        Ok(LoadedDataset { name, key, is_salted: is_salted(dataset), turns, think_time, expectation, contents })
    }

    fn generator(
        &mut self,
        case: &CaseContext,
        dataset: &Dataset,
        progress: &mut dyn LoadProgress,
    ) -> Result<Arc<dyn Generator>, LoadError> {
        let CaseContext { plan, target, backend, ref counter } = *case;
        let task = backend.task;
        let (has_turns, is_salted) = (dataset.turns.is_some(), is_salted(dataset));
        let shuffle = dataset.shuffle.then(|| Key::new(plan.seed).named("order"));
        let inputs = (&dataset.source, has_turns, is_salted, shuffle, backend, &target.tokenizer);
        self.generators.get(inputs, || {
            let mut sampler = |spec: TableSpec, limits, output_tokens| -> Result<Arc<dyn Generator>, LoadError> {
                let table = self.tables.get(&spec, || RowTable::read(&spec, progress).map(Arc::new))?;
                let counter = counter.clone();
                let settings = SamplerSettings { limits, output_tokens, is_salted, task, shuffle, counter };
                Ok(Arc::new(RowSampler::new(table, settings)?))
            };
            let (has_tokenizer, words) = (counter.tokenizer.is_some(), counter.words.clone());
            match &dataset.source {
                Source::Synthetic(keys) => Ok(Arc::new(SyntheticGenerator::new(keys, task, words)?)),
                Source::Sharegpt { path, limits, output_tokens } => {
                    sampler(TableSpec::sharegpt(path, backend, has_turns, has_tokenizer), *limits, *output_tokens)
                }
                Source::File(file) => {
                    sampler(TableSpec::file(file, backend, has_turns, has_tokenizer), file.limits, file.output_tokens)
                }
                &Source::Sonnet { ref path, input_tokens, output_tokens, prefix_tokens } => {
                    let read = || Corpus::read(path, counter, progress).map(Arc::new);
                    let corpus = self.corpora.get((path, &target.tokenizer), read)?;
                    Ok(Arc::new(SonnetGenerator { corpus, words, input_tokens, output_tokens, prefix_tokens }))
                }
                &Source::Trace { ref path, limits, block_tokens, skip, time_unit } => {
                    let read = || Trace::read(path, time_unit, progress).map(Arc::new);
                    let trace = self.traces.get((path, time_unit), read)?;
                    let settings = TraceSettings { limits, block_tokens, skip, shuffle, task };
                    Ok(Arc::new(TraceGenerator::new(trace, settings, words)?))
                }
                Source::Recorded(source) => {
                    let read = || Log::read(source, backend, is_salted, progress).map(Arc::new);
                    let log = self.logs.get((source, backend, is_salted), read)?;
                    Ok(Arc::new(RecordedGenerator::new(log, shuffle, words)))
                }
                Source::Sessions(_) if task != Task::Text => {
                    Err(format!("sessions need a backend that generates text, and `{}` does not", backend.name).into())
                }
                Source::Sessions(source) => {
                    let read = || SessionSet::read(source, progress).map(Arc::new);
                    Ok(Arc::new(SessionGenerator::new(self.session_sets.get(source, read)?, shuffle, words)))
                }
                Source::Mix { .. } => unreachable!("a mix has no generator of its own"),
            }
        })
    }
}

fn is_salted(dataset: &Dataset) -> bool {
    dataset.salt.unwrap_or(true)
}

/// The tools in a target's or a tenant's `body` replace those of the rows.
fn check_tools(case: &CaseContext, dataset: usize, generator: &dyn Generator) -> Result<(), String> {
    let (mut check, mut uses_rows) = (ToolCheck::default(), false);
    for load in loads_drawing_from(case.plan, dataset) {
        let body = load.tenant.as_ref().map_or(case.target.clone(), |tenant| tenant.applied_to(case.target)).body;
        match ToolCheck::tools_in(&body) {
            None if generator.tools().is_some() => uses_rows = true,
            tools => check.check(tools).map_err(|cause| format!("the target's `body` {cause}"))?,
        }
    }
    let mut rows = generator.tools().filter(|_| uses_rows).into_iter().flatten();
    rows.try_for_each(|(place, tools)| check.check(tools.as_ref()).map_err(|cause| format!("{place} {cause}")))
}

fn loads_drawing_from(plan: &Scenario, dataset: usize) -> impl Iterator<Item = &Stage> {
    plan.loads().filter(move |load| match &plan.datasets[load.dataset].source {
        Source::Mix { parts } => parts.iter().any(|(part, _)| *part == dataset),
        _ => load.dataset == dataset,
    })
}

/// An estimate of how many requests a dataset will make, in the stages where that is known before the run.
fn expected_draws(plan: &Scenario, dataset: usize) -> u64 {
    let draws = loads_drawing_from(plan, dataset).filter_map(|stage| match &stage.load {
        Load::Rate { curve, .. } => Some(survey_rate(curve, stage.duration, stage.requests).ok()?.requests),
        _ => stage.requests,
    });
    draws.sum::<u64>().min(plan.requests.unwrap_or(u64::MAX))
}

fn dropped_rows_warning(dataset: &Dataset, counts: &RowCounts) -> Option<Diagnostic> {
    if counts.dropped.is_empty() {
        return None;
    }
    let message = format!("dataset `{}`: dropped {} of {} rows", dataset.name, counts.dropped_rows(), counts.rows());
    let mut warning = Diagnostic::warning(message).at(dataset.quote.clone());
    warning.help.extend(counts.dropped.iter().map(ToString::to_string));
    if counts.unmeasured > 0 {
        warning.help.push(format!("{} more are checked against the limits only if they are drawn", counts.unmeasured));
    }
    Some(warning)
}

fn incomplete_rows_warning(dataset: &Dataset, counts: &RowCounts) -> Option<Diagnostic> {
    let message = format!("dataset `{}`: a part of some rows is not sent", dataset.name);
    let mut warning = Diagnostic::warning(message).at(dataset.quote.clone());
    warning.help.extend(counts.incomplete.iter().map(ToString::to_string));
    (!counts.incomplete.is_empty()).then_some(warning)
}
