//! Results survive signals and crashes.

use std::io::Read;
use std::process::{Child, Stdio};

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::mock::{Mock, eventually, pause};
use crate::support::Project;

const ENDLESS: &str = "stage s { concurrency = 2; duration = 1h }\nassert ttft.p50 < 1m";

fn start(project: &Project, arguments: &str) -> Child {
    project.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// The complete lines of a run's `requests.jsonl`.
fn flushed_records(project: &Project, run: &str) -> usize {
    let bytes = std::fs::read(project.path(&format!("{run}/requests.jsonl"))).unwrap_or_default();
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

fn exit_code(mut child: Child) -> Option<i32> {
    let child = std::cell::RefCell::new(&mut child);
    eventually(|| child.borrow_mut().try_wait().unwrap().is_some());
    child.borrow_mut().wait().unwrap().code()
}

#[test]
fn after_sighup_or_sigkill_a_run_is_reported_and_judged_as_partial() {
    for signal in [Signal::HUP, Signal::KILL] {
        let project = Project::new().file("a.bench", Mock::answering_after(5).scenario("", ENDLESS));
        let mut child = start(&project, "a.bench --out out");
        eventually(|| flushed_records(&project, "out") >= 5);
        send(&child, signal);
        // Under `nohup`, the child inherits an ignored SIGHUP and would run on.
        pause(200);
        child.kill().unwrap();
        child.wait().unwrap();

        project.run("report out").exits(0).says("partial").says("ttft");
        for format in ["html", "markdown", "junit", "csv", "vllm"] {
            project.run(&format!("report out --format {format}")).exits(0);
        }
        let judged = project.run("judge a.bench --results out --format json").exits(4).json();
        assert_eq!(judged["partial"], true);
        assert_eq!(judged["scenarios"][0]["metrics"]["requests"], flushed_records(&project, "out"));
    }
}

#[test]
fn killed_at_any_moment_a_run_has_nothing_yet_or_every_flushed_record() {
    let server = Mock::answering_after(1);
    let short =
        server.scenario("", "stage warm { rate = inf; requests = 4 }\nstage s { concurrency = 2; requests = 20 }");
    let scenarios = ["a", "b", "c"].map(|name| short.replace("\"load\"", &format!("{name:?}")));
    let project = Project::new().file("a.bench", scenarios.concat() + &server.scenario("", ENDLESS));
    let mut random = Xoshiro256PlusPlus::seed_from_u64(12);
    let mut runs_with_records = 0;
    for attempt in 0..50 {
        // The moments follow the run's progress, so that they cover all of it on a machine of any speed.
        let (posts, delay_ms) = (random.random_range(0..100_usize).saturating_sub(10), random.random_range(0..40));
        let (run, posts_before) = (format!("run{attempt}"), server.posts().len());
        let mut child = start(&project, &format!("a.bench --out {run}"));
        eventually(|| server.posts().len() >= posts_before + posts);
        pause(delay_ms);
        child.kill().unwrap();
        child.wait().unwrap();

        let flushed = flushed_records(&project, &run);
        let judged = project.run(&format!("judge a.bench --results {run} --format json"));
        if judged.code == Some(2) {
            assert_eq!(flushed, 0, "{run} was refused: {}", judged.stderr);
            continue;
        }
        let result = judged.exits(4).json();
        let requests = |scenario: &Value| scenario["metrics"]["requests"].as_u64().unwrap() as usize;
        let opened: usize = result["scenarios"].as_array().unwrap().iter().map(requests).sum();
        assert_eq!((opened, &result["partial"]), (flushed, &json!(true)), "{run}");
        runs_with_records += usize::from(opened > 0);
    }
    assert!(runs_with_records >= 20, "only {runs_with_records} runs had records");
}

#[test]
fn a_folder_that_a_run_is_writing_is_locked_until_the_run_dies() {
    let server = Mock::answering_after(5);
    let project = Project::new()
        .file("long.bench", server.scenario("", ENDLESS))
        .file("short.bench", server.scenario("", "stage s { rate = inf; requests = 1 }"));
    project.run("short.bench --out earlier").exits(0);
    let mut child = start(&project, "long.bench --out out");
    eventually(|| flushed_records(&project, "out") > 0);
    let upload = format!("short.bench --upload file://{}", project.path("out").display());
    for command in ["short.bench --out out", "judge short.bench --results earlier --out out", &upload] {
        project.run(&format!("{command} --overwrite")).exits(2).says("is locked");
    }
    project.run("report out").exits(0).says("partial");
    child.kill().unwrap();
    child.wait().unwrap();
    project.run("short.bench --out out --overwrite").exits(0);
    assert!(!project.path("out/unfinished.jsonl").exists());
}

#[test]
fn sigterm_saves_the_results_and_ends_the_run_while_its_output_is_blocked() {
    let assertions: String = (10..3_000).map(|limit| format!("assert ttft.max < {limit}m\n")).collect();
    let source =
        Mock::answering_after(0).scenario("", &format!("stage s {{ rate = inf; requests = 2 }}\n{assertions}"));
    let project = Project::new().file("a.bench", source);
    // Both streams share a pipe, which the assertions overfill.
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut command = project.command("a.bench --out out");
    let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    reader.read_exact(&mut [0; 2_000]).unwrap();
    send(&child, Signal::TERM);
    assert_eq!(exit_code(child), Some(143));
    assert_eq!(project.json("out/results.json")["scenarios"][0]["metrics"]["requests"], 2);
}
