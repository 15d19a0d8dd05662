//! The runner as a test suite: choosing scenarios, exit codes, output and the results folder.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::mock::{Mock, eventually, free_port};
use crate::support::{Project, repository};

const CONFIG: &str = "default_target = \"sim\"\nskip_tags = [\"long\"]\n[target.sim]\nbackend = \"sim\"\n";

fn scenario(name: &str, lines: &str) -> String {
    format!(
        "scenario \"{name}\" {{\n  dataset synthetic {{ output_tokens = 2 }}\n  \
         stage s {{ rate = inf; requests = 2 }}\n  {lines}\n}}\n"
    )
}

fn library() -> Project {
    Project::new()
        .file("benchrun.toml", CONFIG)
        .file(
            "b/two.bench",
            format!("param count = 2\n{}", scenario("two", "tags = [\"quick\"]; assert requests == count")),
        )
        .file("a.bench", scenario("one", ""))
        .file("c.bench", scenario("three", "") + &scenario("four", "tags = [\"long\"]"))
}

fn names(result: &Value) -> Vec<&str> {
    result["scenarios"].as_array().unwrap().iter().map(|scenario| scenario["name"].as_str().unwrap()).collect()
}

#[test]
fn filters_and_tags_choose_among_files_in_sorted_order() {
    let project = library();
    for (flags, expected) in [
        ("", &["one", "two", "three"][..]),
        ("--filter t", &["two", "three"]),
        ("--tag long", &["four"]),
        ("--skip-tag quick", &["one", "three"]),
    ] {
        assert_eq!(names(&project.run(&format!(". --format json {flags}")).exits(0).json()), expected, "{flags}");
    }
    project.run(". --filter absent").exits(2).says("nothing to run");
}

#[test]
fn a_failure_is_shown_at_its_line_and_fail_fast_stops_there() {
    let project = library();
    project.run(". --set count=3").exits(1).says("two.bench:5").says("assert requests == count").says("simulated");
    let result = project.run("run . --set count=3 --fail-fast --format json").exits(1).json();
    assert_eq!((names(&result), &result["not_run"]), (vec!["one", "two"], &json!(["three"])));
}

#[test]
fn one_bad_file_means_that_nothing_is_sent() {
    let server = Mock::answering_after(0);
    let good = server.scenario("", "stage s { rate = inf; requests = 2 }");
    let no_data = good
        .replace("\"load\"", "\"b\"")
        .replace("synthetic { input_tokens = 8;", "sharegpt { path = \"absent.json\";");
    for (bad, cause) in [("scenario \"b\" { stag x {} }", "b.bench:1"), (&no_data, "absent.json")] {
        let project = Project::new().file("a.bench", &good).file("b.bench", bad);
        project.run(".").exits(2).says(cause);
        project.run("check .").exits(2).says(cause);
        assert!(!project.path("benchrun-results").exists());
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_failure_outranks_a_scenario_that_could_not_run() {
    let down = scenario("down", &format!("target {{ url = \"http://127.0.0.1:{}\" }}", free_port()));
    let project = library().file("a.bench", down);
    project.run(".").exits(3);
    project.run(". --set count=3").exits(1);
}

#[test]
fn a_run_is_never_written_over_unasked() {
    let project = library();
    project.run("a.bench --out out --label build=17").exits(0);
    project.run("a.bench --out out").exits(2).says("--overwrite");
    project.run("a.bench --out out --overwrite --baseline out").exits(2).says("the same run");
    assert_eq!(project.json("out/results.json")["labels"], json!({ "build": "17" }));
    project.run("c.bench --out out --overwrite").exits(0);
    assert_eq!(names(&project.json("out/results.json")), ["three"]);

    project.run("a.bench").exits(0);
    project.run("a.bench").exits(0);
    assert_eq!(std::fs::read_dir(project.path("benchrun-results")).unwrap().count(), 2);
}

#[test]
fn quiet_prints_only_the_closing_line_and_colour_is_on_request() {
    let project = library();
    let quiet = project.run(". --quiet").exits(0);
    assert_eq!((quiet.stdout.trim().lines().count(), quiet.stderr.as_str()), (1, ""), "{}", quiet.stdout);
    assert!(!quiet.stdout.contains('\x1b'));
    assert!(project.run("--color always a.bench").exits(0).stdout.contains('\x1b'));
}

#[test]
fn a_mistyped_command_is_corrected() {
    Project::new().run("chek a.bench").exits(2).says("'check'");
}

#[test]
fn completions_know_the_flags() {
    Project::new().run("completions bash").exits(0).says("--fail-fast");
}

#[test]
fn each_command_has_a_man_page() {
    let project = Project::new();
    project.run("man-pages man1").exits(0);
    assert!(project.read("man1/benchrun.1").contains("Exit codes"));
    assert!(project.read("man1/benchrun-history-accept.1").contains("filter"));
}

#[test]
fn the_starter_library_runs_and_is_not_written_twice() {
    let project = Project::new();
    project.run("init x").exits(0);
    project.run("check x --tag long").exits(0);
    project.run("x --tag smoke").exits(0);
    project.write("x/smoke.bench", "# mine");
    project.run("init x").exits(2).says("already exists");
    assert_eq!(project.read("x/smoke.bench"), "# mine");
}

#[test]
fn the_shipped_library_compiles_without_a_warning() {
    let folder = repository().join("scenarios");
    for flags in ["", "--tag long", "--tag nightly"] {
        assert_eq!(Project::new().run(&format!("check '{}' {flags}", folder.display())).exits(0).stderr, "");
    }
}

#[test]
fn live_metrics_are_served_while_the_run_goes() {
    let server = Mock::new(|request, wire| match request.number {
        0 | 1 => wire.reply(3),
        2 => wire.whole(500, "{}"),
        _ => wire.hang(),
    });
    let project = Project::new().file("a.bench", server.scenario("", "stage s { concurrency = 1; requests = 4 }"));
    let port = free_port();
    let mut child = project.command(&format!("a.bench --prometheus {port}")).stderr(Stdio::null()).spawn().unwrap();
    let scrape = || {
        let (mut socket, mut text) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        socket.read_to_string(&mut text).map(|_| text)
    };
    let labels = r#"model="mock",scenario="load",stage="s",target="default",tenant=""}"#;
    let lines = [
        format!("benchrun_requests_total{{{labels} 3\n"),
        format!("benchrun_errors_total{{kind=\"http_5xx\",{labels} 1\n"),
        format!("benchrun_ttft_seconds_count{{{labels} 2\n"),
        format!("benchrun_output_tokens_sum{{{labels} 6\n"),
        "benchrun_in_flight 1\n".into(),
    ];
    eventually(|| scrape().is_ok_and(|text| lines.iter().all(|line| text.contains(line))));
    child.kill().unwrap();
    child.wait().unwrap();
}
