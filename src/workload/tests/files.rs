//! ShareGPT and `file` datasets, in every supported file format.

use std::io::Write;

use itertools::Itertools;
use serde_json::json;

use super::*;

const PROMPTS: [&str; 3] = ["Plain words", "A café, a \"quote\"; {{ 1 + 1 }}", "Two\nlines"];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn chat(messages: &[(&str, &str)]) -> serde_json::Value {
    json!({ "conversations": messages.iter().map(|(from, value)| json!({ "from": from, "value": value })).collect_vec() })
}

#[test]
fn every_form_of_a_file_gives_the_same_prompts() {
    let rows = PROMPTS.map(|prompt| json!({ "id": 1, "Prompt": prompt }));
    let jsonl = rows.iter().join("\n");
    let quoted = PROMPTS.map(|prompt| format!("\"{}\"", prompt.replace('"', "\"\"")));
    let table =
        |delimiter| format!("id{delimiter}prompt\n{}", quoted.iter().map(|it| format!("7{delimiter}{it}\n")).join(""));
    let [a, b, c] = PROMPTS;
    let forms: Vec<(&str, Vec<u8>)> = vec![
        ("rows.jsonl", jsonl.clone().into()),
        ("misnamed.txt", jsonl.clone().into()),
        ("windows.jsonl", format!("\u{feff}\r\n{}\r\n\r\n", jsonl.replace('\n', "\r\n\r\n")).into()),
        ("pasted.jsonl", format!("```jsonl\n// Our prompts\n{}\n```", jsonl.replace("\"}", "\",}")).into()),
        ("table.txt", format!("Our prompts\n{}", table(",")).into()),
        ("array.json", serde_json::to_vec_pretty(&rows).unwrap()),
        ("strings.json", json!(PROMPTS).to_string().into()),
        ("wrapped.json", json!({ "version": 2, "data": rows }).to_string().into()),
        ("columns.json", json!({ "prompt": { "0": a, "1": b, "2": c } }).to_string().into()),
        ("split.json", json!({ "columns": ["prompt"], "data": [[a], [b], [c]] }).to_string().into()),
        ("rows.jsonl.gz", gzip(jsonl.as_bytes())),
        ("rows.csv", table(",").into()),
        ("pasted.csv", format!("```csv\n{}```\n", table(",")).into()),
        ("rows.tsv", table("\t").into()),
        ("excel.csv", format!("sep=;\nOur prompts;\n;\n{};\n", table(";")).replace('\n', "\r\n").into()),
        ("mac.csv", table(",").replace('\n', "\r").into()),
        ("unicode.txt", utf16(&format!("\u{feff}{}", table("\t")), u16::to_le_bytes)),
        ("big-endian.csv.gz", gzip(&utf16(&format!("\u{feff}{}", table(",")), u16::to_be_bytes))),
        ("one-column.csv", format!("prompt\n{a}\n{b}\n{}", quoted[2]).into()),
    ];
    let folder = Folder::new();
    for (name, bytes) in forms {
        assert_eq!(texts(Source::File(file(folder.file(name, bytes)))), PROMPTS, "{name}");
    }
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_gives_the_same_prompts_and_a_damaged_file_is_refused() {
    use parquet::data_type::ByteArrayType;
    use parquet::file::writer::SerializedFileWriter;

    let schema = parquet::schema::parser::parse_message_type("message row { required binary prompt (UTF8); }");
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.unwrap().into(), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&PROMPTS.map(Into::into), None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let (bytes, folder) = (writer.into_inner().unwrap(), Folder::new());
    assert_eq!(texts(Source::File(file(folder.file("rows.parquet", &bytes)))), PROMPTS);
    assert_refused(Source::File(file(folder.file("cut.parquet", &bytes[..bytes.len() - 9]))), "Parquet");
}

#[test]
fn punctuation_in_a_prompt_is_not_taken_for_structure() {
    let lines = ["[Draft] Fix this, text, please", "\"Hi,\" he said", "{name} is a placeholder"];
    let folder = Folder::new();
    assert_eq!(texts(Source::File(file(folder.file("lines.txt", lines.join("\n"))))), lines);
    let semicolons = format!("id;prompt\n1;{}\n", lines[0]);
    assert_eq!(texts(Source::File(file(folder.file("semicolons.csv", semicolons)))), [lines[0]]);
    let unquoted = format!("prompt\tid\n{}\t1\n", lines[1]);
    assert_eq!(texts(Source::File(file(folder.file("unquoted.tsv", unquoted)))), [lines[1]]);
    let padded = "id, prompt\n1, \"a, \"\"b\"\"\"\n2,\"\"\"c\"\"\"\n3,\"d\" \n";
    assert_eq!(texts(Source::File(file(folder.file("padded.csv", padded)))), ["a, \"b\"", "\"c\"", "d"]);
}

#[test]
fn nan_and_a_lone_surrogate_are_read() {
    let folder = Folder::new();
    let row = r#"{"prompt": "cut \ud83d, whole \ud83d\ude00, NaN \\ud83d", "max_tokens": NaN}"#;
    assert_eq!(texts(Source::File(file(folder.file("a.jsonl", row)))), ["cut \u{fffd}, whole 😀, NaN \\ud83d"]);
}

#[test]
fn a_malformed_file_is_refused_with_the_place_and_the_cause() {
    let folder = Folder::new();
    let cases: [(&str, &[u8], &str); 13] = [
        ("a.jsonl", b"{\"prompt\":\"a\"}\n{\"prompt\":\"b}\n{\"prompt\":\"c\"}", "line 2 is not valid JSON"),
        ("a.jsonl", b"{\"prompt\":\"a\"}\n\nhello\n", "row 2 (line 3) is not valid JSON"),
        ("a.json", b"[{\"prompt\":\"a\"},\n{\"prompt\":", "line 2 is not valid JSON: the file ends inside it"),
        ("a.json", b"[{\"prompt\":\"a\"},", "the `[` on line 1 is never closed"),
        ("a.csv", b"id,prompt\n1,\"open\n2,b\n", "a quote on line 2 opens a cell"),
        ("a.csv", b"id,prompt\n1,\"open\n2,\"b\"\n", "a quote on line 2 opens a cell"),
        ("a.csv", b"id,prompt\n1,a\n2,b, c\n", "row 2 (line 3) has 3 cells, and the header has 2"),
        ("a.csv", b"prompt,Prompt\na,b\n", "two columns named `Prompt`"),
        ("a.csv", b"prompt,max_tokens\na,lots\n", "row 1 (line 2): `max_tokens` is `lots`"),
        ("a.csv", b"title,body\na,b\n", "fields found: `title`, `body`\nfields expected: one of `prompt`"),
        ("a.csv", b"PK\x03\x04...", "an Excel workbook"),
        ("a.json", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.jsonl", b"", "has no rows"),
    ];
    for (name, bytes, cause) in cases {
        assert_refused(Source::File(file(folder.file(name, bytes))), cause);
    }
    assert_refused(Source::File(file(folder.file("cut.gz", &gzip(PROMPTS[1].as_bytes())[..20]))), "cut short");
    assert_refused(sharegpt(folder.0.path().join("absent.json")), "there is no such file");
    assert_refused(sharegpt(folder.0.path().into()), "it is a folder");
}

#[test]
fn sharegpt_takes_the_first_exchange_and_counts_what_it_drops() {
    let rows = [
        chat(&[("gpt", "left over"), ("Human", "first"), ("gpt", "one two three"), ("human", "more")]),
        chat(&[("human", "no reply")]),
        chat(&[("system", "be brief"), ("human", "a"), ("human", "b"), ("gpt", " "), ("bing", "yes")]),
        chat(&[]),
        chat(&[("human", "again"), ("gpt", "")]),
        json!({ "id": 3 }),
    ];
    let folder = Folder::new();
    let mut plan = plan(sharegpt(folder.file("chats.jsonl", rows.iter().join("\n"))));
    plan.datasets[0].salt = Some(false);
    let workload = load(&plan);
    let asked = |index| {
        let prompt = workload.conversation(draw(index)).first;
        (prompt.messages.iter().map(|it| format!("{:?}: {}", it.role, it.text)).join("|"), prompt.output_tokens)
    };
    assert_eq!([0, 1].map(asked), [("User: first".into(), 3), ("System: be brief|User: a\n\nb".into(), 1)]);
    let expected = [
        "1 row with no message from the user, at line 4",
        "1 row with no `conversations`, at line 6",
        "2 rows with no reply to take `output_tokens` from, the first at line 2",
    ];
    assert_eq!(drops(&workload), expected);
    assert_eq!(workload.warnings()[0].message, "dataset `data`: dropped 4 of 6 rows");
}

#[test]
fn limits_drop_rows_and_end_conversations() {
    let long = "word ".repeat(30);
    let rows = [
        chat(&[("human", "a"), ("gpt", "b c"), ("human", "d"), ("gpt", "e"), ("human", &long), ("gpt", "f")]),
        chat(&[("human", &long), ("gpt", "a")]),
        chat(&[("human", "a"), ("gpt", &long)]),
    ];
    let folder = Folder::new();
    let path = folder.file("chats.json", json!(rows).to_string());
    let limits = RowLimits { max_input_tokens: Some(20), max_total_tokens: Some(25), ..RowLimits::default() };
    let mut plan = plan(Source::Sharegpt { path: path.clone(), limits, output_tokens: None });
    plan.datasets[0].turns = Some(fixed(5));
    let workload = load(&plan);
    assert_eq!(
        drops(&workload),
        ["1 row over `max_input_tokens`, at row 2 (line 1)", "1 row over `max_total_tokens`, at row 3 (line 1)"]
    );
    assert_eq!(workload.lengths(draw(0)), [Lengths { input: 7, output: 2 }, Lengths { input: 1, output: 1 }]);
    assert_eq!(workload.conversation(draw(0)).later[0].message.text, "d");

    let output_tokens = Some(Length::Uniform { low: 1.0, high: 100.0 });
    let workload = load(&super::plan(Source::Sharegpt { path: path.clone(), limits, output_tokens }));
    assert_eq!((0..50).map(|index| workload.lengths(draw(index))[0].output).max(), Some(18));
    assert_refused(
        Source::Sharegpt { path, limits, output_tokens: Some(fixed(99)) },
        "has no usable rows\n2 rows over",
    );
}

#[test]
fn rows_are_shuffled_by_the_seed_continue_across_stages_and_are_reused_under_a_new_salt() {
    let folder = Folder::new();
    // More than the spool holds in memory.
    let rows = (0..600).map(|row| format!("the row with the number {row}")).collect_vec();
    let mut plan = unsalted(Source::File(file(folder.file("rows.txt", rows.join("\n")))));
    plan.datasets[0].shuffle = true;
    let order = |plan: &Scenario| {
        let workload = load(plan);
        (0..600).map(|index| text(&workload, draw(index))).collect_vec()
    };
    let first = order(&plan);
    assert_ne!(first, rows);
    assert_eq!(first.iter().sorted().collect_vec(), rows.iter().sorted().collect_vec());
    assert_eq!(text(&load(&plan), Draw { stage: 1, earlier: 599, ..draw(2) }), first[1]);
    assert!(load(&plan).reuse_warning(0, 601).unwrap().contains("remove `salt = false`"));
    assert_eq!(load(&plan).reuse_warning(0, 600), None);

    plan.datasets[0].salt = None;
    let workload = load(&plan);
    assert_eq!(workload.reuse_warning(0, 601), None);
    let (once, again) = (text(&workload, draw(0)), text(&workload, draw(600)));
    assert_eq!([&once, &again].map(|text| text.split_once('\n').unwrap().1), [&first[0]; 2]);
    assert_eq!(shared_words(&once, &again), 0);
    assert_eq!(workload.lengths(draw(0))[0].input, estimate_tokens(&once));
    plan.seed = 1;
    plan.datasets[0].salt = Some(false);
    assert_ne!(order(&plan), first);
}

#[test]
fn rows_share_their_preamble_within_one_pass_and_nothing_across_passes() {
    let folder = Folder::new();
    let rows = ["a", "b"].map(|end| chat(&[("human", &format!("Be brief. {end}")), ("gpt", "Yes")]));
    let path = folder.file("chats.json", json!(rows).to_string());
    for source in [sharegpt(path.clone()), Source::File(file(path))] {
        let workload = load(&plan(source));
        let shared = |a, b| shared_words(&text(&workload, a), &text(&workload, b));
        assert_eq!([shared(draw(0), draw(1)), shared(draw(2), draw(3))], [5 + 2; 2]);
        assert_eq!([shared(draw(0), draw(2)), shared(draw(0), Draw { salt: Key::new(2), ..draw(0) })], [0, 0]);
    }
}

#[test]
fn two_parts_of_a_mix_that_read_one_file_do_not_repeat_each_other() {
    let folder = Folder::new();
    let source = Source::File(file(folder.file("rows.txt", "one\ntwo")));
    let mut plan = plan(Source::Mix { parts: vec![(1, 1.0), (2, 1.0)] });
    plan.datasets.extend([dataset("a", source.clone()), dataset("b", source)]);
    let workload = load(&plan);
    assert!((0..64).map(|index| text(&workload, draw(index))).all_unique());
}

#[test]
fn each_text_of_an_embedding_batch_is_salted() {
    let folder = Folder::new();
    let row = chat(&[("system", "one"), ("human", "two")]);
    let mut plan = plan(Source::File(file(folder.file("rows.jsonl", row.to_string()))));
    plan.targets[0] = Target::new("default", "openai-embeddings");
    let workload = load(&plan);
    let prompts = [0, 1].map(|index| workload.conversation(draw(index)).first);
    assert!(prompts.iter().flat_map(|prompt| &prompt.messages).map(|message| &message.text).all_unique());
    assert_eq!(prompts[0].input_tokens, prompts[0].messages.iter().map(|it| estimate_tokens(&it.text)).sum::<u32>());
}

#[test]
fn the_digest_follows_the_rows_and_not_how_they_are_saved() {
    let folder = Folder::new();
    let digest = |name, bytes: &[u8]| load(&plan(Source::File(file(folder.file(name, bytes))))).content_digest(0);
    let table = "id,prompt\n1,\"two\nlines\"\n2,b\n";
    let original = digest("a.csv", table.as_bytes());
    assert_eq!(original, Some(11_327_450_801_018_083_055), "saved runs hold digests");
    assert_eq!(digest("b.csv", table.replace('\n', "\r\n").as_bytes()), original);
    assert_eq!(digest("c.csv.gz", &gzip(table.as_bytes())), original);
    for changed in [table.replace('b', "c"), format!("{table}3,c\n"), "id,prompt\n2,b\n1,\"two\nlines\"".into()] {
        assert_ne!(digest("a.csv", changed.as_bytes()), original, "{changed}");
    }
    let poem = |text| load(&plan(sonnet(folder.file("poem.txt", text), fixed(20), 0))).content_digest(0).unwrap();
    assert_eq!([poem("a\nb") == poem("a\r\nb\r\n"), poem("a\nb") == poem("a\nc")], [true, false]);
    assert_eq!(load(&plan(Source::Synthetic(synthetic(fixed(1))))).content_digest(0), None);
}

#[test]
fn the_usual_fields_are_found() {
    let said = |role: &str, content: &str| json!({ "role": role, "content": content });
    let history =
        [said("system", "s"), said("user", "a"), said("assistant", "b"), said("user", "c"), said("assistant", "d e")];
    let rows = [
        json!({ "messages": history, "tools": [{ "type": "function" }] }),
        json!({ "turns": ["a", "b"] }),
        json!({ "instruction": "Sum up", "input": "this", "system": "s" }),
        json!({ "body": { "messages": [{ "role": "user", "content": [{ "type": "text", "text": "a" }] }], "max_tokens": "7" } }),
    ];
    let folder = Folder::new();
    let mut plan = unsalted(Source::File(file(folder.file("rows.jsonl", rows.iter().join("\n")))));
    let asked = |plan: &Scenario, index| {
        let Conversation { first, later, .. } = load(plan).conversation(draw(index));
        let (now, later) =
            (first.messages.iter().map(|it| &it.text).join("|"), later.iter().map(|it| &it.message.text).join("|"));
        format!("{now} > {later} > {}", first.output_tokens)
    };
    let expected = ["s|a|b|c >  > 2", "a >  > 128", "s|Sum up\n\nthis >  > 128", "a >  > 7"];
    assert_eq!([0, 1, 2, 3].map(|index| asked(&plan, index)), expected);
    assert_eq!(load(&plan).conversation(draw(0)).first.tools.as_deref(), Some(&rows[0]["tools"]));
    plan.datasets[0].turns = Some(fixed(9));
    assert_eq!([0, 1].map(|index| asked(&plan, index)), ["s|a > c > 1", "a > b > 128"]);
}

#[test]
fn a_prompt_field_may_be_a_path() {
    let folder = Folder::new();
    let nested = folder.file("log.jsonl", r#"{"request": {"inputs": ["a", "b"]}, "prompt": "not this"}"#);
    let source = FileSource { prompt_field: Some("request.inputs.1".into()), ..file(nested) };
    assert_eq!(texts(Source::File(source)), ["b"]);
}

#[test]
fn text_that_is_not_utf8_is_refused_with_its_line() {
    let folder = Folder::new();
    let refused = |name, bytes: &[u8], line: &str| {
        let cause = format!("it is not UTF-8 text at line {line}; save it as UTF-8");
        assert_refused(Source::File(file(folder.file(name, bytes))), &cause);
    };
    refused("cyrillic.csv", b"prompt\r\nok\r\n\xc3\xe4\xe5 \xec\xee\xe9\r\n", "3");
    refused("latin.jsonl", b"{\"prompt\": \"caf\xe9\"}", "1");
    refused("unmarked.txt", &utf16("a\nb", u16::to_le_bytes), "1, which holds a NUL byte");
    refused("late.txt", &[&b"line\n".repeat(100_000)[..], b"\xe9"].concat(), "100001");
}

#[test]
fn rows_that_cross_a_chunk_boundary_are_read_whole() {
    const CHUNK: usize = 256 << 10;
    let folder = Folder::new();
    let forms = [
        ("a.jsonl", "{\"prompt\": \"", "\"}\r\n{\"n\": NaN, \"prompt\": \"é\\ud83d\\ude00\\nb\",}\r\n"),
        ("a.csv", "n,prompt\r\n1,", "\r\n\u{feff}n,prompt\r\n2,\"é😀\r\nb\"\r\n"),
    ];
    for (name, opening, rest) in forms {
        for bytes_before_boundary in 0..rest.len() {
            let filler = "a".repeat(CHUNK - opening.len() - bytes_before_boundary);
            let read = texts(Source::File(file(folder.file(name, [opening, &filler, rest].concat()))));
            assert!(read == [&filler, "é😀\nb"], "{name}, {bytes_before_boundary}: {:?}", &read[1..]);
        }
    }
}

#[test]
fn a_large_file_reports_progress_and_is_read_once() {
    let folder = Folder::new();
    let row = json!({ "prompt": "a", "unused": "x".repeat(1 << 20) }).to_string();
    let path = folder.file("large.jsonl", row.repeat(5));
    let (mut loader, mut reports, mut plan) =
        (Loader::default(), Reports::default(), unsalted(Source::File(file(path.clone()))));
    plan.datasets[0].shuffle = true;
    let backend = crate::backend::traits(&plan.targets[0]);
    assert!(loader.load(&plan, &plan.targets[0], backend, &mut reports).is_ok());
    let size = 5 * row.len() as u64;
    assert!(reports.0.len() > 5 && reports.0.is_sorted() && reports.0.last() == Some(&(size, size)));
    std::fs::remove_file(path).unwrap();
    plan.seed = 1;
    assert_eq!(text(&loader.load(&plan, &plan.targets[0], backend, &mut reports).unwrap(), draw(4)), "a");
}
