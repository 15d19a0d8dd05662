//! Every group of requests as a row of CSV. The columns are the same for any run, and no data is an empty cell.

use serde_json::Value;

use super::style::printable;
use super::{grid, wording};
use crate::measure::Metrics;
use crate::plan::{RequestMetric, Total};
use crate::summary::{RunResult, ScenarioResult, TenantResult};

const LABELS: [&str; 11] =
    ["scenario", "verdict", "simulated", "partial", "kind", "name", "target", "load", "outcome", "capacity", "tenant"];
const STATISTICS: [&str; 9] = ["count", "mean", "sd", "min", "median", "p90", "p95", "p99", "max"];

struct Line<'a> {
    kind: &'a str,
    name: &'a str,
    target: &'a str,
    load: Option<f64>,
    outcome: &'a str,
    capacity: Option<f64>,
    tenant: &'a str,
    metrics: &'a Metrics,
}

pub fn render(result: &RunResult) -> String {
    let pointers = pointers();
    let headings = pointers.iter().map(|pointer| pointer[1..].replace('/', "_"));
    let mut records = vec![LABELS.map(String::from).into_iter().chain(headings).collect::<Vec<_>>()];
    for scenario in &result.scenarios {
        for line in lines(scenario) {
            let labels = [
                as_text(&scenario.name),
                wording::scenario_verdict(scenario).to_owned(),
                scenario.simulated.to_string(),
                (result.partial || scenario.partial).to_string(),
                line.kind.to_owned(),
                as_text(line.name),
                as_text(line.target),
                line.load.map(|load| load.to_string()).unwrap_or_default(),
                line.outcome.to_owned(),
                line.capacity.map(|capacity| capacity.to_string()).unwrap_or_default(),
                as_text(line.tenant),
            ];
            let metrics = serde_json::to_value(line.metrics).unwrap_or_default();
            let figure =
                |pointer: &String| metrics.pointer(pointer).and_then(Value::as_f64).map(|value| value.to_string());
            records
                .push(labels.into_iter().chain(pointers.iter().map(figure).map(Option::unwrap_or_default)).collect());
        }
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in records {
        writer.write_record(record).expect("the records are of one length, and are written to memory");
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

/// Where each figure is in the metrics of `results.json`, whose names the columns keep.
fn pointers() -> Vec<String> {
    let totals = Total::ALL.iter().map(|total| total.name()).chain(["duration_s"]).map(|name| format!("/{name}"));
    let summaries = RequestMetric::ALL
        .iter()
        .flat_map(|metric| STATISTICS.map(|statistic| format!("/{}/{statistic}", metric.field())));
    totals.chain(summaries).collect()
}

fn lines(scenario: &ScenarioResult) -> Vec<Line<'_>> {
    let line = |kind, name, target, metrics| Line {
        kind,
        name,
        target,
        load: None,
        outcome: "",
        capacity: None,
        tenant: "",
        metrics,
    };
    let of_targets = scenario.by_target().into_iter();
    let mut lines: Vec<_> =
        of_targets.map(|(target, metrics)| line("scenario", "", target.unwrap_or(""), metrics)).collect();
    for stage in &scenario.stages {
        let kind = match stage.search {
            Some(_) => "search",
            None if stage.warmup => "warmup",
            None => "stage",
        };
        lines.push(Line { capacity: stage.capacity, ..line(kind, &stage.name, &stage.target, &stage.metrics) });
        lines.extend(stage.search.iter().flat_map(|search| &search.probes).map(|result| Line {
            load: Some(result.probe.load),
            outcome: grid::outcome_name(result.probe.outcome),
            ..line("probe", &stage.name, &stage.target, &result.metrics)
        }));
    }
    for TenantResult { name: tenant, metrics, stages, .. } in &scenario.tenants {
        lines.extend(scenario.targets.is_empty().then(|| Line { tenant, ..line("tenant", "", "", metrics) }));
        lines
            .extend(stages.iter().map(|it| Line { tenant, ..line("tenant_stage", &it.name, &it.target, &it.metrics) }));
    }
    for (kind, groups) in grid::groups(scenario) {
        lines.extend(
            groups.iter().map(|group| line(kind, &group.name, group.target.as_deref().unwrap_or(""), &group.metrics)),
        );
    }
    let baseline = scenario.baseline.iter().flat_map(|baseline| baseline.by_target());
    lines.extend(baseline.map(|(target, metrics)| line("baseline", "", target.unwrap_or(""), metrics)));
    lines
}

/// A spreadsheet runs a cell that starts like a formula, even a quoted one, unless an apostrophe comes first.
fn as_text(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}
