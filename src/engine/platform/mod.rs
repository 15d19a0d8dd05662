//! All calls to the operating system: timers and the limit on open files.

pub mod clock;
pub mod fd_limit;
