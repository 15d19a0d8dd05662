//! How often the gate is wrong, and how often it decides, on servers whose true figures are known.
//!
//! `server` is the model, `trial` turns its replies into runs and verdicts, `experiments` has what is tried, and `table`
//! has what each must come to. docs/gating.md shows the result.

mod experiments;
mod server;
mod table;
mod trial;

use std::io::{self, Write};
use std::sync::Mutex;
use std::thread;

use self::experiments::Experiment;
use self::server::Server;
use self::table::Table;

/// Of the constants of the method, only `EXCESS_POWER` was chosen with a view to this one.
const CHAT: Server = Server {
    slots: 64,
    step_ms: 10.0,
    batch_ms: 0.2,
    prefill_ms_per_token: 0.05,
    prompt: (512.0, 0.8),
    reply: (128.0, 0.8),
    stalls_every_ms: None,
};

/// No constant of the method was chosen with a view to these.
const HELD_OUT: [(&str, Server); 2] = [
    ("Long tails", server(32, [6.0, 0.25, 0.03], (200.0, 1.2), (80.0, 1.1))),
    ("Stalls", Server { stalls_every_ms: Some(300e3), ..CHAT }),
];

/// The constants of `stats::congestion` were chosen on these.
const TUNED_ON: [(&str, Server); 4] = [
    ("16 slots", server(16, [12.0, 0.3, 0.05], (400.0, 0.6), (100.0, 0.6))),
    ("48 slots", server(48, [8.0, 0.15, 0.04], (300.0, 0.9), (100.0, 0.9))),
    ("128 slots", server(128, [10.0, 0.1, 0.03], (600.0, 0.7), (150.0, 0.7))),
    ("Long prompts", server(256, [8.0, 0.05, 0.08], (1500.0, 0.6), (40.0, 0.6))),
];

const ON_EVERY_SERVER: [Experiment; 5] = [
    experiments::early_stops,
    experiments::limits_at_half_load,
    experiments::limits_near_saturation,
    experiments::baselines,
    experiments::drift,
];

const fn server(slots: usize, costs_ms: [f64; 3], prompt: (f64, f64), reply: (f64, f64)) -> Server {
    let [step_ms, batch_ms, prefill_ms_per_token] = costs_ms;
    Server { slots, step_ms, batch_ms, prefill_ms_per_token, prompt, reply, stalls_every_ms: None }
}

/// Runs each experiment on its server, prints the table, and fails if a cell misses its bound.
fn calibrate<'a>(work: impl Iterator<Item = ((&'a str, Server), Experiment)> + Send) {
    let trials = std::env::var("CALIBRATION_TRIALS").map_or(100, |text| text.parse().expect("a number of trials"));
    let (work, finished) = (Mutex::new(work.enumerate()), Mutex::new(Vec::new()));
    let take = || work.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((position, ((name, server), experiment))) = take() {
                    let column = experiment(server, trials);
                    finished.lock().unwrap().push((position, name, column));
                }
            });
        }
    });
    let mut finished = finished.into_inner().unwrap();
    finished.sort_by_key(|(position, ..)| *position);
    let table = Table::new(finished.into_iter().map(|(_, name, column)| (name, column)));
    io::stdout().write_all(format!("\n{}", table.markdown()).as_bytes()).unwrap();
    assert_eq!(table.misses(), [""; 0]);
}

#[test]
#[ignore = "it takes minutes"]
fn reported_on_chat() {
    let only_here: [Experiment; 3] = [experiments::history, experiments::creep, experiments::advice];
    calibrate(only_here.into_iter().chain(ON_EVERY_SERVER).map(|experiment| (("Chat", CHAT), experiment)));
}

#[test]
#[ignore = "it takes minutes"]
fn reported_on_held_out_servers() {
    calibrate(itertools::iproduct!(HELD_OUT, ON_EVERY_SERVER));
}

#[test]
#[ignore = "it takes minutes"]
fn tuning_servers() {
    let experiments: [Experiment; 2] = [experiments::limits_at_half_load, experiments::limits_near_saturation];
    calibrate(itertools::iproduct!(TUNED_ON, experiments));
}
