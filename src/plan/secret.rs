//! Values that must reach the server and nothing else. Printing or saving one hides it.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use url::Url;

pub const HIDDEN: &str = "***";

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

/// A URL that is shown without its user, its password and its query's values, where gateways take keys.
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Address(Url);

impl Address {
    pub fn new(url: Url) -> Self {
        Self(url)
    }

    pub fn expose(&self) -> &Url {
        &self.0
    }

    /// The hidden parts, as written and decoded.
    pub fn secrets(&self) -> Vec<String> {
        let written = [self.0.username(), self.0.password().unwrap_or_default()];
        let decoded = written.map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned());
        let query = self.0.query_pairs().map(|(_, value)| value.into_owned());
        written.map(String::from).into_iter().chain(decoded).chain(query).filter(|part| !part.is_empty()).collect()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut shown = self.0.clone();
        // These fail only for URLs that cannot hold credentials.
        let _ = shown.set_password(None);
        let _ = shown.set_username("");
        if shown.query().is_some() {
            shown.query_pairs_mut().clear().extend_pairs(self.0.query_pairs().map(|(name, _)| (name, HIDDEN)));
        }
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
    fn an_address_hides_credentials_and_query_values() {
        let address = Address::new("https://ann:p%40ss@example.test/v1?key=abc".parse().unwrap());
        assert_eq!(serde_json::to_string(&address).unwrap(), r#""https://example.test/v1?key=***""#);
        for secret in ["p%40ss", "p@ss", "abc"] {
            assert!(address.secrets().iter().any(|found| found == secret), "{secret}");
        }
    }
}
