//! The tables of metrics. The compiler, `results.json`, its schema and the reports all follow from them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Ms,
    Share,
    PerSecond,
    Number,
}

/// What a metric of one request is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricKind {
    /// The wait for some first output, from when the request was due.
    FirstOutput,
    /// The wait for the whole reply, from when the request was due.
    WholeReply,
    /// That wait, divided by a count of tokens.
    PerToken,
    /// The time between tokens.
    Pace,
    Tokens,
    /// A wait inside benchrun, which failed requests have too.
    Client,
}

/// Calls a macro with each metric of one request: its variant, its field in `results.json`, name, unit and kind.
macro_rules! request_metrics {
    ($declare:ident) => {
        $declare! {
            /// To the first output.
            Ttft, ttft_ms, "ttft", Ms, FirstOutput;
            /// To the first output that is not reasoning.
            AnswerTtft, answer_ttft_ms, "answer_ttft", Ms, FirstOutput;
            /// To the end of generation.
            Latency, latency_ms, "latency", Ms, WholeReply;
            /// (`latency` − `ttft`) / (output tokens − 1).
            Tpot, tpot_ms, "tpot", Ms, Pace;
            /// Tokens a second for one user, 1 / `tpot`.
            OutputSpeed, output_speed, "output_speed", PerSecond, Pace;
            /// Every gap between output events, pooled over requests.
            Itl, itl_ms, "itl", Ms, Pace;
            /// A request's longest gap.
            MaxItl, max_itl_ms, "max_itl", Ms, Pace;
            /// `latency` / (input + output tokens).
            LatencyPerToken, latency_per_token_ms, "latency_per_token", Ms, PerToken;
            /// `latency` / output tokens.
            LatencyPerOutputToken, latency_per_output_token_ms, "latency_per_output_token", Ms, PerToken;
            /// As the server counts them, else the tokenizer, else an estimate.
            InputTokens, input_tokens, "input_tokens", Number, Tokens;
            /// As the server counts them, else the tokenizer, else an estimate.
            OutputTokens, output_tokens, "output_tokens", Number, Tokens;
            /// Prompt tokens that the server found in its cache.
            CachedTokens, cached_tokens, "cached_tokens", Number, Tokens;
            /// benchrun's own delay in sending, failed requests included.
            Lag, lag_ms, "lag", Ms, Client;
            /// The wait for a `max_in_flight` slot, failed requests included.
            SlotWait, slot_wait_ms, "slot_wait", Ms, Client;
        }
    };
}
pub(crate) use request_metrics;

/// Declares an enum of metrics with the name and unit of each.
macro_rules! metrics {
    ($(#[$doc:meta])* $kind:ident { $($variant:ident = $name:literal in $unit:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind {
            $($variant,)*
        }

        impl $kind {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|metric| metric.name() == name)
            }

            pub fn unit(self) -> Unit {
                match self {
                    $(Self::$variant => Unit::$unit,)*
                }
            }
        }
    };
}

macro_rules! declare_request_metric {
    ($($(#[$doc:meta])* $variant:ident, $field:ident, $name:literal, $unit:ident, $kind:ident;)*) => {
        metrics! {
            /// What is measured of each request.
            RequestMetric { $($variant = $name in $unit,)* }
        }

        impl RequestMetric {
            /// Its key in the `metrics` of `results.json`.
            pub fn field(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($field),)*
                }
            }

            pub fn kind(self) -> MetricKind {
                match self {
                    $(Self::$variant => MetricKind::$kind,)*
                }
            }
        }
    };
}

request_metrics!(declare_request_metric);

impl RequestMetric {
    pub fn needs_streaming(self) -> bool {
        matches!(self.kind(), MetricKind::FirstOutput | MetricKind::Pace)
    }

    /// Whether it is a wait that began when the request was due.
    pub fn counts_from_due(self) -> bool {
        matches!(self.kind(), MetricKind::FirstOutput | MetricKind::WholeReply)
    }
}

metrics! {
    /// What is measured of a stage or a scenario as a whole. Its name is also its key in `results.json`.
    Total {
        Requests = "requests" in Number,
        Errors = "errors" in Number,
        ErrorRate = "error_rate" in Share,
        Abandoned = "abandoned" in Number,
        Throughput = "throughput" in PerSecond,
        InputThroughput = "input_throughput" in PerSecond,
        OutputThroughput = "output_throughput" in PerSecond,
        AllTokensThroughput = "total_throughput" in PerSecond,
        OfferedRate = "offered_rate" in PerSecond,
        SteadyThroughput = "steady_throughput" in PerSecond,
        CacheHitRate = "cache_hit_rate" in Share,
        CacheEfficiency = "cache_efficiency" in Share,
        OutputThroughputPerGpu = "output_throughput_per_gpu" in Number,
        CostPerMillionTokens = "cost_per_million_tokens" in Number,
    }
}

impl Total {
    pub fn is_of_cache(self) -> bool {
        matches!(self, Self::CacheHitRate | Self::CacheEfficiency)
    }
}
