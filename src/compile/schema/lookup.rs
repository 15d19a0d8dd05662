//! Where a key belongs, and which names cannot be declared.

use itertools::Itertools;

use super::key::{Table, names};
use super::{dataset, scenario, target};
use crate::syntax::{Diagnostic, Word};

const KEYWORDS: &[&str] = &[
    "import", "param", "dataset", "slo", "scenario", "stage", "search", "matrix", "target", "assert", "require",
    "abort", "every", "baseline", "if", "and", "or", "not", "true", "false", "null", "inf",
];

/// The blocks that have this key, in the words of a message.
pub fn blocks_with_key(key: &str) -> Option<String> {
    let has_key = |tables: &[Table]| names(tables).any(|name| name == key);
    let kinds = dataset::KINDS.iter().filter(|kind| has_key(kind.keys));
    let kinds = kinds.map(|kind| format!("`{}`", kind.name)).join(" or ");
    let blocks = [
        has_key(&[scenario::SCENARIO]).then(|| "a scenario".to_owned()),
        has_key(scenario::STAGE).then(|| "a stage".to_owned()),
        (has_key(scenario::SEARCH) && !has_key(scenario::STAGE)).then(|| "a search".to_owned()),
        has_key(&[scenario::TENANT_ONLY]).then(|| "a tenant".to_owned()),
        has_key(target::ALL).then(|| "a target".to_owned()),
        (!kinds.is_empty()).then(|| format!("a {kinds} dataset")),
    ];
    Some(blocks.into_iter().flatten().join(" and of ")).filter(|blocks| !blocks.is_empty())
}

/// Whether the value of a dataset's or a target's key with this name is a file to read.
#[cfg_attr(not(feature = "kube"), expect(dead_code, reason = "only the controller asks"))]
pub fn names_file(key: &str) -> bool {
    let tables = dataset::KINDS.iter().flat_map(|kind| kind.keys).chain(target::ALL);
    tables.copied().flatten().any(|known| known.name == key && known.names_file)
}

/// The error for declaring a keyword. Any other built-in name may be declared, and the declaration then wins.
pub fn reserved(name: &Word) -> Option<Diagnostic> {
    let text = name.text.as_str();
    let meaning = match text {
        "t" => "the time in a stage",
        _ if KEYWORDS.contains(&text) => "a keyword",
        _ => return None,
    };
    Some(name.span.error(format!("`{text}` is {meaning}, so it cannot be declared")).help("choose another name"))
}
