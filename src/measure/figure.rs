//! Numbers as people read them: three significant digits, a unit, and commas between thousands.

use crate::plan::Unit;

/// Stands for a metric with no data.
pub const ABSENT: &str = "-";

/// `4,810`
pub fn count(value: u64) -> String {
    with_separators(&value.to_string())
}

/// `1 request`, `4,810 requests`
pub fn counted(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

/// `0.125`, `9.6`, `40`, `4,810`. Only zero is shown as `0`.
pub fn number(value: f64) -> String {
    let size = value.abs();
    if !value.is_finite() {
        return value.to_string();
    }
    if size == 0.0 {
        return "0".to_owned();
    }
    if !(1e-6..1e15).contains(&size) {
        return format!("{value:.2e}");
    }
    let decimals = (2 - size.log10().floor() as i32).max(0) as usize;
    let sign = if value < 0.0 { "-" } else { "" };
    format!("{sign}{}", with_separators(&trimmed(size, decimals)))
}

/// `0.25ms`, `612ms`, `1.5s`, `2m30s`, `1h5m`
pub fn millis(ms: f64) -> String {
    if !ms.is_finite() {
        return ms.to_string();
    }
    if ms < 0.0 {
        return format!("-{}", millis(-ms));
    }
    if ms < 999.5 {
        return format!("{}ms", number(ms));
    }
    if ms < 59_950.0 {
        return format!("{}s", number(ms / 1e3));
    }
    let seconds = (ms / 1e3).round() as u64;
    let minutes = (ms / 60e3).round() as u64;
    match seconds {
        ..3600 => two_units(seconds / 60, "m", seconds % 60, "s"),
        _ => two_units(minutes / 60, "h", minutes % 60, "m"),
    }
}

pub fn seconds(seconds: f64) -> String {
    if seconds == 0.0 { "0s".to_owned() } else { millis(seconds * 1e3) }
}

/// `0.1%`, `99.98%`. Only the whole is shown as `100%`.
pub fn share(value: f64) -> String {
    let percent = value * 100.0;
    if (99.0..100.0).contains(&percent) {
        let decimals = (1 - (100.0 - percent).log10().floor() as i32).clamp(1, 12) as usize;
        return format!("{}%", trimmed(percent, decimals));
    }
    format!("{}%", number(percent))
}

/// `9.6/s`
pub fn rate(per_second: f64) -> String {
    format!("{}/s", number(per_second))
}

pub fn in_unit(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Ms => millis(value),
        Unit::Share => share(value),
        Unit::PerSecond => rate(value),
        Unit::Number => number(value),
    }
}

pub fn or_absent(value: Option<f64>, show: impl Fn(f64) -> String) -> String {
    value.map_or_else(|| ABSENT.to_owned(), show)
}

fn two_units(large: u64, large_unit: &str, small: u64, small_unit: &str) -> String {
    match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small}{small_unit}"),
    }
}

fn trimmed(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

fn with_separators(digits: &str) -> String {
    let whole = digits.find('.').unwrap_or(digits.len());
    let mut text = String::new();
    for (index, digit) in digits.char_indices() {
        if index > 0 && index < whole && (whole - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_and_group_thousands() {
        let shown = [0.0, 0.000_123_4, 9.6, 40.0, 99.96, 4810.4, -1_234_567.0, 1e-9].map(number);
        assert_eq!(shown, ["0", "0.000123", "9.6", "40", "100", "4,810", "-1,234,567", "1.00e-9"]);
    }

    #[test]
    fn a_duration_that_rounds_up_takes_the_next_unit() {
        let shown = [0.25, 612.3, 999.6, 1500.0, 59_960.0, 150e3, 3_599_800.0, 3900e3, -20.0].map(millis);
        assert_eq!(shown, ["0.25ms", "612ms", "1s", "1.5s", "1m", "2m30s", "1h", "1h5m", "-20ms"]);
    }

    #[test]
    fn a_share_never_rounds_to_none_or_all() {
        let shown = [0.0, 0.000_001, 0.5, 0.99, 0.9998, 0.999_999, 1.0].map(share);
        assert_eq!(shown, ["0%", "0.0001%", "50%", "99%", "99.98%", "99.9999%", "100%"]);
    }
}
