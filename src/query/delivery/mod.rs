//! How much of the planned load a run delivered and recorded, and the time that it took.

mod run;
mod selection;
mod span;

pub use run::Delivery;
pub use selection::Selection;
pub use span::SpanDelivery;
