//! The loads that `init --url` measures. The library sends the same ones, so that its limits are of what it sends.

use std::fmt::{self, Display};

use crate::report::figure::{counted, rate};
use crate::syntax::writer::Block;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lengths {
    pub input_tokens: u32,
    pub output_tokens: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    Users(u32),
    /// Requests a second.
    Rate(f64),
}

/// One stage of one load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub load: Load,
    pub lengths: Lengths,
    pub seconds: f64,
    pub most_requests: u64,
}

impl Step {
    /// `level` and `duration` are expressions.
    pub fn stage(&self, level: impl Display, duration: impl Display) -> Block {
        /// Fewer random arrivals than this might be none, or all at once.
        const FEWEST_RANDOM: f64 = 20.0;
        let stage = Block::new("stage load");
        let stage = match self.load {
            Load::Users(_) => stage.key("concurrency", level),
            Load::Rate(rate) => {
                stage.key("rate", level).optional("arrival", (rate * self.seconds < FEWEST_RANDOM).then_some("even"))
            }
        };
        stage.key("duration", duration)
    }
}

impl Load {
    pub fn level(self) -> f64 {
        match self {
            Self::Users(users) => users.into(),
            Self::Rate(rate) => rate,
        }
    }

    /// Random arrivals follow from it, so the measurement and the library must agree on it.
    pub fn scenario_name(self) -> &'static str {
        match self {
            Self::Users(1) => "one user",
            Self::Users(_) => "busy",
            Self::Rate(_) => "steady",
        }
    }
}

impl Display for Load {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&match *self {
            Self::Users(users) => counted(users.into(), "user"),
            Self::Rate(per_second) => rate(per_second),
        })
    }
}
