//! Shards, `benchrun merge` and uploads.

use std::fs;
use std::process::{Child, Stdio};

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::mock::{Mock, eventually, pause};
use crate::support::{Finished, Project};

const SIMULATED: &str = r#"scenario "chat" {
  target { backend = "sim" }
  dataset file { path = "prompts.txt"; output_tokens = 2 }
  stage load { rate = inf; requests = 6 }
  assert requests == 6
}"#;

fn simulated() -> Project {
    Project::new().file("chat.bench", SIMULATED).file("prompts.txt", "one\ntwo\nthree\nfour\nfive\nsix\n")
}

fn start(project: &Project, arguments: &str) -> Child {
    project.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> Finished {
    child.wait_with_output().unwrap().into()
}

/// Changes what a saved shard recorded, so that no test rests on how promptly a busy machine starts processes.
fn amend(project: &Project, run: &str, change: impl FnOnce(&mut Value)) {
    project.rewrite_run(run, |entry| change(&mut entry["recording"]));
}

fn set_start(project: &Project, run: &str, ms: i64) {
    let time = DateTime::<Utc>::UNIX_EPOCH + TimeDelta::milliseconds(ms);
    amend(project, run, |recording| recording["started_at"] = json!(time));
}

/// The intact shards `a` and `b` of one run.
fn two_shards() -> Project {
    let project = simulated();
    for (run, shard) in [("a", "1/2"), ("b", "2/2")] {
        project.run(&format!("chat.bench --salt 7 --shard {shard} --out {run}")).exits(0);
        set_start(&project, run, 0);
    }
    project
}

fn merge(project: &Project, runs: &str) -> Finished {
    project.run(&format!("merge {runs} --out merged --overwrite"))
}

fn numbers(records: &[Value], field: &str) -> Vec<f64> {
    records.iter().map(|record| record[field].as_f64().unwrap()).collect()
}

#[test]
fn four_shards_send_the_whole_plan_and_merge_to_its_figures() {
    let server = Mock::new(|request, wire| {
        pause(request.number as u64 % 7 * 10);
        wire.reply(3)
    });
    let project = Project::new().file("load.bench", server.scenario("", "stage load { rate = 80; requests = 62 }"));
    project.run("load.bench --salt 7 --out whole");
    let time = (Utc::now() + TimeDelta::seconds(1)).to_rfc3339();
    let shard = |n| start(&project, &format!("load.bench --salt 7 --shard {n}/4 --start-at {time} --out {n}"));
    for (number, child) in (1..).zip([1, 2, 3, 4].map(shard)) {
        finish(child).exits(0);
        set_start(&project, &number.to_string(), 0);
    }
    let posts = server.posts();
    let bodies =
        |range: std::ops::Range<usize>| posts[range].iter().map(|it| it.body.to_string()).sorted().collect_vec();
    assert_eq!(bodies(0..62), bodies(62..posts.len()));

    // A busy machine may make it inconclusive, for lag, but it is never partial.
    merge(&project, "4 2 1 3");
    let (result, merged) = (project.json("merged/results.json"), project.json_lines("merged/requests.jsonl"));
    assert_eq!((&result["partial"], &result["scenarios"][0]["metrics"]["requests"]), (&json!(false), &json!(62)));
    let arrivals = |records: &[Value]| numbers(records, "due_ms").into_iter().sorted_by(f64::total_cmp).collect_vec();
    assert_eq!(arrivals(&merged), arrivals(&project.json_lines("whole/requests.jsonl")));

    let all = (1..=4).flat_map(|number| project.json_lines(&format!("{number}/requests.jsonl"))).collect_vec();
    let waits =
        numbers(&all, "first_token_ms").into_iter().zip(numbers(&all, "due_ms")).map(|(first, due)| first - due);
    let waits = waits.sorted_by(f64::total_cmp).collect_vec();
    let metrics = &result["scenarios"][0]["metrics"];
    for (name, rank) in [("median", 31), ("p90", 56), ("p99", 62)] {
        let found = metrics["ttft_ms"][name].as_f64().unwrap();
        assert!((found / waits[rank - 1] - 1.0).abs() < 0.002, "{name}: {found}");
    }
    assert_eq!(metrics["itl_ms"]["count"], 62 * 2);
}

/// When each stage of a saved shard began, by the wall clock.
fn stage_starts(project: &Project, run: &str) -> Vec<DateTime<Utc>> {
    let mut starts = Vec::new();
    for entry in &project.json_lines(&format!("{run}/run.jsonl"))[1..] {
        let zero: DateTime<Utc> = entry["recording"]["started_at"].as_str().unwrap().parse().unwrap();
        let offsets = numbers(entry["recording"]["spans"].as_array().unwrap(), "start_ms");
        starts.extend(offsets.into_iter().map(|ms| zero + TimeDelta::milliseconds(ms as i64)));
    }
    starts
}

#[test]
fn with_sync_shards_keep_in_step_through_pauses_targets_and_scenarios() {
    // Of each pair of requests, one takes much longer.
    let server = Mock::new(|request, wire| {
        pause(request.number as u64 % 2 * 2_000);
        wire.reply(3)
    });
    let stage = |name| format!("stage {name} {{ rate = inf; requests = 2 }}");
    let dataset = "dataset synthetic { input_tokens = 8; output_tokens = 3 }";
    let source = format!(
        "scenario \"paused\" {{ target = old; {dataset}; pause = 10ms; {}; {} }}\n\
         scenario \"two targets\" {{ targets = [old, new]; {dataset}; {} }}",
        stage("a"),
        stage("b"),
        stage("c"),
    );
    let config = format!("[target.old]\nurl = \"{0}\"\n[target.new]\nurl = \"{0}\"\n", server.url);
    let project = Project::new().file("load.bench", source).file("benchrun.toml", config);
    let sync = format!("file://{}", project.path("sync").display());
    let arguments = |number| format!("load.bench --shard {number}/2 --sync {sync} --out {number}");
    for child in [1, 2].map(|number| start(&project, &arguments(number))) {
        finish(child).exits(0);
    }
    let (first, second) = (stage_starts(&project, "1"), stage_starts(&project, "2"));
    assert_eq!((first.len(), second.len()), (4, 4));
    assert!(first.iter().zip(&second).all(|(a, b)| (*a - *b).abs().num_milliseconds() < 1_000), "{first:?} {second:?}");
    let salt = |run| project.json_lines(&format!("{run}/run.jsonl"))[1]["recording"]["salt"].take();
    assert_eq!(salt("1"), salt("2"));
    project.run(&format!("{} --overwrite", arguments(1))).exits(2).says("load is never sent twice");
}

#[test]
fn without_sync_shards_of_several_scenarios_get_a_warning() {
    let project = simulated().file("more.bench", SIMULATED.replace("\"chat\"", "\"more\""));
    project.run(". --shard 1/2").exits(0).says("--sync URL");
    assert!(!project.run("chat.bench --shard 1/2").exits(0).stderr.contains("--sync"));
}

#[test]
fn a_killed_shard_makes_the_merge_inconclusive() {
    let server = Mock::new(|request, wire| if request.number == 0 { wire.hang() } else { wire.reply(3) });
    let project = Project::new().file("load.bench", server.scenario("", "stage load { rate = inf; requests = 2 }"));
    let mut doomed = start(&project, "load.bench --shard 2/2 --out b");
    eventually(|| !server.posts().is_empty());
    doomed.kill().unwrap();
    doomed.wait().unwrap();
    project.run("load.bench --shard 1/2 --out a").exits(0);
    merge(&project, "b a").exits(4).says("shard 2/2 was interrupted");
    merge(&project, "b").exits(4).says("shard 1/2 is missing");
}

#[test]
fn a_shard_that_is_lost_repeated_or_damaged_gives_no_pass() {
    let project = two_shards();
    merge(&project, "a b").exits(0);
    merge(&project, "a").exits(4).says("shard 2/2 is missing");
    merge(&project, "a absent").exits(4).says("no run at `absent`");
    merge(&project, "a a").exits(4).says("shard 1/2 was given twice");
    merge(&project, "a b b").exits(4).says("shard 2/2 was given twice");
    assert_eq!(project.json_lines("merged/requests.jsonl").len(), 6);

    let records = project.read("b/requests.jsonl");
    for (damaged, reason) in [
        (records[..records.len() - 9].to_owned(), "is cut short"),
        (records.replacen("due_ms", "d", 1), "is damaged"),
        (project.read("a/requests.jsonl"), "is damaged"),
    ] {
        project.write("b/requests.jsonl", damaged);
        merge(&project, "a b").exits(4).says(reason);
    }
    project.write("b/requests.jsonl", records);
    amend(&project, "b", |recording| recording["ending"] = "interrupted".into());
    merge(&project, "a b").exits(4).says("shard 2/2 was interrupted");
    amend(&project, "b", |recording| recording["ending"] = json!({ "broken": "no route" }));
    merge(&project, "a b").exits(3).says("shard 2/2: no route");
}

#[test]
fn a_shard_of_another_run_is_left_out() {
    let project = two_shards();
    for (flags, reason) in [
        ("--shard 2/2 --salt 7 --seed 1", "differs in its `seed`"),
        ("--shard 2/2 --salt 7 --model another", "differs in its `targets`"),
        ("--shard 2/3 --salt 7", "the others are parts of 2"),
        ("--shard 2/2 --salt 8", "the same `--start-at`"),
        ("--salt 7", "is not a shard"),
    ] {
        project.run(&format!("chat.bench {flags} --out c --overwrite")).exits(0);
        merge(&project, "c a b --format json").exits(4).says(reason).says("`c`");
        assert_eq!(project.json_lines("merged/requests.jsonl").len(), 6);
    }
}

#[test]
fn hosts_may_keep_their_files_in_different_folders() {
    let project = two_shards().file("far/chat.bench", format!("# moved\n{SIMULATED}"));
    fs::copy(project.path("prompts.txt"), project.path("far/prompts.txt")).unwrap();
    project.run("far --salt 7 --shard 2/2 --out c").exits(0);
    set_start(&project, "c", 0);
    merge(&project, "a c").exits(0);
}

#[test]
fn clocks_are_shifted_and_a_late_start_gives_no_pass() {
    let project = two_shards();
    set_start(&project, "a", 250);
    merge(&project, "a b").exits(0);
    let mut due = numbers(&project.json_lines("merged/requests.jsonl"), "due_ms");
    due.sort_by(f64::total_cmp);
    assert_eq!(due, [0.0, 0.0, 0.0, 250.0, 250.0, 250.0]);
    let scrapes = |run| project.json_lines(&format!("{run}/scrapes.jsonl")).len();
    assert!(scrapes("merged") > 0 && [scrapes("a"), scrapes("b")].contains(&scrapes("merged")));

    set_start(&project, "a", 260);
    merge(&project, "a b").exits(4).says("shard 1/2 was late");
    for (length_ms, code) in [(5_000, 4), (6_000, 0)] {
        amend(&project, "b", |recording| recording["spans"][0]["end_ms"] = length_ms.into());
        merge(&project, "a b").exits(code);
    }
}

#[test]
fn merge_refuses_to_destroy_a_shard_or_to_merge_nothing() {
    let project = two_shards();
    project.run("merge a b/results.json --out b --overwrite").exits(2).says("`--out` is the shard");
    merge(&project, "absent").exits(2).says("nothing to merge");
    merge(&project, "a b").exits(0);
}

#[test]
fn a_run_is_uploaded_to_a_folder_and_replaced_only_with_overwrite() {
    let project = simulated();
    let url = format!("file://{}", project.path("store/run").display());
    project.run(&format!("chat.bench --upload {url} --out first")).exits(0);
    for name in ["results.json", "requests.jsonl", "report.html"] {
        assert_eq!(project.read(&format!("store/run/{name}")), project.read(&format!("first/{name}")));
    }
    project.run(&format!("chat.bench --upload {url} --out second")).exits(2).says("already holds a run");
    assert!(!project.path("second").exists());
    project.run(&format!("chat.bench --upload {url} --baseline {url} --out second --overwrite")).exits(0);
    assert_eq!(project.read("store/run/results.json"), project.read("second/results.json"));
    assert!(project.json("second/results.json")["scenarios"][0]["baseline"].is_object());
}

#[test]
fn a_failed_upload_exits_3_and_leaves_the_results() {
    let project = simulated();
    let url = format!("file://{}", project.path("prompts.txt/run").display());
    project.run(&format!("chat.bench --upload {url} --out kept")).exits(3).says("the results remain in `kept`");
    assert_eq!(project.json("kept/results.json")["verdict"], "pass");
    let refused = project.run("chat.bench --upload file://ann:hunter2@/run").exits(2);
    assert!(!refused.stderr.contains("hunter2"));
}

#[test]
#[cfg(not(feature = "buckets"))]
fn a_plain_build_says_how_to_get_buckets_and_kubernetes() {
    let project = simulated();
    project.run("chat.bench --upload s3://bucket/run").exits(2).says("--features buckets");
    project.run("kube render x.yaml --image y").exits(2).says("--features kube");
}
