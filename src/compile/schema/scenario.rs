//! The keys of a scenario, a stage, a tenant and a search, and those at the top of `benchrun.toml`.

use std::time::Duration;

use indexmap::IndexMap;

use super::key::{Defaulted, Key, Table, defaulted, derived, keys, optional, target_keys};
use super::value_type::{self as types, Body};
use crate::plan::{Arrival, Secret};

keys!(SCENARIO {
    DATASET: Key<()> = derived("dataset", &types::EXPRESSION, "`synthetic`, with a warning",
        "`dataset name`, or inline: `dataset synthetic { input_tokens = 512 }`");
    TARGET: Key<String> = derived("target", &types::NAME, "`default_target`",
        "`target = name`, an inline `target { ... }`, or both: see [targets](targets.md)");
    TARGETS: Key<Vec<String>> = optional("targets", &types::NAMES,
        "`[a, b]`: the same requests at the same times against each, one after the other");
    INTERLEAVE: Key<Duration> = optional("interleave", &types::WINDOW,
        "`20s`: cut each stage into [blocks](#interleaving) of this length, and send each block to all `targets` in turn");
    TAGS: Key<Vec<String>> = optional("tags", &types::NAMES, "For `--tag` and `--skip-tag`");
    SEED: Defaulted<u64> = defaulted("seed", &types::SEED, "0",
        "Fixes arrivals, lengths, order and model choice. `--seed` replaces it");
    TOTAL_REQUESTS: Key<u64> = optional("requests", &types::REQUESTS,
        "A cap on the whole scenario. It must leave [enough for each stage](gating.md#built-in-checks)");
    PAUSE: Key<Duration> = optional("pause", &types::WAIT,
        "Wait for a stage's requests to end, then this long. Without it, stages follow each other with no drain, so a \
         backlog carries over");
    CONFIDENCE: Key<f64> = optional("confidence", &types::CONFIDENCE, "Such as `95%`: see [gating](gating.md)");
    DRIFT: Key<f64> = derived("drift", &types::DRIFT, "`2.5%`; 0 between interleaved targets",
        "The standard deviation of a figure between runs of an unchanged server: see [drift](gating.md#drift)");
});

pub const STAGE: &[Table] = &[LOAD, STAGE_ONLY, STAGE_AND_SEARCH, HANGING_UP];
pub const TENANT: &[Table] = &[LOAD, STAGE_AND_SEARCH, HANGING_UP, TENANT_ONLY];
pub const SEARCH: &[Table] = &[SEARCH_ONLY, STAGE_AND_SEARCH];

keys!(LOAD {
    RATE: Key<()> = optional("rate", &types::EXPRESSION,
        "Open loop, in requests a second. `inf` makes all `requests` due at once");
    CONCURRENCY: Key<()> = optional("concurrency", &types::EXPRESSION,
        "Closed loop: this many in flight, rounded down. A request is sent as soon as another ends");
    REPLAY: Key<f64> = optional("replay", &types::POSITIVE,
        "Timing from a `trace` dataset, at this speed (`1` is as recorded)");
});

keys!(STAGE_ONLY {
    WARMUP: Defaulted<bool> = defaulted("warmup", &types::TRUTH, "false",
        "`true`: reported, but left out of the scenario's metrics and assertions. Not every stage can be one");
    UNTIL: Key<()> = optional("until", &types::DECIDED,
        "`decided`: with `confidence`, [stop early](#stopping-early) once every assertion that sees the stage is decided");
});

keys!(HANGING_UP {
    ABANDON: Key<f64> = optional("abandon", &types::SHARE,
        "This share of the users [hang up](#users-who-hang-up) on a slow reply, such as `20%`");
    ABANDON_AFTER: Key<Duration> = optional("abandon_after", &types::DURATION,
        "How long those users wait for a reply to end, from when it was due");
});

target_keys!(TENANT_ONLY {
    Secret API_KEY: Key<Secret> = derived("api_key", &types::API_KEY, "the target's", "Such as `env(\"TEAM_KEY\")`");
    Secret HEADERS: Key<IndexMap<String, Secret>> = optional("headers", &types::HEADERS,
        "Added to the target's. One of the same name replaces the target's");
    Secret BODY: Key<Body> = optional("body", &types::BODY,
        "Added to the target's. A field of the same name replaces the target's whole");
    Public MODEL: Key<String> = derived("model", &types::TEXT, "the target's", "The model that its requests name");
});

keys!(SEARCH_ONLY {
    RATE_RANGE: Key<(f64, f64)> = optional("rate", &types::RANGE, "The rates to search, such as `1..200`");
    CONCURRENCY_RANGE: Key<(f64, f64)> = optional("concurrency", &types::RANGE,
        "The numbers of users to search, in place of `rate`");
    PRECISION: Defaulted<f64> = defaulted("precision", &types::PRECISION, "5%",
        "The search stops when the capacity is known this closely");
});

keys!(STAGE_AND_SEARCH {
    DURATION: Key<Duration> = optional("duration", &types::DURATION, "Ends the stage after this long");
    REQUESTS: Key<u64> = optional("requests", &types::REQUESTS, "Ends the stage after this many requests");
    ARRIVAL: Defaulted<Arrival> = defaulted("arrival", &types::ARRIVAL, "poisson",
        "With `rate`: `poisson`, `even`, or `gamma(shape)`, where 1 is Poisson and lower is burstier");
    MAX_IN_FLIGHT: Key<u32> = optional("max_in_flight", &types::POSITIVE_COUNT,
        "A cap for the open loop. Requests wait for a slot, and the wait counts in their latency");
    STAGE_DATASET: Key<()> = derived("dataset", &types::EXPRESSION, "the scenario's", "The dataset for this stage");
});

keys!(CONFIG {
    DEFAULT_TARGET: Key<String> = optional("default_target", &types::NAME, "The target of a scenario that names none");
    SKIP_TAGS: Key<Vec<String>> = optional("skip_tags", &types::NAMES,
        "Scenarios with one of these tags are skipped, unless `--tag` names it");
    TARGET_TABLES: Key<()> = optional("target", &types::EXPRESSION, "One `[target.NAME]` table for each target");
});
