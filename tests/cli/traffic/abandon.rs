//! Users who hang up.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::mock::{Mock, pause};
use crate::support::Project;

const RUN: &str = "a.bench --out out";

fn result(project: &Project) -> Value {
    project.json("out/results.json")["scenarios"][0].clone()
}

fn verdicts(project: &Project) -> Vec<Value> {
    result(project)["assertions"].as_array().unwrap().iter().map(|assertion| assertion["verdict"].clone()).collect()
}

#[test]
fn the_simulator_stops_work_on_a_request_that_was_hung_up_on() {
    // One slot, and replies of over an hour. Each user gets a first token only if the last one's work was dropped.
    for target in ["", "protocol = ollama"] {
        let scenario = format!(
            r#"scenario "s" {{
              target {{ backend = "sim"; slots = 1; step_time = 50ms; {target} }}
              dataset synthetic {{ input_tokens = 8; output_tokens = 90_000; turns = 2 }}
              stage s {{ concurrency = 1; requests = 3; abandon = 100%; abandon_after = 1.5s }}
            }}"#
        );
        let project = Project::new().file("a.bench", scenario);
        project.run("plan a.bench").says("100% hang up after 1.5s");
        project.run(RUN).says("abandoned");
        let requests = project.json_lines("out/requests.jsonl");
        assert!(requests.iter().all(|it| it["first_token_ms"].is_number() && it["error"].is_null()), "{requests:?}");
        let metrics = &result(&project)["metrics"];
        assert_eq!(
            [&metrics["requests"], &metrics["abandoned"], &metrics["errors"], &metrics["ttft_ms"]["count"]],
            [3, 3, 0, 3]
        );
    }
}

#[test]
fn a_user_who_left_before_the_first_token_counts_at_the_wait_and_gives_no_pass() {
    let server = Mock::new(|_, wire| wire.hang());
    let rules =
        "assert ttft.median < 100ms\nassert ttft.median < 1m\nassert latency.median < 100ms\nassert latency.median < 1m
        assert tpot.median < 1m\nassert attainment(ttft < 1m) > 50%\nassert errors == 0\nassert abandoned > 0";
    let body = format!("stage s {{ rate = inf; requests = 3; abandon = 100%; abandon_after = 3s }}\n{rules}");
    let project = Project::new().file("a.bench", server.scenario("", &body));
    project.run(RUN).exits(1).says("some users hung up");
    assert_eq!(
        verdicts(&project),
        ["fail", "inconclusive", "fail", "inconclusive", "inconclusive", "fail", "pass", "pass"]
    );
    let result = result(&project);
    assert_eq!((&result["metrics"]["ttft_ms"]["max"], &result["problems"]), (&json!(3000.0), &json!([])));
}

#[test]
fn slow_replies_that_were_abandoned_do_not_flatter_the_latency() {
    // Half of the replies are slow. Of those that end, only a tenth or so are.
    let server = Mock::new(|request, wire| {
        wire.begin()?;
        wire.token()?;
        pause(if request.number % 2 == 0 { 4000 } else { 0 });
        wire.token().and_then(|()| wire.token()).and_then(|()| wire.end(3))
    });
    let rules = "assert latency.p75 < 2s\nassert ttft.p75 < 2s\nassert attainment(ttft < 1m) > 99%\nassert errors == 0";
    let body = format!("stage s {{ rate = inf; requests = 160; abandon = 85%; abandon_after = 3s }}\n{rules}");
    let project = Project::new().file("a.bench", server.scenario("", &body));
    project.run(RUN).exits(1);
    assert_eq!(verdicts(&project), ["fail", "pass", "pass", "pass"]);

    let impatient = |run: &str| {
        let requests = project.json_lines(&format!("{run}/requests.jsonl"));
        requests.iter().filter(|it| it["patience"].is_object()).map(|it| it["index"].as_u64()).sorted().collect_vec()
    };
    let (count, metrics) = (impatient("out").len(), &result(&project)["metrics"]);
    assert!((120..150).contains(&count), "{count}");
    assert_eq!([&metrics["latency_ms"]["count"], &metrics["ttft_ms"]["count"]], [160 - count, 160]);
    project.run("a.bench --out again");
    assert_eq!(impatient("again"), impatient("out"));
}

#[test]
fn a_tenant_has_its_stages_patience_or_its_own_and_a_timeout_is_still_an_error() {
    let server = Mock::new(|_, wire| wire.hang());
    let body = "stage s {
        abandon = 100%; abandon_after = 1s
        tenant hasty { rate = inf; requests = 2 }
        tenant calm { rate = inf; requests = 2; abandon_after = 1m }
    }";
    let project = Project::new().file("a.bench", server.scenario("timeout = 2s", body));
    project.run(RUN).exits(1).says("tenant `calm` in stage `s`: no request succeeded");
    let tenants = &result(&project)["tenants"];
    let outcomes =
        [0, 1].map(|index| json!([tenants[index]["metrics"]["abandoned"], tenants[index]["metrics"]["errors"]]));
    assert_eq!(outcomes, [json!([2, 0]), json!([0, 2])]);
}
