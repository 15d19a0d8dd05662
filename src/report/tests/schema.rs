//! `docs/results.schema.json` is made from the types that `results.json` is written from.

use serde_json::Value;

use super::*;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/results.schema.json");

fn schema() -> Value {
    let generator = schemars::generate::SchemaSettings::draft2020_12().for_serialize().into_generator();
    generator.into_root_schema_for::<RunResult>().to_value()
}

#[test]
fn the_published_schema_is_current() {
    if std::env::var("INSTA_UPDATE").is_ok_and(|when| when == "always") {
        std::fs::write(PATH, format!("{:#}\n", schema())).unwrap();
    }
    let published: Value = serde_json::from_str(&std::fs::read_to_string(PATH).unwrap()).unwrap();
    assert!(published == schema(), "{PATH} is stale; run `INSTA_UPDATE=always cargo test published_schema`");
}

#[test]
fn the_schema_accepts_a_result_and_refuses_a_damaged_one() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    let mut result = serde_json::to_value(fixture::result()).unwrap();
    validator.validate(&result).unwrap();
    result["scenarios"][0]["metrics"]["ttft_ms"] = 0.into();
    assert!(!validator.is_valid(&result));
}
