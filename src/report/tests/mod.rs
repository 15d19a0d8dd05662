//! Every format, of one fixed result and of changes to it.

pub(super) mod fixture;
mod foreign_text;
mod schema;

use unicode_width::UnicodeWidthStr;

use super::*;
use crate::measure::Metrics;
use crate::summary::{Bin, RunResult, ScenarioResult};
use crate::verdict::Verdict;

pub(super) fn golden(name: &str, text: &str) {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/golden/reports");
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

fn page(result: &RunResult) -> String {
    html(Run { result, plans: &[] })
}

fn terminal(result: &RunResult) -> String {
    anstream::adapter::strip_str(&text(result)).to_string()
}

fn body(page: &str) -> &str {
    &page[page.find("<main>").unwrap()..page.rfind("<script>").unwrap()]
}

/// The fixture's failed scenario, so many times over, each with a timeline as long as any can be.
fn long_scenarios(count: usize) -> RunResult {
    let mut result = fixture::result();
    let mut spike = result.scenarios[1].clone();
    let bin = |index: u32| {
        let value = f64::from(index * 7919 % 997) + 100.5;
        let (percentiles, gauge) = (Some([value / 4.0, value / 2.0, value]), Some(value));
        let counts = Bin { due: value as u64, succeeded: value as u64, failed: 1, in_flight: value, ..Bin::default() };
        Bin {
            ttft_ms: percentiles,
            tpot_ms: percentiles,
            queue: gauge,
            running: gauge,
            kv_cache: Some(value / 2e3),
            ..counts
        }
    };
    (spike.timelines[0].bin_s, spike.timelines[0].bins) = (12.0, (0..300).map(bin).collect());
    result.scenarios =
        (0..count).map(|index| ScenarioResult { name: format!("case {index}"), ..spike.clone() }).collect();
    result
}

#[test]
fn each_format_matches_its_golden_file() {
    let result = fixture::result();
    golden("text", &terminal(&result));
    golden("junit", &junit(&result));
    golden("markdown", &markdown(&result));
    golden("csv", &csv(&result));
    golden("annotations", &github_annotations(&result));
    golden("html", body(&page(&result)));
}

#[test]
fn tables_fit_the_terminal_and_messages_stay_on_one_line() {
    let mut result = fixture::result();
    let words = "many words ".repeat(20) + "end";
    result.scenarios[0].models[0].name = "org/a-very-long-model-name-".repeat(4);
    result.scenarios[0].warnings.push(words.clone());
    result.scenarios[1].problems[0].message = words.clone();
    result.scenarios[1].error_messages[0].message = words.clone();
    let text = terminal(&result);
    assert!(text.lines().filter(|line| line.contains("many")).all(|line| line.contains(&words)), "{text}");
    let rows: Vec<_> = text.lines().filter(|line| line.contains("org/a-")).collect();
    assert!(!rows.is_empty() && rows.iter().all(|row| row.width() <= style::WIDTH), "{text}");
}

#[test]
fn every_format_says_when_a_run_is_simulated_or_partial() {
    let mut result = fixture::result();
    for marked in [true, false] {
        result.partial = marked;
        result.scenarios.iter_mut().for_each(|scenario| (scenario.simulated, scenario.partial) = (marked, marked));
        let last_line = terminal(&result).lines().last().unwrap().to_owned();
        for report in [last_line, markdown(&result), github_annotations(&result), page(&result)] {
            assert_eq!([report.contains("simulated"), report.contains("partial")], [marked; 2], "{report}");
        }
        assert!(csv(&result).contains(&format!("\nspike,fail,{marked},{marked},")));
        for mark in ["simulated", "partial"] {
            assert!(junit(&result).contains(&format!(r#"<property name="{mark}" value="{marked}"/>"#)));
        }
    }
}

#[test]
fn a_metric_with_no_data_is_never_zero() {
    let mut result = fixture::result();
    result.scenarios[1].stages[1].metrics =
        Metrics { requests: 7, errors: 7, error_rate: Some(1.0), ..Metrics::default() };
    let shown = terminal(&result);
    let rows: Vec<String> = shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert!(
        rows.contains(&"peak 7 7 (100%) - - - -".to_owned()) && rows.contains(&format!("peak{}", " -".repeat(9))),
        "{shown}"
    );
    assert!(markdown(&result).contains("| peak | 7 | 7 (100%) | - | - | - | - |"));
    assert!(page(&result).contains(&format!("<td>7 (100%)</td>{}</tr>", "<td>-</td>".repeat(13))));
    let row = csv(&result).lines().find(|line| line.contains(",peak,")).unwrap().trim_end_matches(',').to_owned();
    assert!(row.ends_with(",7,7,1,0"), "{row}");
}

#[test]
fn junit_reads_as_passed_only_for_a_pass() {
    let is_green = |result: &RunResult| !junit(result).contains("<failure") && !junit(result).contains("<error");
    let mut passed = fixture::result();
    passed.scenarios.truncate(1);
    passed.verdict = Verdict::Pass;
    assert!(is_green(&passed));
    for verdict in [Verdict::Inconclusive, Verdict::Error, Verdict::Fail] {
        let [mut run, mut scenario, mut assertion] = [(); 3].map(|()| passed.clone());
        run.verdict = verdict;
        scenario.scenarios[0].verdict = verdict;
        assertion.scenarios[0].assertions[0].verdict = verdict;
        assert_eq!([&run, &scenario, &assertion].map(is_green), [false; 3], "{verdict:?}");
    }
}

#[test]
fn a_run_with_no_scenario_still_has_every_report() {
    let not_run = vec!["spike".to_owned()];
    let result = RunResult {
        verdict: Verdict::Inconclusive,
        partial: true,
        not_run,
        scenarios: Vec::new(),
        ..fixture::result()
    };
    for (name, contents) in files(Run { result: &result, plans: &[] }) {
        assert!(contents.contains("not run") && contents.contains("inconclusive"), "{name}: {contents}");
    }
}

#[test]
fn an_hour_long_run_makes_a_small_page() {
    assert!(page(&long_scenarios(1)).len() < 100_000);
}

#[test]
fn a_thousand_scenarios_stay_within_the_size_limits_and_say_what_is_left_out() {
    let result = long_scenarios(1000);
    let (page, summary) = (page(&result), markdown(&result));
    assert!(page.len() < 2_000_000 && page.contains("case 999") && page.contains("there is no section for"));
    assert!(summary.chars().count() < 65_536 && summary.contains("more scenarios: see `results.json`"));
}
