//! Made-up runs in virtual time, for the tests of this layer.

mod assertions;
mod baselines;
mod calibration;
mod checks;
mod comparisons;
mod confidence;
mod hidden_truth;
mod history;
mod live;
mod load;
mod ranges;
mod server;
mod windows;

use std::io;
use std::time::Duration;

use super::{AssertionResult, ScenarioResult, judge};
use crate::compile::{Input, Options, compile};
use crate::measure::{ErrorKind, Evidence, Failure, Moment, Record, Recording, Scrape, Span};
use crate::plan::Scenario;
use crate::query::Case;
use crate::verdict::{Baseline, ReasonCode, Results, Verdict};

const CONFIG: &str = r#"
default_target = "a"
target.a = { backend = "sim", models = { base = 1, lora = 1 } }
target.b = { backend = "sim" }
"#;

/// Ten seconds at ten requests a second.
const MAIN: &str = "stage main { rate = 10; duration = 10s }";

fn plan(body: &str) -> Scenario {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, CONFIG).unwrap();
    let text =
        format!("scenario \"s\" {{\n dataset synthetic {{ input_tokens = 100; output_tokens = 16 }}\n{body}\n}}");
    let options =
        Options { backends: crate::backend::catalog(), config: Some(config.path().into()), ..Options::default() };
    match compile(&[Input::Text { name: "s.bench".into(), text }], &options) {
        Ok(mut suite) => suite.scenarios.remove(0),
        Err(errors) => panic!("{}", errors[0].render()),
    }
}

#[derive(Clone)]
struct Run {
    plan: Scenario,
    recording: Recording,
    records: Vec<Record>,
    scrapes: Vec<Scrape>,
    /// Of the stages that are added next.
    target: &'static str,
}

impl Evidence for Run {
    fn records(&self, visit: &mut dyn FnMut(&Record)) -> io::Result<()> {
        self.records.iter().for_each(visit);
        Ok(())
    }

    fn scrapes(&self, visit: &mut dyn FnMut(&Scrape)) -> io::Result<()> {
        self.scrapes.iter().for_each(visit);
        Ok(())
    }
}

impl Run {
    fn new(body: &str) -> Self {
        Self {
            plan: plan(body),
            recording: Recording::default(),
            records: Vec::new(),
            scrapes: Vec::new(),
            target: "a",
        }
    }

    /// `MAIN` with these lines after it.
    fn main(lines: &str, change: impl FnMut(&mut Record)) -> Self {
        Self::new(&format!("{MAIN}\n{lines}")).stage("main", 10.0, 10.0, change)
    }

    fn on(self, target: &'static str) -> Self {
        Self { target, ..self }
    }

    /// Adds a stage of even arrivals. Unless changed, a reply starts after 50 ms and has 16 tokens, 10 ms apart.
    fn stage(mut self, name: &str, rate: f64, seconds: f64, mut change: impl FnMut(&mut Record)) -> Self {
        let start = self.recording.spans.last().map_or(Moment::default(), |span| span.end);
        let started = (rate * seconds).ceil() as u64;
        let span = Span {
            target: self.target.into(),
            stage: name.into(),
            probe: None,
            start,
            end: later(start, seconds * 1e3),
            started,
            ..Span::default()
        };
        for index in 0..started {
            let due = later(start, index as f64 * 1e3 / rate);
            let mut record = Record {
                stage: name.into(),
                target: self.target.into(),
                model: Some("base".into()),
                dataset: "synthetic".into(),
                index,
                turn: 1,
                due,
                sent: Some(due),
                input_tokens: Some(100),
                output_tokens: Some(16),
                gaps: vec![10_000; 15],
                ..Record::default()
            };
            answer_after(&mut record, 50.0);
            change(&mut record);
            self.records.push(record);
        }
        self.recording.spans.push(span);
        self
    }

    fn case(&self) -> Case<'_> {
        Case { plan: &self.plan, recording: &self.recording, evidence: self }
    }

    fn judged(&self) -> ScenarioResult {
        judge(self.case(), Baseline::Missing { reason: "no `--baseline` was given", allowed: false }).unwrap()
    }

    fn against(&self, baseline: &Self) -> ScenarioResult {
        judge(self.case(), Baseline::Found(Results::Run(baseline.case()))).unwrap()
    }

    fn verdicts(&self) -> Vec<Verdict> {
        self.judged().assertions.iter().map(|assertion| assertion.verdict).collect()
    }

    fn first(&self) -> AssertionResult {
        self.judged().assertions.remove(0)
    }
}

fn later(moment: Moment, ms: f64) -> Moment {
    moment + Duration::from_micros((ms * 1e3).round() as u64)
}

fn answer_after(record: &mut Record, ttft_ms: f64) {
    let first = later(record.due, ttft_ms);
    record.done = later(first, record.gaps.iter().map(|&gap| f64::from(gap)).sum::<f64>() / 1e3);
    (record.first_token, record.first_answer, record.last_token) = (Some(first), Some(first), Some(record.done));
}

fn fail(record: &mut Record, kind: ErrorKind) {
    record.error = Some(Failure::new(kind, format!("request req-{} went wrong", record.index)));
    (record.first_token, record.first_answer, record.last_token, record.output_tokens) = (None, None, None, None);
    record.gaps.clear();
}

fn unstreamed(record: &mut Record) {
    (record.first_token, record.first_answer, record.gaps) = (None, None, Vec::new());
}

fn healthy(_: &mut Record) {}

fn one_in_fifty_fails(record: &mut Record) {
    if record.index % 50 == 7 {
        fail(record, ErrorKind::Http5xx);
    }
}

/// A server that serves this many requests at once and queues the rest. With 8 slots it can serve 40 a second.
fn queueing(slots: usize) -> impl FnMut(&mut Record) {
    let mut free = vec![Moment::default(); slots];
    move |record| {
        let slot = free.iter_mut().min().unwrap();
        answer_after(record, (*slot - record.due).as_secs_f64() * 1e3 + 50.0);
        *slot = record.done;
    }
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in `{text}`");
}
