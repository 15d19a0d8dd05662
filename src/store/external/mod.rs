//! Reads the result files of other load generators, told apart by content. Each metric is mapped by its definition:
//! what NVIDIA's tools call inter-token latency is our `tpot`, and llmperf's is our `latency_per_output_token`.

mod fields;
mod guidellm;
mod inference_perf;
mod llmperf;
mod nvidia;
mod sglang;
#[cfg(test)]
mod tests;
mod vllm;

use std::io;
use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use self::fields::{Keys, present};

use super::{INDEX, RESULTS, damaged, naming};
use crate::plan::{RequestMetric, Statistic, Total, Unit, loose_json};
use crate::query::ExternalResult;

/// Room for the requests that `--save-detailed` adds.
const MOST_MIB: u64 = 256;
const LONGEST_MESSAGE: usize = 200;
/// How many of a file's results an error names.
const MOST_LISTED: usize = 20;

const TOOLS: &str = "`vllm bench serve`, vllm-bench, SGLang, guidellm, inference-perf, AIPerf, GenAI-Perf or llmperf";

/// `None` unless `location` is a file that is not one of our own. `FILE#2` is the second result in `FILE`.
pub fn open(location: &Path) -> io::Result<Option<ExternalResult>> {
    let (path, number) = file_and_number(location);
    if !path.is_file() {
        return Ok(None);
    }
    // Another tool's file may have the name of ours, but not its index beside it.
    if path.ends_with(RESULTS) && path.with_file_name(INDEX).exists() {
        return Ok(None);
    }
    let problem = match read(&loose_json::read(path, MOST_MIB).map_err(naming(path))?) {
        Ok(results) => return choose(results, number, path).map(Some).map_err(|problem| damaged(path, problem)),
        Err(ReadError::Unknown | ReadError::NotJson(_)) if path.ends_with(RESULTS) => return Ok(None),
        Err(ReadError::Unknown) => format!("is neither a run's `{RESULTS}` nor the summary of {TOOLS}"),
        Err(ReadError::NotJson(error)) => format!("is not whole JSON, as the summary of {TOOLS} is: {error}"),
        Err(ReadError::Unusable(problem)) => problem,
    };
    Err(damaged(path, problem))
}

/// Splits off the `#2` that chooses a result, unless that is a part of a file's name.
pub fn file_and_number(location: &Path) -> (&Path, Option<usize>) {
    let split = || {
        let (file, number) = location.to_str()?.rsplit_once('#')?;
        Some((Path::new(file), Some(number.parse().ok()?)))
    };
    split().filter(|_| !location.exists()).unwrap_or((location, None))
}

fn choose(mut results: Vec<ExternalResult>, number: Option<usize>, path: &Path) -> Result<ExternalResult, String> {
    let problem = match number {
        None if results.len() == 1 => return Ok(results.remove(0)),
        Some(number) if (1..=results.len()).contains(&number) => return Ok(results.swap_remove(number - 1)),
        None => "holds several results".to_owned(),
        Some(number) => format!("has no result #{number}"),
    };
    let entry = |(result, number): (&ExternalResult, usize)| match result.pace {
        Some(pace) => format!("#{number} with {pace}"),
        None => format!("#{number}"),
    };
    let entries = results.iter().zip(1..).take(MOST_LISTED).map(entry).join(", ");
    let more = if results.len() > MOST_LISTED { format!(", and so on to #{}", results.len()) } else { String::new() };
    Err(format!("{problem}; it has {entries}{more}. Choose one, as in `{}#1`", path.display()))
}

#[derive(Debug)]
enum ReadError {
    NotJson(serde_json::Error),
    /// It is of none of the tools.
    Unknown,
    /// The rest of a sentence about the file.
    Unusable(String),
}

/// Gives at least one result. vLLM and SGLang append each one to the file as a line.
fn read(text: &str) -> Result<Vec<ExternalResult>, ReadError> {
    let (text, mut results) = (loose_json::standardised(text), Vec::new());
    for value in serde_json::Deserializer::from_str(&text).into_iter::<Value>() {
        match value.map_err(ReadError::NotJson)?.as_object().and_then(read_object) {
            Some(found) => results.extend(found.map_err(ReadError::Unusable)?.into_iter().map(with_derived_figures)),
            None if results.is_empty() => break,
            None => return Err(ReadError::Unusable(format!("has something else after result #{}", results.len()))),
        }
    }
    if results.is_empty() { Err(ReadError::Unknown) } else { Ok(results) }
}

fn read_object(keys: &Keys) -> Option<Result<Vec<ExternalResult>, String>> {
    // SGLang's file also has the keys by which vLLM's is known.
    let readers = [sglang::read, vllm::read, inference_perf::read, nvidia::read, llmperf::read];
    let single = || Some(readers.iter().find_map(|read| read(keys))?.map(|result| vec![result]));
    guidellm::read(keys).or_else(single)
}

/// Drops the zeros that tools write for what they did not measure, and adds what follows from the rest.
fn with_derived_figures(mut external: ExternalResult) -> ExternalResult {
    let is_zero =
        |metric: RequestMetric| metric.unit() == Unit::Ms && external.statistic(metric, Statistic::Mean) == Some(0.0);
    let unmeasured: Vec<_> = RequestMetric::ALL.iter().filter(|it| external.successes == 0 || is_zero(**it)).collect();
    external.statistics.retain(|(metric, ..)| !unmeasured.contains(&metric));
    let held = |external: &ExternalResult, total| {
        external.throughputs.iter().find(|(it, _)| *it == total).map(|(_, value)| *value)
    };
    let throughput = held(&external, Total::Throughput).filter(|rate| *rate > 0.0);
    let tokens = external.statistic(RequestMetric::InputTokens, Statistic::Mean);
    let input = throughput.zip(tokens).map(|(rate, tokens)| rate * tokens);
    let all = input.zip(held(&external, Total::OutputThroughput)).map(|(input, output)| input + output);
    // The file's own figure comes first in the list, and so is the one that is found.
    external.throughputs.extend(present([(Total::InputThroughput, input), (Total::AllTokensThroughput, all)]));
    external.duration_s = external.duration_s.or(throughput.map(|rate| external.successes as f64 / rate));
    external.error_message = external.error_message.map(|message| message.chars().take(LONGEST_MESSAGE).collect());
    external
}
