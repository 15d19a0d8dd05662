//! The tables of keys, against the reference pages and the plan's own defaults.

use itertools::Itertools;

use super::*;
use crate::compile::schema::key::{KeyDefault, KeyInfo, Secrecy, Table};
use crate::compile::schema::{dataset, scenario as block, target};
use crate::plan::{Simulator, Target};

fn page(name: &str) -> String {
    fs::read_to_string(format!("{}/docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap().replace("\r\n", "\n")
}

fn row(key: &KeyInfo) -> String {
    let default = match key.default {
        KeyDefault::None => "none".to_owned(),
        KeyDefault::Written(value) => format!("`{value}`"),
        KeyDefault::Derived(words) => words.to_owned(),
    };
    format!("| `{}` | {default} | {} |\n", key.name, key.help)
}

#[test]
fn the_reference_has_each_table_as_it_is_declared() {
    let tables: [(&str, &[Table]); 8] = [
        ("tenants", &[block::TENANT_ONLY]),
        ("language", &[block::SCENARIO]),
        ("language", block::STAGE),
        ("language", &[block::SEARCH_ONLY]),
        ("targets", &[block::CONFIG]),
        ("targets", &[target::COMMON]),
        ("targets", &[target::SERVER]),
        ("backends", &[target::CUSTOM]),
    ];
    let expected = tables.map(|(name, tables)| {
        let rows = tables.iter().copied().flatten().map(row).join("");
        (name, format!("| Key | Default | Meaning |\n|---|---|---|\n{rows}\n"))
    });
    let missing = expected.iter().filter(|(name, table)| !page(name).contains(table));
    let missing = missing.map(|(name, table)| format!("docs/{name}.md needs this table:\n{table}")).join("");
    assert!(missing.is_empty(), "\n{missing}");
}

/// These pages group their keys and explain them at length, so only the names and the defaults are compared.
#[test]
fn the_pages_on_datasets_and_the_simulator_give_each_key_and_its_default() {
    let dataset_tables = dataset::KINDS.iter().flat_map(|kind| kind.keys).copied().collect_vec();
    for (name, tables) in [("datasets", dataset_tables), ("simulator", vec![target::SIMULATOR])] {
        let page = page(name);
        for key in tables.into_iter().flatten() {
            assert!(page.contains(&format!("`{}", key.name)), "docs/{name}.md lacks `{}`", key.name);
            let cells = page.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next_tuple());
            let defaults = cells.filter(|(keys, _)| keys.contains(&format!("`{}`", key.name))).collect_vec();
            if let KeyDefault::Written(value) = key.default {
                let has_default = |(_, cell): &(&str, &str)| cell.split([' ', ',', '`', '"']).contains(&value);
                assert!(defaults.is_empty() || defaults.iter().any(has_default), "`{}` is {value}", key.name);
            }
        }
    }
}

#[test]
fn the_section_on_secrets_names_each_secret_key() {
    let page = page("targets");
    let section = page.split("\n## ").find(|section| section.starts_with("Secrets")).unwrap();
    for key in target::ALL.iter().copied().flatten().filter(|key| key.secrecy != Secrecy::Public) {
        assert!(section.contains(&format!("`{}`", key.name)), "{}", key.name);
    }
}

#[test]
fn a_target_with_no_keys_has_the_defaults_of_the_plan() {
    let compiled = |keys: &str| scenario(&format!("target {{ {keys} }}; {STAGE}")).targets.remove(0);
    let defaults = Target::new("default", "openai-chat");
    assert_eq!(Target { url: None, ..compiled("url = \"http://a.test\"") }, defaults);
    assert_eq!(compiled("backend = sim"), Target { simulator: Some(Simulator::default()), ..defaults });
}
