//! Rebuilds the case that was running when a run died. Any file may end in a partial write, so each is read up to the
//! first thing that cannot be parsed.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::journal::{CaseStart, Checkpoint};
use crate::measure::{Ending, Moment, Record, Recording, Span};
use crate::plan::Scenario;
use crate::store::files::{GAPS, JOURNAL, REQUESTS, SCRAPES, naming};
use crate::store::stream::{Ranges, SavedCase, Stream, gaps_fit};
use crate::store::{checksum, gaps, scrapes};

/// Byte offsets into a run's three data files.
#[derive(Clone, Copy)]
pub struct Offsets {
    pub requests: u64,
    pub gaps: u64,
    pub scrapes: u64,
}

/// What the records say about the spans. They are flushed more often than the journal, so they are more recent.
#[derive(Default)]
struct RecordedSpans {
    spans: IndexMap<SpanKey, Span>,
    /// The last moment at which the run is known to have been alive.
    last_moment: Moment,
}

/// A target, a stage, a tenant and a probe.
type SpanKey = (Arc<str>, Arc<str>, Option<Arc<str>>, Option<u32>);

/// A file's text up to its last line break. Empty if there is no such file.
pub fn complete_lines(path: &Path) -> io::Result<String> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        bytes => bytes.map_err(naming(path))?,
    };
    let length = memchr::memrchr(b'\n', &bytes).map_or(0, |last| last + 1);
    Ok(String::from_utf8_lossy(&bytes[..length]).into_owned())
}

/// The case after the index's first `position` entries, whose data begins at `start`. `None` if it had not begun.
/// It may continue one of the `indexed` cases.
pub fn recover_case(
    folder: &Path,
    position: usize,
    start: Offsets,
    indexed: &IndexMap<String, SavedCase>,
) -> io::Result<Option<SavedCase>> {
    let journal = complete_lines(&folder.join(JOURNAL))?;
    let mut lines = journal.lines();
    let Some(begun) = lines.next().and_then(parse_sealed::<CaseStart>).filter(|it| it.position == position) else {
        return Ok(None);
    };
    let plan = Scenario::from(begun.plan);
    let checkpoints = lines.map_while(parse_sealed::<Checkpoint>);
    let mut recording = checkpoints.fold(Recording::default(), |old, checkpoint| checkpoint.apply_to(old));
    let earlier = indexed.get(&plan.name);
    if let Some(earlier) = earlier.filter(|earlier| earlier.recording.spans.len() > recording.spans.len()) {
        recording = earlier.recording.clone();
    }
    let earlier_end = earlier.iter().flat_map(|earlier| &earlier.recording.spans).map(|span| span.end).max();
    let mut recorded = RecordedSpans { last_moment: earlier_end.unwrap_or_default(), ..RecordedSpans::default() };
    let end = scan(folder, &plan.name, start, &mut recorded)?;
    recording.spans = recorded.reconcile(recording.spans);
    recording.ending = Ending::Interrupted;
    let ranges = Ranges {
        requests: start.requests..end.requests,
        gaps: start.gaps..end.gaps,
        scrapes: start.scrapes..end.scrapes,
    };
    let stream = Stream::new(folder, earlier.map(|earlier| &earlier.stream), ranges);
    Ok(Some(SavedCase { plan, recording, stream }))
}

fn parse_sealed<T: DeserializeOwned>(line: &str) -> Option<T> {
    serde_json::from_str(line).ok().filter(|_| checksum::is_intact(line) == Some(true))
}

/// Finds where the scenario's readable data ends. A run that is still going may already have begun the next one.
fn scan(folder: &Path, scenario: &str, start: Offsets, recorded: &mut RecordedSpans) -> io::Result<Offsets> {
    let mut end = start;
    let mut requests = open_at(&folder.join(REQUESTS), start.requests)?;
    let mut gap_bytes = open_at(&folder.join(GAPS), start.gaps)?;
    while let Some((mut record, length)) = next_line::<Record>(&mut requests)?
        && *record.scenario == *scenario
        && gaps::decode(&mut gap_bytes, &mut record.gaps).is_ok()
        && gaps_fit(&record)
    {
        recorded.add(&record);
        end.requests += length;
        end.gaps = gap_bytes.stream_position()?;
    }
    let mut scrapes = open_at(&folder.join(SCRAPES), start.scrapes)?;
    while let Some((scrape, length)) = next_line::<scrapes::Line>(&mut scrapes)?
        && scrape.scenario() == scenario
    {
        end.scrapes += length;
    }
    Ok(end)
}

fn open_at(path: &Path, offset: u64) -> io::Result<BufReader<File>> {
    let mut file = File::open(path).map_err(naming(path))?;
    file.seek(SeekFrom::Start(offset)).map_err(naming(path))?;
    Ok(BufReader::new(file))
}

/// The next line's value and its length in bytes. `None` unless the line is complete and valid.
fn next_line<T: DeserializeOwned>(input: &mut impl BufRead) -> io::Result<Option<(T, u64)>> {
    let mut line = Vec::new();
    let length = input.read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line).ok().filter(|_| line.ends_with(b"\n")).map(|value| (value, length as u64)))
}

impl RecordedSpans {
    fn add(&mut self, record: &Record) {
        self.last_moment = self.last_moment.max(record.done);
        if record.turn != 1 {
            return;
        }
        let key = (record.target.clone(), record.stage.clone(), record.tenant.clone(), record.probe);
        let span = self.spans.entry(key).or_insert_with(|| Span {
            target: record.target.to_string(),
            stage: record.stage.to_string(),
            tenant: record.tenant.as_deref().map(String::from),
            probe: record.probe,
            start: record.due,
            ..Span::default()
        });
        span.start = span.start.min(record.due);
        span.end = span.end.max(record.due);
        span.started += 1;
    }

    /// The journal's spans, brought up to date and cut off where the run died, and then any that it lacks.
    fn reconcile(mut self, journaled: Vec<Span>) -> Vec<Span> {
        let mut journaled: Vec<_> = journaled.iter().flat_map(Span::loads).cloned().collect();
        journaled.retain(|span| span.started > 0 || span.start <= self.last_moment);
        for span in &mut journaled {
            let tenant = span.tenant.as_deref().map(Arc::from);
            let key = (span.target.as_str().into(), span.stage.as_str().into(), tenant, span.probe);
            let recorded = self.spans.shift_remove(&key).unwrap_or_default();
            let end = span.end.max(recorded.end).min(self.last_moment).max(span.start);
            span.end_with(end, span.started.max(recorded.started));
        }
        let mut spans = Vec::new();
        journaled.into_iter().chain(self.spans.into_values()).for_each(|span| span.add_to(&mut spans));
        spans
    }
}
