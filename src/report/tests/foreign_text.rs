//! Names and server messages stay text in every format.

use serde_json::Value;

use super::*;

const MARKUP: &str = "=1+1 </script><img src=x onerror=alert(1)> \"q\" 'q' ]]> & | a\\|b **b** [l](http://x) @all 5%0A \
                      \x1b[2J\u{9b}\u{202e}\u{ffff}\0\r\n::error::x ##[error]x";

/// The fixture with `MARKUP` before every name and message.
fn marked_up() -> RunResult {
    fn mark(value: &mut Value, key: &str) {
        let keys = [
            "name", "message", "help", "text", "detail", "stage", "target", "of", "file", "warnings", "reasons",
            "commit",
        ];
        match value {
            Value::String(text) if keys.contains(&key) => text.insert_str(0, MARKUP),
            Value::String(text) if key == "lines" => *text += &MARKUP.replace('\n', ""),
            Value::Array(items) => items.iter_mut().for_each(|item| mark(item, key)),
            Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| mark(field, key)),
            _ => {}
        }
    }
    let mut result = serde_json::to_value(fixture::result()).unwrap();
    mark(&mut result, "");
    serde_json::from_value(result).unwrap()
}

#[test]
fn no_format_holds_a_control_character() {
    let result = marked_up();
    let coloured = text(&result);
    // All that may follow an escape is one of our own colours.
    let is_colour = |rest: &str| rest.trim_start_matches(|c: char| "[0123456789;".contains(c)).starts_with('m');
    assert!(coloured.split('\x1b').skip(1).all(is_colour));
    let reports = [
        coloured.replace('\x1b', ""),
        page(&result),
        junit(&result),
        markdown(&result),
        csv(&result),
        github_annotations(&result),
    ];
    for report in reports {
        assert!(report.contains("onerror"));
        assert_eq!(report.chars().find(|c| (c.is_control() && *c != '\n') || "\u{202e}\u{ffff}".contains(*c)), None);
    }
}

#[test]
fn html_and_xml_gain_no_element_or_attribute() {
    let tags = |markup: &str| markup.matches(['<', '>', '"']).count();
    assert_eq!(tags(&page(&marked_up())), tags(&page(&fixture::result())));
    assert_eq!(junit(&marked_up()).matches('<').count(), junit(&fixture::result()).matches('<').count());
}

#[test]
fn markdown_gains_no_markup_link_or_cell() {
    let (summary, clean) = (markdown(&marked_up()), markdown(&fixture::result()));
    let unescaped = |line: &str| line.replace("\\\\", "").replace("\\|", "").replace("\\<", "").replace("\\`", "");
    let cells = |text: &str| {
        text.lines()
            .filter(|line| line.starts_with('|'))
            .map(|line| unescaped(line).matches('|').count())
            .sum::<usize>()
    };
    assert_eq!(cells(&summary), cells(&clean));
    for line in summary.lines().filter(|line| !line.starts_with("<details>")) {
        let outside_code: String = unescaped(line).split('`').step_by(2).collect();
        assert!(
            ["<img", "**b**", "[l](", "http://", "@all"].iter().all(|markup| !outside_code.contains(markup)),
            "{line}"
        );
    }
    assert!(summary.lines().filter(|line| line.starts_with("<details>")).all(|line| line.matches('<').count() == 3));
}

#[test]
fn csv_holds_no_formula() {
    let table = csv(&marked_up());
    let records: Vec<_> = ::csv::Reader::from_reader(table.as_bytes()).into_records().map(Result::unwrap).collect();
    assert!(records[0][0].starts_with("'=1+1 </script>"));
    assert!(records.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));
}

#[test]
fn a_ci_log_gains_no_command() {
    let (commands, clean) = (github_annotations(&marked_up()), github_annotations(&fixture::result()));
    assert_eq!(commands.lines().count(), clean.lines().count());
    for command in commands.lines().filter(|line| !line.starts_with("::notice")) {
        let (properties, message) = command[2..].split_once("::").unwrap();
        assert!(
            properties.matches(',').count() == 2 && properties.contains("title=") && message.contains("5%250A"),
            "{command}"
        );
    }
    let mut result = marked_up();
    result.scenarios[0].stages[0].name = "::stop".to_owned();
    result.scenarios[0].warnings.push("::stop ".repeat(40));
    for line in terminal(&result).lines() {
        assert!(!line.trim_start().starts_with("::") && !line.contains("##["), "{line}");
    }
}
