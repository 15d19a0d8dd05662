//! Every reason why a figure is not exact, or an assertion is not decided. `verdict::message` words each one.

use std::time::Duration;

use super::lengths::Lengths;
use crate::measure::Doubt;
use crate::plan::RequestMetric;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    // The load was not all delivered or recorded.
    Interrupted,
    Aborted,
    Broken,
    Recorded(Doubt),
    LostRecords {
        due: u64,
        found: u64,
    },
    StrayRecords(u64),
    StageCut {
        stage: String,
        share: f64,
    },
    NothingSent,
    ShortReplies(Lengths),
    CutPrompts(Lengths),
    LateSends {
        late: u64,
        requests: u64,
        worst: Duration,
    },
    LongStall {
        stalled: Duration,
        of: Duration,
    },
    ClientErrors {
        failed: u64,
        example: String,
    },
    /// The requests of a burst that benchrun caused were refused or timed out.
    BurstErrors(u64),
    UncountedFailures {
        tool: &'static str,
    },

    // The figure is known only within a range.
    ClientDelay,
    Buffered,
    NotReported(RequestMetric),
    EstimatedTokens,
    Abandoned,
    Rounding,
    PrefixRounding,
    ShortSpan,
    CarryOver,
    MissedScrapes {
        seen: f64,
        error: Option<String>,
    },
    NoEdgeReading,
    SharedScrapeInterval,
    SeveralProcesses,
    WideBuckets,
    OpenSearch,
    ZeroTimings {
        tool: &'static str,
    },
    SlotWaitLeftOut,
    Unfinished {
        tool: &'static str,
        requests: u64,
    },
    ReferenceRange,

    // These concern a verdict or a probe, and no one figure.
    Noise {
        confidence: f64,
        /// For a comparison of runs or targets, how far from the limit it would have decided, as a share of that.
        smallest_change: Option<f64>,
        outlook: Outlook,
    },
    ProbeTooShort {
        probe: Duration,
        reply: Duration,
    },
    ProbeTooLight {
        offered: f64,
    },
    AbortUnchecked {
        metric: String,
    },
}

/// What would decide a comparison whose limit lies within its noise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlook {
    /// This many more. With `in_each`, in each of the runs or targets that it compares.
    Requests {
        more: u64,
        in_each: bool,
    },
    /// No length of run would help, as figures move too far between runs.
    Drift,
    /// The same, going by the runs of a history.
    Spread,
    TooClose,
    NoInterval,
}

impl Reason {
    /// How many requests of the planned load it leaves with no record. Infinite if that is not known.
    pub(super) fn unrecorded(&self) -> f64 {
        match self {
            Self::LostRecords { due, found } => due.abs_diff(*found) as f64,
            // These stages ran to their end, with less load.
            Self::Recorded(Doubt::MaxRate { .. }) => 0.0,
            Self::Interrupted | Self::Aborted | Self::Broken | Self::Recorded(_) => f64::INFINITY,
            Self::StrayRecords(_) | Self::NothingSent => f64::INFINITY,
            _ => 0.0,
        }
    }

    /// Whether a part of the run never happened, or has no record.
    pub fn is_partial(&self) -> bool {
        match self {
            Self::Recorded(Doubt::OtherLoad { .. }) | Self::NothingSent => false,
            _ => matches!(self, Self::Recorded(_)) || self.unrecorded() > 0.0,
        }
    }

    /// Whether benchrun, and not the server or the scenario, was the limit.
    pub fn is_the_clients(&self) -> bool {
        matches!(
            self,
            Self::LateSends { .. } | Self::LongStall { .. } | Self::ClientErrors { .. } | Self::BurstErrors(_)
        )
    }
}
