//! Turns datasets into prompts. Once they are loaded, each request is a pure function of its place in the plan.
//!
//! `loader` reads the files through `formats` and makes a `Generator` for each dataset, from `datasets`. `requests`
//! chooses the dataset and the random keys for each request.

mod datasets;
mod error;
mod expect;
mod formats;
mod generator;
mod length;
mod loader;
mod message;
mod mix;
mod prefixes;
mod progress;
mod prompt;
mod requests;
mod row_counts;
mod template;
#[cfg(test)]
mod tests;
mod tokenizer;

pub use expect::{Answer, Call, Expectation};
pub use loader::Loader;
#[cfg(test)]
pub use message::Image;
pub use message::{ImageSource, Message, Part, Role, ToolCall};
pub use prefixes::Prefixes;
pub use progress::LoadProgress;
pub use prompt::*;
pub use requests::{Draw, Workload};
pub use row_counts::{RowCounts, SessionCounts};
pub use template::{Template, TemplateError};
pub use tokenizer::Tokenizer;
