//! A running `benchrun sim`, and a bare HTTP client that shows just what it put on the wire.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::Project;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Sim {
    pub process: Child,
    pub address: String,
    _folder: Project,
}

impl Sim {
    pub fn start(flags: &str) -> Self {
        let folder = Project::new();
        let mut command = folder.command(&format!("sim --port 0 {flags}"));
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let port = url.strip_prefix("http://127.0.0.1:").expect("the first line is a loopback URL");
        Self { process, address: format!("127.0.0.1:{port}"), _folder: folder }
    }

    /// Sends a request and leaves its reply unread.
    pub fn send(&self, method: &str, path: &str, body: &str) -> TcpStream {
        let mut connection = TcpStream::connect(&self.address).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        let headers =
            format!("host: sim\r\nconnection: close\r\nanthropic-version: 1\r\ncontent-length: {}", body.len());
        connection.write_all(format!("{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        connection
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::read(self.send("GET", path, ""))
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        Reply::read(self.send("POST", path, &body.to_string()))
    }

    pub fn metric(&self, name: &str) -> f64 {
        let page = self.get("/metrics").body;
        let line = page.lines().find(|line| line.starts_with(&format!("vllm:{name}{{"))).unwrap();
        line.rsplit(' ').next().unwrap().parse().unwrap()
    }

    pub fn await_metric(&self, name: &str, value: f64) {
        let start = Instant::now();
        while self.metric(name) != value {
            assert!(start.elapsed() < PATIENCE, "{name} never came to {value}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
    /// Whether a chunked body lacks its last chunk.
    pub cut: bool,
}

impl Reply {
    pub fn read(mut connection: TcpStream) -> Self {
        let mut text = String::new();
        connection.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        let chunked = head.contains("transfer-encoding: chunked");
        Self {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            // No body holds a CRLF, so lengths and chunks alternate.
            body: if chunked { body.split("\r\n").skip(1).step_by(2).collect() } else { body.to_owned() },
            cut: chunked && !body.ends_with("0\r\n\r\n"),
        }
    }

    /// Each JSON value in the body, whatever its framing.
    pub fn values(&self) -> Vec<Value> {
        let lines = self.body.lines().filter(|line| !line.starts_with("event: ") && *line != "data: [DONE]");
        let text: String = lines.map(|line| line.strip_prefix("data: ").unwrap_or(line)).collect();
        serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect()
    }

    /// What each value that has anything at `pointer` has there.
    pub fn pick(&self, pointer: &str) -> Vec<Value> {
        self.values().iter().filter_map(|value| value.pointer(pointer).cloned()).filter(|at| !at.is_null()).collect()
    }
}
