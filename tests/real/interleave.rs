//! Two llama.cpp servers that take turns on one core, while another process takes that core on and off.

use std::process::{Child, Command};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::mock::free_port;
use crate::server::{installed, take_turn};
use crate::support::{Finished, Project};

const SCENARIO: &str = r#"scenario "new against old" {
  targets = [old, new]
  interleave = 250ms
  confidence = 95%
  dataset synthetic { input_tokens = 16; output_tokens = 8 }
  stage warm { concurrency = 1; requests = 4; warmup = true }
  stage steady { concurrency = 1; duration = 60s; until = decided }
  assert error_rate < 5% # the model's nonsense is now and then not UTF-8, which llama.cpp reports as an error
  assert target("new").latency.mean <= 1.1 * target("old").latency.mean
}"#;

/// How long the other process runs and rests, in turn. The times are uneven, so that they keep no step with the blocks.
const SPELLS_MS: [u64; 6] = [2300, 1700, 4100, 3300, 1300, 2900];

struct BusyProcess(Child);

impl Drop for BusyProcess {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn on_a_disturbed_core<T>(work: impl FnOnce() -> T) -> T {
    let busy = Command::new("taskset").args(["-c", "0", "sh", "-c", "while :; do :; done"]).spawn();
    let busy = BusyProcess(busy.expect("`taskset` is part of util-linux"));
    let (pid, (working, done)) = (Pid::from_child(&busy.0), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            for (spell, signal) in SPELLS_MS.into_iter().zip([Signal::STOP, Signal::CONT].into_iter().cycle()).cycle() {
                if done.recv_timeout(Duration::from_millis(spell)) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                kill_process(pid, signal).unwrap();
            }
        });
        let _working = working;
        work()
    })
}

/// Gates a server with these flags against one without.
fn gate(new_flags: &str) -> Finished {
    let (program, model) = (installed("llama.cpp/bin/llama-server"), installed("smollm2-shallow.gguf"));
    let target = |name: &str, flags: &str| {
        let port = free_port();
        let launch = format!(
            "exec taskset -c 0 {program:?} --model {model:?} --host 127.0.0.1 --port {port} --offline --threads 1 \
             --ctx-size 512 --parallel 1 --cache-ram 0 {flags}"
        );
        format!("[target.{name}]\nbackend = \"openai\"\nurl = \"http://127.0.0.1:{port}\"\nlaunch = {launch:?}\n")
    };
    let _turn = take_turn();
    let project =
        Project::new().file("benchrun.toml", target("old", "") + &target("new", new_flags)).file("a.bench", SCENARIO);
    on_a_disturbed_core(|| project.run("a.bench --out out"))
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn equal_servers_pass() {
    gate("").exits(0);
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn a_slower_server_fails() {
    // These make it sort the whole vocabulary for each token.
    gate("--top-k 0 --typical 0.99").exits(1).says("assertion failed");
}
