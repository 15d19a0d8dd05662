//! A conversation that is ready to send, and what the running ones share.
//! A single request is a conversation of one turn.

use std::sync::Arc;

use reqwest::Request;
use tokio::sync::mpsc;

use super::guard::Guard;
use super::platform::clock::Clock;
use super::server::Server;
use super::transport::read_scheduler::ReadScheduler;
use crate::backend::Reader;
use crate::measure::{Record, Scrape};
use crate::workload::{Conversation, Prompt, Tokenizer, Turn};

/// What all conversations with one target share, or all of one tenant's.
pub struct Context {
    pub server: Server,
    pub guard: Guard,
    pub clock: Clock,
    pub read_scheduler: Arc<ReadScheduler>,
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub events: mpsc::UnboundedSender<Event>,
}

/// What reaches the driver.
pub enum Event {
    /// A turn has ended and its conversation goes on.
    Turn(Record),
    /// A conversation's last turn has ended.
    Last {
        record: Record,
        conversation: u64,
    },
    /// `max_rate` is delaying a later turn.
    TurnHeld {
        conversation: u64,
    },
    Scraped(Scrape),
}

/// A request and the reader of its reply, or why it could not be built.
pub type Outgoing = Result<Box<(Request, Reader)>, String>;

/// What a conversation needs to build its later turns.
#[derive(Default)]
pub struct Continuation {
    pub prompt: Prompt,
    pub turns: Vec<Turn>,
}

/// A conversation with its first request ready to send.
pub struct Prepared {
    pub record: Record,
    pub outgoing: Outgoing,
    pub model: Option<usize>,
    /// `None` for a single turn, whose prompt need not be kept.
    pub continuation: Option<Box<Continuation>>,
}

impl Prepared {
    /// `record` already has its scenario, stage, target and index.
    pub fn new(context: &Context, record: Record, conversation: Conversation) -> Self {
        let Conversation { dataset, model, first, later } = conversation;
        let record = Record { dataset, model: context.server.model(model), ..record };
        Self {
            record: blank_record(&record, 1, &first),
            outgoing: context.outgoing(&first, model, !later.is_empty()),
            model,
            continuation: (!later.is_empty()).then(|| Box::new(Continuation { prompt: first, turns: later })),
        }
    }

    pub fn turns(&self) -> u64 {
        1 + self.continuation.as_ref().map_or(0, |later| later.turns.len() as u64)
    }

    pub fn body_length(&self) -> usize {
        let Ok((request, _)) = self.outgoing.as_deref() else { return 0 };
        request.body().and_then(|body| body.as_bytes()).map_or(0, <[u8]>::len)
    }
}

impl Context {
    pub fn outgoing(&self, prompt: &Prompt, model: Option<usize>, continues: bool) -> Outgoing {
        self.server.prepare(prompt, model, continues || self.tokenizer.is_some()).map(Box::new)
    }
}

/// A new record for a turn of the same conversation as `like`.
pub fn blank_record(like: &Record, turn: u32, prompt: &Prompt) -> Record {
    Record {
        scenario: like.scenario.clone(),
        stage: like.stage.clone(),
        target: like.target.clone(),
        tenant: like.tenant.clone(),
        model: like.model.clone(),
        dataset: like.dataset.clone(),
        probe: like.probe,
        index: like.index,
        patience: like.patience,
        turn,
        asked_input_tokens: Some(prompt.input_tokens),
        asked_output_tokens: Some(prompt.output_tokens),
        ..Record::default()
    }
}
