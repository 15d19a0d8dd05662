//! `--prometheus`, as Prometheus and its linter see it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::server::{Server, exchange, installed};
use crate::support::{Finished, Project};

const SCENARIO: &str = r#"scenario "a \"quoted\" name" {
  target { backend = "sim"; fail_share = 30% }
  dataset synthetic { input_tokens = 16; output_tokens = 4 }
  stage s { rate = 20; duration = 2m }
}"#;

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_scrapes_the_live_metrics_and_promtool_accepts_them() {
    let project = Project::new().file("a.bench", SCENARIO);
    let mut run = project.command("a.bench --quiet --prometheus 0").stderr(Stdio::piped()).spawn().unwrap();
    let announcement = BufReader::new(run.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let address = announcement.split('/').nth(2).unwrap();

    let prometheus = Server::prometheus(address);
    let value = |query: &str| {
        let reply: Value = serde_json::from_str(&prometheus.get(&format!("/api/v1/query?query={query}"))).unwrap();
        reply["data"]["result"][0]["value"][1].as_str().map(|value| value.parse::<f64>().unwrap())
    };
    let began = Instant::now();
    while value("benchrun_errors_total").zip(value("benchrun_ttft_seconds_count")).is_none() {
        assert!(began.elapsed() < Duration::from_secs(60), "Prometheus saw no error and success");
        std::thread::sleep(Duration::from_millis(200));
    }
    let mean_reply = value("benchrun_output_tokens_sum/benchrun_output_tokens_count");
    project.write("metrics", exchange(address.rsplit(':').next().unwrap().parse().unwrap(), "GET /metrics", ""));
    run.kill().unwrap();
    run.wait().unwrap();

    assert_eq!(mean_reply, Some(4.0));
    let mut promtool = Command::new(installed("prometheus/usr/bin/promtool"));
    promtool.args(["check", "metrics"]).stdin(File::open(project.path("metrics")).unwrap());
    Finished::from(promtool.output().unwrap()).exits(0);
}
