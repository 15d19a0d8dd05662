//! The token counts of the OpenAI family, under their older and their newer names.

use serde::Deserialize;

use crate::backend::json::Raw;
use crate::backend::reply_state::ReplyState;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Usage<'a> {
    prompt_tokens: Raw<'a>,
    completion_tokens: Raw<'a>,
    prompt_tokens_details: Option<Details<'a>>,
    input_tokens: Raw<'a>,
    output_tokens: Raw<'a>,
    input_tokens_details: Option<Details<'a>>,
    total_tokens: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Details<'a> {
    cached_tokens: Raw<'a>,
}

/// llama.cpp's own figures, which older builds give in place of `cached_tokens`.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Timings<'a> {
    cache_n: Raw<'a>,
}

impl Usage<'_> {
    fn input(&self) -> Option<u32> {
        self.prompt_tokens.count().or(self.input_tokens.count())
    }

    pub fn report(&self, state: &mut ReplyState) {
        state.usage(self.input(), self.completion_tokens.count().or(self.output_tokens.count()));
        let details = self.prompt_tokens_details.as_ref().or(self.input_tokens_details.as_ref());
        state.cached(details.and_then(|details| details.cached_tokens.count()));
    }

    /// For a task that generates no text, where the total is all input.
    pub fn report_input(&self, state: &mut ReplyState) {
        state.usage(self.input().or(self.total_tokens.count()), None);
    }
}

pub fn report(usage: Option<&Usage>, timings: Option<&Timings>, state: &mut ReplyState) {
    if let Some(timings) = timings {
        state.cached(timings.cache_n.count());
    }
    if let Some(usage) = usage {
        usage.report(state);
    }
}
