//! Accepts requests, gives them slots, and records the true timings of each.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use crate::Flags;
use crate::poller::{Poller, widen_backlog};
use crate::reply::QUIRKS;
use crate::wire::{chunk, number_after};

const LISTENER: u64 = u64::MAX;

/// One generation in progress.
pub struct Job {
    pub quirk: &'static str,
    pub chat: bool,
    pub stream: bool,
    pub wanted: u32,
    pub sent: u32,
    arrived: Instant,
    pub first: Option<Instant>,
    pub last: Instant,
    has_slot: bool,
}

pub struct Connection {
    pub socket: TcpStream,
    inbox: Vec<u8>,
    pub job: Option<Job>,
}

pub struct Server {
    ttft: Duration,
    pub itl: Duration,
    pub quirk: &'static str,
    every: u64,
    slots: usize,
    busy: usize,
    waiting: VecDeque<u64>,
    requests: u64,
    accepted: u64,
    epoch: Instant,
    pub connections: HashMap<u64, Connection>,
    pub timers: BinaryHeap<Reverse<(Instant, u64)>>,
    truth: Vec<String>,
    /// Every gap between two tokens of a reply, in microseconds.
    pub gaps: Vec<u32>,
    bodies: Option<std::fs::File>,
}

impl Server {
    pub fn start(flags: &Flags) {
        let name = flags.text("--quirk").unwrap_or("plain");
        let mut server = Server {
            ttft: Duration::from_secs_f64(flags.number("--ttft-ms", 50.0) / 1e3),
            itl: Duration::from_secs_f64(flags.number("--itl-ms", 10.0) / 1e3),
            quirk: QUIRKS.iter().find(|quirk| **quirk == name).expect("unknown quirk"),
            every: flags.number("--every", 1.0) as u64,
            slots: flags.number("--slots", 1e9) as usize,
            busy: 0,
            waiting: VecDeque::new(),
            requests: 0,
            accepted: 0,
            epoch: Instant::now(),
            connections: HashMap::new(),
            timers: BinaryHeap::new(),
            truth: Vec::new(),
            gaps: Vec::new(),
            bodies: flags.text("--bodies").map(|path| std::fs::File::create(path).expect("--bodies")),
        };
        let listener = TcpListener::bind(("127.0.0.1", flags.number("--port", 0.0) as u16)).expect("bind");
        widen_backlog(&listener);
        listener.set_nonblocking(true).unwrap();
        println!("http://{}", listener.local_addr().unwrap());
        server.run(&listener, Instant::now() + Duration::from_secs_f64(flags.number("--seconds", 600.0)));
    }

    fn run(&mut self, listener: &TcpListener, end: Instant) {
        let mut poller = Poller::new();
        poller.watch(listener, LISTENER);
        let mut buffer = vec![0; 1 << 16];
        while Instant::now() < end {
            for key in poller.readable(self.timers.peek().map_or(end, |timer| timer.0.0.min(end))) {
                if key != LISTENER {
                    self.receive(key, &mut buffer);
                    continue;
                }
                while let Ok((socket, _)) = listener.accept() {
                    socket.set_nonblocking(true).unwrap();
                    socket.set_nodelay(true).unwrap();
                    self.accepted += 1;
                    poller.watch(&socket, self.accepted);
                    self.connections.insert(self.accepted, Connection { socket, inbox: Vec::new(), job: None });
                }
            }
            // Few timers per pass, so that a backlog of tokens never hides a new request.
            for _ in 0..16 {
                match self.timers.peek() {
                    Some(&Reverse((due, key))) if due <= Instant::now() => {
                        self.timers.pop();
                        self.step(key, due);
                    }
                    _ => break,
                }
            }
        }
    }

    fn receive(&mut self, key: u64, buffer: &mut [u8]) {
        let Some(connection) = self.connections.get_mut(&key) else { return };
        match connection.socket.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return,
            Ok(0) | Err(_) => return self.hang_up(key),
            Ok(count) => connection.inbox.extend_from_slice(&buffer[..count]),
        }
        let Some(split) = connection.inbox.windows(4).position(|bytes| bytes == b"\r\n\r\n") else { return };
        let head = String::from_utf8_lossy(&connection.inbox[..split]).to_lowercase();
        if connection.inbox.len() < split + 4 + number_after(&head, "content-length").unwrap_or(0) as usize {
            return;
        }
        let body = String::from_utf8_lossy(&std::mem::take(&mut connection.inbox)[split + 4..]).into_owned();
        let path = head.split(' ').nth(1).unwrap_or("");
        if path.ends_with("/completions") {
            return self.admit(key, path.contains("/chat/"), &body);
        }
        let (status, kind, text) = match path {
            "/health" => ("200 OK", "text/plain", String::new()),
            "/v1/models" => {
                ("200 OK", "application/json", r#"{"object":"list","data":[{"id":"referee","object":"model"}]}"#.into())
            }
            "/truth" => ("200 OK", "application/json", format!("[{}]", std::mem::take(&mut self.truth).join(","))),
            "/gaps" => ("200 OK", "application/json", crate::wire::gap_percentiles(std::mem::take(&mut self.gaps))),
            "/metrics" => ("200 OK", "text/plain; version=0.0.4", self.metrics()),
            _ => ("404 Not Found", "text/plain", "not found".into()),
        };
        self.reply(key, status, kind, &text);
    }

    fn metrics(&self) -> String {
        let gauge =
            |name: &str, value: usize| format!("# TYPE {name} gauge\n{name}{{model_name=\"referee\"}} {value}\n");
        gauge("vllm:num_requests_running", self.busy) + &gauge("vllm:num_requests_waiting", self.waiting.len())
    }

    fn admit(&mut self, key: u64, chat: bool, body: &str) {
        let arrived = Instant::now();
        self.requests += 1;
        if let Some(file) = &mut self.bodies {
            writeln!(file, "{}", body.replace('\n', " ")).expect("--bodies");
        }
        let quirk = if self.requests.is_multiple_of(self.every) { self.quirk } else { "plain" };
        let wanted =
            number_after(body, "\"max_completion_tokens\"").or(number_after(body, "\"max_tokens\"")).unwrap_or(16);
        let stream = quirk != "whole" && (body.contains("\"stream\":true") || body.contains("\"stream\": true"));
        let job = Job { quirk, chat, stream, wanted, sent: 0, arrived, first: None, last: arrived, has_slot: false };
        let Some(connection) = self.connections.get_mut(&key) else { return };
        connection.job = Some(job);
        let refusal = match quirk {
            "http-429" => Some(("429 Too Many Requests", "application/json", r#"{"error":{"message":"slow down"}}"#)),
            "http-500" => {
                Some(("500 Internal Server Error", "application/json", r#"{"error":{"message":"engine died"}}"#))
            }
            "html" => Some(("200 OK", "text/html", "<html><body>Please sign in</body></html>")),
            _ => None,
        };
        if let Some((status, kind, text)) = refusal {
            self.reply(key, status, kind, text);
            return self.finish(key, false);
        }
        if stream {
            let close = if quirk == "close" { "connection: close\r\n" } else { "" };
            self.write(
                key,
                format!(
                    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n{close}transfer-encoding: chunked\r\n\r\n"
                )
                .as_bytes(),
            );
            match quirk {
                "role-first" if chat => {
                    self.event(key, quirk, &chunk(true, r#""delta":{"role":"assistant","content":""}"#, "null"))
                }
                "comments" => self.frame(key, b": ping\n\n"),
                _ => {}
            }
        }
        self.waiting.push_back(key);
        self.fill_slots();
    }

    fn fill_slots(&mut self) {
        while self.busy < self.slots {
            let Some(key) = self.waiting.pop_front() else { break };
            let Some(job) = self.connections.get_mut(&key).and_then(|connection| connection.job.as_mut()) else {
                continue;
            };
            job.has_slot = true;
            self.busy += 1;
            let generation = if job.stream { Duration::ZERO } else { self.itl * job.wanted.saturating_sub(1) };
            self.timers.push(Reverse((Instant::now() + self.ttft + generation, key)));
        }
    }

    pub fn hang_up(&mut self, key: u64) {
        self.finish(key, false);
        self.connections.remove(&key);
    }

    /// Records the truth about the job on this connection and frees its slot.
    pub fn finish(&mut self, key: u64, ok: bool) {
        let Some(job) = self.connections.get_mut(&key).and_then(|connection| connection.job.take()) else { return };
        let since = |later: Instant, earlier: Instant| (later - earlier).as_secs_f64() * 1e3;
        self.truth.push(format!(
            r#"{{"arrived_ms":{:.4},"ttft_ms":{},"last_token_ms":{:.4},"tokens":{},"ok":{ok},"connection":{key}}}"#,
            since(job.arrived, self.epoch),
            job.first.map_or("null".into(), |first| format!("{:.4}", since(first, job.arrived))),
            since(job.last, job.arrived),
            job.sent,
        ));
        self.busy -= usize::from(job.has_slot);
        self.fill_slots();
    }
}
