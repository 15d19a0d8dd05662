//! Finds a server's metric in a scrape, by its own name or by a portable one, and sums over its labels.

use std::fmt;

use indexmap::IndexMap;

use super::{Histogram, Scrape};
use crate::plan::{PortableMetric, Unit, ms_per_unit};

/// Names that mean the same in different releases of vLLM. Either finds the other.
const RENAMED: [[&str; 2]; 6] = [
    ["vllm:gpu_cache_usage_perc", "vllm:kv_cache_usage_perc"],
    ["vllm:gpu_prefix_cache_hits_total", "vllm:prefix_cache_hits_total"],
    ["vllm:gpu_prefix_cache_queries_total", "vllm:prefix_cache_queries_total"],
    ["vllm:time_per_output_token_seconds", "vllm:inter_token_latency_seconds"],
    ["vllm:time_per_output_token_seconds_sum", "vllm:inter_token_latency_seconds_sum"],
    ["vllm:time_per_output_token_seconds_count", "vllm:inter_token_latency_seconds_count"],
];

const SHARE_ENDINGS: [&str; 7] =
    ["_perc", "_percent", "_percentage", "_ratio", "_hit_rate", "token_usage", "_utilization"];

/// SGLang's processes for one model each report the same requests under these labels.
const RANK_LABELS: [&str; 3] = ["tp_rank", "pp_rank", "moe_ep_rank"];
/// With priority scheduling, SGLang gives a total under an empty value of this label, and its parts beside it.
const PART_LABEL: &str = "priority";

/// What `server("NAME")` or `server("NAME{label=\"value\"}")` refers to.
#[derive(Clone, Debug)]
pub struct ServerMetric {
    /// The first that a scrape has is used. Each is a sum of metrics.
    sources: Vec<Vec<Series>>,
    /// A share is averaged over its labels: two caches that are half full are not one full cache.
    pub is_share: bool,
    is_in_ms: bool,
}

#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    /// Values keep their escapes.
    pub labels: Vec<(String, String)>,
}

impl ServerMetric {
    /// `None` if the label filter is malformed.
    pub fn named(text: &str) -> Option<Self> {
        let asked = Series::parse(text)?;
        let (name, portable) = (asked.name.as_str(), PortableMetric::named(text));
        let filtered = |source: &str| {
            let mut series = Series::parse(source)?;
            series.labels.extend(asked.labels.iter().cloned());
            Some(series)
        };
        let renamed = RENAMED.iter().filter(|names| names.contains(&name)).flatten();
        let own_names = [&name].into_iter().chain(renamed).map(std::slice::from_ref);
        let sources = portable.into_iter().flat_map(|portable| portable.sources.iter().copied()).chain(own_names);
        let unit = portable.map(|portable| portable.unit);
        Some(Self {
            sources: sources.map(|names| names.iter().copied().filter_map(filtered).collect()).collect(),
            is_share: unit == Some(Unit::Share) || SHARE_ENDINGS.iter().any(|ending| name.ends_with(ending)),
            is_in_ms: unit == Some(Unit::Ms),
        })
    }

    /// Each series that it selects, with its value. No request is counted in two of them.
    pub fn select(&self, scrape: &Scrape) -> Vec<(String, f64)> {
        let found = self.select_from(&scrape.series, |value| *value);
        found.into_iter().map(|(series, value)| (series, *value)).collect()
    }

    pub fn histograms<'a>(&self, scrape: &'a Scrape) -> Vec<(String, &'a Histogram)> {
        self.select_from(&scrape.histograms, Histogram::count)
    }

    pub fn value(&self, scrape: &Scrape) -> Option<f64> {
        let found = self.select(scrape);
        let sum = found.iter().map(|(_, value)| *value).reduce(|a, b| a + b)?;
        Some(if self.is_share { sum / found.len() as f64 } else { sum })
    }

    /// What turns the values of one of its series into its own unit.
    pub fn scale_of(&self, series: &str) -> f64 {
        ms_per_unit(series).filter(|_| self.is_in_ms).unwrap_or(1.0)
    }

    fn select_from<'a, T>(&self, all: &'a [(String, T)], size: impl Fn(&T) -> f64) -> Vec<(String, &'a T)> {
        let matching = |source: &Vec<Series>| -> Vec<_> {
            let selected = all.iter().filter(|(text, _)| source.iter().any(|wanted| wanted.selects(text)));
            selected.map(|(text, value)| (Series::parse(text).unwrap_or_else(|| Series::bare(text)), value)).collect()
        };
        let found = self.sources.iter().map(matching).find(|found| !found.is_empty()).unwrap_or_default();
        let without_part = |series: &Series| series.without(&[PART_LABEL]).to_string();
        let totals = found.iter().filter(|(series, _)| series.label(PART_LABEL) == Some(""));
        let totals: Vec<_> = totals.map(|(series, _)| without_part(series)).collect();
        let is_part = |series: &Series| {
            series.label(PART_LABEL).is_some_and(|part| !part.is_empty()) && totals.contains(&without_part(series))
        };
        let mut largest_of_ranks: IndexMap<String, &T> = IndexMap::new();
        for (series, value) in found.iter().filter(|(series, _)| !is_part(series)) {
            let kept = largest_of_ranks.entry(series.without(&RANK_LABELS).to_string()).or_insert(value);
            if size(value) > size(kept) {
                *kept = value;
            }
        }
        largest_of_ranks.into_iter().collect()
    }
}

impl Series {
    /// Values may have either kind of quotes, or none.
    pub fn parse(text: &str) -> Option<Self> {
        let Some((name, rest)) = text.split_once('{') else { return Some(Self::bare(text)) };
        let mut rest = rest.trim_end().strip_suffix('}')?.trim();
        let mut labels = Vec::new();
        while !rest.is_empty() {
            let (label, after) = rest.split_once('=')?;
            let (value, after) = split_value(after.trim_start())?;
            let label = label.trim();
            if label.is_empty() || !label.chars().all(|c| c.is_alphanumeric() || c == '_') || value.starts_with("~\"") {
                return None;
            }
            labels.push((label.to_owned(), value.to_owned()));
            rest = after.trim_start_matches([',', ' ']);
        }
        Some(Self { name: name.trim().to_owned(), labels })
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(label, _)| label == name).map(|(_, value)| value.as_str())
    }

    pub fn without(&self, names: &[&str]) -> Self {
        let labels = self.labels.iter().filter(|(label, _)| !names.contains(&label.as_str()));
        Self { name: self.name.clone(), labels: labels.cloned().collect() }
    }

    fn bare(name: &str) -> Self {
        Self { name: name.trim().to_owned(), labels: Vec::new() }
    }

    fn selects(&self, text: &str) -> bool {
        // Some releases and proxies write `sglang_` for `sglang:`.
        let alike = |(ours, theirs): (u8, u8)| ours == theirs || (ours, theirs) == (b':', b'_');
        let name = text.split('{').next().unwrap_or(text);
        name.len() == self.name.len()
            && self.name.bytes().zip(name.bytes()).all(alike)
            && (self.labels.is_empty()
                || Self::parse(text).is_some_and(|found| self.labels.iter().all(|label| found.labels.contains(label))))
    }
}

impl fmt::Display for Series {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)?;
        for (index, (label, value)) in self.labels.iter().enumerate() {
            write!(out, "{}{label}=\"{value}\"", if index == 0 { '{' } else { ',' })?;
        }
        if self.labels.is_empty() { Ok(()) } else { out.write_str("}") }
    }
}

fn split_value(text: &str) -> Option<(&str, &str)> {
    let Some(quote) = text.chars().next().filter(|first| matches!(first, '"' | '\'')) else {
        let (value, rest) = text.split_once(',').unwrap_or((text, ""));
        return Some((value.trim(), rest));
    };
    let mut escaped = false;
    let length = text[1..].find(|character| {
        let closes = character == quote && !escaped;
        escaped = character == '\\' && !escaped;
        closes
    })?;
    Some((&text[1..=length], &text[length + 2..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(name: &str, series: &[(&str, f64)]) -> Option<f64> {
        let series = series.iter().map(|&(text, value)| (text.to_owned(), value)).collect();
        let scrape = Scrape { scenario: "s".into(), target: "t".into(), at: 0.0.into(), series, ..Scrape::default() };
        ServerMetric::named(name).unwrap().value(&scrape)
    }

    #[test]
    fn counts_are_summed_over_labels_and_shares_averaged() {
        let vllm = [
            (r#"vllm:num_requests_waiting{engine="0",model_name="a,\"b"}"#, 3.0),
            (r#"vllm:num_requests_waiting{engine="1",model_name=""}"#, 4.0),
            (r#"vllm:num_requests_waiting_by_reason{reason="capacity"}"#, 7.0),
            (r#"vllm:kv_cache_usage_perc{engine="0"}"#, 0.25),
            (r#"vllm:kv_cache_usage_perc{engine="1"}"#, 0.75),
            (r#"vllm:gpu_cache_usage_perc{engine="0"}"#, 0.25),
        ];
        assert_eq!(value("queue", &vllm), Some(7.0));
        assert_eq!(value("kv_cache", &vllm), Some(0.5));
        assert_eq!(value("queue{engine=0}", &vllm), Some(3.0));
        assert_eq!(value(r#"vllm:num_requests_waiting{engine="1"}"#, &vllm), Some(4.0));
        assert_eq!(value("queue{engine='2'}", &vllm), None);
        assert_eq!(value("running", &vllm), None);
    }

    #[test]
    fn no_request_is_counted_twice() {
        let by_priority = [
            (r#"sglang:num_running_reqs{dp_rank="0",priority="1"}"#, 4.0),
            (r#"sglang:num_running_reqs{dp_rank="0",priority=""}"#, 6.0),
            (r#"sglang:num_running_reqs{dp_rank="0",priority="2"}"#, 2.0),
            (r#"sglang:num_running_reqs{dp_rank="1",priority="1"}"#, 1.0),
        ];
        assert_eq!(value("running", &by_priority), Some(7.0));
        assert_eq!(value("running{priority=1}", &by_priority), Some(5.0));
        let by_rank = [
            (r#"sglang:num_queue_reqs{dp_rank="0",pp_rank="0",tp_rank="0"}"#, 3.0),
            (r#"sglang:num_queue_reqs{dp_rank="0",pp_rank="0",tp_rank="1"}"#, 4.0),
            (r#"sglang:num_queue_reqs{dp_rank="0",pp_rank="1",tp_rank="0"}"#, 3.0),
            (r#"sglang:num_queue_reqs{dp_rank="1",pp_rank="0",tp_rank="2"}"#, 10.0),
        ];
        assert_eq!(value("queue", &by_rank), Some(14.0));
        // Elsewhere an empty label is a part like any other.
        assert_eq!(value("n_total", &[(r#"n_total{error=""}"#, 9.0), (r#"n_total{error="x"}"#, 1.0)]), Some(10.0));
    }

    #[test]
    fn the_queue_of_a_split_server_has_all_who_wait() {
        let decode = [
            ("sglang:num_queue_reqs", 1.0),
            ("sglang:num_decode_prealloc_queue_reqs", 20.0),
            ("sglang:num_decode_transfer_queue_reqs", 5.0),
        ];
        assert_eq!(value("queue", &decode), Some(26.0));
    }

    #[test]
    fn other_spellings_are_found() {
        assert_eq!(value("vllm:gpu_cache_usage_perc", &[("vllm:kv_cache_usage_perc", 0.5)]), Some(0.5));
        assert_eq!(value("queue", &[("sglang_num_queue_reqs", 2.0)]), Some(2.0));
        let triton = [
            (r#"nv_trt_llm_request_metrics{model="m",request_type="max"}"#, 64.0),
            (r#"nv_trt_llm_request_metrics{model="m",request_type="active"}"#, 5.0),
        ];
        assert_eq!(value("running", &triton), Some(5.0));
    }

    #[test]
    fn a_malformed_filter_is_refused() {
        for text in ["queue{", "queue{a}", "queue{a=\"b}", "queue{a!=\"b\"}", "queue{a=~\"b\"}"] {
            assert!(ServerMetric::named(text).is_none(), "{text}");
        }
    }
}
