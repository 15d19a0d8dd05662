//! A real run's report in a real browser: `cargo test --test browser -- --ignored`.

mod chromium;
#[expect(dead_code, reason = "it is shared with the other test program, which uses the rest")]
#[path = "../cli/support.rs"]
mod support;

use serde_json::json;

use chromium::Chromium;
use support::Project;

const SCENARIO: &str = r#"
scenario "spike <img src=x onerror=alert(1)>" {
  target { backend = "sim"; fail_share = 0.2 }
  dataset synthetic { input_tokens = 32; output_tokens = 8 }
  stage calm { rate = 20; duration = 500ms }
  stage peak { rate = 80; duration = 1s }
  assert ttft.p95 < 1us
}
"#;

fn failed_run() -> Project {
    let project = Project::new().file("spike.bench", SCENARIO);
    project.run("spike.bench --out run").exits(1);
    project
}

#[test]
#[ignore = "needs chromium"]
fn a_report_opens_cleanly_fits_a_phone_and_shows_values_under_a_pointer_or_a_finger() {
    let project = failed_run();
    let mut browser = Chromium::open(&project.path("run/report.html"));
    assert_eq!(browser.evaluate("document.querySelector('h1 span').innerText"), "FAIL");
    assert_eq!(browser.evaluate("document.images.length"), 0);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);

    let place = browser.evaluate(
        "(plot => (plot.scrollIntoView({block: 'center'}), plot.getBoundingClientRect().toJSON()))(document.querySelector('.plot'))",
    );
    let across = |share: f64| place["x"].as_f64().unwrap() + share * place["width"].as_f64().unwrap();
    let y = place["y"].as_f64().unwrap() + 20.0;
    let tip = "document.querySelector('.tip').innerText";
    browser.call("Input.dispatchMouseEvent", json!({ "type": "mouseMoved", "x": across(0.05), "y": y }));
    assert!(browser.evaluate(tip).as_str().unwrap().contains("planned 20/s"));
    browser.call(
        "Input.dispatchTouchEvent",
        json!({ "type": "touchStart", "touchPoints": [{ "x": across(0.5), "y": y }] }),
    );
    assert!(browser.evaluate(tip).as_str().unwrap().contains("planned 80/s"));

    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
#[ignore = "needs chromium"]
fn a_comparison_fits_a_phone_and_a_desktop_with_its_labels_on_the_page() {
    let sweep = r#"scenario "sweep" {
      target { backend = "sim"; gpus = 2; price_per_hour = 4; step_time = step }
      matrix { users = [1, 4, 16] }
      dataset synthetic { input_tokens = 32; output_tokens = 8 }
      stage load { concurrency = users; requests = 4 * users }
      assert tpot.p95 < 1s
    }"#;
    let project = Project::new().file("sweep.bench", format!("param step = 5ms\n{sweep}"));
    project.run("sweep.bench --out a --label 'name=<img src=x>'").exits(0);
    project.run("sweep.bench --out b --set step=20ms").exits(0);
    project.write("page.html", project.run("compare a b --format html").exits(0).stdout);
    let mut browser = Chromium::open(&project.path("page.html"));
    assert_eq!(browser.evaluate("document.querySelector('h1').innerText"), "b against <img src=x>");
    for width in [390, 1280] {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "{width}");
        let visible = "[...document.querySelectorAll('.large .dot span')].map(label => label.getBoundingClientRect())
            .filter(box => box.width > 0 && box.left >= 0 && box.right <= innerWidth).length";
        assert_eq!(browser.evaluate(visible), 6, "{width}");
    }
    let dot = browser.evaluate("document.querySelector('.large .dot').getBoundingClientRect().toJSON()");
    let (x, y) = (dot["x"].as_f64().unwrap() + 2.0, dot["y"].as_f64().unwrap() + 2.0);
    browser.call("Input.dispatchMouseEvent", json!({ "type": "mouseMoved", "x": x, "y": y }));
    let tip = browser.evaluate("document.querySelector('.tip').innerText");
    assert!(tip.as_str().is_some_and(|tip| tip.starts_with("users=1") && tip.contains("for 1M tokens")), "{tip}");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
#[ignore = "needs chromium"]
fn a_page_that_breaks_or_reaches_for_another_file_draws_complaints() {
    let project = failed_run();
    let report = project.read("run/report.html");
    let faults = [
        (report.replace("unfold(location.hash)", "unfolded()"), "exception: \"ReferenceError"),
        (report.replace("<main>", "<main><img src=other.png>"), "console: "),
        (report.replace("<main>", "<main><img src=other.png>").replace("Content-Security-Policy", "none"), "request: "),
    ];
    for (page, expected) in faults {
        project.write("broken.html", page);
        let complaints = Chromium::open(&project.path("broken.html")).complaints();
        assert!(
            complaints.iter().any(|complaint| complaint.starts_with(expected)),
            "no `{expected}` in {complaints:?}"
        );
    }
}
