//! The figures that a result shows whatever was asserted: of each stage, probe and group, and of the whole.

use std::sync::Arc;

use itertools::Itertools;

use super::grouping::Grouping;
use super::result::{BlockResult, Gauge, Group, ProbeResult, Quantiles, SearchResult, StageResult, Timeline};
use super::timeline::Chart;
use crate::measure::{Block, Elapsed, Metrics, Probe, Scrape, Span, Tally};
use crate::plan::{Load, PortableMetric, RequestMetric, Search, SearchVariable, ServerStatistic, Stage, Statistic};
use crate::query::{Bracket, Case, Delivery, Listener, Request, ServerTrack};

/// Later turns than this are shown as one group.
const MOST_TURNS: u32 = 16;

const PERCENTILES: [f64; 25] = [
    0.0, 1.0, 5.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 75.0, 80.0, 85.0, 90.0, 92.5, 95.0, 96.0, 97.0, 98.0,
    99.0, 99.5, 99.8, 99.9, 99.99, 100.0,
];

#[derive(Default)]
pub struct Figures {
    pub metrics: Metrics,
    pub elapsed_s: f64,
    pub stages: Vec<StageResult>,
    pub targets: Vec<Group>,
    pub models: Vec<Group>,
    pub datasets: Vec<Group>,
    pub turns: Vec<Group>,
    pub timelines: Vec<Timeline>,
    pub distributions: Vec<Quantiles>,
}

pub struct Overview<'a> {
    case: Case<'a>,
    /// For each span. They are needed only until the first pass ends.
    tallies: Vec<Tally>,
    measured: Vec<bool>,
    /// For each target.
    targets_over_time: Vec<TargetSeries>,
    /// For each span, its place in `targets_over_time`.
    target_of_span: Vec<usize>,
    models: Grouping<Option<Arc<str>>>,
    datasets: Grouping<Arc<str>>,
    turns: Grouping<u32>,
    /// For each target, the time that the rates of its groups are over: all its measured stages, as in an assertion.
    elapsed: Vec<Elapsed>,
    figures: Figures,
}

struct TargetSeries {
    target: String,
    chart: Chart,
    /// In the order of `PortableMetric::gauges`.
    gauges: Vec<ServerTrack>,
}

impl<'a> Overview<'a> {
    pub fn new(case: Case<'a>) -> Self {
        Self::of_tenant(case, None)
    }

    /// It must be shown only that tenant's part of the run.
    pub fn of_tenant(case: Case<'a>, tenant: Option<&str>) -> Self {
        let list = case.recording.spans_of(tenant);
        let targets: Vec<&str> = list.iter().map(|span| span.target.as_str()).unique().collect();
        let series = |&target: &&str| TargetSeries {
            target: target.to_owned(),
            chart: Chart::new(list.iter().copied().filter(|span| span.target == target), case.plan),
            gauges: PortableMetric::gauges().filter_map(|gauge| ServerTrack::new(gauge.name, target).ok()).collect(),
        };
        Self {
            case,
            tallies: vec![Tally::default(); list.len()],
            measured: list.iter().map(|span| case.plan.stage(&span.stage).is_some_and(Stage::is_measured)).collect(),
            targets_over_time: targets.iter().map(series).collect(),
            target_of_span: list.iter().filter_map(|span| targets.iter().position(|it| *it == span.target)).collect(),
            models: Grouping::default(),
            datasets: Grouping::default(),
            turns: Grouping::default(),
            elapsed: Vec::new(),
            figures: Figures::default(),
        }
    }

    pub fn finish(self) -> Figures {
        let turn_name = |&turn: &u32| if turn > MOST_TURNS { format!("{turn}+") } else { turn.to_string() };
        let targets = self.targets_over_time.iter().map(|series| self.case.plan.if_several(&series.target));
        let targets = targets.zip(self.elapsed.iter().copied()).collect_vec();
        Figures {
            models: self.models.groups(&targets, |model| model.as_deref().unwrap_or("default").to_owned()),
            datasets: self.datasets.groups(&targets, |dataset| dataset.to_string()),
            turns: self.turns.groups(&targets, turn_name),
            timelines: self
                .targets_over_time
                .into_iter()
                .map(|series| series.chart.finish(series.target, &series.gauges))
                .collect(),
            ..self.figures
        }
    }

    fn sum(&self, delivery: &Delivery, spans: &[usize]) -> (Tally, Metrics) {
        let chosen = spans.iter().copied();
        let mut tally = Tally::default();
        chosen.clone().for_each(|span| tally.merge(&self.tallies[span]));
        let target = chosen.clone().map(|span| &delivery.span(span).target).all_equal_value();
        let deployment = target.map(|target| self.case.plan.deployment(target)).unwrap_or_default();
        let metrics = tally.metrics(delivery.elapsed(chosen)).on(deployment);
        (tally, metrics)
    }

    /// `own` are the stage's spans on one target: one, or one for each probe.
    fn stage(&self, delivery: &Delivery, own: &[usize]) -> StageResult {
        let (first, last) = (delivery.span(own[0]), delivery.span(own[own.len() - 1]));
        let planned = self.case.plan.stage(&first.stage);
        let periods: Vec<_> = own.iter().flat_map(|&span| delivery.scrape_ranges(span)).collect();
        let gauge = |(metric, track): (&PortableMetric, &ServerTrack)| {
            let read =
                |statistic| track.read(ServerStatistic::Gauge(statistic), &periods, &[], &delivery.stalls).ok()?.value;
            Some((metric.name.to_owned(), Gauge { mean: read(Statistic::Mean)?, max: read(Statistic::Max)? }))
        };
        let mut result = StageResult {
            name: first.stage.clone(),
            target: first.target.clone(),
            warmup: planned.is_some_and(|stage| stage.warmup),
            start_s: first.start.ms() / 1e3,
            end_s: last.end.ms() / 1e3,
            metrics: self.sum(delivery, own).1,
            server: PortableMetric::gauges()
                .zip(&self.targets_over_time[self.target_of_span[own[0]]].gauges)
                .filter_map(gauge)
                .collect(),
            capacity: None,
            search: None,
            blocks: first.blocks.iter().filter(|_| first.blocks.len() > 1).map(block_result).collect(),
            decided_at: first.decided_at,
        };
        if let Some(Load::Search(plan)) = planned.map(|stage| &stage.load) {
            let probes = own.iter().map(|&span| (delivery.span(span), self.sum(delivery, &[span]).1));
            let bracket = Bracket::new(self.case.recording, &result.target, &result.name);
            (result.capacity, result.search) =
                (bracket.good.map(Probe::least_load), Some(search_result(plan, &bracket, probes)));
        }
        result
    }
}

impl Listener for Overview<'_> {
    fn first_pass(&mut self, Request { record, .. }: &Request, span: usize, delivery: &Delivery) {
        self.tallies[span].observe(record, delivery.span(span).block_end(record.index));
        self.targets_over_time[self.target_of_span[span]].chart.count(record);
        if self.measured[span] {
            self.models.add(&record.model);
            self.datasets.add(&record.dataset);
            self.turns.add(&record.turn.min(MOST_TURNS + 1));
        }
    }

    fn scraped(&mut self, scrape: &Scrape) {
        self.targets_over_time.iter_mut().flat_map(|series| &mut series.gauges).for_each(|track| track.observe(scrape));
    }

    fn end_first_pass(&mut self, delivery: &Delivery) -> bool {
        let all = 0..delivery.spans.len();
        let stages = all.clone().chunk_by(|&span| (&delivery.span(span).target, &delivery.span(span).stage));
        let measured = all.clone().filter(|&span| self.measured[span]).collect_vec();
        let set_aside_s = self.case.recording.set_aside_s.unwrap_or(0.0);
        let mut figures = Figures {
            metrics: self.sum(delivery, &measured).1,
            elapsed_s: all.map(|span| delivery.spans[span].busy_until).max().unwrap_or_default().ms() / 1e3
                - set_aside_s,
            stages: stages.into_iter().map(|(_, own)| self.stage(delivery, &own.collect_vec())).collect(),
            ..Figures::default()
        };
        let mut elapsed = Vec::new();
        for TargetSeries { target, .. } in &self.targets_over_time {
            let own = measured.iter().copied().filter(|&span| delivery.span(span).target == *target).collect_vec();
            let (tally, metrics) = self.sum(delivery, &own);
            elapsed.push(delivery.elapsed(own));
            figures.distributions.extend(quantiles(target, &tally));
            figures.targets.extend((self.case.plan.targets.len() > 1).then(|| Group {
                name: target.clone(),
                target: None,
                metrics,
            }));
        }
        (self.figures, self.elapsed) = (figures, elapsed);
        self.tallies = Vec::new();
        true
    }

    fn second_pass(&mut self, Request { record, .. }: &Request, span: usize, delivery: &Delivery) {
        self.targets_over_time[self.target_of_span[span]].chart.measure(record);
        if self.measured[span] {
            let (target, end) = (self.target_of_span[span], delivery.span(span).block_end(record.index));
            self.models.observe(&record.model, target, record, end);
            self.datasets.observe(&record.dataset, target, record, end);
            self.turns.observe(&record.turn.min(MOST_TURNS + 1), target, record, end);
        }
    }
}

fn block_result(block: &Block) -> BlockResult {
    BlockResult { start_s: block.start.ms() / 1e3, end_s: block.end.ms() / 1e3 }
}

/// `spans` are those of the probes, in order.
fn search_result<'a>(
    search: &Search,
    bracket: &Bracket,
    spans: impl Iterator<Item = (&'a Span, Metrics)>,
) -> SearchResult {
    let probe_result = |(&probe, (span, metrics)): (&&Probe, (&Span, Metrics))| ProbeResult {
        probe: probe.clone(),
        start_s: span.start.ms() / 1e3,
        end_s: span.end.ms() / 1e3,
        metrics,
    };
    SearchResult {
        variable: if search.variable == SearchVariable::Concurrency { "concurrency" } else { "rate" }.to_owned(),
        lowest_bad: bracket.bad.map(Probe::most_load),
        lower_bound: bracket.good.is_some() && bracket.bad.is_none() && bracket.undecided().next().is_none(),
        probes: bracket.probes.iter().zip(spans).map(probe_result).collect(),
    }
}

fn quantiles(of: &str, tally: &Tally) -> impl Iterator<Item = Quantiles> {
    [RequestMetric::Ttft, RequestMetric::Tpot, RequestMetric::Latency].into_iter().filter_map(move |metric| {
        let point = |percent: f64| Some((percent, tally.distribution(metric)?.percentile(percent)?));
        let points = PERCENTILES.into_iter().map(point).collect::<Option<_>>()?;
        Some(Quantiles { of: of.to_owned(), metric: metric.name().to_owned(), points })
    })
}
