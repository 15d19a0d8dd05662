//! The real HTTP layers of servers whose engines need a GPU. `.ci/servers/test-frontends` installs and runs them.

use std::process::Command;

use serde_json::{Value, json};

use crate::server::{MODEL, Server, installed};
use crate::support::{Project, repository};
use crate::{run, total};

const LOAD: &str = "stage load { concurrency = 2; requests = 3 }";

fn start(environment: &str, stand_in: &str) -> Server {
    let mut python = Command::new(installed(environment).join("bin/python"));
    // Without `-P`, the folders beside the script would hide the packages `triton` and `vllm`.
    python.arg("-P").arg(repository().join("tests/real/stand-ins").join(stand_in));
    python.envs([("HF_HUB_OFFLINE", "1"), ("VLLM_NO_USAGE_STATS", "1"), ("DS_ACCELERATOR", "cpu")]);
    Server::start(&mut python, "listening on 127.0.0.1:")
}

#[test]
#[ignore = "needs .ci/servers/test-frontends"]
fn deepspeed_mii_takes_the_length_and_its_counts_are_read() {
    let (server, project) = (start("deepspeed-mii", "mii_gateway.py"), Project::new());
    let keys = format!("backend = \"deepspeed-mii\"; model = \"{MODEL}\"");
    let scenario = |input: u32| format!("dataset synthetic {{ input_tokens = {input}; output_tokens = 9 }}\n{LOAD}");
    run(&project, &server, &keys, &scenario(20)).exits(0);
    assert_eq!((total(&project, "input"), total(&project, "output")), (60, 27));
    run(&project, &server, &format!("{keys}; ignore_eos = false"), &scenario(20)).exits(0);
    assert_eq!(total(&project, "output"), 9);
    // Its own rules refuse a prompt that fills the context.
    run(&project, &server, &keys, &scenario(300)).exits(1).says("http_5xx");
}

#[test]
#[ignore = "needs .ci/servers/test-frontends"]
fn vllm_omni_makes_as_many_images_as_asked_at_the_size_asked() {
    let (server, project) = (start("vllm-omni", "omni_images.py"), Project::new());
    let scenario = format!("dataset synthetic {{ input_tokens = 12; images = 2; image_size = \"96x64\" }}\n{LOAD}");
    run(&project, &server, "backend = \"openai-images\"", &scenario).exits(0);
    let painted: Value = serde_json::from_str(&server.get("/painted")).unwrap();
    assert_eq!(painted, json!(vec![[96, 64]; 6]));
    run(&project, &server, "backend = \"openai-images\"; model = \"other\"", &scenario).exits(1).says("http_4xx");
}

#[test]
#[ignore = "needs .ci/servers/test-frontends"]
fn vllm_reranks_and_counts_the_query_with_each_document() {
    let reranker = r#"--hf-overrides '{"architectures": ["LlamaForSequenceClassification"], "num_labels": 1}'"#;
    let flags = "--runner pooling --no-enable-prefix-caching --no-enable-chunked-prefill";
    let (server, project) = (Server::vllm(&format!("{flags} {reranker}")), Project::new());
    let keys = format!("backend = \"rerank\"; tokenizer = {:?}", installed("smollm2"));
    let scenario =
        |input: u32| format!("dataset synthetic {{ query_tokens = 10; input_tokens = {input}; batch = 4 }}\n{LOAD}");
    run(&project, &server, &keys, &scenario(30)).exits(0);
    assert_eq!(total(&project, "input"), 3 * 4 * (10 + 30));
    assert!(server.get("/metrics").contains("vllm:prompt_tokens_total{engine=\"0\",model_name=\"smollm2\"} 480.0"));
    run(&project, &server, &keys, &scenario(3000)).exits(1).says("http_4xx");
}
