//! What comes with a failure: the figures that moved, the worst requests, the server's identity and its errors.

mod expect;
mod views;

use serde_json::json;

use crate::mock::{Mock, pause};
use crate::support::Project;

/// It always fails, so that "What changed" is asked for whatever the server does.
fn simulated(settings: &str) -> String {
    format!(
        "scenario \"chat\" {{
          target {{ backend = \"sim\"; {settings} }}
          dataset synthetic {{ input_tokens = 1024; prefix_tokens = 768; output_tokens = 32 }}
          stage warm {{ warmup = true; rate = 5; requests = 2 }}
          stage load {{ rate = 20; duration = 5s; arrival = even }}
          assert latency.median < 1ms
        }}"
    )
}

/// The lines under the heading, and those under it in `summary.md`.
fn what_changed(project: &Project, settings: &str, flags: &str) -> [String; 2] {
    let name = format!("run-{}", settings.replace(|character: char| !character.is_alphanumeric(), ""));
    project.write(&format!("{name}.bench"), simulated(settings));
    let terminal = project.run(&format!("{name}.bench --out {name} {flags}")).exits(1).stdout;
    let under_heading = |text: &str| {
        let lines = text.lines().skip_while(|line| !line.contains("What changed"));
        lines.take_while(|line| !line.contains("Worst requests")).collect::<Vec<_>>().join("\n")
    };
    [under_heading(&terminal), under_heading(&project.read(&format!("{name}/summary.md")))]
}

#[test]
fn what_changed_shows_each_planted_regression_and_invents_none() {
    let project = Project::new().file("a.bench", simulated(""));
    project.run("a.bench --out before").exits(1);
    std::thread::scope(|scope| {
        for (settings, figure) in [
            ("slots = 2", "mean queue rose"),
            ("prefix_cache = false", "prefix cache hit rate fell"),
            ("prefill_rate = 10000", "mean prefill time rose"),
            ("kv_tokens = 1600", "mean KV cache use rose"),
            ("slots = 64", ""),
        ] {
            let project = &project;
            scope.spawn(move || {
                for shown in what_changed(project, settings, "--baseline before") {
                    let first_lines: String = shown.lines().take(4).collect();
                    assert!(
                        first_lines.contains(figure) && shown.is_empty() == figure.is_empty(),
                        "{settings}:\n{shown}"
                    );
                }
            });
        }
    });
}

#[test]
fn with_no_baseline_a_queue_that_grew_is_shown_in_the_worst_window() {
    for shown in what_changed(&Project::new(), "slots = 2", "") {
        assert!(shown.contains("in the worst window") && shown.contains("mean queue rose"), "{shown}");
    }
}

#[test]
fn a_failure_names_its_worst_requests_by_the_servers_ids() {
    let server = Mock::new(|request, wire| {
        pause(if request.number == 2 { 1500 } else { 0 });
        match request.number {
            2 => wire.raw("HTTP/1.1 200 OK\r\nx-request-id: <b>slow\r\ntransfer-encoding: chunked\r\n\r\n")?,
            _ => wire.begin()?,
        }
        wire.chunk(&format!("data: {}\n\n", json!({ "id": format!("cmpl-{}", request.number), "choices": [] })))?;
        wire.token()?;
        wire.end(3)
    });
    let project = Project::new()
        .file("a.bench", server.scenario("", "stage s { concurrency = 1; requests = 6 }\nassert ttft.max < 1s"));
    project.run("a.bench --out out").exits(1).says("`s` request 2, id `<b>slow`");
    let worst = &project.json("out/results.json")["scenarios"][0]["assertions"][0]["worst_requests"];
    assert_eq!((worst.as_array().unwrap().len(), &worst[0]["index"]), (3, &json!(2)));
    assert_eq!(project.json_lines("out/requests.jsonl")[0]["request_id"], "cmpl-0");
    let page = project.read("out/report.html");
    assert!(page.contains("&lt;b&gt;slow") && !page.contains("<b>slow"));
}

#[test]
fn a_servers_identity_has_only_listed_settings_and_a_difference_is_shown_but_no_error() {
    let sglang = |version: &'static str| {
        Mock::routed(None, move |request, wire| match request.head.split(' ').nth(1) {
            Some("/v1/models") => wire.whole(200, r#"{"data":[{"id":"m","owned_by":"sglang"}]}"#),
            Some("/get_server_info") => {
                wire.whole(200, &json!({ "version": version, "tp_size": 2, "api_key": "its-own-key" }).to_string())
            }
            Some("/v1/chat/completions") => wire.reply(3),
            _ => wire.whole(404, ""),
        })
    };
    let (project, load) = (Project::new(), "stage s { concurrency = 1; requests = 2 }");
    project.write("a.bench", sglang("0.5").scenario("", load));
    project.run("a.bench --out before").exits(0).says("the server is `SGLang`, version `0.5`, model `m`");
    project.write("a.bench", sglang("0.6").scenario("", load));
    project.run("a.bench --out now --baseline before").exits(0).says("version `0.6`, and the baseline's had `0.5`");
    let server = &project.json("now/results.json")["scenarios"][0]["servers"][0];
    assert_eq!(server["settings"], json!({ "name": "SGLang", "version": "0.6", "tp_size": "2", "model": "m" }));
    assert!(!project.read("now/run.jsonl").contains("its-own-key"));
}

#[test]
fn the_commonest_error_is_kept_after_many_rare_ones_and_a_traceback_keeps_its_cause() {
    let server = Mock::new(|request, wire| {
        let letters: String = request.number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect();
        let traceback = format!("zeroth frame{}\nMemoryError: no KV blocks", "\n  File \"worker.py\"".repeat(2000));
        let message = if request.number < 300 { format!("absent {letters}") } else { traceback };
        wire.whole(500, &json!({ "error": { "message": message } }).to_string())
    });
    let project = Project::new().file("a.bench", server.scenario("", "stage s { concurrency = 1; requests = 305 }"));
    project.run("a.bench --out out").exits(1).says("MemoryError: no KV blocks");
    let commonest = &project.json("out/results.json")["scenarios"][0]["error_messages"][0];
    assert_eq!(commonest["count"], 5);
    assert!(commonest["message"].as_str().unwrap().starts_with("status 500: zeroth frame"), "{commonest}");
}
