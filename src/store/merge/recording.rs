//! Joins the shards' recordings of a case on one clock, and checks that each stage began together.

use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;

use super::part::Part;
use crate::engine::Shard;
use crate::measure::{Abort, Doubt, Ending, Recording, ShardFault, Span, Stall};
use crate::plan::{Dataset, Source};

/// A stage may begin this far apart on two shards, or a twentieth of its length if that is more.
pub const LEAST_TOLERANCE: Duration = Duration::from_millis(250);

/// Also sets each part's shift. `None` if there are no parts.
pub fn join(parts: &mut [Part]) -> Option<Recording> {
    // The clock of a shard that sent nothing never started.
    let first = &parts.iter().map(|part| &part.case.recording).min_by_key(|it| (it.spans.is_empty(), it.started_at))?;
    let mut joined = Recording {
        started_at: first.started_at,
        salt: first.salt,
        digests: first.digests.clone(),
        servers: first.servers.clone(),
        ..Recording::default()
    };
    for part in parts.iter_mut() {
        part.shift = (part.case.recording.started_at - joined.started_at).to_std().unwrap_or_default();
    }
    for Part { shard, case, shift } in parts.iter() {
        let on_shard = |doubt: &Doubt| Doubt::OnShard { shard: shard.to_string(), doubt: Box::new(doubt.clone()) };
        joined.doubts.extend(case.recording.doubts.iter().map(on_shard));
        if case.recording.ending == Ending::Interrupted {
            joined.doubts.push(Doubt::Shards(ShardFault::Interrupted { shard: shard.to_string() }));
        }
        // One shard's burst queues the requests of all.
        joined.stalls.extend(case.recording.stalls.iter().map(|stall| Stall {
            start: stall.start + *shift,
            end: stall.end + *shift,
            backlog_end: stall.backlog_end + *shift,
            ..*stall
        }));
    }
    for versions in spans_by_stage(parts).values() {
        joined.doubts.extend(late_shards(versions, parts).into_iter().map(Doubt::Shards));
        let mut of_tenants = IndexMap::<_, Span>::new();
        for span in versions.iter().flat_map(|(_, span)| span.loads()) {
            of_tenants.entry(&span.tenant).and_modify(|all| all.cover(span)).or_insert_with(|| span.clone());
        }
        of_tenants.into_values().for_each(|span| span.add_to(&mut joined.spans));
    }
    joined.ending = ending(parts);
    joined.warnings = parts.iter().flat_map(|part| &part.case.recording.warnings).unique().cloned().collect();
    let has_one_salt = parts.iter().all(|part| part.case.recording.salt == joined.salt);
    if !has_one_salt && parts[0].case.plan.datasets.iter().any(shares_salted_prefixes) {
        joined.doubts.push(Doubt::Shards(ShardFault::DifferentSalts));
    }
    Some(joined)
}

fn shares_salted_prefixes(dataset: &Dataset) -> bool {
    let shares = match &dataset.source {
        Source::Synthetic(synthetic) => synthetic.prefix_tokens > 0,
        Source::Sonnet { prefix_tokens, .. } => *prefix_tokens > 0,
        Source::Sharegpt { .. } | Source::File(_) | Source::Trace { .. } => true,
        Source::Recorded(_) | Source::Sessions(_) => true,
        Source::Mix { .. } => false,
    };
    shares && dataset.salt != Some(false)
}

/// Each shard's span of each stage on each target, on the common clock.
fn spans_by_stage<'a>(parts: &[Part<'a>]) -> IndexMap<(&'a str, &'a str), Vec<(Shard, Span)>> {
    let mut stages = IndexMap::<_, Vec<_>>::new();
    for part in parts {
        for span in &part.case.recording.spans {
            let shifted = shifted(span, part.shift);
            stages.entry((span.target.as_str(), span.stage.as_str())).or_default().push((part.shard, shifted));
        }
    }
    stages
}

fn shifted(span: &Span, shift: Duration) -> Span {
    let tenants = span.tenants.iter().map(|own| shifted(own, shift)).collect();
    Span { start: span.start + shift, end: span.end + shift, tenants, ..span.clone() }
}

/// The shards that began a stage too late or never.
fn late_shards(versions: &[(Shard, Span)], parts: &[Part]) -> Vec<ShardFault> {
    let Some((leader, first)) = versions.iter().min_by_key(|(_, span)| span.start) else { return Vec::new() };
    let tolerance = LEAST_TOLERANCE.max((first.end - first.start) / 20);
    let doubt = |Part { shard, case, .. }: &Part| {
        let (stage, target) = (first.stage.clone(), (case.plan.targets.len() > 1).then(|| first.target.clone()));
        let Some((_, span)) = versions.iter().find(|(owner, _)| owner == shard) else {
            let skipped = ShardFault::SkippedStage { shard: shard.to_string(), stage, target };
            return (case.recording.ending == Ending::Complete).then_some(skipped);
        };
        let delay = span.start - first.start;
        (delay > tolerance).then(|| ShardFault::Late {
            shard: shard.to_string(),
            leader: leader.to_string(),
            stage,
            target,
            late_s: delay.as_secs_f64(),
            allowed_s: tolerance.as_secs_f64(),
        })
    };
    parts.iter().filter_map(doubt).collect()
}

/// The worst of the shards' endings.
fn ending(parts: &[Part]) -> Ending {
    let endings = parts.iter().map(|Part { shard, case, shift }| match &case.recording.ending {
        Ending::Aborted(abort) => {
            let detail = format!("on shard {shard}, {}", abort.detail);
            (0, Ending::Aborted(Abort { at: abort.at + *shift, detail, ..abort.clone() }))
        }
        Ending::Broken(reason) => (1, Ending::Broken(format!("shard {shard}: {reason}"))),
        Ending::Interrupted => (2, Ending::Interrupted),
        Ending::Complete => (3, Ending::Complete),
    });
    endings.min_by_key(|(rank, _)| *rank).map(|(_, ending)| ending).unwrap_or_default()
}
