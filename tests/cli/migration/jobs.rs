//! Staged jobs, imported and run.

use super::assert_emitted;
use crate::support::Project;

const STEPS: &str = r#"{"time_between_stages": 0.5, "stages": [
    {"rate": "min(40,20+20(floor(t/300)))", "time": 600.0},
    {"rate": "10+(t/60)", "max_num_prompts": 500},
    {"rate": 2.5, "time": 60, "max_num_prompts": 100}]}"#;

const BRIEF: &str = r#"{"time_between_stages": 0.05, "stages": [
    {"rate": "50+t", "max_num_prompts": 3}, {"rate": "inf", "max_num_prompts": 4}]}"#;

#[test]
fn an_imported_job_plans_the_requests_that_it_names() {
    let project = Project::new().file("steps.json", STEPS);
    let text = project.run("import steps.json").exits(0).stdout;
    assert_emitted("import", &text);
    project.write("steps.bench", text.replace("; duration", "; arrival = even; duration"));
    let plan = project.run("plan steps.bench --backend sim --json").exits(0).json();
    let stages = &plan["scenarios"][0]["stages"];
    assert_eq!([0, 1, 2].map(|index| stages[index]["requests"].as_u64()), [18_000, 500, 100].map(Some));
}

#[test]
fn a_jobs_name_is_escaped() {
    let name = "a\u{9b}\u{202e}##[error].json";
    let imported = Project::new().file(name, STEPS).run(&format!("import '{name}'")).exits(0);
    imported.says(r#"scenario "a\u009b\u202e##\u005berror]" {"#);
}

#[test]
fn a_job_runs_from_its_json_and_num_prompts_caps_it() {
    let project = Project::new();
    let command =
        format!("bench serve --backend sim --input-len 8 --output-len 2 --num-prompts 5 --format json --job '{BRIEF}'");
    let result = project.run(&command).exits(0).json();
    let stages = &result["scenarios"][0]["stages"];
    assert_eq!([0, 1].map(|index| stages[index]["metrics"]["requests"].as_u64()), [Some(3), Some(2)]);
}

#[test]
fn a_bad_job_is_refused_with_its_stage() {
    let project = Project::new();
    let endless = r#"'{"stages": [{"rate": 1, "time": 1}, {"rate": 1}]}'"#;
    for command in ["import", "bench serve --backend sim --job"] {
        project.run(&format!("{command} {endless}")).exits(2).says("stage 2: there is neither `time` nor");
    }
    let falling = project.run(r#"import '{"stages": [{"rate": "5-t", "time": 10}]}'"#).exits(2).says("negative");
    assert_eq!(falling.stdout, "");
    project.run("import missing.json").exits(2).says("cannot read the job `missing.json`");
}
