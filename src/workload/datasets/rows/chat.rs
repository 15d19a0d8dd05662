//! Reads a recorded conversation, from ShareGPT's `from` and `value` or OpenAI's `role` and `content`.

use serde_json::Value;

use super::row::{RecordedTurn, Reply, Row};
use crate::workload::formats::{RowError, fields};
use crate::workload::prompt::Role;

const NO_USER: &str = "with no message from the user";

/// Which part of a conversation makes the requests.
#[derive(Clone, Copy, PartialEq)]
pub enum TurnSelection {
    First,
    Every,
    /// One request: the user's last message, after all that came before it.
    Last,
}

pub fn row(items: &[Value], selection: TurnSelection) -> Result<Row, RowError> {
    if !items.is_empty() && items.iter().all(Value::is_string) {
        let texts = items.iter().filter(|item| !fields::is_blank(item)).filter_map(Value::as_str);
        let turns = texts.map(|text| RecordedTurn { text: text.to_owned(), reply: None });
        let turns = turns.take(if selection == TurnSelection::Every { usize::MAX } else { 1 }).collect();
        return require_a_turn(Row { turns, ..Row::default() });
    }
    if selection == TurnSelection::Last { last_turn(items) } else { turns(items, selection) }
}

fn require_a_turn(row: Row) -> Result<Row, RowError> {
    if row.turns.is_empty() { Err(RowError::Dropped(NO_USER)) } else { Ok(row) }
}

fn last_turn(items: &[Value]) -> Result<Row, RowError> {
    let mut context = Vec::new();
    for item in items {
        context.extend(message(item)?);
    }
    let last = context.iter().rposition(|(role, _)| *role == Role::User).ok_or(RowError::Dropped(NO_USER))?;
    let reply = context.drain(last + 1..).find(|(role, _)| *role == Role::Assistant).map(|(_, text)| Reply::Text(text));
    let turns = context.pop().map(|(_, text)| RecordedTurn { text, reply }).into_iter().collect();
    Ok(Row { context, turns, tools: None })
}

fn turns(items: &[Value], selection: TurnSelection) -> Result<Row, RowError> {
    let mut row = Row::default();
    for item in items {
        let (role, text) = match message(item) {
            Ok(Some(message)) => message,
            Ok(None) => continue,
            Err(error) if row.turns.is_empty() => return Err(error),
            // The turns before a tool's result or an image can still be sent.
            Err(_) => break,
        };
        match (role, row.turns.last_mut()) {
            (Role::System, None) => row.context.push((role, text)),
            // A long chat that was split into entries may begin with the reply to the entry before.
            (Role::Assistant, None) | (Role::System, Some(_)) => {}
            (Role::User, Some(RecordedTurn { text: earlier, reply: None }))
            | (Role::Assistant, Some(RecordedTurn { reply: Some(Reply::Text(earlier)), .. })) => {
                earlier.extend(["\n\n", &text]);
            }
            (Role::Assistant, Some(turn)) => turn.reply = Some(Reply::Text(text)),
            (Role::User, Some(_)) if selection == TurnSelection::First => break,
            (Role::User, _) => row.turns.push(RecordedTurn { text, reply: None }),
        }
    }
    require_a_turn(row)
}

/// `None` for a message with nothing in it.
fn message(item: &Value) -> Result<Option<(Role, String)>, RowError> {
    let name = fields::find(item, &["from", "role"]).and_then(|(_, name)| name.as_str());
    let name = name.ok_or(RowError::Dropped("with a message that has no `role` or `from`"))?;
    let role = match name.trim().to_lowercase().as_str() {
        "human" | "user" => Role::User,
        "gpt" | "assistant" | "chatgpt" | "bing" | "bard" | "model" | "bot" | "ai" => Role::Assistant,
        "system" | "developer" => Role::System,
        _ => return Err(RowError::Dropped("with a role that is not system, user or assistant")),
    };
    let text = match fields::filled(item, &["value", "content", "text"]) {
        None => return Ok(None),
        Some((_, Value::Array(parts))) => {
            let texts: Option<Vec<_>> = parts.iter().map(|part| part.as_str().or(part["text"].as_str())).collect();
            texts.map(|texts| texts.join("\n"))
        }
        Some((_, content)) => scalar_text(content),
    };
    let text = text.ok_or(RowError::Dropped("with content that is not text"))?;
    Ok((!text.trim().is_empty()).then_some((role, text)))
}

/// Numbers count as text, because a spreadsheet turns a prompt such as `42` into one.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
