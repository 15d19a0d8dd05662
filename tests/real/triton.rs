//! Triton's HTTP layer and metrics, with a stand-in for the model.

use std::process::Command;

use crate::mock::free_port;
use crate::run;
use crate::server::{Server, installed};
use crate::support::{Project, repository};

fn start(metrics_port: u16) -> Server {
    let (port, folder) = (free_port(), installed("triton"));
    let mut command = Command::new(folder.join("server/bin/tritonserver"));
    command.arg("--model-repository").arg(repository().join("tests/real/stand-ins/triton"));
    command.arg("--backend-directory").arg(folder.join("server/backends"));
    let addresses = format!(
        "--http-address 127.0.0.1 --http-port {port} --metrics-address 127.0.0.1 --metrics-port {metrics_port}"
    );
    let unused = ["grpc", "sagemaker", "vertex-ai", "gpu-metrics"].map(|service| format!("--allow-{service}=false"));
    command.args(addresses.split(' ')).args(unused);
    command.env("PYTHONHOME", &folder).env("LD_LIBRARY_PATH", folder.join("lib")).env("PYTHONDONTWRITEBYTECODE", "1");
    Server::start_on(port, &mut command)
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn streams_lengths_errors_readiness_and_metrics() {
    let (metrics_port, project) = (free_port(), Project::new());
    let server = start(metrics_port);
    let keys = format!("backend = \"triton\"; metrics_url = \"http://127.0.0.1:{metrics_port}/metrics\"");
    let load = "stage load { concurrency = 4; requests = 40 }";
    let synthetic = format!("dataset synthetic {{ input_tokens = 16; output_tokens = 12 }}\n{load}");
    let checks = "assert output_tokens.min == 12\nassert ttft.count == 40\nassert server(\"queue\").max <= 4
        assert server(\"nv_inference_request_success\").increase == 40";
    run(&project, &server, &format!("{keys}; ready_timeout = 2m"), &format!("{synthetic}\n{checks}")).exits(0);

    run(&project, &server, &format!("{keys}; model = \"absent\""), &synthetic).exits(3).says("not ready");

    project.write("failing.jsonl", r#"{"prompt": "Please run out of memory."}"#);
    let failing = format!("dataset file {{ path = \"failing.jsonl\"; output_tokens = 4 }}\n{load}");
    run(&project, &server, &keys, &failing).exits(1).says("server_error").says("no free KV cache block");
}
