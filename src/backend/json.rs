//! Fields that borrow from the event they are in, so that reading a token allocates nothing.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::measure::{ErrorKind, Failure};

/// The most of a body that is kept for an error message.
const MAX_ERROR_BYTES: usize = 16 << 10;

/// A long text keeps its start and its end, where a traceback has its cause.
pub fn ends_of(text: &str) -> String {
    if text.len() <= MAX_ERROR_BYTES {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(MAX_ERROR_BYTES / 2), text.ceil_char_boundary(text.len() - MAX_ERROR_BYTES / 2));
    format!("{}...{}", &text[..head], &text[tail..])
}

/// The first `id` in a reply's first event, unless it is a tool call's. Protocols put it near the start, at any depth.
pub fn reply_id(event: &str) -> Option<&str> {
    let (before, after) = event[..event.floor_char_boundary(1024)].split_once("\"id\":")?;
    let (id, _) = after.trim_start().strip_prefix('"')?.split_once('"')?;
    (!id.is_empty() && !before.contains("\"tool_calls\"")).then_some(id)
}

pub fn parse<'a, T: Deserialize<'a>>(event: &'a str) -> Result<T, Failure> {
    serde_json::from_str(event).map_err(|error| unreadable(&error, event))
}

#[cold]
pub fn unreadable(error: &serde_json::Error, event: &str) -> Failure {
    let problem = if error.is_data() { "is not what this backend sends" } else { "is not JSON" };
    Failure::new(ErrorKind::BadResponse, format!("the reply {problem}: {}", ends_of(event)))
}

/// Any value, as it was written. An absent one is null.
#[derive(Clone, Copy)]
pub struct Raw<'a>(pub &'a str);

impl Default for Raw<'_> {
    fn default() -> Self {
        Self("null")
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get()))
    }
}

impl<'a> Raw<'a> {
    /// Empty unless it is a string.
    pub fn text(self) -> Text<'a> {
        Text(self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or_default())
    }

    /// A count, which some servers write as `3.0` or `"3"`.
    pub fn count(self) -> Option<u32> {
        let number: f64 = self.0.trim_matches('"').parse().ok()?;
        (number.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(&number)).then_some(number as u32)
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    /// Whether it is anything but null, false, zero or empty.
    pub fn is_set(self) -> bool {
        match self.0.as_bytes() {
            b"null" | b"false" | b"0" | b"\"\"" => false,
            [b'[' | b'{', inside @ .., _] => !inside.trim_ascii().is_empty(),
            _ => true,
        }
    }

    /// Visits the items if it is a list.
    pub fn each<T: Deserialize<'a>>(self, visit: impl FnMut(T)) -> Result<(), Failure> {
        if !self.0.starts_with('[') {
            return Ok(());
        }
        let mut deserializer = serde_json::Deserializer::from_str(self.0);
        deserializer.deserialize_seq(Each(visit, PhantomData)).map_err(|error| unreadable(&error, self.0))
    }
}

struct Each<T, F>(F, PhantomData<T>);

impl<'de, T: Deserialize<'de>, F: FnMut(T)> Visitor<'de> for Each<T, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            (self.0)(item);
        }
        Ok(())
    }
}

/// The first item of a list that may be null or empty.
pub struct First<T>(pub Option<T>);

impl<T> Default for First<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(None))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for First<T> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let first = items.next_element()?;
        while first.is_some() && items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Self(first))
    }
}

/// The inside of a JSON string, with its escapes still in place.
#[derive(Clone, Copy, Default)]
pub struct Text<'a>(pub &'a str);

impl Text<'_> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    fn take_code_unit(&mut self) -> Option<u16> {
        let (digits, rest) = self.0.strip_prefix("\\u")?.split_at_checked(4)?;
        self.0 = rest;
        u16::from_str_radix(digits, 16).ok()
    }

    /// A server that cuts a character in two sends half of a surrogate pair, which serde would refuse.
    fn take_unicode_escape(&mut self) -> Option<char> {
        let first = self.take_code_unit()?;
        let mut ahead = *self;
        let second = if (0xD800..0xDC00).contains(&first) { ahead.take_code_unit() } else { None };
        let decoded = char::decode_utf16([first].into_iter().chain(second)).next()?;
        if decoded.is_ok() {
            *self = ahead;
        }
        Some(decoded.unwrap_or(char::REPLACEMENT_CHARACTER))
    }
}

/// The characters that it stands for.
impl Iterator for Text<'_> {
    type Item = char;

    fn next(&mut self) -> Option<char> {
        if self.0.starts_with("\\u") {
            return self.take_unicode_escape();
        }
        let mut characters = self.0.chars();
        let character = match characters.next()? {
            '\\' => match characters.next()? {
                'n' => '\n',
                't' => '\t',
                'r' => '\r',
                'b' => '\u{8}',
                'f' => '\u{c}',
                other => other,
            },
            plain => plain,
        };
        self.0 = characters.as_str();
        Some(character)
    }
}
