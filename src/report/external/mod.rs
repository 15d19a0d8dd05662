//! A saved case in the formats of other tools, with their definitions and not ours: the clock starts when a request
//! is sent, not when it was due, and percentiles interpolate. So these are computed from the records.

pub mod latency_profile;
mod sample;
mod selection;
#[cfg(test)]
mod tests;
mod values;
pub mod vllm;

pub use sample::Sample;

pub use selection::Selection;
