//! Hides each run of 8 or more characters that a secret contains, and of 20 or more that the request's prompt does.
//!
//! Going by runs means that a secret is still hidden when the server masks, cuts or splits it.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::runs::{RunSet, runs};
use super::unescape::{as_written, unescaped};
use crate::measure::Failure;
use crate::plan::{HIDDEN, Secret, Target};

const SECRET_RUN: usize = 8;
const PROMPT_RUN: usize = 20;
/// A secret shorter than a run is hidden where it stands whole. Below this length, as for a header value of `1` or
/// `json`, that would garble messages and protect nothing.
const SHORTEST_SECRET: usize = 5;
const MAX_MESSAGE_CHARACTERS: usize = 300;

/// The runs of all secrets, by their length in characters. It holds hashes and no text, and is cheap to clone.
#[derive(Clone)]
pub struct Redactor(Arc<BTreeMap<usize, RunSet>>);

impl Redactor {
    pub fn new(target: &Target) -> Self {
        let environment = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
        Self::of_secrets(target.secrets(&environment.collect_vec()).iter().map(Secret::expose))
    }

    pub fn of_secrets<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut hashes = BTreeMap::<usize, Vec<u64>>::new();
        for secret in secrets.into_iter().flat_map(with_short_parts) {
            for characters in [as_written(secret).collect_vec(), unescaped(secret).collect_vec()] {
                let length = characters.len().min(SECRET_RUN);
                if length >= SHORTEST_SECRET {
                    hashes.entry(length).or_default().extend(runs(characters.into_iter(), length).map(|run| run.0));
                }
            }
        }
        Self(Arc::new(hashes.into_iter().map(|(length, hashes)| (length, hashes.into_iter().collect())).collect()))
    }

    pub fn redact(&self, text: &str) -> String {
        with_hidden(text, self.secret_ranges(text))
    }

    /// The failure with its message on one short line. `request` is the JSON that was sent, which holds the prompt.
    #[cold]
    pub fn redact_failure(&self, failure: Failure, request: &[u8]) -> Failure {
        Failure::new(failure.kind, self.redact_message(&failure.message, request))
    }

    /// A short word of the server's, such as an id. It costs little unless the word shares a part with `request`.
    pub fn redact_word(&self, word: &str, request: &[u8]) -> String {
        // Any run that the prompt also has covers one of these pieces.
        let is_in_request = |piece: &[u8]| memchr::memmem::find(request, piece).is_some();
        let is_plain = word.len() <= MAX_MESSAGE_CHARACTERS
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
        if is_plain && !word.as_bytes().chunks_exact(PROMPT_RUN / 2).any(is_in_request) {
            return self.redact(word);
        }
        self.redact_message(word, request)
    }

    fn redact_message(&self, message: &str, request: &[u8]) -> String {
        let mut ranges = self.secret_ranges(message);
        ranges.extend(prompt_ranges(message, &String::from_utf8_lossy(request)));
        on_one_short_line(&with_hidden(message, ranges))
    }

    fn secret_ranges(&self, text: &str) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        for (&length, secret_runs) in self.0.iter() {
            let text_runs = runs(as_written(text), length).chain(runs(unescaped(text), length));
            ranges.extend(text_runs.filter(|(hash, _)| secret_runs.contains(*hash)).map(|(_, bytes)| bytes));
        }
        ranges
    }
}

/// The secret, and the parts of it that a server may quote alone and that could be shorter than a run:
/// `KEY` in `Bearer KEY`, and each value in `a=KEY; b=KEY`.
fn with_short_parts(secret: &str) -> impl Iterator<Item = &str> {
    let parts = secret.split(';').filter_map(|part| part.trim().rsplit([' ', '=']).next());
    [secret.trim()].into_iter().chain(parts)
}

/// The message is short and the prompt may be megabytes, so the message is indexed and the prompt is read once.
fn prompt_ranges(message: &str, request: &str) -> Vec<Range<usize>> {
    let message_runs = runs(unescaped(message), PROMPT_RUN).collect_vec();
    if message_runs.is_empty() {
        return Vec::new();
    }
    let in_message: RunSet = message_runs.iter().map(|(hash, _)| *hash).collect();
    let prompt_runs = prompt_strings(request).flat_map(|text| runs(unescaped(text), PROMPT_RUN));
    let shared: HashSet<u64> = prompt_runs.map(|(hash, _)| hash).filter(|hash| in_message.contains(*hash)).collect();
    message_runs.into_iter().filter(|(hash, _)| shared.contains(hash)).map(|(_, bytes)| bytes).collect()
}

/// The string values of a request, still escaped. The names of its fields and its model are left out, since the
/// server needs them to say what is wrong.
fn prompt_strings(json: &str) -> impl Iterator<Item = &str> {
    let (mut rest, mut field) = (json, "");
    std::iter::from_fn(move || {
        loop {
            let (_, opened) = rest.split_once('"')?;
            let (string, closed) = opened.split_at(closing_quote(opened)?);
            rest = &closed[1..];
            if rest.trim_start().starts_with(':') {
                field = string;
            } else if std::mem::take(&mut field) != "model" {
                return Some(string);
            }
        }
    })
}

fn closing_quote(text: &str) -> Option<usize> {
    let backslashes_before = |position: usize| text[..position].bytes().rev().take_while(|byte| *byte == b'\\').count();
    memchr::memchr_iter(b'"', text.as_bytes()).find(|&position| backslashes_before(position) % 2 == 0)
}

/// Ranges that touch or overlap become one `***`.
fn with_hidden(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_unstable_by_key(|range| range.start);
    let (mut shown, mut position) = (String::new(), 0);
    for range in ranges {
        if range.start > position || shown.is_empty() {
            shown.extend([&text[position..range.start], HIDDEN]);
        }
        position = position.max(range.end);
    }
    shown + &text[position..]
}

/// A long one keeps its end too, where a traceback has its cause.
fn on_one_short_line(message: &str) -> String {
    let words = message.split(|character: char| character.is_whitespace() || character.is_control());
    let line =
        words.filter(|word| !word.is_empty()).flat_map(|word| " ".chars().chain(word.chars())).skip(1).collect_vec();
    if line.len() <= MAX_MESSAGE_CHARACTERS {
        return line.into_iter().collect();
    }
    let (start, end) = (&line[..MAX_MESSAGE_CHARACTERS / 2], &line[line.len() - MAX_MESSAGE_CHARACTERS / 2..]);
    format!("{}...{}", String::from_iter(start), String::from_iter(end))
}
