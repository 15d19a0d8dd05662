//! What `benchrun bench` sends, where `vllm bench` has a rule of its own.

use serde_json::{Value, json};

use crate::mock::Mock;
use crate::support::{Finished, Project};

/// It answers completions, chat, embeddings and rerank.
fn server() -> Mock {
    Mock::new(|request, wire| {
        let texts = request.body["input"].as_array().or(request.body["documents"].as_array());
        let choice = json!({ "text": " a", "message": { "content": " a" }, "finish_reason": "stop" });
        let reply = match texts {
            Some(texts) => json!({ "data": vec![json!({ "embedding": [0.5], "score": 0.5 }); texts.len()] }),
            None => json!({ "choices": [choice], "usage": { "completion_tokens": request.body["max_tokens"] } }),
        };
        wire.whole(200, &reply.to_string())
    })
}

fn send(project: &Project, flags: &str) -> (Finished, Vec<Value>) {
    let server = server();
    let finished = project.run(&format!("bench {flags} --base-url {}", server.url)).exits(0);
    (finished, server.posts().into_iter().map(|post| post.body).collect())
}

/// Without a tokenizer, a random prompt has one word for each token.
fn words(text: &Value) -> usize {
    text.as_str().unwrap().split(' ').count()
}

fn each_words(texts: &Value) -> Vec<usize> {
    texts.as_array().unwrap().iter().map(words).collect()
}

fn emitted(flags: &str, variables: &[(&str, &str)]) -> Finished {
    let project = Project::new();
    let mut command = project.command(&format!("bench {flags} --emit"));
    Finished::from(command.env_clear().envs(variables.iter().copied()).output().unwrap()).exits(0)
}

#[test]
fn prompts_are_sent_in_batches_and_saved_as_texts() {
    let project = Project::new();
    let flags =
        "--backend openai-embeddings --random-batch-size 8 --random-input-len 9 --save-result --result-filename r";
    let (finished, bodies) = send(&project, &format!("serve --num-prompts 12 {flags}"));
    finished.says("16 prompts are sent and not 12");
    assert_eq!(bodies.iter().map(|body| each_words(&body["input"])).collect::<Vec<_>>(), [[9; 8]; 2]);
    assert_eq!(bodies[0]["truncate_prompt_tokens"], -1);
    let saved = project.json("r");
    assert_eq!(["num_prompts", "total_input_sequences", "completed"].map(|key| &saved[key]), [16, 16, 2]);
    let (_, bodies) = send(&project, &format!("serve --num-prompts 3 {flags}"));
    assert_eq!(bodies.iter().map(|body| each_words(&body["input"])).collect::<Vec<_>>(), [[9; 3]]);
}

#[test]
fn a_rerank_length_is_that_of_a_query_and_a_document() {
    let lengths = |dataset: &str| {
        let flags = "--backend vllm-rerank --num-prompts 3 --random-batch-size 3 --random-input-len 21";
        let (_, bodies) = send(&Project::new(), &format!("serve {flags} --dataset-name {dataset}"));
        assert_eq!((bodies.len(), &bodies[0]["truncate_prompt_tokens"]), (1, &json!(-1)));
        (words(&bodies[0]["query"]), each_words(&bodies[0]["documents"]))
    };
    assert_eq!(lengths("random-rerank"), (9, vec![11; 3]));
    assert_eq!(lengths("random"), (21, vec![21; 2]));
}

#[test]
fn only_completions_get_logprobs_and_a_neutral_penalty() {
    let fields = |backend: &str| {
        let flags = format!("serve --backend {backend} --num-prompts 1 --input-len 8 --logprobs 5 --temperature 0.5");
        let (finished, bodies) = send(&Project::new(), &flags);
        let sent = ["logprobs", "repetition_penalty", "temperature"].map(|field| bodies[0][field].as_f64());
        (sent, finished.stderr.contains("`--logprobs` has no effect"))
    };
    assert_eq!(fields("vllm"), ([Some(5.0), Some(1.0), Some(0.5)], false));
    assert_eq!(fields("openai-chat"), ([None, None, Some(0.5)], true));
    assert_eq!(fields("openai-embeddings"), ([None; 3], true));
}

#[test]
fn a_hosted_api_gets_no_field_that_it_would_refuse() {
    let flags = "serve --backend openai-embeddings --model m";
    emitted(flags, &[]).says("truncate_prompt_tokens");
    assert!(!emitted(&format!("{flags} --base-url https://api.openai.com"), &[]).stdout.contains("truncate"));
}

#[test]
fn minus_one_takes_the_count_and_the_lengths_from_the_file() {
    let rows = [4, 7, 2].map(|tokens| json!({ "prompt": "Name a river.", "output_tokens": tokens }).to_string());
    let project = Project::new().file("d.jsonl", rows.join("\n"));
    let flags = "--dataset-name custom --dataset-path d.jsonl --disable-shuffle --max-concurrency 1";
    let (_, bodies) = send(&project, &format!("serve {flags} --num-prompts -1 --custom-output-len -1"));
    assert_eq!(bodies.iter().map(|body| &body["max_tokens"]).collect::<Vec<_>>(), [4, 7, 2]);
}

#[test]
fn throughput_prefers_the_datasets_own_length_and_serve_does_not() {
    let flags = "--input-len 10 --random-input-len 20 --output-len 3 --random-output-len 4";
    emitted(&format!("throughput {flags}"), &[]).says("input_tokens = 20; output_tokens = 4");
    emitted(&format!("serve {flags}"), &[]).says("input_tokens = 10; output_tokens = 3");
}

#[test]
fn prompts_and_replies_may_each_have_a_range() {
    let flags = r#"serve --input-len 100 --output-len 10 --random-range-ratio '{"input": 0.25, "output": 0.5}'"#;
    emitted(flags, &[]).says("uniform(75, 125)").says("uniform(5, 15)");
}

#[test]
fn flags_of_a_file_that_is_not_saved_draw_a_warning() {
    let project = Project::new();
    let (finished, _) = send(&project, "serve --num-prompts 1 --result-dir d --result-filename r --save-detailed");
    finished.says("`--result-dir` has no effect without `--save-result`");
    assert!(!project.path("d").exists());
}

#[test]
fn the_proxy_variables_hold_for_all_but_loopback_and_listed_hosts() {
    let proxies = [("http_proxy", "http://ann:hush@127.0.0.1:9"), ("HTTPS_PROXY", "http://127.0.0.1:9")];
    for (url, exceptions, variable) in [
        ("http://llm.example.test", "", Some("http_proxy")),
        ("https://llm.example.test", "other.test", Some("HTTPS_PROXY")),
        ("http://llm.example.test", "a.test, .example.test", None),
        ("http://llm.example.test:8000", "llm.example.test:8000", None),
        ("http://192.0.2.7", "192.0.2.0/24", None),
        ("http://192.0.2.7", "*", None),
        ("http://localhost:8000", "", None),
        ("http://127.0.0.1:8000", "", None),
    ] {
        let finished = emitted(&format!("serve --base-url {url}"), &[proxies[0], proxies[1], ("NO_PROXY", exceptions)]);
        let used = finished.stdout.split("proxy = env(\"").nth(1).and_then(|rest| rest.split('"').next());
        assert_eq!(used, variable, "{url} with {exceptions}");
        assert!(!format!("{finished:?}").contains("hush"));
    }
}

#[test]
fn the_peak_counts_tokens_and_not_events() {
    let server = Mock::new(|_, wire| {
        wire.begin()?;
        wire.delta(json!({ "content": " a b c d" }))?;
        wire.end(4)
    });
    let project = Project::new();
    let flags = "--backend openai-chat --num-prompts 1 --input-len 8 --output-len 4 --save-result --result-filename r";
    project.run(&format!("bench serve {flags} --base-url {}", server.url)).exits(0);
    assert_eq!(project.json("r")["max_output_tokens_per_s"], 4);
}
