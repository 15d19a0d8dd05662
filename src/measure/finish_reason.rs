//! What each server's word for the end of a reply means.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// The model ended its reply, or met a stop sequence.
    Stop,
    /// The reply reached its token cap or the end of the context.
    Length,
    /// The server cut the reply short, through a fault, overload or a content filter.
    Failure,
    /// It counts as a success, and the report shows the word.
    Unknown,
}

const STOP: &[&str] = &[
    "stop",
    "tool_calls",
    "end_turn",
    "complete",
    "completed",
    "eos",
    "eos_token",
    "function_call",
    "pause_turn",
    "repetition",
    "stop_sequence",
    "tool_call",
    "tool_use",
    "word",
];
const LENGTH: &[&str] =
    &["length", "max_tokens", "max_output_tokens", "limit", "model_context_window_exceeded", "model_length"];
const FAILURE: &[&str] = &[
    "abort",
    "aborted",
    "blocklist",
    "canceled",
    "cancelled",
    "content_filter",
    "content_filtered",
    "error",
    "error_limit",
    "error_toxic",
    "guardrail_intervened",
    "insufficient_system_resource",
    "malformed_function_call",
    "network_error",
    "not_finished",
    "prohibited_content",
    "recitation",
    "refusal",
    "safety",
    "sensitive",
    "spii",
    "timed_out",
    "timeout",
];

impl Finish {
    pub fn of(reason: &str) -> Self {
        let classes = [(Self::Length, LENGTH), (Self::Stop, STOP), (Self::Failure, FAILURE)];
        let is_listed = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(reason));
        classes.into_iter().find(|(_, words)| is_listed(words)).map_or(Self::Unknown, |(class, _)| class)
    }
}
