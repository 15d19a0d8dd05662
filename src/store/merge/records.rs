//! Streams the shards' records and scrapes into one run. An error is the writer's; a shard's own fault is a doubt.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use itertools::Itertools;

use super::part::Part;
use crate::engine::{Shard, Sink};
use crate::measure::{Moment, Record, Scrape, ShardFault};

/// In the order in which they ended, with one record of each shard in memory.
pub fn copy_records(parts: &[Part], sink: &mut dyn Sink) -> io::Result<Vec<ShardFault>> {
    let faults = RefCell::new(Vec::new());
    let streams = parts.iter().filter_map(|part| {
        let report = |error| faults.borrow_mut().push(damaged(part.shard, error));
        let records = part.case.stream.iter_records().map_err(report).ok()?;
        let checked = records.map_while(move |record| record.and_then(|it| owned(it, part.shard)).map_err(report).ok());
        Some(checked.map(|record| shifted(record, part.shift)))
    });
    streams.kmerge_by(|a, b| a.done < b.done).try_for_each(|record| sink.record(&record))?;
    Ok(faults.into_inner())
}

/// Every shard scraped the same server, so only the one that watched it for longest is kept.
pub fn copy_scrapes(parts: &[Part], sink: &mut dyn Sink) -> io::Result<Vec<ShardFault>> {
    let (sound, faults): (Vec<_>, Vec<_>) = parts
        .iter()
        .map(|part| last_reading(part).map(|last| (last, part)).map_err(|error| damaged(part.shard, error)))
        .partition_result();
    if let Some((_, part)) = sound.into_iter().max_by_key(|(last, _)| *last) {
        for scrape in part.case.stream.iter_scrapes()? {
            let scrape = scrape?;
            sink.scrape(&Scrape { at: scrape.at + part.shift, ..scrape })?;
        }
    }
    Ok(faults)
}

fn last_reading(part: &Part) -> io::Result<Option<Moment>> {
    let readings = part.case.stream.iter_scrapes()?.filter_ok(|scrape| scrape.error.is_none());
    readings.process_results(|readings| readings.map(|scrape| scrape.at + part.shift).max())
}

fn owned(record: Record, shard: Shard) -> io::Result<Record> {
    if record.index % u64::from(shard.count) != shard.index(0) {
        return Err(io::Error::other(format!("it holds request {}, which is another shard's", record.index)));
    }
    Ok(record)
}

fn shifted(mut record: Record, shift: Duration) -> Record {
    let Record { due, admitted, sent, first_token, first_answer, last_token, done, .. } = &mut record;
    for moment in [admitted, sent, first_token, first_answer, last_token].into_iter().flatten().chain([due, done]) {
        *moment = *moment + shift;
    }
    record
}

fn damaged(shard: Shard, error: io::Error) -> ShardFault {
    ShardFault::Damaged { shard: shard.to_string(), error: error.to_string() }
}
