//! A trace's timestamps, in the spellings that logs and spreadsheets give them.
//!
//! `01/02/2024` and `1,500` each have two readings. Both are followed through the whole file, and one is taken only
//! when the other cannot be meant.

use chrono::{DateTime, NaiveDate, NaiveTime};
use serde_json::Value;

use crate::workload::formats::{Refusal, fields};
use crate::workload::row_counts::Place;

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Milliseconds,
}

/// In microseconds: with the month first and a decimal point, then with the day first and a decimal comma.
type Readings = [Option<i64>; 2];

pub struct Clock {
    /// A reading is gone once a row cannot be read its way.
    readings: [Option<Vec<i64>>; 2],
    /// The first timestamp with two meanings, described.
    doubt: Option<String>,
    /// Whether the rows so far hold dates and not offsets.
    is_absolute: Option<bool>,
}

impl Default for Clock {
    fn default() -> Self {
        Self { readings: [Some(Vec::new()), Some(Vec::new())], doubt: None, is_absolute: None }
    }
}

impl Clock {
    pub fn note(
        &mut self,
        place: Place,
        name: &str,
        value: &Value,
        unit: impl Fn() -> Option<Unit>,
    ) -> Result<(), Refusal> {
        let text = value.as_str().map(str::trim);
        let numbers = text.map_or([value.as_f64(); 2], |text| [decimal(text, '.', ','), decimal(text, ',', '.')]);
        let times = match (numbers, text) {
            ([None, None], Some(text)) => date_and_time(text).unwrap_or_default(),
            _ => numbers.map(|number| micros(number?, unit())),
        };
        if times == [None, None] {
            let expected = match numbers {
                [None, None] => "a number, or a date and time such as 2023-11-16 18:17:03.98",
                _ => "a date and time; for offsets, name the field `timestamp_s` or `timestamp_ms`",
            };
            return Err(fields::malformed(name, value, expected));
        }
        // Ten years: no trace is so long, and none so old.
        let is_absolute = times[0].or(times[1]).is_some_and(|micros| micros > 315_000_000_000_000);
        for (reading, time) in self.readings.iter_mut().zip(times) {
            match (reading.as_mut(), time) {
                (Some(times), Some(time)) => times.push(time),
                _ => *reading = None,
            }
        }
        if self.readings == [None, None] || *self.is_absolute.get_or_insert(is_absolute) != is_absolute {
            return Err(fields::malformed(name, value, "it to be written as in the rows above"));
        }
        // `1.500` is taken as a program would have written it, unless that puts the rows out of order.
        if times[0] != times[1] && self.doubt.is_none() && text.is_some_and(|text| text.parse::<f64>().is_err()) {
            self.doubt = Some(format!("{place}: `{name}` is `{}`", fields::excerpt(text.unwrap_or_default())));
        }
        Ok(())
    }

    /// The microseconds from the earliest row to each.
    pub fn finish(self) -> Result<Vec<u64>, String> {
        let offsets = |times: Vec<i64>| -> Vec<u64> {
            let start = times.iter().copied().min().unwrap_or(0);
            times.into_iter().map(|time| time.abs_diff(start)).collect()
        };
        match (self.readings.map(|times| times.map(offsets)), self.doubt) {
            ([Some(first), Some(second)], _) if second.is_sorted() && !first.is_sorted() => Ok(second),
            ([Some(first), Some(second)], Some(doubt))
                if first != second && first.is_sorted() == second.is_sorted() =>
            {
                Err(format!("{doubt}, which can be read in two ways; write dates as 2024-02-01 and numbers as 1500.25"))
            }
            ([first, second], _) => Ok(first.or(second).unwrap_or_default()),
        }
    }
}

fn decimal(text: &str, point: char, separator: char) -> Option<f64> {
    if let (Ok(number), '.') = (text.parse::<f64>(), point) {
        return number.is_finite().then_some(number);
    }
    let (whole, fraction) = text.split_once(point).unwrap_or((text, "0"));
    let mut groups = whole.split([separator, ' ', '\'', '’', '\u{a0}', '\u{202f}']);
    let (first, rest) = (groups.next()?, groups.collect::<Vec<_>>());
    let is_grouped = first.len() <= 3 && !first.starts_with('0') && rest.iter().all(|group| group.len() == 3);
    (rest.is_empty() || is_grouped).then(|| format!("{first}{}.{fraction}", rest.concat()).parse().ok())?
}

/// A Unix time gives its unit away by its size.
fn micros(number: f64, unit: Option<Unit>) -> Option<i64> {
    let scale = match unit {
        _ if number >= 1e17 => 1e-3,
        _ if number >= 1e14 => 1.0,
        _ if number >= 1e11 => 1e3,
        Some(Unit::Milliseconds) => 1e3,
        Some(Unit::Seconds) => 1e6,
        None if number >= 1e9 => 1e6,
        None => return None,
    };
    Some((number * scale).round() as i64)
}

fn date_and_time(text: &str) -> Option<Readings> {
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some([Some(time.timestamp_micros()); 2]);
    }
    let hour = text[..text.find(':')?].trim_end_matches(|letter: char| letter.is_ascii_digit()).len();
    let (time, offset_seconds) = time_and_zone(&text[hour..])?;
    let dates = dates(text[..hour].trim_end_matches([' ', 'T', 't', ',', '_']));
    Some(dates.map(|date| Some(date?.and_time(time).and_utc().timestamp_micros() - offset_seconds * 1_000_000)))
}

fn dates(text: &str) -> [Option<NaiveDate>; 2] {
    let parts: Vec<_> = text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty()).collect();
    let parts =
        if parts.first().is_some_and(|day| day.parse::<chrono::Weekday>().is_ok()) { &parts[1..] } else { &parts };
    let &[a, b, c] = parts else { return [None, None] };
    let date = |year: &str, month: &str, day: &str| {
        let month = month.parse().ok().or_else(|| Some(month.parse::<chrono::Month>().ok()?.number_from_month()))?;
        let year = year.parse::<u16>().ok().map(|year| if year < 100 { year + 2000 } else { year })?;
        NaiveDate::from_ymd_opt(year.into(), month, day.trim_end_matches(char::is_alphabetic).parse().ok()?)
    };
    match a.len() == 4 && a.parse::<u16>().is_ok() {
        true => [date(a, b, c); 2],
        false => [date(c, a, b), date(c, b, a)],
    }
}

/// The time of day, and its zone's seconds east of UTC.
fn time_and_zone(text: &str) -> Option<(NaiveTime, i64)> {
    let (time, zone) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let digits = zone.get(1..).unwrap_or("0").trim_end_matches(" UTC").replace(':', "");
    let (hours, minutes) = if digits.len() > 2 { digits.split_at_checked(digits.len() - 2)? } else { (&*digits, "0") };
    let offset = i64::from(hours.parse::<u8>().ok()?) * 3600 + i64::from(minutes.parse::<u8>().ok()?) * 60;
    let time = time.replace(',', ".").replace('\u{202f}', " ");
    let time = ["Z", "UTC", "GMT"].iter().fold(time.trim_end(), |time, name| time.trim_end_matches(name)).trim_end();
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
    let time = formats.iter().find_map(|format| NaiveTime::parse_from_str(time, format).ok())?;
    Some((time, if zone.starts_with('-') { -offset } else { offset }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets_ms(texts: &[&str], unit: Option<Unit>) -> Result<Vec<u64>, String> {
        let mut clock = Clock::default();
        for (text, row) in texts.iter().zip(1..) {
            if let Err(Refusal::Malformed(cause)) = clock.note(Place { row, line: None }, "t", &(*text).into(), || unit)
            {
                return Err(cause);
            }
        }
        Ok(clock.finish()?.into_iter().map(|micros| micros / 1000).collect())
    }

    #[test]
    fn every_spelling_of_a_moment_is_the_same_moment() {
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
            "1700158623.25",
            "1700158623250",
            "1700158623250000000",
        ] {
            assert_eq!(offsets_ms(&["2023-11-16 18:17:00", text], None), Ok(vec![0, 3250]), "{text}");
        }
    }

    #[test]
    fn two_readings_are_refused_only_where_both_fit_and_differ() {
        assert_eq!(offsets_ms(&["01/02/2024 10:00", "01/02/2024 10:01"], None), Ok(vec![0, 60_000]));
        assert_eq!(offsets_ms(&["12/02/2024 23:59", "13/02/2024 00:00"], None), Ok(vec![0, 60_000]));
        let error = offsets_ms(&["01/02/2024 23:59", "02/02/2024 00:00"], None).unwrap_err();
        assert!(error.starts_with("row 1: `t` is `01/02/2024 23:59`, which can be read in two ways"), "{error}");

        let seconds = |texts: &[&str]| offsets_ms(texts, Some(Unit::Seconds));
        assert_eq!(seconds(&["1.500", "2.250"]), Ok(vec![0, 750]));
        assert_eq!(seconds(&["1,5", "2,250"]), Ok(vec![0, 750]));
        assert_eq!(seconds(&["900", "1.500"]), Ok(vec![0, 600_000]));
        assert_eq!(seconds(&["900", "1,500"]), Ok(vec![0, 600_000]));
        assert!(seconds(&["1,500", "2,250"]).is_err());
    }

    #[test]
    fn a_time_that_says_too_little_is_refused() {
        for text in ["17:03.9", "2023-11-16", "45246.76", "soon", "2023-13-16 10:00", "10:00 +é1"] {
            assert!(offsets_ms(&[text], None).is_err(), "{text}");
        }
        assert!(offsets_ms(&["12", "2023-11-16 18:17:00"], Some(Unit::Seconds)).is_err());
    }
}
