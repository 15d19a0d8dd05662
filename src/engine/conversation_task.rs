//! Runs a conversation from its first request to its last record. However it ends, each turn gets exactly one record.

use std::sync::Arc;
use std::time::Instant;

use super::conversation::{Context, Continuation, Event, Outgoing, Prepared, blank_record};
use super::guard::Permit;
use super::monitor::request_progress::RequestProgress;
use super::platform::clock;
use super::transport::exchange::Exchange;
use crate::backend::Reply;
use crate::measure::{CountedBy, ErrorKind, Failure, Moment, Record, Waiting};
use crate::workload::{Message, Prompt, Role, Turn};

/// The due time of a turn that `max_rate` is holding back.
const NOT_YET_DUE: Moment = Moment::from_micros(u64::MAX);

/// It sends its last record when it is dropped, so that a cancelled task is counted like any other.
pub struct ConversationTask {
    context: Arc<Context>,
    number: u64,
    progress: RequestProgress,
    record: Record,
    has_ended: bool,
    prompt: Prompt,
    later: std::vec::IntoIter<Turn>,
}

impl ConversationTask {
    pub fn start(
        context: Arc<Context>,
        number: u64,
        prepared: Prepared,
        permit: Permit,
        waiting: Waiting,
        admitted: Option<Moment>,
    ) -> (RequestProgress, impl Future<Output = ()> + Send) {
        let Prepared { record, outgoing, model, continuation } = prepared;
        let Continuation { prompt, turns } = continuation.map(|boxed| *boxed).unwrap_or_default();
        let progress = RequestProgress::new(waiting);
        let record = Record { due: waiting.due, admitted, ..record };
        let mut task = Box::new(Self {
            context,
            number,
            progress: progress.clone(),
            record,
            has_ended: false,
            prompt,
            later: turns.into_iter(),
        });
        (progress, async move { task.run(permit, outgoing, model).await })
    }

    async fn run(&mut self, mut permit: Permit, mut outgoing: Outgoing, model: Option<usize>) {
        while let Some(reply) = self.send(permit, outgoing).await {
            let Some(turn) = self.later.next() else { return };
            let due = self.record.done + turn.think_time;
            let hidden_tokens = self.record.token_timing().hidden_tokens;
            let (text, tokens) = reply.as_history(self.record.output_tokens.unwrap_or(0).saturating_sub(hidden_tokens));
            self.prompt.input_tokens = self.prompt.input_tokens.saturating_add(tokens);
            self.prompt.messages.push(Message { role: Role::Assistant, text });
            self.begin_turn(turn, due);
            outgoing = self.context.outgoing(&self.prompt, model, self.later.len() > 0);
            Box::pin(clock::sleep_until(self.context.clock.instant(due))).await;
            permit = Box::pin(self.permit_for_later_turn()).await;
        }
    }

    /// A turn that `max_rate` holds back becomes due only when it is released, so the wait is in no latency.
    async fn permit_for_later_turn(&mut self) -> Permit {
        if let Some(permit) = self.context.guard.try_next_turn(Instant::now()) {
            return permit;
        }
        let _ = self.context.events.send(Event::TurnHeld { conversation: self.number });
        self.set_due(NOT_YET_DUE);
        let permit = self.context.guard.wait_for_next_turn().await;
        self.set_due(self.context.clock.now());
        permit
    }

    fn set_due(&mut self, due: Moment) {
        self.record.due = due;
        self.progress.next_turn(due);
    }

    /// Reports the turn that has ended and makes `turn` the current one.
    fn begin_turn(&mut self, turn: Turn, due: Moment) {
        self.prompt.messages.push(Message { role: Role::User, text: turn.text });
        self.prompt.input_tokens += turn.input_tokens;
        self.prompt.output_tokens = turn.output_tokens;
        let next = Record { due, ..blank_record(&self.record, self.record.turn + 1, &self.prompt) };
        self.report(Event::Turn, next);
        self.has_ended = false;
        self.progress.next_turn(due);
    }

    /// The only place where a request of the load is sent.
    async fn send(&mut self, _: Permit, outgoing: Outgoing) -> Option<Reply> {
        let outcome = match outgoing {
            Ok(outgoing) => {
                let (request, reader) = *outgoing;
                Exchange::new(&self.context, &mut self.record).run(request, reader, self.progress.clone()).await
            }
            Err(reason) => Err(Failure::new(ErrorKind::Client, reason)),
        };
        match outcome {
            Ok(reply) => {
                self.end_turn(None);
                self.count_tokens(&reply).await;
                Some(reply)
            }
            Err(Failure { kind: ErrorKind::Timeout, .. }) if self.has_hung_up() => {
                self.end_turn(None);
                self.record.abandoned = true;
                // A user who has left sends no later turn.
                self.later = Vec::new().into_iter();
                None
            }
            Err(Failure { kind, message }) => {
                self.end_turn(Some(Failure::new(kind, self.context.server.redactor.redact(&message))));
                None
            }
        }
    }

    /// Whether the user's patience has run out, and did so before the target's `timeout`.
    fn has_hung_up(&self) -> bool {
        let timeout = self.record.due + self.context.server.target.timeout;
        self.record.hangs_up_at().is_some_and(|at| at <= self.context.clock.now().min(timeout))
    }

    fn end_turn(&mut self, error: Option<Failure>) {
        self.record.done = self.context.clock.now();
        // A turn that is cancelled during its think time was not due yet.
        self.record.due = self.record.due.min(self.record.done);
        self.record.error = error;
        self.has_ended = true;
    }

    /// Takes the server's counts, else the tokenizer's, else an estimate. It never assumes the requested length.
    async fn count_tokens(&mut self, reply: &Reply) {
        let (record, tokenizer) = (&mut self.record, &self.context.tokenizer);
        let ours = if tokenizer.is_some() { CountedBy::Tokenizer } else { CountedBy::Estimate };
        let by_server = |count: Option<u32>| count.zip(Some(CountedBy::Server));
        (record.input_tokens, record.input_counted_by) =
            by_server(reply.input_tokens).or(record.asked_input_tokens.zip(Some(ours))).unzip();
        (record.output_tokens, record.output_counted_by) =
            by_server(reply.output_tokens).or(reply.estimated_output_tokens.zip(Some(CountedBy::Estimate))).unzip();
        record.cached_tokens = reply.cached_tokens;
        let for_all_choices = |tokens: u32| tokens.saturating_mul(self.context.server.codec.choices());
        record.asked_output_tokens = record.output_tokens.and(record.asked_output_tokens).map(for_all_choices);
        if let (Some(CountedBy::Estimate), Some(tokenizer)) = (record.output_counted_by, tokenizer.clone()) {
            let text = format!("{}{}", reply.other_text, reply.text);
            if let Ok(count @ 1..) = tokio::task::spawn_blocking(move || tokenizer.count(&text)).await {
                (record.output_tokens, record.output_counted_by) = (Some(count), Some(CountedBy::Tokenizer));
            }
        }
    }

    /// Sends the current record to the driver, and makes `next` the current one.
    fn report(&mut self, event: impl FnOnce(Record) -> Event, next: Record) {
        // The driver outlives its conversations, unless it has itself failed.
        let _ = self.context.events.send(event(std::mem::replace(&mut self.record, next)));
    }
}

impl Drop for ConversationTask {
    fn drop(&mut self) {
        if !self.has_ended {
            self.end_turn(Some(Failure::new(ErrorKind::Cancelled, "the scenario was stopped")));
        }
        // Turns that are lost to a client error are client errors too, so that the server is not blamed.
        let kind = if self.record.failed_with(ErrorKind::Client) { ErrorKind::Client } else { ErrorKind::Cancelled };
        while let Some(turn) = self.later.next() {
            self.begin_turn(turn, self.record.done);
            self.end_turn(Some(Failure::new(kind, "an earlier turn did not succeed")));
        }
        let conversation = self.number;
        self.report(|record| Event::Last { record, conversation }, Record::default());
    }
}
