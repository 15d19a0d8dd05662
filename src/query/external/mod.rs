//! Another tool's result as a source of figures. It is a summary of one load, with no requests, stages or windows.

mod answer;
mod omissions;
mod pace;
mod result;

pub use omissions::{SendDelay, Unfinished};
pub use pace::{Pace, lone_stage};
pub use result::ExternalResult;
