//! What `bench` and `import` share: writing the stages of a generated scenario, and compiling it.

use super::exit::Error;
use crate::backend;
use crate::compile::{self, Input, Options, Suite};
use crate::plan::job::{AT_ONCE, JobStage};
use crate::syntax::writer::{Block, seconds};

/// How the requests of a stage arrive, whatever its rate.
#[derive(Clone, Copy)]
pub struct Pacing {
    pub burstiness: f64,
    pub max_concurrency: Option<u32>,
}

impl Pacing {
    pub const POISSON: Self = Self { burstiness: 1.0, max_concurrency: None };

    /// Requests that are all due at once, with a cap, become a closed loop. So, as in vLLM, waiting for a free slot does
    /// not count as latency.
    pub fn stage(self, name: &str, load: &JobStage) -> Block {
        let stage = Block::new(format!("stage {name}"));
        let arrival = match self.burstiness {
            1.0 => None,
            f64::INFINITY => Some("even".to_owned()),
            shape => Some(format!("gamma({shape})")),
        };
        let stage = match (load.rate.as_str(), self.max_concurrency) {
            (AT_ONCE, Some(users)) => stage.key("concurrency", users),
            (AT_ONCE, None) => stage.key("rate", AT_ONCE),
            (rate, cap) => stage.key("rate", rate).optional("arrival", arrival).optional("max_in_flight", cap),
        };
        stage.optional("duration", load.duration_s.map(seconds)).optional("requests", load.requests)
    }

    pub fn job_stages(self, stages: &[JobStage]) -> Vec<Block> {
        stages.iter().zip(1..).map(|(load, number)| self.stage(&format!("stage_{number}"), load)).collect()
    }
}

/// `name` stands for the file in diagnostics and results.
pub fn compile(name: &str, text: &str, options: Options) -> Result<Suite, Error> {
    let input = Input::Text { name: name.into(), text: text.into() };
    Ok(compile::compile(&[input], &Options { backends: backend::catalog(), ..options })?)
}
