//! A string that cannot be printed or saved, and the names that mark one.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

pub const HIDDEN: &str = "***";

/// It has no `Display`, and `Debug` and `Serialize` write `***`. Only `expose` gives the text.
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(HIDDEN)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(HIDDEN)
    }
}

/// Whether a flag, a variable or a field is named like a key, a token, a secret or a password.
///
/// Names are compared word by word, so `--hf-token` is one and `--tokenizer` and `--max-tokens` are not.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 7] = ["key", "keys", "token", "secret", "secrets", "password", "passwd"];
    const WORDS: [&str; 7] = ["pass", "passphrase", "auth", "authorization", "bearer", "cookie", "credentials"];
    // `eos_token` and `token_budget` are about a model's tokens.
    const MODEL_WORDS: [&str; 10] = ["eos", "bos", "pad", "stop", "per", "max", "min", "num", "budget", "ids"];
    // `--api-key-file` and `SSH_AUTH_SOCK` only say where a secret is.
    const PATH_WORDS: [&str; 4] = ["file", "path", "dir", "sock"];
    let name = name.to_ascii_lowercase();
    let words = || name.split(|character: char| !character.is_ascii_alphabetic());
    if words().next_back().is_some_and(|word| PATH_WORDS.contains(&word)) {
        return false;
    }
    let is_about_a_model = words().any(|word| MODEL_WORDS.contains(&word));
    words()
        .filter(|word| !(is_about_a_model && *word == "token"))
        .any(|word| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_neither_printed_nor_saved() {
        let secret = Secret::new("sk-hush");
        assert_eq!([format!("{secret:?}"), serde_json::to_string(&secret).unwrap()], ["***", "\"***\""]);
    }

    #[test]
    fn names_are_compared_word_by_word() {
        for name in ["--hf-token", "HF_TOKEN", "apiKey", "AWS_ACCESS_KEY_ID", "PGPASSWORD", "--api-keys", "KEY2"] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["--tokenizer", "--max-num-batched-tokens", "eos_token", "stop_token_ids", "PWD", "--key-file"] {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}
