//! Checks replies against a dataset's `expect`. No message holds any of a reply's text, since messages are saved.

mod answer;
mod schema;
mod tools;

use std::path::Path;

use regex::Regex;
use serde_json::Value;

pub use answer::{Answer, Call};
pub use tools::ToolCheck;

use crate::plan::Expect;
use schema::Schema;

pub enum Expectation {
    Json,
    JsonSchema(Schema),
    ToolCall,
    Matches(Regex),
}

impl Expectation {
    pub fn load(expect: &Expect) -> Result<Self, String> {
        Ok(match expect {
            Expect::Json => Self::Json,
            Expect::JsonSchema(path) => Self::JsonSchema(read_schema(path)?),
            Expect::ToolCall => Self::ToolCall,
            Expect::Matches(pattern) => Self::Matches(Regex::new(pattern).map_err(|error| error.to_string())?),
        })
    }

    /// `answers` has one entry for each choice. The error says how the first bad one misses.
    pub fn check(&self, answers: &[Answer], request_body: &[u8]) -> Result<(), String> {
        if answers.is_empty() {
            return Err("the reply has no answer".into());
        }
        answers.iter().try_for_each(|answer| match self {
            Self::Json => match parse(answer)? {
                Value::Object(_) | Value::Array(_) => Ok(()),
                _ => Err("the reply is a lone JSON value, and not an object or an array".into()),
            },
            Self::JsonSchema(schema) => schema.check(&parse(answer)?).map_err(|miss| format!("the reply {miss}")),
            Self::ToolCall => tools::check_calls(&answer.calls, request_body),
            Self::Matches(pattern) if pattern.is_match(&answer.text) => Ok(()),
            Self::Matches(_) => Err("the reply does not match the pattern".into()),
        })
    }
}

fn parse(answer: &Answer) -> Result<Value, String> {
    serde_json::from_str(&answer.text).map_err(|error| match error.is_eof() {
        true => "the reply ends before its JSON is complete".into(),
        false => "the reply is not JSON".into(),
    })
}

fn read_schema(path: &Path) -> Result<Schema, String> {
    let about = |cause: String| format!("the schema `{}` {cause}", path.display());
    let file = std::fs::File::open(path).map_err(|error| about(format!("cannot be read: {error}")))?;
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file);
    let json = serde_json::from_reader(std::io::BufReader::new(text));
    Schema::compile(&json.map_err(|error| about(format!("is not JSON: {error}")))?).map_err(about)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn text(text: &str) -> Answer {
        Answer { text: text.into(), calls: Vec::new() }
    }

    #[test]
    fn json_is_a_whole_object_or_array_in_every_choice() {
        let check = |texts: &[&str]| Expectation::Json.check(&texts.iter().map(|it| text(it)).collect::<Vec<_>>(), b"");
        assert_eq!(check(&[" {\"a\": 1}\n", "[]"]), Ok(()));
        for bad in [&["{\"a\": 1"][..], &["7"], &["{} and more"], &["```json\n{}\n```"], &["{}", "no"], &[""], &[]] {
            assert!(check(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_miss_names_the_schemas_rule_and_nothing_of_the_reply() {
        let schema = json!({ "properties": { "age": { "type": "integer" } }, "additionalProperties": false });
        let expectation = Expectation::JsonSchema(Schema::compile(&schema).unwrap());
        let check = |reply: &str| expectation.check(&[text(reply)], b"");
        assert_eq!(check(r#"{"age": 3}"#), Ok(()));
        assert_eq!(check(r#"{"age": "private"}"#).unwrap_err(), "the reply breaks the schema's `/properties/age/type`");
        assert_eq!(check(r#"{"private": 3}"#).unwrap_err(), "the reply breaks the schema's `/additionalProperties`");
    }

    #[test]
    fn a_call_must_be_of_a_declared_tool_with_arguments_that_fit() {
        let parameters = json!({ "type": "object", "required": ["city"] });
        let forms = [
            json!({ "tools": [{ "function": { "name": "weather", "parameters": parameters } }] }),
            json!({ "tools": [{ "name": "weather", "parameters": parameters }] }),
            json!({ "tools": [{ "name": "weather", "input_schema": parameters }] }),
            json!({ "functions": [{ "name": "weather", "parameters": parameters }] }),
        ];
        for request in forms.map(|form| form.to_string()) {
            let check = |calls: &[(&str, &str)]| {
                let call = |&(name, arguments): &(&str, &str)| Call { name: name.into(), arguments: arguments.into() };
                let answer = Answer { text: String::new(), calls: calls.iter().map(call).collect() };
                Expectation::ToolCall.check(&[answer], request.as_bytes())
            };
            let good = ("weather", r#"{"city": "Oslo"}"#);
            assert_eq!(check(&[good, good]), Ok(()));
            for bad in [("other", good.1), ("weather", ""), ("weather", "{\"city\""), ("weather", "{}")] {
                assert!(check(&[good, bad]).is_err(), "{bad:?} in {request}");
            }
            assert_eq!(check(&[]).unwrap_err(), "the reply calls no tool");
        }
    }
}
