//! Makes runs from a known truth, and then hides or delays parts of them. No such run may pass an assertion that the
//! truth fails, nor fail one that the truth passes.

use std::ops::Range;

use itertools::Itertools;
use rand::RngExt;

use super::*;
use crate::measure::{ReadLag, StallLog};
use crate::plan::Key;

const SECONDS: f64 = 12.0;
const TOKENS: u32 = 6;
const SEEDS: u64 = 60;

/// A server with some slots and a queue, and the load on it. All times are in ms.
#[derive(Clone)]
struct World {
    key: Key,
    /// A closed loop of this many users, or else an open one at 20 a second.
    users: Option<usize>,
    slots: usize,
    prefill_ms: f64,
    gap_ms: f64,
}

/// One request, as the server saw it.
struct Served {
    due: f64,
    sent: f64,
    started: f64,
    tokens: Vec<f64>,
    failed: bool,
}

#[derive(Clone, Debug, Default)]
struct Damage {
    /// benchrun neither sends nor reads in this time.
    pause: Range<f64>,
    lost_records: Range<u64>,
    lost_scrapes: Range<f64>,
}

impl Damage {
    /// Each kind, alone or together with others.
    fn drawn(key: Key) -> Self {
        let mut random = key.generator();
        let mut period = |longest: f64| {
            let (start, length) = (random.random_range(0.0..SECONDS * 1e3), random.random_range(50.0..longest));
            if random.random_bool(0.5) { start.round()..(start + length).round() } else { 0.0..0.0 }
        };
        let (pause, lost_scrapes, records) = (period(2000.0), period(5000.0), period(1000.0));
        let lost_records =
            if random.random_bool(0.5) { records.start as u64 / 60..records.end as u64 / 60 } else { 0..0 };
        Self { pause, lost_records, lost_scrapes }
    }

    fn seen_at(&self, time: f64) -> f64 {
        if self.pause.contains(&time) { self.pause.end } else { time }
    }
}

impl World {
    fn serve(&self, damage: &Damage) -> Vec<Served> {
        let (mut slots, mut users) = (vec![0.0_f64; self.slots], vec![0.0_f64; self.users.unwrap_or(0)]);
        let mut served = Vec::new();
        for index in 0.. {
            let mut random = self.key.indexed(index).generator();
            let user = users.iter_mut().min_by(|a, b| a.total_cmp(b));
            let due = user.as_deref().copied().unwrap_or((50.0 * (index as f64 + random.random::<f64>())).round());
            if due >= SECONDS * 1e3 {
                break;
            }
            // A closed loop that is paused sends other requests, so only alike ones have a truth to compare with.
            let (size, failed) =
                if user.is_some() { (1.0, false) } else { (random.random_range(0.5..1.5), random.random_bool(0.03)) };
            let (sent, slot) = (damage.seen_at(due), slots.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap());
            let started = sent.max(*slot);
            let token = |number: u32| (started + size * (self.prefill_ms + self.gap_ms * f64::from(number))).round();
            let tokens: Vec<f64> = (0..TOKENS).map(token).collect();
            *slot = tokens[tokens.len() - 1];
            user.into_iter().for_each(|user| *user = damage.seen_at(*slot));
            served.push(Served { due, sent, started, tokens, failed });
        }
        served
    }

    /// What benchrun would have recorded.
    fn record(&self, plan: &Scenario, damage: &Damage) -> Run {
        let served = self.serve(damage);
        let span = Span {
            target: "a".into(),
            stage: "main".into(),
            end: (SECONDS * 1e3).into(),
            started: served.len() as u64,
            ..Span::default()
        };
        let mut stalls = StallLog::default();
        let events = served.iter().flat_map(|it| [it.sent, damage.seen_at(it.end())]).chain([damage.pause.end]);
        for now in events.sorted_by(f64::total_cmp) {
            let delay = if now == damage.pause.end { damage.pause.end - damage.pause.start } else { 0.0 };
            let in_flight = served.iter().filter(|it| it.sent <= now && damage.seen_at(it.end()) > now).count();
            stalls.observe(now.into(), Duration::from_secs_f64(delay / 1e3), in_flight);
        }
        let kept = served.iter().zip(0..).filter(|(_, index)| !damage.lost_records.contains(index));
        let times = scrape_times(&served).filter(|at| !damage.lost_scrapes.contains(at) && !damage.pause.contains(at));
        Run {
            plan: plan.clone(),
            recording: Recording { spans: vec![span], stalls: stalls.stalls(), ..Recording::default() },
            records: kept.map(|(request, index)| request.record(index, damage)).collect(),
            scrapes: times.map(|at| scrape(&served, at)).collect(),
            target: "a",
        }
    }
}

impl Served {
    fn end(&self) -> f64 {
        self.tokens[self.tokens.len() - 1]
    }

    fn record(&self, index: u64, damage: &Damage) -> Record {
        let seen: Vec<f64> = self.tokens.iter().map(|&at| damage.seen_at(at)).collect();
        // benchrun knows only that an event which it reads after a pause came at some time during it.
        let late = |at: &f64| damage.pause.contains(at).then_some(damage.pause.end - damage.pause.start);
        let (events, max_ms) = (self.tokens.iter().filter_map(late).count() as u32, self.tokens.iter().find_map(late));
        let mut record = Record {
            stage: "main".into(),
            target: "a".into(),
            index,
            turn: 1,
            due: self.due.into(),
            sent: Some(self.sent.into()),
            read_lag: max_ms.map(|max_ms| ReadLag {
                events,
                max_ms,
                first_ms: late(&self.tokens[0]),
                last_ms: late(&self.end()),
            }),
            output_tokens: Some(TOKENS),
            gaps: seen.windows(2).map(|pair| ((pair[1] - pair[0]) * 1e3) as u32).collect(),
            ..Record::default()
        };
        answer_after(&mut record, seen[0] - self.due);
        if self.failed {
            fail(&mut record, ErrorKind::ServerError);
        }
        record
    }
}

fn last_end(served: &[Served]) -> f64 {
    served.iter().map(Served::end).fold(SECONDS * 1e3, f64::max)
}

fn scrape_times(served: &[Served]) -> impl Iterator<Item = f64> {
    (0..=(last_end(served) / 1e3) as u32 + 3).map(|second| f64::from(second) * 1e3)
}

fn queued(served: &[Served], at: f64) -> f64 {
    served.iter().filter(|it| it.sent <= at && at < it.started).count() as f64
}

fn scrape(served: &[Served], at: f64) -> Scrape {
    let finished = 100.0 + served.iter().filter(|it| it.end() <= at).count() as f64;
    let series = vec![("tgi_queue_size".into(), queued(served, at)), ("finished_total".into(), finished)];
    Scrape { target: "a".into(), at: at.into(), series, ..Scrape::default() }
}

/// Each figure with its unit and its true value, worked out with none of benchrun's own arithmetic.
fn truth(served: &[Served], is_open_loop: bool) -> Vec<(&'static str, &'static str, f64)> {
    let good = || served.iter().filter(|it| !it.failed);
    let sorted = |values: Vec<f64>| values.into_iter().sorted_by(f64::total_cmp).collect_vec();
    let rank = |sorted: &[f64], percent: usize| sorted[(sorted.len() * percent).div_ceil(100) - 1];
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let ttft = sorted(good().map(|it| it.tokens[0] - it.due).collect());
    let latency = sorted(good().map(|it| it.end() - it.due).collect());
    let gaps = sorted(good().flat_map(|it| it.tokens.windows(2).map(|pair| pair[1] - pair[0])).collect());
    let throughput = good().count() as f64 / last_end(served) * 1e3;
    let queue = scrape_times(served).filter(|at| *at > 0.0 && *at <= last_end(served)).map(|at| queued(served, at));
    let queue = sorted(queue.collect());
    let mut figures = vec![
        ("ttft.median", "ms", rank(&ttft, 50)),
        ("ttft.p95", "ms", rank(&ttft, 95)),
        ("ttft.max", "ms", rank(&ttft, 100)),
        ("ttft.mean", "ms", mean(&ttft)),
        ("latency.p90", "ms", rank(&latency, 90)),
        ("tpot.mean", "ms", mean(&gaps)),
        ("itl.median", "ms", rank(&gaps, 50)),
        ("max_itl.max", "ms", rank(&gaps, 100)),
        ("throughput", "", throughput),
        ("output_throughput", "", throughput * f64::from(TOKENS)),
        ("server(\"queue\").max", "", rank(&queue, 100)),
    ];
    if is_open_loop {
        figures.extend([
            ("100 * error_rate / 1%", "", 1e4 * (1.0 - good().count() as f64 / served.len() as f64)),
            ("goodput(ttft < 100ms)", "", ttft.partition_point(|it| *it < 100.0) as f64 / last_end(served) * 1e3),
            ("server(\"finished_total\").increase", "", served.len() as f64),
        ]);
    }
    figures.retain(|(.., value)| *value > 0.0);
    figures
}

/// Assertions that lie close to the truth on either side, each with whether the truth passes it.
fn assertions(key: Key, ours: &World, theirs: &World) -> Vec<(String, bool)> {
    let [ours, theirs] = [ours, theirs].map(|it| truth(&it.serve(&Damage::default()), it.users.is_none()));
    let mut random = key.generator();
    let mut near = |figure: &str, limit: &dyn Fn(f64) -> String| {
        let (factor, is_upper) = ([0.5, 0.9, 0.97, 1.03, 1.1, 2.0][random.random_range(0..6)], random.random_bool(0.5));
        (format!("{figure} {} {}", if is_upper { "<" } else { ">" }, limit(factor)), is_upper == (factor > 1.0))
    };
    let mut all = Vec::new();
    for (figure, unit, value) in ours {
        all.push(near(figure, &|factor| format!("{}{unit}", factor * value)));
        if let Some((.., before)) = theirs.iter().find(|it| it.0 == figure && !figure.contains('%')) {
            all.push(near(figure, &|factor| format!("{} * baseline.{figure}", factor * value / before)));
        }
        if figure == "ttft.max" {
            all.extend([0.9, 1.1].map(|factor| (format!("every 2s: ttft.max < {}ms", factor * value), factor > 1.0)));
        }
    }
    all
}

#[test]
fn no_damaged_run_contradicts_the_truth() {
    let (mut judged, mut decided) = (0, 0);
    for seed in 0..SEEDS {
        let key = Key::new(seed);
        let mut random = key.generator();
        let users = (seed % 3 == 0).then_some(4);
        let mut world = |name| World {
            key: key.named(name),
            users,
            slots: 4,
            prefill_ms: random.random_range(30.0..60.0_f64).round(),
            gap_ms: random.random_range(10.0..22.0_f64).round(),
        };
        let (ours, theirs) = (world("ours"), world("theirs"));
        let expected = assertions(key.named("limits"), &ours, &theirs);
        let load = users.map_or("rate = 20".into(), |users| format!("concurrency = {users}"));
        let lines = expected.iter().map(|(rule, _)| format!("assert {rule}\n")).join("");
        let plan = plan(&format!("stage main {{ {load}; duration = {SECONDS}s }}\n{lines} assert error_rate < 50%"));

        let whole = Damage::default;
        let [first, second] = ["first", "second"].map(|name| Damage::drawn(key.named(name)));
        for damage in [[whole(), whole()], [first.clone(), whole()], [whole(), second.clone()], [second, first]] {
            let result = ours.record(&plan, &damage[0]).against(&theirs.record(&plan, &damage[1]));
            for (found, (rule, holds)) in result.assertions.iter().zip(&expected) {
                let wrong = if *holds { Verdict::Fail } else { Verdict::Pass };
                assert_ne!(found.verdict, wrong, "seed {seed}, {damage:?}: `{rule}`: {}", found.detail);
                judged += 1;
                decided += u64::from(matches!(found.verdict, Verdict::Pass | Verdict::Fail));
            }
        }
    }
    // A judge that always said inconclusive would contradict nothing.
    assert!(decided * 2 > judged, "only {decided} of {judged} were decided");
}
