//! Value parsers that several flags share.

/// A parser for a number for which `fits` is true. `wanted` describes such a number in the error.
pub fn number(wanted: &'static str, fits: fn(f64) -> bool) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| text.trim().parse().ok().filter(|number| fits(*number)).ok_or_else(|| format!("expected {wanted}"))
}

pub fn positive_count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=1_000_000_000)
}
