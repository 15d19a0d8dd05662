//! What the user should know of a run, though it cannot make a pass or a failure wrong.

use std::collections::BTreeMap;

use crate::measure::figure::{count, counted};
use crate::measure::{CountedBy, Finish};
use crate::plan::Source;
use crate::query::{Delivery, Listener, Request};
use crate::verdict::{checks, message};

/// A chat template adds about this many tokens to a prompt.
const TEMPLATE_TOKENS: u64 = 40;
const MOST_FINISH_REASONS: usize = 10;

#[derive(Default)]
pub struct Warnings {
    /// How many replies ended with each finish reason that benchrun does not know.
    unknown_finishes: BTreeMap<String, u64>,
    /// The totals of the prompts that the server counted.
    prompts: u64,
    asked_tokens: u64,
    counted_tokens: u64,
}

impl Listener for Warnings {
    fn first_pass(&mut self, Request { record, .. }: &Request, _: usize, _: &Delivery) {
        if let Some(reason) = record.finish_reason.as_ref().filter(|reason| Finish::of(reason) == Finish::Unknown)
            && record.succeeded()
            && (self.unknown_finishes.len() < MOST_FINISH_REASONS || self.unknown_finishes.contains_key(reason))
        {
            *self.unknown_finishes.entry(reason.clone()).or_default() += 1;
        }
        if let (Some(asked), Some(found), Some(CountedBy::Server)) =
            (record.asked_input_tokens, record.input_tokens, record.input_counted_by)
        {
            self.prompts += 1;
            self.asked_tokens += u64::from(asked);
            self.counted_tokens += u64::from(found);
        }
    }
}

impl Warnings {
    pub fn finish(self, delivery: &Delivery) -> Vec<String> {
        let mut warnings = delivery.case.recording.warnings.clone();
        for span in (0..delivery.spans.len()).filter(|&span| delivery.stage(span).is_some_and(|stage| stage.warmup)) {
            let shortfalls = delivery.span_shortfalls(span).into_iter().filter(|reason| !reason.is_partial());
            let faults = checks::failed_requests(delivery, span, &[])
                .into_iter()
                .chain(shortfalls.map(|it| message::describe(&it)));
            warnings.extend(faults.map(|fault| format!("warm-up {}: {fault}", checks::span_name(delivery, span))));
        }
        warnings.extend(self.long_prompts(delivery));
        warnings.extend(self.unknown_finishes.iter().map(|(reason, &requests)| {
            let requests = counted(requests, "request");
            format!("{requests} ended with the unknown finish reason `{reason}`, which counts as a success")
        }));
        warnings
    }

    /// Every figure uses the server's count, so this only says that benchrun's own is off.
    fn long_prompts(&self, delivery: &Delivery) -> Option<String> {
        let (plan, Self { prompts, asked_tokens, counted_tokens, .. }) = (delivery.case.plan, self);
        // No tokenizer would help with the simulator's count of words, or with the tokens of images.
        let has_images = plan.datasets.iter().any(|it| matches!(&it.source, Source::Synthetic(it) if it.images > 0));
        let are_long = *counted_tokens > asked_tokens + asked_tokens / 4 + TEMPLATE_TOKENS * prompts;
        (are_long && !has_images && !plan.is_simulated()).then(|| {
            let (found, asked) = (counted(counted_tokens / prompts, "token"), count(asked_tokens / prompts));
            format!("the server counted prompts of {found} on average, for {asked} asked; name a `tokenizer` for exact lengths")
        })
    }
}
