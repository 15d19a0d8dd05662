//! Users' minijinja templates, for datasets and custom backends, with limits on time, memory and stack.
//!
//! minijinja's fuel counts instructions and the data that they create. It does not count data that is shared or lazy:
//! forty lines of `{% set a = [a, a] %}` are almost free, and printing the result never ends. So `rewrite` makes a
//! template pass each value that it uses through a filter from `metering`, which charges fuel for the value's full size.

mod builtins;
mod compiled;
mod error;
mod metering;
mod rewrite;

pub use compiled::Template;
pub use error::TemplateError;
