//! What is known of hosted APIs, which are stricter about a request's fields than self-run servers.

use url::Url;

const OPENAI: &[&str] = &["api.openai.com", "openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"];
const OTHERS: &[&str] = &[
    "api.anthropic.com",
    "api.cerebras.ai",
    "api.cohere.ai",
    "api.cohere.com",
    "api.groq.com",
    "api.mistral.ai",
    "generativelanguage.googleapis.com",
];

pub fn refuses_unknown_fields(url: &Url) -> bool {
    is_within(url, OPENAI) || is_within(url, OTHERS)
}

/// OpenAI's reasoning models refuse `max_tokens`, also behind a gateway. Everywhere else it is the safe name:
/// Ollama ignores `max_completion_tokens` and old vLLM rejects it.
pub fn wants_max_completion_tokens(url: Option<&Url>, model: Option<&str>) -> bool {
    url.is_some_and(|url| is_within(url, OPENAI)) || model.is_some_and(is_openai_reasoning_model)
}

/// OpenAI's responses API refuses a smaller `max_output_tokens`.
pub fn least_response_cap(url: Option<&Url>) -> u32 {
    if url.is_some_and(|url| is_within(url, OPENAI)) { 16 } else { 0 }
}

/// `o3-mini`, `gpt-5.1` or `openai/gpt-5`, but not `gpt-4o`, `gpt-35-turbo` or `gpt-oss-20b`.
fn is_openai_reasoning_model(model: &str) -> bool {
    let name = model.strip_prefix("openai/").unwrap_or(model);
    matches!(
        name.as_bytes(),
        [b'o', b'1'..=b'9'] | [b'o', b'1'..=b'9', b'-', ..] | [b'g', b'p', b't', b'-', b'5'..=b'9', ..]
    )
}

fn is_within(url: &Url, domains: &[&str]) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    domains.iter().filter_map(|domain| host.strip_suffix(domain)).any(|rest| rest.is_empty() || rest.ends_with('.'))
}
