//! Lengths under a tokenizer.

use itertools::Itertools;
use serde_json::json;

use super::*;
use crate::workload::tokenizer::COMMON_WORDS;

/// It adds a token to each prompt, knows `whole` as words, and spells all else out a letter a token.
fn tokenizer(folder: &Folder, whole: &[String]) -> String {
    let letters = ('!'..='~').flat_map(|letter| [letter.to_string(), format!("##{letter}")]);
    let tokens = ["<s>".to_owned(), "[UNK]".to_owned()].into_iter().chain(letters).chain(whole.iter().cloned());
    let vocab: serde_json::Map<_, _> = tokens.unique().zip(0..).map(|(token, id)| (token, id.into())).collect();
    let sequence = json!({ "Sequence": { "id": "A", "type_id": 0 } });
    let file = json!({
        "truncation": { "max_length": 8, "strategy": "LongestFirst", "stride": 0 },
        "pre_tokenizer": { "type": "Whitespace" },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{ "SpecialToken": { "id": "<s>", "type_id": 0 } }, sequence],
            "pair": [sequence, { "Sequence": { "id": "B", "type_id": 1 } }],
            "special_tokens": { "<s>": { "id": "<s>", "ids": [0], "tokens": ["<s>"] } },
        },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocab,
        },
    });
    folder.file("tokenizer.json", file.to_string()).display().to_string()
}

fn some_english() -> Vec<String> {
    COMMON_WORDS.split_whitespace().step_by(4).map(String::from).collect()
}

fn with_tokenizer(source: Source, tokenizer: &str) -> Scenario {
    let mut plan = plan(source);
    plan.targets[0].tokenizer = Some(tokenizer.to_owned());
    plan
}

/// As a server counts it.
fn counted(workload: &Workload, index: u64) -> u32 {
    workload.tokenizer().unwrap().count(&text(workload, draw(index))) + 1
}

#[test]
fn generated_prompts_have_exactly_the_length_asked() {
    let folder = Folder::new();
    let length = Length::Uniform { low: 2.0, high: 150.0 };
    let poem = folder.file("poem.txt", "The tide comes in,\nthe tide goes out;\nNobody counts the waves.\n");
    let log = folder.file("t.jsonl", r#"{"timestamp": 0, "input_length": 40, "output_length": 4, "hash_ids": [1, 2]}"#);
    let foreign = ('a'..='z').cartesian_product('a'..='d').map(|(a, b)| format!("q{a}{b}")).collect_vec();
    for vocabulary in [some_english(), foreign] {
        let tokenizer = tokenizer(&folder, &vocabulary);
        let made = Source::Synthetic(Synthetic { prefix_tokens: 20, ..synthetic(length) });
        for source in [made, sonnet(poem.clone(), length, 40), trace(log.clone(), 16)] {
            let (exact, estimated) = (load(&with_tokenizer(source.clone(), &tokenizer)), load(&plan(source)));
            assert_eq!(exact.warnings(), []);
            for index in 0..30 {
                let asked = estimated.lengths(draw(index))[0].input;
                assert_eq!([counted(&exact, index), exact.conversation(draw(index)).first.input_tokens], [asked; 2]);
            }
        }
    }
}

#[test]
fn a_tokenizer_with_no_one_token_words_gives_a_warning() {
    let folder = Folder::new();
    let workload = load(&with_tokenizer(Source::Synthetic(synthetic(fixed(9))), &tokenizer(&folder, &[])));
    assert!(workload.warnings()[0].message.ends_with("will not have the length asked"));
}

#[test]
fn rows_are_tokenized_only_when_drawn_and_their_order_does_not_depend_on_it() {
    let folder = Folder::new();
    let rows = folder.file("rows.txt", (0..400).map(|row| format!("{row} {}", "z".repeat(row % 20))).join("\n"));
    let limits = RowLimits { max_input_tokens: Some(20), ..RowLimits::default() };
    let source = Source::File(FileSource { limits, ..file(rows) });
    let mut plan = with_tokenizer(source, &tokenizer(&folder, &some_english()));
    (plan.datasets[0].shuffle, plan.datasets[0].salt) = (true, Some(true));
    let (forwards, backwards) = (load(&plan), load(&plan));
    assert!(forwards.row_counts(0).unwrap().unmeasured > 200);
    let reversed = (0..400).rev().map(|index| backwards.conversation(draw(index))).collect_vec();
    for (index, expected) in (0..400).zip(reversed.iter().rev()) {
        assert_eq!(&forwards.conversation(draw(index)), expected);
        assert_eq!(counted(&forwards, index), expected.first.input_tokens);
        assert!(expected.first.input_tokens <= 20);
    }
    // Six tokens go to the salt and the special token; these are the rows of one, two and three digits that fit.
    let counts = forwards.row_counts(0).unwrap();
    assert_eq!((counts.usable, counts.unmeasured, counts.rows()), (10 + 55 + 180, 0, 400));
}

#[test]
fn a_tokenizer_is_a_file_or_a_folder_and_anything_else_is_refused() {
    let folder = Folder::new();
    let loaded = |name: &str| try_load(&with_tokenizer(Source::Synthetic(synthetic(fixed(9))), name));
    let here = folder.0.path().display().to_string();
    assert!(loaded(&here).err().unwrap().contains("the folder has no `tokenizer.json`"));
    assert!(loaded(&format!("{here}/absent")).err().unwrap().contains("no such file or folder"));
    assert!(loaded(folder.file("a.json", "{}").to_str().unwrap()).err().unwrap().contains("is not a `tokenizer.json`"));
    tokenizer(&folder, &some_english());
    assert_eq!(counted(&loaded(&here).unwrap(), 0), 9);
}
