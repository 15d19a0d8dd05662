//! Parsers of the flags' values.

use serde::Deserialize;

const MAX_COUNT: i64 = 1_000_000_000;

/// A parser for a number for which `fits` is true. `wanted` describes such a number in the error.
pub fn number(wanted: &'static str, fits: fn(f64) -> bool) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| text.trim().parse().ok().filter(|number| fits(*number)).ok_or_else(|| format!("expected {wanted}"))
}

pub fn positive_count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=MAX_COUNT)
}

/// A count, or -1 to take it from the dataset's file.
#[derive(Clone, Copy, PartialEq)]
pub enum CountOrFile {
    Count(u32),
    FromFile,
}

pub fn count_or_file(text: &str) -> Result<CountOrFile, String> {
    match text.trim().parse::<i64>() {
        Ok(-1) => Ok(CountOrFile::FromFile),
        Ok(count @ 1..=MAX_COUNT) => Ok(CountOrFile::Count(count as u32)),
        _ => Err(format!("expected a count from 1 to {MAX_COUNT}, or -1 to take it from a `custom` dataset")),
    }
}

/// How far the lengths of prompts and of replies may lie from their means, as shares of them.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct RangeRatio {
    pub input: f64,
    pub output: f64,
}

pub fn range_ratio(text: &str) -> Result<RangeRatio, &'static str> {
    let for_both = text.trim().parse().ok().map(|ratio| RangeRatio { input: ratio, output: ratio });
    let is_valid = |ratio: &RangeRatio| [ratio.input, ratio.output].iter().all(|it| (0.0..1.0).contains(it));
    for_both
        .or_else(|| serde_json::from_str(text).ok())
        .filter(is_valid)
        .ok_or(r#"expected a ratio from 0 (fixed lengths) to below 1, or two as in {"input": 0.3, "output": 0.5}"#)
}
