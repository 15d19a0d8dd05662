//! Servers that are down, die, stall or talk nonsense, and a client that is interrupted or out of room.

use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Barrier};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::{Value, json};

use crate::mock::{Mock, Wire, eventually, free_port, pause, scenario_at};
use crate::support::{Finished, Project};

const FOUR: &str = "stage s { rate = inf; requests = 4 }";

fn metrics(project: &Project) -> Value {
    project.json("out/results.json")["scenarios"][0]["metrics"].clone()
}

#[track_caller]
fn every_request_fails(kind: &str, message: &str, keys: &str, script: fn(&mut Wire) -> std::io::Result<()>) {
    let project = Project::new().file("a.bench", Mock::new(move |_, wire| script(wire)).scenario(keys, FOUR));
    project.run("a.bench --out out").exits(1).says(message);
    assert_eq!(metrics(&project)["errors_by_kind"], json!({ kind: 4 }));
    assert_eq!(metrics(&project)["ttft_ms"], Value::Null);
}

/// The program, after `limit` has been set in its shell.
fn limited(project: &Project, limit: &str, arguments: &str) -> Finished {
    let script = format!("{limit}; exec \"$0\" {arguments}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_benchrun")]).current_dir(project.path("")).output().unwrap().into()
}

fn start(project: &Project) -> Child {
    project.command("a.bench --out out").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn a_server_that_is_down_is_an_error_before_any_load() {
    let url = format!("http://127.0.0.1:{}", free_port());
    let project = Project::new().file("a.bench", scenario_at(&url, "", FOUR));
    project.run("a.bench --out out").exits(3).says(&url).says("refused");
    assert_eq!(project.json("out/results.json")["verdict"], "error");
    assert_eq!(project.read("out/requests.jsonl"), "");
}

#[test]
fn a_refusal_keeps_the_servers_words() {
    every_request_fails("http_429", "slow down", "", |wire| wire.whole(429, r#"{"error":{"message":"slow down"}}"#));
}

#[test]
fn a_connection_cut_midway_is_a_disconnection() {
    every_request_fails("disconnected", "disconnected", "", |wire| wire.begin().and(wire.token()).and(wire.cut()));
}

#[test]
fn bytes_that_are_not_http_are_a_bad_response() {
    every_request_fails("bad_response", "bad_response", "", |wire| wire.raw("SSH-2.0-OpenSSH\r\n\r\n"));
}

#[test]
fn silence_before_the_first_token_ends_at_the_timeout() {
    every_request_fails("timeout", "`timeout`", "timeout = 1s; stall_timeout = 10ms", |wire| {
        wire.begin().and(wire.hang())
    });
}

#[test]
fn pings_do_not_hide_a_stall() {
    every_request_fails("timeout", "stall_timeout", "stall_timeout = 300ms", |wire| {
        wire.begin().and(wire.token())?;
        loop {
            wire.chunk(": ping\n\n")?;
            pause(20);
        }
    });
}

#[test]
fn a_stream_that_never_ends_is_cut_at_the_timeout() {
    every_request_fails("timeout", "`timeout`", "timeout = 1s", |wire| {
        wire.begin()?;
        loop {
            wire.token()?;
            pause(1);
        }
    });
}

#[test]
fn a_redirect_is_not_followed() {
    every_request_fails("bad_response", "redirect", "", |wire| {
        wire.raw("HTTP/1.1 307 X\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n")
    });
}

#[test]
fn a_signal_saves_what_was_measured_and_runs_nothing_more() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let server = Mock::new(|request, wire| if request.number < 3 { wire.reply(3) } else { wire.hang() });
        let first = server.scenario("", "stage s { concurrency = 1; duration = 1h }");
        let project = Project::new().file("a.bench", first.clone() + &first.replace("\"load\"", "\"later\""));
        let child = start(&project);
        eventually(|| server.posts().len() == 4);
        kill_process(Pid::from_child(&child), signal).unwrap();
        Finished::from(child.wait_with_output().unwrap()).exits(code);

        let result = project.json("out/results.json");
        assert_eq!((&result["partial"], &result["not_run"]), (&json!(true), &json!(["later"])));
        assert_ne!(result["verdict"], "pass");
        let kinds: Vec<_> =
            project.json_lines("out/requests.jsonl").iter().map(|line| line["error"]["kind"].clone()).collect();
        assert_eq!(kinds, [json!(null), json!(null), json!(null), json!("cancelled")]);
    }
}

#[test]
fn a_client_that_falls_behind_is_inconclusive_and_says_so() {
    let server = Mock::answering_after(0);
    let project = Project::new().file("a.bench", server.scenario("", "stage s { rate = 50; duration = 2m }"));
    let child = start(&project);
    eventually(|| !server.posts().is_empty());
    kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
    pause(3500);
    kill_process(Pid::from_child(&child), Signal::CONT).unwrap();
    Finished::from(child.wait_with_output().unwrap()).exits(4).says("the client is the limit");
}

/// Runs one request, whose `reply` is written while the client is paused for two seconds.
fn paused_during(reply: fn(&mut Wire) -> std::io::Result<()>, keys: &str, assertion: &str) -> Finished {
    let steps = Arc::new(Barrier::new(2));
    let server_steps = steps.clone();
    let server = Mock::new(move |_, wire| {
        server_steps.wait();
        reply(wire)
    });
    let body = format!("stage s {{ rate = inf; requests = 1 }}; assert {assertion}");
    let project = Project::new().file("a.bench", server.scenario(keys, &body));
    let child = start(&project);
    eventually(|| !server.posts().is_empty());
    kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
    waitid(WaitId::Pid(Pid::from_child(&child)), WaitIdOptions::STOPPED).unwrap();
    steps.wait();
    pause(2000);
    kill_process(Pid::from_child(&child), Signal::CONT).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_reply_that_came_while_the_client_was_paused_is_not_called_slow() {
    let whole =
        |wire: &mut Wire| wire.whole(200, r#"{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]}"#);
    paused_during(|wire| wire.reply(3), "", "ttft.max < 1.9s").exits(4).says("the client");
    paused_during(whole, "stream = false; ignore_eos = false", "latency.max < 1.9s").exits(4).says("the client");
}

#[test]
fn a_time_limit_that_passed_while_the_client_was_paused_is_the_clients_error() {
    paused_during(|wire| wire.reply(3), "timeout = 1.9s", "requests == 1").exits(4).says("benchrun was paused");
}

#[test]
fn slow_tokens_that_came_while_the_client_was_paused_are_not_called_quick() {
    let slow = |wire: &mut Wire| {
        wire.begin().and_then(|()| wire.token())?;
        pause(1000);
        wire.token().and_then(|()| wire.end(2))
    };
    paused_during(slow, "ignore_eos = false", "tpot.max < 900ms").exits(4).says("the client");
}

#[test]
fn a_soft_limit_on_open_files_is_raised_and_a_hard_one_refused_up_front() {
    let server = Mock::answering_after(300);
    let project = Project::new().file("a.bench", server.scenario("", "stage s { concurrency = 128; requests = 128 }"));
    limited(&project, "ulimit -n 64", "a.bench").exits(3).says("ulimit -n");
    assert_eq!(server.posts().len(), 0);
    limited(&project, "ulimit -S -n 64", "a.bench --out out");
    assert_eq!((&metrics(&project)["requests"], &metrics(&project)["errors"]), (&json!(128), &json!(0)));
}

#[test]
fn running_out_of_files_midway_blames_the_client() {
    let source = Mock::answering_after(1000).scenario("", "stage s { rate = 1000; requests = 100 }");
    let project = Project::new().file("a.bench", source);
    limited(&project, "ulimit -n 64", "a.bench --out out").exits(4).says("Too many open files");
    assert_eq!(metrics(&project)["errors_by_kind"].as_object().unwrap().keys().collect::<Vec<_>>(), ["client"]);
}

#[test]
fn results_that_cannot_be_written_stop_the_run() {
    let source = Mock::answering_after(0).scenario("", "stage s { concurrency = 2; duration = 1h }");
    let project = Project::new().file("a.bench", source);
    let full_disk = "trap '' XFSZ; ulimit -f 64";
    limited(&project, full_disk, "a.bench --out out").exits(3).says("cannot write the results").says("requests.jsonl");
    assert_ne!(project.json("out/results.json")["verdict"], "pass");
}

#[test]
fn a_closed_pipe_is_an_error_and_the_results_remain() {
    let project = Project::new().file("a.bench", Mock::answering_after(0).scenario("", FOUR));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = project.command("a.bench --out out").stdout(writer).output().unwrap();
    Finished::from(output).exits(3).says("cannot write to standard output");
    assert_eq!(metrics(&project)["requests"], 4);
}
