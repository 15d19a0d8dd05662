//! Dates with a time of day, in the formats that logs and spreadsheets use.

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Weekday};
use itertools::Itertools;

/// For a date whose parts have been joined with spaces. `%B` also takes a month's short name.
const MONTH_FIRST: [&str; 2] = ["%m %d %y", "%m %d %Y"];
const DAY_FIRST: [&str; 2] = ["%d %m %y", "%d %m %Y"];
const UNAMBIGUOUS: [&str; 6] = ["%B %d %y", "%B %d %Y", "%d %B %y", "%d %B %Y", "%Y %m %d", "%Y %B %d"];
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
/// A time with no offset is taken as UTC. Only the differences between times matter.
const OFFSETS: [&str; 2] = ["", " %#z"];

/// Microseconds since 1970: if the month comes before the day, and if the day comes first.
pub fn interpretations(text: &str) -> Option<[Option<i64>; 2]> {
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some([Some(time.timestamp_micros()); 2]);
    }
    let hour_start = text[..text.find(':')?].trim_end_matches(|digit: char| digit.is_ascii_digit()).len();
    let (date, time) = text.split_at(hour_start);
    let (time, offset_seconds) = parse_time(time)?;
    let date = date_parts(date.trim_end_matches(['T', 't', '_']));
    Some([MONTH_FIRST, DAY_FIRST].map(|formats| {
        let mut dates =
            formats.iter().chain(&UNAMBIGUOUS).filter_map(|format| NaiveDate::parse_from_str(&date, format).ok());
        // `%Y` would take the `13` of `13/02/24` for a year.
        let date = dates.find(|date| date.year() >= 1000)?;
        Some(date.and_time(time).and_utc().timestamp_micros() - i64::from(offset_seconds) * 1_000_000)
    }))
}

/// `Thu, November 16th, 2023` becomes `November 16 2023`.
fn date_parts(date: &str) -> String {
    let parts =
        date.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty() && part.parse::<Weekday>().is_err());
    let starts_with_digit = |part: &str| part.starts_with(|first: char| first.is_ascii_digit());
    parts.map(|part| if starts_with_digit(part) { part.trim_end_matches(char::is_alphabetic) } else { part }).join(" ")
}

/// The time of day, and its offset in seconds east of UTC.
fn parse_time(text: &str) -> Option<(NaiveTime, i32)> {
    let text = text.replace(',', ".").replace('\u{202f}', " ").replace("UTC", "").replace("GMT", "");
    TIMES.iter().cartesian_product(OFFSETS).find_map(|(time, offset)| {
        let mut parsed = Parsed::new();
        parse(&mut parsed, text.trim_end(), StrftimeItems::new(time).chain(StrftimeItems::new(offset))).ok()?;
        Some((parsed.to_naive_time().ok()?, parsed.offset().unwrap_or(0)))
    })
}
