//! Sends a request over HTTP and times its reply.

pub mod client;
pub mod connections;
pub mod exchange;
mod http1;
mod http2;
pub mod read_scheduler;
pub mod resolver;
pub mod stream;
pub mod timings;
mod tls;
