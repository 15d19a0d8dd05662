//! `--launch`: a server that benchrun starts, and always stops.

use std::net::TcpStream;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::mock::{Mock, eventually, free_port, scenario_at};
use crate::support::Project;

const TWO: &str = "stage s { rate = inf; requests = 2 }";

fn project_at(port: u16, body: &str) -> Project {
    Project::new().file("a.bench", scenario_at(&format!("http://127.0.0.1:{port}"), "", body))
}

/// The server is a child of the launched shell, as it is under a wrapper script.
fn arguments(port: u16) -> String {
    let program = env!("CARGO_BIN_EXE_benchrun");
    format!(". --out out --launch \"echo starting; '{program}' sim --port {port} & wait\"")
}

fn is_listening(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

#[test]
fn a_server_is_started_once_for_all_scenarios_and_stopped_with_its_children() {
    let port = free_port();
    let project = project_at(port, TWO);
    project.write("b.bench", project.read("a.bench").replace("\"load\"", "\"again\""));
    project.run(&arguments(port)).exits(0);
    assert_eq!(project.read("out/server.log").matches("starting").count(), 1);
    assert!(!is_listening(port));
}

#[test]
fn the_server_is_stopped_even_if_benchrun_is_killed() {
    let port = free_port();
    let project = project_at(port, "stage s { rate = 1; duration = 1m }");
    let mut child = project.command(&arguments(port)).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| is_listening(port));
    child.kill().unwrap();
    child.wait().unwrap();
    eventually(|| !is_listening(port));
}

#[test]
fn after_sigterm_the_results_are_saved_before_a_slow_server_has_stopped() {
    let port = free_port();
    let project = project_at(port, "stage s { concurrency = 1; duration = 1h }");
    let program = env!("CARGO_BIN_EXE_benchrun");
    // It exits only once the results exist, or else is killed after 15 s with no trace.
    let script = format!(
        "trap '' TERM; '{program}' sim --port {port} & \
         while [ ! -e out/results.json ]; do sleep 0.1; done; echo saved first; kill -KILL $!"
    );
    project.write("serve.sh", script);
    let mut command = project.command("a.bench --out out --launch 'exec sh serve.sh'");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| std::fs::metadata(project.path("out/requests.jsonl")).is_ok_and(|file| file.len() > 0));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert!(project.read("out/server.log").contains("saved first"));
}

#[test]
fn a_server_that_exits_early_gives_its_last_lines() {
    let finished = project_at(free_port(), TWO).run("a.bench --launch 'echo out of memory >&2; exit 7'");
    finished.exits(3).says("exit status: 7").says("out of memory");
}

#[test]
fn a_server_that_already_holds_the_port_is_not_measured() {
    let server = Mock::answering_after(0);
    let project = Project::new().file("a.bench", server.scenario("", TWO));
    project.run("a.bench --launch 'sleep 30'").exits(3).says("already answers");
    assert_eq!(server.posts().len(), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn the_server_does_not_inherit_disabled_huge_pages() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let ours = status.lines().find_map(|line| line.strip_prefix("THP_enabled:")).unwrap().trim();
    let project = project_at(free_port(), TWO);
    project.run("a.bench --out out --launch 'grep THP_enabled /proc/self/status'").exits(3);
    assert!(project.read("out/server.log").trim().ends_with(ours));
}

/// Two targets that take turns on one port, and a matrix over them.
fn two_servers(scenario_keys: &str, load: &str) -> Project {
    let (port, program) = (free_port(), env!("CARGO_BIN_EXE_benchrun"));
    let target = |name: &str| {
        let launch = format!("echo starting {name}; exec '{program}' sim --port {port}");
        format!("[target.{name}]\nurl = \"http://127.0.0.1:{port}\"\nlaunch = {launch:?}\n")
    };
    let dataset = "dataset synthetic { input_tokens = 8; output_tokens = 3 }";
    let scenario = format!("scenario \"sweep\" {{\n{scenario_keys}\n{dataset}\n{load}\nassert ttft.max < 1m\n}}");
    Project::new().file("benchrun.toml", target("a") + &target("b")).file("a.bench", scenario)
}

#[test]
fn a_matrix_starts_each_server_once() {
    for (keys, cases) in
        [("targets = [a, b]; matrix { n = [1, 2, 3] }", 3), ("target = on; matrix { n = [1, 2, 3]; on = [a, b] }", 6)]
    {
        let project = two_servers(keys, "stage s { concurrency = 1; requests = n }");
        project.run("a.bench --out out").exits(0);
        assert_eq!(project.read("out/server.log").matches("starting").count(), 2, "{keys}");
        assert_eq!(project.json_lines("out/requests.jsonl").len(), 12);
        let scenarios = project.json("out/results.json")["scenarios"].take();
        let sizes = scenarios.as_array().unwrap().iter().map(|it| it["case"]["n"].as_str().unwrap());
        assert!(sizes.clone().is_sorted() && sizes.count() == cases);
        let judged = project.run("judge a.bench --results out --format json").exits(0).json();
        assert_eq!(judged["scenarios"][2]["stages"], scenarios[2]["stages"]);
    }
}

#[test]
fn a_matrix_that_stops_between_its_servers_keeps_what_it_recorded_and_does_not_pass() {
    for (signal, after_requests) in [(Signal::TERM, 5), (Signal::KILL, 5), (Signal::KILL, 9)] {
        let project = two_servers(
            "targets = [a, b]; matrix { n = [1, 2] }",
            "stage s { rate = 2; arrival = even; requests = 4 }",
        );
        let mut child =
            project.command("a.bench --out out").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let recorded =
            || std::fs::read_to_string(project.path("out/requests.jsonl")).unwrap_or_default().lines().count();
        eventually(|| recorded() >= after_requests);
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap();
        let judged = project.run("judge a.bench --results out --format json").exits(4).json();
        let requests =
            judged["scenarios"].as_array().unwrap().iter().map(|it| it["metrics"]["requests"].as_u64().unwrap());
        assert_eq!(requests.sum::<u64>(), recorded() as u64);
    }
}
