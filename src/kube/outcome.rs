//! What a `Benchmark`'s status says about its run: the verdict and headline figures, or what it is waiting for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::summary::{RunResult, ScenarioResult};
use crate::syntax::Diagnostic;
use crate::verdict::Verdict;

const MOST_MESSAGE_BYTES: usize = 1_500;
const MOST_LISTED: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Outcome {
    /// `pass`, `fail`, `inconclusive` or `error`, once it has finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub verdict: Option<Verdict>,
    /// What it is waiting for, or what decided the verdict besides assertions.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The merged run, with `results.json` and `report.html`.
    #[serde(rename = "resultsURL", skip_serializing_if = "Option::is_none")]
    pub results_url: Option<String>,
    /// The headline metrics of the first scenarios. `results.json` has them all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scenarios: Vec<Headline>,
    /// The first assertions that did not pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_assertions: Vec<FailedAssertion>,
}

/// A metric with no data is left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Headline {
    name: String,
    #[schemars(with = "String")]
    verdict: Verdict,
    /// Whether its server was benchrun's own simulator.
    simulated: bool,
    requests: u64,
    errors: u64,
    /// Successes a second.
    throughput: Option<f64>,
    /// Output tokens a second.
    output_throughput: Option<f64>,
    ttft_p99_ms: Option<f64>,
    tpot_p99_ms: Option<f64>,
    latency_p99_ms: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedAssertion {
    scenario: String,
    assertion: String,
    #[schemars(with = "String")]
    verdict: Verdict,
    /// What was measured.
    detail: String,
}

impl Outcome {
    pub fn waiting(message: &str) -> Self {
        Self { message: shortened(message, MOST_MESSAGE_BYTES), ..Self::default() }
    }

    pub fn error(message: &str) -> Self {
        Self { verdict: Some(Verdict::Error), ..Self::waiting(message) }
    }

    pub fn refused(diagnostics: &[Diagnostic]) -> Self {
        let rendered: Vec<_> = diagnostics.iter().map(Diagnostic::render).collect();
        Self::error(&anstream::adapter::strip_str(&rendered.join("\n")).to_string())
    }

    pub fn of(result: &RunResult, results_url: Option<String>) -> Self {
        let problems = result.scenarios.iter().flat_map(|scenario| &scenario.problems).map(|it| it.message.clone());
        let not_run = result.not_run.iter().map(|name| format!("no worker finished `{name}`"));
        Self {
            verdict: Some(result.verdict),
            results_url,
            scenarios: result.scenarios.iter().flat_map(headlines).take(MOST_LISTED).collect(),
            failed_assertions: result.scenarios.iter().flat_map(failed_assertions).take(MOST_LISTED).collect(),
            ..Self::waiting(&problems.chain(not_run).collect::<Vec<_>>().join("; "))
        }
    }
}

/// One for each target.
fn headlines(scenario: &ScenarioResult) -> impl Iterator<Item = Headline> {
    let rounded = |value: f64| (value * 1e3).round() / 1e3;
    scenario.by_target().into_iter().map(move |(target, metrics)| Headline {
        name: shortened(&scenario.name, 200) + &target.map_or(String::new(), |it| format!(" on {}", shortened(it, 60))),
        verdict: scenario.verdict,
        simulated: scenario.simulated,
        requests: metrics.requests,
        errors: metrics.errors,
        throughput: metrics.throughput.map(rounded),
        output_throughput: metrics.output_throughput.map(rounded),
        ttft_p99_ms: metrics.ttft_ms.map(|it| rounded(it.p99)),
        tpot_p99_ms: metrics.tpot_ms.map(|it| rounded(it.p99)),
        latency_p99_ms: metrics.latency_ms.map(|it| rounded(it.p99)),
    })
}

fn failed_assertions(scenario: &ScenarioResult) -> impl Iterator<Item = FailedAssertion> {
    scenario.assertions.iter().filter(|it| it.verdict != Verdict::Pass).map(|it| FailedAssertion {
        scenario: shortened(&scenario.name, 200),
        assertion: shortened(&it.text, 200),
        verdict: it.verdict,
        detail: shortened(&it.detail, 300),
    })
}

fn shortened(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}...", &text[..text.floor_char_boundary(bytes)]) }
}
