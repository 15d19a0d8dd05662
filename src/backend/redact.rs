//! Takes a target's secrets out of text that comes from its server, which may repeat a key that it refuses.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;

use crate::measure::Failure;
use crate::plan::{Address, HIDDEN, Target};

/// Hiding a header value such as `1` or `json` would garble messages and protect nothing.
const SHORTEST: usize = 5;
const SHOWN_CHARACTERS: usize = 300;

#[derive(Clone)]
pub struct Redactor(Arc<[String]>);

impl Redactor {
    pub fn new(target: &Target) -> Self {
        let addresses = || target.url.iter().chain(&target.metrics_urls).chain(&target.transport.proxy);
        let values = target.api_key.iter().chain(target.headers.values()).map(|secret| secret.expose());
        // `Bearer KEY` may come back as `KEY`.
        let values = values.flat_map(|value| [value, value.rsplit(' ').next().unwrap_or(value)]).map(String::from);
        let mut secrets: Vec<_> = values
            .chain(addresses().flat_map(Address::secrets))
            .chain(addresses().filter_map(basic_credentials))
            .filter(|secret| secret.len() >= SHORTEST)
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets.into())
    }

    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    /// On one short line. Secrets go before the cut, as half of one could not be found after it.
    pub(super) fn tidy(&self, failure: Failure) -> Failure {
        let hidden = self.redact(&failure.message);
        let words = hidden.split(|character: char| character.is_whitespace() || character.is_control());
        let mut line = words.filter(|word| !word.is_empty()).take(SHOWN_CHARACTERS).join(" ");
        if let Some((end, _)) = line.char_indices().nth(SHOWN_CHARACTERS) {
            line = format!("{}...", &line[..end]);
        }
        Failure::new(failure.kind, line)
    }
}

fn basic_credentials(address: &Address) -> Option<String> {
    let url = address.expose();
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (pair != ":").then(|| BASE64_STANDARD.encode(percent_encoding::percent_decode_str(&pair).collect::<Vec<_>>()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Secret;

    #[test]
    fn every_form_of_a_secret_is_hidden() {
        let redactor = Redactor::new(&Target {
            url: Some(Address::new("http://ann:hunter%32@localhost/?key=abcdef".parse().unwrap())),
            api_key: Some(Secret::new("sk-0123456789")),
            headers: [("x-auth".into(), Secret::new("Token tok-99")), ("x-trace".into(), Secret::new("1"))].into(),
            ..Target::new("default", "openai")
        });
        let text = "sk-0123456789 tok-99 hunter2 abcdef Basic YW5uOmh1bnRlcjI= 1 of 2";
        assert_eq!(redactor.redact(text), "*** *** *** *** Basic *** 1 of 2");
    }
}
