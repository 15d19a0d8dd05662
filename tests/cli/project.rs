//! Promises about the project as a whole.

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Project, repository};

#[test]
fn no_layer_imports_one_that_comes_after_it() {
    let layers = ["syntax", "plan", "measure", "verdict", "workload", "backend", "engine", "store", "report", "cli"];
    let mut rules: Vec<_> =
        (0..layers.len() - 1).map(|at| (layers[at], [&layers[at + 1..], &["sim", "kube"]].concat())).collect();
    rules.extend([("sim", vec!["backend", "workload", "cli"]), ("kube", vec!["cli"])]);
    for (layer, forbidden) in rules {
        let files =
            WalkDir::new(repository().join("src").join(layer)).into_iter().map(|entry| entry.unwrap().into_path());
        let is_test =
            |path: &std::path::Path| path.strip_prefix(repository()).unwrap().to_string_lossy().contains("test");
        for path in files.filter(|path| path.extension().is_some_and(|kind| kind == "rs") && !is_test(path)) {
            let source = std::fs::read_to_string(&path).unwrap();
            let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for later in &forbidden {
                let imports = ["::", ";"].iter().any(|end| product.contains(&format!("crate::{later}{end}")));
                assert!(!imports, "{} imports `{later}`", path.display());
            }
        }
    }
}

fn findings(result: &Value) -> Vec<Value> {
    let scenarios = result["scenarios"].as_array().unwrap().iter();
    let assertions = scenarios.flat_map(|scenario| scenario["assertions"].as_array().unwrap());
    assertions.flat_map(|assertion| ["text", "verdict", "measured"].map(|field| assertion[field].clone())).collect()
}

#[test]
fn a_run_saved_in_each_format_opens_whole() {
    let current = Project::new()
        .file("a.bench", "scenario \"a\" { target { backend = \"sim\" }; stage s { rate = inf; requests = 1 } }");
    let latest = current.run("a.bench --format json").json()["format"].as_u64().unwrap();
    for format in 1..=latest {
        let folder = repository().join(format!("golden/runs/format-{format}"));
        let saved: Value =
            serde_json::from_str(&std::fs::read_to_string(folder.join("run/results.json")).unwrap()).unwrap();
        let (project, folder) = (Project::new(), folder.display());

        let judged =
            project.run(&format!("judge '{folder}/all.bench' --results '{folder}/run' --format json")).exits(1).json();
        assert_eq!(findings(&judged), findings(&saved));
        for (index, scenario) in saved["scenarios"].as_array().unwrap().iter().enumerate() {
            for (name, value) in scenario["metrics"].as_object().unwrap() {
                assert_eq!(&judged["scenarios"][index]["metrics"][name], value, "{name}");
            }
        }
        for kind in ["html", "markdown", "text", "csv", "junit"] {
            project.run(&format!("report '{folder}/run' --format {kind}")).exits(0).says("every kind of load");
        }
        project.run(&format!("compare '{folder}/run' '{folder}/run'")).exits(0).says("within noise");
    }
}
