//! The saved form of a dataset.

use std::path::PathBuf;
use std::time::Duration;

use super::mirror::{Saved, mirror};
use super::rule::Quote;
use crate::plan;

mirror!(struct Dataset for plan::Dataset {
    name: String,
    quote: Quote,
    source: Source,
    shuffle: bool,
    salt: Option<bool>,
    turns: Option<Length>,
    think_time: Option<Length>,
    expect: Option<Expect>,
});

mirror!(enum Expect for plan::Expect { Json, JsonSchema(path: PathBuf), ToolCall, Matches(pattern: String) });

mirror!(#[serde(tag = "kind")] enum Source for plan::Source {
    Synthetic(synthetic: Synthetic),
    Sharegpt { path: PathBuf, limits: RowLimits, output_tokens: Option<Length> },
    Sonnet { path: PathBuf, input_tokens: Length, output_tokens: Length, prefix_tokens: u32 },
    File(file: FileSource),
    Trace { path: PathBuf, limits: RowLimits, block_tokens: u32, skip: Duration, time_unit: Option<TimeUnit> },
    Recorded(recorded: RecordedSource),
    Sessions(sessions: SessionsSource),
    Mix { parts: Vec<(usize, f64)> },
});

mirror!(struct Synthetic for plan::Synthetic {
    input_tokens: Length,
    output_tokens: Length,
    prefix_tokens: u32,
    prefixes: u32,
    batch: u32,
    query_tokens: Option<Length>,
    images: u32,
    image_size: (u32, u32),
});

mirror!(struct FileSource for plan::FileSource {
    path: PathBuf,
    limits: RowLimits,
    prompt_field: Option<String>,
    template: Option<String>,
    output_tokens: Option<Length>,
});

mirror!(struct RecordedSource for plan::RecordedSource {
    path: PathBuf,
    limits: RowLimits,
    time_unit: Option<TimeUnit>,
    keep_model: bool,
});

mirror!(struct SessionsSource for plan::SessionsSource {
    path: PathBuf,
    limits: RowLimits,
    time_unit: Option<TimeUnit>,
    block_tokens: Option<u32>,
    scale: f64,
    max_think_time: Option<Duration>,
});

mirror!(enum TimeUnit for plan::TimeUnit { Seconds, Milliseconds });

mirror!(struct RowLimits for plan::RowLimits {
    max_input_tokens: Option<u32>,
    max_output_tokens: Option<u32>,
    max_total_tokens: Option<u32>,
});

mirror!(enum Length for plan::Length {
    Fixed(value: f64),
    Uniform { low: f64, high: f64 },
    Normal { mean: f64, sd: f64 },
    Lognormal { median: f64, sigma: f64 },
});
