//! A real HTTP server that behaves like a batching LLM server. It shares no codec with the backends.

use std::io;
use std::net::SocketAddr;

use crate::plan::Simulator;

/// A running simulator, on its own thread and runtime. Dropping it stops the server and joins the thread.
pub struct Server {}

impl Server {
    /// It lists `models`, or one named `sim` if there are none, and answers for any model.
    pub fn start(settings: &Simulator, models: &[String], address: SocketAddr) -> io::Result<Self> {
        todo!()
    }

    pub fn address(&self) -> SocketAddr {
        todo!()
    }
}
