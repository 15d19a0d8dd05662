//! What a run or a merge can record against itself. `verdict::message` words each one.

use serde::{Deserialize, Serialize};

/// A reason why the planned load may not have been delivered. Any of them rules out a pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// benchrun was so far behind that it stopped sending.
    ClientGaveUp {
        stage: String,
        behind_s: f64,
    },
    /// The target's `max_requests` ended the scenario.
    MaxRequests {
        stage: String,
        target: String,
    },
    /// The target's `max_rate` held the stage's load back.
    MaxRate {
        stage: String,
    },
    /// The rate curve gave out before the stage had its requests or its duration.
    RateEnded {
        stage: String,
    },
    /// The scenario's `requests` ended a search.
    SearchCut {
        stage: String,
    },
    /// `judge` was given a scenario whose load differs from the saved run's, in this way.
    OtherLoad {
        difference: String,
    },
    /// Something that one shard, such as `2/4`, recorded.
    OnShard {
        shard: String,
        doubt: Box<Doubt>,
    },
    Shards(ShardFault),
    /// Format 1 saved each doubt as a sentence.
    #[serde(untagged)]
    Text(String),
}

/// Why a set of shards is not one whole run. A `place` is a folder or URL as the user gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShardFault {
    NotAShard {
        place: String,
    },
    Unreadable {
        error: String,
    },
    OfAnotherRun {
        shard: String,
        place: String,
        difference: String,
    },
    GivenTwice {
        shard: String,
        places: [String; 2],
    },
    /// The first few, and how many there are in all.
    Missing {
        first: Vec<String>,
        count: usize,
    },
    Unfinished {
        shard: String,
        place: String,
        scenario: String,
    },
    Interrupted {
        shard: String,
    },
    Damaged {
        shard: String,
        error: String,
    },
    /// `target` is set where the scenario has several.
    SkippedStage {
        shard: String,
        stage: String,
        target: Option<String>,
    },
    Late {
        shard: String,
        leader: String,
        stage: String,
        target: Option<String>,
        late_s: f64,
        allowed_s: f64,
    },
    /// Prompts that should share a prefix did not.
    DifferentSalts,
}

impl Doubt {
    /// The one stage that it concerns, if it leaves the others whole.
    pub fn stage(&self) -> Option<&str> {
        match self {
            Self::ClientGaveUp { stage, .. }
            | Self::MaxRequests { stage, .. }
            | Self::MaxRate { stage }
            | Self::RateEnded { stage }
            | Self::SearchCut { stage } => Some(stage),
            Self::OnShard { doubt, .. } => doubt.stage(),
            Self::OtherLoad { .. } | Self::Shards(_) | Self::Text(_) => None,
        }
    }
}
