//! `--history` and `benchrun history`. The gates count tokens, so that no verdict depends on the machine's speed.

use std::fs;
use std::process::Stdio;

use itertools::Itertools;
use serde_json::Value;

use crate::mock::Mock;
use crate::support::{Finished, Project, repository};

const SCENARIO: &str = r#"param users = 2
param room = 1.1
scenario "chat" {
  target { backend = "sim" }
  dataset synthetic { input_tokens = 8; output_tokens = 4 }
  stage load { concurrency = users; requests = 4 }
  assert output_tokens.max <= room * baseline.output_tokens.max
}"#;
const NIGHTLY: &str = "chat.bench --history kept";

/// A history of one run, which is also saved in `first`.
fn begun() -> Project {
    let project = Project::new().file("chat.bench", SCENARIO);
    project.run(&format!("{NIGHTLY} --allow-missing-baseline --out first")).exits(0).says("joins the reference");
    project
}

/// Oldest first.
fn run_files(project: &Project) -> Vec<String> {
    let runs = shown(project)["runs"].as_array().unwrap().clone();
    runs.iter().map(|run| format!("kept/runs/{}.jsonl", run["id"].as_str().unwrap())).collect()
}

fn shown(project: &Project) -> Value {
    project.run("history show kept --format json").exits(0).json()["scenarios"][0].take()
}

fn standings(project: &Project) -> String {
    shown(project)["runs"].as_array().unwrap().iter().map(|run| run["standing"].as_str().unwrap()).join(" ")
}

#[test]
fn a_history_gates_each_night_and_a_change_can_be_accepted() {
    let project = begun();
    let second = project.run(&format!("{NIGHTLY} --label build=17 --format json")).exits(0).json();
    assert_eq!(second["scenarios"][0]["assertions"][0]["skipped"], false);
    project.run(&format!("{NIGHTLY} --set room=0.5")).exits(1).says("stays out of the reference: it did not pass");
    project.run(&format!("{NIGHTLY} --no-record")).exits(0);
    assert_eq!(standings(&project), "reference reference not_passed");

    let heavier = format!("{NIGHTLY} --set users=4");
    project.run(&format!("{heavier} --allow-missing-baseline")).exits(3).says("is of another workload");
    project.run("history accept kept --filter absent").exits(2).says("selects no scenario");
    project.run("history accept kept").exits(0).says("the new normal");
    project.run(&heavier).exits(0).says("has 2 of 10 runs");
    project.run("history show kept").exits(0).says("build=17").says("output_tokens.max").says("ttft.p95");
}

#[test]
fn a_history_that_is_not_there_never_passes_unasked() {
    let project = Project::new().file("chat.bench", SCENARIO);
    project.run("history show kept").exits(2).says("there is no history at `kept`");
    project.run(NIGHTLY).exits(3).says("there is no history at `kept`").says("--allow-missing-baseline");
    project.run(NIGHTLY).exits(3).says("no passing run");

    let project = begun().file("other.bench", SCENARIO.replace("\"chat\"", "\"other\""));
    project.run("other.bench --history kept").exits(3).says("has no scenario `other`");
}

#[test]
fn saved_runs_are_added_once_and_judged_against_the_rest() {
    let project = begun();
    project.run(&format!("{NIGHTLY} --no-record --out second")).exits(0);
    project.run("history add other second first").exits(0).says("has 2 of 10 runs");
    project.run("history add other first").exits(0).says("already has");
    project.run("judge chat.bench --results first --history kept").exits(3).says("holds only this run");
    project.run("judge chat.bench --results second --history kept").exits(0).says("has 2 of 10 runs");
    assert_eq!(standings(&project), "reference reference");
}

#[test]
fn only_merged_shards_and_our_own_runs_are_added() {
    let project = begun();
    project.run(&format!("{NIGHTLY} --shard 1/1")).exits(2).says("benchrun merge");
    project.run("chat.bench --shard 1/1 --out shard").exits(0);
    project.run("history add kept shard").exits(2).says("one shard");
    let foreign = repository().join("golden/foreign/vllm.json");
    project.run(&format!("history add kept '{}'", foreign.display())).exits(2).says("another tool's file");
    project.run(&format!("judge {NIGHTLY} --results '{}'", foreign.display())).exits(2).says("another tool's file");
    project.run("merge shard --history kept").exits(0).says("has 2 of 10 runs");
}

#[test]
fn a_run_that_broke_a_built_in_check_cannot_be_accepted() {
    let project = begun();
    project.write("chat.bench", SCENARIO.replace("\"sim\"", "\"sim\"; fail_share = 100%"));
    project.run(NIGHTLY).exits(1);
    project.run("history accept kept").exits(2).says("broke a built-in check");
}

#[test]
fn a_damaged_or_later_history_is_refused_before_any_load() {
    let project = begun();
    let server = Mock::answering_after(0);
    let file = run_files(&project).remove(0);
    let (whole, marker) = (project.read(&file), project.read("kept/history.json"));
    for (path, text, cause) in [
        (&*file, String::new(), "is empty"),
        (&file, whole[..whole.len() - 40].to_owned(), "cut short"),
        (&file, whole.lines().next().unwrap().to_owned(), "has 0 of its 1 scenarios"),
        (&file, whole.replace("\"value\":4.0", "\"value\":9.0"), "does not match its checksum"),
        (&file, whole.replace("\"format\":1", "\"format\":2"), "later format 2"),
        ("kept/history.json", "{\"format\":2}".into(), "later format 2"),
        ("kept/history.json", "<<<<<<< HEAD".into(), "does not give its format"),
        ("kept/runs/copy.jsonl", whole.clone(), "is a copy of"),
    ] {
        project.write(path, text);
        project.run(&format!("{NIGHTLY} --allow-missing-baseline --url {}", server.url)).exits(2).says(cause);
        project.run("history show kept").exits(2).says(cause);
        project.write(&file, &whole);
        project.write("kept/history.json", &marker);
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_reference_that_lost_a_run_is_refused_until_a_new_one_is_accepted() {
    let project = begun();
    project.run(NIGHTLY).exits(0);
    fs::remove_file(project.path(&run_files(&project)[0])).unwrap();
    project.run(&format!("{NIGHTLY} --allow-missing-baseline")).exits(2).says("has lost the file");
    project.run("history accept kept").exits(0);
    project.run(NIGHTLY).exits(0);
}

#[test]
fn a_folder_of_other_files_is_not_a_missing_history() {
    let project = begun();
    project.run("chat.bench --history first --allow-missing-baseline").exits(2).says("is not a history");
    project.run("chat.bench --history chat.bench --allow-missing-baseline").exits(3).says("cannot use the history");
    project.run("chat.bench --history new --out new --allow-missing-baseline").exits(2).says("the same folder");
    project.run(&format!("{NIGHTLY} --baseline first")).exits(2).says("cannot be used with");
}

#[test]
fn what_git_and_editors_do_to_a_history_changes_nothing() {
    let project = begun().file("kept/README.md", "Testbed A").file("kept/runs/.gitkeep", "");
    let before = shown(&project);
    for file in [run_files(&project).remove(0), "kept/history.json".into()] {
        project.write(&file, format!("\u{feff}{}\r\n", project.read(&file).replace('\n', "\r\n")));
    }
    assert_eq!(shown(&project), before);
}

#[test]
fn runs_that_begin_a_history_at_once_all_land() {
    let project = Project::new().file("chat.bench", SCENARIO);
    let start = |_| {
        let url = format!("file://{}", project.path("kept").display());
        let mut command = project.command(&format!("chat.bench --history '{url}' --allow-missing-baseline"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for child in (0..4).map(start).collect_vec() {
        Finished::from(child.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(standings(&project), ["reference"; 4].join(" "));
}

#[test]
fn a_label_stays_text_on_the_page_and_the_terminal() {
    let project = begun();
    project.run(&format!("{NIGHTLY} --label 'a=<script>x</script>\u{1b}[2J'")).exits(0);
    for format in ["html", "text"] {
        let shown = project.run(&format!("history show kept --format {format} --color always")).exits(0).stdout;
        assert!(shown.contains("script") && !shown.contains("\u{1b}[2J"), "{shown}");
        assert!(format == "text" || !shown.contains("<script>x"), "{shown}");
    }
}

#[test]
fn a_history_saved_in_each_format_opens_whole() {
    let latest = begun().json("kept/history.json")["format"].as_u64().unwrap();
    for format in 1..=latest {
        let folder = repository().join(format!("golden/history/format-{format}"));
        let (project, path) = (Project::new(), folder.display());
        let text = project.run(&format!("history show '{path}/history'")).exits(0).stdout;
        insta::with_settings!({ snapshot_path => &folder, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!("shown", text);
        });
        let page = project.run(&format!("history show '{path}/history' --format html")).exits(0).stdout;
        assert!(page.matches("<svg").count() >= 10 && page.contains("class=\"expected\" style"), "{page}");
        let judge =
            format!("judge '{path}/nightly.bench' --results '{path}/run' --history '{path}/history' --no-record");
        project.run(&judge).exits(0);
        project.run(&format!("{judge} --set room=0.5")).exits(1);
    }
}
