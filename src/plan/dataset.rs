//! Where prompts come from. Files are named here and read by `workload`.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use crate::syntax::Quote;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Dataset {
    /// The declared name; an inline dataset is named for its kind (`synthetic`, then `synthetic-2`).
    pub name: String,
    /// Its `path` key if it has one, else its header.
    pub quote: Quote,
    pub source: Source,
    pub shuffle: bool,
    /// `None` if the scenario does not say, which means salted.
    pub salt: Option<bool>,
    /// The turns of a conversation; a row with fewer gives those it has. `None` is single requests.
    pub turns: Option<Length>,
    /// In milliseconds.
    pub think_time: Option<Length>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<Expect>,
}

/// What each reply must be.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Expect {
    Json,
    JsonSchema(PathBuf),
    ToolCall,
    /// A regular expression, which is known to compile.
    Matches(String),
}

/// Paths are already joined to the folder of the file that named them, unless they are URLs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    Synthetic(Synthetic),
    Sharegpt {
        path: PathBuf,
        limits: RowLimits,
        output_tokens: Option<Length>,
    },
    Sonnet {
        path: PathBuf,
        input_tokens: Length,
        output_tokens: Length,
        prefix_tokens: u32,
    },
    File(FileSource),
    Trace {
        path: PathBuf,
        limits: RowLimits,
        block_tokens: u32,
        skip: Duration,
        #[serde(skip_serializing_if = "Option::is_none")]
        time_unit: Option<TimeUnit>,
    },
    Recorded(RecordedSource),
    Sessions(SessionsSource),
    /// Indexes into the scenario's datasets, none of them a mix, with positive weights.
    Mix {
        parts: Vec<(usize, f64)>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Synthetic {
    pub input_tokens: Length,
    pub output_tokens: Length,
    /// Counted inside `input_tokens`.
    pub prefix_tokens: u32,
    pub prefixes: u32,
    /// Texts in one embedding or rerank request.
    pub batch: u32,
    /// The length of a rerank query, where it is not that of a document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query_tokens: Option<Length>,
    pub images: u32,
    /// Width and height in pixels.
    pub image_size: (u32, u32),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FileSource {
    pub path: PathBuf,
    pub limits: RowLimits,
    pub prompt_field: Option<String>,
    /// A minijinja template over `row`.
    pub template: Option<String>,
    pub output_tokens: Option<Length>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RecordedSource {
    pub path: PathBuf,
    pub limits: RowLimits,
    pub time_unit: Option<TimeUnit>,
    /// Whether a row's own model is sent, and not the target's.
    pub keep_model: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SessionsSource {
    /// A file or a folder.
    pub path: PathBuf,
    /// They apply to lengths that are already scaled.
    pub limits: RowLimits,
    pub time_unit: Option<TimeUnit>,
    /// For a file that does not say how large its blocks are.
    pub block_tokens: Option<u32>,
    pub scale: f64,
    pub max_think_time: Option<Duration>,
}

/// What a number in a `timestamp` counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
}

/// Rows past any of these are dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct RowLimits {
    pub max_input_tokens: Option<u32>,
    pub max_output_tokens: Option<u32>,
    pub max_total_tokens: Option<u32>,
}

/// A number, or a distribution to draw one from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Length {
    Fixed(f64),
    Uniform { low: f64, high: f64 },
    Normal { mean: f64, sd: f64 },
    Lognormal { median: f64, sigma: f64 },
}

impl Dataset {
    /// Whether one draw from it may be several requests.
    pub fn may_have_turns(&self) -> bool {
        self.turns.is_some() || self.source.may_have_sessions()
    }
}

impl Source {
    pub fn may_have_sessions(&self) -> bool {
        matches!(self, Self::Recorded(_) | Self::Sessions(_))
    }

    /// Whether its file may say when each request was sent.
    pub fn may_have_timestamps(&self) -> bool {
        matches!(self, Self::Trace { .. } | Self::Recorded(_) | Self::Sessions(_))
    }

    pub fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Sharegpt { path, .. } | Self::Sonnet { path, .. } | Self::Trace { path, .. } => Some(path),
            Self::File(FileSource { path, .. })
            | Self::Recorded(RecordedSource { path, .. })
            | Self::Sessions(SessionsSource { path, .. }) => Some(path),
            Self::Synthetic(_) | Self::Mix { .. } => None,
        }
    }
}
