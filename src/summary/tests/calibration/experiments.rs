//! What is tried on each server. Every trial has a seed of its own, which the runs that it compares share.

use itertools::{Itertools, iproduct};

use super::server::Server;
use super::table::Bound::{self, AtLeast, AtMost};
use super::table::Column;
use super::trial::{Figures, Gate, REQUESTS, Testbed, Truth, add_block, drifted, reference};
use crate::control::Looks;
use crate::plan::Key;
use crate::query::{Outlook, Reason};
use crate::verdict::Verdict::{self, Fail, Inconclusive, Pass};

pub type Experiment = fn(Server, u64) -> Column;

const WRONG: Bound = AtMost(0.05);
/// Where the true figure is set by queues or stalls that many runs do not meet. docs/gating.md lists it as a limit.
const WRONG_OF_RARE_EVENTS: Bound = AtMost(0.17);
const REFERENCE_RUNS: usize = 10;
const NO_BASELINE: &Figures = &Vec::new();

fn seeds(experiment: &str, trials: u64) -> impl Iterator<Item = Key> {
    (0..trials).map(move |trial| Key::new(trial).named(experiment))
}

/// No method tells a tail from one or two stalls, so a server that has them is held only to the bounds on errors.
/// With long-tailed lengths a comparison needs more requests, so that server is held to a looser bound.
fn power(server: Server, bound: Bound) -> Bound {
    let has_long_tails = server.prompt.1 > 1.0;
    match bound {
        _ if server.stalls_every_ms.is_some() => Bound::None,
        AtLeast(least) if has_long_tails => AtLeast(least - 0.15),
        AtMost(most) if has_long_tails => AtMost(most + 0.15),
        _ => bound,
    }
}

fn at_most(factor: f64, figures: &[&str]) -> Gate {
    Gate::new(&figures.iter().map(|figure| format!("assert {figure} <= {factor} * baseline.{figure}")).join("\n"))
}

/// The figures of `gate` in the run of this name.
fn run(gate: &Gate, testbed: Testbed, seed: Key, name: &str, slowdown: impl Fn(Key) -> f64) -> Figures {
    gate.figures_of(&testbed.serve(seed, seed.named(name), slowdown(seed.named(name)), REQUESTS))
}

pub fn limits_at_half_load(server: Server, trials: u64) -> Column {
    limits(server, trials, ("Half load", 0.5), WRONG, power(server, AtLeast(0.9)))
}

pub fn limits_near_saturation(server: Server, trials: u64) -> Column {
    limits(server, trials, ("85% load", 0.85), AtMost(0.07), Bound::None)
}

fn limits(server: Server, trials: u64, (load, share): (&str, f64), wrong: Bound, right: Bound) -> Column {
    let testbed = Testbed::new(server, share);
    let Truth { p95, mean } = testbed.truth(1.0);
    let on_limit = [
        ("p95", format!("assert ttft.p95 < {p95}ms")),
        ("mean", format!("assert ttft.mean < {mean}ms")),
        ("attainment", format!("assert attainment(ttft < {p95}ms) >= 95%")),
    ];
    let all = Gate::new(&on_limit.iter().map(|(_, line)| line).join("\n"));
    let on_limit = on_limit.map(|(name, line)| (name, Gate::new(&line)));
    let twice = Gate::new(&format!("assert ttft.p95 < 2 * {p95}ms"));
    let mut column = Column::default();
    for seed in seeds(load, trials) {
        let now = run(&all, testbed, seed, "now", |_| 1.0);
        for (name, gate) in &on_limit {
            let verdict = gate.verdict(&now, NO_BASELINE);
            let rare_events_decide = match server.stalls_every_ms {
                Some(_) => share > 0.5 || *name == "mean",
                None => share > 0.5 && *name != "p95",
            };
            let passes = if rare_events_decide { WRONG_OF_RARE_EVENTS } else { wrong };
            column.add(&format!("{load}, true {name} on the limit: passes"), passes, verdict == Pass);
            column.add(&format!("{load}, true {name} on the limit: fails"), wrong, verdict == Fail);
        }
        column.add(&format!("{load}, limit at twice the p95: passes"), right, twice.verdict(&now, NO_BASELINE) == Pass);
    }
    column
}

pub fn baselines(server: Server, trials: u64) -> Column {
    let (with_room, no_worse) = (at_most(1.1, &["ttft.p95"]), at_most(1.0, &["ttft.p95"]));
    let mut column = Column::default();
    for (load, share, slowdown) in [("Half load", 0.5, 1.1), ("85% load", 0.85, 1.02)] {
        let testbed = Testbed::new(server, share);
        let on_limit = at_most(testbed.truth(slowdown).p95 / testbed.truth(1.0).p95, &["ttft.p95"]);
        let (right, wrong) =
            if share == 0.5 { (power(server, AtLeast(0.9)), WRONG) } else { (Bound::None, AtMost(0.07)) };
        for seed in seeds("baselines", trials) {
            let [before, same, slower] = [("before", 1.0), ("same", 1.0), ("slower", slowdown)]
                .map(|(name, slowdown)| run(&no_worse, testbed, seed, name, |_| slowdown));
            let mut add = |row: &str, bound, outcome: bool| column.add(&format!("{load}, {row}"), bound, outcome);
            let percent = ((slowdown - 1.0) * 100.0).round();
            add("unchanged: passes `1.1 * baseline`", right, with_room.verdict(&same, &before) == Pass);
            add("unchanged: fails `<= baseline`", wrong, no_worse.verdict(&same, &before) == Fail);
            add(&format!("{percent}% slower: fails `<= baseline`"), right, no_worse.verdict(&slower, &before) == Fail);
            // A paired test finds the change for one seed's arrivals. Near saturation that differs much between seeds.
            let over_all_seeds = if share == 0.5 { wrong } else { Bound::None };
            add("true change on the limit: passes", over_all_seeds, on_limit.verdict(&slower, &before) == Pass);
        }
    }
    column
}

pub fn drift(server: Server, trials: u64) -> Column {
    let testbed = Testbed::new(server, 0.5);
    let figures =
        iproduct!(["ttft", "tpot", "latency"], ["mean", "p95"]).map(|(of, it)| format!("{of}.{it}")).collect_vec();
    let suite = at_most(1.0, &figures.iter().map(String::as_str).collect_vec());
    let no_worse = ["ttft.p95", "tpot.mean"].map(|figure| (figure, at_most(1.0, &[figure])));
    let with_room = at_most(1.1, &["ttft.p95"]);
    let mut column = Column::default();
    for seed in seeds("drift", trials) {
        let [before, now] = ["before", "now"].map(|name| run(&suite, testbed, seed, name, drifted));
        for (figure, gate) in &no_worse {
            column.add(
                &format!("2% drift: false regressions of `{figure}`"),
                AtMost(0.1),
                gate.verdict(&now, &before) == Fail,
            );
        }
        column.add(
            "2% drift: false regressions of any of six figures",
            AtMost(0.1),
            suite.verdict(&now, &before) == Fail,
        );
        let passes = with_room.verdict(&now, &before) == Pass;
        column.add("2% drift: passes `1.1 * baseline`", power(server, AtLeast(0.5)), passes);
    }
    column
}

pub fn history(server: Server, trials: u64) -> Column {
    let (testbed, both) = (Testbed::new(server, 0.5), at_most(1.1, &["ttft.p95", "tpot.mean"]));
    let no_worse = ["ttft.p95", "tpot.mean"].map(|figure| (figure, at_most(1.0, &[figure])));
    let with_room = at_most(1.1, &["ttft.p95"]);
    let mut column = Column::default();
    for seed in seeds("history", trials) {
        let night = |number: usize| run(&both, testbed, seed, &number.to_string(), drifted);
        let (earlier, now) = ((0..REFERENCE_RUNS).map(night).collect_vec(), night(REFERENCE_RUNS));
        let before = reference(&earlier);
        for (figure, gate) in &no_worse {
            let row = format!("2% drift, with a history: false regressions of `{figure}`");
            column.add(&row, AtMost(0.07), gate.verdict(&now, &before) == Fail);
        }
        let passes = with_room.verdict(&now, &before) == Pass;
        column.add("2% drift, with a history: passes `1.1 * baseline`", AtLeast(0.7), passes);
    }
    column
}

/// The history starts empty, and only the nights that pass the gate join its reference.
pub fn creep(server: Server, trials: u64) -> Column {
    let (testbed, gate) = (Testbed::new(server, 0.5), at_most(1.1, &["ttft.p95"]));
    let mut column = Column::default();
    for seed in seeds("creep", trials) {
        let night =
            |number: i32| run(&gate, testbed, seed, &number.to_string(), |run| 1.005_f64.powi(number) * drifted(run));
        let (mut passed, mut caught) = (vec![night(1)], false);
        // A full reference no longer changes, so only the last night is then tried.
        for number in 2..=40 {
            if !caught && (passed.len() < REFERENCE_RUNS || number == 40) {
                let now = night(number);
                let verdict = gate.verdict(&now, &reference(&passed));
                caught = verdict == Fail;
                passed.extend((verdict == Pass).then_some(now));
            }
        }
        column.add("2% drift and 0.5% creep a night: fails `1.1 * baseline` by night 40", AtLeast(0.95), caught);
    }
    column
}

pub fn early_stops(server: Server, trials: u64) -> Column {
    let testbed = Testbed::new(server, 0.5);
    let mut column = Column::default();
    let mut add = |kind: &str, clear: &str, (verdict, used): (Verdict, f64), (on_limit, _): (Verdict, f64)| {
        column.add(&format!("`until`, {clear}: passes"), power(server, AtLeast(0.9)), verdict == Pass);
        column.add(&format!("`until`, {clear}: load used"), power(server, AtMost(0.5)), used);
        column.add(&format!("`until`, true {kind} on the limit: passes"), WRONG, on_limit == Pass);
        column.add(&format!("`until`, true {kind} on the limit: fails"), WRONG, on_limit == Fail);
    };
    let p95 = testbed.truth(1.0).p95;
    let [twice, on_limit] =
        [2.0 * p95, p95].map(|limit| Gate::with_stage_keys("until = decided", &format!("assert ttft.p95 < {limit}ms")));
    for seed in seeds("until", trials) {
        add("p95", "limit at twice the p95", unbroken(&twice, testbed, seed), unbroken(&on_limit, testbed, seed));
    }
    let true_p95 = |slowdown: f64| {
        let block = |seed: Key| testbed.serve_from_idle(seed, seed.named("run"), slowdown, BLOCK_REQUESTS);
        Truth::of(seeds("blocks", 4000).flat_map(block)).p95
    };
    let [with_room, on_limit] = [1.1, true_p95(1.1) / true_p95(1.0)].map(|factor| {
        let gate = format!("assert target(\"b\").ttft.p95 <= {factor} * target(\"a\").ttft.p95");
        Gate::with_stage_keys("until = decided", &format!("targets = [a, b]\n interleave = 15s\n{gate}"))
    });
    for seed in seeds("interleave", trials) {
        let (same, slower) = (interleaved(&with_room, testbed, seed, 1.0), interleaved(&on_limit, testbed, seed, 1.1));
        add("interleaved change", "interleaved and unchanged, against 1.1 times", same, slower);
    }
    column
}

const BLOCK_REQUESTS: usize = 150;

/// The verdict, and the share of the budget that it took.
fn unbroken(gate: &Gate, testbed: Testbed, seed: Key) -> (Verdict, f64) {
    let (served, mut looks) = (testbed.serve(seed, seed.named("run"), 1.0, REQUESTS), Looks::default());
    loop {
        let share = looks.next_share().min(1.0);
        looks.take_at_share(share);
        let verdict = gate.verdict(&gate.figures_of(&served[..(share * REQUESTS as f64) as usize]), NO_BASELINE);
        if verdict != Inconclusive || share == 1.0 {
            return (verdict, share);
        }
    }
}

/// The machine's speed drifts from round to round, for both targets alike.
fn interleaved(gate: &Gate, testbed: Testbed, seed: Key, slowdown: f64) -> (Verdict, f64) {
    let (mut run, mut looks, budget) = (gate.empty_run(), Looks::default(), (REQUESTS / BLOCK_REQUESTS) as u64);
    for rounds in 1..=budget {
        let round = seed.indexed(rounds);
        for (target, slowdown) in [("a", 1.0), ("b", slowdown)] {
            let served = testbed.serve_from_idle(round, round.named(target), slowdown * drifted(round), BLOCK_REQUESTS);
            add_block(&mut run, target, &served);
        }
        if looks.take_after_round(rounds) || rounds == budget {
            let verdict = gate.verdict(&gate.figures(&run), NO_BASELINE);
            if verdict != Inconclusive {
                return (verdict, rounds as f64 / budget as f64);
            }
        }
    }
    (Inconclusive, 1.0)
}

/// A run that is too short is made again, with as many more requests as it asked for.
pub fn advice(server: Server, trials: u64) -> Column {
    const SHORT: usize = 600;
    const MOST_FOLLOWED: u64 = 20_000;
    let testbed = Testbed::new(server, 0.5);
    let gate = Gate::new(&format!("assert ttft.p95 < 1.25 * {}ms", testbed.truth(1.0).p95));
    let mut column = Column::default();
    for seed in seeds("advice", trials) {
        let finding = |name: &str, count: usize| {
            let figures = gate.figures_of(&testbed.serve(seed, seed.named(name), 1.0, count));
            gate.findings(&figures, NO_BASELINE).remove(0)
        };
        if let Some(Reason::Noise { outlook: Outlook::Requests { more: more @ ..=MOST_FOLLOWED, .. }, .. }) =
            finding("first", SHORT).reason
        {
            let decides = finding("again", SHORT + more as usize).verdict != Inconclusive;
            column.add("A run with the requests that were advised: decides", AtLeast(0.75), decides);
        }
    }
    column
}
