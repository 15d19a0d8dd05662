//! How often a verdict at 95% confidence is wrong, on a queue whose true figures are known.
//!
//! With Poisson arrivals, one server and exponential service of mean `s` at utilisation `u`, the time in the system
//! is exponential with mean `s / (1 - u)`.

use std::fmt::Write;

use rand_distr::{Distribution, Exp1};
use statrs::distribution::{Binomial, DiscreteCDF};

use super::*;
use crate::plan::Key;
use crate::query::read_run;
use crate::verdict::{Queries, place};

const SERVICE_MS: f64 = 100.0;

/// Requests that bring the queue to its steady state before any is recorded.
const UNRECORDED: u64 = 2000;

struct Queue {
    utilisation: f64,
    requests: u64,
}

/// Shares of the trials: judged at 95%, by a plain comparison, and by a binomial test that takes no heed of order.
type Rates = [f64; 3];

#[derive(Default)]
struct Table {
    p95_passes: Rates,
    p95_fails: Rates,
    mean_passes: Rates,
    mean_fails: Rates,
    share_passes: Rates,
    share_fails: Rates,
    twice_passes: Rates,
    unchanged_fails: Rates,
    slower_fails: Rates,
}

impl Queue {
    fn mean_ms(&self) -> f64 {
        SERVICE_MS / (1.0 - self.utilisation)
    }

    fn p95_ms(&self) -> f64 {
        self.mean_ms() * 20_f64.ln()
    }

    /// Rewrites a run's records as a fresh trial, and gives their latencies in order of size.
    fn serve(&self, run: &mut Run, key: Key, slowdown: f64) -> Vec<f64> {
        let mut generator = key.generator();
        let mut draw = |mean: f64| mean * Distribution::<f64>::sample(&Exp1, &mut generator);
        let mut latency = 0.0_f64;
        let mut next = || {
            latency = (latency - draw(SERVICE_MS / self.utilisation)).max(0.0) + draw(SERVICE_MS * slowdown);
            latency
        };
        (0..UNRECORDED).for_each(|_| _ = next());
        run.records.iter_mut().for_each(|record| answer_after(record, next()));
        let mut latencies: Vec<f64> = run.records.iter().map(|record| record.done.ms() - record.due.ms()).collect();
        latencies.sort_by(f64::total_cmp);
        latencies
    }

    fn run(&self, lines: &str) -> Run {
        Run::new(&format!("{MAIN}\n confidence = 95%\n{lines}")).stage(
            "main",
            self.requests as f64 / 10.0,
            10.0,
            |it| it.gaps.clear(),
        )
    }

    fn calibrate(&self, trials: u64) -> Table {
        let (p95, mean, gate) = (self.p95_ms(), self.mean_ms(), "assert latency.p95 <= baseline.latency.p95");
        let mut run = self.run(&format!(
            "assert latency.p95 < {p95}ms\n assert latency.mean < {mean}ms\n assert attainment(latency < {p95}ms) >= 95%
             assert latency.p95 < 2 * {p95}ms\n{gate}"
        ));
        let (mut baseline, mut slower, mut table) = (self.run(""), self.run(gate), Table::default());
        let add = |rates: &mut Rates, verdicts: [Verdict; 3], wanted: Verdict| {
            rates
                .iter_mut()
                .zip(verdicts)
                .for_each(|(rate, it)| *rate += f64::from(u8::from(it == wanted)) / trials as f64);
        };
        for trial in 0..trials {
            let key = Key::new(self.requests).indexed(self.utilisation.to_bits()).indexed(trial);
            let now = self.serve(&mut run, key.named("run"), 1.0);
            let before = self.serve(&mut baseline, key.named("baseline"), 1.0);
            let after = self.serve(&mut slower, key.named("slower"), 1.2);
            let [on_p95, on_mean, on_share, on_twice, unchanged] = verdicts(&run, &baseline)[..] else {
                panic!("five rules")
            };
            let plain_mean = plain(now.iter().sum::<f64>() / (now.len() as f64) < mean);
            let with_others = |ours, limit| {
                [ours, plain(measured_p95(&now) < limit), binomial(above(&now, limit), self.requests, 0.05)]
            };
            add(&mut table.p95_passes, with_others(on_p95, p95), Verdict::Pass);
            add(&mut table.p95_fails, with_others(on_p95, p95), Verdict::Fail);
            add(&mut table.mean_passes, [on_mean, plain_mean, t_test(&now, mean)], Verdict::Pass);
            add(&mut table.mean_fails, [on_mean, plain_mean, t_test(&now, mean)], Verdict::Fail);
            add(&mut table.share_passes, with_others(on_share, p95), Verdict::Pass);
            add(&mut table.share_fails, with_others(on_share, p95), Verdict::Fail);
            add(&mut table.twice_passes, with_others(on_twice, 2.0 * p95), Verdict::Pass);
            add(&mut table.unchanged_fails, two_runs(unchanged, &now, &before), Verdict::Fail);
            add(&mut table.slower_fails, two_runs(verdicts(&slower, &baseline)[0], &after, &before), Verdict::Fail);
        }
        table
    }
}

/// The findings of `judge`, without the time that it spends on figures for reports.
fn verdicts(run: &Run, baseline: &Run) -> Vec<Verdict> {
    let rules = place(&run.plan);
    let queries = Queries::of(&rules);
    let answers = [(run, &queries.of_run), (baseline, &queries.of_baseline)];
    let answers = answers.map(|(run, queries)| read_run(run.case(), queries, Vec::new()).unwrap().1);
    queries.findings(&run.plan, &rules, answers).iter().map(|finding| finding.verdict).collect()
}

fn measured_p95(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() * 95).div_ceil(100) - 1]
}

fn above(sorted: &[f64], limit: f64) -> u64 {
    (sorted.len() - sorted.partition_point(|&value| value <= limit)) as u64
}

fn plain(holds: bool) -> Verdict {
    if holds { Verdict::Pass } else { Verdict::Fail }
}

fn at_five_percent(if_as_low: f64, if_as_high: f64) -> Verdict {
    if if_as_low.min(if_as_high) > 0.05 { Verdict::Inconclusive } else { plain(if_as_low <= 0.05) }
}

fn binomial(hits: u64, trials: u64, chance: f64) -> Verdict {
    let law = Binomial::new(chance, trials).unwrap();
    at_five_percent(law.cdf(hits), hits.checked_sub(1).map_or(1.0, |fewer| law.sf(fewer)))
}

fn t_test(values: &[f64], limit: f64) -> Verdict {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let error = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt() / count;
    if (mean - limit).abs() < 1.645 * error { Verdict::Inconclusive } else { plain(mean < limit) }
}

/// The binomial test asks whether the slowest 5% of both runs together come from each alike.
fn two_runs(ours: Verdict, now: &[f64], before: &[f64]) -> [Verdict; 3] {
    let both: Vec<f64> = itertools::merge(now, before).copied().collect();
    let limit = measured_p95(&both);
    [ours, plain(measured_p95(now) <= measured_p95(before)), binomial(above(now, limit), above(&both, limit), 0.5)]
}

impl Table {
    fn wrong_verdicts(&self) -> [f64; 7] {
        let Self { p95_passes, p95_fails, mean_passes, mean_fails, share_passes, share_fails, unchanged_fails, .. } =
            self;
        [p95_passes, p95_fails, mean_passes, mean_fails, share_passes, share_fails, unchanged_fails]
            .map(|rates| rates[0])
    }

    fn rows(&self) -> [(&'static str, Rates); 9] {
        [
            ("p95 on the limit: passes", self.p95_passes),
            ("p95 on the limit: fails", self.p95_fails),
            ("mean on the limit: passes", self.mean_passes),
            ("mean on the limit: fails", self.mean_fails),
            ("attainment on the limit: passes", self.share_passes),
            ("attainment on the limit: fails", self.share_fails),
            ("limit at twice the p95: passes", self.twice_passes),
            ("unchanged server: called a regression", self.unchanged_fails),
            ("20% slower server: caught", self.slower_fails),
        ]
    }
}

#[test]
fn a_busy_queue_fools_the_binomial_test_and_not_the_verdict() {
    let table = Queue { utilisation: 0.85, requests: 1000 }.calibrate(24);
    assert!(table.p95_passes[2] > 0.4, "{:?}", table.p95_passes);
    assert!(table.wrong_verdicts().iter().all(|&rate| rate < 0.25), "{:?}", table.wrong_verdicts());
}

#[test]
#[ignore = "1,000 trials of each case; run it in release"]
fn full_calibration() {
    let mut text = String::new();
    let mut tables = Vec::new();
    for requests in [5000, 1000] {
        let [calm, busy] = std::thread::scope(|scope| {
            let trial = |utilisation| scope.spawn(move || Queue { utilisation, requests }.calibrate(1000));
            [trial(0.5), trial(0.85)].map(|thread| thread.join().unwrap())
        });
        writeln!(
            text,
            "\n| {requests} requests | 50%: benchrun | plain | binomial | 85%: benchrun | plain | binomial |"
        )
        .unwrap();
        writeln!(text, "|---|--:|--:|--:|--:|--:|--:|").unwrap();
        for ((name, calm), (_, busy)) in calm.rows().into_iter().zip(busy.rows()) {
            let cells: String = calm.iter().chain(&busy).map(|rate| format!(" {:.1}% |", rate * 100.0)).collect();
            writeln!(text, "| {name} |{cells}").unwrap();
        }
        tables.push((calm, busy));
    }
    io::Write::write_all(&mut io::stdout(), text.as_bytes()).unwrap();
    let (calm, busy) = &tables[0];
    assert!([calm, busy, &tables[1].0].iter().flat_map(|table| table.wrong_verdicts()).all(|rate| rate <= 0.0701));
    assert!(calm.twice_passes[0] >= 0.9 && calm.slower_fails[0] >= 0.9);
}
