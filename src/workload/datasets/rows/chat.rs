//! A recorded conversation as a row, from ShareGPT's `from` and `value` or OpenAI's `role` and `content`.

use serde_json::Value;

use super::{Exchange, Reply, Row};
use crate::workload::Role;
use crate::workload::formats::{Refusal, fields};

const NO_USER: &str = "with no message from the user";

/// Which part of a conversation makes the requests.
#[derive(Clone, Copy, PartialEq)]
pub enum Take {
    First,
    Every,
    /// One request: the user's last message, after all that came before it.
    Last,
}

pub fn row(items: &[Value], take: Take) -> Result<Row, Refusal> {
    if !items.is_empty() && items.iter().all(Value::is_string) {
        let texts = items.iter().filter(|item| !fields::is_blank(item)).filter_map(Value::as_str);
        let turns = texts.map(|text| Exchange { text: text.to_owned(), reply: None });
        let turns = turns.take(if take == Take::Every { usize::MAX } else { 1 }).collect();
        return whole(Row { turns, ..Row::default() });
    }
    if take == Take::Last { last_turn(items) } else { turns(items, take) }
}

fn whole(row: Row) -> Result<Row, Refusal> {
    if row.turns.is_empty() { Err(Refusal::Drop(NO_USER)) } else { Ok(row) }
}

fn last_turn(items: &[Value]) -> Result<Row, Refusal> {
    let mut context = Vec::new();
    for item in items {
        context.extend(message(item)?);
    }
    let last = context.iter().rposition(|(role, _)| *role == Role::User).ok_or(Refusal::Drop(NO_USER))?;
    let reply = context.drain(last + 1..).find(|(role, _)| *role == Role::Assistant).map(|(_, text)| Reply::Text(text));
    let turns = context.pop().map(|(_, text)| Exchange { text, reply }).into_iter().collect();
    Ok(Row { context, turns, tools: None })
}

fn turns(items: &[Value], take: Take) -> Result<Row, Refusal> {
    let mut row = Row::default();
    for item in items {
        let (role, text) = match message(item) {
            Ok(Some(message)) => message,
            Ok(None) => continue,
            Err(refusal) if row.turns.is_empty() => return Err(refusal),
            // The turns before a tool's result or an image are whole without it.
            Err(_) => break,
        };
        match (role, row.turns.last_mut()) {
            (Role::System, None) => row.context.push((role, text)),
            // A long chat that was split into entries may begin with the reply to the entry before.
            (Role::Assistant, None) | (Role::System, Some(_)) => {}
            (Role::User, Some(Exchange { text: earlier, reply: None }))
            | (Role::Assistant, Some(Exchange { reply: Some(Reply::Text(earlier)), .. })) => {
                earlier.extend(["\n\n", &text]);
            }
            (Role::Assistant, Some(turn)) => turn.reply = Some(Reply::Text(text)),
            (Role::User, Some(_)) if take == Take::First => break,
            (Role::User, _) => row.turns.push(Exchange { text, reply: None }),
        }
    }
    whole(row)
}

/// `None` for a message with nothing in it.
fn message(item: &Value) -> Result<Option<(Role, String)>, Refusal> {
    let name = fields::find(item, &["from", "role"]).and_then(|(_, name)| name.as_str());
    let role = match name
        .ok_or(Refusal::Drop("with a message that has no `role` or `from`"))?
        .trim()
        .to_lowercase()
        .as_str()
    {
        "human" | "user" => Role::User,
        "gpt" | "assistant" | "chatgpt" | "bing" | "bard" | "model" | "bot" | "ai" => Role::Assistant,
        "system" | "developer" => Role::System,
        _ => return Err(Refusal::Drop("with a role that is not system, user or assistant")),
    };
    let text = match fields::filled(item, &["value", "content", "text"]) {
        None => return Ok(None),
        Some((_, Value::Array(parts))) => {
            let texts: Option<Vec<_>> = parts.iter().map(|part| part.as_str().or(part["text"].as_str())).collect();
            texts.map(|texts| texts.join("\n"))
        }
        Some((_, content)) => scalar_text(content),
    };
    let text = text.ok_or(Refusal::Drop("with content that is not text"))?;
    Ok((!text.trim().is_empty()).then_some((role, text)))
}

/// A spreadsheet makes a number of a prompt such as `42`.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
