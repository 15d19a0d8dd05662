//! `benchrun plan`: shows what would be sent and when. It never contacts a target.

mod command;
mod request;
mod stages;

pub use command::{Args, run};
