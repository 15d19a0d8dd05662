//! The one filter that all outside text passes on its way in: a server's messages, its metric labels and its log.

mod redactor;
mod runs;
#[cfg(test)]
mod tests;
mod unescape;

pub use redactor::Redactor;
