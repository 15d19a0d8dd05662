//! The lines of `unfinished.jsonl`: a `CaseStart`, then a `Checkpoint` whenever the case's recording has changed.

use serde::{Deserialize, Serialize};

use crate::measure::{Probe, Recording, Span, Stall};
use crate::store::saved_plan::SavedPlan;

#[derive(Serialize, Deserialize)]
pub struct CaseStart {
    /// How many cases had ended before it. Once the index has more entries, the journal is out of date.
    pub position: usize,
    pub plan: SavedPlan,
}

/// A recording, with only the changed ends of its long lists.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    spans: ListChange<Span>,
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
        Self {
            spans: ListChange::between(&old.spans, &new.spans),
            probes: ListChange::between(&old.probes, &new.probes),
            stalls: ListChange::between(&old.stalls, &new.stalls),
            rest: Recording { spans: Vec::new(), probes: Vec::new(), stalls: Vec::new(), ..new.clone() },
        }
    }

    pub fn apply_to(self, old: Recording) -> Recording {
        Recording {
            spans: self.spans.apply_to(old.spans),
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
