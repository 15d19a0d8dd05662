//! The commonest messages of each kind of error.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use twox_hash::XxHash3_64;

use super::result::ErrorCount;
use crate::measure::ErrorKind;
use crate::query::{Delivery, Listener, Request};

const SHOWN_MESSAGES: usize = 3;
/// How many messages of one kind are counted exactly.
const KEPT_MESSAGES: usize = 200;
const HASH_BUCKETS: u64 = 1 << 16;

/// The first pass counts messages by their hash, in bounded memory. The second counts exactly those whose hash was
/// commonest. So no order of records changes the result.
#[derive(Default)]
pub struct ErrorMessages {
    by_hash: BTreeMap<u64, u64>,
    kept: BTreeMap<ErrorKind, BTreeMap<Rank, ErrorCount>>,
}

/// The count of a wording's hash, and the wording.
type Rank = (Reverse<u64>, String);

impl Listener for ErrorMessages {
    fn first_pass(&mut self, request: &Request, _: usize, _: &Delivery) {
        if let Some(failure) = &request.record.error {
            *self.by_hash.entry(hash(failure.kind, &wording(&failure.message))).or_default() += 1;
        }
    }

    fn end_first_pass(&mut self, _: &Delivery) -> bool {
        !self.by_hash.is_empty()
    }

    fn second_pass(&mut self, request: &Request, _: usize, _: &Delivery) {
        let Some(failure) = &request.record.error else { return };
        let (kind, wording) = (failure.kind, wording(&failure.message));
        let rank = (Reverse(self.by_hash.get(&hash(kind, &wording)).copied().unwrap_or(0)), wording);
        let kept = self.kept.entry(kind).or_default();
        let error = kept.entry(rank).or_insert_with(|| ErrorCount { kind, message: failure.message.clone(), count: 0 });
        error.count += 1;
        if failure.message < error.message {
            error.message.clone_from(&failure.message);
        }
        if kept.len() > KEPT_MESSAGES {
            kept.pop_last();
        }
    }
}

fn hash(kind: ErrorKind, wording: &str) -> u64 {
    XxHash3_64::oneshot_with_seed(kind as u64, wording.as_bytes()) % HASH_BUCKETS
}

/// A message without its ids and sizes, so that the same error counts as one. A status code stays.
fn wording(message: &str) -> String {
    message.split(' ').filter(|word| word.len() <= 4 || !word.contains(|c: char| c.is_ascii_digit())).join(" ")
}

impl ErrorMessages {
    pub fn commonest(self) -> Vec<ErrorCount> {
        let commonest_first = |error: &ErrorCount| Reverse(error.count);
        let of_kind =
            |kept: BTreeMap<Rank, ErrorCount>| kept.into_values().sorted_by_key(commonest_first).take(SHOWN_MESSAGES);
        self.kept.into_values().flat_map(of_kind).sorted_by_key(commonest_first).collect()
    }
}
