//! A real HTTP server that behaves like a batching LLM server. It shares no codec with the backends.
//!
//! `routes` chooses a request's `protocol`, and `handler` submits it to the `engine` and sends its reply. The engine runs
//! the `batcher` in real time; the batcher itself reads no clock.

mod batcher;
mod engine;
mod fault;
mod handler;
mod histogram;
mod kv_cache;
mod metrics;
mod protocol;
mod routes;
mod tokens;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{self, Runtime};
use tokio::sync::oneshot;

use crate::plan::Simulator;
use engine::Engine;

/// A burst of connections must not overflow it: a dropped handshake is retried only a second later.
const LISTEN_BACKLOG: u32 = 65_535;

/// A running simulator, on its own thread and runtime. Dropping it stops the server and joins the thread.
pub struct Server {
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// It lists `models`, or one named `sim` if there are none, and answers for any model.
    pub fn start(settings: &Simulator, models: &[String], address: SocketAddr) -> io::Result<Self> {
        settings.check().map_err(|problem| io::Error::new(io::ErrorKind::InvalidInput, problem))?;
        let engine = Arc::new(Engine::new(settings, models));
        let (stop, stopped) = oneshot::channel();
        let (report, bound) = mpsc::channel();
        let thread = thread::Builder::new().name("simulator".into()).spawn(move || match listen(address) {
            Ok((runtime, listener)) => {
                let _ = report.send(listener.local_addr());
                runtime.block_on(serve(listener, engine, stopped));
            }
            Err(error) => drop(report.send(Err(error))),
        })?;
        let address = bound.recv().map_err(io::Error::other)??;
        Ok(Self { address, running: Some((stop, thread)) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<(Runtime, TcpListener)> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let listener = runtime.block_on(async { socket.listen(LISTEN_BACKLOG) })?;
    Ok((runtime, listener))
}

async fn serve(listener: TcpListener, engine: Arc<Engine>, stopped: oneshot::Receiver<()>) {
    // Without this, the kernel holds a token back until the one before is acknowledged.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    tokio::spawn(Arc::clone(&engine).run());
    tokio::spawn(axum::serve(listener, routes::router(engine)).into_future());
    let _ = stopped.await;
}
