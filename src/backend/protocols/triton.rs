//! Triton's generate extension in front of TensorRT-LLM. It counts nothing and marks no end.

use serde::Deserialize;

use crate::backend::body::Object;
use crate::backend::json::{Raw, parse};
use crate::backend::spec::{Backend, Decoder, RequestContext};

pub const BACKEND: Backend = Backend {
    path: "/v2/models/{model}/generate",
    stream_path: Some("/v2/models/{model}/generate_stream"),
    health: "/v2/health/ready",
    model_health: Some("ready"),
    not_ready_status: Some(400),
    default_model: "ensemble",
    marks_its_end: false,
    echoes: true,
    ..Backend::native("triton", encode, decoder)
};

/// The newer LLM API backend has other names for its inputs, and each of its events repeats the text so far.
fn is_llm_api(request: &RequestContext) -> bool {
    const USUAL_MODEL: &str = "tensorrt_llm";
    request.model == Some(USUAL_MODEL)
        || request.path.split('/').any(|segment| segment == USUAL_MODEL)
        || request.target.body.keys().any(|name| name.starts_with("sampling_param_"))
}

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let body = Object::for_request(request).field("text_input", request.text());
    if is_llm_api(request) {
        return body
            .field("sampling_param_max_tokens", request.max_tokens())
            .field("sampling_param_exclude_input_from_output", true)
            .field("streaming", request.stream)
            .finish();
    }
    body.field("max_tokens", request.max_tokens())
        // TensorRT-LLM has renamed this input, and ignores the name that it does not know.
        .optional("min_tokens", request.ignore_eos.then_some(request.max_tokens()))
        .optional("min_length", request.ignore_eos.then_some(request.max_tokens()))
        .field("stream", request.stream)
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

fn decoder(request: &RequestContext) -> Decoder {
    let mut seen = is_llm_api(request).then_some(0);
    Box::new(move |event, state| {
        let Event { text_output } = parse(event)?;
        match &mut seen {
            Some(seen) => state.answer_so_far(text_output.text(), seen),
            None => state.answer(text_output.text()),
        }
        // Several beams come as a list.
        let mut beams = Vec::new();
        text_output.each(|beam: Raw| beams.push(beam))?;
        for (beam, index) in beams.iter().zip(0..) {
            state.select_choice(index, beams.len() as u32)?;
            state.answer(beam.text());
        }
        Ok(())
    })
}
