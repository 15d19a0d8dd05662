//! The lines of `unfinished.jsonl`: a `CaseStart`, then a `Checkpoint` whenever the case's recording has changed.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::measure::{Block, Probe, Recording, Span, Stall};
use crate::store::saved_plan::SavedPlan;

#[derive(Serialize, Deserialize)]
pub struct CaseStart {
    /// How many entries the index had. Once it has more, the journal is out of date.
    pub position: usize,
    pub plan: SavedPlan,
}

/// A recording, with only the changed ends of its long lists.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// Without their blocks.
    spans: ListChange<Span>,
    /// By the index of each span whose blocks have changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    blocks: BTreeMap<usize, ListChange<Block>>,
    probes: ListChange<Probe>,
    stalls: ListChange<Stall>,
    /// The rest of the recording, with those lists empty.
    rest: Recording,
}

/// Keep the first `keep` items of the list, and append `items`.
#[derive(Serialize, Deserialize)]
struct ListChange<T> {
    keep: usize,
    items: Vec<T>,
}

impl Checkpoint {
    pub fn between(old: &Recording, new: &Recording) -> Self {
        let without_blocks = |spans: &[Span]| -> Vec<Span> {
            spans.iter().map(|span| Span { blocks: Vec::new(), ..span.clone() }).collect()
        };
        let change_of_blocks = |(index, span): (usize, &Span)| {
            let before = old.spans.get(index).map_or(&[][..], |span| &span.blocks);
            (*before != span.blocks).then(|| (index, ListChange::between(before, &span.blocks)))
        };
        Self {
            spans: ListChange::between(&without_blocks(&old.spans), &without_blocks(&new.spans)),
            blocks: new.spans.iter().enumerate().filter_map(change_of_blocks).collect(),
            probes: ListChange::between(&old.probes, &new.probes),
            stalls: ListChange::between(&old.stalls, &new.stalls),
            rest: Recording { spans: Vec::new(), probes: Vec::new(), stalls: Vec::new(), ..new.clone() },
        }
    }

    pub fn apply_to(mut self, mut old: Recording) -> Recording {
        let mut old_blocks =
            old.spans.iter_mut().map(|span| std::mem::take(&mut span.blocks)).collect_vec().into_iter();
        let mut spans = self.spans.apply_to(old.spans);
        for (index, span) in spans.iter_mut().enumerate() {
            let before = old_blocks.next().unwrap_or_default();
            span.blocks = match self.blocks.remove(&index) {
                Some(change) => change.apply_to(before),
                None => before,
            };
        }
        Recording {
            spans,
            probes: self.probes.apply_to(old.probes),
            stalls: self.stalls.apply_to(old.stalls),
            ..self.rest
        }
    }
}

impl<T: Clone + PartialEq> ListChange<T> {
    fn between(old: &[T], new: &[T]) -> Self {
        let keep = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        Self { keep, items: new[keep..].to_vec() }
    }

    fn apply_to(self, mut list: Vec<T>) -> Vec<T> {
        list.truncate(self.keep);
        list.extend(self.items);
        list
    }
}
