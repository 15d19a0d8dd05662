//! Reads Prometheus text. The usual crate for it skips every name with a colon, which is all of vLLM's.

use std::collections::HashMap;

use crate::backend::Redactor;

/// The finite samples, but for histogram buckets and creation times, which no assertion can use.
/// Secrets in the values of labels are hidden.
pub fn parse(text: &str, redactor: &Redactor) -> Vec<(String, f64)> {
    let mut times_seen = HashMap::new();
    let mut redacted = |series: String| {
        let shown = with_redacted_labels(&series, redactor);
        if shown == series {
            return series;
        }
        // Two series that differ only in a secret must stay two.
        match times_seen.entry(shown.clone()).and_modify(|times| *times += 1).or_insert(1) {
            1 => shown,
            times => shown.replacen('{', &format!("{{redacted=\"{times}\","), 1),
        }
    };
    text.lines().filter_map(|line| sample(line.trim())).map(|(series, value)| (redacted(series), value)).collect()
}

fn with_redacted_labels(series: &str, redactor: &Redactor) -> String {
    let mut escaped = false;
    let is_quote = |character: char| {
        let is_quote = character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        is_quote
    };
    // Between the quotes, every second part is a label's value.
    let parts = series.split(is_quote).enumerate();
    let parts = parts.map(|(index, part)| if index % 2 == 1 { redactor.redact(part) } else { part.to_owned() });
    parts.collect::<Vec<_>>().join("\"")
}

fn sample(line: &str) -> Option<(String, f64)> {
    let name_length = line.find(|letter: char| !(letter.is_ascii_alphanumeric() || "_:".contains(letter)))?;
    let (name, rest) = line.split_at(name_length);
    if name.is_empty() || name.ends_with("_bucket") || name.ends_with("_created") {
        return None;
    }
    let rest = rest.trim_start();
    let (labels, rest) = rest.split_at(if rest.starts_with('{') { labels_length(rest)? } else { 0 });
    let value: f64 = rest.split_whitespace().next()?.parse().ok()?;
    value.is_finite().then(|| (format!("{name}{labels}"), value))
}

/// Up to the closing brace, which may not be the first: a label's value can hold any character.
fn labels_length(text: &str) -> Option<usize> {
    let (mut quoted, mut escaped) = (false, false);
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'}' if !quoted => return Some(index + 1),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_names_labels_and_values_and_skips_the_rest() {
        let text = "# TYPE vllm:num_requests_running gauge\r\n\
            vllm:num_requests_running{model_name=\"a} \\\"b\\\", c\",engine=\"0\"} 3.0\r\n\
            llamacpp:tokens_predicted_total 1.5e3 1700000000\n\
            latency_bucket{le=\"+Inf\"} 9\nlatency_sum NaN\nbroken{a=\"b 1\n<html>\nbare\n";
        let expected = [
            (r#"vllm:num_requests_running{model_name="a} \"b\", c",engine="0"}"#.to_owned(), 3.0),
            ("llamacpp:tokens_predicted_total".to_owned(), 1500.0),
        ];
        assert_eq!(parse(text, &Redactor::of_secrets([])), expected);
    }

    #[test]
    fn series_that_differ_only_in_a_secret_stay_apart() {
        let text = "n_total{key=\"sk-first-key\"} 1\nn_total{key=\"sk-other-one\"} 2\n";
        let expected =
            [(r#"n_total{key="***"}"#.to_owned(), 1.0), (r#"n_total{redacted="2",key="***"}"#.to_owned(), 2.0)];
        assert_eq!(parse(text, &Redactor::of_secrets(["sk-first-key", "sk-other-one"])), expected);
    }
}
