//! A conversation that is ready to send, and what the running ones share.
//! A single request is a conversation of one turn.

use std::sync::{Arc, Mutex};

use reqwest::Request;
use reqwest::header::{HeaderName, HeaderValue};
use tokio::sync::mpsc;

use super::guard::Guard;
use super::monitor::prefix_index::PrefixIndex;
use super::monitor::request_progress::RequestProgress;
use super::platform::clock::Clock;
use super::server::Server;
use super::transport::read_scheduler::ReadScheduler;
use crate::backend::Reader;
use crate::measure::{CountedBy, Moment, Record, Scrape};
use crate::workload::{Draw, Expectation, Prefixes, Prompt, Step, Tokenizer, Turn, Workload};

/// What all conversations with one target share, or all of one tenant's.
pub struct Context {
    pub server: Server,
    pub guard: Guard,
    pub clock: Clock,
    pub read_scheduler: Arc<ReadScheduler>,
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub answered_prefixes: Arc<Mutex<PrefixIndex>>,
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
    /// A request of a session is about to be sent.
    StepBegan {
        conversation: u64,
        progress: RequestProgress,
    },
    /// Each of its requests has been reported as a `Turn`, but for those that were `unsent` when its stage ended.
    SessionEnded {
        conversation: u64,
        at: Moment,
        unsent: usize,
    },
    /// `max_rate` is delaying a later turn.
    TurnHeld {
        conversation: u64,
    },
    Scraped(Scrape),
}

/// A request with the reader of its reply and the prefixes of its prompt, or why it could not be built.
pub type Outgoing = Result<Box<(Request, Reader, Prefixes)>, String>;

/// What a conversation needs to build its later turns.
#[derive(Default)]
pub struct Continuation {
    pub prompt: Prompt,
    pub turns: Vec<Turn>,
}

/// What a session needs to build its later requests.
pub struct Session {
    pub workload: Workload,
    pub draw: Draw,
    pub steps: Vec<Step>,
}

/// What is the same in every request of a conversation.
#[derive(Clone)]
pub struct Identity {
    /// An index into the target's models.
    pub model: Option<usize>,
    /// The value of the target's `session_header`.
    pub session_id: Option<HeaderValue>,
    pub may_be_cached: bool,
    pub expectation: Option<Arc<Expectation>>,
}

/// A conversation with its first request ready to send.
pub struct Prepared {
    pub record: Record,
    pub outgoing: Outgoing,
    pub identity: Identity,
    /// `None` for a single turn, whose prompt need not be kept.
    pub continuation: Option<Box<Continuation>>,
    pub session: Option<Box<Session>>,
}

impl Prepared {
    /// `record` already has its scenario, stage, target and index.
    pub fn new(context: &Context, record: Record, workload: &Workload, draw: Draw) -> Self {
        let conversation = workload.conversation(draw);
        let session_id = context.server.target.session_header.as_ref().and_then(|_| conversation.id().parse().ok());
        let identity = Identity {
            model: conversation.model,
            session_id,
            may_be_cached: conversation.may_be_cached,
            expectation: workload.expectation(draw),
        };
        let (prompt, turns, steps) = (conversation.first, conversation.later, conversation.steps);
        let record = Record { dataset: conversation.dataset, ..record };
        Self {
            record: context.blank_record(&record, 1, &prompt, &identity),
            outgoing: context.outgoing(&prompt, &identity, !turns.is_empty()),
            identity,
            continuation: (!turns.is_empty()).then(|| Box::new(Continuation { prompt, turns })),
            session: (!steps.is_empty()).then(|| Box::new(Session { workload: workload.clone(), draw, steps })),
        }
    }

    /// One of a session's later requests. `first` is the record of its first.
    pub fn step(context: &Context, first: &Record, identity: Identity, session: &Session, step: usize) -> Self {
        let prompt = session.workload.step_prompt(session.draw, step);
        Self {
            record: context.blank_record(first, step as u32 + 1, &prompt, &identity),
            outgoing: context.outgoing(&prompt, &identity, false),
            identity,
            continuation: None,
            session: None,
        }
    }

    pub fn turns(&self) -> u64 {
        let later_turns = self.continuation.as_ref().map_or(0, |later| later.turns.len());
        self.session.as_ref().map_or(1 + later_turns, |session| session.steps.len()) as u64
    }

    pub fn body_length(&self) -> usize {
        let Ok((request, ..)) = self.outgoing.as_deref() else { return 0 };
        request.body().and_then(|body| body.as_bytes()).map_or(0, <[u8]>::len)
    }
}

impl Context {
    pub fn outgoing(&self, prompt: &Prompt, identity: &Identity, continues: bool) -> Outgoing {
        let (mut request, reader) =
            self.server.prepare(prompt, identity.model, continues || self.tokenizer.is_some())?;
        if let (Some(name), Some(id)) = (&self.server.target.session_header, &identity.session_id) {
            let name = HeaderName::try_from(name).map_err(|error| error.to_string())?;
            request.headers_mut().insert(name, id.clone());
        }
        let prefixes = || Prefixes::of(prompt, self.model(prompt, identity).as_deref());
        Ok(Box::new((request, reader, identity.may_be_cached.then(prefixes).unwrap_or_default())))
    }

    fn model(&self, prompt: &Prompt, identity: &Identity) -> Option<Arc<str>> {
        prompt.own_model().map(Arc::from).or_else(|| self.server.model(identity.model))
    }

    /// A new record for a turn of the same conversation as `like`.
    pub fn blank_record(&self, like: &Record, turn: u32, prompt: &Prompt, identity: &Identity) -> Record {
        Record {
            scenario: like.scenario.clone(),
            stage: like.stage.clone(),
            target: like.target.clone(),
            tenant: like.tenant.clone(),
            model: self.model(prompt, identity),
            dataset: like.dataset.clone(),
            probe: like.probe,
            index: like.index,
            row: prompt.row,
            patience: like.patience,
            turn,
            asked_input_tokens: Some(prompt.input_tokens),
            asked_output_tokens: self.server.codec.asked_output_tokens(prompt),
            input_counted_by: prompt.recorded.as_ref().map(|_| CountedBy::Estimate),
            ..Record::default()
        }
    }
}
