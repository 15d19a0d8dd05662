//! Writes scenario source for a spec: from its short form, and with its assertions added.

use std::path::Path;

use super::resource::{DatasetKind, ModelType, Server, Spike, Traffic};
use crate::syntax::{self, Diagnostic, Source, Statement};

/// The source's file name in diagnostics and results.
pub const SCENARIO_FILE: &str = "scenario.bench";
/// The source reaches a pod in an environment variable, which Linux limits to 128 KiB.
const MOST_SOURCE_BYTES: usize = 100 << 10;
pub const API_KEY_VARIABLE: &str = "BENCHRUN_API_KEY";
/// The same for every resource, so that any earlier run can be the baseline.
const SCENARIO_NAME: &str = "benchmark";

pub fn short_form(traffic: &Traffic, server: &Server) -> Result<String, String> {
    let key = server.api_key_secret_ref.as_ref().map(|_| format!("target {{ api_key = env({API_KEY_VARIABLE:?}) }}"));
    let mut lines: Vec<_> = key.into_iter().chain([dataset(traffic, server.model_type)?]).collect();
    let (rate, total) = (checked_rate("traffic", traffic.request_rate)?, traffic.total_prompts);
    match &traffic.spike {
        Some(spike) => lines.extend(spike_stages(rate, total, spike)?),
        None => lines.push(format!("stage load {{ rate = {rate}; requests = {total} }}")),
    }
    Ok(format!("scenario {SCENARIO_NAME:?} {{\n  {}\n}}\n", lines.join("\n  ")))
}

fn dataset(traffic: &Traffic, model_type: Option<ModelType>) -> Result<String, String> {
    let draws_images = model_type == Some(ModelType::Diffusion);
    if draws_images && traffic.max_output_length.is_some() {
        return Err("`traffic.maxOutputLength` does not apply to a diffusion model, which writes no text".into());
    } else if !draws_images && traffic.image_size.is_some() {
        return Err("`traffic.imageSize` applies only with `server.modelType: Diffusion`".into());
    }
    let (kind, input, output) = match traffic.dataset.as_ref().map_or(DatasetKind::Synthetic, |it| it.kind) {
        DatasetKind::Synthetic => ("synthetic", "input_tokens", "output_tokens"),
        DatasetKind::Sonnet => ("sonnet", "input_tokens", "output_tokens"),
        DatasetKind::ShareGpt => ("sharegpt", "max_input_tokens", "max_output_tokens"),
        DatasetKind::File => ("file", "max_input_tokens", "output_tokens"),
    };
    // The short form cannot set a sonnet's prefix, and the usual one would not fit in a short prompt.
    let prefix = traffic.input_length.filter(|_| kind == "sonnet").map(|length| 200.min(length / 2));
    let texts = [
        ("path", traffic.dataset.as_ref().and_then(|it| it.path.as_ref())),
        ("image_size", traffic.image_size.as_ref()),
    ];
    let numbers = [(input, traffic.input_length), (output, traffic.max_output_length), ("prefix_tokens", prefix)];
    let texts = texts.into_iter().filter_map(|(key, text)| Some(format!("{key} = {}", quoted(text?))));
    let numbers = numbers.into_iter().filter_map(|(key, number)| Some(format!("{key} = {}", number?)));
    Ok(format!("dataset {kind} {{ {} }}", texts.chain(numbers).collect::<Vec<_>>().join("; ")))
}

/// The number of arrivals in the first two stages is random, so the scenario's `requests` ends the last stage.
fn spike_stages(rate: f64, total: u32, spike: &Spike) -> Result<Vec<String>, String> {
    let (spike_rate, seconds) = (checked_rate("traffic.spike", spike.request_rate)?, spike.duration_seconds);
    let outside_spike = f64::from(total) - (spike_rate * f64::from(seconds)).ceil();
    let start = spike.after_seconds.map_or((outside_spike.max(0.0) / 2.0 / rate * 1e3).floor() / 1e3, f64::from);
    if outside_spike < rate * start {
        let needed = (f64::from(total) - outside_spike + rate * start).ceil();
        return Err(format!("`traffic.totalPrompts` is {total}, but the spike ends only after about {needed}"));
    }
    let mut lines = vec![format!("requests = {total}")];
    if start > 0.0 {
        lines.push(format!("stage before {{ rate = {rate}; duration = {start}s; requests = {outside_spike} }}"));
    }
    lines.push(format!("stage spike {{ rate = {spike_rate}; duration = {seconds}s }}"));
    lines.push(format!("stage after {{ rate = {rate}; requests = {total} }}"));
    Ok(lines)
}

fn checked_rate(owner: &str, rate: f64) -> Result<f64, String> {
    if rate > 0.0 && rate.is_finite() {
        Ok(rate)
    } else {
        Err(format!("`{owner}.requestRate` must be above 0, not {rate}"))
    }
}

/// The language's double-quoted strings are JSON's.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn check_size(source: &str) -> Result<(), String> {
    match source.len() {
        0..=MOST_SOURCE_BYTES => Ok(()),
        _ => Err(format!("the scenario is over {} KiB, which is all that a pod can be given", MOST_SOURCE_BYTES >> 10)),
    }
}

/// Puts each assertion at the top of every scenario in `text`.
pub fn with_assertions(text: &str, assertions: &[String]) -> Result<String, Vec<Diagnostic>> {
    let lines: String = assertions.iter().map(|it| assertion_line(it)).collect::<Result<_, _>>()?;
    let source = Source::new(SCENARIO_FILE, Path::new(""), text);
    let mut text = source.text.clone();
    for statement in syntax::parse(&source)?.iter().rev().filter(|_| !lines.is_empty()) {
        if let Statement::Block(block) = statement
            && block.keyword.text == "scenario"
            && let Some(brace) = text[block.header.end..].find('{')
        {
            let body = block.header.end + brace + 1;
            let ending = if text[body..].starts_with('\n') { "" } else { "\n" };
            text.insert_str(body, &format!("{lines}{ending}"));
            check_size(&text).map_err(|reason| vec![Diagnostic::error(reason)])?;
        }
    }
    Ok(text)
}

/// The condition must parse as a single statement, so that it cannot add a stage or close the scenario.
fn assertion_line(condition: &str) -> Result<String, Vec<Diagnostic>> {
    let line = format!("assert {}", condition.trim());
    let source = Source::new("spec.assertions", Path::new(""), &line);
    match &syntax::parse(&source)?[..] {
        [Statement::Rule(_)] => Ok(format!("\n  {line}")),
        _ => Err(vec![source.span(0..line.len()).error("each of `assertions` must be one condition")]),
    }
}
