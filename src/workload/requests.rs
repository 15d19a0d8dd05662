//! Finds the dataset, the row and the random keys for each request of a scenario.

use std::sync::Arc;
use std::time::Duration;

use super::expect::Expectation;
use super::generator::{DrawContext, Generator, Lengths};
use super::length;
use super::mix::Mix;
use super::prompt::{Conversation, Prompt, Step, Turn};
use super::row_counts::{RowCounts, SessionCounts};
use super::tokenizer::Tokenizer;
use crate::plan::{Key, Length};
use crate::syntax::Diagnostic;

const MAX_TURNS: u32 = 10_000;
const MAX_THINK_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// The requests of one scenario for one target. Clones are cheap and share the rows.
#[derive(Clone)]
pub struct Workload(pub(super) Arc<LoadedScenario>);

pub(super) struct LoadedScenario {
    /// In the order of the plan's datasets.
    pub datasets: Vec<LoadedDataset>,
    pub stages: Vec<StageDraws>,
    pub models: Option<Mix>,
    /// False for embeddings, rerank and images, which ask for no output tokens.
    pub generates_text: bool,
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub warnings: Vec<Diagnostic>,
}

/// How a stage, or a tenant in it, draws its requests.
pub(super) struct StageDraws {
    pub key: Key,
    pub dataset: usize,
    pub replay_speed: Option<f64>,
    /// It is a tenant's, whose `model` replaces the target's.
    pub has_own_model: bool,
}

pub(super) struct LoadedDataset {
    pub name: Arc<str>,
    pub key: Key,
    pub is_salted: bool,
    pub turns: Option<Length>,
    pub think_time: Option<Length>,
    pub expectation: Option<Arc<Expectation>>,
    pub contents: Contents,
}

pub(super) enum Contents {
    Generator(Arc<dyn Generator>),
    /// `parts` are indexes of datasets, none of them a mix.
    Mix {
        mix: Mix,
        parts: Vec<usize>,
    },
}

/// Which request to make.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    /// An index into the scenario's loads, which are its stages unless it has tenants.
    pub stage: usize,
    /// The request's number in its stage or probe.
    pub index: u64,
    /// How many requests earlier stages drew from this dataset for this tenant, since rows continue from stage to stage.
    pub earlier: u64,
    /// Fresh for each run, case, target, tenant and probe.
    pub salt: Key,
}

/// A draw, followed through any mix to the dataset that makes it.
struct ResolvedDraw<'a> {
    dataset: &'a LoadedDataset,
    generator: &'a dyn Generator,
    context: DrawContext,
}

impl Workload {
    pub fn conversation(&self, draw: Draw) -> Conversation {
        let stage = &self.0.stages[draw.stage];
        let ResolvedDraw { dataset, generator, context } = self.resolve(stage, draw);
        let mut turns = generator.generate(&context);
        if !self.0.generates_text {
            turns.first.output_tokens = 0;
        }
        let later = turns.later.into_iter().zip(0..).map(|((message, lengths), turn)| Turn {
            think_time: dataset.draw_think_time(context.request_key.named("think").indexed(turn)),
            message,
            input_tokens: lengths.input,
            output_tokens: lengths.output,
        });
        let may_repeat = generator.shares_prefixes() || context.turns > 1 || !dataset.is_salted;
        let steps = generator.steps(&context).filter(|steps| steps.len() > 1).unwrap_or_default();
        // Each stage starts at the beginning of a block of the mix, so that its models keep their shares.
        let first_position = stage.key.bits() >> 32 << 8;
        let models = self.0.models.as_ref().filter(|_| !stage.has_own_model);
        Conversation {
            dataset: dataset.name.clone(),
            model: models.map(|models| models.choose(first_position + draw.index).0),
            key: draw.salt.indexed(context.request_key.bits()),
            may_be_cached: self.0.generates_text && may_repeat,
            first: Prompt { is_checked: dataset.expectation.is_some(), ..turns.first },
            later: later.collect(),
            steps: steps.into_iter().map(|step| sped_up(step, stage.replay_speed.unwrap_or(1.0))).collect(),
        }
    }

    /// The request at one of a conversation's `steps`.
    pub fn step_prompt(&self, draw: Draw, step: usize) -> Prompt {
        let ResolvedDraw { dataset, generator, context } = self.resolve(&self.0.stages[draw.stage], draw);
        let prompt = generator.generate(&DrawContext { step, ..context }).first;
        Prompt { is_checked: dataset.expectation.is_some(), ..prompt }
    }

    /// What each reply to a draw must be.
    pub fn expectation(&self, draw: Draw) -> Option<Arc<Expectation>> {
        self.resolve(&self.0.stages[draw.stage], draw).dataset.expectation.clone()
    }

    /// Each request of a draw. A later turn's prompt holds all the turns before it, with replies as long as were asked.
    pub fn request_lengths(&self, draw: Draw) -> Vec<Lengths> {
        let resolved = self.resolve(&self.0.stages[draw.stage], draw);
        let mut lengths = self.lengths_of(&resolved);
        if resolved.generator.steps(&resolved.context).is_none() {
            let mut history = 0;
            for turn in &mut lengths {
                turn.input = turn.input.saturating_add(history);
                history = turn.input.saturating_add(turn.output);
            }
        }
        lengths
    }

    /// What each turn of a draw adds to its conversation, without the cost of making its text.
    #[cfg(test)]
    pub fn lengths(&self, draw: Draw) -> Vec<Lengths> {
        self.lengths_of(&self.resolve(&self.0.stages[draw.stage], draw))
    }

    /// The first turn of each row that has been measured, or of a sample if the dataset generates its prompts.
    /// A session gives all its requests.
    pub fn sample_lengths(&self, dataset: usize) -> impl Iterator<Item = Lengths> {
        let stage = StageDraws {
            key: self.0.datasets[dataset].key.named("sample"),
            dataset,
            replay_speed: None,
            has_own_model: false,
        };
        (0..self.generator(dataset).map_or(0, |generator| generator.sample_size())).flat_map(move |index| {
            let mut draw = self.resolve(&stage, Draw { stage: 0, index, earlier: 0, salt: Key::new(0) });
            draw.context.turns = 1;
            self.lengths_of(&draw)
        })
    }

    fn lengths_of(&self, draw: &ResolvedDraw) -> Vec<Lengths> {
        let mut lengths = draw.generator.lengths(&draw.context);
        if !self.0.generates_text {
            lengths[0].output = 0;
        }
        lengths
    }

    fn resolve(&self, stage: &StageDraws, draw: Draw) -> ResolvedDraw<'_> {
        let position = if stage.replay_speed.is_some() { draw.index } else { draw.earlier + draw.index };
        let stage_dataset = &self.0.datasets[stage.dataset];
        let (index, position) = match &stage_dataset.contents {
            Contents::Generator(_) => (stage.dataset, position),
            Contents::Mix { mix, parts } => {
                let (part, position_in_part) = mix.choose(position);
                (parts[part], position_in_part)
            }
        };
        let dataset = &self.0.datasets[index];
        let request_key = stage.key.indexed(draw.index);
        let turns = dataset.turns.filter(|_| self.0.generates_text);
        let context = DrawContext {
            request_key,
            dataset_key: dataset.key,
            salt: dataset.is_salted.then_some(draw.salt),
            position,
            sequence_key: stage_dataset.key.indexed(dataset.key.bits()),
            replay_stage: stage.replay_speed.map(|_| draw.stage),
            step: 0,
            turns: turns.map_or(1, |turns| length::draw_count(turns, request_key.named("turns"), MAX_TURNS)),
        };
        ResolvedDraw { dataset, generator: self.generator(index).expect("a part is never a mix").as_ref(), context }
    }

    fn generator(&self, dataset: usize) -> Option<&Arc<dyn Generator>> {
        match &self.0.datasets[dataset].contents {
            Contents::Generator(generator) => Some(generator),
            Contents::Mix { .. } => None,
        }
    }

    /// For a `replay` stage: when each request is due at speed 1, from zero and in order. Request N is `Draw::index` N.
    pub fn trace_times(&self, stage: usize) -> Box<dyn Iterator<Item = Duration> + Send> {
        let generator = self.generator(self.0.stages[stage].dataset).cloned();
        Box::new((0..).map_while(move |index| generator.as_ref()?.replay_time(index)))
    }

    /// What the user should know before the run, such as dropped rows.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.0.warnings.clone()
    }

    /// `None` for a dataset that reads no file.
    pub fn row_counts(&self, dataset: usize) -> Option<RowCounts> {
        self.generator(dataset)?.row_counts()
    }

    pub fn session_counts(&self, dataset: usize) -> Option<SessionCounts> {
        self.generator(dataset)?.session_counts()
    }

    /// A hash of the parsed rows of the dataset's file. It ignores the file's name, compression, encoding and line
    /// endings. `None` for a dataset that reads no file.
    pub fn content_digest(&self, dataset: usize) -> Option<u64> {
        self.generator(dataset)?.content_digest()
    }

    /// A warning if drawing this many requests from the dataset sends some row again unchanged.
    pub fn reuse_warning(&self, dataset: usize, drawn: u64) -> Option<String> {
        let Contents::Mix { mix, parts } = &self.0.datasets[dataset].contents else {
            let LoadedDataset { name, is_salted, .. } = &self.0.datasets[dataset];
            let rows = self.generator(dataset).filter(|_| !is_salted)?.rows_if_repeated(drawn)?;
            let plural = if rows == 1 { "" } else { "s" };
            return Some(format!(
                "dataset `{name}` has {rows} usable row{plural} for {drawn} requests: rows are reused, and repeats \
                 can hit the server's cache; remove `salt = false` to prevent that"
            ));
        };
        let warnings = parts.iter().zip(mix.counts(drawn)).filter_map(|(part, drawn)| self.reuse_warning(*part, drawn));
        warnings.reduce(|all, next| all + "; " + &next)
    }

    pub fn tokenizer(&self) -> Option<Arc<Tokenizer>> {
        self.0.tokenizer.clone()
    }
}

fn sped_up(step: Step, speed: f64) -> Step {
    let shortened =
        |wait: Duration| Duration::from_secs_f64((wait.as_secs_f64() / speed).min(MAX_THINK_TIME.as_secs_f64()));
    Step { think_time: shortened(step.think_time), not_before: shortened(step.not_before), ..step }
}

impl LoadedDataset {
    fn draw_think_time(&self, key: Key) -> Duration {
        let seconds = self.think_time.map_or(0.0, |milliseconds| length::draw(milliseconds, key) / 1000.0);
        Duration::from_secs_f64(seconds.max(0.0).min(MAX_THINK_TIME.as_secs_f64()))
    }
}
