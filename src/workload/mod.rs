//! Datasets to prompts. Once loaded, any request is a pure function of its place in the plan.

mod prompt;

use std::sync::Arc;
use std::time::Duration;

pub use prompt::*;

use crate::plan::{Key, Scenario, Target};
use crate::syntax::Diagnostic;

/// Reads datasets and tokenizers, each once however many cases use it.
#[derive(Default)]
pub struct Loader {}

/// Told how far the reading of a large file has come.
pub trait LoadProgress {
    fn advance(&mut self, file: &str, done_bytes: u64, total_bytes: u64);
}

impl Loader {
    /// Reads and checks all that `plan` needs to run against `target`. It blocks, and must not run on a runtime.
    pub fn load(
        &mut self,
        plan: &Scenario,
        target: &Target,
        progress: &mut dyn LoadProgress,
    ) -> Result<Workload, Vec<Diagnostic>> {
        todo!()
    }
}

/// The requests of one scenario for one target. Clones are cheap and share the rows.
#[derive(Clone)]
pub struct Workload {}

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

impl Workload {
    pub fn conversation(&self, draw: Draw) -> Conversation {
        todo!()
    }

    /// For a `replay` stage: when each request is due at speed 1, from zero and in order. Request N is `Draw::index` N.
    pub fn trace_times(&self, stage: usize) -> Box<dyn Iterator<Item = Duration> + Send> {
        todo!()
    }

    /// What the user should know before the run, such as dropped rows.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        todo!()
    }

    /// Says so if drawing this many requests from the scenario's dataset with this index used rows again.
    pub fn reuse_warning(&self, dataset: usize, drawn: u64) -> Option<String> {
        todo!()
    }

    pub fn tokenizer(&self) -> Option<Arc<Tokenizer>> {
        todo!()
    }
}

pub struct Tokenizer {}

impl Tokenizer {
    /// Without special tokens.
    pub fn count(&self, text: &str) -> u32 {
        todo!()
    }
}

/// The token count of a text when there is no tokenizer.
pub fn estimate_tokens(text: &str) -> u32 {
    todo!()
}
