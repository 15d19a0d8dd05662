//! Finding the prompt in a row: in the usual fields, in the one that the user named, or through a template.

use std::io;

use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, context};
use serde_json::Value;

use super::chat::{self, Take};
use super::{Exchange, Reading, Reply, Row, Style};
use crate::workload::Role;
use crate::workload::formats::{Expectation, LARGEST_ROW, Refusal, fields};

const CHAT_FIELDS: [&str; 4] = ["conversations", "messages", "conversation", "turns"];
const TEXT_FIELDS: [&str; 8] = ["prompt", "instruction", "question", "query", "text", "input", "inputs", "content"];
const SYSTEM_FIELDS: [&str; 2] = ["system", "system_prompt"];
const LENGTH_FIELDS: [&str; 5] =
    ["output_tokens", "output_length", "max_tokens", "max_completion_tokens", "max_new_tokens"];

const EMPTY: &str = "with an empty prompt";
const TEMPLATE: &str = "template";

pub struct Extractor<'a> {
    reading: &'a Reading,
    environment: Environment<'a>,
    /// The fields that a template names.
    variables: Vec<String>,
}

impl<'a> Extractor<'a> {
    pub fn new(reading: &'a Reading) -> Result<Self, String> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_debug(true);
        // Steps and long strings both use fuel, and the longest row must fit.
        environment.set_fuel(Some(LARGEST_ROW as u64));
        let mut variables = Vec::new();
        if let Style::Template(source) = &reading.style {
            let bad = |error| format!("`template` does not compile: {}", cause(&error));
            environment.add_template(TEMPLATE, source).map_err(bad)?;
            let names = environment.get_template(TEMPLATE).map_err(bad)?.undeclared_variables(true);
            variables
                .extend(names.iter().filter_map(|name| name.strip_prefix("row.")?.split('.').next().map(String::from)));
            let is_unknown = |name: &&str| *name != "row" && environment.globals().all(|(known, _)| known != *name);
            if let Some(name) = names.iter().filter_map(|name| name.split('.').next()).filter(is_unknown).min() {
                return Err(format!("`template` uses `{name}`; a row's fields are written `row.{name}`"));
            }
            variables.sort();
            variables.dedup();
        }
        Ok(Self { reading, environment, variables })
    }

    pub fn expectation(&self) -> Expectation<'_> {
        let (mut names, plain_text) = match &self.reading.style {
            Style::Sharegpt => (CHAT_FIELDS[..2].to_vec(), false),
            Style::UsualFields => ([&TEXT_FIELDS[..], &CHAT_FIELDS].concat(), true),
            Style::Field(name) => (vec![name.as_str()], name == "text"),
            Style::Template(_) => {
                (self.variables.iter().map(String::as_str).collect(), self.variables.iter().all(|name| name == "text"))
            }
        };
        let wanted = match &self.reading.style {
            Style::Sharegpt => "`conversations`, a list of messages with `from` and `value`".to_owned(),
            Style::UsualFields => format!("one of {}; or set `prompt_field` or `template`", fields::listed(&names)),
            Style::Field(_) | Style::Template(_) => fields::listed(&names),
        };
        names.extend(LENGTH_FIELDS);
        Expectation { fields: names, plain_text, wanted }
    }

    pub fn row(&self, value: &Value) -> Result<Row, Refusal> {
        let (mut row, value) = match &self.reading.style {
            Style::Sharegpt => {
                let (_, list) = fields::filled(value, &CHAT_FIELDS).ok_or(Refusal::Drop("with no `conversations`"))?;
                return self.chat(list, Take::First);
            }
            Style::UsualFields => {
                // A line of a batch file wraps its request.
                let value = value.get("body").filter(|body| body.is_object()).unwrap_or(value);
                (self.usual_fields(value)?, value)
            }
            Style::Field(name) => {
                (self.prompt(named_field(value, name).ok_or(Refusal::Drop("with no such field"))?)?, value)
            }
            Style::Template(_) => (single(self.render(value)?)?, value),
        };
        if let Some(tokens) = fields::count(value, &LENGTH_FIELDS)?.filter(|tokens| *tokens > 0) {
            row.turns.iter_mut().for_each(|turn| turn.reply = Some(Reply::Tokens(tokens)));
        }
        Ok(row)
    }

    fn usual_fields(&self, value: &Value) -> Result<Row, Refusal> {
        let chat = fields::filled(value, &CHAT_FIELDS).filter(|(_, list)| !is_number(list));
        let mut row = match (chat, fields::find(value, &TEXT_FIELDS)) {
            (Some((_, list)), _) => self.chat(list, Take::Last)?,
            (None, Some((name, instruction @ Value::String(text)))) if fields::same(name, "instruction") => {
                match fields::filled(value, &["input", "context"]).and_then(|(_, input)| chat::scalar_text(input)) {
                    Some(input) => single(format!("{text}\n\n{input}"))?,
                    None => self.prompt(instruction)?,
                }
            }
            (None, Some((_, prompt))) => self.prompt(prompt)?,
            (None, None) if value.is_object() => return Err(Refusal::Drop("with no prompt field")),
            (None, None) => self.prompt(value)?,
        };
        if let Some(system) = fields::filled(value, &SYSTEM_FIELDS).and_then(|(_, system)| system.as_str()) {
            row.context.insert(0, (Role::System, system.to_owned()));
        }
        let tools = fields::filled(value, &["tools"]).and_then(|(_, tools)| fields::list(tools));
        row.tools = tools.filter(|tools| !tools.is_empty()).map(|tools| tools.into_owned().into());
        if row.tools.as_ref().is_some_and(|tools| depth(tools) > 64) {
            return Err(Refusal::Drop("with `tools` nested more than 64 deep"));
        }
        Ok(row)
    }

    fn prompt(&self, value: &Value) -> Result<Row, Refusal> {
        match value {
            Value::Null => Err(Refusal::Drop(EMPTY)),
            Value::Array(_) => self.chat(value, Take::Last),
            _ => single(chat::scalar_text(value).ok_or(Refusal::Drop("with a prompt that is not text"))?),
        }
    }

    fn chat(&self, list: &Value, single_request: Take) -> Result<Row, Refusal> {
        let items = fields::list(list).ok_or(Refusal::Drop("with messages that are not a JSON list"))?;
        chat::row(&items, if self.reading.conversations { Take::Every } else { single_request })
    }

    /// The row is data to the template, so that no text in it is ever run.
    fn render(&self, value: &Value) -> Result<String, Refusal> {
        let mut row = if value.is_string() { serde_json::json!({ "text": value }) } else { value.clone() };
        let mut lacks_a_field = false;
        if let Some(object) = row.as_object_mut() {
            // A null would be printed as `None`.
            object.retain(|_, field| !field.is_null());
            for name in &self.variables {
                let field = fields::find(value, &[name]).map(|(_, field)| field).filter(|field| !field.is_null());
                object.extend(field.map(|field| (name.clone(), field.clone())));
                lacks_a_field |= !object.contains_key(name);
            }
        }
        let mut text = Bounded(Vec::new());
        let template = self.environment.get_template(TEMPLATE);
        match template.and_then(|it| it.render_captured_to(context! { row => Serde(row) }, &mut text).map(drop)) {
            Ok(()) => Ok(String::from_utf8_lossy(&text.0).into_owned()),
            Err(error) if error.kind() == minijinja::ErrorKind::WriteFailure => {
                Err(Refusal::Malformed("`template` makes more than 64 MiB of it".into()))
            }
            Err(error) if lacks_a_field && error.kind() == minijinja::ErrorKind::UndefinedError => {
                Err(Refusal::Drop("without a field that `template` uses"))
            }
            Err(error) => Err(Refusal::Malformed(format!("`template` fails on it: {}", cause(&error)))),
        }
    }
}

/// A template's output, which a loop could otherwise grow without end.
struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LARGEST_ROW {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            self.0.write(bytes)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A field by its name, or inside others by a path such as `request.prompt`.
fn named_field<'a>(row: &'a Value, name: &str) -> Option<&'a Value> {
    let step = |value: &'a Value, name: &str| match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => fields::find(value, &[name]).map(|(_, field)| field),
    };
    step(row, name).or_else(|| name.split('.').try_fold(row, step))
}

fn single(text: String) -> Result<Row, Refusal> {
    if text.trim().is_empty() {
        return Err(Refusal::Drop(EMPTY));
    }
    Ok(Row { turns: vec![Exchange { text, reply: None }], ..Row::default() })
}

/// A log's `turns` or `conversation` may be a count or an id.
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

fn cause(error: &minijinja::Error) -> String {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    let line = error.line().filter(|line| *line > 1).map(|line| format!(", on its line {line}")).unwrap_or_default();
    format!("{}{detail}{line}", error.kind())
}
