//! The words for each reason why a verdict is inconclusive, and what to do about it.

use std::time::Duration;

use super::outcome::{Problem, ReasonCode, Test, Verdict};
use crate::measure::figure::{self, count, counted, share};
use crate::measure::{Doubt, ShardFault};
use crate::query::{Lengths, Outlook, Reason};

/// A reason as a built-in check that did not hold. `place` is such as `` stage `peak` ``.
pub fn problem(reason: &Reason, place: Option<&str>) -> Problem {
    let message = place.map_or_else(|| describe(reason), |place| format!("{place}: {}", describe(reason)));
    let (reason, help) = (Some(code(reason)), Some(remedy(code(reason)).to_owned()));
    Problem { reason, help, ..Problem::new(Verdict::Inconclusive, message) }
}

pub fn describe(reason: &Reason) -> String {
    match reason {
        Reason::Interrupted => "the run was interrupted, so its results are partial".into(),
        Reason::Aborted => "the scenario was aborted".into(),
        Reason::Broken => "the scenario could not run to its end".into(),
        Reason::Recorded(recorded) => doubt(recorded),
        Reason::LostRecords { due, found } => {
            format!("{} came due, but there are records of {}", counted(*due, "request"), count(*found))
        }
        Reason::StrayRecords(records) => format!("the run has {} of no stage that began", counted(*records, "record")),
        Reason::StageCut { stage, share: sent } => {
            format!("the scenario's `requests` cut `{stage}` to {} of its load", share(*sent))
        }
        Reason::NothingSent => "load was planned, but no request was sent".into(),
        Reason::ShortReplies(lengths) => short("replies were far shorter than the length that was forced", lengths),
        Reason::CutPrompts(lengths) => short("prompts were truncated, by the server's count", lengths),
        Reason::LateSends { late, requests, worst } => format!(
            "the client (benchrun itself) fell behind: it sent {} of {} late, by up to {}",
            count(*late),
            counted(*requests, "request"),
            time(*worst),
        ),
        Reason::LongStall { stalled, of } => {
            format!(
                "the client is the limit: benchrun was paused or too busy to read for {} of {}",
                time(*stalled),
                time(*of)
            )
        }
        Reason::ClientErrors { failed, example } => {
            format!("the client (benchrun itself) could not make {}: {example}", counted(*failed, "request"))
        }
        Reason::BurstErrors(failed) => {
            format!(
                "{} failed in the burst that the client (benchrun itself) sent after a stall",
                counted(*failed, "request")
            )
        }
        Reason::UncountedFailures { tool } => format!("this file of {tool} does not count failed requests"),
        Reason::ClientDelay => "the client (benchrun itself) was late in sending or reading".into(),
        Reason::Buffered => "tokens arrived together, so the stream does not show when they were made".into(),
        Reason::NotReported(metric) => format!("the server did not report `{}` for some replies", metric.name()),
        Reason::EstimatedTokens => "the server gave no token counts, so they are estimates".into(),
        Reason::Abandoned => "some users hung up, so it is not known how long their replies would have taken".into(),
        Reason::Rounding => "a percentile of this many values is known only within 0.1%".into(),
        Reason::PrefixRounding => "a shared prefix is known only to 16 tokens, or 1% of its length".into(),
        Reason::ShortSpan => "the time measured is short beside one reply".into(),
        Reason::CarryOver => "the server was still serving requests of the stage before".into(),
        Reason::MissedScrapes { seen, error } => {
            let error = error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
            format!("the server's metric was seen for {} of the time{error}", share(*seen))
        }
        Reason::NoEdgeReading => "the counter was not read at both ends of the load".into(),
        Reason::SharedScrapeInterval => "the counter rose between two scrapes that other load shares".into(),
        Reason::SeveralProcesses => "the scrapes reached several processes, or one that restarted".into(),
        Reason::WideBuckets => "the server's histogram shows only in which bucket each value lay".into(),
        Reason::OpenSearch => "the search leaves open that the capacity is higher".into(),
        Reason::ZeroTimings { tool } => {
            format!("{tool} timed some requests as 0, which means that it did not measure them")
        }
        Reason::SlotWaitLeftOut => "the file leaves out the wait before a request was sent".into(),
        Reason::Unfinished { tool, requests } => {
            format!("{tool} cancelled {} in flight when its time was up", counted(*requests, "request"))
        }
        Reason::ReferenceRange => "the runs of the history's reference give this figure only as a range".into(),
        Reason::Noise { confidence, smallest_change, outlook } => noise(*confidence, *smallest_change, *outlook),
        Reason::ProbeTooShort { probe, reply } => {
            format!("the probe lasted {}, too short to fill a server whose replies take {}", time(*probe), time(*reply))
        }
        Reason::ProbeTooLight { offered } => format!("the probe offered only {} of its load", share(*offered)),
        Reason::AbortUnchecked { metric } => format!("`abort if` was never checked, as no scrape had `{metric}`"),
    }
}

pub fn code(reason: &Reason) -> ReasonCode {
    match reason {
        Reason::Interrupted | Reason::Aborted | Reason::Broken => ReasonCode::Stopped,
        Reason::Recorded(recorded) => code_of_doubt(recorded),
        Reason::LostRecords { .. } | Reason::StrayRecords(_) => ReasonCode::LostRecords,
        Reason::StageCut { .. } => ReasonCode::StageCut,
        Reason::NothingSent => ReasonCode::NothingSent,
        Reason::ShortReplies(_) => ReasonCode::ShortReplies,
        Reason::CutPrompts(_) => ReasonCode::CutPrompts,
        Reason::LateSends { .. } | Reason::LongStall { .. } | Reason::ClientErrors { .. } | Reason::BurstErrors(_) => {
            ReasonCode::ClientLimit
        }
        Reason::ClientDelay => ReasonCode::ClientDelay,
        Reason::Buffered => ReasonCode::Buffered,
        Reason::NotReported(_) => ReasonCode::NotReported,
        Reason::EstimatedTokens => ReasonCode::EstimatedTokens,
        Reason::Abandoned => ReasonCode::Abandoned,
        Reason::Rounding | Reason::PrefixRounding => ReasonCode::Rounding,
        Reason::ShortSpan | Reason::CarryOver => ReasonCode::ShortSpan,
        Reason::MissedScrapes { .. } | Reason::NoEdgeReading => ReasonCode::MissedScrapes,
        Reason::SharedScrapeInterval => ReasonCode::StageEdge,
        Reason::SeveralProcesses => ReasonCode::SeveralProcesses,
        Reason::WideBuckets => ReasonCode::WideBuckets,
        Reason::OpenSearch => ReasonCode::OpenSearch,
        Reason::UncountedFailures { .. }
        | Reason::ZeroTimings { .. }
        | Reason::SlotWaitLeftOut
        | Reason::Unfinished { .. } => ReasonCode::ExternalFile,
        Reason::Noise { outlook: Outlook::Drift | Outlook::Spread, .. } => ReasonCode::Drift,
        Reason::Noise { .. } => ReasonCode::Noise,
        Reason::ReferenceRange => ReasonCode::Reference,
        Reason::ProbeTooShort { .. } | Reason::ProbeTooLight { .. } => ReasonCode::WeakProbe,
        Reason::AbortUnchecked { .. } => ReasonCode::AbortUnchecked,
    }
}

/// docs/gating.md has these same words, and a test keeps them so.
pub fn remedy(code: ReasonCode) -> &'static str {
    match code {
        ReasonCode::Stopped => "run the scenario again, to its end",
        ReasonCode::LostRecords => "run the scenario again, and keep its whole folder",
        ReasonCode::Shards => "merge every shard of one run, each once, and give them the same `--start-at`",
        ReasonCode::OtherLoad => "write the load that was sent, or run the scenario again",
        ReasonCode::StageCut => "raise the scenario's `requests`, or shorten the stages before",
        ReasonCode::NothingSent => "lengthen the stage, set a `pause` before it, or raise the scenario's `requests`",
        ReasonCode::Guard => "lower the load, or raise the target's `max_rate` or `max_requests`",
        ReasonCode::ShortReplies => {
            "make the server honour `ignore_eos`, or set `ignore_eos = false` if a length is only a cap"
        }
        ReasonCode::CutPrompts => {
            "raise the server's context length, send shorter prompts, or name the model's `tokenizer`"
        }
        ReasonCode::ClientLimit => "lower the load, give benchrun a machine of its own, or spread it with `--shard`",
        ReasonCode::ClientDelay => "leave more room to the limit, or give benchrun cores of its own",
        ReasonCode::Buffered => "turn off buffering in the proxy, or assert on `latency` or the server's own histogram",
        ReasonCode::NotReported => "turn on the server's usage details",
        ReasonCode::EstimatedTokens => "name the model's `tokenizer`",
        ReasonCode::Abandoned => "raise `abandon_after`, lower `abandon`, or assert on a lower percentile",
        ReasonCode::Rounding => "move the limit out of that range",
        ReasonCode::ShortSpan => "make the stage last ten replies or more",
        ReasonCode::MissedScrapes => "make sure that the metrics endpoint answers before the load and under it",
        ReasonCode::StageEdge => "set a `pause`, so that the counter is read between stages, or use longer windows",
        ReasonCode::SeveralProcesses => "list the address of each replica in `metrics_url`",
        ReasonCode::WideBuckets => "move the limit to a bucket's bound, or assert on `.mean`, which is exact",
        ReasonCode::AbortUnchecked => "correct the metric's name, or set the target's `metrics_url`",
        ReasonCode::WeakProbe => {
            "give each probe a `duration` of ten replies or more, and enough requests or `arrival = even`"
        }
        ReasonCode::OpenSearch => "widen the search's range, lower its `precision`, or lengthen its probes",
        ReasonCode::ExternalFile => {
            "send the load with benchrun, or with settings under which the tool measures every request"
        }
        ReasonCode::Noise => "send more requests, or leave more room to the limit",
        ReasonCode::Drift => {
            "leave more room to the limit, `interleave` the two builds, or set `drift` to what a history of this testbed shows"
        }
        ReasonCode::Reference => {
            "leave more room to the limit, or `benchrun history accept` a run that was measured closely"
        }
    }
}

pub fn test_name(test: Test) -> &'static str {
    match test {
        Test::Paired => "a paired test",
        Test::Unpaired => "an unpaired test",
        Test::History => "the spread of the history's reference",
    }
}

fn noise(confidence: f64, smallest_change: Option<f64>, outlook: Outlook) -> String {
    let outlook = match outlook {
        Outlook::Requests { more, in_each: false } => format!("it needs about {}", counted(more, "more request")),
        Outlook::Requests { more, in_each: true } => {
            format!("it needs about {} on each side", counted(more, "more request"))
        }
        Outlook::Drift => "`drift` is the limit, so more requests are unlikely to help".into(),
        Outlook::Spread => "the reference's runs differ too much for more requests to help".into(),
        Outlook::TooClose => "it is too close to the limit for a longer run to help".into(),
        Outlook::NoInterval => "the data give no interval".into(),
    };
    let sight = smallest_change
        .map(|change| format!(", which takes a distance of {} from the limit", share((change * 1e3).ceil() / 1e3)));
    format!("undecided at {} confidence{}: {outlook}", share(confidence), sight.unwrap_or_default())
}

fn code_of_doubt(doubt: &Doubt) -> ReasonCode {
    match doubt {
        Doubt::ClientGaveUp { .. } => ReasonCode::ClientLimit,
        Doubt::MaxRequests { .. } | Doubt::MaxRate { .. } => ReasonCode::Guard,
        Doubt::RateEnded { .. } => ReasonCode::NothingSent,
        Doubt::SearchCut { .. } => ReasonCode::StageCut,
        Doubt::OtherLoad { .. } => ReasonCode::OtherLoad,
        Doubt::OnShard { doubt, .. } => code_of_doubt(doubt),
        Doubt::Shards(_) => ReasonCode::Shards,
        Doubt::Text(_) => ReasonCode::Stopped,
    }
}

fn doubt(recorded: &Doubt) -> String {
    match recorded {
        Doubt::ClientGaveUp { stage, behind_s } => {
            format!(
                "the client is the limit: benchrun fell {behind_s:.1}s behind in stage `{stage}` and stopped sending"
            )
        }
        Doubt::MaxRequests { stage, target } => {
            format!("stage `{stage}` was stopped at the `max_requests` of target `{target}`")
        }
        Doubt::MaxRate { stage } => {
            format!("stage `{stage}` did not get its load: the target's `max_rate` held it back")
        }
        Doubt::RateEnded { stage } => {
            format!("stage `{stage}` did not get its load: its rate gave out before all its requests were due")
        }
        Doubt::SearchCut { stage } => format!("search `{stage}` was stopped by the scenario's `requests`"),
        Doubt::OtherLoad { difference } => format!("the load that was sent is not the one now written: {difference}"),
        Doubt::OnShard { shard, doubt: inner } => format!("shard {shard}: {}", doubt(inner)),
        Doubt::Shards(fault) => shard_fault(fault),
        Doubt::Text(text) => text.clone(),
    }
}

pub fn shard_fault(fault: &ShardFault) -> String {
    match fault {
        ShardFault::NotAShard { place } => format!("`{place}` is not a shard: it was run without `--shard`"),
        ShardFault::Unreadable { error } => format!("a shard cannot be read: {error}"),
        ShardFault::OfAnotherRun { shard, place, difference } => {
            format!("shard {shard} at `{place}` is of another run and was left out: {difference}")
        }
        ShardFault::GivenTwice { shard, places: [first, second] } => {
            format!("shard {shard} was given twice, at `{first}` and `{second}`")
        }
        ShardFault::Missing { first, count } => match (first.join(", "), count.saturating_sub(first.len())) {
            (listed, _) if *count == 1 => format!("shard {listed} is missing"),
            (listed, 0) => format!("shards {listed} are missing"),
            (listed, more) => format!("shards {listed} and {more} more are missing"),
        },
        ShardFault::Unfinished { shard, place, scenario } => {
            format!("shard {shard} at `{place}` stopped before it had finished `{scenario}`")
        }
        ShardFault::Interrupted { shard } => format!("shard {shard} was interrupted"),
        ShardFault::Damaged { shard, error } => format!("shard {shard} is damaged: {error}"),
        ShardFault::SkippedStage { shard, stage, target } => {
            format!("shard {shard} never began {}", stage_name(stage, target.as_deref()))
        }
        ShardFault::Late { shard, leader, stage, target, late_s, allowed_s } => format!(
            "shard {shard} was late: it began {} {} after shard {leader}, and {} is allowed",
            stage_name(stage, target.as_deref()),
            figure::seconds(*late_s),
            figure::seconds(*allowed_s),
        ),
        ShardFault::DifferentSalts => "the shards salted their prompts differently, and so shared no prefix".into(),
    }
}

/// `target` is given where the scenario has several.
pub fn stage_name(stage: &str, target: Option<&str>) -> String {
    format!("stage `{stage}`{}", on_target(target))
}

/// `` on `b` `` with a leading space, or nothing.
pub fn on_target(target: Option<&str>) -> String {
    target.map(|target| format!(" on `{target}`")).unwrap_or_default()
}

fn short(what: &str, Lengths { short, of, asked_tokens, found_tokens }: &Lengths) -> String {
    let [found, asked] = [found_tokens, asked_tokens].map(|tokens| tokens / (*short).max(1));
    format!(
        "{} of {} {what} ({} on average, for {} asked)",
        count(*short),
        count(*of),
        counted(found, "token"),
        count(asked)
    )
}

fn time(duration: Duration) -> String {
    figure::seconds(duration.as_secs_f64())
}
