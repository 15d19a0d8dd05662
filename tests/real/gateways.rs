//! Dynamo, the SGLang router and LiteLLM. `.ci/servers/test-gateways` installs them and runs these tests.

use std::process::Command;

use crate::mock::{Mock, free_port, pause};
use crate::server::{MODEL, Server, installed};
use crate::support::Project;
use crate::{result, run, total};

const LOAD: &str = "dataset synthetic { input_tokens = 32; output_tokens = 16 }
    stage load { concurrency = 2; requests = 6 }";
/// The upstream server never makes a token sooner than 30 ms after the last.
const PACE: &str = "assert tpot.median < 10ms\nassert tpot.median < 10s";

fn upstream() -> Mock {
    Mock::routed(None, |request, wire| {
        if request.head.starts_with("get") {
            return wire.whole(200, r#"{"data":[{"id":"mock"}],"model_path":"mock","served_model_name":"mock"}"#);
        }
        wire.begin()?;
        for _ in 0..16 {
            pause(30);
            wire.token()?;
        }
        wire.end(16)
    })
}

#[track_caller]
fn assert_counts_and_pace_pass_through(gateway: &Server, upstream: &Mock, keys: &str) {
    let project = Project::new();
    run(&project, gateway, &format!("ready_timeout = 3m; {keys}"), &format!("{LOAD}\n{PACE}")).exits(1);
    let result = result(&project);
    assert_eq!([&result["assertions"][0]["verdict"], &result["assertions"][1]["verdict"]], ["fail", "pass"]);
    assert_eq!(result["metrics"]["errors"], 0);
    assert_eq!((upstream.posts().len(), total(&project, "output")), (6, 6 * 16));
}

#[test]
#[ignore = "needs .ci/servers/test-gateways"]
fn sglang_router() {
    let (upstream, port) = (upstream(), free_port());
    let mut command = Command::new(installed("sglang-router/bin/python"));
    let flags = format!(
        "-m sglang_router.launch_router --host 127.0.0.1 --port {port} --worker-urls {} \
         --prometheus-host 127.0.0.1 --prometheus-port {} --worker-startup-check-interval 1",
        upstream.url,
        free_port()
    );
    let router = Server::start_on(port, command.args(flags.split(' ')));
    assert_counts_and_pace_pass_through(&router, &upstream, "model = \"mock\"");
}

#[test]
#[ignore = "needs .ci/servers/test-gateways"]
fn litellm() {
    let (upstream, port, key) = (upstream(), free_port(), format!("sk-{}", "0123456789abcdef".repeat(4)));
    let route = format!("{{ model: hosted_vllm/mock, api_base: '{}/v1', api_key: unused }}", upstream.url);
    let folder =
        Project::new().file("config.yaml", format!("model_list: [{{ model_name: m, litellm_params: {route} }}]"));
    let mut command = Command::new(installed("litellm/bin/litellm"));
    command.arg("--config").arg(folder.path("config.yaml")).args(["--host", "127.0.0.1", "--port", &port.to_string()]);
    // Else it downloads these as it starts.
    for table in ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES", "AUTOROUTER_PRESETS"] {
        command.env(format!("LITELLM_LOCAL_{table}"), "True");
    }
    let gateway = Server::start_on(port, command.env("LITELLM_MASTER_KEY", &key).env("LITELLM_MODE", "PRODUCTION"));
    assert_counts_and_pace_pass_through(&gateway, &upstream, &format!("api_key = \"{key}\""));
}

/// Its frontend answers with an empty list of models until the worker, which starts later, has registered.
#[test]
#[ignore = "needs .ci/servers/test-gateways"]
fn dynamo() {
    let (project, port) = (Project::new(), free_port());
    let script = format!(
        "trap 'kill $frontend $worker; wait' TERM
        \"$0\" -m dynamo.frontend --http-host 127.0.0.1 --http-port {port} --enable-anthropic-api & frontend=$!
        sleep 5
        \"$0\" -m dynamo.mocker --model-path \"$1\" --model-name {MODEL} & worker=$!
        wait"
    );
    let mut command = Command::new("sh");
    command.args(["-c", &script]).arg(installed("dynamo/bin/python")).arg(installed("smollm2"));
    command.envs([("DYN_DISCOVERY_BACKEND", "file"), ("DYN_REQUEST_PLANE", "tcp"), ("DYN_EVENT_PLANE", "zmq")]);
    for service in ["TCP_RPC", "TCP_RESPONSE_STREAM", "EVENT_PLANE", "SYSTEM"] {
        command.env(format!("DYN_{service}_HOST"), "127.0.0.1");
    }
    let server = Server::start_on(port, command.env("DYN_FILE_KV", project.path("registry")));
    let mut generated = 0;
    for backend in ["openai-chat", "openai", "openai-responses", "anthropic"] {
        let scenario = format!("{LOAD}\nassert ttft.count == 6\nassert server(\"ttft\").count == 6");
        run(&project, &server, &format!("backend = \"{backend}\"; ready_timeout = 3m"), &scenario).exits(0);
        generated += total(&project, "output");
        assert_eq!(server.sum("dynamo_frontend_output_tokens_total"), generated as f64, "{backend}");
    }
}
