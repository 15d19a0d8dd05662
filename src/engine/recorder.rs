//! The thread that saves records and shows progress, so that neither a disk nor a terminal delays a request.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use crate::measure::{Evidence, Moment, Record, Recording, Scrape};

/// When this many messages wait, the engine waits too, which shows as lag and keeps memory bounded.
const BACKLOG: usize = 256;

/// Where a run's records and scrapes are saved.
pub trait Sink: Send {
    fn record(&mut self, record: &Record) -> io::Result<()>;
    fn scrape(&mut self, scrape: &Scrape) -> io::Result<()>;
    /// Saves the recording so far, for use if the process dies before the scenario ends.
    fn checkpoint(&mut self, recording: Recording) -> io::Result<()>;
    fn flush(&mut self) -> io::Result<()>;
    /// All that has been saved of the current scenario.
    fn read_back(&mut self) -> io::Result<Box<dyn Evidence + Send>>;
}

/// Shows a scenario's progress. It must not block.
pub trait Observer: Send {
    fn record(&mut self, record: &Record);
    /// Called about ten times a second.
    fn status(&mut self, status: &Status);
}

#[derive(Clone, Debug)]
pub struct Status {
    pub now: Moment,
    pub target: Arc<str>,
    /// An index into the scenario's stages.
    pub stage: usize,
    /// How far into the stage the target has come, without the time between its blocks.
    pub elapsed: Duration,
    /// The load that a search is trying.
    pub probe: Option<f64>,
    /// The stage is over and its last replies are awaited.
    pub draining: bool,
    /// Requests or conversations sent so far. The count starts again with each target, unless they are interleaved.
    pub started: u64,
    pub in_flight: usize,
}

pub enum Message {
    Records(Vec<Record>),
    Scrape(Scrape),
    Checkpoint(Box<Recording>),
    Status(Status),
    ReadBack(SyncSender<Box<dyn Evidence + Send>>),
    End,
}

#[derive(Clone)]
pub struct RecorderHandle(SyncSender<Message>);

impl RecorderHandle {
    /// False once the sink has failed.
    pub fn send(&self, message: Message) -> bool {
        self.0.send(message).is_ok()
    }

    /// Blocks until all that was sent has been saved. `None` if the sink has failed.
    pub fn read_back(&self) -> Option<Box<dyn Evidence + Send>> {
        let (reply, evidence) = sync_channel(1);
        self.send(Message::ReadBack(reply));
        evidence.recv().ok()
    }
}

/// Runs `work`, and returns when all that it sent has been saved.
pub fn with_recorder(
    sink: &mut dyn Sink,
    observer: &mut dyn Observer,
    work: impl FnOnce(RecorderHandle),
) -> io::Result<()> {
    let (sender, messages) = sync_channel(BACKLOG);
    thread::scope(|scope| {
        let recorder = scope.spawn(move || save(messages, sink, observer));
        let handle = RecorderHandle(sender);
        work(handle.clone());
        handle.send(Message::End);
        recorder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn save(messages: Receiver<Message>, sink: &mut dyn Sink, observer: &mut dyn Observer) -> io::Result<()> {
    for message in messages {
        match message {
            Message::Records(records) => {
                for record in &records {
                    sink.record(record)?;
                    observer.record(record);
                }
            }
            Message::Scrape(scrape) => sink.scrape(&scrape)?,
            Message::Checkpoint(recording) => sink.checkpoint(*recording)?,
            Message::Status(status) => {
                sink.flush()?;
                observer.status(&status);
            }
            Message::ReadBack(reply) => drop(reply.send(sink.read_back()?)),
            Message::End => break,
        }
    }
    sink.flush()
}
