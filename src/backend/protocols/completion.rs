//! The events that OpenAI's text and chat completions share: a list of choices, and counts.

use serde::Deserialize;

use super::usage::Usage;
use crate::backend::json::{First, Raw, parse};
use crate::backend::reply_state::ReplyState;
use crate::measure::Failure;

pub trait Choice<'a>: Deserialize<'a> {
    fn index(&self) -> Raw<'a>;
    fn report(&self, state: &mut ReplyState) -> Result<(), Failure>;
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a, Choices: Deserialize<'de> + Default"))]
struct Event<'a, Choices> {
    choices: Choices,
    usage: Option<Usage<'a>>,
    timings: Option<Timings<'a>>,
    x_groq: Option<Groq<'a>>,
}

/// llama.cpp's own figures, which older builds give in place of `cached_tokens`.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Timings<'a> {
    cache_n: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Groq<'a> {
    usage: Option<Usage<'a>>,
}

pub fn decode<'a, C: Choice<'a>>(event: &'a str, asked_choices: u32, state: &mut ReplyState) -> Result<(), Failure> {
    // With one choice the index is not read, since some servers put the token's number there.
    if asked_choices == 1 {
        let event: Event<First<C>> = parse(event)?;
        event.choices.0.iter().try_for_each(|choice| choice.report(state))?;
        event.report_counts(state);
        return Ok(());
    }
    let event: Event<Option<Vec<C>>> = parse(event)?;
    for (choice, position) in event.choices.iter().flatten().zip(0..) {
        state.select_choice(choice.index().count().unwrap_or(position), asked_choices)?;
        choice.report(state)?;
    }
    event.report_counts(state);
    Ok(())
}

impl<Choices> Event<'_, Choices> {
    fn report_counts(&self, state: &mut ReplyState) {
        if let Some(timings) = &self.timings {
            state.cached(timings.cache_n.count());
        }
        let groq_usage = self.x_groq.as_ref().and_then(|groq| groq.usage.as_ref());
        groq_usage.into_iter().chain(&self.usage).for_each(|usage| usage.report(state));
    }
}
