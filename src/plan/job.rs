//! Reads a staged job: `{"time_between_stages": 10, "stages": [{"rate": "1+(t/30)", "time": 120}]}`.

use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::loose_json;
use crate::syntax::{self, Diagnostic, Source};

/// The rate at which all of a stage's requests are due at once.
pub const AT_ONCE: &str = "inf";

#[derive(Debug, PartialEq)]
pub struct StagedJob {
    /// Its file's name without the extension, or `job`.
    pub name: String,
    pub pause_s: f64,
    pub stages: Vec<JobStage>,
}

#[derive(Debug, PartialEq)]
pub struct JobStage {
    /// One expression of the scenario language.
    pub rate: String,
    pub duration_s: Option<f64>,
    pub requests: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenJob<'a> {
    time_between_stages: Option<Value>,
    #[serde(borrow)]
    stages: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenStage {
    rate: Value,
    time: Option<Value>,
    max_num_prompts: Option<Value>,
}

impl StagedJob {
    /// `argument` is a file's path, or the JSON itself.
    pub fn read(argument: &str) -> Result<Self, Vec<Diagnostic>> {
        let path = Path::new(argument);
        if argument.trim_start().starts_with(['{', '[']) && !path.exists() {
            return Self::parse("job", argument).map_err(|problems| errors("the job", problems));
        }
        let text = loose_json::read(path, 1)
            .map_err(|error| vec![Diagnostic::error(format!("cannot read the job `{argument}`: {error}"))])?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Self::parse(&name, &text).map_err(|problems| errors(&format!("`{argument}`"), problems))
    }

    fn parse(name: &str, text: &str) -> Result<Self, Vec<String>> {
        let text = loose_json::standardised(text);
        if !text.trim_start().starts_with('{') {
            return Err(vec![r#"expected a JSON object such as `{"stages": [{"rate": 5, "time": 60}]}`"#.into()]);
        }
        let job: WrittenJob = serde_json::from_str(&text).map_err(|error| vec![reworded(&error.to_string())])?;
        let numbered = job.stages.iter().zip(1..);
        let (stages, mut problems): (Vec<_>, Vec<_>) = numbered
            .map(|(stage, number)| read_stage(stage).map_err(|problem| format!("stage {number}: {problem}")))
            .partition_result();
        problems.extend(job.stages.is_empty().then(|| "`stages` is empty".to_owned()));
        let pause = number("time_between_stages", job.time_between_stages, "seconds, 0 or more", |it| it >= 0.0);
        match pause {
            Ok(pause) if problems.is_empty() => Ok(Self { name: name.into(), pause_s: pause.unwrap_or(0.0), stages }),
            _ => Err(pause.err().into_iter().chain(problems).collect()),
        }
    }
}

fn errors(job: &str, problems: Vec<String>) -> Vec<Diagnostic> {
    problems.into_iter().take(20).map(|problem| Diagnostic::error(format!("in {job}, {problem}"))).collect()
}

/// Replaces serde's terms with those of the docs.
fn reworded(message: &str) -> String {
    let terms =
        [("unknown field", "unknown key"), ("missing field", "there is no"), ("duplicate field", "there is a second")];
    terms.iter().fold(message.to_owned(), |message, (theirs, ours)| message.replacen(theirs, ours, 1))
}

fn read_stage(json: &RawValue) -> Result<JobStage, String> {
    if !json.get().starts_with('{') {
        return Err(r#"expected an object such as `{"rate": 5, "time": 60}`"#.into());
    }
    // serde's position is relative to the stage and not to the file, so it is left out.
    let stage: WrittenStage = serde_json::from_str(json.get())
        .map_err(|error| reworded(error.to_string().split(" at line ").next().unwrap_or_default()))?;
    let rate = match &stage.rate {
        Value::String(text) => rate_expression(text),
        Value::Number(number) => rate_expression(&number.to_string()),
        _ => Err("expected a number or an expression in `t`".into()),
    };
    let rate = rate.map_err(|problem| format!("`rate` is `{}`: {problem}", stage.rate))?;
    let duration_s = number("time", stage.time, "seconds above 0", |it| it > 0.0)?;
    let is_count = |it: f64| (1.0..=1e9).contains(&it) && it.fract() == 0.0;
    let requests = number("max_num_prompts", stage.max_num_prompts, "a whole number from 1 to a billion", is_count)?;
    match (duration_s, requests) {
        (None, None) => Err("there is neither `time` nor `max_num_prompts`, so it would never end".into()),
        (_, None) if rate == AT_ONCE => Err("an infinite `rate` needs `max_num_prompts`".into()),
        _ => Ok(JobStage { rate, duration_s, requests: requests.map(|count| count as u64) }),
    }
}

fn number(key: &str, value: Option<Value>, wanted: &str, fits: fn(f64) -> bool) -> Result<Option<f64>, String> {
    let Some(value) = value else { return Ok(None) };
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    let number = number.filter(|number| number.is_finite() && fits(*number));
    number.map(Some).ok_or_else(|| format!("`{key}` is `{value}`: expected {wanted}"))
}

/// A number, `inf` or an expression in `t`, checked so that it can be written as the value of a `rate` key.
pub fn rate_expression(text: &str) -> Result<String, String> {
    let text = text.trim();
    if let Ok(rate) = text.parse::<f64>() {
        return if rate >= 0.0 { Ok(rate.abs().to_string()) } else { Err("expected a rate of 0 or more".into()) };
    }
    if text.contains('%') {
        return Err("write a remainder as `mod(a, b)`, and not with `%`".into());
    }
    if text.contains(['#', '"', '\'']) {
        return Err("expected a number or an expression in `t`, with no comment or string in it".into());
    }
    let text = text.split_whitespace().join(" ");
    match syntax::parse_expression(&Source::new("rate", Path::new(""), &text)) {
        Ok(_) => Ok(text),
        Err(error) => Err(error.message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problems(json: &str) -> String {
        StagedJob::parse("job", json).unwrap_err().join("\n")
    }

    #[test]
    fn reads_numbers_expressions_and_nulls() {
        let json = r#"{"time_between_stages": 0.5, "stages": [
            {"rate": "1+(t/30)", "time": 120.0, "max_num_prompts": null}, {"rate": Infinity, "max_num_prompts": 5e2}]}"#;
        let stages = vec![
            JobStage { rate: "1+(t/30)".into(), duration_s: Some(120.0), requests: None },
            JobStage { rate: AT_ONCE.into(), duration_s: None, requests: Some(500) },
        ];
        assert_eq!(StagedJob::parse("job", json), Ok(StagedJob { name: "job".into(), pause_s: 0.5, stages }));
    }

    #[test]
    fn every_bad_stage_is_named() {
        let json = r#"{"stages": [{"rate": 1, "time": 1}, {"rate": 1}, {"rate": 1, "tme": 3}, {"rate": 1, "time": -1},
            {"rate": 1, "time": 1, "time": 2}, [1, 2, 3], {"time": 1}]}"#;
        let expected = [
            "stage 2: there is neither `time` nor `max_num_prompts`, so it would never end",
            "stage 3: unknown key `tme`, expected one of `rate`, `time`, `max_num_prompts`",
            "stage 4: `time` is `-1`: expected seconds above 0",
            "stage 5: there is a second `time`",
            r#"stage 6: expected an object such as `{"rate": 5, "time": 60}`"#,
            "stage 7: there is no `rate`",
        ];
        assert_eq!(problems(json), expected.join("\n"));
        assert!(problems(r#"{"stages": [], "pause": 1}"#).starts_with("unknown key `pause`"));
    }

    #[test]
    fn a_rate_is_one_expression_and_no_more() {
        for text in ["1; warmup = true", "1 }", "1 # x", "env(\"HOME\")", "t % 5", "", "nan", "-1"] {
            assert!(rate_expression(text).is_err(), "{text}");
        }
        assert_eq!(["10.", "1 +\n t"].map(|text| rate_expression(text).unwrap()), ["10", "1 + t"]);
    }
}
