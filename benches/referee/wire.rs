//! The pieces of JSON that the referee writes and reads.

const PROMPT_TOKENS: u32 = 17;

pub fn envelope(chat: bool) -> String {
    let object = if chat { "chat.completion.chunk" } else { "text_completion" };
    format!(
        r#""id":"cmpl-5f0c2a7e9b1d4c38a6e2f7b90d13c4e5","object":"{object}","created":1700000000,"model":"referee""#
    )
}

pub fn chunk(chat: bool, part: &str, finish: &str) -> String {
    format!(r#"{{{},"choices":[{{"index":0,{part},"logprobs":null,"finish_reason":{finish}}}]}}"#, envelope(chat))
}

pub fn usage(tokens: u32) -> String {
    format!(
        r#""usage":{{"prompt_tokens":{PROMPT_TOKENS},"completion_tokens":{tokens},"total_tokens":{}}}"#,
        PROMPT_TOKENS + tokens
    )
}

pub fn number_after(text: &str, name: &str) -> Option<u32> {
    let rest = text[text.find(name)? + name.len()..].trim_start_matches([':', ' ']);
    rest[..rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len())].parse().ok()
}

/// The median and p99 of gaps in microseconds, as a JSON list of milliseconds.
pub fn gap_percentiles(mut gaps: Vec<u32>) -> String {
    gaps.sort_unstable();
    let at = |percent: usize| gaps.get(gaps.len() * percent / 100).map_or(0.0, |gap| f64::from(*gap) / 1e3);
    format!("[{},{}]", at(50), at(99))
}
