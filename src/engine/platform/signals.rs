//! SIGINT and SIGTERM.

use std::{io, thread};

use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Clone, Copy)]
pub enum StopSignal {
    Interrupt,
    Terminate,
}

/// Calls `handle` on a thread of its own at the first signal. From now on neither signal ends the process.
///
/// SIGHUP is left alone, because a handler would undo `nohup`. A run that it kills is recovered like any other.
pub fn on_stop_signal(handle: impl FnOnce(StopSignal) + Send + 'static) -> io::Result<()> {
    let runtime = Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate) = {
        let _context = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    let first = async move {
        tokio::select! {
            _ = interrupt.recv() => StopSignal::Interrupt,
            _ = terminate.recv() => StopSignal::Terminate,
        }
    };
    thread::Builder::new().name("signals".into()).spawn(move || handle(runtime.block_on(first))).map(drop)
}
