//! Joins the shards of a run into one. Whatever is wrong with a shard becomes a doubt, which rules out a pass.

mod compatibility;
mod part;
mod recording;
mod records;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use self::part::{Member, Part};
use super::{Header, OpenError, RunWriter, SavedCase, SavedRun};
use crate::engine::Shard;
use crate::measure::{Doubt, ShardFault};

/// How many lost shards are named.
const LISTED: usize = 10;

/// The shards that belong together, each once, and what is wrong with the rest.
pub struct Shards {
    /// At least one, in order of their numbers.
    members: Vec<Member>,
    faults: Vec<ShardFault>,
}

impl Shards {
    /// Takes each place that the user named, with what was found there. If none holds a shard, it says why not.
    pub fn gather(found: Vec<(String, Result<SavedRun, OpenError>)>) -> Result<Self, Vec<ShardFault>> {
        let (mut candidates, mut faults) = (Vec::new(), Vec::new());
        for (place, run) in found {
            match run.map(|run| (run.header.shard, run)) {
                Ok((Some(shard), run)) if (1..=shard.count).contains(&shard.number) => {
                    candidates.push(Member { place, shard, run });
                }
                Ok(_) => faults.push(ShardFault::NotAShard { place }),
                Err(error) => faults.push(ShardFault::Unreadable { error: error.to_string() }),
            }
        }
        let Some(typical) = compatibility::most_typical(&candidates) else { return Err(faults) };
        let differences: Vec<_> = candidates.iter().map(|member| compatibility::difference(member, typical)).collect();
        let count = typical.shard.count;

        let mut members = BTreeMap::<u32, Member>::new();
        for (member, difference) in candidates.into_iter().zip(differences) {
            let Member { place, shard, .. } = &member;
            if let Some(difference) = difference {
                faults.push(ShardFault::OfAnotherRun { shard: shard.to_string(), place: place.clone(), difference });
            } else if let Some(first) = members.get(&shard.number) {
                faults.push(ShardFault::GivenTwice {
                    shard: shard.to_string(),
                    places: [first.place.clone(), place.clone()],
                });
            } else {
                members.insert(shard.number, member);
            }
        }
        faults.extend(lost(&members, count));
        Ok(Self { members: members.into_values().collect(), faults })
    }

    /// The header of the merged run.
    pub fn header(&self) -> Header {
        let headers = || self.members.iter().map(|member| &member.run.header);
        let first = self.members[0].run.header.clone();
        Header {
            started_at: headers().map(|header| header.started_at).fold(first.started_at, Ord::min),
            labels: headers().rev().flat_map(|header| header.labels.clone()).collect(),
            shard: None,
            ..first
        }
    }

    /// Writes the case `name` from every shard that finished it. If none did, there is not even a plan: it says why.
    pub fn merge_case(&self, name: &str, writer: &mut RunWriter) -> io::Result<Result<SavedCase, Vec<ShardFault>>> {
        let (mut parts, mut faults) = (Vec::new(), self.faults.clone());
        for Member { place, shard, run } in &self.members {
            match run.case(name) {
                Some(case) => parts.push(Part { shard: *shard, case, shift: Duration::ZERO }),
                None => faults.push(ShardFault::Unfinished {
                    shard: shard.to_string(),
                    place: place.clone(),
                    scenario: name.into(),
                }),
            }
        }
        let Some(mut recording) = recording::join(&mut parts) else { return Ok(Err(faults)) };
        faults.extend(records::copy_records(&parts, writer)?);
        faults.extend(records::copy_scrapes(&parts, writer)?);
        recording.doubts.splice(..0, faults.into_iter().map(Doubt::Shards));
        writer.finish_case(parts[0].case.plan.clone(), recording).map(Ok)
    }
}

fn lost(members: &BTreeMap<u32, Member>, count: u32) -> Option<ShardFault> {
    let absent = (1..=count).filter(|number| !members.contains_key(number));
    let first: Vec<_> = absent.take(LISTED).map(|number| Shard { number, count }.to_string()).collect();
    (!first.is_empty()).then(|| ShardFault::Missing { first, count: count as usize - members.len() })
}
