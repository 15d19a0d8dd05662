//! Finds the prompt in a row: in the usual fields, in the one that the user named, or through a template.

use serde_json::Value;

use super::chat::{self, TurnSelection};
use super::images::{IMAGE_FIELDS, RowImages};
use super::messages::{self, scalar_text};
use super::row::{RecordedTurn, Reply, Row};
use super::row_template::RowTemplate;
use super::settings;
use super::spec::{PromptLocation, TableSpec};
use crate::workload::formats::{ExpectedFields, RowError, fields};
use crate::workload::message::{Message, Role};

const CHAT_FIELDS: [&str; 4] = ["conversations", "messages", "conversation", "turns"];
const TEXT_FIELDS: [&str; 8] = ["prompt", "instruction", "question", "query", "text", "input", "inputs", "content"];
const SYSTEM_FIELDS: [&str; 3] = ["system", "system_prompt", "instructions"];
const REPLY_FIELDS: [&str; 6] = ["output", "response", "answer", "completion", "chosen", "solution"];
const LENGTH_FIELDS: [&str; 7] = [
    "output_tokens",
    "output_length",
    "completion_tokens",
    "max_tokens",
    "max_completion_tokens",
    "max_new_tokens",
    "max_output_tokens",
];
const MEDIA_FIELDS: [&str; 2] = ["audios", "videos"];
/// The fields of a request that the target sets.
const TARGET_FIELDS: [&str; 3] = ["model", "stream", "stream_options"];

const EMPTY_PROMPT: RowError = RowError::Dropped("with an empty prompt");

pub struct Extractor<'a> {
    method: Method<'a>,
    spec: &'a TableSpec,
}

/// A [`PromptLocation`] with its template compiled.
enum Method<'a> {
    Sharegpt,
    UsualFields,
    Field(&'a str),
    Template(Box<RowTemplate>),
}

impl<'a> Extractor<'a> {
    pub fn new(spec: &'a TableSpec) -> Result<Self, String> {
        let method = match &spec.prompt {
            PromptLocation::Sharegpt => Method::Sharegpt,
            PromptLocation::UsualFields => Method::UsualFields,
            PromptLocation::Field(name) => Method::Field(name),
            PromptLocation::Template(source) => Method::Template(Box::new(RowTemplate::new(source)?)),
        };
        Ok(Self { method, spec })
    }

    pub fn expected_fields(&self) -> ExpectedFields<'_> {
        let mut names = match &self.method {
            Method::Sharegpt => CHAT_FIELDS[..2].to_vec(),
            Method::UsualFields => [&TEXT_FIELDS[..], &CHAT_FIELDS].concat(),
            Method::Field(name) => vec![*name],
            Method::Template(template) => template.field_names.iter().map(String::as_str).collect(),
        };
        let allows_plain_text = matches!(self.method, Method::UsualFields) || names.iter().all(|name| *name == "text");
        let description = match &self.method {
            Method::Sharegpt => "`conversations`, a list of messages with `from` and `value`".to_owned(),
            Method::UsualFields => format!("one of {}; or set `prompt_field` or `template`", fields::listed(&names)),
            Method::Field(_) | Method::Template(_) => fields::listed(&names),
        };
        names.extend(LENGTH_FIELDS);
        ExpectedFields { used: self.used_fields(&names), names, allows_plain_text, description }
    }

    /// `names` are those that hold the prompt and its length.
    fn used_fields<'n>(&self, names: &[&'n str]) -> Option<Vec<&'n str>> {
        if matches!(&self.method, Method::Template(template) if template.uses_whole_row) {
            return None;
        }
        let outer_names = names.iter().flat_map(|name| [*name].into_iter().chain(name.split('.').next()));
        let usual =
            [&CHAT_FIELDS[..], &SYSTEM_FIELDS, &REPLY_FIELDS, &IMAGE_FIELDS, &MEDIA_FIELDS, &["body", "context"]];
        Some(outer_names.chain(usual.concat()).chain(settings::field_names().map(|name| -> &'n str { name })).collect())
    }

    pub fn row(&self, value: &Value) -> Result<Row, RowError> {
        // A line of a batch file has its request under `body`.
        let body = value.get("body").filter(|body| body.is_object() && matches!(self.method, Method::UsualFields));
        let value = body.unwrap_or(value);
        if fields::filled(value, &MEDIA_FIELDS).is_some_and(|(_, list)| list.get(0).is_some()) {
            return Err(RowError::Dropped("with sound or video"));
        }
        let mut images = RowImages::new(self.spec, value);
        let mut row = match &self.method {
            Method::Sharegpt => {
                let (_, list) =
                    fields::filled(value, &CHAT_FIELDS).ok_or(RowError::Dropped("with no `conversations`"))?;
                self.chat(list, TurnSelection::First, &mut images)?
            }
            Method::UsualFields => self.usual_fields(value, &mut images)?,
            Method::Field(name) => {
                self.prompt(named_field(value, name).ok_or(RowError::Dropped("with no such field"))?, &mut images)?
            }
            Method::Template(template) => single_turn(template.render(value)?, &mut images)?,
        };
        if let Some(first) = row.messages_mut().find(|message| message.role == Role::User) {
            first.images.extend(images.unplaced()?);
        }
        // With a template or a named field, a column such as `temperature` may be the subject and not a setting.
        if matches!(self.method, Method::Sharegpt | Method::UsualFields) {
            settings::add_to(&mut row, value, self.spec.backend)?;
        } else if fields::filled(value, &["tools"]).is_some() {
            row.unsent.push("with `tools`, which are not read beside `prompt_field` or `template`".into());
        }
        if body.is_some() || fields::find(value, &["model"]).is_some() && value.get("messages").is_some() {
            row.unsent.extend(
                unread_fields(value)
                    .map(|name| format!("with `{}`, which only a `recorded` dataset sends", fields::excerpt(name))),
            );
        }
        if !matches!(self.method, Method::Sharegpt)
            && let Some(tokens) = fields::count(value, &LENGTH_FIELDS)?.filter(|tokens| *tokens > 0)
        {
            row.turns.iter_mut().for_each(|turn| turn.reply = Some(Reply::Tokens(tokens)));
        }
        Ok(row)
    }

    fn usual_fields(&self, value: &Value, images: &mut RowImages) -> Result<Row, RowError> {
        let chat = fields::filled(value, &CHAT_FIELDS).filter(|(_, list)| !is_number(list));
        let mut row = match (chat, prompt_field(value)) {
            (Some((_, list)), _) => self.chat(list, TurnSelection::Last, images)?,
            (None, Some((name, instruction @ Value::String(text)))) if fields::same_name(name, "instruction") => {
                match fields::filled(value, &["input", "context"]).and_then(|(_, input)| scalar_text(input)) {
                    Some(input) => single_turn(format!("{text}\n\n{input}"), images)?,
                    None => self.prompt(instruction, images)?,
                }
            }
            (None, Some((_, prompt))) => self.prompt(prompt, images)?,
            (None, None) if value.is_object() => return Err(RowError::Dropped("with no prompt field")),
            (None, None) => self.prompt(value, images)?,
        };
        if let Some(system) = fields::filled(value, &SYSTEM_FIELDS).and_then(|(_, system)| whole_text(system)) {
            row.context.insert(0, Message::new(Role::System, system));
        }
        if let Some(last) = row.turns.last_mut().filter(|last| last.reply.is_none()) {
            last.reply = fields::filled(value, &REPLY_FIELDS).and_then(|(_, reply)| whole_text(reply)).map(Reply::Text);
        }
        Ok(row)
    }

    fn prompt(&self, value: &Value, images: &mut RowImages) -> Result<Row, RowError> {
        match value {
            Value::Null => Err(EMPTY_PROMPT),
            Value::Array(_) => self.chat(value, TurnSelection::Last, images),
            _ => single_turn(scalar_text(value).ok_or(RowError::Dropped("with a prompt that is not text"))?, images),
        }
    }

    /// `single_request` says which turn to send if the dataset has no `turns`.
    fn chat(&self, list: &Value, single_request: TurnSelection, images: &mut RowImages) -> Result<Row, RowError> {
        let items = fields::list(list).ok_or(RowError::Dropped("with messages that are not a JSON list"))?;
        let selection = if self.spec.keeps_later_turns { TurnSelection::Every } else { single_request };
        match items.iter().all(Value::is_string) {
            true => chat::row_of_texts(items.iter().filter_map(Value::as_str), selection),
            false => chat::row(messages::read(&items, images), selection),
        }
    }
}

/// An object is an option, as `text` is in the responses API.
fn prompt_field(row: &Value) -> Option<(&str, &Value)> {
    let found = || TEXT_FIELDS.iter().filter_map(|name| fields::find(row, &[name]));
    found().find(|(_, value)| !value.is_object()).or_else(|| found().next())
}

/// The fields of a request's body that are neither sent nor replaced.
fn unread_fields(body: &Value) -> impl Iterator<Item = &str> {
    let prompt = fields::filled(body, &CHAT_FIELDS).or_else(|| prompt_field(body)).map(|(name, _)| name);
    let is_read = move |name: &str| {
        let mut known =
            SYSTEM_FIELDS.iter().chain(&LENGTH_FIELDS).chain(&TARGET_FIELDS).copied().chain(settings::field_names());
        Some(name) == prompt || known.any(|known| fields::same_name(name, known))
    };
    let filled = body.as_object().into_iter().flatten().filter(|(_, value)| !fields::is_blank(value));
    filled.map(|(name, _)| name.as_str()).filter(move |name| !is_read(name))
}

/// The text of a string, of a message, or of a list of parts.
fn whole_text(value: &Value) -> Option<String> {
    match value {
        Value::Array(parts) => parts.iter().filter_map(whole_text).reduce(|all, next| all + "\n" + &next),
        Value::Object(_) => whole_text(fields::filled(value, &["value", "content", "text"])?.1),
        _ => scalar_text(value),
    }
}

/// A field by its name, or inside others by a path such as `request.prompt`.
fn named_field<'a>(row: &'a Value, name: &str) -> Option<&'a Value> {
    let child = |value: &'a Value, name: &str| match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => fields::find(value, &[name]).map(|(_, field)| field),
    };
    child(row, name).or_else(|| name.split('.').try_fold(row, child))
}

fn single_turn(text: String, images: &mut RowImages) -> Result<Row, RowError> {
    if text.trim().is_empty() {
        return Err(EMPTY_PROMPT);
    }
    let turn = RecordedTurn { message: images.message(Role::User, text)?, reply: None };
    Ok(Row { turns: vec![turn], ..Row::default() })
}

/// In a log, `turns` or `conversation` may be a count or an id.
fn is_number(value: &Value) -> bool {
    value.is_number() || value.as_str().is_some_and(|text| text.trim().parse::<f64>().is_ok())
}
