//! Takes a target's secrets out of text that comes from its server, which may repeat a key that it refuses.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::plan::{Address, HIDDEN, Target};

/// Anything shorter is no secret, and hiding it would shred ordinary messages.
const SHORTEST: usize = 4;

#[derive(Clone)]
pub struct Redactor(Vec<String>);

impl Redactor {
    pub fn new(target: &Target) -> Self {
        let addresses = || [&target.url, &target.metrics_url, &target.transport.proxy].into_iter().flatten();
        let values = target.api_key.iter().chain(target.headers.values()).map(|secret| secret.expose());
        // `Bearer KEY` may come back as `KEY`.
        let values = values.flat_map(|value| [value, value.rsplit(' ').next().unwrap_or(value)]).map(String::from);
        let mut secrets: Vec<_> = values
            .chain(addresses().flat_map(Address::secrets))
            .chain(addresses().filter_map(basic_credentials))
            .filter(|secret| secret.len() >= SHORTEST)
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    pub fn redact(&self, text: &str) -> String {
        let mut text = self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN));
        // A long message may have been cut in the middle of a secret.
        let kept = text.trim_end_matches(['…', '.']).len();
        if kept < text.len() {
            let beginnings =
                self.0.iter().flat_map(|secret| (SHORTEST..secret.len()).filter_map(|end| secret.get(..end)));
            if let Some(length) = beginnings.filter(|start| text[..kept].ends_with(start)).map(str::len).max() {
                text.replace_range(kept - length..kept, HIDDEN);
            }
        }
        text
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
        let text = "sk-0123456789 tok-99 hunter2 abcdef Basic YW5uOmh1bnRlcjI= 1 of sk-01234…";
        assert_eq!(redactor.redact(text), "*** *** *** *** Basic *** 1 of ***…");
    }
}
