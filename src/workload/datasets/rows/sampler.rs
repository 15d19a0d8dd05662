//! A table's rows in the seed's order, less those past the limits.
//!
//! A tokenizer would take many minutes over a large file, of which a run may send a hundredth. So rows are measured in
//! the order in which they are dealt, as far as is needed. Which row comes Nth does not depend on how far that is.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rand::seq::SliceRandom;

use super::{Entry, Reply, Row, Table};
use crate::plan::{Key, Length, RowLimits, Task};
use crate::workload::formats::Fault;
use crate::workload::generator::{DrawContext, Generator, Lengths, Script, prompt};
use crate::workload::limits::{excess, room_for_output};
use crate::workload::row_counts::RowCounts;
use crate::workload::tokenizer::Counter;
use crate::workload::words::SALT_WORDS;
use crate::workload::{Message, Role};

/// For a row of a `file` that says nothing of its reply.
const USUAL_OUTPUT_TOKENS: u32 = 128;
/// So much text is tokenized whatever the plan needs, which gives a small file its full census.
const ALWAYS_MEASURED_BYTES: usize = if cfg!(test) { 4 << 10 } else { 512 << 10 };

pub struct Terms {
    pub limits: RowLimits,
    pub output_tokens: Option<Length>,
    pub salted: bool,
    pub task: Task,
    pub shuffle: Option<Key>,
    pub counter: Counter,
}

pub struct RowSampler {
    table: Arc<Table>,
    terms: Terms,
    measured: Mutex<Measured>,
}

struct Measured {
    waiting: std::vec::IntoIter<u32>,
    cards: Vec<SampledRow>,
    census: RowCounts,
}

#[derive(Clone, Copy)]
struct SampledRow {
    entry: u32,
    /// Of the first turn.
    lengths: Lengths,
}

impl RowSampler {
    pub fn new(table: Arc<Table>, terms: Terms) -> Result<Self, Fault> {
        let mut order: Vec<_> = (0..table.entries.len() as u32).collect();
        if let Some(key) = terms.shuffle {
            order.shuffle(&mut key.generator());
        }
        let measured = Measured { waiting: order.into_iter(), cards: Vec::new(), census: table.survey.census.clone() };
        let deck = Self { table, terms, measured: Mutex::new(measured) };
        let mut measured = deck.measured_to(1);
        let mut budget = if deck.terms.counter.tokenizer.is_some() { ALWAYS_MEASURED_BYTES } else { usize::MAX };
        while let Some(bytes) = deck.measure_next(&mut measured).filter(|bytes| *bytes < budget) {
            budget -= bytes;
        }
        if measured.cards.is_empty() {
            return Err(deck.table.survey.nothing_usable(&measured.census()));
        }
        drop(measured);
        Ok(deck)
    }

    /// With at least so many cards, or all that there are.
    fn measured_to(&self, cards: u64) -> MutexGuard<'_, Measured> {
        let mut measured = self.measured.lock().unwrap_or_else(PoisonError::into_inner);
        while (measured.cards.len() as u64) < cards && self.measure_next(&mut measured).is_some() {}
        measured
    }

    /// Gives the size of the row that it measured.
    fn measure_next(&self, measured: &mut Measured) -> Option<usize> {
        let index = measured.waiting.next()?;
        let entry = &self.table.entries[index as usize];
        match self.first_turn(entry) {
            Ok(lengths) => measured.cards.push(SampledRow { entry: index, lengths }),
            Err(reason) => measured.census.drop_row(reason, entry.place),
        }
        Some(entry.spot.bytes)
    }

    fn first_turn(&self, entry: &Entry) -> Result<Lengths, &'static str> {
        let counter = &self.terms.counter;
        let (input, recorded) = match counter.tokenizer {
            // The salt stands on a line of its own.
            None => (entry.input + self.salted_messages(entry.messages) as u32 * (SALT_WORDS + 1), entry.output),
            Some(_) => {
                let row = self.table.spool.get(entry.spot);
                let count = |(number, text)| match number < self.salted_messages(entry.messages) {
                    true => counter.count(&counter.words.salted(text, Key::new(0))),
                    false => counter.count(text),
                };
                let input = row.opening().enumerate().map(count).sum::<u32>() + counter.special_tokens();
                (input, self.recorded(row.turns[0].reply.as_ref()))
            }
        };
        let output = self.least_output(recorded).ok_or("with no reply to take `output_tokens` from")?;
        excess(self.terms.limits, Lengths { input, output }).map_or(Ok(Lengths { input, output }), Err)
    }

    /// How many of a request's messages get the salt. The texts of an embedding batch are cached one by one.
    fn salted_messages(&self, messages: usize) -> usize {
        match (self.terms.salted, self.terms.task) {
            (false, _) => 0,
            (true, Task::Embedding) => messages,
            (true, _) => 1,
        }
    }

    fn recorded(&self, reply: Option<&Reply>) -> Option<u32> {
        let reply = reply.filter(|_| self.terms.output_tokens.is_none());
        reply.map(|reply| reply.tokens(|text| self.terms.counter.count(text)))
    }

    /// A length that is drawn anew for each request cannot rule a row out. It is cut to what the limits leave.
    fn least_output(&self, recorded: Option<u32>) -> Option<u32> {
        match self.terms.output_tokens {
            Some(Length::Fixed(tokens)) => Some((tokens.round() as u32).max(1)),
            Some(_) => Some(1),
            None if self.table.is_sharegpt => recorded,
            None => recorded.or(Some(USUAL_OUTPUT_TOKENS.min(self.terms.limits.max_output_tokens.unwrap_or(u32::MAX)))),
        }
    }

    fn output(&self, ticket: &DrawContext, turn: u32, least: Lengths) -> u32 {
        let drawn = self.terms.output_tokens.map(|length| ticket.output_tokens(length, turn));
        drawn.map_or(least.output, |drawn| drawn.min(room_for_output(self.terms.limits, least.input)))
    }

    /// The card at a position, and the number of the pass over the deck.
    fn deal(&self, position: u64) -> (SampledRow, u64) {
        let cards = &self.measured_to(position + 1).cards;
        (cards[(position % cards.len() as u64) as usize], position / cards.len() as u64)
    }

    fn row(&self, card: SampledRow) -> Row {
        self.table.spool.get(self.table.entries[card.entry as usize].spot)
    }

    /// A conversation ends before the turn whose prompt, with all the turns before it, would be past the limits.
    fn turn_lengths(&self, ticket: &DrawContext, card: SampledRow, row: Option<&Row>) -> Vec<Lengths> {
        let mut turns = vec![Lengths { output: self.output(ticket, 0, card.lengths), ..card.lengths }];
        let mut history = turns[0].input.saturating_add(turns[0].output);
        for (number, turn) in (1..ticket.turns).zip(row.map_or(&[][..], |row| &row.turns[1..])) {
            let Some(least) = self.least_output(self.recorded(turn.reply.as_ref())) else { break };
            let input = self.terms.counter.count(&turn.text);
            let whole = Lengths { input: history.saturating_add(input), output: least };
            if excess(self.terms.limits, whole).is_some() {
                break;
            }
            let output = self.output(ticket, number, whole);
            turns.push(Lengths { input, output });
            history = whole.input.saturating_add(output);
        }
        turns
    }
}

impl Measured {
    fn census(&self) -> RowCounts {
        RowCounts { usable: self.cards.len() as u64, unmeasured: self.waiting.len() as u64, ..self.census.clone() }
    }
}

impl Generator for RowSampler {
    fn script(&self, ticket: &DrawContext) -> Script {
        let (card, pass) = self.deal(ticket.position);
        let row = self.row(card);
        let lengths = self.turn_lengths(ticket, card, Some(&row));
        let mut texts = row.turns.into_iter().map(|turn| turn.text);
        let messages = row.context.into_iter().chain(texts.next().map(|text| (Role::User, text)));
        let mut messages: Vec<_> = messages.map(|(role, text)| Message { role, text }).collect();
        let salted = self.salted_messages(messages.len());
        for message in &mut messages[..salted] {
            message.text = self.terms.counter.words.salted(&message.text, ticket.salted(ticket.route.indexed(pass)));
        }
        let mut first = prompt(messages, lengths[0]);
        first.tools = row.tools.map(Arc::new);
        Script { first, later: texts.zip(lengths[1..].iter().copied()).collect() }
    }

    fn lengths(&self, ticket: &DrawContext) -> Vec<Lengths> {
        let (card, _) = self.deal(ticket.position);
        self.turn_lengths(ticket, card, (ticket.turns > 1).then(|| self.row(card)).as_ref())
    }

    fn population(&self) -> u64 {
        self.measured_to(0).cards.len() as u64
    }

    fn prepare(&self, draws: u64) {
        drop(self.measured_to(draws));
    }

    fn census(&self) -> Option<RowCounts> {
        Some(self.measured_to(0).census())
    }

    fn content_digest(&self) -> Option<u64> {
        Some(self.table.survey.digest)
    }

    fn exhausted_by(&self, drawn: u64) -> Option<u64> {
        Some(self.measured_to(drawn).cards.len() as u64).filter(|rows| *rows < drawn)
    }
}
