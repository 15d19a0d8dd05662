//! The built program against real inference servers on loopback. Run `.ci/servers/install` once, then
//! `cargo test --test real -- --ignored`. No test depends on how fast the model is.

#[path = "../cli/support.rs"]
#[expect(dead_code, reason = "the other test binary uses the rest")]
mod support;

#[path = "../cli/mock.rs"]
#[expect(dead_code, reason = "the other test binary uses the rest")]
mod mock;

mod frontends;
mod gateways;
mod interleave;
mod llama_cpp;
mod nginx;
mod ollama;
mod prometheus;
mod server;
mod triton;
mod vllm;
mod vllm_bench;

use serde_json::Value;

use self::server::Server;
use self::support::{Finished, Project};

/// The arguments of a run that writes to `out`.
const RUN: &str = "real.bench --out out --overwrite";

/// Runs one scenario against `server`, with `keys` added to its target.
fn run(project: &Project, server: &Server, keys: &str, scenario: &str) -> Finished {
    run_at(project, &server.url(), keys, scenario)
}

fn run_at(project: &Project, url: &str, keys: &str, scenario: &str) -> Finished {
    project
        .write("real.bench", format!("scenario \"real\" {{\ntarget {{\nurl = \"{url}\"\n{keys}\n}}\n{scenario}\n}}\n"));
    project.run(RUN)
}

/// The sum over the last run's requests of `input` or `output` tokens, each of which the server must have counted.
#[track_caller]
fn total(project: &Project, side: &str) -> u64 {
    let count = |request: &Value| {
        assert_eq!(request[format!("{side}_counted_by")], "server", "{request}");
        request[format!("{side}_tokens")].as_u64().unwrap()
    };
    project.json_lines("out/requests.jsonl").iter().map(count).sum()
}

/// The last run's result.
fn result(project: &Project) -> Value {
    project.json("out/results.json")["scenarios"][0].take()
}
