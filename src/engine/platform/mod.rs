//! All calls to the operating system: timers, signals, process groups and the limit on open files.

pub mod clock;
pub mod fd_limit;
pub mod process_group;
pub mod signals;
