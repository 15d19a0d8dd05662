//! Triton's generate extension in front of TensorRT-LLM. It counts nothing and marks no end.

use serde::Deserialize;

use crate::backend::body::Object;
use crate::backend::json::{Raw, parse};
use crate::backend::spec::{Ask, Backend};
use crate::backend::tally::Tally;
use crate::measure::Failure;

pub const BACKEND: Backend = Backend {
    path: "/v2/models/{model}/generate",
    stream_path: Some("/v2/models/{model}/generate_stream"),
    health: "/v2/health/ready",
    default_model: "ensemble",
    marks_its_end: false,
    echoes: true,
    ..Backend::native("triton", encode, |_| Box::new(decode))
};

/// The model of the newer LLM API backend, whose inputs have other names.
const LLM_API_MODEL: &str = "tensorrt_llm";

fn encode(ask: &Ask) -> Result<Vec<u8>, String> {
    let body = Object::for_request(ask).field("text_input", ask.text());
    if ask.model == Some(LLM_API_MODEL) || ask.path.split('/').any(|segment| segment == LLM_API_MODEL) {
        return body.field("sampling_param_max_tokens", ask.max_tokens()).field("streaming", ask.stream).finish();
    }
    body.field("max_tokens", ask.max_tokens())
        .optional("min_length", ask.ignore_eos.then_some(ask.max_tokens()))
        .field("stream", ask.stream)
        .field("exclude_input_in_output", true)
        .field("bad_words", "")
        .field("stop_words", "")
        .finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    text_output: Raw<'a>,
}

fn decode(event: &str, tally: &mut Tally) -> Result<(), Failure> {
    let Event { text_output } = parse(event)?;
    tally.answer(text_output.text());
    // Several beams come as a list.
    text_output.each(|beam: Raw| tally.answer(beam.text()))
}
