//! The rows of a file that hold a prompt, with their estimated lengths.

use twox_hash::XxHash3_64;

use super::extract::Extractor;
use super::row::{Reply, Row};
use super::spec::{PromptLocation, TableSpec};
use crate::workload::datasets::spool::{Spool, SpoolRange};
use crate::workload::error::LoadError;
use crate::workload::formats::{self, FileSummary, RowError};
use crate::workload::progress::LoadProgress;
use crate::workload::row_counts::{Place, RowCounts};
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
        let (mut unsent, mut images_digest) = (RowCounts::default(), 0);
        let mut summary =
            formats::read_rows(&spec.path, &extractor.expected_fields(), progress, &mut |place, value| {
                let mut row = extractor.row(value)?;
                if !spec.keeps_reply_text {
                    for reply in row.turns.iter_mut().filter_map(|turn| turn.reply.as_mut()) {
                        *reply = Reply::Tokens(reply.tokens(estimate_tokens));
                    }
                }
                row.unsent.iter().for_each(|reason| unsent.note_incomplete(reason, place));
                for base64 in row.messages_mut().flat_map(|it| &it.images).filter_map(|image| image.source.base64()) {
                    images_digest = XxHash3_64::oneshot_with_seed(images_digest, base64.as_bytes());
                }
                entries.push(Entry {
                    place,
                    range: spool.push(&row).map_err(RowError::Malformed)?,
                    messages: row.first_request().count(),
                    estimated_input: row.input_tokens(estimate_tokens),
                    estimated_output: row.turns[0].reply.as_ref().map(|reply| reply.tokens(estimate_tokens)),
                });
                Ok(())
            })?;
        summary.counts.incomplete = unsent.incomplete;
        // A row may hold only the name of an image.
        summary.digest ^= images_digest;
        Ok(Self { entries, summary, is_sharegpt: spec.prompt == PromptLocation::Sharegpt, spool })
    }

    pub(super) fn row(&self, index: u32) -> Row {
        self.spool.get(self.entries[index as usize].range)
    }
}
