//! Benchmarks on Kubernetes. A `Benchmark` becomes scenario source, an Indexed Job that sends its shards, and a Job
//! that merges them. The pods coordinate through the bucket, so they work with or without the controller.

pub mod controller;
mod jobs;
mod outcome;
mod pod_inputs;
mod pod_settings;
mod render;
mod resource;
mod run_folder;
mod source;
mod status;
pub mod termination_message;
#[cfg(test)]
mod tests;
mod work;

pub use jobs::SCENARIO_VARIABLE;
pub use outcome::Outcome;
pub use pod_settings::PodSettings;
pub use render::{crd, render};
pub use run_folder::RunFolder;
pub use source::SCENARIO_FILE;
pub use work::Compiler;
