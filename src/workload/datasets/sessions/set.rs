//! All the sessions of a file or a folder, scaled and cut to the dataset's limits.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;

use super::agent;
use super::linked_rows::{LINK_FIELDS, LinkedRows};
use super::session::Session;
use crate::plan::{Key, SessionsSource};
use crate::workload::datasets::spool::Spool;
use crate::workload::datasets::{limits, trace};
use crate::workload::error::LoadError;
use crate::workload::formats::{self, FileSummary, fields};
use crate::workload::generator::Lengths;
use crate::workload::progress::LoadProgress;
use crate::workload::row_counts::RowCounts;

const EXTENSIONS: [&str; 7] = ["json", "jsonl", "ndjson", "csv", "tsv", "parquet", "gz"];
const EXPECTED_FIELDS: &str =
    "`requests`, each with `in` and `out`; or a trace's lengths, with a `session_id` or `chat_id`";

#[derive(Default)]
pub struct SessionSet {
    /// In order of their starts, or of their files.
    pub(super) sessions: Vec<Session>,
    pub(super) is_folder: bool,
    pub(super) scale: f64,
    pub(super) spool: Spool,
    pub(super) counts: RowCounts,
    pub(super) digest: u64,
}

impl SessionSet {
    pub fn read(source: &SessionsSource, progress: &mut dyn LoadProgress) -> Result<Self, LoadError> {
        let (is_folder, mut last_summary, mut timed_files) = (source.path.is_dir(), None, 0);
        let mut set = Self { is_folder, scale: source.scale, ..Self::default() };
        for file in if is_folder { files_in(&source.path)? } else { vec![source.path.clone()] } {
            let (sessions, summary) = set.read_file(&file, source, progress)?;
            let name = file.file_name().filter(|_| is_folder).map(|name| fields::excerpt(&name.to_string_lossy()));
            set.counts.add_file(summary.counts.clone(), name.as_deref());
            set.digest = Key::new(set.digest).indexed(summary.digest).bits();
            timed_files += usize::from(sessions.iter().any(|session| session.start.is_some()));
            set.sessions.extend(sessions);
            last_summary = Some(summary);
        }
        // Each file's times count from its own first row, so those of several cannot be put in order.
        if timed_files > 1 || set.sessions.iter().any(|session| session.start.is_none()) {
            set.sessions.iter_mut().for_each(|session| session.start = None);
        }
        match last_summary {
            None => Err(format!("the folder `{}` has no JSON, CSV or Parquet file", source.path.display()).into()),
            Some(summary) if set.sessions.is_empty() => Err(summary.no_usable_rows(&set.counts)),
            Some(_) => Ok(set),
        }
    }

    fn read_file(
        &mut self,
        path: &Path,
        source: &SessionsSource,
        progress: &mut dyn LoadProgress,
    ) -> Result<(Vec<Session>, FileSummary), LoadError> {
        let mut expected = trace::expected_fields();
        expected.names.extend(LINK_FIELDS.into_iter().chain(["requests"]));
        (expected.description, expected.used) = (EXPECTED_FIELDS.into(), None);
        let (mut sessions, mut linked) = (Vec::new(), LinkedRows::new(source));
        let mut summary = formats::read_rows(path, &expected, progress, &mut |place, row| {
            if !agent::is_session(row) {
                return linked.push(place, row, &mut self.spool);
            }
            sessions.push(agent::read(row, place, source.block_tokens, &mut self.spool)?);
            Ok(())
        })?;
        sessions.extend(linked.into_sessions(&mut summary.counts).map_err(|cause| summary.error(&cause))?);
        sessions.iter_mut().for_each(|session| fit(session, source, &mut summary.counts));
        sessions.retain(|session| !session.requests.is_empty());
        Ok((sessions, summary))
    }
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let is_data = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension))
    };
    let paths = fs::read_dir(folder).and_then(|entries| entries.map_ok(|entry| entry.path()).collect());
    let paths: Vec<_> = paths.map_err(|error| format!("cannot read `{}`: {error}", folder.display()))?;
    Ok(paths.into_iter().filter(is_data).sorted().collect())
}

/// Scales a session, caps its waits, and ends it before the first request that is over the limits.
fn fit(session: &mut Session, source: &SessionsSource, counts: &mut RowCounts) {
    // A request that was cut off has a recorded length of 0, and no server can be asked for that.
    let scaled = |tokens: u32| ((f64::from(tokens) * source.scale).round() as u32).max(1);
    for request in &mut session.requests {
        request.lengths = Lengths { input: scaled(request.lengths.input), output: scaled(request.lengths.output) };
        request.step.think_time = request.step.think_time.min(source.max_think_time.unwrap_or(Duration::MAX));
    }
    let mut checks = session.requests.iter().map(|request| limits::check(source.limits, request.lengths)).enumerate();
    let Some((end, reason)) = checks.find_map(|(number, check)| Some((number, check.err()?))) else { return };
    let first_place = session.requests[0].place;
    for place in session.requests.drain(end..).map(|request| request.place).dedup() {
        match end {
            // The row is a whole session.
            1.. if place == first_place => {
                counts.note_incomplete(&format!("cut short before a request {reason}"), place)
            }
            _ => counts.drop_usable_row(&format!("at or after a request {reason}"), place),
        }
    }
}
