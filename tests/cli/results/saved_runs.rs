//! Every run that a release saved still opens.

use serde_json::Value;

use crate::support::{Project, repository};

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
