//! Comparisons as Markdown and HTML, cost, and views that keep targets apart.

use crate::support::Project;

const TARGETS: &str = r#"
[target.large]
backend = "sim"
gpus = 4
price_per_hour = 36

[target.small]
backend = "sim"
step_time = "30ms"
gpus = 1
price_per_hour = 3.6
"#;

const SWEEP: &str = r#"scenario "sweep" {
  matrix { users = [1, 4] }
  dataset synthetic { input_tokens = 16; output_tokens = 8 }
  stage load { concurrency = users; requests = 3 * users }
  assert tpot.p95 < 20s
}"#;

#[test]
fn a_comparison_names_its_runs_and_overlays_their_curves() {
    let project = Project::new().file("benchrun.toml", TARGETS).file("a.bench", SWEEP);
    project.run("a.bench --target large --out one --label 'name=<i>a|b'").exits(0);
    project.run("a.bench --target small --out two").exits(0);
    project.run("a.bench --target small --out three").exits(0);
    assert_eq!(project.run("compare one two --format json").json()["names"], serde_json::json!(["<i>a|b", "small"]));
    project.run("compare two three --format markdown").exits(0).says("## three against two");

    let markdown = project.run("compare one two --format markdown").exits(0).stdout;
    for part in ["## small against \\<i\\>a&#124;b", "4 GPUs at 36 an hour", "| sweep \\[users=4\\] | small | 12 |"] {
        assert!(markdown.contains(part), "no `{part}` in\n{markdown}");
    }
    let page = project.run("compare one two --format html").exits(0).stdout;
    assert!(page.contains("&lt;i&gt;a|b") && !page.contains("<i>a"));
    assert!(page.contains("Output tokens a second for each GPU") && page.contains("SLO: 0.05 tokens/s or more"));
    assert_eq!(page.matches("<span>users=4</span>").count(), 2);
}

#[test]
fn each_target_has_its_own_rows_and_cost() {
    let scenario = r#"dataset a = synthetic { input_tokens = 16; output_tokens = 8 }
    dataset b = synthetic { input_tokens = 32; output_tokens = 8 }
    scenario "both" {
      targets = [large, small]
      dataset mix { a = 1; b = 1 }
      stage load { concurrency = 2; requests = 64 }
      assert output_throughput_per_gpu > 0.1 and cost_per_million_tokens < 1e6 and output_speed.p5 > 0.1
    }"#;
    let project = Project::new().file("benchrun.toml", TARGETS).file("a.bench", scenario);
    project.run("a.bench --out out").exits(0).says("dataset a on small").says("1M tokens");
    let result = &project.json("out/results.json")["scenarios"][0];
    for (target, (gpus, price)) in result["targets"].as_array().unwrap().iter().zip([(4.0, 36.0), (1.0, 3.6)]) {
        let figure = |name: &str| target["metrics"][name].as_f64().unwrap();
        let tokens = figure("output_throughput");
        assert!((figure("output_throughput_per_gpu") * gpus / tokens - 1.0).abs() < 1e-9);
        assert!((figure("cost_per_million_tokens") * tokens * 3600.0 / 1e6 / price - 1.0).abs() < 1e-9);
        let speed_times_tpot = target["metrics"]["output_speed"]["min"].as_f64().unwrap()
            * target["metrics"]["tpot_ms"]["max"].as_f64().unwrap();
        assert!((speed_times_tpot - 1000.0).abs() < 0.01, "{speed_times_tpot}");
    }
    let csv = project.run("report out --format csv").stdout;
    for view in [project.read("out/summary.md"), project.read("out/report.html"), csv] {
        assert!(![">128<", "| 128 |", ",128,0,"].iter().any(|both_targets| view.contains(both_targets)), "{view}");
    }
    assert!(project.read("out/summary.md").contains("| both on small |"));

    project.write("a.bench", scenario.replace("targets = [large, small]", "target { backend = \"sim\" }"));
    project.run("a.bench").exits(2).says("needs the `gpus`");
}

#[test]
fn a_chart_shows_the_statistic_that_a_limit_bounds_and_the_baseline() {
    let scenario = SWEEP.replace("matrix { users = [1, 4] }", "target = large").replace("users", "2");
    let project =
        Project::new().file("benchrun.toml", TARGETS).file("a.bench", scenario.replace("tpot.p95", "ttft.mean"));
    project.run("a.bench --out before").exits(0);
    project.run("a.bench --out now --baseline before").exits(0);
    let page = project.read("now/report.html");
    for key in [">mean</span>", "key amber dashed\">mean limit 20s", ">baseline p95</span>"] {
        assert!(page.contains(key), "no `{key}`");
    }
}

#[test]
fn a_table_of_probes_shows_the_figures_that_were_required() {
    let scenario = r#"scenario "search" {
      target { backend = "sim" }
      dataset synthetic { input_tokens = 16; output_tokens = 2 }
      search limit { concurrency = 1..2; requests = 8; require latency.p75 < 1m and attainment(ttft < 1m) > 50% }
    }"#;
    let project = Project::new().file("a.bench", scenario);
    project.run("a.bench --out out").exits(0).says("latency.p75  attainment(ttft < 1m)").says("100%");
    assert!(project.read("out/summary.md").contains("required latency.p75"));
    assert!(project.read("out/report.html").contains("<th>latency.p75</th>"));
}
