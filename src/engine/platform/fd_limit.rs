//! The limit on open files: each request in flight needs one.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::engine::shard::Shard;
use crate::plan::{Load, Scenario, SearchVariable, Stage, survey_concurrency};

/// For result files, timers and the scraper.
const RESERVED: u64 = 32;
/// macOS refuses a soft limit above this, whatever its hard limit says.
const MACOS_LIMIT: u64 = 10_240;
/// The size to which the table of open files is grown in advance.
const TABLE_SIZE: u64 = 1 << 16;

/// Raises the limit as far as it goes. Call it before any thread starts.
pub fn claim_open_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(u64::MAX);
    let raise_to = |wanted| setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    let candidates = [maximum.unwrap_or(1 << 20), MACOS_LIMIT];
    let limit = candidates.into_iter().find(|&wanted| wanted > current && raise_to(wanted)).unwrap_or(current);
    // Once a process has threads, Linux pauses it for milliseconds each time its table of files doubles.
    // Opening one high number now grows the table for good.
    drop(rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), limit.min(TABLE_SIZE).saturating_sub(1) as i32));
}

/// Refuses a plan that is sure to need more files than the limit. An open loop that runs out later gets
/// `client` errors.
pub fn check(plan: &Scenario, shard: Shard) -> Result<(), String> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    // The simulator's end of each connection is in this process too.
    let files_each = if plan.is_simulated() { 2 } else { 1 };
    // An interleaved target's connections stay open for a while after its block.
    let files_each = files_each * plan.interleave.map_or(1, |_| plan.targets.len() as u64);
    let multiplexed = plan.targets.iter().all(|target| target.transport.http2);
    for stage in plan.stages.iter().filter(|_| !multiplexed) {
        let in_flight = shard.share(known_peak_in_flight(stage).min(plan.requests.unwrap_or(u64::MAX)));
        let needed = in_flight * files_each + RESERVED;
        if in_flight > 0 && needed > limit {
            return Err(format!(
                "stage `{}` keeps {in_flight} requests in flight, for which the client needs {needed} open files, \
                 and its limit is {limit}; raise it with `ulimit -n`, or lower the load",
                stage.name
            ));
        }
    }
    Ok(())
}

fn known_peak_in_flight(stage: &Stage) -> u64 {
    let peak = match &stage.load {
        Load::Burst => stage.max_in_flight.map_or(u64::MAX, u64::from),
        Load::Concurrency { curve } => survey_concurrency(curve, stage.duration).map_or(0, |peak| peak as u64),
        Load::Search(search) if search.variable == SearchVariable::Concurrency => search.low as u64,
        Load::Rate { .. } | Load::Replay { .. } | Load::Search(_) => 0,
        Load::Tenants(loads) => loads.iter().map(known_peak_in_flight).fold(0, u64::saturating_add),
    };
    peak.min(stage.requests.unwrap_or(u64::MAX))
}
