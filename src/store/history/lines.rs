//! The frame of a history's files: JSON lines with a checksum each, of which the first gives the format and says how
//! many follow.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::Fault;
use crate::store::checksum;
use crate::syntax::encoding;

/// The version of a history's files. It is counted apart from that of a run's folder.
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned {
    format: u64,
}

#[derive(Serialize, Deserialize)]
struct FirstLine<H> {
    format: u64,
    id: String,
    #[serde(flatten)]
    header: H,
    scenarios: usize,
}

pub fn marker() -> String {
    format!("{{\"format\":{FORMAT}}}\n")
}

pub fn check_marker(bytes: &[u8]) -> Result<(), Fault> {
    check_format(&decode(bytes)?)
}

pub fn write<H: Serialize, L: Serialize>(id: &str, header: H, lines: &[L]) -> String {
    let first = FirstLine { format: FORMAT, id: id.to_owned(), header, scenarios: lines.len() };
    [sealed(&first)].into_iter().chain(lines.iter().map(sealed)).collect()
}

pub fn read<H: DeserializeOwned, L: DeserializeOwned>(id: &str, bytes: &[u8]) -> Result<(H, Vec<L>), Fault> {
    let text = decode(bytes)?;
    let mut lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    let first = lines.next().ok_or_else(|| Fault::Damaged("is empty".into()))?;
    // A later format may have changed all else, the checksum too.
    if let Err(later @ Fault::LaterFormat { .. }) = check_format(first.1) {
        return Err(later);
    }
    let FirstLine { id: saved_id, header, scenarios, .. } = unsealed(first)?;
    // A copy under another name would count twice.
    if saved_id != id {
        return Err(Fault::Damaged(format!("is a copy of `{saved_id}`, or was renamed")));
    }
    let rest = lines.map(unsealed).collect::<Result<Vec<L>, _>>()?;
    if rest.len() != scenarios {
        return Err(Fault::Damaged(format!("has {} of its {scenarios} scenarios", rest.len())));
    }
    Ok((header, rest))
}

fn decode(bytes: &[u8]) -> Result<String, Fault> {
    encoding::decode(bytes).map_err(|error| Fault::Damaged(error.to_string()))
}

fn check_format(json: &str) -> Result<(), Fault> {
    match serde_json::from_str(json) {
        Ok(Versioned { format: 1..=FORMAT }) => Ok(()),
        Ok(Versioned { format: 0 }) | Err(_) => Err(Fault::Damaged("does not give its format".into())),
        Ok(Versioned { format }) => Err(Fault::LaterFormat { found: format, known: FORMAT }),
    }
}

fn sealed(line: &impl Serialize) -> String {
    checksum::seal(&serde_json::to_string(line).expect("a history is plain data")) + "\n"
}

fn unsealed<T: DeserializeOwned>((number, line): (usize, &str)) -> Result<T, Fault> {
    let problem = match checksum::is_intact(line) {
        Some(true) => match serde_json::from_str(line) {
            Ok(parsed) => return Ok(parsed),
            Err(error) => format!("cannot be read at line {number}: {error}"),
        },
        Some(false) => format!("does not match its checksum at line {number}"),
        None => format!("is cut short or was edited at line {number}"),
    };
    Err(Fault::Damaged(problem))
}
