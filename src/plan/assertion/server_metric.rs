//! The names that `server()` knows on any server, and the units of servers' own metrics.

use super::Unit;

/// One quantity, with what known servers call it.
pub struct PortableMetric {
    pub name: &'static str,
    pub unit: Unit,
    /// Gauges are in every report.
    pub is_gauge: bool,
    /// Each source is a sum of metrics. Only the first that a server has is used, because old and new names can be
    /// exported together.
    pub sources: &'static [&'static [&'static str]],
}

pub const PORTABLE_METRICS: [PortableMetric; 7] = [
    PortableMetric {
        name: "queue",
        unit: Unit::Number,
        is_gauge: true,
        sources: &[
            &["vllm:num_requests_waiting"],
            // With prefill and decode on separate servers, requests also wait in the other five.
            &[
                "sglang:num_queue_reqs",
                "sglang:num_prefill_prealloc_queue_reqs",
                "sglang:num_prefill_bootstrap_queue_reqs",
                "sglang:num_prefill_inflight_queue_reqs",
                "sglang:num_decode_prealloc_queue_reqs",
                "sglang:num_decode_transfer_queue_reqs",
            ],
            &["llamacpp:requests_deferred"],
            &["tgi_queue_size"],
            &["trtllm_num_requests_waiting"],
            &[r#"nv_trt_llm_request_metrics{request_type="waiting"}"#],
            &["nv_inference_pending_request_count"],
            &["jetstream_prefill_backlog_size"],
        ],
    },
    PortableMetric {
        name: "running",
        unit: Unit::Number,
        is_gauge: true,
        sources: &[
            &["vllm:num_requests_running"],
            &["sglang:num_running_reqs"],
            &["llamacpp:requests_processing"],
            &["tgi_batch_current_size"],
            &["trtllm_num_requests_running"],
            &[r#"nv_trt_llm_request_metrics{request_type="active"}"#],
        ],
    },
    PortableMetric {
        name: "kv_cache",
        unit: Unit::Share,
        is_gauge: true,
        sources: &[
            &["vllm:kv_cache_usage_perc"],
            &["vllm:gpu_cache_usage_perc"],
            &["sglang:token_usage"],
            &["llamacpp:kv_cache_usage_ratio"],
            &["trtllm_kv_cache_utilization"],
            &[r#"nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="fraction"}"#],
            &["jetstream_slots_used_percentage"],
        ],
    },
    PortableMetric {
        name: "preemptions",
        unit: Unit::Number,
        is_gauge: false,
        sources: &[
            &["vllm:num_preemptions_total"],
            &["sglang:num_retracted_requests_total"],
            // SGLang lists its counter only after the first preemption. Until then this gauge is 0.
            &["sglang:num_retracted_reqs"],
        ],
    },
    PortableMetric {
        name: "ttft",
        unit: Unit::Ms,
        is_gauge: false,
        sources: &[
            &["vllm:time_to_first_token_seconds"],
            &["sglang:time_to_first_token_seconds"],
            &["trtllm_time_to_first_token_seconds"],
            &["dynamo_frontend_time_to_first_token_seconds"],
            &["nv_inference_first_response_histogram_ms"],
        ],
    },
    PortableMetric {
        name: "queue_time",
        unit: Unit::Ms,
        is_gauge: false,
        sources: &[
            &["vllm:request_queue_time_seconds"],
            &["sglang:queue_time_seconds"],
            &["tgi_request_queue_duration"],
            &["trtllm_request_queue_time_seconds"],
        ],
    },
    PortableMetric {
        name: "prefill_time",
        unit: Unit::Ms,
        is_gauge: false,
        sources: &[
            &["vllm:request_prefill_time_seconds"],
            &[r#"sglang:per_stage_req_latency_seconds{stage="prefill_forward"}"#],
            &["trtllm_request_prefill_time_seconds"],
        ],
    },
];

impl PortableMetric {
    /// `text` may end in a label filter.
    pub fn named(text: &str) -> Option<&'static Self> {
        PORTABLE_METRICS.iter().find(|portable| portable.name == without_labels(text))
    }

    pub fn gauges() -> impl Iterator<Item = &'static Self> {
        PORTABLE_METRICS.iter().filter(|portable| portable.is_gauge)
    }
}

/// The milliseconds in one unit of a server's metric, if its name says that it is a time.
pub fn ms_per_unit(metric: &str) -> Option<f64> {
    let name = without_labels(metric);
    match name.rsplit_once('_')?.1 {
        "seconds" => Some(1e3),
        "duration" if name.starts_with("tgi_") => Some(1e3),
        "ms" | "milliseconds" => Some(1.0),
        "us" | "microseconds" => Some(1e-3),
        _ => None,
    }
}

fn without_labels(text: &str) -> &str {
    text.split_once('{').map_or(text, |(name, _)| name).trim()
}
