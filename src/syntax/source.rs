//! A source file's text, and spans of it.

use std::cell::OnceCell;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::diagnostic::{Diagnostic, Quote};
use super::encoding;
use super::redact::{masked, secret_ranges};
use super::token::{Kind, tokens};

const MAX_BYTES: usize = 1 << 20;
/// How much a quote keeps of a long span, and of a long line on either side of it.
const QUOTED_BYTES: usize = 2_000;
const CONTEXT_BYTES: usize = 300;

pub struct Source {
    pub name: String,
    /// Paths in the file are relative to this folder.
    pub folder: PathBuf,
    /// With no byte-order mark, and `\n` at the end of each line.
    pub text: String,
    /// Whether the file's lines ended in CRLF.
    pub crlf: bool,
    line_starts: OnceCell<Vec<usize>>,
    secrets: OnceCell<Vec<Range<usize>>>,
}

impl Source {
    pub fn new(name: &str, folder: &Path, text: &str) -> Rc<Self> {
        Rc::new(Self {
            name: name.to_owned(),
            folder: folder.to_owned(),
            text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"),
            crlf: text.contains("\r\n"),
            line_starts: OnceCell::new(),
            secrets: OnceCell::new(),
        })
    }

    pub fn read(path: &Path) -> Result<Rc<Self>, String> {
        let name = path.strip_prefix(".").unwrap_or(path).display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot read `{name}`: {error}"))?;
        Self::decode(&name, path.parent().unwrap_or(Path::new("")), &bytes)
    }

    pub fn decode(name: &str, folder: &Path, bytes: &[u8]) -> Result<Rc<Self>, String> {
        if bytes.len() > MAX_BYTES {
            return Err(format!("`{name}` is larger than the limit of 1 MiB"));
        }
        let text = encoding::decode(bytes).map_err(|error| format!("`{name}` {error}"))?;
        Ok(Self::new(name, folder, &text))
    }

    /// The part of `range` that lies within the text, on whole characters.
    pub fn span(self: &Rc<Self>, range: Range<usize>) -> Span {
        let start = self.text.floor_char_boundary(range.start);
        Span { source: Rc::clone(self), start, end: self.text.ceil_char_boundary(range.end).max(start) }
    }

    fn line_starts(&self) -> &[usize] {
        let after_newlines = || self.text.match_indices('\n').map(|(index, _)| index + 1);
        self.line_starts.get_or_init(|| [0].into_iter().chain(after_newlines()).collect())
    }

    /// From 1.
    fn line_of(&self, position: usize) -> usize {
        self.line_starts().partition_point(|&start| start <= position)
    }

    fn shown(&self, range: Range<usize>) -> String {
        masked(&self.text, range, self.secrets.get_or_init(|| secret_ranges(&self.text)))
    }
}

#[derive(Clone)]
pub struct Span {
    pub source: Rc<Source>,
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// From the start of this span to the end of a later one.
    pub fn to(&self, last: &Self) -> Self {
        Self { end: last.end, ..self.clone() }
    }

    /// The text without comments or secrets, with each run of white space made one space.
    pub fn one_line(&self) -> String {
        let text = self.source.shown(self.start..self.end);
        let mut line = String::new();
        let mut end = 0;
        for token in tokens(&text).filter(|token| !matches!(token.kind, Kind::Comment | Kind::Newline)) {
            if token.start > end && !line.is_empty() && !line.ends_with(['(', '[']) && !matches!(token.text, ")" | "]")
            {
                line.push(' ');
            }
            line.push_str(token.text);
            end = token.end();
        }
        line
    }

    /// Whether the two differ only in white space and comments.
    pub fn reads_as(&self, other: &Self) -> bool {
        self.code().eq(other.code())
    }

    fn code(&self) -> impl Iterator<Item = &str> {
        let all = tokens(&self.source.text[self.start..self.end]);
        all.filter(|token| !matches!(token.kind, Kind::Comment | Kind::Newline)).map(|token| token.text)
    }

    pub fn holds_secret(&self) -> bool {
        self.source.shown(self.start..self.end) != self.source.text[self.start..self.end]
    }

    /// `file:line`
    pub fn place(&self) -> String {
        format!("{}:{}", self.source.name, self.source.line_of(self.start))
    }

    pub fn quote(&self) -> Quote {
        let source = &self.source;
        let text = &source.text;
        let end = text.floor_char_boundary(self.end.min(self.start + QUOTED_BYTES));
        let line = source.line_of(self.start);
        let line_start = source.line_starts()[line - 1];
        let line_end = source.line_starts().get(source.line_of(end)).map_or(text.len(), |next| next - 1);
        let from = text.floor_char_boundary(line_start.max(self.start.saturating_sub(CONTEXT_BYTES)));
        let to = text.floor_char_boundary(line_end.min(end + CONTEXT_BYTES));
        let [before, piece, after] = [from..self.start, self.start..end, end..to].map(|part| source.shown(part));
        let (start, end) = (before.len(), before.len() + piece.len());
        Quote { file: source.name.clone(), line, lines: before + &piece + &after, start, end }
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.quote())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.place())
    }
}
