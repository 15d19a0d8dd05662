//! The batching model in virtual time.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Round numbers: a step is 10 ms, plus 1 ms for each further request and 1 ms for each 10 prompt tokens.
fn settings() -> Simulator {
    Simulator { slots: 4, step_time: ms(10), batch_cost: ms(1), prefill_rate: 10_000.0, ..Simulator::default() }
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Prompts of one family are prefixes of each other.
fn prompt(family: u64, length: u32) -> Tokens {
    let mut tokens = Tokens::default();
    (0..length).for_each(|index| tokens.push((family, index)));
    tokens
}

#[derive(Default)]
struct Served {
    arrived: f64,
    /// In milliseconds, like `arrived`.
    token_times: Vec<f64>,
    cached_tokens: u32,
}

impl Served {
    fn ttft(&self) -> f64 {
        self.token_times[0] - self.arrived
    }

    fn tpot(&self) -> f64 {
        (self.token_times[self.token_times.len() - 1] - self.token_times[0]) / (self.token_times.len() - 1) as f64
    }
}

/// Runs requests, each an arrival time, a prompt and a reply length, to their ends.
fn serve(settings: &Simulator, requests: impl IntoIterator<Item = (Duration, Tokens, u32)>) -> Vec<Served> {
    let millis = |time: Duration| time.as_micros() as f64 / 1e3;
    let mut batcher = Batcher::new(settings);
    let mut served = BTreeMap::new();
    for (arrived, prompt, output_tokens) in requests {
        let id = batcher.submit(arrived, prompt, output_tokens).unwrap();
        served.insert(id, Served { arrived: millis(arrived), ..Served::default() });
    }
    let mut now = Duration::ZERO;
    while let Some(start) = batcher.next_start(now) {
        now = start + batcher.begin_step(start);
        batcher.end_step(|id, progress| {
            let request = served.get_mut(&id).unwrap();
            request.token_times.push(millis(now));
            request.cached_tokens = progress.cached_tokens;
        });
    }
    served.into_values().collect()
}

/// The cached tokens of prompts that are sent a second apart.
fn hits(settings: &Simulator, prompts: impl IntoIterator<Item = Tokens>) -> Vec<u32> {
    let requests = (0..).zip(prompts).map(|(index, prompt)| (ms(index * 1000), prompt, 1));
    serve(settings, requests).iter().map(|request| request.cached_tokens).collect()
}

fn step(batcher: &mut Batcher) {
    batcher.begin_step(Duration::ZERO);
    batcher.end_step(|_, _| {});
}

#[test]
fn a_lone_request_takes_its_prefill_and_then_one_step_for_each_token() {
    assert_eq!(serve(&settings(), [(ms(7), prompt(0, 200), 3)])[0].token_times, [37.0, 47.0, 57.0]);
}

#[test]
fn steps_slow_as_the_batch_grows_and_the_rest_queue() {
    let served = serve(&settings(), (0..5).map(|family| (ms(0), prompt(family, 10), 2)));
    assert_eq!(served[3].token_times, [17.0, 30.0]);
    assert_eq!(served[4].token_times, [41.0, 51.0]);
}

#[test]
fn a_long_prompt_is_prefilled_in_chunks_that_slow_its_neighbours() {
    let served = serve(&settings(), [(ms(0), prompt(0, 10), 4), (ms(5), prompt(1, 3000), 1)]);
    assert_eq!(served[0].token_times, [11.0, 226.8, 333.0, 343.0]);
    assert_eq!(served[1].token_times, [333.0]);
}

#[test]
fn a_request_waits_for_memory_though_a_slot_is_free() {
    let settings = Simulator { kv_tokens: 160, ..settings() };
    let served = serve(&settings, [(ms(0), prompt(0, 100), 2), (ms(0), prompt(1, 100), 2)]);
    assert_eq!(served[1].token_times, [50.0, 60.0]);
}

#[test]
fn a_shared_prefix_is_held_once_and_costs_no_time() {
    let settings = Simulator { kv_tokens: 160, ..settings() };
    let served = serve(&settings, [(ms(0), prompt(0, 100), 9), (ms(20), prompt(0, 106), 1)]);
    assert_eq!((served[1].cached_tokens, served[1].ttft()), (96, 12.0));
}

#[test]
fn only_whole_blocks_before_the_last_token_are_reused() {
    let prompts = || [prompt(0, 64), prompt(0, 64), prompt(0, 40), prompt(0, 99), prompt(1, 64)];
    assert_eq!(hits(&settings(), prompts()), [0, 48, 32, 64, 0]);
    assert_eq!(hits(&Simulator { prefix_cache: false, ..settings() }, prompts()), [0; 5]);
}

#[test]
fn the_least_recently_used_prefix_is_evicted() {
    let settings = Simulator { kv_tokens: 5 * 16, ..settings() };
    assert_eq!(hits(&settings, [0, 1, 0, 2, 0, 1].map(|family| prompt(family, 33))), [0, 0, 32, 0, 32, 0]);
}

#[test]
fn a_later_turn_reuses_the_reply_too() {
    let mut later = prompt(0, 20);
    (0..30).for_each(|index| later.push_text(reply_token(index)));
    later.push_text("and then?");
    assert_eq!(serve(&settings(), [(ms(0), prompt(0, 20), 30), (ms(900), later, 1)])[1].cached_tokens, 48);
}

#[test]
fn a_full_queue_refuses_until_a_client_disconnects() {
    let mut batcher = Batcher::new(&Simulator { slots: 2, max_queue: Some(1), ..settings() });
    let submit = |batcher: &mut Batcher| batcher.submit(ms(0), prompt(0, 5), 99);
    let ids = [(); 3].map(|()| submit(&mut batcher).unwrap());
    assert_eq!(submit(&mut batcher), Err(QueueFull));
    step(&mut batcher);
    assert_eq!(submit(&mut batcher), Err(QueueFull));
    batcher.cancel(ids[0]);
    step(&mut batcher);
    assert_eq!((batcher.status().running, batcher.status().waiting), (2, 0));
    assert!(submit(&mut batcher).is_ok());
}

#[test]
fn overload_levels_off_tpot_and_throughput_while_ttft_keeps_growing() {
    let run = |rate: u32| {
        let requests = (0..rate * 10).map(|index| (ms(1000) * index / rate, prompt(index.into(), 200), 64));
        let served = serve(&Simulator::default(), requests);
        let last = &served[served.len() - 1];
        let middle = &served[served.len() / 2];
        (middle.tpot(), middle.ttft(), last.ttft(), served.len() as f64 * 1e3 / last.token_times[63])
    };
    let [light, busy, over, far_over] = [10, 60, 120, 240].map(run);
    assert!(light.0 < 6.0 && light.0 < busy.0 && busy.0 < over.0, "{light:?} {busy:?} {over:?}");
    assert!(busy.2 < 25.0 && busy.3 > 56.0, "the defaults must carry 60 requests a second: {busy:?}");
    assert!(
        (far_over.0 / over.0 - 1.0).abs() < 0.05 && (far_over.3 / over.3 - 1.0).abs() < 0.05,
        "{over:?} {far_over:?}"
    );
    assert!(over.1 > 1000.0 && over.2 > 1.8 * over.1 && far_over.2 > 3.0 * over.2, "{over:?} {far_over:?}");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_request_that_stays_is_served_and_all_memory_comes_back(
        requests in prop::collection::vec((0..3u64, 1..100u32, 1..28u32, prop::option::weighted(0.3, 0..20u64)), 1..20),
    ) {
        let mut batcher = Batcher::new(&Simulator { kv_tokens: 128, ..settings() });
        let mut owed = HashMap::new();
        for (family, length, output_tokens, leaver) in requests {
            owed.insert(batcher.submit(ms(0), prompt(family, length), output_tokens).unwrap(), output_tokens);
            batcher.begin_step(ms(0));
            if let Some(id) = leaver {
                batcher.cancel(id);
                owed.remove(&id);
            }
            batcher.end_step(|id, _| *owed.get_mut(&id).unwrap() -= 1);
            prop_assert!(batcher.status().kv_usage <= 1.0);
        }
        for _ in 0..20 * 28 {
            batcher.begin_step(ms(0));
            batcher.end_step(|id, _| *owed.get_mut(&id).unwrap() -= 1);
        }
        prop_assert!(owed.values().all(|tokens| *tokens == 0));
        prop_assert_eq!((batcher.next_start(ms(0)), batcher.status().kv_usage), (None, 0.0));
    }
}
