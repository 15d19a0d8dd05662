//! `interleave` and `until = decided`, by what the servers received.

use std::net::TcpStream;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::mock::{Mock, eventually, free_port, pause};
use crate::support::Project;

const DATASET: &str = "dataset synthetic { input_tokens = uniform(4, 40); output_tokens = 3 }";
const RUN: &str = "a.bench --out out";

/// A scenario with the targets `a` and `b` at these servers.
fn two_targets(servers: [&Mock; 2], body: &str) -> Project {
    let [a, b] = servers.map(|server| &server.url);
    Project::new()
        .file("benchrun.toml", format!("target.a.url = \"{a}\"\ntarget.b.url = \"{b}\"\n"))
        .file("a.bench", format!("scenario \"s\" {{\ntargets = [a, b]\n{DATASET}\n{body}\n}}\n"))
}

/// These fields of a target's requests, in the order of the plan.
fn requests(project: &Project, target: &str, fields: &[&str]) -> Vec<Vec<Value>> {
    let own = project.json_lines("out/requests.jsonl").into_iter().filter(|request| request["target"] == target);
    let in_order = own.sorted_by_key(|request| (request["stage"].to_string(), request["index"].as_u64()));
    in_order.map(|request| fields.iter().map(|field| request[field].clone()).collect()).collect()
}

fn stage(project: &Project, index: usize) -> Value {
    project.json("out/results.json")["scenarios"][0]["stages"][index].clone()
}

#[test]
fn targets_take_turns_and_never_have_load_at_once() {
    let (busy, overlaps) = (Arc::new([0, 0].map(AtomicUsize::new)), Arc::new(AtomicUsize::new(0)));
    let [a, b] = [0, 1].map(|own| {
        let (busy, overlaps) = (busy.clone(), overlaps.clone());
        Mock::new(move |_, wire| {
            busy[own].fetch_add(1, SeqCst);
            pause(60);
            overlaps.fetch_add(busy[1 - own].load(SeqCst), SeqCst);
            busy[own].fetch_sub(1, SeqCst);
            wire.reply(3)
        })
    });
    let project = two_targets([&a, &b], "interleave = 100ms\nstage s { rate = 20; duration = 350ms; arrival = even }");
    project.run(RUN).says("the targets took turns, in 4 measured rounds of 100ms blocks");
    let named = |server: &Mock, name| server.posts().into_iter().map(move |post| (post.at, name));
    let order: String = named(&a, 'A').chain(named(&b, 'B')).sorted().map(|(_, name)| name).collect();
    assert_eq!(order, ["AABB", "BBAA", "AABB", "BA"].concat());
    assert_eq!(overlaps.load(SeqCst), 0);
    assert_eq!(
        [0, 1].map(|index| stage(&project, index)["metrics"]["offered_rate"].as_f64().unwrap().round()),
        [20.0; 2]
    );
}

#[test]
fn interleaving_changes_neither_the_requests_nor_their_offsets() {
    let (a, b) = (Mock::answering_after(0), Mock::answering_after(0));
    let load = "stage r { rate = 50; requests = 9; warmup = true }\nstage s { rate = ramp(20, 80); duration = 600ms }";
    let sent = |keys: &str| {
        let project = two_targets([&a, &b], &format!("{keys}\n{load}"));
        project.run(RUN);
        let result = project.json("out/results.json");
        ["a", "b"].map(|target| {
            let stages = result["scenarios"][0]["stages"].as_array().unwrap();
            let offset_ms = |name: &Value, due_ms: f64| {
                let stage = stages.iter().find(|it| it["target"] == target && it["name"] == *name).unwrap();
                let blocks = stage["blocks"].as_array().cloned().unwrap_or(vec![stage.clone()]);
                let ms = |block: &Value, edge: &str| block[edge].as_f64().unwrap() * 1e3;
                blocks.iter().map(|it| (due_ms.min(ms(it, "end_s")) - ms(it, "start_s")).max(0.0)).sum::<f64>().round()
            };
            let found = requests(&project, target, &["stage", "index", "asked_input_tokens", "due_ms"]);
            found.into_iter().map(|it| (it[..3].to_vec(), offset_ms(&it[0], it[3].as_f64().unwrap()))).collect_vec()
        })
    };
    let whole = sent("");
    assert!(whole[0].len() > 20 && whole[0] == whole[1]);
    assert_eq!(sent("interleave = 130ms"), whole);
}

#[test]
fn a_closed_loop_with_only_requests_sends_every_one_to_a_slow_target_too() {
    let (a, b) = (Mock::answering_after(5), Mock::answering_after(30));
    let project = two_targets([&a, &b], "interleave = 100ms\nstage s { concurrency = 2; requests = 90 }");
    project.run(RUN);
    let expected = (0..90).map(|index| vec![json!(index)]).collect_vec();
    assert_eq!(["a", "b"].map(|target| requests(&project, target, &["index"])), [expected.clone(), expected]);
    assert!(stage(&project, 1)["blocks"].as_array().unwrap().len() > 1);
}

#[test]
fn each_round_of_a_timed_closed_loop_begins_with_the_same_request_on_both() {
    let (a, b) = (Mock::answering_after(5), Mock::answering_after(60));
    let project = two_targets([&a, &b], "interleave = 200ms\nstage s { concurrency = 1; duration = 600ms }");
    project.run(RUN);
    let spans = &project.json_lines("out/run.jsonl")[1]["recording"]["spans"];
    let of_blocks = |span: usize, field: &str| {
        spans[span]["blocks"].as_array().unwrap().iter().map(|block| block[field].as_u64().unwrap()).collect_vec()
    };
    let (firsts, slow) = (of_blocks(0, "first"), of_blocks(1, "started"));
    assert!(firsts.len() == 3 && firsts == of_blocks(1, "first") && slow.iter().all(|count| *count <= 4), "{spans}");
    let expected = firsts.iter().zip(slow).flat_map(|(first, count)| *first..first + count);
    assert_eq!(requests(&project, "b", &["index"]), expected.map(|index| vec![json!(index)]).collect_vec());
}

#[test]
fn a_saved_run_is_judged_alike_and_only_as_the_load_that_it_was() {
    let (a, b) = (Mock::answering_after(0), Mock::answering_after(150));
    let rule = "assert target(\"b\").latency.median <= 1.1 * target(\"a\").latency.median";
    let project =
        two_targets([&a, &b], &format!("interleave = 200ms\nstage s {{ rate = 30; duration = 600ms }}\n{rule}"));
    project.run(RUN).exits(1);
    project.run("judge a.bench --results out --out again").exits(1);
    assert_eq!(project.json("again/results.json")["scenarios"], project.json("out/results.json")["scenarios"]);
    let unbroken =
        project.read("a.bench").replace("interleave = 200ms", "").replace(rule, "assert latency.median < 1m");
    project.write("b.bench", unbroken);
    project.run("judge b.bench --results out").exits(4).says("`interleave` differs");

    let page = project.read("out/report.html");
    assert!(page.contains("Over time on a") && page.contains("Over time on b"));
    let exported = project.run("report out --format vllm --target a").exits(0).json();
    assert_eq!(exported["duration"], stage(&project, 0)["metrics"]["duration_s"]);
}

#[test]
fn an_abort_names_the_target_whose_requests_failed() {
    let (a, b) = (Mock::answering_after(0), Mock::new(|_, wire| wire.whole(500, "{}")));
    let body = "interleave = 300ms\nstage s { rate = 100; duration = 1m }\nabort if error_rate > 20%";
    let project = two_targets([&a, &b], body);
    project.run(RUN).exits(1);
    assert_eq!(project.json_lines("out/run.jsonl")[1]["recording"]["ending"]["aborted"]["target"], "b");
}

#[test]
fn a_run_that_is_killed_opens_as_partial_with_its_blocks() {
    let (a, b) = (Mock::answering_after(0), Mock::answering_after(0));
    let project = two_targets([&a, &b], "interleave = 200ms\nstage s { rate = 20; duration = 1m; arrival = even }");
    let mut child = project.command(RUN).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| b.posts().len() > 16);
    child.kill().unwrap();
    child.wait().unwrap();
    project.run("judge a.bench --results out --out again").exits(4).says("partial");
    let stage = &project.json("again/results.json")["scenarios"][0]["stages"][1];
    assert!(stage["blocks"].as_array().unwrap().len() >= 3, "{stage}");
    assert!((12.0..28.0).contains(&stage["metrics"]["offered_rate"].as_f64().unwrap()), "{stage}");
}

#[test]
fn launched_servers_run_side_by_side_and_are_all_stopped() {
    let (program, ports) = (env!("CARGO_BIN_EXE_benchrun"), [free_port(), free_port()]);
    let target = |(name, port): (&str, u16)| {
        let launch = format!("echo starting; exec '{program}' sim --port {port}");
        format!("target.{name} = {{ url = \"http://127.0.0.1:{port}\", launch = \"{launch}\" }}\n")
    };
    let body = "targets = [a, b]\ninterleave = 100ms\nstage s { concurrency = 1; duration = 300ms }";
    let project = Project::new()
        .file("benchrun.toml", ["a", "b"].into_iter().zip(ports).map(target).join(""))
        .file("a.bench", format!("scenario \"s\" {{\n{DATASET}\n{body}\n}}\n"));
    project.run(RUN).exits(0);
    let log = project.read("out/server.log");
    assert_eq!(log.lines().filter(|line| line.ends_with("starting")).collect_vec(), ["[a] starting", "[b] starting"]);
    assert!(ports.iter().all(|port| TcpStream::connect(("127.0.0.1", *port)).is_err()));
}

#[test]
fn shards_are_refused_before_any_load() {
    let (a, b) = (Mock::answering_after(0), Mock::answering_after(0));
    let until = "confidence = 95%\nstage s { rate = 9; duration = 1s; until = decided }\nassert ttft.median < 1s";
    for (body, key) in [("interleave = 1s\nstage s { rate = 9; duration = 1s }", "`interleave`"), (until, "`until")] {
        two_targets([&a, &b], body).run("a.bench --shard 1/2").exits(2).says("cannot be split").says(key);
    }
    assert!(a.posts().is_empty());
}

fn until_decided(server: &Mock, load: &str, rest: &str) -> Project {
    let body = format!("confidence = 95%\nstage s {{ {load}; until = decided }}\n{rest}");
    Project::new().file("a.bench", server.scenario("", &body))
}

#[test]
fn a_stage_stops_early_on_a_clear_pass_and_on_a_clear_failure() {
    for (load, limit, code) in [("rate = 40", "1m", 0), ("concurrency = 8", "1ms", 1), ("rate = 40", "1ms", 1)] {
        let (server, rule) = (Mock::answering_after(200), format!("assert latency.median < {limit}"));
        let project = until_decided(&server, &format!("{load}; requests = 1000"), &rule);
        project.run(RUN).exits(code).says("stage `s` was decided after");
        let (sent, stage) = (server.posts().len(), stage(&project, 0));
        assert!((50..900).contains(&sent) && stage["metrics"]["requests"] == sent, "{sent} {stage}");
        assert_eq!(stage["decided_at"].as_f64(), Some(sent as f64 / 1000.0));
        project.run("judge a.bench --results out").exits(code);
    }
}

#[test]
fn a_stage_uses_its_whole_budget_while_any_assertion_is_open() {
    let server = Mock::answering_after(0);
    // No 200 requests can show an error rate to be under 0.1%.
    let rules = "assert latency.median < 1m\nassert error_rate < 0.1%";
    let project = until_decided(&server, "concurrency = 4; requests = 200", rules);
    project.run(RUN).exits(4);
    assert_eq!((server.posts().len(), &stage(&project, 0)["decided_at"]), (200, &Value::Null));
}

#[test]
fn a_first_night_uses_its_whole_budget_and_the_next_stops_early_against_it() {
    let slowed = Arc::new(AtomicUsize::new(0));
    let delay = slowed.clone();
    let server = Mock::new(move |_, wire| {
        pause(100 + delay.load(SeqCst) as u64);
        wire.reply(3)
    });
    let rule = "assert latency.median <= 1.1 * baseline.latency.median";
    let project = until_decided(&server, "rate = 40; requests = 600", rule);
    project.run("a.bench --out first --baseline none --allow-missing-baseline").exits(0);
    assert_eq!(server.posts().len(), 600);
    slowed.store(400, SeqCst);
    project.run("a.bench --out out --baseline first").exits(1).says("was decided after");
    assert!(server.posts().len() < 1150);
}

#[test]
fn the_load_resumes_if_the_last_replies_undo_the_decision() {
    // The sixtieth request is held until the load has stopped for a while, and the ones after it fail. So no look sees
    // an error, and the verdict on the whole stage is open.
    let (received, has_stopped) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let server = Mock::new(move |request, wire| {
        received.fetch_add(1, SeqCst);
        let mut seen = 0;
        while request.number == 60 && std::mem::replace(&mut seen, received.load(SeqCst)) != seen {
            pause(1000);
        }
        has_stopped.fetch_add((request.number == 60).into(), SeqCst);
        let fails = request.number > 60 && request.number % 2 == 0 && has_stopped.load(SeqCst) == 0;
        if fails { wire.whole(500, "{}") } else { wire.reply(3) }
    });
    let project = until_decided(&server, "rate = 100; arrival = even; requests = 1200", "assert error_rate < 25%");
    project.run(RUN);
    assert!(stage(&project, 0)["blocks"].as_array().is_some_and(|blocks| blocks.len() > 1), "{}", stage(&project, 0));
    let indexes = project.json_lines("out/requests.jsonl").iter().filter_map(|it| it["index"].as_u64()).sorted();
    assert_eq!(indexes.collect_vec(), (0..server.posts().len() as u64).collect_vec());
}

#[test]
fn interleaved_targets_stop_together_after_an_even_round_and_a_later_stage_still_runs() {
    let (a, b) = (Mock::answering_after(0), Mock::answering_after(100));
    let rule = "assert target(\"b\").latency.median <= target(\"a\").latency.median";
    let stages = format!(
        "stage s {{ rate = 100; duration = 10s; until = decided; {rule} }}\nstage t {{ rate = 50; requests = 3 }}"
    );
    let project = two_targets([&a, &b], &format!("interleave = 100ms\nconfidence = 95%\n{stages}"));
    project.run(RUN).exits(1).says("stage `s` was decided after");
    let rounds = [0, 1].map(|index| stage(&project, index)["blocks"].as_array().unwrap().len());
    assert!(rounds[0] == rounds[1] && rounds[0] % 2 == 0 && (8..100).contains(&rounds[0]), "{rounds:?}");
    assert_eq!([2, 3].map(|index| stage(&project, index)["metrics"]["requests"].clone()), [3, 3]);
}
