//! Reading, quoting, writing and formatting source text.

use std::rc::Rc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::token::{Kind, tokens};
use super::*;

fn source(text: &str) -> Rc<Source> {
    Source::new("a.bench", "".as_ref(), text)
}

fn shown(text: &str) -> String {
    source(text).span(0..text.len()).quote().lines
}

fn refusal(text: &str) -> String {
    parse(&source(text)).unwrap_err()[0].message.clone()
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

/// Pieces of the language in any order.
pub fn token_soup() -> impl Strategy<Value = String> {
    let pieces = r#"scenario stage search slo param import dataset synthetic target matrix assert abort if every rate t
        api_key headers ttft .p99 min and not 1 .5 1e 30s 5% "a" " ' """ \ { } ( ) [ ] = == < .. . , : ; + - ^ # é
        http://a:b@c?d=e"#;
    let pieces: Vec<_> = pieces.split_whitespace().chain([" ", " ", "\n", "\r", "\u{1b}"]).collect();
    prop::collection::vec(prop::sample::select(pieces), 0..30).prop_map(|pieces| pieces.concat())
}

#[test]
fn every_encoding_reads_the_same() {
    let text = "param é = 1\n# two\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for bytes in [text.into(), windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(Source::decode("a", "".as_ref(), &bytes).unwrap().text, text);
    }
}

#[test]
fn damaged_and_oversized_files_are_refused() {
    let refusal = |bytes: &[u8]| Source::decode("a", "".as_ref(), bytes).err();
    assert_eq!(refusal(b"\n# caf\xe9").unwrap(), "`a` is not UTF-8 text at line 2; save it as UTF-8");
    assert!(refusal(b"p\0a\0").is_some());
    assert_eq!(refusal(&vec![b' '; 1 << 20]), None);
    assert!(refusal(&vec![b' '; (1 << 20) + 1]).unwrap().contains("1 MiB"));
}

#[test]
fn nesting_stops_at_the_limit() {
    let brackets = |depth| format!("param a = {}1{}", "(".repeat(depth), ")".repeat(depth));
    assert!(parse(&source(&brackets(64))).is_ok());
    assert!(refusal(&brackets(65)).contains("limit of 64"));
    assert!(refusal(&"a {".repeat(100_000)).contains("limit of 64"));
    for operator in ["-", "not ", "2^"] {
        assert!(refusal(&format!("param a = {}1", operator.repeat(5_000))).contains("limit of 64"), "{operator}");
    }
}

#[test]
fn quotes_hide_secrets_however_they_are_written() {
    for text in [
        "api_key = \"hunter2\"",
        "api_key =\n  'hunter2'",
        "api-key = sk-hunter2",
        "\"api_key\" = \"hunter2",
        "api_key = env(\"KEY\", \"hunter2\")",
        "api_key = \"\"\"\nhunter2\"\"\"",
        "param mine = \"hunter2\"\ntarget { api_key = \"sk-\" + mine }",
        "headers = {\n  \"X-A\": \"one\",\n  \"X-B\": \"hunter2\"\n}",
        "headers.X-Team = \"hunter2\"",
        "[target.a.headers]\nX-A = \"one\"\nX-B = \"hunter2\"",
        "url = \"https://ann:hunter2 @x@example.test\"",
        "proxy = \"ann:hunter2@example.test\"",
        "url = \"${BASE}/v1?a=1&code=hunter2\"",
        "launch = \"serve --api-key hunter2\"",
        "rate = 5 # api_key = \"hunter2\"",
    ] {
        assert!(!shown(text).contains("hunter2"), "{}", shown(text));
        assert_eq!(shown(text).lines().count(), text.lines().count(), "{text}");
    }
}

#[test]
fn quotes_keep_what_is_not_secret() {
    for text in [
        "scenario \"with headers\" { tags = [\"headers\"]; assert latency_per_token.p50 < 1s }",
        "dataset auth = synthetic { input_tokens = 5 }",
        "api_key = env(\"KEY\"); url = \"https://example.test:8443/v1\"",
    ] {
        assert_eq!(shown(text), text);
    }
}

#[test]
fn a_quote_marks_its_piece_after_a_secret() {
    let text = "first\napi_key = \"a long secret\"; oops = 1";
    let start = text.find("oops").unwrap();
    let quote = source(text).span(start..start + 4).quote();
    assert_eq!((quote.line, &quote.lines[quote.start..quote.end]), (2, "oops"));
}

#[test]
fn a_quote_of_a_huge_line_is_short() {
    assert!(source(&"é".repeat(100_000)).span(50_001..150_001).quote().lines.len() < 3_000);
}

#[test]
fn rendering_lets_no_control_character_through() {
    let nasty = "a\u{1b}]0;x\u{7}\r\u{9b}\u{202e}b";
    let quote = Quote { file: nasty.into(), line: usize::MAX, lines: nasty.into(), start: 1, end: 2 };
    let rendered = Diagnostic::error(nasty).at(quote).label(nasty).help(nasty).render();
    assert_eq!(rendered.matches("a\u{fffd}]0;x\u{fffd}\u{fffd}\u{fffd}\u{fffd}b").count(), 5, "{rendered:?}");
}

#[test]
fn a_written_string_is_printable_and_reads_back_the_same() {
    let text = "a\"\\\n\u{1b}[2J\u{7f}\u{9b}\u{202e}\u{2028} ###[error] é日本";
    let written = writer::quoted(text);
    assert!(!written.contains(|character| is_unprintable(character) || character == '\u{2028}'), "{written}");
    assert!(!written.contains("##[") && written.contains("é日本"), "{written}");
    let read = parse_expression(&source(&written)).unwrap().form;
    assert!(matches!(&read, ExprKind::Text(read) if read == text), "{read:?}");
}

#[test]
fn a_formatted_file_stays_as_it_is() {
    let text = r#"import "lib/slos.bench"                 # relative to this file

param peak = 40                         # override with --set peak=80

scenario "chat" {
  stage warm { rate = 5; duration = 30s; warmup = true }
  search limit {                 # in place of a stage
    rate = 1..200
  }
  stage step {
    rate = min(peak, 20 + 20*floor(t/300))
  }

  assert ttft.p95 <= 1.1 * baseline.ttft.p95
}
"#;
    assert_eq!(format(&source(text)).unwrap(), text);
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn any_text_parses_or_has_an_error_that_renders(text in prop_oneof![token_soup(), any::<String>()]) {
        let source = source(&text);
        match format(&source) {
            Ok(formatted) => {
                let comments = |text| tokens(text).filter(|token| token.kind == Kind::Comment).count();
                prop_assert_eq!(comments(&formatted), comments(&source.text));
                prop_assert_eq!(format(&self::source(&formatted)), Ok(formatted.clone()));
            }
            Err(errors) => prop_assert!(!errors.is_empty() && errors.iter().all(|e| e.render().contains("a.bench:"))),
        }
    }
}
