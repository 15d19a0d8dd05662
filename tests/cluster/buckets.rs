//! Runs and datasets in S3.

use crate::faulty_proxy::{FaultyProxy, WriteFault};
use crate::process::free_port;
use crate::s3::{S3, SECRET_KEY};
use crate::support::{Finished, Project};

const SCENARIO: &str = r#"scenario "chat" {
  target { backend = "sim" }
  dataset file { path = env("PROMPTS", "prompts.txt"); output_tokens = 2 }
  stage load { rate = inf; requests = 4 }
  assert requests == baseline.requests
}"#;

fn project() -> Project {
    Project::new().file("chat.bench", SCENARIO).file("prompts.txt", "one\ntwo\nthree\nfour\n")
}

#[test]
#[ignore = "needs .ci/cluster/install"]
fn a_run_goes_to_a_bucket_and_comes_back() {
    let project = project();
    let s3 = S3::start(&project);
    let run = |arguments: &str| s3.run(&project, arguments);
    let nightly = "chat.bench --baseline s3://benchmarks/last --upload s3://benchmarks/last";
    run(&format!("{nightly} --allow-missing-baseline")).exits(0).says("uploaded to s3://benchmarks/last");
    run(nightly).exits(2).says("already holds a run");
    let second = run(&format!("{nightly} --overwrite --format json")).exits(0).json();
    assert_eq!(second["scenarios"][0]["assertions"][0]["limit"], 4.0);
    run("report s3://benchmarks/last/results.json --format markdown").exits(0).says("chat");
    run("report s3://benchmarks/las --format markdown").exits(2).says("no run at `s3://benchmarks/las`");

    // Any text will do for prompts, and this is the one that the bucket has.
    let mut from_bucket = s3.command(&project, "chat.bench --baseline absent --allow-missing-baseline");
    Finished::from(from_bucket.env("PROMPTS", "s3://benchmarks/last/summary.md").output().unwrap()).exits(0);
    let absent = from_bucket.env("PROMPTS", "s3://benchmarks/absent.txt").output().unwrap();
    Finished::from(absent).exits(2).says("cannot read `s3://benchmarks/absent.txt`");

    let names = std::fs::read_dir(project.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    let copies = names.filter(|name| name.to_string_lossy().starts_with("benchrun-") && name != "benchrun-results");
    assert_eq!(copies.count(), 0);
}

#[test]
#[ignore = "needs .ci/cluster/install"]
fn a_history_in_a_bucket_takes_runs_at_once_and_gates_them() {
    let project = project();
    let s3 = S3::start(&project);
    let nightly = "chat.bench --history s3://benchmarks/history";
    s3.run(&project, "chat.bench --history s3://misspelt/history --allow-missing-baseline")
        .exits(3)
        .says("NoSuchBucket");
    let start = |_| s3.command(&project, &format!("{nightly} --allow-missing-baseline --quiet")).spawn().unwrap();
    for mut child in [0, 1].map(start) {
        assert!(child.wait().unwrap().success());
    }
    s3.run(&project, nightly).exits(0).says("has 3 of 10 runs");
    s3.run(&project, "history accept s3://benchmarks/history").exits(0);
    s3.run(&project, "history show s3://benchmarks/history").exits(0).says("3 runs; the reference has 1 of 10");
}

#[test]
#[ignore = "needs .ci/cluster/install"]
fn a_file_larger_than_one_part_arrives_whole() {
    let body = "dataset synthetic { input_tokens = 8; output_tokens = 1 }; stage load { rate = inf; requests = 100 }";
    // Each record repeats the model's name.
    let target = format!("target {{ backend = \"sim\"; model = \"{}\" }}", "m".repeat(100_000));
    let project = Project::new().file("large.bench", format!("scenario \"large\" {{ {target}; {body} }}"));
    let s3 = S3::start(&project);
    s3.run(&project, "large.bench --shard 1/1 --out shard --upload s3://benchmarks/shard").exits(0);
    s3.run(&project, "merge s3://benchmarks/shard --out merged").exits(0);
    let records = project.read("shard/requests.jsonl");
    assert!(records.len() > 8 << 20 && records == project.read("merged/requests.jsonl"));
}

#[test]
#[ignore = "needs .ci/cluster/install"]
fn a_bucket_that_refuses_or_is_absent_is_not_a_missing_baseline() {
    let project = project();
    let s3 = S3::start(&project);
    let arguments = |bucket| {
        format!("chat.bench --baseline s3://{bucket}/last --allow-missing-baseline --upload s3://{bucket}/new")
    };
    s3.run(&project, &arguments("misspelt")).exits(3).says("NoSuchBucket");
    let mut command = s3.command(&project, &format!("{} --out refused", arguments("benchmarks")));
    let refused = Finished::from(command.env("AWS_SECRET_ACCESS_KEY", "a-wrong-secret\n").output().unwrap());
    let refused = refused.exits(3).says("SignatureDoesNotMatch");
    assert_eq!(project.json("refused/results.json")["verdict"], "error");
    assert!(!format!("{refused:?}{}", project.read("refused/results.json")).contains("a-wrong-secret"));
}

#[test]
#[ignore = "needs .ci/cluster/install"]
fn a_conditional_write_is_retried_after_a_reset_or_a_409() {
    let project = project();
    let s3 = S3::start(&project);
    for fault in [WriteFault::ResetBeforeWrite, WriteFault::ResetAfterWrite, WriteFault::Conflict] {
        let proxy = FaultyProxy::start(s3.port, &[fault]);
        let url = format!("s3://benchmarks/{fault:?}");
        let mut command = s3.command(&project, &format!("chat.bench --allow-missing-baseline --upload {url}"));
        Finished::from(command.env("AWS_ENDPOINT", &proxy.url).output().unwrap()).exits(0).says("uploaded to");
        assert_eq!(proxy.faults_left(), 0);
        s3.run(&project, &format!("report {url}")).exits(0).says("chat");
    }
}

#[test]
#[ignore = "needs .ci/cluster/install"]
fn a_409_on_the_start_decision_does_not_cancel_the_run() {
    let project = project();
    let s3 = S3::start(&project);
    // A worker's first conditional write says that it is ready, and its second that all are.
    let faults = [WriteFault::ResetAfterWrite, WriteFault::None, WriteFault::Conflict, WriteFault::ResetBeforeWrite];
    let proxy = FaultyProxy::start(s3.port, &faults);
    let mut worker = s3.command(&project, "kube worker --results s3://benchmarks/run --workers 1 --index 0");
    worker.env("AWS_ENDPOINT", &proxy.url).env("BENCHRUN_SCENARIO", SCENARIO);
    Finished::from(worker.output().unwrap()).exits(0).says("uploaded to s3://benchmarks/run/shards/1");
    assert_eq!(proxy.faults_left(), 0);
}

#[test]
#[ignore = "needs half a minute of retries"]
fn a_failed_upload_is_retried_and_leaves_the_local_results() {
    let project = project();
    let mut command = project.command("chat.bench --allow-missing-baseline --out kept --upload s3://benchmarks/run");
    command.env_clear().envs([("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)]);
    command.env("AWS_ENDPOINT", format!("http://127.0.0.1:{}", free_port()));
    Finished::from(command.output().unwrap()).exits(3).says("the results remain in `kept`").says(" retries");
    assert_eq!(project.json("kept/results.json")["verdict"], "pass");
}
