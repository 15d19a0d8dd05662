//! Starts an installed server on a port that the system picks, and stops it when dropped.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::mock::free_port;
use crate::support::repository;

pub const MODEL: &str = "smollm2";
const PATIENCE: Duration = Duration::from_secs(400);

/// Servers that share a few cores only slow each other down.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub fn take_turn() -> MutexGuard<'static, ()> {
    ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn installed(name: &str) -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty()).map(PathBuf::from);
    let path =
        cache.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache")).join("benchrun-servers").join(name);
    assert!(path.exists(), "{} is missing; run `.ci/servers/install` first", path.display());
    path
}

pub struct Server {
    process: Child,
    port: u16,
    home: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Server {
    pub fn llama_cpp(flags: &str) -> Self {
        Self::llama_cpp_with("smollm2.gguf", flags)
    }

    /// With one layer of the model, for tests of prompts alone.
    pub fn shallow_llama_cpp(flags: &str) -> Self {
        Self::llama_cpp_with("smollm2-shallow.gguf", flags)
    }

    fn llama_cpp_with(model: &str, flags: &str) -> Self {
        let mut command = Command::new(installed("llama.cpp/bin/llama-server"));
        command.arg("--model").arg(installed(model)).args(["--alias", MODEL]);
        command.args("--host 127.0.0.1 --port 0 --offline --metrics --threads 1 --ctx-size 4096".split(' '));
        Self::start(command.args(flags.split_whitespace()), "listening on http://127.0.0.1:")
    }

    /// `flags` are split as a shell would. vLLM does not say which port the system gave it, so it is given a free one.
    pub fn vllm(flags: &str) -> Self {
        let (mut command, port) = (Command::new(installed("vllm/bin/vllm")), free_port().to_string());
        command.arg("serve").arg(installed("smollm2")).args(["--served-model-name", MODEL, "--port", &port]);
        command.args("--host 127.0.0.1 --enforce-eager --max-model-len 2048 --max-num-seqs 4".split(' '));
        command.args(["--kv-cache-memory-bytes", "268435456"]).args(shlex::split(flags).unwrap());
        command.envs([("VLLM_NO_USAGE_STATS", "1"), ("VLLM_HOST_IP", "127.0.0.1"), ("HF_HUB_OFFLINE", "1")]);
        // The worker of this checkout, which may be newer than the installed one.
        command.env("PYTHONPATH", repository().join("tests/real/stand-ins/vllm"));
        command.envs([("PYTHONDONTWRITEBYTECODE", "1"), ("OMP_NUM_THREADS", "1")]);
        let server = Self::start(&mut command, "Starting vLLM server on http://127.0.0.1:");
        server.wait_for_log("Application startup complete");
        server
    }

    pub fn ollama() -> Self {
        let ollama = || Command::new(installed("ollama/bin/ollama"));
        let settings = [("OLLAMA_HOST", "127.0.0.1:0"), ("OLLAMA_NO_CLOUD", "1")];
        let server =
            Self::start(ollama().arg("serve").envs(settings).env_remove("OLLAMA_MODELS"), "Listening on 127.0.0.1:");
        let (home, model) = (server.home.path(), installed("smollm2.gguf"));
        fs::write(home.join("Modelfile"), format!("FROM {}\nPARAMETER num_thread 1\n", model.display())).unwrap();
        let mut create = ollama();
        create.args(["create", MODEL]).current_dir(home).env("HOME", home).env("OLLAMA_HOST", server.url());
        let created = create.output().unwrap();
        assert!(created.status.success(), "{}", String::from_utf8_lossy(&created.stderr));
        server
    }

    /// Scrapes `address` five times a second.
    pub fn prometheus(address: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let job =
            format!("{{ job_name: benchrun, scrape_interval: 200ms, static_configs: [{{ targets: ['{address}'] }}] }}");
        fs::write(folder.path().join("prometheus.yml"), format!("scrape_configs: [{job}]")).unwrap();
        let mut command = Command::new("sh");
        let flags =
            "--web.listen-address 127.0.0.1:0 --storage.tsdb.path \"$HOME/data\" --config.file \"$1/prometheus.yml\"";
        command
            .args(["-c", &format!("exec \"$0\" {flags}")])
            .arg(installed("prometheus/usr/bin/prometheus"))
            .arg(folder.path());
        let server = Self::start(&mut command, "msg=\"Listening on\" address=127.0.0.1:");
        // The settings are read by then, and their file may go.
        server.wait_for_log("Server is ready");
        server
    }

    fn wait_for_log(&self, text: &str) {
        let began = Instant::now();
        while !fs::read_to_string(self.home.path().join("log")).unwrap().contains(text) {
            assert!(began.elapsed() < PATIENCE, "the log never said `{text}`");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// For a server that cannot pick its own port. It may still be starting, so give the target a `ready_timeout`.
    pub fn start_on(port: u16, command: &mut Command) -> Self {
        let turn = take_turn();
        let home = TempDir::new().unwrap();
        let log = File::create(home.path().join("log")).unwrap();
        command.env("HOME", home.path()).env("HF_HUB_OFFLINE", "1");
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Self { process: command.spawn().unwrap(), port, home, _turn: turn }
    }

    /// Waits until the log has `announcement`, which the port follows.
    pub fn start(command: &mut Command, announcement: &str) -> Self {
        let mut server = Self::start_on(0, command);
        let log_path = server.home.path().join("log");
        let began = Instant::now();
        loop {
            let log = String::from_utf8_lossy(&fs::read(&log_path).unwrap()).into_owned();
            if let Some((port, _)) = log.split_once(announcement).and_then(|(_, rest)| rest.split_once([' ', '\n'])) {
                server.port = port.parse().unwrap();
                return server;
            }
            let is_alive = server.process.try_wait().unwrap().is_none();
            assert!(is_alive && began.elapsed() < PATIENCE, "the server did not start:\n{log}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn counter(&self, name: &str) -> u64 {
        let metrics = self.get("/metrics");
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no `{name}` in\n{metrics}")).parse().unwrap()
    }

    /// The sum of a metric over its labels.
    pub fn sum(&self, name: &str) -> f64 {
        let value = |line: &str| line.strip_prefix(name)?.strip_prefix('{')?.rsplit(' ').next()?.parse::<f64>().ok();
        self.get("/metrics").lines().filter_map(value).sum()
    }

    pub fn post(&self, path: &str, body: &Value) -> Value {
        serde_json::from_str(&exchange(self.port, &format!("POST {path}"), &body.to_string())).unwrap()
    }

    pub fn get(&self, path: &str) -> String {
        exchange(self.port, &format!("GET {path}"), "")
    }
}

/// HTTP/1.0 by hand, so that what benchrun is held against shares no code with it.
pub fn exchange(port: u16, request: &str, body: &str) -> String {
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let headers = format!("host: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    socket.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).unwrap();
    assert_eq!(reply.split(' ').nth(1), Some("200"), "{reply}");
    reply.split_once("\r\n\r\n").unwrap().1.to_owned()
}

impl Drop for Server {
    /// Asked first, since Ollama must stop the process that runs its model.
    fn drop(&mut self) {
        let began = Instant::now();
        if matches!(self.process.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
        }
        while matches!(self.process.try_wait(), Ok(None)) && began.elapsed() < Duration::from_secs(10) {
            std::thread::sleep(Duration::from_millis(20));
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let log = fs::read(self.home.path().join("log")).unwrap_or_default();
            let last_part = &log[log.len().saturating_sub(4000)..];
            let _ = std::io::stderr().write_all(last_part);
        }
    }
}
