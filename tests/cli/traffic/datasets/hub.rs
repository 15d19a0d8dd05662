//! Tokenizers by hub name, against a hub on loopback.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::mock::Mock;
use crate::support::{Finished, Project};

/// To it, `ab-cd` is three tokens and any word is one.
fn tokenizer() -> String {
    let model = json!({ "type": "WordLevel", "unk_token": "?", "vocab": { "?": 0 } });
    json!({ "pre_tokenizer": { "type": "Whitespace" }, "model": model }).to_string()
}

struct Setup {
    project: Project,
    hub: Mock,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Setup {
    /// The hub answers with each status in turn, and then repeats the last.
    fn new(statuses: &'static [u16]) -> Self {
        let heads = Arc::<Mutex<Vec<String>>>::default();
        let seen = heads.clone();
        let hub = Mock::routed(None, move |request, wire| {
            let mut seen = seen.lock().unwrap();
            let status = statuses[seen.len().min(statuses.len() - 1)];
            seen.push(request.head.clone());
            wire.whole(status, &tokenizer())
        });
        let scenario = r#"scenario "a" {
          target { backend = "sim"; tokenizer = "acme/tiny" }
          dataset file { path = "rows.txt"; salt = false }
          stage s { rate = 1; requests = 1 }
        }"#;
        // An estimate makes four tokens of this row.
        Self { project: Project::new().file("a.bench", scenario).file("rows.txt", "a".repeat(30)), hub, heads }
    }

    fn run(&self, arguments: &str, variables: &[(&str, &str)]) -> Finished {
        let mut command = self.project.command(arguments);
        command.env_clear().env("HF_ENDPOINT", &self.hub.url).env("HF_HOME", self.project.path("hf"));
        command.envs(variables.iter().copied()).output().unwrap().into()
    }

    fn tokens(&self, variables: &[(&str, &str)]) -> u64 {
        self.run("plan a.bench --json", variables).exits(0).json()["scenarios"][0]["input_tokens"].as_u64().unwrap()
    }
}

#[test]
fn a_tokenizer_is_downloaded_once_and_the_shared_cache_is_left_alone() {
    let setup = Setup::new(&[200]);
    assert_eq!(setup.tokens(&[("HF_TOKEN", "hf_dummy")]), 1);
    assert_eq!(setup.tokens(&[]), 1);
    let heads = setup.heads.lock().unwrap();
    assert_eq!(heads.len(), 1);
    assert!(
        heads[0].starts_with("get /acme/tiny/resolve/main/tokenizer.json ") && heads[0].contains("bearer hf_dummy")
    );
    assert!(!setup.project.path("hf/hub").exists());
    let permissions = |name| setup.project.path(name).metadata().unwrap().permissions();
    assert_eq!(permissions("hf/assets/benchrun/models--acme--tiny/tokenizer.json"), permissions("rows.txt"));
}

#[test]
fn a_rate_limit_is_retried_and_the_older_token_variable_is_read() {
    let setup = Setup::new(&[429, 200]);
    assert_eq!(setup.tokens(&[("HUGGING_FACE_HUB_TOKEN", "hf_dummy")]), 1);
    let heads = setup.heads.lock().unwrap();
    assert_eq!(heads.iter().map(|head| head.contains("bearer hf_dummy")).collect::<Vec<_>>(), [true; 2]);
}

#[test]
fn a_tilde_and_variables_in_a_path_are_expanded() {
    let setup = Setup::new(&[200]);
    let home = setup.project.path("home");
    assert_eq!(setup.tokens(&[("HOME", home.to_str().unwrap()), ("A", "a"), ("HF_HOME", "~/$A/${A}b")]), 1);
    assert!(home.join("a/ab/assets/benchrun").is_dir() && !setup.project.path("~").exists());
}

#[test]
fn a_cache_that_another_program_filled_is_used() {
    let setup = Setup::new(&[200]);
    setup.project.write("shared/models--acme--tiny/refs/main", "b2");
    setup.project.write("shared/models--acme--tiny/snapshots/a1/tokenizer.json", "outdated");
    setup.project.write("shared/models--acme--tiny/snapshots/b2/tokenizer.json", tokenizer());
    assert_eq!(setup.tokens(&[("HF_HUB_CACHE", "shared"), ("HF_HUB_OFFLINE", "1")]), 1);
    assert_eq!(setup.hub.connections(), 0);
}

#[test]
fn check_and_offline_mode_never_ask_the_hub() {
    let setup = Setup::new(&[200]);
    setup.run("check a.bench", &[]).exits(0);
    setup.run("plan a.bench", &[("HF_HUB_OFFLINE", "1")]).exits(2).says("`HF_HUB_OFFLINE` is set");
    assert_eq!(setup.hub.connections(), 0);
}

#[test]
fn a_refusal_names_its_cause_and_not_the_token() {
    let finished = Setup::new(&[401]).run("a.bench", &[("HF_TOKEN", "hf_dummy")]).exits(2);
    assert!(!finished.says("tokenizer `acme/tiny`").says("401").says("HF_TOKEN").stderr.contains("hf_dummy"));
    Setup::new(&[404]).run("a.bench", &[]).exits(2).says("the hub has no `tokenizer.json`");
}
