//! Ollama, which has no /metrics: its counts come from asking it the same thing directly, with no sampling.

use serde_json::json;

use crate::server::{MODEL, Server};
use crate::support::Project;
use crate::{run, total};

const PROMPTS: [&str; 2] = ["Write a long story about a fox.", "List the planets, with a fact about each."];
const SCENARIO: &str = "dataset file { path = \"prompts.txt\"; output_tokens = 6; salt = false }
    stage load { concurrency = 1; requests = 2 }";

#[test]
#[ignore = "needs .ci/servers/install"]
fn token_totals_equal_ollamas_own_in_its_api_and_in_openais() {
    let (server, project) = (Server::ollama(), Project::new().file("prompts.txt", PROMPTS.join("\n")));
    let replies = PROMPTS.map(|prompt| {
        let (messages, options) =
            (json!([{ "role": "user", "content": prompt }]), json!({ "num_predict": 6, "temperature": 0 }));
        server.post("/api/chat", &json!({ "model": MODEL, "messages": messages, "options": options, "stream": false }))
    });
    let own = |field: &str| replies.iter().map(|reply| reply[field].as_u64().unwrap()).sum::<u64>();
    // Both replies reach the cap, so a backend that named it wrongly would get more.
    assert_eq!(own("eval_count"), 12);
    for keys in [
        r#"backend = "ollama"; body = { "options": { "temperature": 0 } }"#,
        r#"backend = "ollama"; path = "/api/generate"; body = { "options": { "temperature": 0 } }"#,
        r#"backend = "openai-chat"; body = { "temperature": 0 }"#,
    ] {
        for (stream, first_tokens) in [(true, "assert ttft.count == 2"), (false, "")] {
            run(&project, &server, &format!("{keys}\nstream = {stream}"), &format!("{SCENARIO}\n{first_tokens}"))
                .exits(0);
            let totals = (total(&project, "input"), total(&project, "output"));
            assert_eq!(totals, (own("prompt_eval_count"), own("eval_count")), "{keys}, stream = {stream}");
        }
    }
}
