//! The shape of `src/`: its layers, its imports and the size of its folders.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use walkdir::WalkDir;

use crate::support::repository;

const LAYERS: [&str; 15] = [
    "syntax", "plan", "compile", "measure", "stats", "query", "verdict", "control", "summary", "workload", "backend",
    "engine", "store", "report", "cli",
];

/// Such as `["engine", "driver"]`.
type Module = Vec<String>;

/// The text of each module, without tests and comments.
fn sources() -> BTreeMap<Module, String> {
    let root = repository().join("src");
    let files = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let mut sources = BTreeMap::new();
    for file in files.filter(|path| path.extension().is_some_and(|kind| kind == "rs")) {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let parts = name.iter().map(|part| part.to_string_lossy().into_owned());
        let module: Module = parts.filter(|part| part != "mod" && part != "main").collect();
        if !module.iter().any(|part| part == "tests") {
            let text = std::fs::read_to_string(&file).unwrap();
            let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            sources.insert(module, product.lines().filter(|line| !line.trim_start().starts_with("//")).join("\n"));
        }
    }
    sources
}

/// The paths that a file's own `use` lines name, with their braces multiplied out.
fn used_paths(source: &str) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for tree in format!("\n{source}").split("\nuse ").skip(1).map(|rest| rest.split(';').next().unwrap()) {
        let (mut path, mut depths) = (Vec::new(), vec![0]);
        for piece in tree.split_inclusive(['{', '}', ',']) {
            let names = piece.trim_end_matches(['{', '}', ',']).split(" as ").next().unwrap();
            path.extend(names.split("::").map(str::trim).filter(|name| !name.is_empty()).map(String::from));
            if piece.ends_with('{') {
                depths.push(path.len());
                continue;
            }
            if path.len() > *depths.last().unwrap() {
                paths.push(path.clone());
            }
            depths.truncate(depths.len() - usize::from(piece.ends_with('}')));
            path.truncate(*depths.last().unwrap());
        }
    }
    paths
}

fn defines(source: &str, name: &str) -> bool {
    let words =
        source.lines().filter(|line| !line.starts_with(' ')).flat_map(|line| line.split([' ', '(', '<', ':', ';']));
    words.tuple_windows().any(|(kind, found)| {
        found == name && ["struct", "enum", "trait", "type", "fn", "const", "static"].contains(&kind)
    })
}

/// The module that defines what a path names, looking through the re-exports of a `mod.rs`.
fn resolve(sources: &BTreeMap<Module, String>, user: &Module, path: &[String]) -> Option<Module> {
    let mut module = user.clone();
    for (index, name) in path.iter().enumerate() {
        let child = [module.clone(), vec![name.clone()]].concat();
        match name.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            _ if sources.contains_key(&child) => module = child,
            _ if index == 0 => return None,
            _ => {
                let mut inside =
                    sources.iter().filter(|(other, _)| other.starts_with(&module)).sorted_by_key(|(it, _)| it.len());
                return inside.find(|(_, source)| defines(source, name)).map(|(found, _)| found.clone());
            }
        }
    }
    Some(module)
}

fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let sources = sources();
    let of_module = |(module, source): (&Module, &String)| {
        let imported = used_paths(source).into_iter().filter_map(|path| resolve(&sources, module, &path));
        (module.clone(), imported.filter(|other| other != module).collect())
    };
    sources.iter().map(of_module).collect()
}

#[test]
fn no_layer_imports_one_that_comes_after_it() {
    for (module, source) in sources().iter().filter(|(module, _)| !module.is_empty()) {
        let forbidden = match (module[0].as_str(), LAYERS.iter().position(|layer| *layer == module[0])) {
            ("cli", _) => Vec::new(),
            ("sim", _) => vec!["backend", "workload", "cli"],
            ("kube", _) => vec!["cli"],
            (_, position) => [&LAYERS[position.expect("every folder is a layer") + 1..], &["sim", "kube"]].concat(),
        };
        let used = used_paths(source);
        for later in forbidden {
            let is_used = used.iter().any(|path| path[0] == "crate" && path[1] == later);
            assert!(
                !is_used && !source.contains(&format!("crate::{later}::")),
                "{} imports `{later}`",
                module.join("/")
            );
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut left = imports();
    assert!(left.values().map(BTreeSet::len).sum::<usize>() > left.len(), "the imports were not found");
    // A file that imports nothing that is left, or that nothing left imports, is in no circle.
    loop {
        let (before, imported): (BTreeSet<_>, BTreeSet<_>) =
            (left.keys().cloned().collect(), left.values().flatten().cloned().collect());
        left.retain(|module, imports| imported.contains(module) && !imports.is_disjoint(&before));
        if left.len() == before.len() {
            break;
        }
    }
    let line = |(module, imports): (&Module, &BTreeSet<Module>)| {
        let imports = imports.iter().filter(|other| left.contains_key(*other)).map(|other| other.join("/"));
        format!("{} -> {}", module.join("/"), imports.format(", "))
    };
    assert!(left.is_empty(), "\n{}", left.iter().map(line).join("\n"));
}

#[test]
fn no_folder_but_a_list_of_protocols_has_over_sixteen_files() {
    let files =
        WalkDir::new(repository().join("src")).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file());
    for (folder, count) in files.counts_by(|file| file.path().parent().unwrap().to_owned()) {
        let is_protocols = folder.file_name().unwrap().to_string_lossy().starts_with("protocol");
        assert!(count <= 16 || is_protocols, "{} has {count} files", folder.display());
    }
}
