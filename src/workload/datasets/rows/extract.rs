//! Finds the prompt in a row: in the usual fields, in the one that the user named, or through a template.

use serde_json::Value;

use super::chat::{self, TurnSelection};
use super::row::{RecordedTurn, Reply, Row};
use super::row_template::RowTemplate;
use super::spec::{PromptLocation, TableSpec};
use crate::workload::formats::{ExpectedFields, RowError, fields};
use crate::workload::prompt::Role;

const CHAT_FIELDS: [&str; 4] = ["conversations", "messages", "conversation", "turns"];
const TEXT_FIELDS: [&str; 8] = ["prompt", "instruction", "question", "query", "text", "input", "inputs", "content"];
const SYSTEM_FIELDS: [&str; 2] = ["system", "system_prompt"];
const LENGTH_FIELDS: [&str; 5] =
    ["output_tokens", "output_length", "max_tokens", "max_completion_tokens", "max_new_tokens"];

const EMPTY_PROMPT: RowError = RowError::Dropped("with an empty prompt");
const MAX_TOOLS_DEPTH: usize = 64;

pub struct Extractor<'a> {
    method: Method<'a>,
    keeps_later_turns: bool,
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
        Ok(Self { method, keeps_later_turns: spec.keeps_later_turns })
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
        ExpectedFields { names, allows_plain_text, description }
    }

    pub fn row(&self, mut value: &Value) -> Result<Row, RowError> {
        let mut row = match &self.method {
            Method::Sharegpt => {
                let (_, list) =
                    fields::filled(value, &CHAT_FIELDS).ok_or(RowError::Dropped("with no `conversations`"))?;
                return self.chat(list, TurnSelection::First);
            }
            Method::UsualFields => {
                // A line of a batch file has its request under `body`.
                value = value.get("body").filter(|body| body.is_object()).unwrap_or(value);
                self.usual_fields(value)?
            }
            Method::Field(name) => {
                self.prompt(named_field(value, name).ok_or(RowError::Dropped("with no such field"))?)?
            }
            Method::Template(template) => single_turn(template.render(value)?)?,
        };
        if let Some(tokens) = fields::count(value, &LENGTH_FIELDS)?.filter(|tokens| *tokens > 0) {
            row.turns.iter_mut().for_each(|turn| turn.reply = Some(Reply::Tokens(tokens)));
        }
        Ok(row)
    }

    fn usual_fields(&self, value: &Value) -> Result<Row, RowError> {
        let chat = fields::filled(value, &CHAT_FIELDS).filter(|(_, list)| !is_number(list));
        let mut row = match (chat, fields::find(value, &TEXT_FIELDS)) {
            (Some((_, list)), _) => self.chat(list, TurnSelection::Last)?,
            (None, Some((name, instruction @ Value::String(text)))) if fields::same_name(name, "instruction") => {
                match fields::filled(value, &["input", "context"]).and_then(|(_, input)| chat::scalar_text(input)) {
                    Some(input) => single_turn(format!("{text}\n\n{input}"))?,
                    None => self.prompt(instruction)?,
                }
            }
            (None, Some((_, prompt))) => self.prompt(prompt)?,
            (None, None) if value.is_object() => return Err(RowError::Dropped("with no prompt field")),
            (None, None) => self.prompt(value)?,
        };
        if let Some(system) = fields::filled(value, &SYSTEM_FIELDS).and_then(|(_, system)| system.as_str()) {
            row.context.insert(0, (Role::System, system.to_owned()));
        }
        let tools = fields::filled(value, &["tools"]).and_then(|(_, tools)| fields::list(tools));
        row.tools = tools.filter(|tools| !tools.is_empty()).map(|tools| tools.into_owned().into());
        if row.tools.as_ref().is_some_and(|tools| depth(tools) > MAX_TOOLS_DEPTH) {
            return Err(RowError::Dropped("with `tools` nested more than 64 deep"));
        }
        Ok(row)
    }

    fn prompt(&self, value: &Value) -> Result<Row, RowError> {
        match value {
            Value::Null => Err(EMPTY_PROMPT),
            Value::Array(_) => self.chat(value, TurnSelection::Last),
            _ => single_turn(chat::scalar_text(value).ok_or(RowError::Dropped("with a prompt that is not text"))?),
        }
    }

    /// `single_request` says which turn to send if the dataset has no `turns`.
    fn chat(&self, list: &Value, single_request: TurnSelection) -> Result<Row, RowError> {
        let items = fields::list(list).ok_or(RowError::Dropped("with messages that are not a JSON list"))?;
        chat::row(&items, if self.keeps_later_turns { TurnSelection::Every } else { single_request })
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

fn single_turn(text: String) -> Result<Row, RowError> {
    if text.trim().is_empty() {
        return Err(EMPTY_PROMPT);
    }
    Ok(Row { turns: vec![RecordedTurn { text, reply: None }], ..Row::default() })
}

/// In a log, `turns` or `conversation` may be a count or an id.
fn is_number(value: &Value) -> bool {
    value.is_number() || value.as_str().is_some_and(|text| text.trim().parse::<f64>().is_ok())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(object) => 1 + object.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
