//! Reads Prometheus text. The usual crate for it skips every name with a colon, which is all of vLLM's.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::backend::Redactor;
use crate::measure::{Bucket, Histogram, Series};

/// One reading of a metrics page, as a `Scrape` keeps it.
#[derive(Default)]
pub struct Page {
    pub series: Vec<(String, f64)>,
    pub histograms: Vec<(String, Histogram)>,
}

/// The finite samples, but for creation times, which no assertion can use. Secrets in the values of labels are hidden.
pub fn parse(text: &str, redactor: &Redactor) -> Page {
    let samples = text.lines().filter_map(|line| sample(line.trim()));
    let is_bucket = |series: &str| series.split('{').next().is_some_and(|name| name.ends_with("_bucket"));
    let (buckets, series): (Vec<_>, Vec<_>) = samples.partition(|(series, _)| is_bucket(series));
    Page { histograms: redact_all(histograms(&buckets, &series), redactor), series: redact_all(series, redactor) }
}

fn histograms(buckets: &[(String, f64)], series: &[(String, f64)]) -> Vec<(String, Histogram)> {
    let of_histogram = |series: &Series, ending: &str| {
        let name = series.name.strip_suffix(ending)?.to_owned();
        Some(Series { name, ..series.without(&["le"]) }.to_string())
    };
    let bucket = |(text, total): &(String, f64)| {
        let series = Series::parse(text)?;
        Some((of_histogram(&series, "_bucket")?, series.label("le")?.parse::<f64>().ok()?, *total))
    };
    let mut cumulative: IndexMap<String, Vec<(f64, f64)>> = IndexMap::new();
    for (name, bound, total) in buckets.iter().filter_map(bucket) {
        cumulative.entry(name).or_default().push((bound, total));
    }
    let sum = |(text, sum): &(String, f64)| Some((of_histogram(&Series::parse(text)?, "_sum")?, *sum));
    let sums: HashMap<_, _> = series.iter().filter(|(text, _)| text.contains("_sum")).filter_map(sum).collect();
    let histogram = |(name, totals)| {
        let histogram = Histogram { buckets: separate_buckets(totals)?, sum: sums.get(&name).copied() };
        Some((name, histogram))
    };
    cumulative.into_iter().filter_map(histogram).collect()
}

/// From each upper bound with the count up to it. Without the bucket `+Inf`, the slowest observations would be missing.
fn separate_buckets(mut totals: Vec<(f64, f64)>) -> Option<Vec<Bucket>> {
    totals.sort_by(|a, b| a.0.total_cmp(&b.0));
    totals.last().filter(|(bound, _)| *bound == f64::INFINITY)?;
    let (mut buckets, mut above, mut counted) = (Vec::new(), totals[0].0.clamp(f64::MIN, 0.0), 0.0);
    for (bound, total) in totals {
        if total > counted {
            buckets.push(Bucket { above, up_to: bound.is_finite().then_some(bound), count: total - counted });
            counted = total;
        }
        above = bound.max(above);
    }
    Some(buckets)
}

fn redact_all<T>(samples: Vec<(String, T)>, redactor: &Redactor) -> Vec<(String, T)> {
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
    samples.into_iter().map(|(series, value)| (redacted(series), value)).collect()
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
    if name.is_empty() || name.ends_with("_created") {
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
        assert_eq!(parse(text, &Redactor::of_secrets([])).series, expected);
    }

    #[test]
    fn a_histogram_keeps_its_sum_and_the_bounds_of_each_bucket_that_is_not_empty() {
        let text = "wait_bucket{le=\"+Inf\",m=\"a\"} 9\nwait_bucket{le=\"0.1\",m=\"a\"} 2\n\
            wait_bucket{le=\"0.5\",m=\"a\"} 2\nwait_bucket{le=\"1e0\",m=\"a\"} 8\nwait_sum{m=\"a\"} 7.5\n\
            cut_short_bucket{le=\"1\"} 4\n";
        let buckets = [(0.0, Some(0.1), 2.0), (0.5, Some(1.0), 6.0), (1.0, None, 1.0)];
        let buckets = buckets.map(|(above, up_to, count)| Bucket { above, up_to, count }).into();
        let expected = [(r#"wait{m="a"}"#.to_owned(), Histogram { buckets, sum: Some(7.5) })];
        assert_eq!(parse(text, &Redactor::of_secrets([])).histograms, expected);
    }

    #[test]
    fn series_that_differ_only_in_a_secret_stay_apart() {
        let text = "n_total{key=\"sk-first-key\"} 1\nn_total{key=\"sk-other-one\"} 2\n";
        let expected =
            [(r#"n_total{key="***"}"#.to_owned(), 1.0), (r#"n_total{redacted="2",key="***"}"#.to_owned(), 2.0)];
        assert_eq!(parse(text, &Redactor::of_secrets(["sk-first-key", "sk-other-one"])).series, expected);
    }
}
