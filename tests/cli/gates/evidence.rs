//! Verdicts on servers that mislead, over real HTTP.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::mock::Mock;
use crate::support::Project;

const TWO: &str = "stage s { concurrency = 1; requests = 2 }";

#[test]
fn users_who_carry_on_after_a_warm_up_are_due_only_when_free() {
    let server = Mock::answering_after(400);
    let stages =
        "stage warm { concurrency = 2; duration = 100ms; warmup = true }\nstage s { concurrency = 2; requests = 4 }";
    let project = Project::new().file("a.bench", server.scenario("", stages));
    project.run("a.bench --out out");
    let (warm, measured): (Vec<_>, Vec<_>) =
        project.json_lines("out/requests.jsonl").into_iter().partition(|it| it["stage"] == "warm");
    let earliest = |records: &[serde_json::Value], field: &str| {
        records.iter().map(|it| it[field].as_f64().unwrap()).fold(f64::MAX, f64::min)
    };
    assert!(warm.len() < 2 || earliest(&measured, "due_ms") >= 400.0);
    assert_eq!(measured.len(), 4);
}

#[test]
fn short_replies_pass_only_if_the_length_is_a_cap() {
    let server = Mock::new(|_, wire| wire.reply(1));
    let run = |keys| Project::new().file("a.bench", server.scenario(keys, TWO)).run("a.bench");
    run("").exits(4).says("2 of 2 replies were far shorter").says("`ignore_eos = false`");
    run("ignore_eos = false").exits(0);
}

#[test]
fn a_closed_stage_that_the_cap_cuts_gives_no_pass() {
    let server = Mock::answering_after(0);
    let body = "requests = 3\nstage s { concurrency = 1; duration = 1h; assert errors == 0 }";
    Project::new().file("a.bench", server.scenario("", body)).run("a.bench").exits(4).says("`requests` cut `s`");
}

#[test]
fn a_stage_that_the_cap_would_cut_is_refused_before_any_load() {
    let server = Mock::answering_after(0);
    let body = "requests = 3\nstage s { rate = 1000; duration = 2s; assert errors == 0 }";
    let project = Project::new().file("a.bench", server.scenario("", body));
    project.run("check a.bench").exits(2).says("could never pass");
    project.run("a.bench").exits(2);
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_folder_filter_or_tag_that_selects_nothing_is_refused() {
    let server = Mock::answering_after(0);
    let scenario = server.scenario("", &format!("tags = [\"fast\"]\n{TWO}"));
    let project = Project::new().file("a.bench", scenario).file("lib/b.bench", "param users = 1");
    project.run("a.bench lib").exits(2).says("`lib` holds no `scenario`");
    project.run("a.bench --filter load --filter zzz").exits(2).says("`--filter zzz` selects no scenario");
    project.run("a.bench --tag fast --tag fsat").exits(2).says("`--tag fsat` selects no scenario");
    project.run("a.bench lib/b.bench --filter load --tag fast").exits(0);
}

#[test]
fn a_scenario_whose_every_assertion_was_skipped_is_shown_as_skipped() {
    let server = Mock::answering_after(0);
    let body = format!("{TWO}\nassert ttft.max < 2 * baseline.ttft.max");
    let project = Project::new().file("a.bench", server.scenario("", &body));
    project
        .run("a.bench --out out --allow-missing-baseline")
        .exits(0)
        .says("SKIP load")
        .says("0 passed; 0 failed; 1 skipped");
    assert!(project.read("out/summary.md").contains("benchrun: skip"));
    assert_eq!(project.json("out/results.json")["scenarios"][0]["skipped"], true);
}

#[test]
fn a_baseline_must_have_read_the_same_rows() {
    let server = Mock::answering_after(0);
    let body = "stage s { concurrency = 1; requests = 2; dataset file { path = \"d.txt\"; output_tokens = 3 } }
        assert requests == baseline.requests";
    let project = Project::new().file("a.bench", server.scenario("", body)).file("d.txt", "one\ntwo\n");
    project.run("a.bench --out before --allow-missing-baseline").exits(0);
    project.write("d.txt", "one\r\ntwo\r\n");
    project.run("a.bench --baseline before").exits(0);
    project.write("d.txt", "one\nthree\n");
    project.run("a.bench --baseline before").exits(3).says("content of the dataset's file");
}

#[test]
fn the_metrics_of_listed_replicas_are_added_up() {
    let replica = |started: u32, step: usize| {
        let scrapes = AtomicUsize::new(0);
        Mock::routed(None, move |_, wire| {
            let count = step * scrapes.fetch_add(1, SeqCst).min(1);
            wire.whole(200, &format!("process_start_time_seconds {started}\nserved_total {count}\n"))
        })
    };
    let (server, a, b) = (Mock::answering_after(0), replica(1, 10), replica(2, 5));
    let keys = format!("metrics_url = [\"{}\", \"{}\"]", a.url, b.url);
    let rules =
        "assert server(\"served_total\").increase == 15\nassert server(\"served_total{replica=2}\").increase == 5";
    Project::new().file("a.bench", server.scenario(&keys, &format!("{TWO}\n{rules}"))).run("a.bench").exits(0);
}

#[test]
fn a_scrape_that_is_turned_away_is_tried_again() {
    let scrapes = AtomicUsize::new(0);
    let metrics = Mock::routed(None, move |_, wire| match scrapes.fetch_add(1, SeqCst) {
        0 => wire.whole(429, ""),
        _ => wire.whole(200, "preempted_total 50\n"),
    });
    let server = Mock::answering_after(0);
    let body = format!("{TWO}\nassert server(\"preempted_total\").increase == 0");
    let scenario = server.scenario(&format!("metrics_url = \"{}\"", metrics.url), &body);
    Project::new().file("a.bench", scenario).run("a.bench").exits(0);
}

#[test]
fn a_probe_can_be_good_by_a_servers_counter() {
    let metrics = Mock::routed(None, |_, wire| wire.whole(200, "preempted_total 50\n"));
    let server = Mock::answering_after(0);
    let search = "search s {
        concurrency = 1..2; requests = 12
        require server(\"preempted_total\").increase == 0
        assert capacity >= 2
    }";
    let scenario = server.scenario(&format!("metrics_url = \"{}\"", metrics.url), search);
    Project::new().file("a.bench", scenario).run("a.bench").exits(0);
}
