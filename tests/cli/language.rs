//! Diagnostics, formatting and the scenarios that the docs show.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Finished, Project, repository};

const SIM: &str = "default_target = \"sim\"\n[target.sim]\nbackend = \"sim\"\n";
const TIDY: &str = "scenario \"a\" {\n  dataset synthetic {}\n  stage one { rate = 5; duration = 1s }\n}\n";
const UNTIDY: &str = "scenario \"a\"{\ndataset synthetic{}\nstage one{rate=5;duration=1s}\n}";

fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect();
    files.sort();
    assert!(!files.is_empty(), "no .{extension} file in {}", folder.display());
    files
}

fn run_in(folder: &Path, arguments: &str) -> Finished {
    Project::new().command(arguments).current_dir(folder).output().unwrap().into()
}

/// Compares `text` with the snapshot that lies beside `input`.
fn assert_golden(input: &Path, text: &str) {
    let name = input.file_stem().unwrap().to_str().unwrap();
    let folder = input.parent().unwrap();
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

#[test]
fn each_mistake_in_a_scenario_has_its_diagnostic() {
    let folder = repository().join("golden/diagnostics");
    for file in files_in(&folder, "bench") {
        let name = file.file_name().unwrap().to_str().unwrap();
        let finished = run_in(&folder, &format!("check {name}")).exits(if name == "warnings.bench" { 0 } else { 2 });
        assert!(!finished.stderr.contains("hunter2"), "{}", finished.stderr);
        assert_golden(&file, &finished.stderr);
    }
}

#[test]
fn each_mistake_in_the_config_has_its_diagnostic() {
    for file in files_in(&repository().join("golden/diagnostics/config"), "toml") {
        let project = Project::new().file("benchrun.toml", fs::read(&file).unwrap()).file("a.bench", TIDY);
        let finished = project.run("a.bench").exits(2);
        assert!(!finished.stderr.contains("hunter2"), "{}", finished.stderr);
        assert_golden(&file, &finished.stderr);
    }
}

#[test]
fn mistakes_in_flags_name_the_flag() {
    let project = Project::new().file("benchrun.toml", SIM).file("a.bench", format!("param peak = 1\n{TIDY}"));
    project.run("check . --set peek=2").exits(2).says("`--set peek` names a param").says("did you mean `peak`?");
    project.run("check . --set peak=2+").exits(2).says("--set peak");
    project.run("check . --target smi").exits(2).says("did you mean `sim`?");
    project.run("check . --backend tig").exits(2).says("did you mean `tgi`?");
    project.run("check . --config absent.toml").exits(2).says("cannot read `absent.toml`");
    let bad_url = project.run("check . --url ann:hunter2@example.test").exits(2).says("--url");
    assert!(!bad_url.stderr.contains("hunter2"), "{}", bad_url.stderr);
}

#[test]
fn only_the_used_target_needs_its_variables() {
    let config = format!("{SIM}[target.real]\nurl = \"http://${{BENCHRUN_TEST_HOST}}:1\"\n");
    let project = Project::new().file("benchrun.toml", config).file("a.bench", TIDY);
    project.run("check .").exits(0);
    let with = |host| {
        Finished::from(project.command("check . --target real").env("BENCHRUN_TEST_HOST", host).output().unwrap())
    };
    with("localhost").exits(0);
    with("").exits(2).says("`BENCHRUN_TEST_HOST` is unset or empty");
}

#[test]
fn check_and_plan_need_no_target_but_a_run_does() {
    let unset = "default_target = \"a\"\n[target.a]\nurl = \"${BENCHRUN_UNSET}\"\napi_key = \"${BENCHRUN_UNSET}\"\n";
    for (config, cause) in [("", "has no target"), (unset, "`BENCHRUN_UNSET` is unset")] {
        let project = Project::new().file("benchrun.toml", config).file("a.bench", TIDY);
        project.run("check .").exits(0);
        project.run("plan . --first-request").exits(0).says("with no URL yet").says("messages");
        project.run(".").exits(2).says(cause);
    }
}

#[test]
fn escape_codes_in_a_file_never_reach_the_terminal() {
    let project =
        Project::new().file("a\u{1b}[2J.bench", "scenario \"a\" { \"\\u001b[2Jkey\" = 1 } # \u{1b}[2J \u{9b}2J");
    let finished = project.run("check . --color always").exits(2).says("unknown key");
    assert!(!finished.stderr.contains("\u{1b}[2J") && !finished.stderr.contains('\u{9b}'), "{:?}", finished.stderr);
}

#[test]
fn quoted_source_holds_no_command_for_a_ci_runner() {
    let commands = "##[error]a ##vso[task.complete] ##teamcity[message] section_start:1:a";
    let source = |limit| {
        format!("scenario \"a\" {{ stage s {{ rate = inf; requests = 1 }}; assert errors > {limit} }} # {commands}")
    };
    // One quote is in a compile error, and the other in a failed assertion.
    for (limit, code) in [("1s", 2), ("0", 1)] {
        let project = Project::new().file("benchrun.toml", SIM).file("a.bench", source(limit));
        let printed = format!("{:?}", project.run("a.bench").exits(code).says("## [error]a"));
        assert!(commands.split(' ').all(|command| !printed.contains(command)), "{printed}");
    }
}

#[test]
fn fmt_gives_the_golden_layout() {
    for file in files_in(&repository().join("golden/fmt"), "bench") {
        let project = Project::new().file("a.bench", fs::read(&file).unwrap());
        project.run("fmt").exits(0);
        assert_golden(&file, &project.read("a.bench"));
        project.run("fmt --check").exits(0);
    }
}

#[test]
fn fmt_check_names_the_file_and_leaves_it() {
    let project = Project::new().file("a.bench", UNTIDY).file("b.bench", TIDY);
    assert_eq!(project.run("fmt --check").exits(1).stdout, "would change a.bench\n");
    assert_eq!(project.read("a.bench"), UNTIDY);
}

#[test]
fn fmt_leaves_a_file_that_does_not_parse_and_goes_on() {
    let project = Project::new().file("a.bench", "scenario   {{").file("b.bench", UNTIDY);
    project.run("fmt .").exits(2).says("a.bench:1");
    assert_eq!([project.read("a.bench"), project.read("b.bench")], ["scenario   {{", TIDY]);
}

#[cfg(unix)]
#[test]
fn fmt_keeps_line_endings_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let project = Project::new().file("real.txt", UNTIDY.replace('\n', "\r\n"));
    fs::set_permissions(project.path("real.txt"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real.txt", project.path("link.bench")).unwrap();
    project.run("fmt").exits(0);
    assert_eq!(project.read("real.txt"), TIDY.replace('\n', "\r\n"));
    assert!(project.path("link.bench").is_symlink());
    assert_eq!(fs::metadata(project.path("real.txt")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn the_shipped_scenarios_are_formatted() {
    run_in(repository(), "fmt --check scenarios").exits(0);
}

#[test]
fn every_scenario_in_the_docs_compiles() {
    let real = "[target.staging]\nurl = \"http://localhost:1\"\n[target.candidate]\nurl = \"http://localhost:2\"\n";
    let project = Project::new().file("benchrun.toml", format!("{SIM}{real}"));
    let pages = files_in(&repository().join("docs"), "md").into_iter().chain([repository().join("README.md")]);
    let mut count = 0;
    let mut failures = Vec::new();
    for page in pages.filter(|page| page.exists()) {
        let text = fs::read_to_string(&page).unwrap().replace("\r\n", "\n");
        for block in text.split("```bench\n").skip(1).filter_map(|rest| rest.split("```").next()) {
            project.write("example.bench", block);
            let finished = project.run("check example.bench");
            count += 1;
            if finished.code != Some(0) {
                failures.push(format!("in {}:\n{}", page.display(), finished.stderr));
            }
        }
    }
    assert!(count > 0 && failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_word_may_hold_hyphens_before_and_after_formatting() {
    let config = format!("{SIM}[target.gpu-70b]\nbackend = \"sim\"\n");
    let stage = "stage s { rate = inf; requests = most-1 }";
    let source =
        format!("param most=4\nscenario \"a\" {{ target=gpu-70b; target {{ protocol=openai-chat }}; {stage} }}");
    let project = Project::new().file("benchrun.toml", config).file("a.bench", source);
    for _ in 0..2 {
        let plan = project.run("plan . --json").exits(0).says("gpu-70b").json();
        assert_eq!(plan["scenarios"][0]["stages"][0]["requests"], 3);
        project.run("fmt .").exits(0);
    }
}
