//! Rows as public datasets have them: recorded replies, tool calls, images and settings.

use itertools::Itertools;
use serde_json::{Value, json};

use super::*;

const PNG: &[u8] = b"\x89PNG1";

fn plan_for(backend: &str, folder: &Folder, rows: &[Value]) -> Scenario {
    let mut plan = unsalted(Source::File(file(folder.file("rows.jsonl", rows.iter().join("\n")))));
    plan.targets[0] = Target::new("default", backend);
    plan
}

fn prompt_of(row: Value) -> Prompt {
    load(&plan_for("openai-chat", &Folder::new(), &[row])).conversation(draw(0)).first
}

fn unsent(workload: &Workload) -> Vec<String> {
    workload.row_counts(0).unwrap().incomplete.into_iter().map(|group| group.reason).collect()
}

#[test]
fn a_recorded_reply_sets_the_length_unless_the_row_has_a_count() {
    let rows = [
        json!({ "instruction": "Count.", "input": "", "output": "one two three" }),
        json!({ "question": "Count.", "answer": "one two" }),
        json!({ "conversations": [{ "from": "human", "value": "a" }], "chosen": { "from": "gpt", "value": "one" } }),
        json!({ "prompt": "Count.", "response": "one two", "max_tokens": 9 }),
    ];
    assert_eq!(rows.map(|row| prompt_of(row).output_tokens), [3, 2, 1, 9]);
}

#[test]
fn every_form_of_a_tool_call_gives_the_same_prompt() {
    let (id, arguments, schema) = ("call00001", json!({ "zone": "UTC" }), json!({ "type": "object" }));
    let (text, user) = (arguments.to_string(), json!({ "role": "user", "content": "Time?" }));
    let chat_tools = json!([{ "type": "function", "function": { "name": "clock", "parameters": schema } }]);
    let rows = [
        json!({ "tools": chat_tools, "tool_choice": "required", "messages": [
            user,
            { "role": "assistant", "content": null, "tool_calls": [{ "id": id, "function": { "name": "clock", "arguments": text } }] },
            { "role": "tool", "tool_call_id": id, "content": "noon" },
        ] }),
        json!({ "tools": json!([{ "name": "clock", "parameters": schema }]).to_string(), "tool_choice": "required", "conversations": [
            { "from": "human", "value": "Time?" },
            { "from": "function_call", "value": json!({ "name": "clock", "arguments": arguments }).to_string() },
            { "from": "observation", "value": "noon" },
        ] }),
        json!({ "tools": [{ "name": "clock", "input_schema": schema }], "tool_choice": { "type": "any" }, "messages": [
            { "role": "user", "content": [{ "type": "text", "value": "Time?" }] },
            { "role": "assistant", "content": [{ "type": "tool_use", "id": id, "name": "clock", "input": arguments }] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": "noon" }] },
        ] }),
        json!({ "tools": [{ "type": "function", "name": "clock", "parameters": schema }], "tool_choice": "required", "input": [
            user,
            { "type": "function_call", "id": "item", "call_id": id, "name": "clock", "arguments": text },
            { "type": "function_call_output", "call_id": id, "output": "noon" },
        ] }),
    ];
    let call = ToolCall { id: id.into(), name: "clock".into(), arguments: text.clone() };
    let messages = [
        Message::new(Role::User, "Time?"),
        Message { tool_calls: vec![call], ..Message::new(Role::Assistant, "") },
        Message { call_id: Some(id.into()), ..Message::new(Role::Tool, "noon") },
    ];
    for row in rows {
        let prompt = prompt_of(row.clone());
        assert_eq!((&prompt.messages[..], prompt.tools.as_deref()), (&messages[..], Some(&chat_tools)), "{row}");
        assert_eq!(Value::from(prompt.settings), json!({ "tool_choice": "required" }), "{row}");
    }
}

#[test]
fn a_call_or_a_result_that_a_server_would_refuse_drops_its_row() {
    let after_user =
        |from, value| json!({ "conversations": [{ "from": "human", "value": "a" }, { "from": from, "value": value }] });
    let rows = [json!({ "prompt": "a" }), after_user("observation", "noon"), after_user("function_call", "clock()")];
    let expected = [
        "1 row with a tool's result that answers no call, at line 2",
        "1 row with a tool call that is not a name and a JSON object of arguments, at line 3",
    ];
    assert_eq!(drops(&load(&plan_for("openai-chat", &Folder::new(), &rows))), expected);
}

#[test]
fn tools_count_as_input_where_they_are_sent_and_are_reported_where_they_are_not() {
    let tools = json!([{ "name": "f", "description": "word ".repeat(500) }]);
    let (rows, folder) =
        ([json!({ "prompt": "a", "tools": tools, "tool_choice": "auto", "top_k": "5" })], Folder::new());
    let [chat, text] = ["openai-chat", "openai"].map(|backend| load(&plan_for(backend, &folder, &rows)));
    assert!(chat.lengths(draw(0))[0].input > 500 && chat.warnings().is_empty());
    assert_eq!(text.lengths(draw(0))[0].input, 1);
    assert_eq!(Value::from(text.conversation(draw(0)).first.settings), json!({ "top_k": 5 }));
    let no_field = |name| format!("with `{name}`, which the `openai` backend has no field for");
    assert_eq!(unsent(&text), ["tools", "tool_choice"].map(no_field));
    assert_eq!(text.warnings()[0].message, "dataset `data`: a part of some rows is not sent");
}

#[test]
fn a_batch_for_the_responses_api_keeps_its_instructions_and_cap_and_names_the_rest() {
    let body = json!({ "instructions": "Be brief.", "input": "Where?", "max_output_tokens": 7, "text": { "verbosity": "low" } });
    let workload = load(&plan_for("openai-chat", &Folder::new(), &[json!({ "custom_id": "1", "body": body })]));
    let prompt = workload.conversation(draw(0)).first;
    assert_eq!(prompt.messages, [Message::new(Role::System, "Be brief."), Message::new(Role::User, "Where?")]);
    assert_eq!(prompt.output_tokens, 7);
    assert_eq!(unsent(&workload), ["with `text`, which only a `recorded` dataset sends"]);
}

#[test]
fn an_image_keeps_its_place_in_the_text_and_its_content_is_in_the_digest() {
    let folder = Folder::new();
    folder.file("a.png", PNG);
    let part = |image: Value| json!({ "messages": [{ "role": "user", "content": [image, { "type": "text", "text": "Who?" }] }] });
    let rows = [
        json!({ "prompt": "<image>Who?", "images": ["a.png"] }),
        json!({ "prompt": "<image>Who?", "image": { "bytes": "iVBORzE=", "path": "gone.png" } }),
        part(json!({ "type": "image_url", "image_url": { "url": "data:image/png;base64,iVBORzE=" } })),
        part(json!({ "type": "image", "source": { "type": "base64", "data": "iVBORzE=" } })),
    ];
    let mut plan = plan_for("openai-chat", &folder, &rows);
    plan.datasets[0].salt = None;
    let workload = load(&plan);
    for index in 0..4 {
        let message = workload.conversation(draw(index)).first.messages.remove(0);
        let [Part::Text(_salt), Part::Image(image), Part::Text("Who?")] = message.parts()[..] else {
            panic!("{message:?}")
        };
        assert_eq!(image.to_string(), "data:image/png;base64,iVBORzE=");
    }
    folder.file("a.png", b"\x89PNG2");
    assert_ne!(load(&plan).content_digest(0), workload.content_digest(0));
    let refused = try_load(&plan_for("openai", &folder, &rows)).err().unwrap();
    assert!(refused.contains("4 rows with images, which the backend has no place for"), "{refused}");
}

#[test]
fn an_image_is_read_only_from_within_the_datasets_folder() {
    let (folder, outside) = (Folder::new(), Folder::new());
    let elsewhere = outside.file("b.png", PNG);
    std::os::unix::fs::symlink(&elsewhere, folder.0.path().join("link.png")).unwrap();
    folder.file("text.png", "not an image");
    let sibling = format!("../{}/b.png", outside.0.path().file_name().unwrap().display());
    let cases = [
        (elsewhere.to_str().unwrap(), "is outside the dataset's folder"),
        (&sibling, "is outside the dataset's folder"),
        ("link.png", "the image `link.png` is outside"),
        ("absent.png", "line 1: the image `absent.png` cannot be read"),
        ("text.png", "is not PNG, JPEG, GIF or WebP"),
    ];
    for (name, cause) in cases {
        let plan = plan_for("openai-chat", &folder, &[json!({ "prompt": "a", "images": [name] })]);
        assert_refused(plan.datasets[0].source.clone(), cause);
    }
}
