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
    completion_tokens_details: Option<Details<'a>>,
    output_tokens_details: Option<Details<'a>>,
    /// SGLang's place for it.
    reasoning_tokens: Raw<'a>,
    /// DeepSeek's name for cached tokens.
    prompt_cache_hit_tokens: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Details<'a> {
    cached_tokens: Raw<'a>,
    reasoning_tokens: Raw<'a>,
}

impl Usage<'_> {
    fn input(&self) -> Option<u32> {
        self.prompt_tokens.count().or(self.input_tokens.count())
    }

    fn reasoning(&self) -> Option<u32> {
        let details = self.completion_tokens_details.as_ref().or(self.output_tokens_details.as_ref());
        details.and_then(|details| details.reasoning_tokens.count()).or(self.reasoning_tokens.count())
    }

    /// Most servers count reasoning as part of the output. The total shows those that count it on top.
    fn output(&self) -> Option<u32> {
        let output = self.completion_tokens.count().or(self.output_tokens.count())?;
        let with_reasoning = output.saturating_add(self.reasoning().unwrap_or(0));
        let generated = self.total_tokens.count().zip(self.input()).map(|(total, input)| total.saturating_sub(input));
        let is_on_top = generated == Some(with_reasoning) || self.reasoning() > Some(output);
        Some(if is_on_top { with_reasoning } else { output })
    }

    pub fn report(&self, state: &mut ReplyState) {
        state.usage(self.input(), self.output());
        state.reply.reasoning_tokens = self.reasoning().filter(|&count| count > 0).or(state.reply.reasoning_tokens);
        let details = self.prompt_tokens_details.as_ref().or(self.input_tokens_details.as_ref());
        let cached = details.and_then(|details| details.cached_tokens.count());
        state.cached(cached.or(self.prompt_cache_hit_tokens.count()));
    }

    /// For a task that generates no text, where the total is all input.
    pub fn report_input(&self, state: &mut ReplyState) {
        state.usage(self.input().or(self.total_tokens.count()), None);
    }
}
