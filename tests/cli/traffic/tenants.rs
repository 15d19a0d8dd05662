//! Several loads at once on one server.

use std::process::Stdio;

use chrono::{TimeDelta, Utc};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::mock::{Mock, Received, eventually, pause};
use crate::support::{Finished, Project};

const RUN: &str = "a.bench --out out";

fn project(server: &Mock, keys: &str, body: &str) -> Project {
    Project::new().file("a.bench", server.scenario(keys, body))
}

fn result(project: &Project) -> Value {
    project.json("out/results.json")["scenarios"][0].clone()
}

fn requests_of(project: &Project, run: &str, tenant: &str) -> Vec<Value> {
    let own = project.json_lines(&format!("{run}/requests.jsonl")).into_iter().filter(|it| it["tenant"] == tenant);
    own.sorted_by_key(|request| request["index"].as_u64()).collect()
}

/// The tests give each tenant its own name as its model.
fn is_of(request: &Received, tenant: &str) -> bool {
    request.body["model"] == tenant
}

#[test]
fn a_bulk_tenant_pushes_chat_out_of_its_slo_and_every_report_says_whose_and_when() {
    let scenario = |bulk: &str| {
        format!(
            r#"scenario "shared" {{
              target {{ backend = "sim"; slots = 4; step_time = 50ms }}
              stage mixed {{
                duration = 6s
                {bulk}
                tenant chat {{
                  rate = 5
                  dataset synthetic {{ input_tokens = uniform(8, 64); output_tokens = 2 }}
                  assert every 3s: ttft.median < 1s
                }}
              }}
            }}"#
        )
    };
    let bulk =
        "tenant bulk { concurrency = 8 * floor(t / 3); dataset synthetic { output_tokens = 40 }; assert errors == 0 }";
    let project = Project::new().file("alone.bench", scenario("")).file("a.bench", scenario(bulk));
    project.run("alone.bench --out alone").exits(0);
    let whose = "for tenant `chat` in stage `mixed`";
    project.run(RUN).exits(1).says(&format!("assertion failed {whose}")).says("3s to 6s").says("mixed: bulk");

    let arrivals = |run| {
        requests_of(&project, run, "chat")
            .iter()
            .map(|it| json!([it["due_ms"], it["asked_input_tokens"]]))
            .collect_vec()
    };
    assert!(arrivals("out").len() > 15);
    assert_eq!(arrivals("out"), arrivals("alone"));

    let result = result(&project);
    let verdicts = result["assertions"].as_array().unwrap().iter().map(|it| json!([it["tenant"], it["verdict"]]));
    assert_eq!(verdicts.collect_vec(), [json!(["bulk", "pass"]), json!(["chat", "fail"])]);
    let counts = ["bulk", "chat"].map(|tenant| requests_of(&project, "out", tenant).len());
    assert_eq!([0, 1].map(|index| result["tenants"][index]["metrics"]["requests"].clone()), counts);
    assert_eq!(result["stages"][0]["metrics"]["requests"], counts[0] + counts[1]);

    let page = project.read("out/report.html");
    let (before, chats) = page.split_once("Over time for tenant chat").unwrap();
    assert!(
        before.contains("Over time for tenant bulk")
            && !before.contains("p50 limit 1s")
            && chats.contains("p50 limit 1s")
    );
    project.run("report out --format markdown").says("mixed: chat").says(whose);
    project.run("report out --format junit").says(whose);
    project.run("report out --format csv").says("tenant_stage,mixed,default,,,,chat,");
    project.run("compare out out").says("tenant chat");
    project.run("judge a.bench --results out --out again").exits(1);
    assert_eq!(project.json("again/results.json")["scenarios"][0], result);

    let plan = project.run("plan a.bench --json").exits(0).json();
    let planned = &plan["scenarios"][0]["stages"][0]["tenants"][1];
    assert_eq!((&planned["name"], &planned["requests"]), (&json!("chat"), &json!(counts[1])));
    project.run("plan a.bench").says("mixed: chat");
}

#[test]
fn each_tenant_sends_its_own_key_headers_body_and_model_and_none_is_saved() {
    // It repeats the first tenant's key to the second.
    let server = Mock::new(|request, wire| match is_of(request, "a") {
        true => wire.reply(3),
        false => wire.whole(429, r#"{"error": {"message": "busy with sk-first-tenant"}}"#),
    });
    let keys = r#"api_key = "sk-of-the-target"; headers = { "X-Class": "usual", "x-all": "yes" }; body = { "seed": 1, "top_p": 0.5 }"#;
    let body = r#"stage s {
        tenant a {
          concurrency = 1; requests = 2; model = "a"
          api_key = "sk-first-tenant"; headers = { "x-class": "gold-and-hidden" }; body = { "seed": 2 }
        }
        tenant b { concurrency = 1; requests = 2 }
    }"#;
    let project = project(&server, keys, body);
    let finished = project.run(RUN).exits(1).says("tenant `b` in stage `s`: no request succeeded");
    assert_eq!(server.posts().len(), 4);
    for post in server.posts() {
        let (key, class, seed, model) = if is_of(&post, "a") {
            ("sk-first-tenant", "gold-and-hidden", 2, "a")
        } else {
            ("sk-of-the-target", "usual", 1, "mock")
        };
        let headers = [format!("authorization: bearer {key}\r"), format!("x-class: {class}\r"), "x-all: yes\r".into()];
        assert!(headers.iter().all(|header| post.head.contains(header)), "{}", post.head);
        assert_eq!(
            ["seed", "top_p", "model"].map(|field| post.body[field].clone()),
            [json!(seed), json!(0.5), json!(model)]
        );
    }
    let planned = project.run("plan a.bench --first-request").exits(0).says("\"seed\":2");
    let files =
        std::fs::read_dir(project.path("out")).unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
    let saved = files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    for text in saved.chain([finished.stdout, finished.stderr, planned.stdout]) {
        assert!(!text.contains("first-tenant") && !text.contains("gold-and-hidden"), "{text}");
    }
}

#[test]
fn a_tenant_whose_replies_hang_takes_no_slot_of_another() {
    let server = Mock::new(|request, wire| if is_of(request, "stuck") { wire.hang() } else { wire.reply(3) });
    let body = r#"stage s {
        tenant stuck { concurrency = 3; requests = 9; model = "stuck" }
        tenant free { rate = inf; max_in_flight = 1; requests = 20 }
    }"#;
    let project = project(&server, "", body);
    let mut child = project.command(RUN).stderr(Stdio::null()).spawn().unwrap();
    let saved = || std::fs::read_to_string(project.path("out/requests.jsonl")).map_or(0, |text| text.lines().count());
    eventually(|| saved() == 20);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(server.posts().iter().filter(|post| is_of(post, "stuck")).count(), 3);

    project.run("judge a.bench --results out --out again").exits(4).says("partial");
    let tenants = &project.json("again/results.json")["scenarios"][0]["tenants"];
    assert_eq!([0, 1].map(|index| tenants[index]["metrics"]["requests"].clone()), [0, 20]);
}

#[test]
fn a_large_tenant_hides_neither_the_short_replies_nor_the_errors_of_a_small_one() {
    let server = Mock::new(|request, wire| match request.body["model"].as_str() {
        Some("short") => wire.reply(1),
        Some("failing") if request.number % 2 == 0 => wire.whole(500, "{}"),
        _ => wire.reply(3),
    });
    let large = "tenant large { rate = inf; max_in_flight = 2; requests = 60; assert error_rate < 50% }";
    let with =
        |small: &str| project(&server, "", &format!("stage s {{ {large}\ntenant small {{ {small} }} }}")).run(RUN);
    with("rate = 10; requests = 2; model = \"short\"").exits(4).says("tenant `small` in stage `s`: 2 of 2 replies");
    with("rate = 20; requests = 30; model = \"failing\"").exits(1).says("tenant `small` in stage `s`").says("http_5xx");
}

#[test]
fn tenants_draw_the_same_rows_with_other_salts_and_go_on_from_stage_to_stage() {
    let server = Mock::answering_after(0);
    let stage = |name| {
        format!(
            "stage {name} {{ dataset rows; tenant a {{ concurrency = 1; requests = 2; model = \"a\" }}; tenant b {{ concurrency = 1; requests = 1 }} }}"
        )
    };
    let rule = "assert tenant(\"a\").requests == 4 and stage(\"two\").tenant(\"b\").requests == 1 and requests == 6";
    let rows = "dataset rows = file { path = \"rows.txt\"; shuffle = false; output_tokens = 3 }\n";
    let scenario = server.scenario("", &format!("{}\n{}\n{rule}", stage("one"), stage("two")));
    let project = Project::new().file("a.bench", rows.to_owned() + &scenario).file("rows.txt", "r0\nr1\nr2\nr3\n");
    project.run(RUN).exits(0).says("tenant a");
    let [a, b] = ["a", "mock"].map(|tenant| {
        let own = server.posts().into_iter().filter(|post| is_of(post, tenant));
        own.map(|post| post.body["messages"][0]["content"].as_str().unwrap().to_owned()).collect_vec()
    });
    let rows = |prompts: &[String]| prompts.iter().map(|prompt| &prompt[prompt.len() - 2..]).join(" ");
    assert_eq!([rows(&a), rows(&b)], ["r0 r1 r2 r3", "r0 r1"]);
    assert_ne!(a[0], b[0]);
}

#[test]
fn an_abort_in_a_tenant_sees_only_its_requests() {
    let server = Mock::new(|request, wire| if is_of(request, "stuck") { wire.hang() } else { wire.reply(3) });
    let with = |stuck: &str, free: &str| {
        let stuck = format!("tenant stuck {{ rate = inf; requests = 25; model = \"stuck\"; {stuck} }}");
        let body = format!("stage s {{ {stuck}\ntenant free {{ rate = 10; duration = 3s; {free} }} }}");
        let project = project(&server, "timeout = 5s", &body);
        project.run(RUN).exits(1);
        project.json_lines("out/run.jsonl")[1]["recording"]["ending"].clone()
    };
    let rule = "abort if ttft.median > 1.5s";
    assert_eq!(with("", rule), "complete");
    assert!(with(rule, "")["aborted"].is_object());
}

#[test]
fn a_baseline_needs_the_same_tenants_in_any_order() {
    let server = Mock::answering_after(0);
    let (a, b) = (
        "tenant a { rate = inf; requests = 2; assert requests == baseline.requests }",
        "tenant b { rate = inf; requests = 3 }",
    );
    let project = project(&server, "", &format!("stage s {{ {a}; {b} }}"));
    project.run("a.bench --out out --baseline none --allow-missing-baseline").exits(0);
    let against = |tenants: String| {
        project.write("b.bench", server.scenario("", &format!("stage s {{ {tenants} }}")));
        project.run("b.bench --baseline out --out next --overwrite")
    };
    against(format!("{b}; {a}")).exits(0);
    for other in
        [String::new(), b.replace('3', "4"), b.replace(" b ", " c "), b.replace('}', "; body = { \"n\": 1 } }")]
    {
        let finished = against(format!("{a}; {other}")).says("is of another workload");
        assert_ne!(finished.code, Some(0));
    }
}

#[test]
fn shards_send_each_tenants_requests_once_and_merge_by_tenant() {
    let server = Mock::new(|_, wire| {
        pause(10);
        wire.reply(3)
    });
    let body = "stage s { tenant a { rate = 10; requests = 7; assert requests == 7 }; tenant b { concurrency = 2; requests = 4 } }";
    let project = project(&server, "", body);
    project.run("a.bench --shard 1/3").exits(2).says("`concurrency` of 2");
    let time = (Utc::now() + TimeDelta::seconds(1)).to_rfc3339();
    let shard = |number| {
        let mut command = project.command(&format!("a.bench --shard {number}/2 --start-at {time} --out {number}"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for (number, child) in (1..).zip([1, 2].map(shard)) {
        Finished::from(child.wait_with_output().unwrap()).exits(0);
        // No test may rest on how promptly a busy machine starts processes.
        project.rewrite_run(&number.to_string(), |entry| entry["recording"]["started_at"] = json!(time));
    }
    project.run("merge 1 2 --out out");
    let indexes =
        |tenant| requests_of(&project, "out", tenant).iter().map(|it| it["index"].as_u64().unwrap()).collect_vec();
    assert_eq!([indexes("a"), indexes("b")], [(0..7).collect_vec(), (0..4).collect_vec()]);
    let spans = &project.json_lines("out/run.jsonl")[1]["recording"]["spans"][0];
    assert_eq!([spans, &spans["tenants"][0], &spans["tenants"][1]].map(|span| span["started"].clone()), [11, 7, 4]);
    assert_eq!(result(&project)["assertions"][0]["measured"], 7.0);
}
