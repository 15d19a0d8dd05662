//! A plan for the terminal.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};

use itertools::Itertools;

use super::preview::{
    CasePreview, DatasetPreview, Figure, Preview, RulePreview, Shape, Spread, StagePreview, TargetPreview, Volume,
};
use crate::report::figure::{count, counted, number, seconds, share};
use crate::report::style::{BOLD, CAUTION, DIM, NOTE, paint, printable};
use crate::report::table::{Align, Cell, Table};

const INDENT: usize = 2;
const UNKNOWN: &str = "?";
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn text(preview: &Preview) -> String {
    preview.scenarios.iter().map(case).join("\n")
}

fn case(case: &CasePreview) -> String {
    let place = paint(DIM, format!("{}:{}", printable(&case.file), case.line));
    let heading = format!("{} {} {place}\n", paint(NOTE, "scenario"), paint(BOLD, printable(&case.name)));
    let mut blocks = vec![heading + &case.targets.iter().map(target).join(""), stages(case) + &legend(case)];
    blocks.extend(case.datasets.iter().map(|preview| dataset(preview, case.targets[0].tokenizer.is_some())));
    blocks.push(rules(case));
    blocks.push(
        case.warnings.iter().map(|text| format!("  {} {}\n", paint(CAUTION, "warning:"), printable(text))).collect(),
    );
    blocks.extend(case.targets.iter().map(first_request));
    blocks.iter().filter(|block| !block.is_empty()).join("\n")
}

fn labelled(label: &str, name: &str, facts: &str) -> String {
    format!("  {} {}: {}\n", paint(DIM, label), printable(name), printable(facts))
}

fn target(target: &TargetPreview) -> String {
    let place = match &target.url {
        Some(url) => format!("at {url}"),
        None if target.simulated => "on the simulator".to_owned(),
        None => "with no URL yet".to_owned(),
    };
    let weight: f64 = target.models.values().sum();
    let models = target.models.iter().map(|(name, part)| match target.models.len() {
        1 => format!(", model {name}"),
        _ => format!(", {} {name}", share(part / weight)),
    });
    let tokenizer = target.tokenizer.iter().map(|name| format!(", tokenizer {name}"));
    labelled("target", &target.name, &format!("{} {place}{}", target.backend, models.chain(tokenizer).join("")))
}

fn stages(case: &CasePreview) -> String {
    let has_turns = case.stages.iter().any(|stage| stage.volume.turns != stage.volume.requests);
    let counts = if has_turns { &["conversations", "turns"][..] } else { &["requests"] };
    let figures =
        ["duration"].iter().chain(counts).chain(&["tokens in", "tokens out"]).map(|name| (*name, Align::Right));
    let mut table = Table::new(
        [("stage", Align::Left)].into_iter().chain(figures).chain([("load", Align::Left), ("", Align::Left)]),
    );
    let loads = || case.stages.iter().flat_map(StagePreview::loads);
    let peaks = peaks(loads().filter_map(|stage| stage.shape.as_ref()));
    let several_datasets = !loads().map(|stage| &stage.dataset).all_equal();
    let mut rows = Vec::new();
    for stage in &case.stages {
        rows.push((stage.name.clone(), stage));
        rows.extend(stage.tenants.iter().map(|tenant| (format!("{}: {}", stage.name, tenant.name), tenant)));
    }
    for (label, stage) in rows {
        let mut load = stage.load.clone();
        load.extend(stage.warmup.then_some(", warm-up"));
        load.extend(stage.blocks.map(|blocks| format!(", in {}", counted(blocks, "block"))));
        load.extend(stage.until_decided.then_some(", until decided"));
        load.extend((several_datasets && stage.tenants.is_empty()).then(|| format!(", dataset {}", stage.dataset)));
        let sparkline =
            stage.shape.as_ref().map(|shape| sparkline(shape, peaks[&discriminant(shape)])).unwrap_or_default();
        let cells = [Cell::from(&label)].into_iter().chain(volume(&stage.volume, has_turns));
        table.row(cells.chain([Cell::styled(NOTE, sparkline), load.into()]));
    }
    if case.stages.len() > 1 {
        table.row([Cell::styled(BOLD, "total")].into_iter().chain(volume(&case.total, has_turns)));
    }
    table.render(INDENT)
}

fn volume(volume: &Volume, has_turns: bool) -> impl Iterator<Item = Cell> {
    let cell = |figure, text: Option<String>| match text {
        Some(text) if volume.estimated.contains(&figure) => Cell::from(format!("~{text}")),
        Some(text) => text.into(),
        None => UNKNOWN.into(),
    };
    let bound = volume.requests_at_most.map(|most| format!("<= {}", count(most)));
    let cells = [
        Some(cell(Figure::Duration, volume.duration_s.map(seconds))),
        Some(cell(Figure::Requests, volume.requests.map(count).or(bound))),
        has_turns.then(|| cell(Figure::Tokens, volume.turns.map(count))),
        Some(cell(Figure::Tokens, volume.input_tokens.map(count))),
        Some(cell(Figure::Tokens, volume.output_tokens.map(count))),
    ];
    cells.into_iter().flatten()
}

/// Stages with one kind of load share a scale. No load at all is a dot.
fn sparkline(shape: &Shape, peak: f64) -> String {
    let bar = |load: f64| BARS[((load / peak * BARS.len() as f64).round() as usize).clamp(1, BARS.len()) - 1];
    slices(shape).map(|load| if load > 0.0 { bar(load) } else { '·' }).collect()
}

/// The highest rate and the highest concurrency.
fn peaks<'a>(shapes: impl Iterator<Item = &'a Shape>) -> HashMap<Discriminant<Shape>, f64> {
    let each = shapes.map(|shape| (discriminant(shape), slices(shape).fold(0.0, f64::max)));
    each.into_grouping_map().max_by(|_, a, b| a.total_cmp(b))
}

fn slices(shape: &Shape) -> impl Iterator<Item = f64> {
    let (Shape::Rate(slices) | Shape::Concurrency(slices)) = shape;
    slices.iter().copied()
}

fn legend(case: &CasePreview) -> String {
    let total = &case.total;
    let notes = [
        (total.duration_s.is_none() || total.requests.is_none()).then(|| format!("{UNKNOWN} only the run can tell")),
        (!total.estimated.is_empty()).then(|| "~ an estimate".to_owned()),
        case.pause_s
            .filter(|_| case.stages.len() > 1)
            .map(|pause| format!("a pause of {} between stages", seconds(pause))),
        (case.targets.len() > 1).then(|| match case.interleave_s {
            Some(block) => format!("all of it is sent to each target, and they take turns every {}", seconds(block)),
            None => "all of it is sent to each target in turn".to_owned(),
        }),
        case.stages.iter().any(|it| it.until_decided).then(|| "a stage that is decided early sends less".to_owned()),
    ];
    let notes = notes.into_iter().flatten().join("; ");
    if notes.is_empty() { notes } else { format!("  {}\n", paint(DIM, notes)) }
}

fn dataset(dataset: &DatasetPreview, has_tokenizer: bool) -> String {
    let mut facts = vec![[Some(dataset.kind), dataset.path.as_deref()].into_iter().flatten().join(" ")];
    facts.extend(dataset.parts.iter().flatten().map(|(name, part)| format!("{} {name}", share(*part))));
    let mut drops = String::new();
    if let Some(rows) = &dataset.rows {
        facts.push(counted(rows.usable, "usable row"));
        let others =
            [(rows.dropped_rows(), "dropped"), (rows.skipped, "skipped"), (rows.unmeasured, "not measured yet")];
        facts.extend(
            others.iter().filter(|(rows, _)| *rows > 0).map(|(rows, label)| format!("{} {label}", count(*rows))),
        );
        drops.extend(rows.dropped.iter().map(|dropped| format!("    {} {dropped}\n", paint(CAUTION, "dropped"))));
        drops.extend(rows.incomplete.iter().map(|rows| format!("    {} {rows}\n", paint(CAUTION, "sent in part:"))));
    }
    if let Some(counts) = &dataset.sessions {
        facts.push(format!("{} in {}", counted(counts.requests, "request"), counted(counts.sessions, "session")));
        facts.extend((counts.subagents > 0).then(|| counted(counts.subagents, "subagent")));
    }
    let is_tokenized = ["sharegpt", "file", "sonnet"].contains(&dataset.kind);
    let is_estimated = dataset.kind == "recorded" || is_tokenized && !has_tokenizer;
    let figures = ["min", "median", "mean", "p90", "p99", "max"].map(|name| (name, Align::Right));
    let first_heading = if is_estimated { "estimated tokens" } else { "tokens" };
    let mut table = Table::new([(first_heading, Align::Left)].into_iter().chain(figures));
    for (name, spread) in [("in", dataset.input_tokens), ("out", dataset.output_tokens)] {
        let Some(Spread { min, median, mean, p90, p99, max, .. }) = spread else { continue };
        let figures = [min.into(), median.into(), mean, p90.into(), p99.into(), max.into()].map(number);
        table.row([name.to_owned()].into_iter().chain(figures));
    }
    let table = if dataset.input_tokens.is_some() { table.render(2 * INDENT) } else { String::new() };
    labelled("dataset", &dataset.name, &facts.join(", ")) + &drops + &table
}

fn rules(case: &CasePreview) -> String {
    let line = |keyword: &str, rule: &RulePreview| {
        let place = rule.stage.iter().chain(&rule.tenant).join(": ");
        let stage = if place.is_empty() { place } else { paint(DIM, format!("  in {}", printable(&place))) };
        format!("  {} {}{stage}\n", paint(DIM, keyword), printable(&rule.text))
    };
    let requirements = case.stages.iter().flat_map(|stage| &stage.requirements).map(|rule| line("require", rule));
    let assertions = case.assertions.iter().map(|rule| line("assert", rule));
    requirements.chain(assertions).chain(case.aborts.iter().map(|rule| line("abort if", rule))).collect()
}

fn first_request(target: &TargetPreview) -> String {
    let Some(request) = &target.first_request else { return String::new() };
    let headers = request.headers.iter().map(|(name, value)| format!("{name}: {value}"));
    let head =
        [format!("POST {}", request.url)].into_iter().chain(headers).map(|line| format!("    {}\n", printable(&line)));
    let body = request.text.lines().map(|line| format!("    {}\n", printable(line)));
    labelled("first request to", &target.name, "any salt is fresh in each run")
        + &head.chain(["\n".into()]).chain(body).join("")
}
