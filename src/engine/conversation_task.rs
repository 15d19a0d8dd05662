//! Runs a conversation from its first request to its last record. However it ends, each turn gets exactly one record.

use std::sync::{Arc, PoisonError};
use std::time::Instant;

use tokio::task::spawn_blocking;

use super::conversation::{Context, Continuation, Event, Identity, Outgoing, Prepared};
use super::guard::Permit;
use super::monitor::request_progress::{NOT_DUE, RequestProgress};
use super::platform::clock;
use super::transport::exchange::Exchange;
use crate::backend::Reply;
use crate::measure::{CountedBy, ErrorKind, Failure, Finish, Moment, Record, Waiting, whole_prompt};
use crate::workload::{Expectation, Message, Prefixes, Prompt, Role, Turn};

/// It sends its last record when it is dropped, so that a cancelled task is counted like any other.
pub struct ConversationTask {
    context: Arc<Context>,
    /// The driver's number for it. `None` for one request of a session, which the driver knows as a whole.
    number: Option<u64>,
    identity: Identity,
    progress: RequestProgress,
    record: Record,
    has_ended: bool,
    prompt: Prompt,
    later: std::vec::IntoIter<Turn>,
}

impl ConversationTask {
    /// The task gives the time at which its last turn ended, unless its user has left.
    pub fn start(
        context: Arc<Context>,
        number: Option<u64>,
        prepared: Prepared,
        permit: Permit,
        waiting: Waiting,
        admitted: Option<Moment>,
    ) -> (RequestProgress, impl Future<Output = Option<Moment>> + Send) {
        let Prepared { record, outgoing, identity, continuation, session: _ } = prepared;
        let Continuation { prompt, turns } = continuation.map(|boxed| *boxed).unwrap_or_default();
        let progress = RequestProgress::new(waiting);
        let record = Record { due: waiting.due, admitted, ..record };
        let mut task = Box::new(Self {
            context,
            number,
            identity,
            progress: progress.clone(),
            record,
            has_ended: false,
            prompt,
            later: turns.into_iter(),
        });
        let run = async move {
            task.run(permit, outgoing).await;
            (!task.record.abandoned).then_some(task.record.done)
        };
        (progress, run)
    }

    async fn run(&mut self, mut permit: Permit, mut outgoing: Outgoing) {
        while let Some(reply) = self.send(permit, outgoing).await {
            let Some(turn) = self.later.next() else { return };
            let due = self.record.done + turn.think_time;
            let hidden_tokens = self.record.token_timing().hidden_tokens;
            let (text, tokens) = reply.as_history(self.record.output_tokens.unwrap_or(0).saturating_sub(hidden_tokens));
            self.prompt.input_tokens = self.prompt.input_tokens.saturating_add(tokens);
            self.prompt.messages.push(Message::new(Role::Assistant, text));
            self.begin_turn(turn, due);
            outgoing = self.context.outgoing(&self.prompt, &self.identity, self.later.len() > 0);
            Box::pin(clock::sleep_until(self.context.clock.instant(due))).await;
            permit = Box::pin(self.permit_for_later_turn()).await;
        }
    }

    /// A turn that `max_rate` holds back becomes due only when it is released, so the wait is in no latency.
    async fn permit_for_later_turn(&mut self) -> Permit {
        if let Some(permit) = self.context.guard.try_next_turn(Instant::now()) {
            return permit;
        }
        if let Some(conversation) = self.number {
            let _ = self.context.events.send(Event::TurnHeld { conversation });
        }
        self.set_due(NOT_DUE);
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
        self.prompt.messages.push(turn.message);
        self.prompt.input_tokens += turn.input_tokens;
        self.prompt.output_tokens = turn.output_tokens;
        let next = self.context.blank_record(&self.record, self.record.turn + 1, &self.prompt, &self.identity);
        self.report(Event::Turn, Record { due, ..next });
        self.has_ended = false;
        self.progress.next_turn(due);
    }

    /// The only place where a request of the load is sent.
    async fn send(&mut self, _: Permit, outgoing: Outgoing) -> Option<Reply> {
        let outcome = match outgoing {
            Ok(outgoing) => {
                let (request, reader, prefixes) = *outgoing;
                let exchange = Exchange::new(&self.context, &mut self.record);
                exchange.run(request, reader, self.progress.clone()).await.map(|reply| (reply, prefixes))
            }
            Err(reason) => Err(Failure::new(ErrorKind::Client, reason)),
        };
        match outcome {
            Ok((mut reply, prefixes)) => {
                self.end_turn(None);
                self.find_cacheable(&prefixes, &reply);
                if let Some(expectation) = self.identity.expectation.clone() {
                    Box::pin(self.check(expectation, &mut reply)).await?;
                }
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

    /// `None` if the reply misses, which makes it an error. The check runs off the timing threads.
    async fn check(&mut self, expectation: Arc<Expectation>, reply: &mut Reply) -> Option<()> {
        // If the task is cancelled meanwhile, a reply that was not checked must not count as a success.
        self.record.error = Some(Failure::new(ErrorKind::Cancelled, "the scenario was stopped"));
        let unchecked = reply.unchecked.take().unwrap_or_default();
        let checked = spawn_blocking(move || expectation.check(&unchecked.answers, &unchecked.request_body)).await;
        let was_cut = self.record.finish_reason.as_deref().map(Finish::of) == Some(Finish::Length);
        self.record.error = match checked {
            Ok(Ok(())) => None,
            Ok(Err(miss)) => {
                let message = if was_cut { format!("{miss}; it had reached its limit of output tokens") } else { miss };
                Some(Failure::new(ErrorKind::Invalid, self.context.server.redactor.redact(&message)))
            }
            Err(_) => Some(Failure::new(ErrorKind::Client, "the reply could not be checked")),
        };
        self.record.error.is_none().then_some(())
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

    fn find_cacheable(&mut self, prefixes: &Prefixes, reply: &Reply) {
        let Some(sent) = self.record.sent.filter(|_| !prefixes.hashes.is_empty()) else { return };
        let mut answered = self.context.answered_prefixes.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = answered.add(&prefixes.hashes, sent, self.record.done);
        let counted = reply.input_tokens.map(|input| whole_prompt(input, reply.cached_tokens));
        let input = counted.or(self.record.asked_input_tokens).unwrap_or(0);
        self.record.cacheable_tokens = Some(prefixes.tokens_in(shared, input)).filter(|tokens| *tokens > 0);
    }

    /// Takes the server's counts, else the tokenizer's, else an estimate. It never assumes the requested length.
    async fn count_tokens(&mut self, reply: &Reply) {
        let (record, tokenizer) = (&mut self.record, &self.context.tokenizer);
        let usual_way = if tokenizer.is_some() { CountedBy::Tokenizer } else { CountedBy::Estimate };
        let ours = record.input_counted_by.unwrap_or(usual_way);
        let by_server = |count: Option<u32>| count.zip(Some(CountedBy::Server));
        (record.input_tokens, record.input_counted_by) =
            by_server(reply.input_tokens).or(record.asked_input_tokens.zip(Some(ours))).unzip();
        (record.output_tokens, record.output_counted_by) =
            by_server(reply.output_tokens).or(reply.estimated_output_tokens.zip(Some(CountedBy::Estimate))).unzip();
        record.cached_tokens = reply.cached_tokens;
        record.asked_output_tokens = record.output_tokens.and(record.asked_output_tokens);
        if let (Some(CountedBy::Estimate), Some(tokenizer)) = (record.output_counted_by, tokenizer.clone()) {
            let text = format!("{}{}", reply.other_text, reply.text);
            if let Ok(count @ 1..) = spawn_blocking(move || tokenizer.count(&text)).await {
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
        self.progress.next_turn(NOT_DUE);
        match self.number {
            Some(conversation) => self.report(|record| Event::Last { record, conversation }, Record::default()),
            None => self.report(Event::Turn, Record::default()),
        }
    }
}
