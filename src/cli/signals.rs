//! Ctrl-C and SIGTERM: they stop the load, and what was measured is still saved.

use std::io;
use std::sync::{Arc, OnceLock};

use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::Exit;
use crate::engine::Stop;

pub struct Signals {
    pub stop: Stop,
    received: Arc<OnceLock<Exit>>,
}

impl Signals {
    pub fn listen(runtime: &Handle) -> io::Result<Self> {
        let _context = runtime.enter();
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (stopper, stop) = watch::channel(false);
        let received = Arc::<OnceLock<Exit>>::default();
        runtime.spawn({
            let received = received.clone();
            async move {
                let exit = tokio::select! {
                    _ = interrupt.recv() => Exit::Interrupted,
                    _ = terminate.recv() => Exit::Terminated,
                };
                received.get_or_init(|| exit);
                stopper.send_replace(true);
            }
        });
        Ok(Self { stop, received })
    }

    pub fn received(&self) -> Option<Exit> {
        self.received.get().copied()
    }
}
