//! The other tools' figures, worked by hand from four requests.

use std::io;
use std::time::Duration;

use serde_json::Value;

use super::latency_profile::Profile;
use super::vllm::{Metric, Options, Summary};
use super::*;
use crate::measure::{Ending, ErrorKind, Evidence, Failure, Record, Recording, Scrape, Span};
use crate::plan::{Arrival, Curve, Load, Scenario, Simulator, Stage, Target};
use crate::query::Case;
use crate::report::tests::golden;
use crate::syntax::Quote;

struct Saved {
    plan: Scenario,
    recording: Recording,
    records: Vec<Record>,
}

impl Evidence for Saved {
    fn records(&self, visit: &mut dyn FnMut(&Record)) -> io::Result<()> {
        self.records.iter().for_each(visit);
        Ok(())
    }

    fn scrapes(&self, visit: &mut dyn FnMut(&Scrape)) -> io::Result<()> {
        for (at, waiting) in [(500.0, 99.0), (1500.0, 2.0), (2500.0, 4.0)] {
            let series = vec![("vllm:num_requests_waiting{engine=\"0\"}".to_owned(), waiting)];
            visit(&Scrape {
                scenario: "chat".into(),
                target: "sim".into(),
                at: at.into(),
                series,
                ..Scrape::default()
            });
        }
        Ok(())
    }
}

impl Saved {
    /// A warm-up for a second, then a stage of two seconds. Each request is sent 50 ms after it was due.
    fn new() -> Self {
        let failed = Some(Failure::new(ErrorKind::Timeout, "slow"));
        let records = vec![
            Record { stage: "warm".into(), ..reply("base", 100.0, 900.0, &[]) },
            reply("base", 1100.0, 100.0, &[100, 100]),
            reply("lora", 1200.0, 200.0, &[300, 500, 400, 400]),
            reply("base", 2000.0, 600.0, &[]),
            Record { error: failed, done: 3000.0.into(), ..reply("lora", 2100.0, 10.0, &[]) },
        ];
        let span = |stage: &str, start: f64, end: f64, started| Span {
            target: "sim".into(),
            stage: stage.into(),
            probe: None,
            start: start.into(),
            end: end.into(),
            started,
            ..Span::default()
        };
        let spans = vec![span("warm", 0.0, 1000.0, 1), span("main", 1000.0, 3000.0, 4)];
        Self { plan: plan(), recording: Recording { spans, ..Recording::default() }, records }
    }

    fn select(&self, target: Option<&str>, stage: Option<&str>) -> Result<Selection<'_>, String> {
        Selection::new(Case { plan: &self.plan, recording: &self.recording, evidence: self }, target, stage)
    }

    fn vllm(&self, options: &Options) -> Value {
        let selection = self.select(None, None).unwrap();
        serde_json::from_str(&Summary::compute(&selection, options).unwrap().json()).unwrap()
    }

    fn profile(&self, model: Option<&str>) -> Value {
        let selection = self.select(None, None).unwrap();
        serde_json::from_str(&Profile::compute(&selection).unwrap().json(model).unwrap()).unwrap()
    }
}

fn plan() -> Scenario {
    let quote = Quote { file: "chat.bench".into(), line: 1, lines: String::new(), start: 0, end: 0 };
    let stage = |name: &str, warmup| Stage {
        name: name.into(),
        quote: quote.clone(),
        load: Load::Rate { curve: Curve::constant(2.0), arrival: Arrival::Poisson },
        duration: Some(Duration::from_secs(2)),
        requests: None,
        max_in_flight: None,
        warmup,
        until_decided: false,
        tenant: None,
        abandon: None,
        dataset: 0,
    };
    Scenario {
        name: "chat".into(),
        case: Default::default(),
        tags: Vec::new(),
        seed: 0,
        requests: None,
        pause: None,
        interleave: None,
        confidence: None,
        drift: None,
        targets: vec![Target { simulator: Some(Simulator::default()), ..Target::new("sim", "openai") }],
        datasets: Vec::new(),
        stages: [stage("warm", true), stage("main", false)].into_iter().collect(),
        assertions: Vec::new(),
        aborts: Vec::new(),
        quote,
    }
}

/// It has ten prompt tokens and a token for each event, and its body ends 60 ms after the last.
fn reply(model: &str, sent: f64, ttft: f64, gaps_ms: &[u32]) -> Record {
    let last_token = sent + ttft + f64::from(gaps_ms.iter().sum::<u32>());
    Record {
        target: "sim".into(),
        stage: "main".into(),
        model: Some(model.into()),
        due: (sent - 50.0).into(),
        sent: Some(sent.into()),
        first_token: Some((sent + ttft).into()),
        last_token: Some(last_token.into()),
        done: (last_token + 60.0).into(),
        input_tokens: Some(10),
        output_tokens: Some(gaps_ms.len() as u32 + 1),
        gaps: gaps_ms.iter().map(|gap| gap * 1000).collect(),
        ..Record::default()
    }
}

#[track_caller]
fn assert_figures(json: &Value, expected: &[(&str, f64)]) {
    for (key, expected) in expected {
        let found = json[key].as_f64().unwrap_or_else(|| panic!("no `{key}` in {json:#}"));
        assert!((found - expected).abs() < 1e-9, "`{key}` is {found}, not {expected}");
    }
}

#[test]
fn vllm_counts_from_the_send_and_interpolates() {
    let expected = [
        ("num_prompts", 4.0),
        ("failed", 1.0),
        ("duration", 2.06),
        ("request_throughput", 3.0 / 2.06),
        ("total_token_throughput", 39.0 / 2.06),
        ("mean_ttft_ms", 300.0),
        ("p99_ttft_ms", 592.0),
        ("median_tpot_ms", 250.0),
        ("std_tpot_ms", 150.0),
        ("median_itl_ms", 350.0),
        ("mean_e2el_ms", 900.0),
        ("max_output_tokens_per_s", 5.0),
        ("max_concurrent_requests", 2.0),
    ];
    assert_figures(&Saved::new().vllm(&Options::default()), &expected);
}

#[test]
fn vllm_goodput_is_inclusive_and_lets_one_token_meet_any_tpot() {
    let goodput = vec![(Metric::Ttft, 600.0), (Metric::Tpot, 100.0)];
    let json = Saved::new().vllm(&Options { metrics: vec![Metric::Ttft], percentiles: vec![99.9], goodput });
    assert_figures(&json, &[("request_goodput", 2.0 / 2.06), ("p99.9_ttft_ms", 599.2)]);
    assert!(json.get("mean_itl_ms").is_none());
}

#[test]
fn the_profile_counts_to_the_end_of_the_body_and_saves_latency_per_output_token_as_tpot() {
    let json = Saved::new().profile(Some("base"));
    let expected = [
        ("num_prompts_attempted", 2.0),
        ("throughput_rps", 4.0 / 2.06),
        ("throughput", 4.0 / 2.06),
        ("avg_latency_ms", 510.0),
        ("max_per_token_latency_ms", 60.0),
        ("TimeoutError", 0.0),
    ];
    assert_figures(&json["metrics"], &expected);
    assert_figures(&json["summary_stats"]["stats"][0]["tpot"], &[("min", 120.0), ("max", 660.0)]);
    assert_figures(&json["metrics"]["server_metrics"]["vllm:num_requests_waiting"], &[("Mean", 3.0), ("Max", 4.0)]);
    assert_figures(&Saved::new().profile(None)["metrics"], &[("TimeoutError", 1.0), ("queries_per_second", 4.0 / 1.1)]);
}

#[test]
fn with_no_success_figures_are_null_and_not_zero() {
    let mut saved = Saved::new();
    saved.records.retain(|record| !record.succeeded());
    let (vllm, profile) = (saved.vllm(&Options::default()), saved.profile(None));
    for key in ["mean_ttft_ms", "p99_e2el_ms", "output_throughput", "max_output_tokens_per_s"] {
        assert_eq!(vllm.get(key), Some(&Value::Null), "{key}");
    }
    assert_eq!(profile["metrics"].get("avg_latency_ms"), Some(&Value::Null));
}

#[test]
fn a_label_cannot_replace_a_figure() {
    let saved = Saved::new();
    let mut selection = saved.select(None, None).unwrap();
    selection.labels.insert("simulated".into(), "no".into());
    let json: Value = serde_json::from_str(&Summary::compute(&selection, &Options::default()).unwrap().json()).unwrap();
    assert_eq!((&json["simulated"], &json["label_simulated"]), (&Value::Bool(true), &Value::from("no")));
}

#[test]
fn a_choice_that_is_unknown_or_missing_names_what_would_fit() {
    let mut saved = Saved::new();
    assert_eq!(saved.select(None, Some("peak")).err().unwrap(), "`chat` has no stage `peak`; it has `warm`, `main`");
    saved.plan.targets.push(Target::new("staging", "openai"));
    assert!(saved.select(None, None).err().unwrap().ends_with("choose one of `sim`, `staging` with `--target`"));
}

#[test]
fn each_format_matches_its_golden_file() {
    let mut saved = Saved::new();
    saved.recording.ending = Ending::Interrupted;
    saved.records[2].model = Some("lora\x1b[2J".into());
    let (selection, options) = (saved.select(None, None).unwrap(), Options::default());
    let (summary, profile) = (Summary::compute(&selection, &options).unwrap(), Profile::compute(&selection).unwrap());
    golden("vllm-json", &summary.json());
    golden("vllm-text", &summary.text());
    golden("latency-profile-json", &profile.json(None).unwrap());
    golden("latency-profile-text", &profile.text(None).unwrap());
}
