//! A loopback server whose replies each test scripts byte by byte, and which remembers what it received.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone)]
pub struct Received {
    /// The request line and headers, in lower case.
    pub head: String,
    pub body: Value,
    pub at: Instant,
    /// How many posts came before it.
    pub number: usize,
}

pub struct Wire<'a>(&'a mut dyn Write);

type Script = dyn Fn(&Received, &mut Wire) -> io::Result<()> + Send + Sync;

#[derive(Default)]
struct Log {
    posts: Mutex<Vec<Received>>,
    connections: AtomicUsize,
}

pub struct Mock {
    pub url: String,
    log: Arc<Log>,
}

impl Mock {
    /// `script` answers each POST, and an error from it cuts the connection. It lists one model, `mock`.
    pub fn new(script: impl Fn(&Received, &mut Wire) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self::routed(None, move |request, wire| match request.head.split(' ').take(2).collect::<Vec<_>>()[..] {
            ["post", _] => script(request, wire),
            [_, path] if path.contains("/v1/models") => wire.whole(200, r#"{"data":[{"id":"mock"}]}"#),
            _ => wire.whole(404, "{}"),
        })
    }

    pub fn answering_after(ms: u64) -> Self {
        Self::new(move |_, wire| {
            pause(ms);
            wire.reply(3)
        })
    }

    /// `script` answers every request.
    pub fn routed(
        tls: Option<ServerConfig>,
        script: impl Fn(&Received, &mut Wire) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let url = if tls.is_some() { format!("https://localhost:{port}") } else { format!("http://127.0.0.1:{port}") };
        let (log, script, tls) = (Arc::<Log>::default(), Arc::new(script), tls.map(Arc::new));
        let mock = Self { url, log: log.clone() };
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                socket.set_nodelay(true).unwrap();
                log.connections.fetch_add(1, SeqCst);
                let (log, script, tls) = (log.clone(), script.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket), &log, &*script),
                    None => serve(socket, &log, &*script),
                });
            }
        });
        mock
    }

    pub fn posts(&self) -> Vec<Received> {
        self.log.posts.lock().unwrap().clone()
    }

    pub fn connections(&self) -> usize {
        self.log.connections.load(SeqCst)
    }

    /// A file with one scenario against this server.
    pub fn scenario(&self, target_keys: &str, body: &str) -> String {
        scenario_at(&self.url, target_keys, body)
    }
}

pub fn scenario_at(url: &str, target_keys: &str, body: &str) -> String {
    format!(
        "scenario \"load\" {{\n  target {{ url = \"{url}\"; {target_keys} }}\n  \
         dataset synthetic {{ input_tokens = 8; output_tokens = 3 }}\n  {body}\n}}\n"
    )
}

/// A loopback port on which nothing listens.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn pause(ms: u64) {
    thread::sleep(Duration::from_millis(ms));
}

#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        pause(10);
    }
}

fn serve(stream: impl Read + Write, log: &Log, script: &Script) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let head = head.to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        stream.read_exact(&mut body)?;
        let mut posts = log.posts.lock().unwrap();
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let request = Received { head, body, at: Instant::now(), number: posts.len() };
        posts.extend(request.head.starts_with("post").then(|| request.clone()));
        drop(posts);
        script(&request, &mut Wire(stream.get_mut()))?;
    }
}

impl Wire<'_> {
    pub fn raw(&mut self, text: &str) -> io::Result<()> {
        self.bytes(text.as_bytes())
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).and_then(|()| self.0.flush())
    }

    pub fn whole(&mut self, status: u16, body: &str) -> io::Result<()> {
        let length = body.len();
        self.raw(&format!(
            "HTTP/1.1 {status} X\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n{body}"
        ))
    }

    pub fn begin(&mut self) -> io::Result<()> {
        self.raw("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
    }

    pub fn chunk(&mut self, text: &str) -> io::Result<()> {
        self.raw(&format!("{:x}\r\n{text}\r\n", text.len()))
    }

    pub fn delta(&mut self, delta: Value) -> io::Result<()> {
        self.chunk(&format!("data: {}\n\n", json!({ "choices": [{ "index": 0, "delta": delta }] })))
    }

    pub fn token(&mut self) -> io::Result<()> {
        self.delta(json!({ "content": " word" }))
    }

    /// The last events, with the body left open.
    pub fn done(&mut self, tokens: u32) -> io::Result<()> {
        let choices = json!([{ "index": 0, "delta": {}, "finish_reason": "length" }]);
        let last = json!({ "choices": choices, "usage": { "prompt_tokens": 8, "completion_tokens": tokens } });
        self.chunk(&format!("data: {last}\n\ndata: [DONE]\n\n"))
    }

    pub fn end(&mut self, tokens: u32) -> io::Result<()> {
        self.done(tokens).and_then(|()| self.chunk(""))
    }

    pub fn reply(&mut self, tokens: u32) -> io::Result<()> {
        self.begin()?;
        (0..tokens).try_for_each(|_| self.token())?;
        self.end(tokens)
    }

    /// Says nothing more for longer than any test lasts.
    pub fn hang(&mut self) -> io::Result<()> {
        pause(120_000);
        self.cut()
    }

    pub fn cut(&mut self) -> io::Result<()> {
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}
