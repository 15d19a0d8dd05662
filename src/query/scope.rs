//! The seam between rules and data: what a rule asks of a run, and what any source of figures answers.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use crate::measure::{Moment, Record};
use crate::plan::{Measure, Scenario, Selector};

/// Where figures come from: the records of a run, or a file that holds only a summary.
pub trait Source {
    /// An answer to each question, in order.
    fn answer(&self, questions: &[Question], lag: Lag) -> io::Result<Vec<Answer>>;

    /// Whether its answers so far rest on any output that was read late.
    fn was_read_late(&self) -> bool {
        false
    }
}

/// Whether benchrun's own delay counts in a request's timings. A source that does not know it ignores this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lag {
    Counted,
    Removed,
    /// Events that are read late come in a bunch. This spreads them as far apart as they could have been.
    Unbunched,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Question<'a> {
    pub scope: Scope,
    /// Never a `Recovery`, which is worked out from windows.
    pub measure: &'a Measure,
    /// Asks for a figure in each window of this length.
    pub window: Option<Duration>,
}

/// The requests that a figure is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    pub baseline: bool,
    pub target: String,
    /// `None` is all stages but warm-ups and searches.
    pub stage: Option<String>,
    pub probe: Option<u32>,
    pub model: Option<String>,
    pub dataset: Option<String>,
    pub turn: Option<u32>,
}

impl Scope {
    pub fn new(target: &str, stage: Option<&str>) -> Self {
        Self { target: target.to_owned(), stage: stage.map(str::to_owned), ..Self::default() }
    }

    pub fn narrowed(&self, selector: &Selector) -> Self {
        let pick = |written: &Option<String>, ours: &Option<String>| written.as_ref().or(ours.as_ref()).cloned();
        let mut scope = Self {
            baseline: self.baseline || selector.baseline,
            target: selector.target.as_ref().unwrap_or(&self.target).clone(),
            stage: pick(&selector.stage, &self.stage),
            probe: None,
            model: pick(&selector.model, &self.model),
            dataset: pick(&selector.dataset, &self.dataset),
            turn: selector.turn.or(self.turn),
        };
        if (scope.baseline, &scope.target, &scope.stage) == (self.baseline, &self.target, &self.stage) {
            scope.probe = self.probe;
        }
        scope
    }

    pub fn has_stage(&self, plan: &Scenario, stage: &str) -> bool {
        match &self.stage {
            Some(ours) => ours == stage,
            None => plan.stage(stage).is_some_and(super::is_measured),
        }
    }

    /// Whether it takes a record of one of its stages, on its target.
    pub fn takes(&self, plan: &Scenario, record: &Record) -> bool {
        let is_stages_mix = |name: &str| {
            let dataset = plan.stage(&record.stage).and_then(|stage| plan.datasets.get(stage.dataset));
            dataset.is_some_and(|dataset| dataset.name == name)
        };
        self.turn.is_none_or(|turn| turn == record.turn)
            && self.model.as_deref().is_none_or(|model| record.model.as_deref() == Some(model))
            && self.dataset.as_deref().is_none_or(|name| name == &*record.dataset || is_stages_mix(name))
    }

    /// Figures of different runs, targets or stages have no request and no moment in common.
    pub fn is_independent_of(&self, other: &Self) -> bool {
        let other_stage = self.stage.is_some() && other.stage.is_some() && self.stage != other.stage;
        self.baseline != other.baseline || self.target != other.target || other_stage
    }
}

pub enum Answer {
    Whole(Reading),
    Windows(Vec<StageWindows>),
}

pub type Reading = Result<Estimate, Gap>;

/// Why there is no figure.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    /// It was not measured, which fails an assertion.
    Absent(String),
    /// The source cannot be used for it, which is an error.
    Unusable(String),
    /// It may be missing: a first night's baseline, or a window in which nothing was due.
    Excused(String),
}

impl Gap {
    pub fn reason(&self) -> &str {
        let (Self::Absent(reason) | Self::Unusable(reason) | Self::Excused(reason)) = self;
        reason
    }
}

#[derive(Clone)]
pub struct Estimate {
    pub value: f64,
    /// The least that the measured value can be, where `value` was rounded up.
    pub least: f64,
    /// The most that it can be, where the run shows only that it is no less than `value`.
    pub open_to: Option<f64>,
    /// How many requests it rests on.
    pub count: Option<u64>,
    pub noise: Option<Noise>,
    pub warning: Option<String>,
}

/// One-sided bounds on the true value, given a confidence and how many times longer the run is supposed to be.
/// An upper bound that the data cannot give is infinite.
pub type Noise = Rc<dyn Fn(f64, f64) -> (f64, f64)>;

impl Estimate {
    pub fn exact(value: f64, count: Option<u64>) -> Self {
        Self { value, least: value, open_to: None, count, noise: None, warning: None }
    }
}

pub struct StageWindows {
    pub stage: String,
    pub tiling: Tiling,
    pub windows: Vec<Window>,
}

/// Small, because one is kept for each window of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    Idle,
    /// A request waited through all of it, and the server gave no output.
    Stalled,
    Absent,
    Measured {
        value: f64,
        least: f64,
        count: u32,
    },
}

/// A stage cut into windows from its start. A tail shorter than a window joins the one before.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub start: Moment,
    pub end: Moment,
    pub window: Duration,
}

impl Tiling {
    fn micros(&self) -> u64 {
        u64::try_from(self.window.as_micros()).unwrap_or(u64::MAX).max(1)
    }

    pub fn count(&self) -> usize {
        ((self.end - self.start).as_micros() as u64 / self.micros()).max(1) as usize
    }

    /// A moment outside the stage gets the nearest window.
    pub fn index(&self, moment: Moment) -> usize {
        (((moment - self.start).as_micros() as u64 / self.micros()) as usize).min(self.count() - 1)
    }

    pub fn bounds(&self, index: usize) -> (Moment, Moment) {
        let edge = |index: usize| Moment::from_micros(self.start.micros() + self.micros() * index as u64);
        (edge(index), if index + 1 >= self.count() { self.end } else { edge(index + 1) })
    }
}
