//! Draws a table's rows in the order that the seed gives, without those that are over the limits.
//!
//! Tokenizing a large file takes minutes, and a run may send only a small part of it. So rows are measured in the
//! order in which they are drawn, and only as far as needed. The order does not depend on how many are measured.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rand::seq::SliceRandom;

use super::row::{Reply, Row};
use super::table::RowTable;
use crate::plan::{Key, Length, RowLimits, Task};
use crate::workload::datasets::limits;
use crate::workload::error::LoadError;
use crate::workload::generator::{DrawContext, GeneratedTurns, Generator, Lengths, RowTools, prompt};
use crate::workload::message::Message;
use crate::workload::row_counts::RowCounts;
use crate::workload::tokenizer::{SALT_WORDS, TokenCounter};

/// For a row of a `file` that has no reply and no output length.
const DEFAULT_OUTPUT_TOKENS: u32 = 128;
/// This much is tokenized whatever the plan needs, so that the row counts of a small file are complete.
const ALWAYS_MEASURED_BYTES: usize = if cfg!(test) { 4 << 10 } else { 512 << 10 };

pub struct SamplerSettings {
    pub limits: RowLimits,
    pub output_tokens: Option<Length>,
    pub is_salted: bool,
    pub task: Task,
    pub shuffle: Option<Key>,
    pub counter: TokenCounter,
}

pub struct RowSampler {
    table: Arc<RowTable>,
    settings: SamplerSettings,
    state: Mutex<State>,
}

struct State {
    /// Indexes into the table, in the order of drawing.
    unmeasured: std::vec::IntoIter<u32>,
    usable: Vec<SampledRow>,
    counts: RowCounts,
}

#[derive(Clone, Copy)]
struct SampledRow {
    index: u32,
    /// Of the first turn. If the output length is drawn for each request, this is the least that it can be.
    lengths: Lengths,
}

impl RowSampler {
    pub fn new(table: Arc<RowTable>, settings: SamplerSettings) -> Result<Self, LoadError> {
        let mut order: Vec<_> = (0..table.entries.len() as u32).collect();
        if let Some(key) = settings.shuffle {
            order.shuffle(&mut key.generator());
        }
        let state = State { unmeasured: order.into_iter(), usable: Vec::new(), counts: table.summary.counts.clone() };
        let sampler = Self { table, settings, state: Mutex::new(state) };
        let mut state = sampler.measure_until(1);
        let has_tokenizer = sampler.settings.counter.tokenizer.is_some();
        let mut bytes_left = if has_tokenizer { ALWAYS_MEASURED_BYTES } else { usize::MAX };
        while let Some(bytes) = sampler.measure_next(&mut state).filter(|bytes| *bytes < bytes_left) {
            bytes_left -= bytes;
        }
        if state.usable.is_empty() {
            return Err(sampler.table.summary.no_usable_rows(&state.row_counts()));
        }
        drop(state);
        Ok(sampler)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Measures rows until this many are usable, or none is left.
    fn measure_until(&self, usable_rows: u64) -> MutexGuard<'_, State> {
        let mut state = self.state();
        while (state.usable.len() as u64) < usable_rows && self.measure_next(&mut state).is_some() {}
        state
    }

    /// Returns the size in bytes of the row that it measured.
    fn measure_next(&self, state: &mut State) -> Option<usize> {
        let index = state.unmeasured.next()?;
        let entry = &self.table.entries[index as usize];
        match self.first_turn_lengths(index) {
            Ok(lengths) => state.usable.push(SampledRow { index, lengths }),
            Err(reason) => state.counts.drop_row(reason, entry.place),
        }
        Some(entry.range.bytes)
    }

    /// The error is the reason to drop the row.
    fn first_turn_lengths(&self, index: u32) -> Result<Lengths, &'static str> {
        let (entry, counter) = (&self.table.entries[index as usize], &self.settings.counter);
        let salted_messages = self.salted_messages(entry.messages);
        let (input, recorded_output) = if counter.tokenizer.is_some() {
            let mut row = self.table.row(index);
            row.messages_mut().take(salted_messages).for_each(|message| self.salt(message, Key::new(0)));
            let input = row.input_tokens(|text| counter.count(text)) + counter.special_tokens();
            (input, self.recorded_output(row.turns[0].reply.as_ref()))
        } else {
            // The line break after a salt is one more token.
            (entry.estimated_input + salted_messages as u32 * (SALT_WORDS + 1), entry.estimated_output)
        };
        let output = self.least_output(recorded_output).ok_or("with no reply to take `output_tokens` from")?;
        limits::check(self.settings.limits, Lengths { input, output })?;
        Ok(Lengths { input, output })
    }

    /// How many of a request's messages get the salt. The texts of an embedding batch are cached one by one.
    fn salted_messages(&self, messages: usize) -> usize {
        match (self.settings.is_salted, self.settings.task) {
            (false, _) => 0,
            (true, Task::Embedding) => messages,
            (true, _) => 1,
        }
    }

    fn salt(&self, message: &mut Message, salt: Key) {
        message.text = self.settings.counter.words.salted(&message.text, salt);
    }

    /// `None` if there is no reply, or its length is not needed.
    fn recorded_output(&self, reply: Option<&Reply>) -> Option<u32> {
        let reply = reply.filter(|_| self.settings.output_tokens.is_none())?;
        Some(reply.tokens(|text| self.settings.counter.count(text)))
    }

    /// The output length to check against the limits. One that is drawn for each request is cut to fit them instead.
    fn least_output(&self, recorded: Option<u32>) -> Option<u32> {
        let SamplerSettings { task, output_tokens, limits, .. } = self.settings;
        match output_tokens {
            _ if task != Task::Text => Some(0),
            Some(Length::Fixed(tokens)) => Some((tokens.round() as u32).max(1)),
            Some(_) => Some(1),
            None if self.table.is_sharegpt => recorded,
            None => recorded.or(Some(DEFAULT_OUTPUT_TOKENS.min(limits.max_output_tokens.unwrap_or(u32::MAX)))),
        }
    }

    fn output(&self, context: &DrawContext, turn: u32, least: Lengths) -> u32 {
        let Some(length) = self.settings.output_tokens else { return least.output };
        context.output_tokens(length, turn).min(limits::max_output(self.settings.limits, least.input))
    }

    /// The row at a position, and the number of the pass over the rows.
    fn row_at(&self, position: u64) -> (SampledRow, u64) {
        let rows = &self.measure_until(position + 1).usable;
        (rows[(position % rows.len() as u64) as usize], position / rows.len() as u64)
    }

    /// A conversation ends before the first turn that, with all the turns before it, would be over the limits.
    fn turn_lengths(&self, context: &DrawContext, first: Lengths, row: Option<&Row>) -> Vec<Lengths> {
        let mut turns = vec![Lengths { output: self.output(context, 0, first), ..first }];
        let mut history = turns[0].input.saturating_add(turns[0].output);
        let later_turns = row.map_or(&[][..], |row| &row.turns[1..]);
        for (number, turn) in (1..context.turns).zip(later_turns) {
            let Some(least) = self.least_output(self.recorded_output(turn.reply.as_ref())) else { break };
            let input = self.settings.counter.count(&turn.message.text);
            let with_history = Lengths { input: history.saturating_add(input), output: least };
            if limits::check(self.settings.limits, with_history).is_err() {
                break;
            }
            let output = self.output(context, number, with_history);
            turns.push(Lengths { input, output });
            history = with_history.input.saturating_add(output);
        }
        turns
    }
}

impl State {
    fn row_counts(&self) -> RowCounts {
        RowCounts { usable: self.usable.len() as u64, unmeasured: self.unmeasured.len() as u64, ..self.counts.clone() }
    }
}

impl Generator for RowSampler {
    fn generate(&self, context: &DrawContext) -> GeneratedTurns {
        let (sampled, pass) = self.row_at(context.position);
        let row = self.table.row(sampled.index);
        let lengths = self.turn_lengths(context, sampled.lengths, Some(&row));
        let mut turns = row.turns.into_iter().map(|turn| turn.message);
        let mut messages: Vec<_> = row.context.into_iter().chain(turns.next()).collect();
        let salt = context.salted(context.sequence_key.indexed(pass));
        let salted_messages = self.salted_messages(messages.len());
        messages[..salted_messages].iter_mut().for_each(|message| self.salt(message, salt));
        let mut first = prompt(messages, lengths[0]);
        (first.tools, first.settings) = (row.tools.map(Arc::new), row.settings);
        first.row = Some(self.table.entries[sampled.index as usize].place.row);
        GeneratedTurns { first, later: turns.zip(lengths[1..].iter().copied()).collect() }
    }

    fn lengths(&self, context: &DrawContext) -> Vec<Lengths> {
        let (sampled, _) = self.row_at(context.position);
        let row = (context.turns > 1).then(|| self.table.row(sampled.index));
        self.turn_lengths(context, sampled.lengths, row.as_ref())
    }

    fn tools(&self) -> Option<RowTools<'_>> {
        let entries = self.table.entries.iter().zip(0..);
        Some(Box::new(entries.map(|(entry, index)| (entry.place, self.table.row(index).tools))))
    }

    fn sample_size(&self) -> u64 {
        self.state().usable.len() as u64
    }

    fn prepare(&self, draws: u64) {
        drop(self.measure_until(draws));
    }

    fn row_counts(&self) -> Option<RowCounts> {
        Some(self.state().row_counts())
    }

    fn content_digest(&self) -> Option<u64> {
        Some(self.table.summary.digest)
    }

    fn rows_if_repeated(&self, draws: u64) -> Option<u64> {
        Some(self.measure_until(draws).usable.len() as u64).filter(|rows| *rows < draws)
    }
}
