//! When requests are due: a pure, lazy function of the plan.
//!
//! `segmenter` cuts a curve into pieces of known area, and `area` adds them up. `arrivals` and `survey` both use that
//! sum, so a run sends exactly what its plan says.

mod area;
mod arrivals;
mod limits;
mod piece;
mod segmenter;
mod series;
mod survey;
#[cfg(test)]
mod tests;

pub use arrivals::Arrivals;
pub use limits::CurveFault;
pub use survey::{Survey, concurrency_at, survey_concurrency, survey_rate};
