//! The commonest messages of each kind of error.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::result::ErrorCount;
use crate::measure::ErrorKind;
use crate::query::{Delivery, Listener, Request};

const SHOWN_MESSAGES: usize = 3;

/// Past this many of a kind, only the first in alphabetical order are counted, which no order of records can change.
const KEPT_MESSAGES: usize = 200;

#[derive(Default)]
pub struct ErrorMessages {
    /// By kind and wording: how many, and one of them.
    messages: BTreeMap<ErrorKind, BTreeMap<String, (u64, String)>>,
}

impl Listener for ErrorMessages {
    fn first_pass(&mut self, request: &Request, _: usize, _: &Delivery) {
        let Some(failure) = &request.record.error else { return };
        let messages = self.messages.entry(failure.kind).or_default();
        let (count, example) = messages.entry(wording(&failure.message)).or_insert((0, failure.message.clone()));
        *count += 1;
        if failure.message < *example {
            example.clone_from(&failure.message);
        }
        if messages.len() > KEPT_MESSAGES {
            messages.pop_last();
        }
    }
}

/// A message without its ids and sizes, so that the same error counts as one. A status code stays.
fn wording(message: &str) -> String {
    message.split(' ').filter(|word| word.len() <= 4 || !word.contains(|c: char| c.is_ascii_digit())).join(" ")
}

impl ErrorMessages {
    pub fn commonest(&self) -> Vec<ErrorCount> {
        let commonest_first = |error: &ErrorCount| std::cmp::Reverse(error.count);
        let of_kind = |(&kind, messages): (&ErrorKind, &BTreeMap<String, (u64, String)>)| {
            let all =
                messages.values().map(|(count, message)| ErrorCount { kind, message: message.clone(), count: *count });
            all.sorted_by_key(commonest_first).take(SHOWN_MESSAGES)
        };
        self.messages.iter().flat_map(of_kind).sorted_by_key(commonest_first).collect()
    }
}
