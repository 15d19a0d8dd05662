//! What the user should know of the replies, though it changes no verdict: their lengths, and the servers' errors.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::ErrorCount;
use crate::measure::figure::{count, counted, share};
use crate::measure::{CountedBy, ErrorKind, Record};
use crate::plan::{Scenario, Source};
use crate::query::aggregate::{Listener, Spans};

const SHOWN_MESSAGES: usize = 3;

/// Past this many of a kind, only the first in alphabetical order are counted, which no order of records can change.
const KEPT_MESSAGES: usize = 200;

/// A chat template adds about this many tokens to a prompt.
const TEMPLATE_TOKENS: u64 = 40;

/// No model decodes this fast, so a stream with no longer gap was held back on its way.
const QUICKEST_GAP_US: u32 = 100;

#[derive(Default)]
pub struct Remarks {
    successes: u64,
    estimated: u64,
    short: u64,
    buffered: u64,
    output: Lengths,
    input: Lengths,
    /// By kind and wording: how many, and one of them.
    messages: BTreeMap<ErrorKind, BTreeMap<String, (u64, String)>>,
}

#[derive(Default)]
struct Lengths {
    requests: u64,
    asked: u64,
    found: u64,
}

impl Lengths {
    fn add(&mut self, asked: u32, found: u32) {
        self.requests += 1;
        self.asked += u64::from(asked);
        self.found += u64::from(found);
    }

    fn means(&self) -> String {
        let mean = |tokens: u64| (tokens as f64 / self.requests as f64).round() as u64;
        format!("{} on average, for {} asked", counted(mean(self.found), "token"), count(mean(self.asked)))
    }
}

impl Listener for Remarks {
    fn first(&mut self, record: &Record, _: usize, _: &Spans) {
        if let Some(failure) = &record.error {
            let messages = self.messages.entry(failure.kind).or_default();
            let (count, example) = messages.entry(wording(&failure.message)).or_insert((0, failure.message.clone()));
            *count += 1;
            if failure.message < *example {
                example.clone_from(&failure.message);
            }
            if messages.len() > KEPT_MESSAGES {
                messages.pop_last();
            }
            return;
        }
        self.successes += 1;
        self.buffered += u64::from(record.gaps.len() >= 8 && record.gaps.iter().all(|gap| *gap < QUICKEST_GAP_US));
        self.estimated +=
            u64::from([record.input_counted_by, record.output_counted_by].contains(&Some(CountedBy::Estimate)));
        if let (Some(asked), Some(found)) = (record.asked_output_tokens, record.output_tokens) {
            self.output.add(asked, found);
            self.short += u64::from(u64::from(found) * 10 < u64::from(asked) * 9);
        }
        if let (Some(asked), Some(found), Some(CountedBy::Server)) =
            (record.asked_input_tokens, record.input_tokens, record.input_counted_by)
        {
            self.input.add(asked, found);
        }
    }
}

/// A message without its ids and sizes, so that the same error counts as one. A status code stays.
fn wording(message: &str) -> String {
    message.split(' ').filter(|word| word.len() <= 4 || !word.contains(|c: char| c.is_ascii_digit())).join(" ")
}

impl Remarks {
    pub fn warnings(&self, plan: &Scenario) -> Vec<String> {
        // No tokenizer would help with the simulator's count of words, with images' tokens or with making images.
        let has_images = plan.datasets.iter().any(|it| matches!(&it.source, Source::Synthetic(it) if it.images > 0));
        let counts_text = !has_images && !plan.is_simulated();
        let makes_images = plan.targets.iter().all(|target| target.backend == "openai-images");
        let mut warnings = Vec::new();
        if self.short > 0 {
            warnings.push(format!(
                "{} of {} replies were more than 10% short ({}); the server may not honour `ignore_eos`",
                count(self.short),
                count(self.output.requests),
                self.output.means(),
            ));
        }
        if self.buffered * 2 > self.successes && !plan.is_simulated() {
            warnings.push(format!(
                "{} of {} streams arrived all at once, so `tpot` and `itl` say nothing; a proxy may be buffering them",
                count(self.buffered),
                count(self.successes),
            ));
        }
        let Lengths { requests, asked, found } = self.input;
        if counts_text && (found * 5 < asked * 4 || found * 4 > asked * 5 + 4 * TEMPLATE_TOKENS * requests) {
            let means = self.input.means();
            warnings.push(format!("the server counted prompts of {means}; name a `tokenizer` for exact lengths"));
        }
        if self.estimated > 0 && !makes_images {
            let part = share(self.estimated as f64 / self.successes as f64);
            warnings.push(format!(
                "token counts are estimates for {part} of the replies, as the server gave none; name a `tokenizer`"
            ));
        }
        warnings
    }

    pub fn error_messages(&self) -> Vec<ErrorCount> {
        let commonest_first = |error: &ErrorCount| std::cmp::Reverse(error.count);
        let of_kind = |(&kind, messages): (&ErrorKind, &BTreeMap<String, (u64, String)>)| {
            let all =
                messages.values().map(|(count, message)| ErrorCount { kind, message: message.clone(), count: *count });
            all.sorted_by_key(commonest_first).take(SHOWN_MESSAGES)
        };
        self.messages.iter().flat_map(of_kind).sorted_by_key(commonest_first).collect()
    }
}
