//! Counts tokens, with a model's tokenizer or by estimate, and makes text of an exact length.

mod counter;
mod estimate;
mod hub;
mod hub_settings;
mod model;
mod words;

pub use counter::{OpenedTokenizer, TokenCounter, open_tokenizer};
pub use estimate::{estimate_tokens, starts_token};
pub use model::Tokenizer;
#[cfg(test)]
pub use words::COMMON_WORDS;
pub use words::{SALT_WORDS, Words};
