//! Numbers in text, which may have a decimal point or a decimal comma, and separators between thousands.

const GROUP_SEPARATORS: [char; 6] = [' ', '\'', '’', '_', '\u{a0}', '\u{202f}'];

/// The value if `.` is the decimal mark, and the value if `,` is. `1,500` is `[1500, 1.5]`.
pub fn interpretations(text: &str) -> [Option<f64>; 2] {
    let plain = text.parse::<f64>().ok();
    let with_point = plain.or_else(|| parse(text, '.', ','));
    let with_comma = if text.contains(['.', ',']) { parse(text, ',', '.') } else { with_point };
    [with_point, with_comma].map(|number| number.filter(|number| number.is_finite()))
}

fn parse(text: &str, decimal_mark: char, thousands_mark: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(decimal_mark).unwrap_or((text, "0"));
    let groups: Vec<_> = whole.split(|mark| mark == thousands_mark || GROUP_SEPARATORS.contains(&mark)).collect();
    let (first, rest) = groups.split_first()?;
    let is_grouped_in_threes =
        (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.iter().all(|group| group.len() == 3);
    (rest.is_empty() || is_grouped_in_threes).then(|| format!("{}.{fraction}", groups.concat()).parse().ok())?
}

/// A count has no fraction, so `4.808` can only be thousands, and `12,0` can only be twelve. `4,000` is taken as
/// thousands. `4.000` is refused, because programs write four that way too.
pub fn whole_number(text: &str) -> Option<f64> {
    match interpretations(text).map(|number| number.filter(|number| number.fract() == 0.0)) {
        [Some(with_point), Some(with_comma)] if with_point < with_comma => None,
        [with_point, with_comma] => with_point.or(with_comma),
    }
}
