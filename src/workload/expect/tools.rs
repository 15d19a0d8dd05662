//! The tools that a request declares, and whether a reply's calls fit them.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Map, Value};
use twox_hash::XxHash3_64;

use super::answer::Call;
use super::schema::Schema;
use crate::workload::formats::fields::excerpt;

/// The second is OpenAI's older name.
const TOOL_FIELDS: [&str; 2] = ["tools", "functions"];

struct Tool<'a> {
    name: &'a str,
    parameters: Option<&'a Value>,
}

/// In the form of any protocol.
fn declared(list: &Value) -> impl Iterator<Item = Tool<'_>> {
    list.as_array().into_iter().flatten().filter_map(|tool| {
        let function = tool.get("function").unwrap_or(tool);
        let parameters = function.get("parameters").or(function.get("input_schema")).filter(|it| !it.is_null());
        Some(Tool { name: function["name"].as_str()?, parameters })
    })
}

pub fn check_calls(calls: &[Call], request_body: &[u8]) -> Result<(), String> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Request {
        tools: Value,
        functions: Value,
    }
    if calls.is_empty() {
        return Err("the reply calls no tool".into());
    }
    let Request { tools, functions } = serde_json::from_slice(request_body).unwrap_or_default();
    calls.iter().try_for_each(|call| {
        let tool = declared(&tools).chain(declared(&functions)).find(|tool| tool.name == call.name);
        let tool = tool.ok_or("the reply calls a tool that the request did not declare")?;
        let arguments = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let arguments = serde_json::from_str(arguments).ok().filter(Value::is_object);
        let arguments = arguments.ok_or("a call's arguments are not a JSON object")?;
        let Some(parameters) = tool.parameters else { return Ok(()) };
        Schema::compile(parameters).and_then(|schema| schema.check(&arguments)).map_err(|it| format!("a call {it}"))
    })
}

/// Finds, before any load, a request whose reply could never be checked.
#[derive(Default)]
pub struct ToolCheck {
    /// Hashes of the schemas that are known to compile.
    sound: HashSet<u64>,
}

impl ToolCheck {
    pub fn tools_in(fields: &Map<String, Value>) -> Option<&Value> {
        TOOL_FIELDS.iter().find_map(|name| fields.get(*name))
    }

    /// The error completes a sentence about whatever declares `tools`.
    pub fn check(&mut self, tools: Option<&Value>) -> Result<(), String> {
        let mut tools = tools.into_iter().flat_map(declared).peekable();
        tools.peek().ok_or("declares no tool, so no reply could meet `expect = tool_call`")?;
        for Tool { name, parameters } in tools {
            let is_new = |schema: &&Value| self.sound.insert(XxHash3_64::oneshot(schema.to_string().as_bytes()));
            if let Some(Err(cause)) = parameters.filter(is_new).map(Schema::compile) {
                return Err(format!("has a tool `{}` whose schema {cause}", excerpt(name)));
            }
        }
        Ok(())
    }
}
