//! Reads the result files of other load generators, told apart by content. Each metric is mapped by its definition:
//! what NVIDIA's tools call inter-token latency is our `tpot`, and llmperf's is our `latency_per_output_token`.

mod fields;
mod llmperf;
mod nvidia;
#[cfg(test)]
mod tests;
mod vllm;

use std::io;
use std::path::Path;

use serde_json::Value;

use self::fields::present;

use super::{INDEX, RESULTS, damaged, naming};
use crate::plan::{RequestMetric, Statistic, Total, Unit, loose_json};
use crate::query::ExternalResult;

/// Room for the requests that `--save-detailed` adds.
const MOST_MIB: u64 = 256;
const LONGEST_MESSAGE: usize = 200;

/// `None` unless `path` is a file that is not one of our own.
pub fn open(path: &Path) -> io::Result<Option<ExternalResult>> {
    if !path.is_file() {
        return Ok(None);
    }
    // Another tool's file may have the name of ours, but not its index beside it.
    if path.ends_with(RESULTS) && path.with_file_name(INDEX).exists() {
        return Ok(None);
    }
    match read(&loose_json::read(path, MOST_MIB).map_err(naming(path))?) {
        Ok(Some(external)) => Ok(Some(external)),
        Ok(None) | Err(ReadError::NotJson(_)) if path.ends_with(RESULTS) => Ok(None),
        Ok(None) => Err(damaged(path, format!("is neither a run's `{RESULTS}` nor the summary of {TOOLS}"))),
        Err(ReadError::NotJson(error)) => {
            Err(damaged(path, format!("is not whole JSON, as the summary of {TOOLS} is: {error}")))
        }
        Err(ReadError::Unusable(problem)) => Err(damaged(path, problem)),
    }
}

const TOOLS: &str = "`vllm bench serve`, vllm-bench, AIPerf, GenAI-Perf or llmperf";

#[derive(Debug)]
enum ReadError {
    NotJson(serde_json::Error),
    /// The rest of a sentence about the file.
    Unusable(String),
}

fn read(text: &str) -> Result<Option<ExternalResult>, ReadError> {
    let text = loose_json::standardised(text);
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    let Some(Value::Object(keys)) = values.next().transpose().map_err(ReadError::NotJson)? else { return Ok(None) };
    let Some(external) = [vllm::read, nvidia::read, llmperf::read].iter().find_map(|read| read(&keys)) else {
        return Ok(None);
    };
    if values.next().transpose().map_err(ReadError::NotJson)?.is_some() {
        return Err(ReadError::Unusable(
            "holds several results, as `--append-result` leaves them; keep one to a file".into(),
        ));
    }
    Ok(Some(with_derived_figures(external.map_err(ReadError::Unusable)?)))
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
