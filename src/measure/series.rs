//! Finds a server's metric in a scrape, by its own name or by a portable one, and sums over its labels.

use super::Scrape;

/// Each portable name with what known servers call it. Only the first that a server has is used, because old and new
/// names can be exported together.
pub const PORTABLE_NAMES: [(&str, &[&str]); 3] = [
    (
        "queue",
        &[
            "vllm:num_requests_waiting",
            "sglang:num_queue_reqs",
            "llamacpp:requests_deferred",
            "tgi_queue_size",
            r#"nv_trt_llm_request_metrics{request_type="waiting"}"#,
            "nv_inference_pending_request_count",
            "jetstream_prefill_backlog_size",
        ],
    ),
    (
        "running",
        &[
            "vllm:num_requests_running",
            "sglang:num_running_reqs",
            "llamacpp:requests_processing",
            "tgi_batch_current_size",
            r#"nv_trt_llm_request_metrics{request_type="active"}"#,
        ],
    ),
    (
        "kv_cache",
        &[
            "vllm:kv_cache_usage_perc",
            "vllm:gpu_cache_usage_perc",
            "sglang:token_usage",
            "llamacpp:kv_cache_usage_ratio",
            r#"nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="fraction"}"#,
            "jetstream_slots_used_percentage",
        ],
    ),
];

/// Names that mean the same in different releases of vLLM. Either finds the other.
const RENAMED: [[&str; 2]; 5] = [
    ["vllm:gpu_cache_usage_perc", "vllm:kv_cache_usage_perc"],
    ["vllm:gpu_prefix_cache_hits_total", "vllm:prefix_cache_hits_total"],
    ["vllm:gpu_prefix_cache_queries_total", "vllm:prefix_cache_queries_total"],
    ["vllm:time_per_output_token_seconds_sum", "vllm:inter_token_latency_seconds_sum"],
    ["vllm:time_per_output_token_seconds_count", "vllm:inter_token_latency_seconds_count"],
];

const SHARE_ENDINGS: [&str; 7] =
    ["_perc", "_percent", "_percentage", "_ratio", "_hit_rate", "token_usage", "_utilization"];

/// What `server("NAME")` or `server("NAME{label=\"value\"}")` refers to.
#[derive(Clone, Debug)]
pub struct ServerMetric {
    candidates: Vec<Series>,
    /// A share is averaged over its labels: two caches that are half full are not one full cache.
    pub is_share: bool,
}

#[derive(Clone, Debug)]
struct Series {
    name: String,
    labels: Vec<(String, String)>,
}

impl ServerMetric {
    /// `None` if the label filter is malformed.
    pub fn named(text: &str) -> Option<Self> {
        let asked = Series::parse(text)?;
        let name = asked.name.as_str();
        let portable = PORTABLE_NAMES.iter().filter(|(portable, _)| *portable == name).flat_map(|(_, names)| *names);
        let renamed = RENAMED.iter().filter(|names| names.contains(&name)).flatten();
        let mut candidates: Vec<_> = portable.chain([&name]).chain(renamed).filter_map(|n| Series::parse(n)).collect();
        candidates.iter_mut().for_each(|series| series.labels.extend(asked.labels.iter().cloned()));
        let is_share = name == "kv_cache" || SHARE_ENDINGS.iter().any(|ending| name.ends_with(ending));
        Some(Self { candidates, is_share })
    }

    /// Each series that it selects, with its value.
    pub fn select<'a>(&self, scrape: &'a Scrape) -> Vec<&'a (String, f64)> {
        let matching = |wanted: &Series| scrape.series.iter().filter(|(text, _)| wanted.selects(text)).collect();
        self.candidates.iter().map(matching).find(|found: &Vec<_>| !found.is_empty()).unwrap_or_default()
    }

    pub fn value(&self, scrape: &Scrape) -> Option<f64> {
        let found = self.select(scrape);
        let sum = found.iter().map(|(_, value)| *value).reduce(|a, b| a + b)?;
        Some(if self.is_share { sum / found.len() as f64 } else { sum })
    }
}

impl Series {
    /// Values may have either kind of quotes, or none.
    fn parse(text: &str) -> Option<Self> {
        let Some((name, rest)) = text.split_once('{') else {
            return Some(Self { name: text.trim().to_owned(), labels: Vec::new() });
        };
        let mut rest = rest.trim_end().strip_suffix('}')?.trim();
        let mut labels = Vec::new();
        while !rest.is_empty() {
            let (label, after) = rest.split_once('=')?;
            let (value, after) = split_value(after.trim_start())?;
            let label = label.trim();
            if label.is_empty() || !label.chars().all(|c| c.is_alphanumeric() || c == '_') || value.starts_with("~\"") {
                return None;
            }
            labels.push((label.to_owned(), value.to_owned()));
            rest = after.trim_start_matches([',', ' ']);
        }
        Some(Self { name: name.trim().to_owned(), labels })
    }

    fn selects(&self, text: &str) -> bool {
        // Some releases and proxies write `sglang_` for `sglang:`.
        let alike = |(ours, theirs): (u8, u8)| ours == theirs || (ours, theirs) == (b':', b'_');
        let name = text.split('{').next().unwrap_or(text);
        name.len() == self.name.len()
            && self.name.bytes().zip(name.bytes()).all(alike)
            && (self.labels.is_empty()
                || Self::parse(text).is_some_and(|found| self.labels.iter().all(|label| found.labels.contains(label))))
    }
}

fn split_value(text: &str) -> Option<(&str, &str)> {
    let Some(quote) = text.chars().next().filter(|first| matches!(first, '"' | '\'')) else {
        let (value, rest) = text.split_once(',').unwrap_or((text, ""));
        return Some((value.trim(), rest));
    };
    let mut escaped = false;
    let length = text[1..].find(|character| {
        let closes = character == quote && !escaped;
        escaped = character == '\\' && !escaped;
        closes
    })?;
    Some((&text[1..=length], &text[length + 2..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(name: &str, series: &[(&str, f64)]) -> Option<f64> {
        let series = series.iter().map(|&(text, value)| (text.to_owned(), value)).collect();
        let scrape = Scrape { scenario: "s".into(), target: "t".into(), at: 0.0.into(), series, ..Scrape::default() };
        ServerMetric::named(name).unwrap().value(&scrape)
    }

    #[test]
    fn counts_are_summed_over_labels_and_shares_averaged() {
        let vllm = [
            (r#"vllm:num_requests_waiting{engine="0",model_name="a,\"b"}"#, 3.0),
            (r#"vllm:num_requests_waiting{engine="1",model_name=""}"#, 4.0),
            (r#"vllm:num_requests_waiting_by_reason{reason="capacity"}"#, 7.0),
            (r#"vllm:kv_cache_usage_perc{engine="0"}"#, 0.25),
            (r#"vllm:kv_cache_usage_perc{engine="1"}"#, 0.75),
            (r#"vllm:gpu_cache_usage_perc{engine="0"}"#, 0.25),
        ];
        assert_eq!(value("queue", &vllm), Some(7.0));
        assert_eq!(value("kv_cache", &vllm), Some(0.5));
        assert_eq!(value("queue{engine=0}", &vllm), Some(3.0));
        assert_eq!(value(r#"vllm:num_requests_waiting{engine="1"}"#, &vllm), Some(4.0));
        assert_eq!(value("queue{engine='2'}", &vllm), None);
        assert_eq!(value("running", &vllm), None);
    }

    #[test]
    fn other_spellings_are_found() {
        assert_eq!(value("vllm:gpu_cache_usage_perc", &[("vllm:kv_cache_usage_perc", 0.5)]), Some(0.5));
        assert_eq!(value("queue", &[("sglang_num_queue_reqs", 2.0)]), Some(2.0));
        let triton = [
            (r#"nv_trt_llm_request_metrics{model="m",request_type="max"}"#, 64.0),
            (r#"nv_trt_llm_request_metrics{model="m",request_type="active"}"#, 5.0),
        ];
        assert_eq!(value("running", &triton), Some(5.0));
    }

    #[test]
    fn a_malformed_filter_is_refused() {
        for text in ["queue{", "queue{a}", "queue{a=\"b}", "queue{a!=\"b\"}", "queue{a=~\"b\"}"] {
            assert!(ServerMetric::named(text).is_none(), "{text}");
        }
    }
}
