//! No output holds a secret or a prompt.

use itertools::Itertools;
use serde_json::json;
use walkdir::WalkDir;

use crate::mock::{Mock, free_port};
use crate::support::{Finished, Project};

const SECRET_MARK: &str = "sekret";
const PROMPT_MARK: &str = "promptmark";
const PLACES: [&str; 14] = [
    "API_KEY",
    "HEADER",
    "COOKIE",
    "BODY",
    "BODY_FIELD",
    "URL_USER",
    "URL_PASSWORD",
    "URL_QUERY",
    "BARE_QUERY",
    "PATH_QUERY",
    "METRICS_QUERY",
    "PROXY_PASSWORD",
    "LAUNCH_FLAG",
    "LAUNCH_VARIABLE",
];
/// Only the launched server knows the last two.
const SENT_PLACES: usize = PLACES.len() - 2;
const PROMPTS: [&str; 3] = [
    "promptmark: the system says \"be brief\" / é",
    "promptmark: a customer's ticket, 50% done\nи ещё",
    "promptmark: a tool that looks up orders",
];

/// No two share eight characters, so hiding one does not hide another by accident.
fn secret(place: &str) -> String {
    let letter = char::from(b'a' + PLACES.iter().position(|known| *known == place).unwrap() as u8);
    format!("{letter}{letter}{SECRET_MARK}{letter}/{letter}+9{letter}z")
}

fn url_encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// Raw, escaped, URL-encoded and partly masked.
fn echoes(text: &str) -> String {
    let escape = |character: char| match character.is_ascii_alphanumeric() {
        true => character.to_string(),
        false => format!("\\u{:04x}", u32::from(character)),
    };
    let masked: String = text.chars().take(text.chars().count() * 2 / 3).collect();
    format!("[{text}] [{}] [{}] [{masked}....]", text.chars().map(escape).join(""), url_encoded(text))
}

/// Its errors echo one secret or prompt each, in turn, and its metrics and its model's name hold secrets too.
fn echoing_server() -> Mock {
    let texts = PLACES[..SENT_PLACES].iter().map(|place| secret(place)).chain(PROMPTS.map(String::from)).collect_vec();
    Mock::routed(None, move |request, wire| {
        if request.head.starts_with("post") {
            let Some(text) = texts.get(request.number % (texts.len() + 1)) else { return wire.reply(3) };
            let error = json!({ "error": { "message": format!("refused: {}", echoes(text)) } }).to_string();
            return match request.number % 2 {
                0 => wire.whole(401, &error),
                _ => wire.whole(200, &format!("data: {error}\n\n")),
            };
        }
        if request.head.lines().next().unwrap().contains("/metrics") {
            let series = texts[..SENT_PLACES].iter().map(|text| format!("n_total{{key=\"{}\"}} 1\n", echoes(text)));
            return wire.whole(200, &series.collect::<String>());
        }
        wire.whole(200, &json!({ "data": [{ "id": format!("model-of-{}", texts[0]) }] }).to_string())
    })
}

/// It is all on one line, so that quoting the failed assertion quotes the target too.
fn scenario(server: &Mock) -> String {
    let in_url = |place| url_encoded(&secret(place));
    let host = server.url.trim_start_matches("http://");
    let target = [
        format!(
            "url = \"http://{}:{}@{host}/v1?key={}&{}\"",
            in_url("URL_USER"),
            in_url("URL_PASSWORD"),
            in_url("URL_QUERY"),
            in_url("BARE_QUERY")
        ),
        format!("path = \"chat/completions?code={}\"", in_url("PATH_QUERY")),
        format!("metrics_url = \"http://{host}/metrics?{}\"", in_url("METRICS_QUERY")),
        format!("proxy = \"http://ann:{}@{host}\"", in_url("PROXY_PASSWORD")),
        format!("api_key = \"{}\"", secret("API_KEY")),
        format!("headers = {{ \"x-team\": \"{}\", \"cookie\": \"a=1; id={}\" }}", secret("HEADER"), secret("COOKIE")),
        format!("body = {{ \"user\": \"id \" + env(\"BODY\"), \"api_key\": \"{}\" }}", secret("BODY_FIELD")),
    ];
    let requests = 2 * (SENT_PLACES + PROMPTS.len() + 1);
    format!(
        "scenario \"a\" {{ target {{ {} }}; dataset file {{ path = \"rows.jsonl\"; output_tokens = 3 }}; \
         stage s {{ rate = inf; requests = {requests} }}; assert errors == 0; assert server(\"n_total\").max < 0.5 }}",
        target.join("; ")
    )
}

/// Runs `arguments` as a CI job would, and keeps what it printed as one more file to search.
fn run(project: &Project, arguments: &str) -> Finished {
    let mut command = project.command(arguments);
    command
        .env("BODY", secret("BODY"))
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", project.path("summary.md"));
    let finished = Finished::from(command.output().unwrap());
    let name: String = arguments.chars().filter(char::is_ascii_alphanumeric).take(60).collect();
    project.write(&format!("terminal/{name}"), format!("{}{}", finished.stdout, finished.stderr));
    finished
}

#[test]
fn no_command_prints_or_saves_a_secret_or_a_prompt() {
    let server = echoing_server();
    let tools = json!([{ "type": "function", "function": { "name": "f", "description": PROMPTS[2] } }]);
    let row = json!({ "system": PROMPTS[0], "prompt": PROMPTS[1], "tools": tools });
    let project = Project::new()
        .file("a.bench", scenario(&server))
        .file("rows.jsonl", row.to_string())
        .file("b.bench", "scenario \"b\" { dataset synthetic {}; stage s { rate = inf; requests = 1 } }")
        .file(
            "serve.sh",
            format!(
                "echo \"unknown arguments: $*\"\ncat <<'END'\n{}\n{}\nEND\nexit 2\n",
                echoes(&secret("LAUNCH_FLAG")),
                echoes(&secret("LAUNCH_VARIABLE"))
            ),
        );

    run(&project, "a.bench --out run").exits(1).says("refused: [***");
    run(&project, "a.bench --out again --format json --baseline run").exits(1);
    for shard in [1, 2] {
        run(&project, &format!("a.bench --salt 7 --shard {shard}/2 --out shard{shard}"));
    }
    run(&project, "merge shard1 shard2 --out merged").exits(1);
    run(&project, "judge a.bench --results run --out judged").exits(1);
    for arguments in ["check a.bench", "plan a.bench", "plan a.bench --json", "compare run again"] {
        run(&project, arguments).exits(0);
    }
    run(&project, "history add kept run again").exits(0);
    for format in ["text", "html", "json"] {
        run(&project, &format!("history show kept --format {format}")).exits(0);
    }
    for format in ["text", "html", "markdown", "junit", "csv", "vllm", "latency-profile"] {
        run(&project, &format!("report run --format {format}")).exits(0);
    }
    let launch = format!("HF_TOKEN={} sh serve.sh --api-key {}", secret("LAUNCH_VARIABLE"), secret("LAUNCH_FLAG"));
    let url = format!("http://127.0.0.1:{}", free_port());
    let arguments = format!("b.bench --out launched --url {url} --launch '{launch}'");
    run(&project, &arguments).exits(3).says("unknown arguments: --api-key ***");

    let files = WalkDir::new(project.path("")).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file());
    let is_input = |name: &str| ["a.bench", "rows.jsonl", "serve.sh"].contains(&name);
    let outputs = files.filter(|file| !is_input(file.file_name().to_str().unwrap())).collect_vec();
    assert!(outputs.len() > 40, "{outputs:?}");
    for file in outputs {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).to_lowercase();
        let leak = text.lines().find(|line| line.contains(SECRET_MARK) || line.contains(PROMPT_MARK));
        assert_eq!(leak, None, "{}", file.path().display());
    }

    // Showing the prompt is the purpose of this flag.
    let preview = run(&project, "plan a.bench --first-request").exits(0).says(PROMPT_MARK);
    assert!(!preview.stdout.contains(SECRET_MARK), "{}", preview.stdout);

    let post = &server.posts()[0];
    assert_eq!([&post.body["user"], &post.body["api_key"]], [&format!("id {}", secret("BODY")), &secret("BODY_FIELD")]);
    let in_headers = ["HEADER", "COOKIE"].map(secret);
    let in_query = ["URL_QUERY", "BARE_QUERY", "PATH_QUERY"].map(|place| url_encoded(&secret(place)).to_lowercase());
    assert!(in_headers.iter().chain(&in_query).all(|sent| post.head.contains(sent)), "{}", post.head);
}

#[test]
fn a_private_key_in_place_of_a_path_is_not_printed() {
    let pem = "-----BEGIN PRIVATE KEY-----\nsekret\n-----END PRIVATE KEY-----";
    for (written, variable) in [("\"${BODY}\"", pem), ("\"${BODY}\"", "MIGHsekret"), (&format!("'''{pem}'''"), "")] {
        let config =
            format!("default_target = \"a\"\n[target.a]\nurl = \"http://127.0.0.1:1\"\nclient_cert = {written}\n");
        let project = Project::new()
            .file("benchrun.toml", config)
            .file("a.bench", "scenario \"a\" { dataset synthetic {}; stage s { rate = inf; requests = 1 } }");
        let output = project.command("a.bench --out out").env("BODY", variable).output().unwrap();
        let refused = Finished::from(output).exits(2).says("client_cert");
        assert!(!format!("{refused:?}").contains(SECRET_MARK) && !project.path("out").exists(), "{refused:?}");
    }
}
