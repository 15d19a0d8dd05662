//! The page at `/metrics`, under vLLM's names.

use super::batcher::Status;

pub fn render(status: &Status, model: &str) -> String {
    let model = model.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let totals = status.totals;
    let series = [
        ("num_requests_running", "Requests in the batch.", status.running as f64),
        ("num_requests_waiting", "Requests in the queue.", status.waiting as f64),
        ("kv_cache_usage_perc", "The share of the KV cache that running requests hold, from 0 to 1.", status.kv_usage),
        ("prompt_tokens_total", "Prompt tokens, cached ones included.", totals.prompt_tokens as f64),
        ("generation_tokens_total", "Generated tokens.", totals.output_tokens as f64),
        ("prefix_cache_queries_total", "Prompt tokens looked up in the prefix cache.", totals.prefix_queries as f64),
        ("prefix_cache_hits_total", "Prompt tokens found in the prefix cache.", totals.prefix_hits as f64),
        ("request_success_total", "Requests that the batch ran to their end.", totals.finished as f64),
        ("num_preemptions_total", "Always 0, since a reply's memory is reserved when it starts.", 0.0),
    ];
    let histograms = [
        ("request_queue_time_seconds", "From arrival to the batch.", totals.queue_time),
        ("request_prefill_time_seconds", "From the batch to the first token.", totals.prefill_time),
        ("time_to_first_token_seconds", "From arrival to the first token.", totals.ttft),
    ];
    let labels = format!(r#"engine="0",model_name="{model}""#);
    let lines = series.map(|(name, help, value)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP vllm:{name} {help}\n# TYPE vllm:{name} {kind}\nvllm:{name}{{{labels}}} {value:?}\n")
    });
    let histogram_lines = histograms.map(|(name, help, histogram)| {
        let samples = histogram.render(&format!("vllm:{name}"), &labels);
        format!("# HELP vllm:{name} {help}\n# TYPE vllm:{name} histogram\n{samples}")
    });
    lines.concat() + &histogram_lines.concat()
}
