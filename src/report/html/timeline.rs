//! A scenario's charts over time, on one axis with its stages marked. Targets follow each other along it, unless
//! they were interleaved: each then has charts of its own. So has each tenant.

use itertools::Itertools;
use serde::Serialize;

use super::axis::Axis;
use super::chart::{Chart, ChartSpec, Figure, Limit, Position, Series};
use super::limits;
use crate::plan::{Load, Scenario, Unit};
use crate::report::{figure, wording};
use crate::summary::{Bin, ScenarioResult, StageResult, TenantResult, Timeline};

/// Servers are scraped each second and a slow stage leaves bins empty, so a line continues over a gap of this length.
const WIDEST_GAP_S: f64 = 2.5;

#[derive(Serialize)]
pub struct OverTime {
    target: Option<String>,
    tenant: Option<String>,
    bands: Vec<Band>,
    figure: Figure,
}

/// A stage or a probe, in percent of the axis.
#[derive(Serialize)]
struct Band {
    name: String,
    from: f64,
    width: f64,
}

struct Sample<'a> {
    /// The middle of the bin.
    at_s: f64,
    timeline: &'a Timeline,
    bin: &'a Bin,
}

struct TimeCharts<'a> {
    result: &'a ScenarioResult,
    tenant: Option<&'a str>,
    stages: &'a [StageResult],
    plan: Option<&'a Scenario>,
    samples: Vec<Sample<'a>>,
    positions: Vec<Position>,
    x: Axis,
}

pub fn over_time(result: &ScenarioResult, plan: Option<&Scenario>) -> Vec<OverTime> {
    let targets = match result.interleave_s {
        Some(_) => result.timelines.iter().map(|timeline| Some(&timeline.target)).collect(),
        None => vec![None],
    };
    let of_targets = targets.into_iter().map(|target| (target, None));
    let of_tenants = result.tenants.iter().map(|tenant| (None, Some(tenant)));
    let parts = of_targets.chain(of_tenants);
    parts.filter_map(|(target, tenant)| charts(&TimeCharts::new(result, plan, target, tenant), target)).collect()
}

fn charts(maker: &TimeCharts, target: Option<&String>) -> Option<OverTime> {
    let ttft = maker.percentiles("Time to first token", "ttft", |bin| bin.ttft_ms);
    let tpot = maker.percentiles("Time per output token", "tpot", |bin| bin.tpot_ms);
    // Beside those two, latency adds little unless something is asserted of it.
    let shows_latency = ttft.is_none() || !maker.limits("latency").is_empty();
    let latency = maker.percentiles("Latency", "latency", |bin| bin.latency_ms).filter(|_| shows_latency);
    let charts = [maker.rate(), maker.in_flight(), ttft, tpot, latency, maker.errors()];
    let of_server = maker.tenant.is_none().then(|| [maker.queue(), maker.cache()]);
    let charts = charts.into_iter().chain(of_server.into_iter().flatten()).flatten();
    let figure = Figure::new("", &maker.x, &maker.positions, charts.collect())?;
    let stages = maker.stages.iter().filter(|stage| target.is_none_or(|target| *target == stage.target));
    Some(OverTime {
        target: target.cloned(),
        tenant: maker.tenant.map(String::from),
        bands: stages.flat_map(|stage| maker.bands(stage)).collect(),
        figure,
    })
}

impl<'a> TimeCharts<'a> {
    fn new(
        result: &'a ScenarioResult,
        plan: Option<&'a Scenario>,
        target: Option<&String>,
        tenant: Option<&'a TenantResult>,
    ) -> Self {
        let (stages, timelines) = tenant.map_or((&result.stages, &result.timelines), |it| (&it.stages, &it.timelines));
        let (mut samples, mut positions) = (Vec::new(), Vec::new());
        for timeline in timelines.iter().filter(|it| target.is_none_or(|target| *target == it.target)) {
            for (index, bin) in timeline.bins.iter().enumerate() {
                let start = timeline.start_s + index as f64 * timeline.bin_s;
                let at_s = start + timeline.bin_s / 2.0;
                samples.push(Sample { at_s, timeline, bin });
                positions.push(Position { x: at_s, heading: figure::seconds(start), starts_line: index == 0 });
            }
        }
        let all = result.timelines.iter().chain(result.tenants.iter().flat_map(|tenant| &tenant.timelines));
        let end = all.map(|it| it.start_s + it.bins.len() as f64 * it.bin_s).fold(0.0, f64::max);
        Self { result, tenant: tenant.map(|it| it.name.as_str()), stages, plan, samples, positions, x: Axis::time(end) }
    }

    fn limits(&self, metric: &str) -> Vec<Limit> {
        limits::over_time(self.stages, self.tenant, self.plan, metric)
    }

    fn bands(&self, stage: &StageResult) -> Vec<Band> {
        let band = |name, start, end| {
            let from = self.x.percent(start);
            Band { name, from, width: ((self.x.percent(end) - from) * 100.0).round() / 100.0 }
        };
        let Some(search) = &stage.search else {
            return vec![band(wording::stage_name(self.result, stage), stage.start_s, stage.end_s)];
        };
        let probes = search.probes.iter();
        probes
            .map(|probe| band(wording::load(&search.variable, probe.probe.load), probe.start_s, probe.end_s))
            .collect()
    }

    fn rate(&self) -> Option<Chart> {
        let has_conversations =
            self.plan.is_some_and(|plan| plan.datasets.iter().any(|dataset| dataset.may_have_turns()));
        let planned = if has_conversations { "planned conversations" } else { "planned" };
        let series = vec![
            self.series("offered", "grey faint", |sample| sample.per_second(sample.bin.due)),
            self.series("achieved", "blue", |sample| sample.per_second(sample.bin.succeeded)),
            self.series(planned, "ink dashed", |sample| self.planned(sample, "rate")),
        ];
        self.chart("Requests a second", Unit::PerSecond, series, Vec::new())
    }

    fn in_flight(&self) -> Option<Chart> {
        let series = vec![
            self.series("in flight", "blue filled", |sample| Some(sample.bin.in_flight)),
            self.series("planned", "ink dashed", |sample| self.planned(sample, "concurrency")),
        ];
        self.chart("Requests in flight", Unit::Number, series, Vec::new())
    }

    fn percentiles(&self, title: &str, metric: &str, read: fn(&Bin) -> Option<[f64; 3]>) -> Option<Chart> {
        let looks = [("p50", "teal"), ("p95", "blue"), ("p99", "violet")].into_iter().enumerate();
        let series =
            looks.map(|(index, (name, look))| self.series(name, look, |sample| Some(read(sample.bin)?[index])));
        self.chart(title, Unit::Ms, series.collect_vec(), self.limits(metric))
    }

    fn errors(&self) -> Option<Chart> {
        let series = vec![self.series("failed", "red filled", |sample| sample.per_second(sample.bin.failed))];
        let any_failed = self.samples.iter().any(|sample| sample.bin.failed > 0);
        self.chart("Errors a second", Unit::PerSecond, series, Vec::new()).filter(|_| any_failed)
    }

    fn queue(&self) -> Option<Chart> {
        let series = vec![
            self.series("queued", "amber filled", |sample| sample.bin.queue),
            self.series("running", "teal", |sample| sample.bin.running),
        ];
        self.chart("Server queue", Unit::Number, series, Vec::new())
    }

    fn cache(&self) -> Option<Chart> {
        let series = vec![self.series("used", "violet filled", |sample| sample.bin.kv_cache)];
        self.chart("Server KV cache", Unit::Share, series, Vec::new())
    }

    /// What the plan asked for at that time, if the load was then set by `key`.
    fn planned(&self, sample: &Sample, key: &str) -> Option<f64> {
        let holds_it = |stage: &&StageResult| {
            stage.target == sample.timeline.target && (stage.start_s..stage.end_s).contains(&sample.at_s)
        };
        let stage = self.stages.iter().find(holds_it)?;
        if let Some(search) = stage.search.as_ref().filter(|search| search.variable == key) {
            let probe = search.probes.iter().find(|probe| (probe.start_s..probe.end_s).contains(&sample.at_s))?;
            return Some(probe.probe.load);
        }
        match (&self.plan?.stage(&stage.name)?.load_of(self.tenant)?.load, key) {
            (Load::Rate { curve, .. }, "rate") | (Load::Concurrency { curve }, "concurrency") => {
                Some(stage.time_at(sample.at_s).map_or(0.0, |seconds| curve.at(seconds)))
            }
            _ => None,
        }
    }

    fn series(&self, name: &str, look: &'static str, read: impl Fn(&Sample) -> Option<f64>) -> Series {
        Series { name: name.to_owned(), look, values: self.samples.iter().map(read).collect() }
    }

    fn chart(&self, title: &str, unit: Unit, series: Vec<Series>, limits: Vec<Limit>) -> Option<Chart> {
        ChartSpec {
            title,
            x: &self.x,
            positions: &self.positions,
            unit,
            series,
            limits,
            widest_gap: WIDEST_GAP_S,
            dotted: false,
        }
        .draw()
    }
}

impl Sample<'_> {
    fn per_second(&self, requests: u64) -> Option<f64> {
        (self.timeline.bin_s > 0.0).then(|| requests as f64 / self.timeline.bin_s)
    }
}
