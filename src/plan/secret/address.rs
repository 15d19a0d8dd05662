//! A URL whose user, password and query values are secret.

use std::fmt;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize, Serializer};
use url::Url;

use super::value::{HIDDEN, Secret};

#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Address(Url);

impl Address {
    pub fn new(url: Url) -> Self {
        Self(url)
    }

    pub fn expose(&self) -> &Url {
        &self.0
    }

    /// The hidden parts as they are written, and the user and password as an `Authorization` header carries them.
    pub fn secrets(&self) -> Vec<String> {
        let (user, password) = (self.0.username(), self.0.password().unwrap_or_default());
        let basic = (!user.is_empty() || !password.is_empty()).then(|| {
            let credentials: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
            BASE64_STANDARD.encode(credentials)
        });
        let in_path = self.password_in_path().map(|(password, _)| password);
        let query = self.0.query().into_iter().flat_map(query_values);
        let written = [user, password].into_iter().chain(in_path).chain(query);
        written.filter(|part| !part.is_empty()).map(String::from).chain(basic).collect()
    }

    /// `http://ann:123/abc@host` parses as port 123 of `ann`, but `123/abc` may have been meant as a password.
    /// Gives the path before and after its last `@`. A segment that starts with `@` is a model's name.
    fn password_in_path(&self) -> Option<(&str, &str)> {
        let (before, after) = self.0.path().rsplit_once('@')?;
        let is_before_host = after.split('/').next().is_some_and(|segment| segment.contains('.'));
        let may_be_cut = self.0.port().is_some() || !self.0.username().is_empty() || is_before_host;
        (may_be_cut && !before.ends_with('/')).then_some((before, after))
    }
}

/// The values of a query, and the query with them hidden. A part with no `=` is all value.
pub fn query_secrets(query: &str) -> (Vec<Secret>, String) {
    let hide = |part: &str| match split_query_part(part) {
        (name, "") => name.to_owned(),
        (name, _) => format!("{name}{HIDDEN}"),
    };
    (query_values(query).map(Secret::new).collect(), query.split('&').map(hide).join("&"))
}

fn query_values(query: &str) -> impl Iterator<Item = &str> {
    query.split('&').map(|part| split_query_part(part).1)
}

/// The name with its `=`, and the value. In `c2VjcmV0==`, the `=` is the padding of a value that has no name.
fn split_query_part(part: &str) -> (&str, &str) {
    part.split_at(part.trim_end_matches('=').find('=').map_or(0, |equals| equals + 1))
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut shown = self.0.clone();
        // These fail only for URLs that cannot hold credentials.
        let _ = shown.set_password(None);
        let _ = shown.set_username("");
        if let Some((_, rest)) = self.password_in_path() {
            shown.set_path(&format!("/{HIDDEN}@{rest}"));
        }
        shown.set_query(self.0.query().map(|query| query_secrets(query).1).as_deref());
        // A fragment is never sent, and may be the rest of a password or a key that holds a `#`.
        shown.set_fragment(None);
        formatter.write_str(shown.as_str())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_shown_without_credentials_and_query_values() {
        for (written, shown) in [
            ("https://ann:p%40ss@example.test/v1?key=abc", "https://example.test/v1?key=***"),
            ("https://example.test/v1?abc&a=1&YWJjZA==", "https://example.test/v1?***&a=***&***"),
            ("https://example.test/v1?key=a#bc", "https://example.test/v1?key=***"),
            ("http://ann:123/abc@example.test/v1", "http://ann:123/***@example.test/v1"),
            ("http://example.test:8000/run/@cf/llama", "http://example.test:8000/run/@cf/llama"),
        ] {
            let address = Address::new(written.parse().unwrap());
            assert_eq!(serde_json::to_value(&address).unwrap(), shown);
        }
    }

    #[test]
    fn its_secrets_include_the_basic_credentials() {
        let address = Address::new("https://ann:p%40ss@example.test/v1?key=abc&def".parse().unwrap());
        assert_eq!(address.secrets(), ["ann", "p%40ss", "abc", "def", "YW5uOnBAc3M="]);
    }
}
