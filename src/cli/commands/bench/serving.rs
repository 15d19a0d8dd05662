//! The summary block of `bench serve`, and the file of `--save-result`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::parsers::number;
use super::server::ServerFlags;
use super::traffic::TrafficFlags;
use crate::measure::{Moment, Record};
use crate::plan::Task;
use crate::query::Case;
use crate::report::external::vllm::{Metric, Options, Summary};
use crate::syntax::Diagnostic;

#[derive(clap::Args)]
#[command(next_help_heading = "Summary")]
pub struct SummaryFlags {
    /// Of ttft, tpot, itl and e2el [default: ttft,tpot,itl; e2el where no text is generated]
    #[arg(long, value_name = "METRICS", value_parser = metrics)]
    percentile_metrics: Option<Box<[Metric]>>,
    /// The percentiles to show, such as 50,90,99
    #[arg(long, value_name = "LIST", default_value = "99", value_parser = percentiles)]
    metric_percentiles: Box<[f64]>,
    /// Count the requests within these limits in ms, such as ttft:200 tpot:50 e2el:3000
    #[arg(long, value_name = "METRIC:MS", num_args = 1.., value_parser = limit)]
    goodput: Vec<(Metric, f64)>,
    /// Save the summary as JSON, with vLLM's keys
    #[arg(long)]
    save_result: bool,
    /// Add it to that file as one more line
    #[arg(long)]
    append_result: bool,
    /// Save each request's lengths, times and error too
    #[arg(long)]
    save_detailed: bool,
    /// The folder of that file
    #[arg(long, value_name = "DIR")]
    result_dir: Option<PathBuf>,
    /// Its name [default: LABEL-RATEqps-MODEL-DATE.json]
    #[arg(long, value_name = "FILE")]
    result_filename: Option<PathBuf>,
    /// The start of that name [default: the backend]
    #[arg(long = "label", value_name = "LABEL")]
    result_label: Option<String>,
}

impl SummaryFlags {
    pub fn options(&self, server: &ServerFlags) -> Options {
        let usual: &[_] =
            if server.task() == Task::Text { &[Metric::Ttft, Metric::Tpot, Metric::Itl] } else { &[Metric::E2el] };
        Options {
            metrics: self.percentile_metrics.as_deref().unwrap_or(usual).into(),
            percentiles: self.metric_percentiles.to_vec(),
            goodput: self.goodput.clone(),
        }
    }

    fn saves(&self) -> bool {
        self.save_result || self.append_result
    }

    /// vLLM ignores these flags without `--save-result`, so they are not an error.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let flags = [
            ("save-detailed", self.save_detailed),
            ("result-dir", self.result_dir.is_some()),
            ("result-filename", self.result_filename.is_some()),
        ];
        let unused = flags.iter().filter(|(_, is_given)| *is_given && !self.saves());
        unused
            .map(|(flag, _)| Diagnostic::warning(format!("`--{flag}` has no effect without `--save-result`")))
            .collect()
    }

    /// A path in the folder of the file, if one was asked for. Its usual name is known only after the run.
    pub fn planned_path(&self) -> Option<PathBuf> {
        let name = self.result_filename.as_deref().unwrap_or(Path::new("result.json"));
        self.saves().then(|| self.result_dir.clone().unwrap_or_default().join(name))
    }

    /// The keys of the file, if one was asked for. Values from the flags override those from the run.
    pub fn keys(
        &self,
        summary: &Summary,
        case: Case,
        server: &ServerFlags,
        traffic: &TrafficFlags,
    ) -> io::Result<Option<Map<String, Value>>> {
        if !self.saves() {
            return Ok(None);
        }
        let mut keys: Map<String, Value> = serde_json::from_str(&summary.json())?;
        let mut set = |key: &str, value: Value| drop(keys.insert(key.into(), value));
        set("label", json!(self.result_label));
        ["backend", "endpoint_type"].into_iter().for_each(|key| set(key, json!(server.backend)));
        server.model.iter().for_each(|model| set("model_id", json!(model)));
        if let Some(ramp) = traffic.ramp() {
            set("ramp_up_strategy", ramp.strategy().into());
            set("ramp_up_start_rps", ramp.start.into());
            set("ramp_up_end_rps", ramp.end.into());
        }
        if self.save_detailed {
            details(case)?.into_iter().for_each(|(key, column)| set(key, column));
        }
        Ok(Some(keys))
    }

    pub fn path(&self, keys: &Map<String, Value>, traffic: &TrafficFlags) -> PathBuf {
        let text = |key: &str| keys.get(key).and_then(Value::as_str);
        let model = text("model_id").and_then(|model| model.rsplit('/').next());
        // The model's name may come from the server.
        let sanitised = |part: &str| -> String {
            part.chars()
                .take(100)
                .map(|letter| if letter == '/' || letter.is_control() { '_' } else { letter })
                .collect()
        };
        let parts = [text("label").or(text("backend")), Some(&traffic.in_file_name()), model, text("date")]
            .map(|part| part.map(sanitised));
        let usual = || PathBuf::from(parts.iter().flatten().join("-") + ".json");
        self.result_dir.clone().unwrap_or_default().join(self.result_filename.clone().unwrap_or_else(usual))
    }

    pub fn save(&self, path: &Path, keys: Map<String, Value>) -> io::Result<()> {
        let line = format!("{}\n", Value::from(keys));
        if !self.append_result {
            return fs::write(path, line);
        }
        // vLLM writes no line break after its last line.
        let lacks_line_break = fs::read(path).is_ok_and(|earlier| earlier.last().is_some_and(|last| *last != b'\n'));
        let mut file = File::options().create(true).append(true).open(path)?;
        write!(file, "{}{line}", if lacks_line_break { "\n" } else { "" })
    }
}

/// vLLM's arrays, in seconds and in the order of sending. As in vLLM, a missing value is 0 or empty.
fn details(case: Case) -> io::Result<[(&'static str, Value); 7]> {
    let mut records = Vec::new();
    case.evidence.records(&mut |record| {
        if case.plan.stage(&record.stage).is_some_and(|stage| !stage.warmup) {
            records.push(record.clone());
        }
    })?;
    let sent = |record: &Record| record.sent.unwrap_or(record.due);
    records.sort_by_key(|record| (sent(record), record.index));
    let since_sent =
        |record: &Record, moment: Option<Moment>| moment.map_or(0.0, |it| (it - sent(record)).as_secs_f64());
    let column = |value: &dyn Fn(&Record) -> Value| records.iter().map(value).collect();
    Ok([
        ("input_lens", column(&|record| record.input_tokens.or(record.asked_input_tokens).unwrap_or(0).into())),
        ("output_lens", column(&|record| record.output_tokens.unwrap_or(0).into())),
        ("start_times", column(&|record| (sent(record).ms() / 1e3).into())),
        ("ttfts", column(&|record| since_sent(record, record.first_token).into())),
        ("itls", column(&|record| record.gaps.iter().map(|gap| f64::from(*gap) / 1e6).collect())),
        ("latencies", column(&|record| since_sent(record, record.last_token).into())),
        ("errors", column(&|record| record.error.as_ref().map_or("", |failure| &failure.message).into())),
    ])
}

fn metric(name: &str) -> Result<Metric, String> {
    let found = Metric::ALL.into_iter().find(|metric| metric.name() == name.trim());
    found.ok_or_else(|| format!("`{name}` is not one of ttft, tpot, itl and e2el"))
}

fn metrics(text: &str) -> Result<Box<[Metric]>, String> {
    text.split(',').map(metric).collect()
}

fn percentiles(text: &str) -> Result<Box<[f64]>, String> {
    text.split(',').map(number("percentiles from 0 to 100, such as 50,99", |it| (0.0..=100.0).contains(&it))).collect()
}

fn limit(text: &str) -> Result<(Metric, f64), String> {
    let (name, ms) = text.split_once(':').ok_or("expected a metric and milliseconds, such as ttft:200")?;
    Ok((metric(name)?, number("milliseconds, 0 or more", |it| it >= 0.0)(ms)?))
}
