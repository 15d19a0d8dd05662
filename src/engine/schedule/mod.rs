//! When each request is due, and whether it may be sent.

pub mod prefetch;
pub mod rate_limiter;
pub mod scheduler;
pub mod timetable;
