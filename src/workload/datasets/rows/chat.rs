//! Chooses the requests of a recorded conversation.

use itertools::Itertools;

use super::row::{RecordedTurn, Reply, Row};
use crate::workload::formats::RowError;
use crate::workload::message::{Message, Role};

const NO_USER: RowError = RowError::Dropped("with no message from the user");

/// Which part of a conversation makes the requests.
#[derive(Clone, Copy, PartialEq)]
pub enum TurnSelection {
    First,
    Every,
    /// One request: the user's last message or a tool's last result, after all that came before it.
    Last,
}

/// `messages` ends with an error if the next one cannot be sent.
pub fn row(messages: Vec<Result<Message, RowError>>, selection: TurnSelection) -> Result<Row, RowError> {
    match selection {
        TurnSelection::Last => last_turn(messages.into_iter().try_collect()?),
        _ => turns(messages, selection),
    }
}

/// A conversation that is only what the user says in each turn.
pub fn row_of_texts<'a>(texts: impl Iterator<Item = &'a str>, selection: TurnSelection) -> Result<Row, RowError> {
    let turns = texts.filter(|text| !text.trim().is_empty());
    let turns = turns.map(|text| RecordedTurn { message: Message::new(Role::User, text), reply: None });
    let turns = turns.take(if selection == TurnSelection::Every { usize::MAX } else { 1 }).collect();
    require_a_turn(Row { turns, ..Row::default() })
}

fn require_a_turn(row: Row) -> Result<Row, RowError> {
    if row.turns.is_empty() { Err(NO_USER) } else { Ok(row) }
}

fn last_turn(mut context: Vec<Message>) -> Result<Row, RowError> {
    let last = context.iter().rposition(|message| matches!(message.role, Role::User | Role::Tool)).ok_or(NO_USER)?;
    let reply = context.drain(last + 1..).find(|message| message.role == Role::Assistant);
    let reply = reply.map(|reply| Reply::Text(written(&reply)));
    let turns = context.pop().map(|message| RecordedTurn { message, reply }).into_iter().collect();
    Ok(Row { context, turns, ..Row::default() })
}

fn turns(messages: Vec<Result<Message, RowError>>, selection: TurnSelection) -> Result<Row, RowError> {
    let mut row = Row::default();
    for message in messages {
        let message = match message {
            Ok(message) if message.role != Role::Tool => message,
            Err(error @ RowError::Malformed(_)) => return Err(error),
            Err(error) if row.turns.is_empty() => return Err(error),
            _ if selection == TurnSelection::First => break,
            Ok(_) => {
                // A later turn carries the server's real reply, which need not be the call that this result answers.
                row.unsent.push("with a tool's result, where a conversation of `turns` ends".into());
                break;
            }
            Err(RowError::Dropped(reason)) => {
                row.unsent.push(format!("{reason}, where the conversation ends"));
                break;
            }
        };
        match (message.role, row.turns.last_mut()) {
            (Role::System, None) => row.context.push(message),
            // A long chat that was split into entries may begin with the reply to the entry before.
            (Role::Assistant, None) | (Role::System, Some(_)) | (Role::Tool, _) => {}
            (Role::User, Some(RecordedTurn { message: earlier, reply: None })) => earlier.append("\n\n", message),
            (Role::Assistant, Some(RecordedTurn { reply: Some(Reply::Text(earlier)), .. })) => {
                earlier.extend(["\n\n", &written(&message)]);
            }
            (Role::Assistant, Some(turn)) => turn.reply = Some(Reply::Text(written(&message))),
            (Role::User, Some(_)) if selection == TurnSelection::First => break,
            (Role::User, _) => row.turns.push(RecordedTurn { message, reply: None }),
        }
    }
    require_a_turn(row)
}

/// What the model wrote for a reply.
fn written(reply: &Message) -> String {
    reply.texts().join(" ")
}
