//! `benchrun init --url`, and what the plain library does to a small server.

use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use walkdir::WalkDir;

use crate::mock::{Mock, Received, free_port, pause};
use crate::support::{Finished, Project};

fn init(project: &Project, url: &str, flags: &str) -> Finished {
    let mut command = project.command(&format!("init x --url '{url}' --seconds 8 {flags}"));
    command.env("TEST_KEY", "sekret-in-a-variable").output().unwrap().into()
}

fn asked_tokens(request: &Received) -> u32 {
    let cap = ["max_tokens", "max_completion_tokens"].iter().find_map(|field| request.body[field].as_u64());
    cap.unwrap() as u32
}

/// It serves one request at a time, each in as many milliseconds as the number says.
fn one_at_a_time(ms: Arc<AtomicU64>) -> Mock {
    let slot = Mutex::new(());
    Mock::new(move |request, wire| {
        let _turn = slot.lock().unwrap();
        pause(ms.load(SeqCst));
        wire.reply(asked_tokens(request))
    })
}

fn written(project: &Project) -> String {
    let files = WalkDir::new(project.path("x")).into_iter().flatten().filter(|it| it.file_type().is_file());
    files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect()
}

#[test]
fn a_fitted_library_passes_on_its_server_and_fails_on_a_slower_one() {
    let ms = Arc::new(AtomicU64::new(300));
    let (project, server) = (Project::new(), one_at_a_time(ms.clone()));
    init(&project, &server.url, "").exits(0).says("at most 3,000 requests");
    let params = project.read("x/lib/measured.bench");
    assert!(params.contains("# measured: latency.median") && !params.contains("busy_users"), "{params}");
    project.run("fmt --check x").exits(0);
    project.run("check x --tag nightly").exits(0);
    // This server sends a whole reply at once, so its time per token says nothing.
    let run = "x --set alone_tpot=1s";
    project.run(run).exits(0);
    ms.store(1500, SeqCst);
    project.run(&format!("{run} --fail-fast")).exits(1).says("alone_latency");
}

#[test]
fn the_bound_on_requests_holds_and_no_key_is_written() {
    let (project, server) = (Project::new(), Mock::new(|request, wire| wire.reply(asked_tokens(request))));
    let url = format!("{}?token=sekret-in-the-url", server.url);
    let finished = init(&project, &url, "--max-requests 40 --api-key-env TEST_KEY --model 'a\"${b}'");
    let finished = finished.exits(0).says("at most 40 requests").says("`LLM_URL`");
    let posts = server.posts();
    assert!(posts.len() <= 40 && posts[0].head.contains("bearer sekret-in-a-variable"), "{}", posts.len());
    assert!(!format!("{}{finished:?}", written(&project)).contains("sekret"));
    assert!(written(&project).contains("${TEST_KEY}"));
    assert_eq!(project.run("plan x --json").exits(0).json()["scenarios"][0]["targets"][0]["models"]["a\"${b}"], 1.0);

    let mistaken = init(&Project::new(), &server.url, "--api-key-env sekret-itself").exits(2);
    assert!(!format!("{mistaken:?}").contains("sekret"));
}

#[test]
fn the_load_backs_off_at_the_first_errors() {
    let slot = Mutex::new(());
    let server = Mock::new(move |request, wire| {
        let turn = slot.try_lock();
        pause(100);
        let is_served = turn.map(drop).is_ok();
        if is_served { wire.reply(asked_tokens(request)) } else { wire.whole(429, r#"{"error":"one at a time"}"#) }
    });
    let project = Project::new();
    init(&project, &server.url, "").exits(0).says("4 users").says("stopped, since a request failed (http_429)");
    assert!(!written(&project).contains("busy_users"));
}

#[test]
fn a_server_that_is_down_or_refuses_gives_the_cause_and_no_library() {
    let project = Project::new();
    init(&project, &format!("http://127.0.0.1:{}", free_port()), "").exits(3).says("is not ready");
    let server = Mock::new(|_, wire| wire.whole(401, r#"{"error":"no key was given"}"#));
    init(&project, &server.url, "").exits(3).says("no key was given").says("--api-key-env");
    assert_eq!(written(&project), "");
}

#[test]
fn nothing_is_sent_if_a_file_is_in_the_way() {
    let (project, server) = (Project::new().file("x/load.bench", "# mine"), Mock::answering_after(0));
    init(&project, &server.url, "").exits(2).says("already exists");
    assert_eq!((server.connections(), written(&project).as_str()), (0, "# mine"));
}

#[test]
fn replies_that_end_early_make_a_length_only_a_cap() {
    let (project, server) = (Project::new(), Mock::answering_after(20));
    init(&project, &server.url, "--max-requests 20").exits(0);
    assert!(project.read("x/benchrun.toml").contains("ignore_eos = false"));
}

#[test]
fn the_plain_library_stops_when_it_swamps_a_server() {
    let (project, server) = (Project::new(), Mock::new(|_, wire| wire.hang()));
    project.run("init x").exits(0);
    let arguments = format!("x --url {} --filter steady --set chat_duration=1h --set swamped_after=1s", server.url);
    project.run(&arguments).exits(1).says("swamped");
    assert!(server.posts().len() <= 128, "{}", server.posts().len());
}
