//! Follows a JSON pointer through an event without building the rest of it.

use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::json::{Raw, unreadable};
use crate::measure::Failure;

pub struct Pointer(Vec<String>);

impl Pointer {
    /// `key` is the setting that it came from.
    pub fn new(key: &str, written: &str) -> Result<Self, String> {
        if !written.is_empty() && !written.starts_with('/') {
            return Err(format!("`{key}` is `{written}`, but a JSON pointer starts with `/`, as in `/choices/0/text`"));
        }
        Ok(Self(written.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()))
    }

    /// Null if nothing is there. Fails if `event` is not JSON.
    pub fn find<'a>(&self, event: &'a str) -> Result<Raw<'a>, Failure> {
        let mut deserializer = serde_json::Deserializer::from_str(event);
        let found = Steps(&self.0).deserialize(&mut deserializer);
        found.and_then(|found| deserializer.end().map(|()| found)).map_err(|error| unreadable(&error, event))
    }

    /// For a field that few events have: a search for its name spares parsing the others.
    pub fn find_rare<'a>(&self, event: &'a str) -> Result<Raw<'a>, Failure> {
        let is_plain_name = |step: &&String| step.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        match self.0.iter().rfind(is_plain_name) {
            Some(name) if !event.contains(name.as_str()) => Ok(Raw::default()),
            _ => self.find(event),
        }
    }
}

#[derive(Clone, Copy)]
struct Steps<'p>(&'p [String]);

impl<'de> DeserializeSeed<'de> for Steps<'_> {
    type Value = Raw<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Raw<'de>, D::Error> {
        match self.0.split_first() {
            Some((step, rest)) => deserializer.deserialize_any(Step { step, rest: Steps(rest) }),
            None => Raw::deserialize(deserializer),
        }
    }
}

struct Step<'p> {
    step: &'p str,
    rest: Steps<'p>,
}

/// A pointer that goes on past a plain value finds nothing.
macro_rules! finds_nothing_in {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<Self::Value, E> {
            Ok(Raw::default())
        })*
    };
}

impl<'de> Visitor<'de> for Step<'_> {
    type Value = Raw<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Raw<'de>, A::Error> {
        let mut found = Raw::default();
        while let Some(name) = fields.next_key::<Raw>()? {
            if name.text().eq(self.step.chars()) {
                found = fields.next_value_seed(self.rest)?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw<'de>, A::Error> {
        let (wanted, mut found) = (self.step.parse::<usize>().ok(), Raw::default());
        for index in 0.. {
            let more = if wanted == Some(index) {
                items.next_element_seed(self.rest)?.map(|item| found = item).is_some()
            } else {
                items.next_element::<IgnoredAny>()?.is_some()
            };
            if !more {
                break;
            }
        }
        Ok(found)
    }

    finds_nothing_in!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
}
