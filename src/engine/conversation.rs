//! A request or conversation from its launch to its last record. However it ends, each turn gets exactly one.

use std::sync::Arc;

use reqwest::Request;
use tokio::sync::mpsc;

use super::monitor::request_progress::RequestProgress;
use super::platform::clock;
use super::platform::clock::Clock;
use super::server::Server;
use super::transport::exchange::Exchange;
use super::transport::read_scheduler::ReadScheduler;
use crate::backend::{Reader, Reply};
use crate::measure::{CountedBy, ErrorKind, Failure, Moment, Record, Scrape, Waiting};
use crate::workload::{Conversation, Message, Prompt, Role, Tokenizer, Turn};

/// What all flights to one target share.
pub struct Context {
    pub server: Server,
    pub clock: Clock,
    pub read_scheduler: Arc<ReadScheduler>,
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub events: mpsc::UnboundedSender<Event>,
}

/// What reaches the driver.
pub enum Event {
    /// A turn has ended and its conversation goes on.
    Turn(Record),
    /// The flight with this number is over.
    Last(Record, u64),
    Scraped(Scrape),
}

type Outgoing = Result<Box<(Request, Reader)>, String>;

/// A conversation with its first request ready to send.
pub struct Prepared {
    record: Record,
    outgoing: Outgoing,
    model: Option<usize>,
    /// Only a conversation of several turns keeps its prompt.
    rest: Option<Box<(Prompt, Vec<Turn>)>>,
}

impl Prepared {
    /// `record` already says where in the plan it belongs.
    pub fn new(context: &Context, record: Record, conversation: Conversation) -> Self {
        let Conversation { dataset, model, first, later } = conversation;
        let record = Record { dataset, model: context.server.model(model), ..record };
        Self {
            record: blank_record(&record, 1, &first),
            outgoing: context.outgoing(&first, model, !later.is_empty()),
            model,
            rest: (!later.is_empty()).then(|| Box::new((first, later))),
        }
    }

    pub fn turns(&self) -> u64 {
        1 + self.rest.as_ref().map_or(0, |rest| rest.1.len() as u64)
    }

    pub fn body_length(&self) -> usize {
        let body = self.outgoing.as_ref().ok().and_then(|outgoing| outgoing.0.body()?.as_bytes());
        body.map_or(0, <[u8]>::len)
    }
}

impl Context {
    fn outgoing(&self, prompt: &Prompt, model: Option<usize>, continues: bool) -> Outgoing {
        self.server.prepare(prompt, model, continues || self.tokenizer.is_some()).map(Box::new)
    }
}

fn blank_record(like: &Record, turn: u32, prompt: &Prompt) -> Record {
    Record {
        scenario: like.scenario.clone(),
        stage: like.stage.clone(),
        target: like.target.clone(),
        model: like.model.clone(),
        dataset: like.dataset.clone(),
        probe: like.probe,
        index: like.index,
        turn,
        asked_input_tokens: Some(prompt.input_tokens),
        asked_output_tokens: Some(prompt.output_tokens),
        ..Record::default()
    }
}

/// It reports when it is dropped, so that a cancelled task is counted like any other.
pub struct Flight {
    context: Arc<Context>,
    number: u64,
    progress: RequestProgress,
    record: Record,
    has_ended: bool,
    prompt: Prompt,
    later: std::vec::IntoIter<Turn>,
}

impl Flight {
    pub fn launch(
        context: Arc<Context>,
        number: u64,
        prepared: Prepared,
        waiting: Waiting,
        admitted: Option<Moment>,
    ) -> (RequestProgress, impl Future<Output = ()> + Send) {
        let Prepared { record, outgoing, model, rest } = prepared;
        let (prompt, later) = rest.map(|rest| *rest).unwrap_or_default();
        let progress = RequestProgress::new(waiting);
        let record = Record { due: waiting.due, admitted, ..record };
        let mut flight = Box::new(Self {
            context,
            number,
            progress: progress.clone(),
            record,
            has_ended: false,
            prompt,
            later: later.into_iter(),
        });
        (progress, async move { flight.converse(outgoing, model).await })
    }

    async fn converse(&mut self, mut outgoing: Outgoing, model: Option<usize>) {
        while let Some(reply) = self.take_turn(outgoing).await {
            let Some(turn) = self.later.next() else { return };
            let due = self.record.done + turn.think_time;
            self.prompt.input_tokens += self.record.output_tokens.unwrap_or(0);
            self.prompt.messages.push(Message { role: Role::Assistant, text: reply.text });
            self.begin(turn, due);
            outgoing = self.context.outgoing(&self.prompt, model, self.later.len() > 0);
            Box::pin(clock::sleep_until(self.context.clock.instant(due))).await;
        }
    }

    /// Reports the turn that has ended and makes `turn` the current one.
    fn begin(&mut self, turn: Turn, due: Moment) {
        self.prompt.messages.push(Message { role: Role::User, text: turn.text });
        self.prompt.input_tokens += turn.input_tokens;
        self.prompt.output_tokens = turn.output_tokens;
        let next = Record { due, ..blank_record(&self.record, self.record.turn + 1, &self.prompt) };
        self.report(Event::Turn, next);
        self.has_ended = false;
        self.progress.next_turn(due);
    }

    async fn take_turn(&mut self, outgoing: Outgoing) -> Option<Reply> {
        let outcome = match outgoing {
            Ok(outgoing) => {
                let (request, reader) = *outgoing;
                Exchange::new(&self.context, &mut self.record).run(request, reader, self.progress.clone()).await
            }
            Err(reason) => Err(Failure::new(ErrorKind::Client, reason)),
        };
        match outcome {
            Ok(reply) => {
                self.end(None);
                self.count_tokens(&reply).await;
                Some(reply)
            }
            Err(Failure { kind, message }) => {
                self.end(Some(Failure::new(kind, self.context.server.redactor.redact(&message))));
                None
            }
        }
    }

    fn end(&mut self, error: Option<Failure>) {
        self.record.done = self.context.clock.now();
        // A turn that is cancelled while its user thinks was never due.
        self.record.due = self.record.due.min(self.record.done);
        self.record.error = error;
        self.has_ended = true;
    }

    /// By the server, else the tokenizer, else an estimate; never by what was asked for.
    async fn count_tokens(&mut self, reply: &Reply) {
        let (record, tokenizer) = (&mut self.record, &self.context.tokenizer);
        let ours = if tokenizer.is_some() { CountedBy::Tokenizer } else { CountedBy::Estimate };
        let by_server = |count: Option<u32>| count.zip(Some(CountedBy::Server));
        (record.input_tokens, record.input_counted_by) =
            by_server(reply.input_tokens).or(record.asked_input_tokens.zip(Some(ours))).unzip();
        (record.output_tokens, record.output_counted_by) =
            by_server(reply.output_tokens).or(reply.estimated_output_tokens.zip(Some(CountedBy::Estimate))).unzip();
        record.cached_tokens = reply.cached_tokens;
        if record.output_tokens.is_none() {
            record.asked_output_tokens = None;
        }
        if let (Some(CountedBy::Estimate), Some(tokenizer)) = (record.output_counted_by, tokenizer.clone()) {
            let text = format!("{}{}", reply.other_text, reply.text);
            if let Ok(count @ 1..) = tokio::task::spawn_blocking(move || tokenizer.count(&text)).await {
                (record.output_tokens, record.output_counted_by) = (Some(count), Some(CountedBy::Tokenizer));
            }
        }
    }

    fn report(&mut self, event: impl FnOnce(Record) -> Event, next: Record) {
        // The driver outlives its flights, unless it has itself failed.
        let _ = self.context.events.send(event(std::mem::replace(&mut self.record, next)));
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if !self.has_ended {
            self.end(Some(Failure::new(ErrorKind::Cancelled, "the scenario was stopped")));
        }
        // The turns that benchrun's own error cost are not the server's failures either.
        let kind = if self.record.failed_with(ErrorKind::Client) { ErrorKind::Client } else { ErrorKind::Cancelled };
        while let Some(turn) = self.later.next() {
            self.begin(turn, self.record.done);
            self.end(Some(Failure::new(kind, "an earlier turn did not succeed")));
        }
        let number = self.number;
        self.report(|record| Event::Last(record, number), Record::default());
    }
}
