//! Watches benchrun itself while it runs: stalls, CPU use and the progress of each request.

pub mod cpu_monitor;
pub mod prefix_index;
pub mod request_progress;
pub mod stall_detector;
