//! The rows of a file that hold a prompt, with their estimated lengths.

use super::extract::Extractor;
use super::row::{Reply, Row};
use super::spec::{PromptLocation, TableSpec};
use super::spool::{Spool, SpoolRange};
use crate::workload::error::LoadError;
use crate::workload::formats::{self, FileSummary, RowError};
use crate::workload::progress::LoadProgress;
use crate::workload::row_counts::Place;
use crate::workload::tokenizer::estimate_tokens;

pub struct RowTable {
    pub(super) entries: Vec<Entry>,
    pub(super) summary: FileSummary,
    pub(super) is_sharegpt: bool,
    spool: Spool,
}

/// What stays in memory of each row. The counts are of its first request.
pub struct Entry {
    pub place: Place,
    pub range: SpoolRange,
    pub messages: usize,
    pub estimated_input: u32,
    pub estimated_output: Option<u32>,
}

impl RowTable {
    pub fn read(spec: &TableSpec, progress: &mut dyn LoadProgress) -> Result<Self, LoadError> {
        let extractor = Extractor::new(spec)?;
        let (mut entries, mut spool) = (Vec::new(), Spool::default());
        let summary = formats::read_rows(&spec.path, &extractor.expected_fields(), progress, &mut |place, value| {
            let mut row = extractor.row(value)?;
            if !spec.keeps_reply_text {
                for reply in row.turns.iter_mut().filter_map(|turn| turn.reply.as_mut()) {
                    *reply = Reply::Tokens(reply.tokens(estimate_tokens));
                }
            }
            entries.push(Entry {
                place,
                range: spool.push(&row).map_err(RowError::Malformed)?,
                messages: row.first_request_texts().count(),
                estimated_input: row.first_request_texts().map(estimate_tokens).sum(),
                estimated_output: row.turns[0].reply.as_ref().map(|reply| reply.tokens(estimate_tokens)),
            });
            Ok(())
        })?;
        Ok(Self { entries, summary, is_sharegpt: spec.prompt == PromptLocation::Sharegpt, spool })
    }

    pub(super) fn row(&self, index: u32) -> Row {
        self.spool.get(self.entries[index as usize].range)
    }
}
