//! `benchrun bench`, on the simulator.

use super::assert_emitted;
use crate::support::{Finished, Project};

const SMALL: &str = "--backend sim --input-len 8 --output-len 3";

fn emit(project: &Project, flags: &str) -> String {
    let mut command = project.command(&format!("bench {flags} --emit"));
    Finished::from(command.env_remove("OPENAI_API_KEY").output().unwrap()).exits(0).stdout
}

#[test]
fn flags_become_the_scenario_that_they_mean() {
    let cases = [
        ("defaults", "serve"),
        (
            "open_loop",
            "serving --backend openai-chat --host ::1 --port 9 --endpoint /v1/chat/completions --model org/m \
             --served-model-name m --request-rate '1 + t/30' --burstiness 0.5 --max-concurrency 64 --num_prompts 50 \
             --random-input-len 100 --random-range-ratio 0.25 --random-prefix-len 10 --seed 7 --temperature 0 \
             --extra-body '{\"stop\": [\"a\"]}' --disable-tqdm --trust-remote-code",
        ),
        ("closed_loop", "serve --max-concurrency 8 --num-warmups 4 --dataset-name sharegpt --dataset-path chat.json"),
        (
            "ramp",
            "serve --ramp-up-strategy exponential --ramp-up-start-rps 2 --ramp-up-end-rps 20 --burstiness inf \
             --dataset-name prefix_repetition --lora-modules a b",
        ),
        ("all", "all --num-iters-warmup 1 --num-iters 2 --launch 'server --api-key hush'"),
    ];
    let project = Project::new();
    cases.into_iter().for_each(|(name, flags)| assert_emitted(name, &emit(&project, flags)));
}

#[test]
fn emitted_text_runs_as_the_flags_do_and_keeps_strings_as_strings() {
    let project = Project::new();
    let model = r#"m" } assert requests < 0 # \n${HOME}"#;
    let flags = format!(
        "serve --backend sim --model '{model}' --input-len 40 --output-len 3 --random-range-ratio 0.5 --request-rate 200 --num-prompts 6"
    );
    project.write("emitted.bench", emit(&project, &flags));
    project.run(&format!("bench {flags} --out flags")).exits(0);
    project.run("emitted.bench --out file").exits(0);
    let sent = |run: &str| {
        let mut records = project.json_lines(&format!("{run}/requests.jsonl"));
        records.sort_by_key(|record| record["index"].as_u64());
        records
            .iter()
            .map(|it| ["due_ms", "input_tokens", "output_tokens", "model"].map(|key| it[key].clone()))
            .collect::<Vec<_>>()
    };
    assert_eq!(sent("flags"), sent("file"));
    assert_eq!(sent("file")[5][3], model);
}

#[test]
fn emitted_text_cannot_control_a_terminal_or_a_ci_runner() {
    let project = Project::new();
    let text = "a\u{9b}2J\u{7f}\u{202e} ##[error]b";
    let flags = format!(r#"serve --backend sim --model '{text}' --extra-body '{{"{text}": ["{text}"]}}'"#);
    let emitted = emit(&project, &flags);
    project.write("emitted.bench", &emitted);
    let plan = project.run("plan emitted.bench --json --first-request").exits(0);
    for printed in [&emitted, &plan.stdout] {
        assert!(printed.is_ascii() && !printed.contains('\u{7f}') && !printed.contains("##["), "{printed}");
    }
    let body = &plan.json()["scenarios"][0]["targets"][0]["first_request"]["body"];
    assert_eq!([&body["model"], &body[text][0]], [text; 2]);
}

#[test]
fn emitted_text_holds_no_secret() {
    let project = Project::new();
    let flags =
        "serve --base-url http://user:hush1@127.0.0.1:9 --endpoint /x?key=hush2 --header X-Key=hush3 --launch hush4";
    let output = project.command(&format!("bench {flags} --emit")).env("OPENAI_API_KEY", "hush5").output().unwrap();
    let emitted = Finished::from(output).exits(0).says(r#"api_key = env("OPENAI_API_KEY")"#);
    let emitted = emitted.says(r#"env("BENCHRUN_HEADER_X_KEY")"#).says(r#"url = env("BENCHRUN_URL")"#);
    assert!(!format!("{emitted:?}").contains("hush"), "{emitted:?}");
}

#[test]
fn serve_prints_and_saves_vllms_summary() {
    let project = Project::new();
    let flags = "--num-prompts 6 --max-concurrency 2 --num-warmups 1 --percentile-metrics e2el --metric-percentiles 90,99.9 \
                 --goodput e2el:0 --save-result --save-detailed --result-dir saved --label night --metadata tp=2 gpu=none";
    let run = project
        .run(&format!("bench serve {SMALL} {flags}"))
        .exits(0)
        .says("Serving Benchmark Result")
        .says("P99.9 E2EL");
    assert!(!run.stdout.contains("TTFT"));
    let name =
        std::fs::read_dir(project.path("saved")).unwrap().next().unwrap().unwrap().file_name().into_string().unwrap();
    assert!(name.starts_with("night-infqps-concurrency2-sim-"), "{name}");
    let saved = project.json(&format!("saved/{name}"));
    let numbers =
        ["completed", "total_output_tokens", "max_concurrency", "request_goodput"].map(|key| saved[key].as_f64());
    assert_eq!(numbers, [6.0, 18.0, 2.0, 0.0].map(Some));
    assert_eq!((&saved["tp"], &saved["output_lens"]), (&"2".into(), &[3; 6].into()));
}

#[test]
fn appending_starts_a_new_line_if_the_file_lacks_a_final_line_break() {
    let project = Project::new().file("all.json", r#"{"completed": 9}"#);
    project.run(&format!("bench serve {SMALL} --num-prompts 2 --append-result --result-filename all.json")).exits(0);
    assert_eq!(project.json_lines("all.json").iter().map(|it| &it["completed"]).collect::<Vec<_>>(), [9, 2]);
}

#[test]
fn latency_times_whole_batches_on_an_idle_server() {
    let project = Project::new();
    let flags = "--batch-size 3 --num-iters-warmup 1 --num-iters 2 --num-prompts 4 --output-json o.json --out run";
    project
        .run(&format!("bench all {SMALL} {flags}"))
        .exits(0)
        .says("Avg latency:")
        .says("Throughput:")
        .says("3 passed");
    let records = project.json_lines("run/requests.jsonl");
    let latest = |stage: &str, key: &str| {
        records.iter().filter(|it| it["stage"] == stage).map(|it| it[key].as_f64().unwrap()).fold(0.0, f64::max)
    };
    assert!(latest("batch_2", "due_ms") >= latest("batch_1", "done_ms"));
    let times = ["batch_1", "batch_2"].map(|batch| (latest(batch, "done_ms") - latest(batch, "due_ms")) / 1e3);
    let saved = project.json("o.json");
    assert!((saved["percentiles"]["50"].as_f64().unwrap() - (times[0] + times[1]) / 2.0).abs() < 1e-6, "{saved}");
    assert_eq!((&saved["num_requests"], &saved["total_num_tokens"]), (&4.into(), &44.into()));
}

#[test]
fn a_server_that_never_comes_up_gives_no_summary() {
    let project = Project::new();
    let port = crate::mock::free_port();
    let flags = format!("--port {port} --launch 'echo no GPU; exit 1' --save-result --result-filename r.json");
    let run = project.run(&format!("bench serve {flags}")).exits(3).says("no GPU");
    assert!(!run.stdout.contains("Serving Benchmark") && !project.path("r.json").exists());
}

#[test]
fn flags_that_cannot_be_honoured_are_named() {
    let project = Project::new();
    for (flags, message) in [
        ("latency --dtype half --tensor_parallel_size 2", "`--tensor-parallel-size` is not supported"),
        ("serve --profile", "`--profile` is not supported"),
        ("serve --never-heard-of", "--never-heard-of"),
        ("latency --n 4", "only 1 is supported"),
        ("throughput --request-rate 5", "--request-rate"),
        ("serve --dataset-name sonnet", "needs a `--dataset-path`"),
        ("serve --random-range-ratio 1", "below 1"),
        ("serve --request-rate '1; warmup = true'", "--request-rate"),
        (r#"serve --random-range-ratio '{"input": 0.5}'"#, "or two as in"),
        ("serve --num-prompts -1", "only for `--dataset-name custom`"),
        ("serve --ramp-up-strategy exponential --ramp-up-start-rps 0 --ramp-up-end-rps 9", "cannot start at 0"),
        ("serve --port 9", "its own server"),
    ] {
        project.run(&format!("bench {flags} --backend sim")).exits(2).says(message);
    }
    project.run("bench serve --sonnet-input-len 9 --emit").exits(0).says("`--sonnet-input-len` has no effect");
}
