//! Joins the shards' recordings of a case on one clock, and checks that each stage began together.

use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;

use super::Part;
use crate::engine::Shard;
use crate::measure::{Abort, Ending, Recording, Span, figure};

/// A stage may begin this far apart on two shards, or a twentieth of its length if that is more.
pub const LEAST_TOLERANCE: Duration = Duration::from_millis(250);

/// Also sets each part's shift. `None` if there are no parts.
pub fn join(parts: &mut [Part]) -> Option<Recording> {
    // The clock of a shard that sent nothing never started.
    let first = &parts.iter().map(|part| &part.case.recording).min_by_key(|it| (it.spans.is_empty(), it.started_at))?;
    let mut joined = Recording { started_at: first.started_at, salt: first.salt, ..Recording::default() };
    for part in parts.iter_mut() {
        part.shift = (part.case.recording.started_at - joined.started_at).to_std().unwrap_or_default();
    }
    for Part { shard, case, .. } in parts.iter() {
        joined.doubts.extend(case.recording.doubts.iter().map(|doubt| format!("shard {shard}: {doubt}")));
        if case.recording.ending == Ending::Interrupted {
            joined.doubts.push(format!("shard {shard} was interrupted"));
        }
    }
    for versions in spans_by_stage(parts).values() {
        joined.doubts.extend(stragglers(versions, parts));
        joined.spans.extend(versions.iter().map(|(_, span)| span.clone()).reduce(|all, span| Span {
            start: all.start.min(span.start),
            end: all.end.max(span.end),
            started: all.started.saturating_add(span.started),
            ..all
        }));
    }
    joined.ending = ending(parts);
    joined.warnings = parts.iter().flat_map(|part| &part.case.recording.warnings).unique().cloned().collect();
    if parts.iter().any(|part| part.case.recording.salt != joined.salt) {
        let advice = "give them the same `--start-at`";
        joined.warnings.push(format!("the shards salted their prompts differently and shared no prefix; {advice}"));
    }
    Some(joined)
}

/// Each shard's span of each stage on each target, on the common clock.
fn spans_by_stage<'a>(parts: &[Part<'a>]) -> IndexMap<(&'a str, &'a str), Vec<(Shard, Span)>> {
    let mut stages = IndexMap::<_, Vec<_>>::new();
    for part in parts {
        for span in &part.case.recording.spans {
            let shifted = Span { start: span.start + part.shift, end: span.end + part.shift, ..span.clone() };
            stages.entry((span.target.as_str(), span.stage.as_str())).or_default().push((part.shard, shifted));
        }
    }
    stages
}

/// The shards that began a stage too late or never, in words.
fn stragglers(versions: &[(Shard, Span)], parts: &[Part]) -> Vec<String> {
    let Some((leader, first)) = versions.iter().min_by_key(|(_, span)| span.start) else { return Vec::new() };
    let tolerance = LEAST_TOLERANCE.max((first.end - first.start) / 20);
    let doubt = |Part { shard, case, .. }: &Part| {
        let on = if case.plan.targets.len() > 1 { format!(" on `{}`", first.target) } else { String::new() };
        let stage = format!("stage `{}`{on}", first.stage);
        let Some((_, span)) = versions.iter().find(|(owner, _)| owner == shard) else {
            return (case.recording.ending == Ending::Complete).then(|| format!("shard {shard} never began {stage}"));
        };
        let delay = span.start - first.start;
        let [late, allowed] = [delay, tolerance].map(|time| figure::seconds(time.as_secs_f64()));
        (delay > tolerance).then(|| {
            format!("shard {shard} was late: it began {stage} {late} after shard {leader}, and {allowed} is allowed")
        })
    };
    parts.iter().filter_map(doubt).collect()
}

/// The gravest of the shards' endings.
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
