//! Sends a request over HTTP and times its reply.

pub mod client;
pub mod exchange;
pub mod read_scheduler;
pub mod resolver;
pub mod stream;
pub mod timings;
