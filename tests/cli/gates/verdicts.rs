//! Gates from end to end on the simulator: baselines, `judge`, `compare`, searches, aborts and server metrics.

use serde_json::Value;

use crate::support::Project;

/// A burst, which no stall of a busy machine can make the client late for.
fn scenario(target: &str, lines: &str) -> String {
    format!(
        "scenario \"chat\" {{
           target {{ backend = \"sim\"; {target} }}
           dataset synthetic {{ input_tokens = 16; output_tokens = 8 }}
           stage all {{ rate = inf; requests = 40 }}
           {lines}
         }}"
    )
}

fn saved_run(lines: &str) -> Project {
    let project = Project::new().file("a.bench", scenario("", lines));
    project.run("a.bench --out run").exits(0);
    project
}

fn first_assertion(results: &Value) -> &Value {
    &results["scenarios"][0]["assertions"][0]
}

#[test]
fn judging_a_saved_run_gives_the_runs_own_result_and_takes_new_assertions() {
    let project = saved_run("confidence = 95%\n assert itl.median < 1m\n assert every 1m: latency.mean < 1m");
    let judged = project.run("judge a.bench --results run --format json").exits(0).json();
    assert_eq!(judged["scenarios"], project.json("run/results.json")["scenarios"]);

    project.write("a.bench", scenario("", "assert output_tokens.max < 8"));
    project.run("judge a.bench --results run/results.json --out again").exits(1).says("output_tokens.max < 8");
    assert_eq!(first_assertion(&project.json("again/results.json"))["verdict"], "fail");
    project.run("judge a.bench --results again").exits(1);
    assert_eq!(project.json("run/results.json")["verdict"], "pass");
}

#[test]
fn judge_refuses_what_the_saved_run_cannot_answer() {
    let project = saved_run("");
    project.run("judge a.bench --results nowhere").exits(2).says("does not exist");
    project.run("judge a.bench --results run --out run --overwrite").exits(2).says("which is being read");
    project.write("b.bench", scenario("", "").replace("chat", "code"));
    project.run("judge b.bench --results run").exits(2).says("has no scenario `code`");
    project.write("b.bench", scenario("", "stage more { rate = 1; duration = 1s; assert errors == 0 }"));
    project.run("judge b.bench --results run").exits(2).says("has no stage `more`");
    project.write("run/requests.jsonl", project.read("run/requests.jsonl").split_once('\n').unwrap().1);
    project.run("judge a.bench --results run").exits(2).says("cut short");
}

/// Gives a run's unstreamed replies latencies near `ms`, and takes out all that the machine's noise left in it.
fn retime(project: &Project, run: &str, ms: f64) {
    let file = format!("{run}/requests.jsonl");
    let retimed = project.json_lines(&file).into_iter().map(|mut record| {
        let due = record["due_ms"].as_f64().unwrap();
        let latency = ms + (record["index"].as_u64().unwrap() * 17 % 40) as f64;
        for (instant, at) in [("sent", due), ("last_token", due + latency), ("done", due + latency)] {
            record[format!("{instant}_ms")] = at.into();
        }
        record.as_object_mut().unwrap().shift_remove("read_lag");
        format!("{record}\n")
    });
    project.write(&file, retimed.collect::<String>());
    project.rewrite_run(run, |case| case["recording"]["stalls"].as_array_mut().unwrap().clear());
}

#[test]
fn a_slower_server_fails_against_its_baseline_and_compares_as_worse() {
    let gate = "assert latency.min <= 1.5 * baseline.latency.min";
    let project = Project::new().file("a.bench", scenario("stream = false", gate));
    project.run("a.bench --out night1 --baseline night0 --allow-missing-baseline").exits(0);
    assert_eq!(first_assertion(&project.json("night1/results.json"))["skipped"], true);
    retime(&project, "night1", 100.0);
    project.run("judge a.bench --results night1 --baseline night0").exits(3).says("does not exist");
    project.run("judge a.bench --results night1 --baseline night1").exits(0);

    project.write("a.bench", scenario("stream = false; step_time = 300ms", gate));
    project.run("a.bench --out night2 --baseline night1").exits(1);
    retime(&project, "night2", 200.0);
    let changes = project.run("compare night1 night2 night1 --format json").exits(0).json();
    let rows = changes["scenarios"][0]["sections"][0]["metrics"].as_array().unwrap();
    let latency = rows.iter().find(|row| row["metric"] == "latency.median").unwrap();
    assert_eq!([&latency["changes"][0]["mark"], &latency["changes"][1]["mark"]], ["worse", "within_noise"]);
    project.run("compare night2 night1").exits(0).says("latency.median").says("better");
}

#[test]
fn runs_of_different_workloads_are_never_set_against_each_other() {
    let project = saved_run("");
    project.write("a.bench", scenario("", "assert ttft.max < 1000 * baseline.ttft.max").replace("40", "30"));
    project.run("a.bench --out other --baseline run").exits(3).says("another workload");
    project.run("compare run other").exits(4).says("the `requests` of stage `all` differs");
    project.run("compare run nowhere").exits(2).says("does not exist");
}

#[test]
fn a_search_brackets_the_highest_concurrency_that_is_served() {
    let search = "scenario \"limit\" {
        target { backend = \"sim\"; slots = 2; max_queue = 2; step_time = 60ms }
        dataset synthetic { input_tokens = 16; output_tokens = 4 }
        search limit { concurrency = 1..16; requests = 6; require errors == 0; assert capacity >= 2 }
    }";
    let project = Project::new().file("a.bench", search);
    project.run("a.bench --out run");
    let results = project.json("run/results.json");
    let stage = &results["scenarios"][0]["stages"][0];
    let capacity = stage["capacity"].as_f64().unwrap();
    assert!((2.0..=4.0).contains(&capacity) && stage["search"]["lowest_bad"].as_f64().unwrap() <= 6.0, "{stage}");
    project.write("a.bench", search.replace("errors == 0", "errors <= 5"));
    project.run("judge a.bench --results run").exits(2).says("other `require` lines");
}

#[test]
fn an_abort_ends_a_long_scenario_as_failed() {
    let lines = "stage long { rate = 40; duration = 1m }\n abort if error_rate > 20%";
    let project = Project::new().file("a.bench", scenario("fail_share = 60%", lines));
    project.run("a.bench --out run").exits(1).says("abort if error_rate > 20%");
    assert!(project.json("run/results.json")["scenarios"][0]["elapsed_s"].as_f64().unwrap() < 30.0);
}

#[test]
fn the_servers_own_counter_agrees_with_the_replies_and_an_unknown_metric_fails() {
    let lines = "assert server(\"vllm:generation_tokens_total\").increase == 320\n assert server(\"nonsense\").max < 1";
    let project = Project::new().file("a.bench", scenario("", lines));
    project.run("a.bench --out run").exits(1).says("have no `nonsense`");
    assert_eq!(first_assertion(&project.json("run/results.json"))["verdict"], "pass");
}
