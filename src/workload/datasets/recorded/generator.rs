//! Gives a log's sessions, and makes each of their requests when it is asked for.

use std::sync::Arc;
use std::time::Duration;

use super::body;
use super::log::{Log, Request};
use crate::plan::Key;
use crate::workload::datasets::order::Order;
use crate::workload::expect::ToolCheck;
use crate::workload::generator::{DrawContext, GeneratedTurns, Generator, Lengths, RowTools, prompt};
use crate::workload::prompt::{RecordedBody, Step};
use crate::workload::row_counts::{RowCounts, SessionCounts};
use crate::workload::tokenizer::Words;

pub struct RecordedGenerator {
    log: Arc<Log>,
    order: Order,
    words: Arc<Words>,
}

impl RecordedGenerator {
    pub fn new(log: Arc<Log>, shuffle: Option<Key>, words: Arc<Words>) -> Self {
        Self { order: Order::new((0..log.sessions.len() as u32).collect(), shuffle), log, words }
    }

    fn session(&self, context: &DrawContext) -> &[Request] {
        &self.log.sessions[self.order.entry(context).0]
    }
}

impl Generator for RecordedGenerator {
    fn generate(&self, context: &DrawContext) -> GeneratedTurns {
        let (session, pass_key) = self.order.entry(context);
        let request = &self.log.sessions[session][context.step];
        let mut fields = self.log.body(request);
        if self.log.is_salted {
            body::salt(&mut fields, &|text| self.words.salted(text, context.salted(pass_key)));
        }
        let mut first = prompt(Vec::new(), request.lengths);
        let recorded = RecordedBody { fields, keeps_model: self.log.keeps_model, has_length: request.has_length };
        first.recorded = Some(Box::new(recorded));
        GeneratedTurns { first, later: Vec::new() }.of_row(Some(request.place.row))
    }

    fn lengths(&self, context: &DrawContext) -> Vec<Lengths> {
        self.session(context).iter().map(|request| request.lengths).collect()
    }

    /// Each request follows the reply to the one before, which its body already holds.
    fn steps(&self, context: &DrawContext) -> Option<Vec<Step>> {
        let session = self.session(context);
        let step = |(number, request): (usize, &Request)| {
            let recorded_time = context.replay_stage.map(|_| Duration::from_micros(request.micros - session[0].micros));
            Step { after: number.checked_sub(1), not_before: recorded_time.unwrap_or_default(), ..Step::default() }
        };
        Some(session.iter().enumerate().map(step).collect())
    }

    fn session_counts(&self) -> Option<SessionCounts> {
        let (sessions, requests) = (self.order.len(), self.log.summary.counts.usable);
        (sessions < requests).then_some(SessionCounts { sessions, requests, subagents: 0 })
    }

    fn tools(&self) -> Option<RowTools<'_>> {
        let requests = self.log.sessions.iter().flatten();
        Some(Box::new(requests.map(|request| (request.place, ToolCheck::tools_in(&self.log.body(request)).cloned()))))
    }

    fn sample_size(&self) -> u64 {
        self.order.len()
    }

    fn row_counts(&self) -> Option<RowCounts> {
        Some(self.log.summary.counts.clone())
    }

    fn content_digest(&self) -> Option<u64> {
        Some(self.log.summary.digest)
    }

    fn replay_time(&self, index: usize) -> Option<Duration> {
        self.log
            .sessions
            .get(index)
            .filter(|_| self.log.is_timed)
            .map(|session| Duration::from_micros(session[0].micros))
    }

    fn rows_if_repeated(&self, draws: u64) -> Option<u64> {
        Some(self.order.len()).filter(|rows| *rows < draws)
    }
}
