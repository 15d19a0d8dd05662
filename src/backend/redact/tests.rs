//! What the filter hides, and what it leaves readable.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::Redactor;
use crate::measure::{ErrorKind, Failure};
use crate::plan::{Address, Secret, Target};

#[test]
fn each_secret_of_a_target_is_hidden() {
    let headers = [("x-auth", "Token tok-99"), ("x-trace", "1"), ("cookie", "a=1; id=crumb7; b=2")];
    let redactor = Redactor::new(&Target {
        url: Some(Address::new("http://ann:hunter%32@localhost/?key=abcdef".parse().unwrap())),
        api_key: Some(Secret::new("sk-0123456789")),
        headers: headers.map(|(name, value)| (name.into(), Secret::new(value))).into(),
        ..Target::new("default", "openai")
    });
    let text = "sk-0123456789 tok-99 hunter2 abcdef crumb7 Basic YW5uOmh1bnRlcjI= 1 of 2";
    assert_eq!(redactor.redact(text), "*** *** *** *** *** Basic *** 1 of 2");
}

#[test]
fn escaping_a_secret_changes_nothing() {
    let redactor = Redactor::of_secrets(["sk/A+b\"cd<é=&9"]);
    for echo in [
        r#"sk\/A+b\"cd\u003c\u00e9=&9"#,
        r#"sk\\/A+b\\\"cd<\\u00e9=&9"#,
        r#"sk/A+b"cd<\xc3\xa9=&9"#,
        "sk%2FA%2Bb%22cd%3C%C3%A9%3D%269",
        "sk%252FA%252Bb%2522cd%253C%25C3%25A9%253D%25269",
        "sk&#x2F;A+b&quot;cd&lt;&#233;=&amp;9",
        "sk/a b\"cd<é=&9",
    ] {
        assert_eq!(redactor.redact(&format!("bad key [{echo}], try again")), "bad key [***], try again", "{echo}");
    }
}

#[test]
fn eight_characters_of_a_secret_are_hidden_and_seven_are_not() {
    let redactor = Redactor::of_secrets(["sk-0123456789abcdef"]);
    assert_eq!(redactor.redact("sk-01234..., ...9abcdef, 456789ab"), "***..., ...9abcdef, ***");
}

fn message_for(prompt: &str, message: &str) -> String {
    let messages = json!([{ "role": "user", "content": prompt }]);
    let request = json!({ "model": "meta-llama/Llama-3.1-8B", "messages": messages, "max_completion_tokens": 5 });
    let failure = Failure::new(ErrorKind::Http4xx, message);
    Redactor::of_secrets([]).redact_failure(failure, request.to_string().as_bytes()).message
}

#[test]
fn twenty_characters_of_the_prompt_are_hidden_and_nineteen_are_not() {
    let prompt = "abcdefghijklmnopqrstuvwxyz";
    assert_eq!(message_for(prompt, &format!("{}, {}", &prompt[3..23], &prompt[..19])), "***, abcdefghijklmnopqrs");
}

#[test]
fn an_escaped_prompt_is_hidden() {
    let prompt = "Мой \"пароль\" 😀\nC:\\temp\\new is on line two\\";
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let in_ascii: String = prompt.encode_utf16().map(escape).collect();
    let in_url: String = url::form_urlencoded::byte_serialize(prompt.as_bytes()).collect();
    let in_json = json!(prompt).to_string();
    for echo in [prompt, &in_ascii, &in_url, &in_json[1..in_json.len() - 1]] {
        let message = message_for(prompt, &format!("bad input [{echo}"));
        assert!(message.starts_with("bad input [***") && message.len() <= 20, "{message}");
    }
}

#[test]
fn the_model_and_the_names_of_fields_stay_readable() {
    let message = "`meta-llama/Llama-3.1-8B` does not take `max_completion_tokens`";
    assert_eq!(message_for("What is the capital of France?", message), message);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_run_of_a_secret_is_left(secret in r"[a-f0-9%\\ux&#;é]{8,24}", noise in r"[a-f0-9%\\ux&#;é]{0,12}", start in 0..16usize) {
        let characters: Vec<char> = secret.chars().collect();
        let part: String = characters[start.min(characters.len() - 8)..].iter().collect();
        let shown = Redactor::of_secrets([secret.as_str()]).redact(&format!("{noise}{part}{noise}"));
        prop_assert!(characters.windows(8).all(|run| !shown.contains(&String::from_iter(run))), "{}", shown);
    }
}
