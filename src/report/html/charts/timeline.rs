//! A scenario's charts over time, on one axis with its stages marked. Each target has charts of its own, and so has
//! each tenant. The baseline is drawn as it was at the same time into its run.

use itertools::Itertools;
use serde::Serialize;

use super::axis::Axis;
use super::chart::{Chart, ChartSpec, Figure, Limit, Position, Series};
use super::limits::{self, Bound, statistic_name};
use crate::plan::{Load, Measure, RequestMetric, Scenario, Statistic, Unit};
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
    /// The middle of the bin, in seconds since the scenario began.
    at_s: f64,
    timeline: &'a Timeline,
    bin: &'a Bin,
}

struct TimeCharts<'a> {
    tenant: Option<&'a str>,
    stages: Vec<&'a StageResult>,
    plan: Option<&'a Scenario>,
    bounds: Vec<Bound<'a>>,
    /// Where the axis begins, in seconds since the scenario began.
    origin_s: f64,
    samples: Vec<Sample<'a>>,
    /// For each of those, the baseline's at the same time.
    baseline: Vec<Option<Sample<'a>>>,
    positions: Vec<Position>,
    x: Axis,
}

pub fn over_time(result: &ScenarioResult, plan: Option<&Scenario>) -> Vec<OverTime> {
    let tenants = [None].into_iter().chain(result.tenants.iter().map(Some));
    let parts = itertools::iproduct!(&result.timelines, tenants);
    let drawn = parts.filter_map(|(whole, tenant)| {
        let target = (!result.targets.is_empty()).then(|| whole.target.clone());
        charts(&TimeCharts::new(result, plan, whole, tenant)?, target)
    });
    drawn.collect()
}

fn charts(maker: &TimeCharts, target: Option<String>) -> Option<OverTime> {
    let ttft = maker.timing("Time to first token", RequestMetric::Ttft);
    let tpot = maker.timing("Time per output token", RequestMetric::Tpot);
    // Beside those two, latency adds little unless something is asserted of it.
    let shows_latency = ttft.is_none() || !maker.bounds_on(RequestMetric::Latency).is_empty();
    let latency = maker.timing("Latency", RequestMetric::Latency).filter(|_| shows_latency);
    let charts = [maker.rate(), maker.in_flight(), ttft, tpot, latency, maker.errors()];
    let of_server = maker.tenant.is_none().then(|| [maker.queue(), maker.cache()]);
    let charts = charts.into_iter().chain(of_server.into_iter().flatten()).flatten();
    Some(OverTime {
        target,
        tenant: maker.tenant.map(String::from),
        figure: Figure::new("", &maker.x, &maker.positions, charts.collect())?,
        bands: maker.stages.iter().flat_map(|stage| maker.bands(stage)).collect(),
    })
}

impl<'a> TimeCharts<'a> {
    /// `whole` is the timeline of all the target's requests. `None` if the tenant sent it none.
    fn new(
        result: &'a ScenarioResult,
        plan: Option<&'a Scenario>,
        whole: &'a Timeline,
        tenant: Option<&'a TenantResult>,
    ) -> Option<Self> {
        let (stages, timelines) = tenant.map_or((&result.stages, &result.timelines), |it| (&it.stages, &it.timelines));
        let timeline = timelines.iter().find(|timeline| timeline.target == whole.target)?;
        let samples = (0..timeline.bins.len()).filter_map(|index| Sample::new(timeline, index)).collect_vec();
        let origin_s = whole.start_s;
        let position = |sample: &Sample| {
            let x = sample.at_s - origin_s;
            Position { x, heading: figure::seconds((x - timeline.bin_s / 2.0).max(0.0)), starts_line: false }
        };
        let earlier = result.baseline.iter().flat_map(|baseline| &baseline.timelines).filter(|_| tenant.is_none());
        let earlier = { earlier }.find(|earlier| result.targets.is_empty() || earlier.target == whole.target);
        let in_baseline = |sample: &Sample| Sample::new(earlier?, ((sample.at_s - origin_s) / earlier?.bin_s) as usize);
        let tenant = tenant.map(|tenant| tenant.name.as_str());
        Some(Self {
            tenant,
            stages: stages.iter().filter(|stage| stage.target == whole.target).collect(),
            plan,
            bounds: limits::of_plan(plan, tenant),
            origin_s,
            baseline: samples.iter().map(in_baseline).collect(),
            positions: samples.iter().map(position).collect(),
            samples,
            x: Axis::time(whole.bins.len() as f64 * whole.bin_s),
        })
    }

    fn bounds_on(&self, metric: RequestMetric) -> Vec<&Bound<'a>> {
        let on_metric = self.bounds.iter().filter(|bound| bound.metric == metric);
        limits::with_stages(on_metric, &self.stages).into_iter().map(|(bound, _)| bound).collect()
    }

    fn bands(&self, stage: &StageResult) -> Vec<Band> {
        let band = |name, start: f64, end: f64| {
            let from = self.x.percent(start - self.origin_s);
            Band { name, from, width: ((self.x.percent(end - self.origin_s) - from) * 100.0).round() / 100.0 }
        };
        let Some(search) = &stage.search else {
            return vec![band(stage.name.clone(), stage.start_s, stage.end_s)];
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
            self.of_baseline("baseline", |sample| sample.per_second(sample.bin.succeeded)),
            self.series(planned, "ink dashed", |sample| self.planned(sample, "rate")),
        ];
        self.chart("Requests a second", Unit::PerSecond, series, Vec::new())
    }

    fn in_flight(&self) -> Option<Chart> {
        let series = vec![
            self.series("in flight", "blue filled", |sample| Some(sample.bin.in_flight)),
            self.of_baseline("baseline", |sample| Some(sample.bin.in_flight)),
            self.series("planned", "ink dashed", |sample| self.planned(sample, "concurrency")),
        ];
        self.chart("Requests in flight", Unit::Number, series, Vec::new())
    }

    fn timing(&self, title: &str, metric: RequestMetric) -> Option<Chart> {
        let bounds = self.bounds_on(metric);
        let has_values = |statistic| self.samples.iter().any(|sample| sample.timing(metric, statistic).is_some());
        let shown = limits::statistics(&bounds).into_iter().filter(|it| has_values(it.0)).collect_vec();
        let own = |&(statistic, look)| self.series(&statistic_name(statistic), look, |it| it.timing(metric, statistic));
        let mut series = shown.iter().map(own).collect_vec();
        let compared = self.compared_statistic(metric);
        let name = format!("baseline {}", statistic_name(compared));
        series.extend((!series.is_empty()).then(|| self.of_baseline(&name, |it| it.timing(metric, compared))));
        self.chart(title, Unit::Ms, series, limits::over_time(&bounds, &shown, &self.stages, self.origin_s))
    }

    /// The first of the usual statistics that an assertion takes from the baseline, or else p95.
    fn compared_statistic(&self, metric: RequestMetric) -> Statistic {
        let operands = self.plan.iter().flat_map(|plan| &plan.assertions).flat_map(|rule| rule.condition.operands());
        let mut compared = operands.filter(|operand| operand.selector.baseline).map(|operand| &operand.measure);
        let usual = |measure: &Measure| {
            limits::USUAL.map(|it| it.0).into_iter().find(|usual| *measure == Measure::Statistic(metric, *usual))
        };
        compared.find_map(usual).unwrap_or(Statistic::Percentile(95.0))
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
            self.of_baseline("baseline queued", |sample| sample.bin.queue),
        ];
        self.chart("Server queue", Unit::Number, series, Vec::new())
    }

    fn cache(&self) -> Option<Chart> {
        let series = vec![
            self.series("used", "violet filled", |sample| sample.bin.kv_cache),
            self.of_baseline("baseline", |sample| sample.bin.kv_cache),
        ];
        self.chart("Server KV cache", Unit::Share, series, Vec::new())
    }

    /// What the plan asked for at that time, if the load was then set by `key`.
    fn planned(&self, sample: &Sample, key: &str) -> Option<f64> {
        let stage = self.stages.iter().find(|stage| (stage.start_s..stage.end_s).contains(&sample.at_s))?;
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

    fn of_baseline(&self, name: &str, read: impl Fn(&Sample) -> Option<f64>) -> Series {
        let values = self.baseline.iter().map(|sample| read(sample.as_ref()?)).collect();
        Series { name: name.to_owned(), look: "grey earlier", values }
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
            markers: &[],
        }
        .draw()
    }
}

impl<'a> Sample<'a> {
    fn new(timeline: &'a Timeline, index: usize) -> Option<Self> {
        let at_s = timeline.start_s + (index as f64 + 0.5) * timeline.bin_s;
        Some(Self { at_s, timeline, bin: timeline.bins.get(index)? })
    }

    fn timing(&self, metric: RequestMetric, statistic: Statistic) -> Option<f64> {
        let Some(usual) = limits::USUAL.iter().position(|(usual, _)| *usual == statistic) else {
            return self.bin.asserted_ms.get(&format!("{}.{}", metric.name(), statistic.name())).copied();
        };
        let percentiles = match metric {
            RequestMetric::Ttft => self.bin.ttft_ms,
            RequestMetric::Tpot => self.bin.tpot_ms,
            _ => self.bin.latency_ms,
        };
        Some(percentiles?[usual])
    }

    fn per_second(&self, requests: u64) -> Option<f64> {
        (self.timeline.bin_s > 0.0).then(|| requests as f64 / self.timeline.bin_s)
    }
}
