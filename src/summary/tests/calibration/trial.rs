//! Turns a model's replies into a recorded run, and judges that as `judge` would.

use rand_distr::{Distribution, StandardNormal};

use super::super::{Run, later, plan};
use super::server::{Reply, Request, Server};
use crate::measure::{Block, Moment, Record, Recording, Span};
use crate::plan::{Key, Measure, Scenario};
use crate::query::{Answer, Estimate, Query, Scope, read_run};
use crate::verdict::{Finding, Queries, Verdict, place};

pub const REQUESTS: usize = 3000;
/// These bring the server to its steady state, and are not recorded.
const WARM_UP: usize = 1000;
/// True figures are those of this many runs together.
const RUNS_FOR_TRUTH: usize = 400;

pub type Served = (Request, Reply);

/// A server under a steady load.
#[derive(Clone, Copy)]
pub struct Testbed {
    server: Server,
    rate: f64,
}

impl Testbed {
    pub fn new(server: Server, share_of_capacity: f64) -> Self {
        Self { server, rate: server.capacity() * share_of_capacity }
    }

    /// The same `seed` gives the same requests, and `run` tells one run of them from another.
    pub fn serve(&self, seed: Key, run: Key, slowdown: f64, count: usize) -> Vec<Served> {
        self.serve_from_idle(seed, run, slowdown, WARM_UP + count).split_off(WARM_UP)
    }

    pub fn serve_from_idle(&self, seed: Key, run: Key, slowdown: f64, count: usize) -> Vec<Served> {
        let requests = self.server.requests(seed, self.rate, count);
        requests.iter().copied().zip(self.server.serve(&requests, run, slowdown)).collect()
    }

    pub fn truth(&self, slowdown: f64) -> Truth {
        let key = Key::new(0).named("truth");
        Truth::of(self.serve(key, key.named("run"), slowdown, RUNS_FOR_TRUTH * REQUESTS).into_iter())
    }
}

/// Of TTFT, in milliseconds.
#[derive(Clone, Copy)]
pub struct Truth {
    pub p95: f64,
    pub mean: f64,
}

impl Truth {
    pub fn of(served: impl Iterator<Item = Served>) -> Self {
        let mut ttfts: Vec<f64> = served.map(|(request, reply)| reply.first_ms - request.due_ms).collect();
        let (mean, rank) = (ttfts.iter().sum::<f64>() / ttfts.len() as f64, ttfts.len() * 95 / 100);
        Self { p95: *ttfts.select_nth_unstable_by(rank, f64::total_cmp).1, mean }
    }
}

/// The slowdown of one run on a machine whose speed has a standard deviation of 2%.
pub fn drifted(run: Key) -> f64 {
    (0.02 * Distribution::<f64>::sample(&StandardNormal, &mut run.named("drift").generator())).exp()
}

/// A scenario at 95% confidence, with a stage of `REQUESTS` and all else at its default.
pub struct Gate(Scenario);

/// The figures of one run.
pub type Figures = Vec<(Scope, Measure, Estimate)>;

impl Gate {
    pub fn new(lines: &str) -> Self {
        Self::with_stage_keys("", lines)
    }

    pub fn with_stage_keys(keys: &str, lines: &str) -> Self {
        Self(plan(&format!("confidence = 95%\n stage main {{ rate = 10; requests = {REQUESTS}\n{keys} }}\n{lines}")))
    }

    pub fn empty_run(&self) -> Run {
        let plan = self.0.clone();
        Run { plan, recording: Recording::default(), records: Vec::new(), scrapes: Vec::new(), target: "a" }
    }

    /// Those that it asserts, of one unbroken load.
    pub fn figures_of(&self, served: &[Served]) -> Figures {
        let mut run = self.empty_run();
        add_block(&mut run, "a", served);
        run.recording.spans[0].blocks.clear();
        self.figures(&run)
    }

    pub fn figures(&self, run: &Run) -> Figures {
        let queries = Queries::of(&place(&self.0)).of_run;
        let (_, answers) = read_run(run.case(), &queries, Vec::new()).unwrap();
        let figure = |(query, answer): (Query, Answer)| match answer {
            Answer::Whole(Ok(estimate)) => (query.scope, query.measure.clone(), estimate),
            _ => panic!("{query:?} has no figure"),
        };
        queries.into_iter().zip(answers).map(figure).collect()
    }

    /// The findings of `judge`, without the time that it spends on figures for reports.
    pub fn findings(&self, now: &Figures, baseline: &Figures) -> Vec<Finding> {
        let rules = place(&self.0);
        let queries = Queries::of(&rules);
        let answers = [(&queries.of_run, now), (&queries.of_baseline, baseline)].map(|(queries, figures)| {
            let answer = |query: &Query| {
                let found = figures.iter().find(|it| it.0.target == query.scope.target && it.1 == *query.measure);
                Answer::Whole(Ok(found.expect("the figure was read").2.clone()))
            };
            queries.iter().map(answer).collect()
        });
        queries.findings(&self.0, &rules, answers)
    }

    /// That of the whole scenario.
    pub fn verdict(&self, now: &Figures, baseline: &Figures) -> Verdict {
        self.findings(now, baseline).iter().map(|finding| finding.verdict).max().expect("it has an assertion")
    }
}

/// The figures of a history whose reference holds these runs.
pub fn reference(runs: &[Figures]) -> Figures {
    let figure = |(index, (scope, measure, _)): (usize, &(Scope, Measure, Estimate))| {
        let summaries: Vec<_> = runs.iter().map(|run| run[index].2.summary().unwrap()).collect();
        (scope.clone(), measure.clone(), Estimate::of_reference(measure, &summaries).unwrap())
    };
    runs[0].iter().enumerate().map(figure).collect()
}

/// Adds an unbroken load on a target, after all that the run has.
pub fn add_block(run: &mut Run, target: &str, served: &[Served]) {
    let start = run.records.iter().map(|record| record.done).max().unwrap_or_default();
    let at = |ms: f64| later(start, ms - served[0].0.due_ms);
    if run.recording.spans.iter().all(|span| span.target != target) {
        run.recording.spans.push(Span { target: target.into(), stage: "main".into(), start, ..Span::default() });
    }
    let span = run.recording.spans.iter_mut().find(|span| span.target == target).unwrap();
    let block =
        Block { start, end: at(served[served.len() - 1].0.due_ms), first: span.started, started: served.len() as u64 };
    span.blocks.push(block);
    (span.end, span.started) = (block.end, block.first + block.started);
    let template = Record { stage: "main".into(), target: target.into(), turn: 1, ..Record::default() };
    run.records.extend((block.first..).zip(served).map(|(index, (request, reply))| {
        record(Record { index, ..template.clone() }, request, [request.due_ms, reply.first_ms, reply.last_ms].map(at))
    }));
}

fn record(template: Record, request: &Request, [due, first, last]: [Moment; 3]) -> Record {
    let gaps = request.reply_tokens - 1;
    Record {
        due,
        sent: Some(due),
        first_token: Some(first),
        first_answer: Some(first),
        last_token: Some(last),
        done: last,
        input_tokens: Some(request.prompt_tokens),
        output_tokens: Some(request.reply_tokens),
        gaps: vec![((last - first) / gaps).as_micros() as u32; gaps as usize],
        ..template
    }
}
