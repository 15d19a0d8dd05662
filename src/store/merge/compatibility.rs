//! Whether two shards are of one run: the same plan, split in the same way and started together.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::part::Member;
use super::recording::LEAST_TOLERANCE;
use crate::measure::figure;
use crate::plan::Scenario;
use crate::store::SavedCase;
use crate::store::saved_plan::SavedPlan;

/// The first member of the largest group that agrees, so that one shard of another run does not exclude the rest.
pub fn most_typical(candidates: &[Member]) -> Option<&Member> {
    // One that was killed may have no plan, so those with the most cases are compared with first.
    let mut fullest_first: Vec<_> = candidates.iter().collect();
    fullest_first.sort_by_key(|member| std::cmp::Reverse(member.run.cases.len()));
    let mut groups = Vec::<(&Member, usize)>::new();
    for member in fullest_first {
        match groups.iter_mut().find(|(first, _)| difference(member, first).is_none()) {
            Some((_, size)) => *size += 1,
            None => groups.push((member, 1)),
        }
    }
    groups.into_iter().rev().max_by_key(|(_, size)| *size).map(|(first, _)| first)
}

/// The first way in which `member` is not of the same run as `typical`.
pub fn difference(member: &Member, typical: &Member) -> Option<String> {
    let (ours, theirs) = (&member.run.header, &typical.run.header);
    if member.shard.count != typical.shard.count {
        return Some(format!("the others are parts of {}", typical.shard.count));
    }
    if ours.version != theirs.version {
        return Some(format!("benchrun {} sent it, and {} the others", ours.version, theirs.version));
    }
    if ours.selected != theirs.selected {
        return Some("it has other scenarios".into());
    }
    let mut pairs = member.run.cases.iter().zip(&typical.run.cases);
    let other_plan = pairs
        .clone()
        .find_map(|(ours, theirs)| plan_difference(&ours.plan, &theirs.plan).or_else(|| file_difference(ours, theirs)));
    other_plan.or_else(|| pairs.next().and_then(|(ours, theirs)| start_difference(ours, theirs)))
}

fn plan_difference(ours: &Scenario, theirs: &Scenario) -> Option<String> {
    let (our_fields, their_fields) = (fingerprint(ours), fingerprint(theirs));
    let (key, _) = our_fields.as_object()?.iter().find(|(key, value)| their_fields[key] != **value)?;
    Some(format!("`{}` differs in its `{key}`", ours.name))
}

fn file_difference(ours: &SavedCase, theirs: &SavedCase) -> Option<String> {
    let differs =
        |(name, digest): &(&String, &u64)| theirs.recording.digests.get(*name).is_some_and(|it| it != *digest);
    let (dataset, _) = ours.recording.digests.iter().find(differs)?;
    Some(format!("the file of dataset `{dataset}` has other rows"))
}

/// The salt comes from `--start-at`, so a shard with the same one is late and one with another is of another run.
fn start_difference(ours: &SavedCase, theirs: &SavedCase) -> Option<String> {
    let (ours, theirs) = (&ours.recording, &theirs.recording);
    let apart = (ours.started_at - theirs.started_at).abs().to_std().unwrap_or_default();
    (ours.salt != theirs.salt && apart > LEAST_TOLERANCE).then(|| {
        let apart = figure::seconds(apart.as_secs_f64());
        format!("it started {apart} apart from the others; give every shard the same `--start-at`")
    })
}

/// A plan without what may differ between hosts: the folders of its files, and the wording of its source.
fn fingerprint(plan: &Scenario) -> Value {
    let bare = |path: &Path| PathBuf::from(path.file_name().unwrap_or_default());
    let mut plan = plan.clone();
    for path in plan.datasets.iter_mut().filter_map(|dataset| dataset.source.path_mut()) {
        *path = bare(path);
    }
    for target in &mut plan.targets {
        target.tokenizer = target.tokenizer.as_ref().map(|name| bare(name.as_ref()).display().to_string());
        (target.transport.ca_cert, target.transport.client_cert) = (None, None);
    }
    let mut fingerprint = serde_json::to_value(SavedPlan::from(plan)).expect("a plan is plain data");
    drop_wording(&mut fingerprint);
    fingerprint
}

fn drop_wording(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_wording),
        Value::Object(fields) => {
            fields.retain(|key, _| key != "quote" && key != "text");
            // A target has neither, and its `body` may use those names for something else.
            fields.iter_mut().filter(|(key, _)| *key != "targets").for_each(|(_, field)| drop_wording(field));
        }
        _ => {}
    }
}
