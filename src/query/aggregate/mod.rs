//! Adds the samples of many requests up into one figure, over a whole scope or in each window.

mod amount;
mod cache;
pub mod deployment;
mod in_flight;
mod meter;
mod rate;
mod rate_windows;
mod values;
mod whole;
mod windows;

pub use meter::Meter;
pub use rate_windows::RateWindows;
pub use values::needed_for_percentile;
pub use whole::Whole;
pub use windows::Windows;
