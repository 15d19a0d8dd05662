//! SGLang's own API. Its text is all the output so far or only what is new, as the server was started.

use serde::Deserialize;
use twox_hash::XxHash3_64;

use crate::backend::body::Object;
use crate::backend::error_body;
use crate::backend::json::{Raw, Text, parse};
use crate::backend::reply_state::{ReplyState, keep};
use crate::backend::spec::{Backend, Decoder, MODELS_PATH, RequestContext};
use crate::backend::tokens::ledger::Content;
use crate::measure::Failure;

// `/health` generates a token, and `/ready` is missing from older releases.
pub const BACKEND: Backend = Backend { health: MODELS_PATH, ..Backend::native("sglang", encode, decoder) };

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    Object::for_request(request)
        .field("text", request.text())
        .object("sampling_params", |sampling| {
            sampling.field("max_new_tokens", request.max_tokens()).field("ignore_eos", request.ignore_eos)
        })
        .field("stream", request.stream)
        .finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    text: Raw<'a>,
    meta_info: Meta<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Meta<'a> {
    prompt_tokens: Raw<'a>,
    completion_tokens: Raw<'a>,
    cached_tokens: Raw<'a>,
    finish_reason: Option<Reason<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Reason<'a> {
    r#type: Raw<'a>,
    message: Raw<'a>,
}

fn decoder(_: &RequestContext) -> Decoder {
    let mut history = History::default();
    Box::new(move |event, state| decode(&parse(event)?, &mut history, state))
}

fn decode(
    Event { text, meta_info: meta }: &Event,
    history: &mut History,
    state: &mut ReplyState,
) -> Result<(), Failure> {
    if let Some(reason) = &meta.finish_reason {
        state
            .finish_reason(reason.r#type)
            .map_err(|bare| if reason.message.is_set() { error_body::in_stream(reason.message.0) } else { bare })?;
    }
    // The running count tells new output from a repeat, whichever kind the text is.
    let count = meta.completion_tokens.count();
    if count.is_none() || count > state.reply.output_tokens {
        let new_text = history.new_part(text.text());
        if new_text.is_empty() {
            state.ledger.note(Content::NoText);
        } else {
            state.ledger.note_text(new_text);
        }
        if state.keeps_text && !text.text().is_empty() {
            history.add(text.text(), &mut state.reply.text);
        }
    }
    state.usage(meta.prompt_tokens.count(), count);
    state.cached(meta.cached_tokens.count());
    Ok(())
}

/// Works out which kind of text the server sends: cumulative text keeps extending the text before it.
#[derive(Default)]
struct History {
    /// Where the last event's text starts in what is kept.
    last_start: usize,
    extensions: u32,
    is_incremental: bool,
    /// The length and hash of the last event's text, as the server wrote it.
    last_text: (usize, u64),
}

impl History {
    /// What follows the last event's text, if that is repeated. It is only searched for the tags of reasoning.
    fn new_part<'a>(&mut self, Text(text): Text<'a>) -> Text<'a> {
        let digest = |text: &str| (text.len(), XxHash3_64::oneshot(text.as_bytes()));
        let last = std::mem::replace(&mut self.last_text, digest(text));
        match text.split_at_checked(last.0) {
            Some((old, new)) if !new.is_empty() && digest(old) == last => Text(new),
            _ => Text(text),
        }
    }

    fn add(&mut self, text: Text, kept: &mut String) {
        let start = kept.len();
        keep(kept, text);
        let (last, new) = (&kept[self.last_start..start], &kept[start..]);
        let extends = !last.is_empty() && new.len() > last.len() && new.starts_with(last);
        // One extension can be chance, as ` a` before ` an`. After two, shorter text is a trimmed stop string.
        self.is_incremental |= self.extensions < 2 && !new.starts_with(last);
        self.extensions = self.extensions.saturating_add(u32::from(extends));
        self.last_start = start;
        if !self.is_incremental && self.extensions > 0 {
            kept.drain(..start);
            self.last_start = 0;
        }
    }
}
