//! The metrics of a scenario's requests by model, dataset or turn. Each target has groups of its own.

use std::collections::{BTreeMap, BTreeSet};

use super::result::Group;
use crate::measure::{Elapsed, Moment, Record, Tally};

/// The first pass finds the groups, and the second tallies them only if there are several.
#[derive(Default)]
pub struct Grouping<K> {
    keys: BTreeSet<K>,
    /// By the key and the target's number.
    tallies: BTreeMap<(K, usize), Tally>,
}

impl<K: Ord + Clone> Grouping<K> {
    pub fn add(&mut self, key: &K) {
        self.keys.insert(key.clone());
    }

    pub fn observe(&mut self, key: &K, target: usize, record: &Record, stage_end: Moment) {
        if self.keys.len() > 1 {
            self.tallies.entry((key.clone(), target)).or_default().observe(record, stage_end);
        }
    }

    /// `targets` gives each one's name, if there are several, and the time that its rates are over.
    pub fn groups(&self, targets: &[(Option<&str>, Elapsed)], name: impl Fn(&K) -> String) -> Vec<Group> {
        let group = |((key, target), tally): (&(K, usize), &Tally)| {
            let (target, elapsed) = targets[*target];
            Group { name: name(key), target: target.map(String::from), metrics: tally.metrics(elapsed) }
        };
        self.tallies.iter().map(group).collect()
    }
}
