//! Reads recorded messages in the forms of ShareGPT, LLaMA-Factory, OpenAI's chat and responses, and Anthropic.

use std::collections::VecDeque;

use serde_json::Value;

use super::images::RowImages;
use crate::workload::formats::{RowError, fields};
use crate::workload::message::{Image, Message, Role, ToolCall};

const UNKNOWN_CONTENT: RowError = RowError::Dropped("with content that is not text, an image or a tool call");
const BAD_CALL: RowError = RowError::Dropped("with a tool call that is not a name and a JSON object of arguments");

struct Reader<'a, 'b> {
    images: &'a mut RowImages<'b>,
    messages: Vec<Message>,
    calls: usize,
    /// The ids of the calls that have no result yet, oldest first.
    open_calls: VecDeque<String>,
}

/// The messages that have something in them, up to the first that cannot be sent.
pub fn read(items: &[Value], images: &mut RowImages) -> Vec<Result<Message, RowError>> {
    let mut reader = Reader { images, messages: Vec::new(), calls: 0, open_calls: VecDeque::new() };
    let error = items.iter().try_for_each(|item| reader.item(item)).err();
    reader.messages.into_iter().map(Ok).chain(error.map(Err)).collect()
}

/// Numbers count as text, because a spreadsheet turns a prompt such as `42` into one.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

impl Reader<'_, '_> {
    fn item(&mut self, item: &Value) -> Result<(), RowError> {
        // An item of the responses API that is not a message has only a `type`.
        let name = fields::find(item, &["from", "role", "type"]).and_then(|(_, name)| name.as_str());
        let name = name.ok_or(RowError::Dropped("with a message that has no `role` or `from`"))?;
        let content = fields::filled(item, &["value", "content", "text", "output"]).map(|(_, content)| content);
        let role = match name.trim().to_lowercase().as_str() {
            "human" | "user" => Role::User,
            "gpt" | "assistant" | "chatgpt" | "bing" | "bard" | "model" | "bot" | "ai" => Role::Assistant,
            "system" | "developer" => Role::System,
            "function_call" | "tool_call" => return self.calls_alone(content.unwrap_or(item)),
            "observation" | "tool" | "function" | "ipython" | "tool_response" | "function_call_output" => {
                return self.result(item, content);
            }
            "reasoning" => return Ok(()),
            _ => return Err(RowError::Dropped("with a role that is not system, user, assistant or tool")),
        };
        let mut message = Message::new(role, "");
        match content {
            Some(Value::Array(parts)) => parts.iter().try_for_each(|part| self.part(part, &mut message))?,
            Some(content) => message = self.images.message(role, scalar_text(content).ok_or(UNKNOWN_CONTENT)?)?,
            None => {}
        }
        if let Some((_, calls)) = fields::filled(item, &["tool_calls", "function_call"]) {
            message.tool_calls.extend(self.tool_calls(calls)?);
        }
        if !message.text.trim().is_empty() || !message.images.is_empty() || !message.tool_calls.is_empty() {
            self.messages.push(message);
        }
        Ok(())
    }

    fn part(&mut self, part: &Value, message: &mut Message) -> Result<(), RowError> {
        match part["type"].as_str().unwrap_or_default() {
            "image" | "image_url" | "input_image" if message.role == Role::User => {
                message.images.push(Image { source: self.images.of_part(part)?, text_after: 0 });
            }
            "tool_use" | "tool_call" => message.tool_calls.extend(self.tool_calls(part.get("value").unwrap_or(part))?),
            "tool_result" => self.result(part, part.get("content"))?,
            // Chat templates leave out the reasoning of earlier turns.
            "reasoning" | "thinking" | "redacted_thinking" => {}
            _ => message.append("\n", self.images.message(message.role, part_text(part)?.to_owned())?),
        }
        Ok(())
    }

    /// They join the assistant's last message, since results must follow the one message that has all their calls.
    fn calls_alone(&mut self, calls: &Value) -> Result<(), RowError> {
        let tool_calls = self.tool_calls(calls)?;
        match self.messages.last_mut().filter(|last| last.role == Role::Assistant) {
            Some(last) => last.tool_calls.extend(tool_calls),
            None => self.messages.push(Message { tool_calls, ..Message::new(Role::Assistant, "") }),
        }
        Ok(())
    }

    /// One call or a list of them, as JSON or as its text.
    fn tool_calls(&mut self, calls: &Value) -> Result<Vec<ToolCall>, RowError> {
        let parsed = calls.as_str().map(serde_json::from_str::<Value>).transpose().map_err(|_| BAD_CALL)?;
        match parsed.as_ref().unwrap_or(calls) {
            Value::Array(calls) => calls.iter().map(|call| self.tool_call(call)).collect(),
            call => Ok(vec![self.tool_call(call)?]),
        }
    }

    fn tool_call(&mut self, call: &Value) -> Result<ToolCall, RowError> {
        let function = call.get("function").unwrap_or(call);
        let arguments = match fields::filled(function, &["arguments", "input", "parameters"]) {
            Some((_, Value::String(text))) => text.clone(),
            Some((_, arguments)) => arguments.to_string(),
            None => "{}".to_owned(),
        };
        let is_object = serde_json::from_str::<Value>(&arguments).is_ok_and(|arguments| arguments.is_object());
        let name = function["name"].as_str().filter(|_| is_object).ok_or(BAD_CALL)?.to_owned();
        self.calls += 1;
        // Mistral's templates take only an id of nine letters and digits.
        let id = text_of(call, &["call_id", "id"]).unwrap_or_else(|| format!("call{:05}", self.calls));
        self.open_calls.push_back(id.clone());
        Ok(ToolCall { id, name, arguments })
    }

    /// A result that names no call answers the oldest that is open.
    fn result(&mut self, item: &Value, content: Option<&Value>) -> Result<(), RowError> {
        let named = text_of(item, &["tool_call_id", "tool_use_id", "call_id"]);
        let position = self.open_calls.iter().position(|id| named.as_ref().is_none_or(|named| named == id));
        let position = position.ok_or(RowError::Dropped("with a tool's result that answers no call"))?;
        let text = match content {
            Some(Value::Array(parts)) if parts.iter().all(|part| part["type"].is_string()) => {
                parts.iter().map(part_text).collect::<Result<Vec<_>, _>>()?.join("\n")
            }
            Some(content) => scalar_text(content).unwrap_or_else(|| content.to_string()),
            None => String::new(),
        };
        self.messages.push(Message { call_id: self.open_calls.remove(position), ..Message::new(Role::Tool, text) });
        Ok(())
    }
}

fn part_text(part: &Value) -> Result<&str, RowError> {
    let under_value = part["value"].as_str().filter(|_| part["type"] == "text");
    part.as_str().or(part["text"].as_str()).or(under_value).ok_or(UNKNOWN_CONTENT)
}

fn text_of(value: &Value, names: &[&str]) -> Option<String> {
    scalar_text(fields::filled(value, names)?.1)
}
