//! The prefixes of the prompts that a server has answered, which is what its cache could hold.

use std::collections::HashMap;
use std::ops::Range;

use crate::measure::Moment;

/// When the newer generation is this large, the older is forgotten. It holds some 50,000 prompts of 1,000 tokens.
const GENERATION_BYTES: usize = if cfg!(test) { 1 << 10 } else { 16 << 20 };

#[derive(Default)]
pub struct PrefixIndex {
    newer: Generation,
    older: Generation,
}

/// A tree of prefixes. Only the first of a prompt's new prefixes gets an entry; the rest follow it in `hashes`.
#[derive(Default)]
struct Generation {
    branches: HashMap<u64, Branch>,
    hashes: Vec<u32>,
}

struct Branch {
    answered: Moment,
    rest: Range<usize>,
}

impl PrefixIndex {
    /// Adds an answered prompt, and returns how many of its prefixes had been answered before it was sent.
    pub fn add(&mut self, prefixes: &[u64], sent: Moment, answered: Moment) -> usize {
        let (known, in_time) = self.newer.find(prefixes, sent);
        let in_time = in_time.max(self.older.find(prefixes, sent).1);
        self.newer.insert(&prefixes[known..], answered);
        if self.newer.bytes() > GENERATION_BYTES {
            self.older = std::mem::take(&mut self.newer);
        }
        in_time
    }
}

impl Generation {
    /// How many of the prefixes it has, and how many of those were answered by `sent`.
    fn find(&self, prefixes: &[u64], sent: Moment) -> (usize, usize) {
        let (mut known, mut in_time) = (0, 0);
        while let Some(branch) = prefixes.get(known).and_then(|prefix| self.branches.get(prefix)) {
            let pairs = self.hashes[branch.rest.clone()].iter().zip(&prefixes[known + 1..]);
            known += 1 + pairs.take_while(|(theirs, ours)| **theirs == **ours as u32).count();
            in_time = if branch.answered <= sent { known } else { in_time };
        }
        (known, in_time)
    }

    fn insert(&mut self, new_prefixes: &[u64], answered: Moment) {
        let Some((first, rest)) = new_prefixes.split_first() else { return };
        let start = self.hashes.len();
        self.hashes.extend(rest.iter().map(|prefix| *prefix as u32));
        self.branches.insert(*first, Branch { answered, rest: start..self.hashes.len() });
    }

    fn bytes(&self) -> usize {
        2 * self.branches.len() * size_of::<(u64, Branch)>() + size_of_val(self.hashes.as_slice())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_answered_before_a_prompt_was_sent_counts() {
        let mut index = PrefixIndex::default();
        let mut add = |prefixes: &[u64], sent, answered| {
            index.add(prefixes, Moment::from_micros(sent), Moment::from_micros(answered))
        };
        assert_eq!(add(&[1, 2, 3], 0, 10), 0);
        assert_eq!(add(&[1, 2, 4, 5], 9, 20), 0);
        assert_eq!(add(&[1, 2, 4, 5, 6], 15, 30), 2);
        assert_eq!(add(&[1, 2, 4, 5, 6, 7], 30, 40), 5);
        assert_eq!([add(&[1, 2, 3], 50, 50), add(&[9], 50, 50), add(&[], 50, 50)], [3, 0, 0]);
    }

    #[test]
    fn a_prefix_that_is_in_use_outlives_those_that_are_not() {
        let (mut index, at) = (PrefixIndex::default(), Moment::default());
        index.add(&[1], at, at);
        assert_eq!((100..200).map(|own| index.add(&[2, own], at, at)).sum::<usize>(), 99);
        assert_eq!(index.add(&[1], at, at), 0);
    }
}
