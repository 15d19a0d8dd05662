//! Splits any text into tokens, for code that must handle a file that does not parse, or must see its comments.
//! TOML has the same strings and comments, so this works for TOML too.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A name or a number.
    Word,
    String,
    UnclosedString,
    Comment,
    Newline,
    Mark,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn opens(&self) -> bool {
        matches!(self.text, "(" | "[" | "{")
    }

    pub fn closes(&self) -> bool {
        matches!(self.text, ")" | "]" | "}")
    }
}

pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let rest = text[position..].trim_start_matches([' ', '\t', '\u{a0}']);
        let start = text.len() - rest.len();
        let (kind, length) = first_token(rest)?;
        position = start + length;
        Some(Token { kind, text: &rest[..length], start })
    })
}

fn first_token(text: &str) -> Option<(Kind, usize)> {
    let until = |stop: fn(char) -> bool| text.find(stop).unwrap_or(text.len());
    Some(match text.chars().next()? {
        '\n' => (Kind::Newline, 1),
        '#' => (Kind::Comment, until(|c| c == '\n')),
        '"' | '\'' => string(text),
        first if is_letter(first) => (Kind::Word, until(|c| !is_letter(c))),
        _ if ["<=", ">=", "==", "!=", ".."].iter().any(|mark| text.starts_with(mark)) => (Kind::Mark, 2),
        first => (Kind::Mark, first.len_utf8()),
    })
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn string(text: &str) -> (Kind, usize) {
    if let Some(fence) = ["\"\"\"", "'''"].into_iter().find(|fence| text.starts_with(fence)) {
        return text[3..].find(fence).map_or((Kind::UnclosedString, text.len()), |end| (Kind::String, end + 6));
    }
    let quote = text.as_bytes()[0];
    let mut escaped = false;
    for (index, byte) in text.bytes().enumerate().skip(1) {
        match byte {
            b'\n' => return (Kind::UnclosedString, index),
            _ if byte == quote && !escaped => return (Kind::String, index + 1),
            _ => escaped = quote == b'"' && byte == b'\\' && !escaped,
        }
    }
    (Kind::UnclosedString, text.len())
}
