//! Most events of a stream differ from the one before only in their text. Comparing them costs far less than a parse.

use std::ops::Range;

use twox_hash::XxHash3_64;

use super::json::Text;

/// The bytes before and after an event's text, as two lengths and a hash. Keeping the bytes would cost cache misses.
#[derive(Clone, Copy)]
pub struct EventTemplate {
    before: u16,
    after: u16,
    hash: u64,
}

impl EventTemplate {
    /// `text` is where a JSON string's content lies in memory. `None` if that is outside the event.
    pub fn of(event: &[u8], text: Range<usize>) -> Option<Self> {
        let start = event.as_ptr().addr();
        let (before, after) = (event.get(..text.start.checked_sub(start)?)?, event.get(text.end - start..)?);
        let hash = hash(before, after);
        Some(Self { before: before.len().try_into().ok()?, after: after.len().try_into().ok()?, hash })
    }

    /// The text of an event that matches. Text that is empty or has an escape is left to the parser.
    pub fn text_of(self, event: &[u8]) -> Option<Text<'_>> {
        let (before, rest) = event.split_at_checked(self.before.into())?;
        let (text, after) = rest.split_at_checked(rest.len().checked_sub(self.after.into())?)?;
        let is_plain = !text.is_empty() && text.iter().all(|byte| !matches!(byte, b'"' | b'\\' | ..b' '));
        if !is_plain || hash(before, after) != self.hash {
            return None;
        }
        str::from_utf8(text).ok().map(Text)
    }
}

fn hash(before: &[u8], after: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(before), after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_event_that_differs_in_plain_text_matches() {
        let event = br#"{"id":1,"text":"Hi","end":null}"#;
        let hole = event[16..18].as_ptr_range();
        let event_template = EventTemplate::of(event, hole.start.addr()..hole.end.addr()).unwrap();
        let text = |event: &'static str| event_template.text_of(event.as_bytes()).map(|text| text.0);
        assert_eq!(text(r#"{"id":1,"text":" thé","end":null}"#), Some(" thé"));
        for other in [
            r#"{"id":2,"text":"Hi","end":null}"#,
            r#"{"id":1,"text":"Hi","end":true}"#,
            r#"{"id":1,"text":"","end":null}"#,
            r#"{"id":1,"text":"a\n","end":null}"#,
            r#"{"id":1,"text":"a","error":"b","end":null}"#,
            r#"{"id":1,"text":"}"#,
        ] {
            assert_eq!(text(other), None, "{other}");
        }
        assert!(EventTemplate::of(&event[..10], hole.start.addr()..hole.end.addr()).is_none());
    }
}
