//! CRC-32 checksums of a run's files. Line endings do not count, since git and editors change them.

use flate2::Crc;

const FIELD: &str = ",\"checksum\":";

pub fn add_line(checksum: &mut Crc, line: &[u8]) {
    checksum.update(line.trim_ascii_end());
}

/// Adds a checksum of a JSON object's text to the object, as its last field.
pub fn seal(json: &str) -> String {
    let fields = json.strip_suffix('}').expect("it is an object");
    format!("{fields}{FIELD}{}}}", of(fields))
}

/// Whether a line is as [`seal`] left it. `None` if it has no checksum.
pub fn is_intact(line: &str) -> Option<bool> {
    let (fields, rest) = line.rsplit_once(FIELD)?;
    let saved: u32 = rest.strip_suffix('}')?.parse().ok()?;
    Some(saved == of(fields))
}

fn of(text: &str) -> u32 {
    let mut checksum = Crc::new();
    checksum.update(text.as_bytes());
    checksum.sum()
}
