//! A plan as `run.jsonl` holds it. These types are the file's format, so that the plan's own can change freely.

mod dataset;
mod mirror;
mod rule;
mod scenario;
mod target;

pub(super) use mirror::Saved;
pub(super) use rule::Operand as SavedOperand;
pub use scenario::SavedPlan;
