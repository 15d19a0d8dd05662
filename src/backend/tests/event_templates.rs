//! An event that is recognised by a template must count exactly as it would if it were parsed.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const TEXTS: [&str; 11] =
    ["a", " two words", "é", "", "error", r"\n", r#"\""#, "\"", "\\", "\t", r#"x","error":{"message":"no"},"y":"z"#];

const CHOICES: [&str; 9] = [
    r#""text":"@""#,
    r#""text":"@","finish_reason":"length""#,
    r#""delta":{"content":"@"}"#,
    r#""delta":{"reasoning":"@"}"#,
    r#""delta":{"reasoning":"@","reasoning_content":"a"}"#,
    r#""delta":{"reasoning":"hm","content":"@"}"#,
    r#""delta":{"content":[{"text":"@"}]}"#,
    r#""delta":{"tool_calls":[{"function":{"arguments":"@"}}]}"#,
    r#""text":"@","delta":{"content":"@"}}],"usage":{"completion_tokens":7},"other":[{"a":1"#,
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_stream_reads_the_same_when_no_two_events_are_alike(
        backend in select(&["openai", "openai-chat"][..]),
        runs in prop::collection::vec((select(&CHOICES[..]), prop::collection::vec(select(&TEXTS[..]), 1..4)), 1..4),
    ) {
        let read = |id_step: usize| {
            let choices = runs.iter().flat_map(|(choice, texts)| texts.iter().map(|text| choice.replace('@', text)));
            let event = |(index, choice)| format!("data: {{\"id\":{},\"choices\":[{{{choice}}}]}}\n\n", index * id_step);
            let events: Vec<_> = choices.enumerate().map(event).chain(["data: [DONE]\n\n".into()]).collect();
            let reader = reader(&Codec::new(&target(backend)).unwrap(), &prompt(&["Hi"]), 200);
            replay(reader, events.iter().map(String::as_bytes)).map_err(|failure| failure.kind)
        };
        prop_assert_eq!(read(0), read(1));
    }
}
