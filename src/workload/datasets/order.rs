//! The order in which a dataset with timestamps gives its entries: by time in a replay, and shuffled otherwise.

use rand::seq::SliceRandom;

use crate::plan::Key;
use crate::workload::generator::DrawContext;

pub struct Order {
    /// Indexes of the usable entries.
    pub by_time: Vec<u32>,
    shuffled: Vec<u32>,
}

impl Order {
    /// `by_time` must not be empty.
    pub fn new(by_time: Vec<u32>, shuffle: Option<Key>) -> Self {
        let mut shuffled = by_time.clone();
        if let Some(key) = shuffle {
            shuffled.shuffle(&mut key.generator());
        }
        Self { by_time, shuffled }
    }

    pub fn len(&self) -> u64 {
        self.by_time.len() as u64
    }

    /// The entry for a draw, and a key for the pass over the entries that it belongs to.
    pub fn entry(&self, context: &DrawContext) -> (usize, Key) {
        let (order, sequence_key) = match context.replay_stage {
            // Each replay starts from the beginning, so it is a pass of its own.
            Some(stage) => (&self.by_time, context.sequence_key.named("replay").indexed(stage as u64)),
            None => (&self.shuffled, context.sequence_key),
        };
        let (pass, place) = (context.position / self.len(), context.position % self.len());
        (order[place as usize] as usize, sequence_key.indexed(pass))
    }
}
