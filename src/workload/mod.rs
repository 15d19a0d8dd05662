//! Datasets to prompts. Once loaded, any request is a pure function of its place in the plan.

mod datasets;
mod formats;
mod generator;
mod image;
mod length;
mod limits;
mod loader;
mod mix;
mod prompt;
mod row_counts;
#[cfg(test)]
mod tests;
mod tokenizer;
mod words;

use std::sync::Arc;
use std::time::Duration;

pub use generator::Lengths;
pub use loader::{LoadProgress, Loader};
pub use prompt::*;
pub use row_counts::RowCounts;
pub use tokenizer::{Tokenizer, estimate_tokens};

use crate::plan::{Key, Length};
use crate::syntax::Diagnostic;
use generator::{DrawContext, Generator};
use mix::Mix;

const MOST_TURNS: u32 = 10_000;
const LONGEST_THINK_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// The requests of one scenario for one target. Clones are cheap and share the rows.
#[derive(Clone)]
pub struct Workload(Arc<Loaded>);

struct Loaded {
    /// As in the plan.
    datasets: Vec<Supply>,
    stages: Vec<StageDraws>,
    models: Option<Mix>,
    /// False for embeddings, rerank and images, where no output tokens are asked for.
    generates_text: bool,
    tokenizer: Option<Arc<Tokenizer>>,
    warnings: Vec<Diagnostic>,
}

struct StageDraws {
    key: Key,
    dataset: usize,
    replay: bool,
}

struct Supply {
    name: Arc<str>,
    key: Key,
    salted: bool,
    turns: Option<Length>,
    think_time: Option<Length>,
    origin: Origin,
}

enum Origin {
    Generator { maker: Arc<dyn Generator> },
    Mix { mix: Mix, parts: Vec<usize> },
}

/// Which request to make.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    /// An index into the scenario's stages.
    pub stage: usize,
    /// The request's number in its stage or probe.
    pub index: u64,
    /// How many requests earlier stages drew from this stage's dataset, since rows continue from stage to stage.
    pub earlier: u64,
    /// Fresh for each run, case, target and probe.
    pub salt: Key,
}

/// A draw, traced through any mix to the dataset that makes it.
struct Order<'a> {
    dataset: usize,
    maker: &'a dyn Generator,
    ticket: DrawContext,
    think_time: Option<Length>,
}

impl Workload {
    pub fn conversation(&self, draw: Draw) -> Conversation {
        let order = self.order(draw);
        let mut script = order.maker.script(&order.ticket);
        if !self.0.generates_text {
            script.first.output_tokens = 0;
        }
        let later = script.later.into_iter().zip(0..).map(|((text, lengths), turn)| {
            let key = order.ticket.own.named("think").indexed(turn);
            let seconds = order.think_time.map_or(0.0, |time| length::draw(time, key) / 1000.0);
            let think_time = Duration::from_secs_f64(seconds.max(0.0).min(LONGEST_THINK_TIME.as_secs_f64()));
            Turn { think_time, text, input_tokens: lengths.input, output_tokens: lengths.output }
        });
        // Each stage starts in a block of its own, so that its models keep their shares.
        let position = (self.0.stages[draw.stage].key.bits() >> 32 << 8) + draw.index;
        Conversation {
            dataset: self.0.datasets[order.dataset].name.clone(),
            model: self.0.models.as_ref().map(|models| models.choose(position).0),
            first: script.first,
            later: later.collect(),
        }
    }

    /// What each turn of a draw adds to its conversation, without the cost of making its text.
    pub fn lengths(&self, draw: Draw) -> Vec<Lengths> {
        self.measure(&self.order(draw))
    }

    /// The first turns of a dataset: of each row that has been measured, or a sample if it generates its prompts.
    pub fn population(&self, dataset: usize) -> impl Iterator<Item = Lengths> {
        let stage = StageDraws { key: self.0.datasets[dataset].key.named("sample"), dataset, replay: false };
        (0..self.maker(dataset).map_or(0, |maker| maker.population())).map(move |index| {
            let mut order = self.order_in(&stage, Draw { stage: 0, index, earlier: 0, salt: Key::new(0) });
            order.ticket.turns = 1;
            self.measure(&order)[0]
        })
    }

    fn measure(&self, order: &Order) -> Vec<Lengths> {
        let mut lengths = order.maker.lengths(&order.ticket);
        if !self.0.generates_text {
            lengths[0].output = 0;
        }
        lengths
    }

    fn order(&self, draw: Draw) -> Order<'_> {
        self.order_in(&self.0.stages[draw.stage], draw)
    }

    fn order_in(&self, stage: &StageDraws, draw: Draw) -> Order<'_> {
        let position = if stage.replay { draw.index } else { draw.earlier + draw.index };
        let outer = &self.0.datasets[stage.dataset];
        let (dataset, position) = match &outer.origin {
            Origin::Generator { .. } => (stage.dataset, position),
            Origin::Mix { mix, parts } => {
                let (part, position) = mix.choose(position);
                (parts[part], position)
            }
        };
        let supply = &self.0.datasets[dataset];
        let Origin::Generator { maker } = &supply.origin else { unreachable!("a part is never a mix") };
        let own = stage.key.indexed(draw.index);
        let turns = supply.turns.or(outer.turns).filter(|_| self.0.generates_text);
        let ticket = DrawContext {
            own,
            shared: supply.key,
            salt: supply.salted.then_some(draw.salt),
            position,
            route: outer.key.indexed(supply.key.bits()),
            replay: stage.replay.then_some(draw.stage),
            turns: turns.map_or(1, |turns| length::draw_count(turns, own.named("turns"), MOST_TURNS)),
        };
        Order { dataset, maker: maker.as_ref(), ticket, think_time: supply.think_time.or(outer.think_time) }
    }

    fn maker(&self, dataset: usize) -> Option<&Arc<dyn Generator>> {
        match &self.0.datasets[dataset].origin {
            Origin::Generator { maker, .. } => Some(maker),
            Origin::Mix { .. } => None,
        }
    }

    /// For a `replay` stage: when each request is due at speed 1, from zero and in order. Request N is `Draw::index` N.
    pub fn trace_times(&self, stage: usize) -> Box<dyn Iterator<Item = Duration> + Send> {
        let maker = self.maker(self.0.stages[stage].dataset).cloned();
        Box::new((0..).map_while(move |index| maker.as_ref()?.due(index)))
    }

    /// What the user should know before the run, such as dropped rows.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.0.warnings.clone()
    }

    /// What became of the rows of the scenario's dataset with this index, if it reads a file.
    pub fn census(&self, dataset: usize) -> Option<RowCounts> {
        self.maker(dataset)?.census()
    }

    /// A hash of the parsed rows of the dataset's file. It ignores the file's name, compression, encoding and line
    /// endings. `None` for a dataset that reads no file.
    #[allow(dead_code)]
    pub fn content_digest(&self, dataset: usize) -> Option<u64> {
        self.maker(dataset)?.content_digest()
    }

    /// A warning if drawing this many requests from the dataset sends some row again unchanged.
    pub fn reuse_warning(&self, dataset: usize, drawn: u64) -> Option<String> {
        let outer = &self.0.datasets[dataset];
        let draws = match &outer.origin {
            Origin::Generator { .. } => vec![(dataset, drawn)],
            Origin::Mix { mix, parts } => parts.iter().copied().zip(mix.counts(drawn)).collect(),
        };
        let reuses = draws.into_iter().filter_map(|(dataset, drawn)| {
            let supply = &self.0.datasets[dataset];
            let rows = self.maker(dataset).filter(|_| !supply.salted)?.exhausted_by(drawn)?;
            let effect = "and repeats can hit the server's cache; remove `salt = false` to prevent that";
            let (name, plural) = (&supply.name, if rows == 1 { "" } else { "s" });
            Some(format!(
                "dataset `{name}` has {rows} usable row{plural} for {drawn} requests: rows are reused, {effect}"
            ))
        });
        reuses.reduce(|all, next| all + "; " + &next)
    }

    pub fn tokenizer(&self) -> Option<Arc<Tokenizer>> {
        self.0.tokenizer.clone()
    }
}
