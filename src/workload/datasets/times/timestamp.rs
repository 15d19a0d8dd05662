//! Turns a trace's timestamps into offsets from its start.
//!
//! `01/02/2024` and `1,500` each have two interpretations. Both are followed through the whole file, and one is
//! chosen only if the other fails on some row or puts the rows out of order.

use serde_json::Value;

use super::dates;
use crate::plan::TimeUnit;
use crate::workload::formats::{RowError, fields, numbers};
use crate::workload::row_counts::Place;

/// No trace lasts ten years, so a later time is a date and an earlier one is an offset.
const TEN_YEARS_IN_MICROS: i64 = 315_000_000_000_000;

pub struct Timestamps {
    /// The microseconds of each row: with the month first and a decimal point, and with the day first and a decimal
    /// comma. Each becomes `None` when a row cannot be read that way.
    interpretations: [Option<Vec<i64>>; 2],
    /// Describes the first timestamp whose interpretations differ.
    first_ambiguity: Option<String>,
    /// Whether the rows so far hold dates and not offsets.
    are_dates: Option<bool>,
}

impl Default for Timestamps {
    fn default() -> Self {
        Self { interpretations: [Some(Vec::new()), Some(Vec::new())], first_ambiguity: None, are_dates: None }
    }
}

impl Timestamps {
    /// `unit` says what a number counts, if the trace's dialect tells.
    pub fn push(
        &mut self,
        place: Place,
        name: &str,
        value: &Value,
        unit: impl Fn() -> Option<TimeUnit>,
    ) -> Result<(), RowError> {
        let text = value.as_str().map(str::trim);
        let numbers = text.map_or([value.as_f64(); 2], numbers::interpretations);
        let times = match (numbers, text) {
            ([None, None], Some(text)) => dates::interpretations(text).unwrap_or_default(),
            _ => numbers.map(|number| to_micros(number?, unit())),
        };
        let Some(either_time) = times[0].or(times[1]) else {
            let expected = match numbers {
                [None, None] => "a number, or a date and time such as 2023-11-16 18:17:03.98",
                _ => "a date and time, or a Unix time; for offsets, set `time_unit` to `s` or `ms`",
            };
            return Err(fields::malformed(name, value, expected));
        };
        for (interpretation, time) in self.interpretations.iter_mut().zip(times) {
            match (interpretation.as_mut(), time) {
                (Some(times), Some(time)) => times.push(time),
                _ => *interpretation = None,
            }
        }
        let is_date = either_time > TEN_YEARS_IN_MICROS;
        if self.interpretations == [None, None] || *self.are_dates.get_or_insert(is_date) != is_date {
            return Err(fields::malformed(name, value, "it to be written as in the rows above"));
        }
        // `1.500` is not ambiguous: it is read as a program would write it, unless that puts the rows out of order.
        if let Some(text) = text.filter(|text| times[0] != times[1] && text.parse::<f64>().is_err()) {
            self.first_ambiguity.get_or_insert_with(|| format!("{place}: `{name}` is `{}`", fields::excerpt(text)));
        }
        Ok(())
    }

    /// The microseconds from the earliest row to each.
    pub fn into_offsets(self) -> Result<Vec<u64>, String> {
        let offsets = |times: Vec<i64>| -> Vec<u64> {
            let start = times.iter().copied().min().unwrap_or(0);
            times.into_iter().map(|time| time.abs_diff(start)).collect()
        };
        match (self.interpretations.map(|times| times.map(offsets)), self.first_ambiguity) {
            ([Some(first), Some(second)], _) if second.is_sorted() && !first.is_sorted() => Ok(second),
            ([Some(first), Some(second)], Some(ambiguity))
                if first != second && first.is_sorted() == second.is_sorted() =>
            {
                let remedy = "write dates as 2024-02-01 and numbers as 1500.25";
                Err(format!("{ambiguity}, which can be read in two ways; {remedy}"))
            }
            ([first, second], _) => Ok(first.or(second).unwrap_or_default()),
        }
    }
}

/// The size of a Unix time tells its unit.
fn to_micros(number: f64, unit: Option<TimeUnit>) -> Option<i64> {
    let scale = match unit {
        _ if number >= 1e17 => 1e-3,
        _ if number >= 1e14 => 1.0,
        _ if number >= 1e11 => 1e3,
        Some(TimeUnit::Milliseconds) => 1e3,
        Some(TimeUnit::Seconds) => 1e6,
        None if number >= 1e9 => 1e6,
        None => return None,
    };
    Some((number * scale).round() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets_ms(texts: &[&str], unit: Option<TimeUnit>) -> Result<Vec<u64>, String> {
        let mut timestamps = Timestamps::default();
        for (text, row) in texts.iter().zip(1..) {
            if let Err(RowError::Malformed(cause)) =
                timestamps.push(Place { row, line: None }, "t", &(*text).into(), || unit)
            {
                return Err(cause);
            }
        }
        Ok(timestamps.into_offsets()?.into_iter().map(|micros| micros / 1000).collect())
    }

    #[test]
    fn every_format_gives_the_same_time() {
        for text in [
            "2023-11-16 18:17:03.2500000",
            "2023-11-16T18:17:03.25Z",
            "2023-11-16 19:17:03.25+01:00",
            "2023-11-16 13:17:03.25 -0500",
            "2023/11/16 18:17:03,25",
            "16.11.2023 18:17:03.25",
            "11/16/23 6:17:03.25 PM",
            "Thu, 16 Nov 2023 18:17:03.25 GMT",
            "November 16th, 2023 18:17:03.25 UTC",
            "16-Nov-23 18:17:03.25Z",
            "2023-11-16 19:17:03.25 +0100 UTC",
            "2023-11-16 20:17:03.25+02",
            "1700158623.25",
            "1700158623250",
            "1700158623250000000",
        ] {
            assert_eq!(offsets_ms(&["2023-11-16 18:17:00", text], None), Ok(vec![0, 3250]), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_time_is_refused_only_if_both_interpretations_fit_and_differ() {
        assert_eq!(offsets_ms(&["01/02/2024 10:00", "01/02/2024 10:01"], None), Ok(vec![0, 60_000]));
        assert_eq!(offsets_ms(&["12/02/2024 23:59", "13/02/2024 00:00"], None), Ok(vec![0, 60_000]));
        let error = offsets_ms(&["01/02/2024 23:59", "02/02/2024 00:00"], None).unwrap_err();
        assert!(error.starts_with("row 1: `t` is `01/02/2024 23:59`, which can be read in two ways"), "{error}");

        let seconds = |texts: &[&str]| offsets_ms(texts, Some(TimeUnit::Seconds));
        assert_eq!(seconds(&["1.500", "2.250"]), Ok(vec![0, 750]));
        assert_eq!(seconds(&["1,5", "2,250"]), Ok(vec![0, 750]));
        assert_eq!(seconds(&["900", "1.500"]), Ok(vec![0, 600_000]));
        assert_eq!(seconds(&["900", "1,500"]), Ok(vec![0, 600_000]));
        assert!(seconds(&["1,500", "2,250"]).is_err());
    }

    #[test]
    fn an_incomplete_time_is_refused() {
        for text in ["17:03.9", "2023-11-16", "45246.76", "soon", "2023-13-16 10:00", "10:00 +é1"] {
            assert!(offsets_ms(&[text], None).is_err(), "{text}");
        }
        assert!(offsets_ms(&["12", "2023-11-16 18:17:00"], Some(TimeUnit::Seconds)).is_err());
    }
}
