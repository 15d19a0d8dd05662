//! The `custom` backend's request template.

use serde_json::json;

use super::*;

fn with_template(request: &str) -> Target {
    Target { custom: Some(custom(request)), ..target("custom") }
}

#[test]
fn a_prompt_stays_text_however_the_template_prints_it() {
    let hostile = "\", \"admin\": true, \"x\": \"\\ {{ model }} {% raw %} \u{1}\n</s>\\";
    for value in [
        "{{ prompt }}",
        "\"{{ prompt }}\"",
        "{{ prompt | tojson }}",
        "\"{{ prompt | safe }}\"",
        "{{ prompt | e }}",
        "{{ '' ~ prompt }}",
        "{{ [prompt] | join }}",
        "{{ messages[0].content }}",
        "{% autoescape false %}\"{{ prompt }}\"{% endautoescape %}",
        "{% set blank %}{% endset %}\"{{ blank ~ prompt }}\"",
        "{% set blank %}{% endset %}\"{{ [blank, prompt] | join }}\"",
        "{% set slot %}@{% endset %}\"{{ slot | replace('@', prompt) }}\"",
    ] {
        let target = with_template(&format!(r#"{{"quote": "\"", "text": {value} }}"#));
        assert_eq!(body(&target, &prompt(&[hostile]), "m"), json!({ "quote": "\"", "text": hostile }), "{value}");
    }
}

#[test]
fn every_variable_is_printed_as_json() {
    let template = r#"[{{ model }}, {{ messages }}, {{ images }}, {{ input_tokens + max_tokens }}, {{ stream }},
        {{ ignore_eos }}, {{ none }}, "{{ max_tokens }} of {{ messages }}"]"#;
    let messages = json!([{ "content": "a\"", "role": "user" }]);
    let sent = body(&with_template(template), &prompt(&["a\""]), "m");
    assert_eq!(sent.as_array().unwrap()[..7], json!(["m", messages, [], 11, true, true, null]).as_array().unwrap()[..]);
    let inner = sent[7].as_str().unwrap().strip_prefix("8 of ").unwrap();
    assert_eq!(serde_json::from_str::<serde_json::Value>(inner).unwrap(), messages);
}

#[test]
fn a_bad_template_is_refused_before_any_request() {
    for (template, expected) in [
        ("{\n\"a\": {{ promt }} }", "line 2: undefined value"),
        ("{\"a\": {{ prompt }", "syntax error"),
        ("{\"a\": {{ prompt }},}", "does not give JSON: key must be a string"),
        ("{\"a\": \"\\{{ prompt }}\"}", "does not give JSON"),
        ("{% macro show(text) %}{{ text }}{% endmacro %}{{ show(prompt) }}", "macro or a block cannot be printed"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}{}", "fuel"),
        ("{% set n = namespace(s=1) %}{% set n.s = n %}{{ n }}", "`n` is a namespace"),
        ("{{ [[0] * 99999] * 99999 }}", "fuel"),
    ] {
        let message = Codec::new(&with_template(template)).err().unwrap();
        assert!(message.contains("`request` template") && message.contains(expected), "{message}");
    }
}

#[test]
fn a_pointer_must_start_with_a_slash() {
    let custom = Some(Custom { done_pointer: Some("choices.0".to_owned()), ..custom("{}") });
    let message = Codec::new(&Target { custom, ..target("custom") }).err().unwrap();
    assert!(message.contains("`done_pointer` is `choices.0`"), "{message}");
}

#[test]
fn a_model_is_needed_only_if_the_template_names_it() {
    assert!(Codec::new(&with_template("{{ model }}")).unwrap().needs_model());
    assert!(!Codec::new(&with_template("{{ prompt }}")).unwrap().needs_model());
}
