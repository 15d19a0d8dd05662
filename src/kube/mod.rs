//! Benchmarks on Kubernetes. A `Benchmark` becomes scenario source, an Indexed Job that sends its shards, and a Job
//! that merges them. The pods meet in the bucket, so they run the same with a controller and without one.

pub mod controller;
mod jobs;
mod render;
mod rendezvous;
mod resource;
mod source;
mod status;
#[cfg(test)]
mod tests;
mod work;

pub use jobs::{Pods, SCENARIO_VARIABLE};
pub use render::{crd, render};
pub use rendezvous::Rendezvous;
pub use status::Outcome;
pub use work::{Compiler, SCENARIO_FILE};
