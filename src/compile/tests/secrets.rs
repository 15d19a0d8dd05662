//! The secrets of a compiled target: they reach the filter, and neither the plan nor a diagnostic.

use super::*;
use crate::backend::{Codec, Redactor};
use crate::compile::schema::key::Secrecy;
use crate::compile::schema::target;
use crate::plan::{Target, request_difference};
use crate::workload::{Message, Prompt, Role};

/// Cargo sets `CARGO_PKG_LICENSE` to this, so that a test can read it as a variable.
const MARKER: &str = env!("CARGO_PKG_LICENSE");
const URL: &str = "url = \"http://a.test\"";

fn configured(keys: &str, declarations: &str) -> Result<Target, String> {
    let config = format!("default_target = \"a\"\n[target.a]\n{}", keys.replace("$V", "${CARGO_PKG_LICENSE}"));
    let text = if declarations.is_empty() { format!("scenario a {{ {STAGE} }}") } else { declarations.to_owned() };
    Ok(folder(&[("a.bench", &text), ("benchrun.toml", &config)], &options())?.scenarios.remove(0).targets.remove(0))
}

#[track_caller]
fn assert_hidden(target: &Target) {
    let shown = format!("{target:?} {}", serde_json::to_string(target).unwrap());
    assert!(!shown.contains(MARKER), "{shown}");
    assert_eq!(Redactor::new(target).redact(MARKER), "***", "{shown}");
}

#[test]
fn each_secret_key_is_hidden_and_known_to_the_filter() {
    for key in target::ALL.iter().copied().flatten().filter(|key| key.secrecy != Secrecy::Public) {
        let value = match key.name {
            "api_key" => "'$V'",
            "headers" => "{ a = '$V' }",
            "body" => "{ a = [{ 'b/c' = 'Bearer $V' }] }",
            "path" => "'/v1?$V'",
            "url" | "proxy" | "metrics_url" => "'http://ann:$V@a.test'",
            "launch" => "'serve --api-key $V'",
            "request" => "'{\"a\": \"$V\"}'\nbackend = 'custom'\nframing = 'json'\ntext_pointer = '/a'",
            "client_cert" => {
                let error = configured(&format!("{URL}\nclient_cert = '-----BEGIN $V'"), "").unwrap_err();
                assert_eq!(error, "`client_cert` must be the path of a file, found the contents of one\n");
                continue;
            }
            other => panic!("add a value for `{other}` here, and to the marker test in tests/cli/safety/secrets.rs"),
        };
        let url = if key.name == "url" { "" } else { URL };
        assert_hidden(&configured(&format!("{url}\n{} = {value}", key.name), "").unwrap());
    }
}

#[test]
fn a_variable_stays_secret_on_its_way_into_the_body() {
    let variable = "env(\"CARGO_PKG_LICENSE\")";
    for (params, value) in [
        ("", variable.to_owned()),
        ("", format!("\"a \" + {variable} + 1")),
        ("", format!("if(true, [{variable}], 1)")),
        ("params = { p = '$V' }", "\"none\"".to_owned()),
    ] {
        let text = format!("param p = {value}\nscenario a {{ target {{ body = {{ \"a\": p }} }}; {STAGE} }}");
        assert_hidden(&configured(&format!("{URL}\n{params}"), &text).unwrap());
    }
}

#[test]
fn only_a_codec_for_sending_puts_secrets_in_its_requests() {
    let custom = "backend = 'custom'\nframing = 'json'\ntext_pointer = '/a'\nrequest = '{\"t\": \"$V\"}'";
    let keys = format!("{URL}\n{custom}\npath = '/p?k=$V'\nbody = {{ v = '$V', api_key = 'k', n = 2 }}");
    let target = configured(&keys, "").unwrap();
    let prompt = Prompt { messages: vec![Message::new(Role::User, "Hi")], ..Prompt::default() };
    let request = |codec: Codec| {
        let body = codec.request(&prompt, None, false).unwrap().0;
        format!("{} {}", codec.endpoint(None), String::from_utf8_lossy(&body))
    };
    let shown = r#"http://a.test/p?k=*** {"t":"***","v":"***","api_key":"***","n":2}"#;
    assert_eq!(request(Codec::new(&target).unwrap()), shown);
    let sent = shown.replacen("***", MARKER, 3).replace("***", "k");
    assert_eq!(request(Codec::for_sending(&target).unwrap()), sent);
}

#[test]
fn a_body_equals_its_saved_form_whether_or_not_that_hides_its_variables() {
    let live = configured(&format!("{URL}\nbody = {{ a = '$V' }}"), "").unwrap();
    let saved = |body| Target { body, hidden: Default::default(), ..live.clone() };
    assert_eq!(request_difference(&live, &saved(live.body.clone())), None);
    assert_eq!(request_difference(&live, &saved(live.expose_body())), None);
    assert!(request_difference(&live, &saved(Default::default())).is_some());
}

#[test]
fn a_url_whose_password_would_become_its_path_is_refused() {
    for start in ["/", "?", "#"] {
        assert!(configured(&format!("url = 'http://ann:{start}pw@a.test'"), "").unwrap_err().contains("`url` must be"));
    }
}
