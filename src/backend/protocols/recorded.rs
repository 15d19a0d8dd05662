//! A recorded body, changed only as far as the target, streaming and counting need.

use serde_json::{Map, Value};

use crate::backend::body::merge;
use crate::workload::RecordedBody;

const CAP_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// `ours` is the request that the backend makes for an empty prompt with the same output length.
pub fn encode(recorded: &RecordedBody, ours: &[u8]) -> Result<Vec<u8>, String> {
    let mut ours: Map<String, Value> = serde_json::from_slice(ours).map_err(|error| error.to_string())?;
    let mut fields = recorded.fields.clone();
    let cap = CAP_FIELDS.into_iter().find_map(|name| Some((name, ours.get(name)?.clone())));
    if let Some((our_name, cap)) = cap.filter(|_| recorded.has_length) {
        let own_name = CAP_FIELDS.into_iter().find(|name| fields.get(*name).is_some_and(Value::is_number));
        let name = own_name.unwrap_or(our_name);
        fields.retain(|field, _| field == name || !CAP_FIELDS.contains(&field.as_str()));
        fields.insert(name.into(), cap);
    }
    // Servers refuse these options in a request that is not streamed.
    if ours.get("stream").is_some_and(|stream| *stream == false) {
        fields.shift_remove("stream_options");
    }
    let keeps_model = recorded.keeps_model && fields.get("model").is_some_and(Value::is_string);
    let is_ours =
        |name: &str| ["stream", "stream_options", "ignore_eos"].contains(&name) || name == "model" && !keeps_model;
    ours.retain(|name, _| is_ours(name));
    merge(&mut fields, &ours);
    serde_json::to_vec(&fields).map_err(|error| format!("cannot write the request: {error}"))
}
