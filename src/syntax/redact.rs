//! Finds the secrets in a `.bench` or TOML text. It goes by tokens, so it works on a file that does not parse, and
//! it hides a value when in doubt: a misspelt `apikey` is as secret as `api_key`.

use std::collections::HashSet;
use std::ops::Range;

use super::token::{Kind, Token, tokens};

const MASK: &str = "***";
/// What follows one of these is a name, not a key.
const BLOCK_KEYWORDS: [&str; 6] = ["scenario", "stage", "search", "tenant", "slo", "dataset"];
const URL_KEYS: [&str; 4] = ["url", "path", "metrics_url", "proxy"];

/// The byte ranges to hide, sorted and not overlapping.
pub fn secret_ranges(text: &str) -> Vec<Range<usize>> {
    let tokens: Vec<_> = tokens(text).collect();
    let mut scanner = Scanner::default();
    scanner.scan(&tokens);
    // With `api_key = mine`, the value of `param mine` is a secret too.
    if !scanner.secret_names.is_empty() {
        scanner.scan(&tokens);
    }
    let mut ranges = scanner.ranges;
    ranges.extend(url_secrets(text, |c| c.is_whitespace() || c == '"'));
    ranges.extend(pem_blocks(text));
    for token in &tokens {
        let shifted = |range: Range<usize>| token.start + range.start..token.start + range.end;
        match token.kind {
            Kind::String if token.text.contains("://") && !token.text.contains('\n') => {
                ranges.extend(url_secrets(&token.text[..token.text.len() - 1], |_| false).into_iter().map(shifted));
            }
            // A relative `path` with a query.
            Kind::String if token.text.contains('?') && !token.text.contains(char::is_whitespace) => {
                ranges.extend(query_values(&token.text[..token.text.len() - 1]).map(shifted));
            }
            Kind::Comment => ranges.extend(commented_secret(token.text).map(shifted)),
            _ => {}
        }
    }
    merged(ranges)
}

/// `text` with the credentials and query values of any URL in it hidden.
pub fn without_credentials(text: &str) -> String {
    masked(text, 0..text.len(), &merged(url_secrets(text, |_| false)))
}

/// The part `range` of `text`, with `secrets` hidden. Lines keep their numbers.
pub fn masked(text: &str, range: Range<usize>, secrets: &[Range<usize>]) -> String {
    let mut shown = String::new();
    let mut position = range.start;
    let first = secrets.partition_point(|secret| secret.end <= range.start);
    for secret in secrets[first..].iter().take_while(|secret| secret.start < range.end && !range.is_empty()) {
        let hidden = secret.start.max(position)..secret.end.min(range.end);
        shown.push_str(&text[position..hidden.start]);
        shown.push_str(MASK);
        shown.extend(text[hidden.clone()].matches('\n'));
        position = hidden.end;
    }
    shown + &text[position..range.end]
}

fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

fn names_a_secret(name: &str) -> bool {
    let name = name.trim_matches(['"', '\'']).to_ascii_lowercase();
    let endings = ["key", "keys", "secret", "password", "authorization", "auth", "bearer", "cookie", "launch"];
    endings.iter().any(|ending| name.ends_with(ending))
        || (name.ends_with("token") && !name.contains("put_") && !name.contains("per_"))
        || (name.len() < 12 && strsim::osa_distance(&name, "api_key") <= 2)
}

fn names_headers(name: &str) -> bool {
    let name = name.trim_matches(['"', '\'']).to_ascii_lowercase();
    name.ends_with("headers") || (name.len() < 12 && strsim::osa_distance(&name, "headers") <= 1)
}

/// What follows a secret's name in a line that was commented out.
fn commented_secret(comment: &str) -> Option<Range<usize>> {
    let mut parts = comment.split_inclusive(['=', ':']);
    let mut end = 0;
    parts.find(|part| {
        end += part.len();
        let name = part.trim_end_matches(['=', ':']).split([' ', '#', '{']).rfind(|word| !word.is_empty());
        name.is_some_and(|name| names_a_secret(name) || names_headers(name))
    })?;
    Some(end..comment.len())
}

/// The user, password and query values of whatever looks like a URL between characters that `ends` one.
fn url_secrets(text: &str, ends: fn(char) -> bool) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut start = 0;
    for piece in text.split_inclusive(ends) {
        let word = piece.trim_end_matches(ends);
        let after_scheme = word.find("://").map(|index| index + 3);
        let user = after_scheme.unwrap_or(0);
        if let Some(at) = word.rfind('@').filter(|&at| at > user && word[..at].contains(':')) {
            found.push(start + user..start + at);
        }
        if word.find('?').is_some_and(|query| word[..query].contains(['/', ':', '}'])) {
            found.extend(query_values(word).map(|value| start + value.start..start + value.end));
        }
        start += piece.len();
    }
    found
}

/// The values after the first `?`. A part with no name, or whose only `=` is base64 padding, is all value.
fn query_values(url: &str) -> impl Iterator<Item = Range<usize>> {
    let mut position = url.find('?').map_or(url.len(), |mark| mark + 1);
    url[position..].split('&').map(move |part| {
        let name_length = part.trim_end_matches('=').find('=').map_or(0, |equals| equals + 1);
        let value = position + name_length..position + part.len();
        position = value.end + 1;
        value
    })
}

/// Certificates and keys that were pasted in place of a path.
fn pem_blocks(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let start = position + text[position..].find("-----BEGIN")?;
        position = text[start..].find(['"', '\'']).map_or(text.len(), |length| start + length);
        Some(start..position)
    })
}

#[derive(Default)]
struct Scanner<'a> {
    ranges: Vec<Range<usize>>,
    secret_names: HashSet<&'a str>,
}

impl<'a> Scanner<'a> {
    fn scan(&mut self, tokens: &[Token<'a>]) {
        let mut index = 0;
        while let Some(token) = tokens.get(index) {
            index += 1;
            let previous = index.checked_sub(2).map_or("\n", |previous| tokens[previous].text);
            if !matches!(token.kind, Kind::Word | Kind::String) || BLOCK_KEYWORDS.contains(&previous) {
                continue;
            }
            let rest = &tokens[index..];
            let next = rest.first().map_or("", |next| next.text);
            let is_set = matches!(next, "=" | ":" | "==");
            let lacks_equals = token.kind == Kind::Word && next.starts_with(['"', '\'']);
            if names_headers(token.text)
                && next == "]"
                && (previous == "." || token.kind == Kind::Word && previous == "[")
            {
                let table = rest.windows(2).position(|pair| pair[0].kind == Kind::Newline && pair[1].text == "[");
                let length = table.unwrap_or(rest.len());
                self.hide(&rest[..length], true);
                index += length;
            } else if names_headers(token.text) && (is_set || lacks_equals || matches!(next, "." | "{")) {
                index += self.hide(value(rest), true);
            } else if URL_KEYS.contains(&token.text) && is_set {
                // In `base + "?key=" + mine`, all that follows the string with the `?` is part of the query.
                let value = value(rest);
                if let Some(query) = value.iter().position(|it| it.kind == Kind::String && it.text.contains('?')) {
                    let joined = value[query + 1..].iter().take_while(|it| it.text != ",").count();
                    self.hide(&value[query + 1..][..joined], false);
                }
            } else if (names_a_secret(token.text) && (is_set || lacks_equals))
                || (next == "=" && self.secret_names.contains(token.text))
            {
                index += self.hide(value(rest), false);
            }
        }
    }

    /// Hides the strings and bare words of a value, and gives the number of its tokens.
    fn hide(&mut self, value: &[Token<'a>], has_names: bool) -> usize {
        let mut in_value = !has_names;
        for (index, token) in value.iter().enumerate() {
            let near = |offset| value.get(index.wrapping_add_signed(offset)).map_or("", |token| token.text);
            let is_name = !in_value && matches!(near(1), "=" | ":" | "-");
            let is_variable = near(-1) == "(" && near(-2) == "env";
            match token.kind {
                Kind::String | Kind::UnclosedString if !is_name && !is_variable => {
                    let fence = if token.text.len() >= 6 && token.text.starts_with("\"\"\"") { 3 } else { 1 };
                    let closing = if token.kind == Kind::String { fence } else { 0 };
                    self.ranges.push(token.start + fence..token.end() - closing);
                }
                Kind::Word if !is_name && near(1) != "(" => {
                    self.secret_names.insert(token.text);
                    self.ranges.push(token.start..token.end());
                }
                Kind::Mark if matches!(token.text, "=" | ":") => in_value = true,
                Kind::Mark | Kind::Newline if has_names && matches!(token.text, "{" | "," | "\n") => in_value = false,
                _ => {}
            }
        }
        value.len()
    }
}

/// The tokens up to the end of the statement or field that they begin.
fn value<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let mut depth = 0_usize;
    let mut continues = true;
    let end = tokens.iter().position(|token| {
        let ends = token.closes() || matches!(token.text, ";" | ",") || (token.kind == Kind::Newline && !continues);
        if ends && depth == 0 {
            return true;
        }
        depth = depth + usize::from(token.opens()) - usize::from(token.closes());
        if !matches!(token.kind, Kind::Newline | Kind::Comment) {
            continues = matches!(token.text, "=" | ":" | "+");
        }
        false
    });
    &tokens[..end.unwrap_or(tokens.len())]
}
