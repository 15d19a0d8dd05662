//! Ctrl-C and SIGTERM: they stop the load, and what was measured is still saved.

use std::sync::{Arc, OnceLock};

use tokio::sync::watch;

use super::console::Console;
use super::exit::{Error, Exit};
use crate::engine::{self, Stop, StopSignal};

pub struct Signals {
    pub stop: Stop,
    received: Arc<OnceLock<Exit>>,
}

impl Signals {
    pub fn listen(console: &Console) -> Result<Self, Error> {
        let (stopper, stop) = watch::channel(false);
        let signals = Self { stop, received: Arc::default() };
        let received = signals.received.clone();
        let listening = engine::on_stop_signal(move |signal| {
            received.get_or_init(|| match signal {
                StopSignal::Interrupt => Exit::Interrupted,
                StopSignal::Terminate => Exit::Terminated,
            });
            stopper.send_replace(true);
        });
        listening.map_err(|error| Error::broken(format!("cannot listen for signals: {error}")))?;
        console.unblock_on(&signals.stop);
        Ok(signals)
    }

    /// The exit code of the first signal, if one has come.
    pub fn received(&self) -> Option<Exit> {
        self.received.get().copied()
    }
}
