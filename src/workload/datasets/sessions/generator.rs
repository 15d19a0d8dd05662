//! Gives a set's sessions, and makes the text of each of their requests when it is asked for.

use std::sync::Arc;
use std::time::Duration;

use super::session::{Request, Session};
use super::set::SessionSet;
use crate::plan::Key;
use crate::workload::datasets::blocks;
use crate::workload::datasets::order::Order;
use crate::workload::generator::{DrawContext, GeneratedTurns, Generator, Lengths};
use crate::workload::prompt::Step;
use crate::workload::row_counts::{RowCounts, SessionCounts};
use crate::workload::tokenizer::Words;

pub struct SessionGenerator {
    set: Arc<SessionSet>,
    order: Order,
    words: Arc<Words>,
}

impl SessionGenerator {
    pub fn new(set: Arc<SessionSet>, shuffle: Option<Key>, words: Arc<Words>) -> Self {
        Self { order: Order::new((0..set.sessions.len() as u32).collect(), shuffle), set, words }
    }

    fn session(&self, context: &DrawContext) -> &Session {
        &self.set.sessions[self.order.entry(context).0]
    }

    fn sent_lengths(&self, request: &Request) -> Lengths {
        Lengths { input: self.words.words_for(request.lengths.input) + self.words.overhead, ..request.lengths }
    }
}

impl Generator for SessionGenerator {
    fn generate(&self, context: &DrawContext) -> GeneratedTurns {
        let (index, pass_key) = self.order.entry(context);
        let (session, pass_key) =
            (&self.set.sessions[index], if context.salt.is_some() { pass_key } else { context.dataset_key });
        let (request, own_key) = (&session.requests[context.step], pass_key.named("session").indexed(index as u64));
        let text = match request.blocks {
            Some(ids) => {
                let (ids, block_tokens) = (ids.get(&self.set.spool), f64::from(session.block_tokens) * self.set.scale);
                let blocks_key = if session.shares_blocks { pass_key } else { own_key };
                let block_key = |id| context.salted(blocks_key.indexed(id));
                let rest_key = context.salted(own_key.named("rest").indexed(context.step as u64));
                blocks::text(&self.words, request.lengths.input, (&ids, block_tokens), block_key, rest_key)
            }
            // With one key, a longer prompt starts with each shorter one, as a chat starts with its history.
            None => self.words.passage(self.words.words_for(request.lengths.input), context.salted(own_key)),
        };
        // In a folder, a row's number does not say which file it is in.
        let row = (!self.set.is_folder).then_some(request.place.row);
        GeneratedTurns::from_texts([(text, self.sent_lengths(request))]).of_row(row)
    }

    fn lengths(&self, context: &DrawContext) -> Vec<Lengths> {
        self.session(context).requests.iter().map(|request| self.sent_lengths(request)).collect()
    }

    fn steps(&self, context: &DrawContext) -> Option<Vec<Step>> {
        Some(self.session(context).requests.iter().map(|request| request.step.clone()).collect())
    }

    fn session_counts(&self) -> Option<SessionCounts> {
        let requests = || self.set.sessions.iter().flat_map(|session| &session.requests);
        let subagents = requests().filter(|request| request.starts_subagent).count() as u64;
        Some(SessionCounts { sessions: self.order.len(), requests: requests().count() as u64, subagents })
    }

    fn sample_size(&self) -> u64 {
        self.order.len()
    }

    fn row_counts(&self) -> Option<RowCounts> {
        Some(self.set.counts.clone())
    }

    fn content_digest(&self) -> Option<u64> {
        Some(self.set.digest)
    }

    fn replay_time(&self, index: usize) -> Option<Duration> {
        self.set.sessions.get(index)?.start
    }

    fn rows_if_repeated(&self, draws: u64) -> Option<u64> {
        Some(self.order.len()).filter(|rows| *rows < draws)
    }
}
