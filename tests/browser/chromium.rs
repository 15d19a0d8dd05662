//! Headless Chromium, driven through its DevTools pipe, which needs no port and no driver.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(120);
/// With these it makes no request of its own, and can look up no host.
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
];

pub struct Chromium {
    process: Child,
    messages: Receiver<Value>,
    events: Vec<Value>,
    session: Option<Value>,
    calls: u64,
    page: String,
    _profile: TempDir,
}

impl Chromium {
    /// Opens a file at a phone's width. The program is `$CHROMIUM`, or `chromium`.
    pub fn open(file: &Path) -> Self {
        let mut browser = Self::start(url::Url::from_file_path(file).unwrap().into());
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({ "targetId": target, "flatten": true }));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        let phone = json!({ "width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        browser.call("Emulation.setDeviceMetricsOverride", phone);
        browser.call("Page.navigate", json!({ "url": browser.page }));
        browser.evaluate(
            "new Promise((loaded) => document.readyState == 'complete' ? loaded() : (onload = () => loaded()))",
        );
        browser
    }

    fn start(page: String) -> Self {
        let profile = TempDir::new().unwrap();
        // It reads descriptor 3 and writes descriptor 4, which only a shell can set up without unsafe code.
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"]).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        if rustix::process::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (output, (sender, messages)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(Result::ok)
                .try_for_each(|bytes| sender.send(serde_json::from_slice(&bytes).unwrap()))
        });
        Self { process, messages, events: Vec::new(), session: None, calls: 0, page, _profile: profile }
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        let silent = "chromium does not answer; install it, or name it in $CHROMIUM";
        self.process.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes()).expect(silent);
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect(silent);
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let mut reply =
            self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true, "awaitPromise": true }));
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    /// Each error on the console so far, and each request for anything but the page itself.
    pub fn complaints(&mut self) -> Vec<String> {
        self.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))");
        let complaint = |event: &Value| {
            let params = &event["params"];
            match event["method"].as_str()? {
                "Runtime.exceptionThrown" => {
                    Some(format!("exception: {}", params["exceptionDetails"]["exception"]["description"]))
                }
                "Runtime.consoleAPICalled" if params["type"] == "error" => Some(format!("console: {}", params["args"])),
                "Log.entryAdded" if params["entry"]["level"] == "error" => {
                    Some(format!("console: {}", params["entry"]["text"]))
                }
                "Network.requestWillBeSent" => {
                    let url = params["request"]["url"].as_str()?;
                    (url != self.page && !url.starts_with("data:")).then(|| format!("request: {url}"))
                }
                _ => None,
            }
        };
        self.events.iter().filter_map(complaint).collect()
    }
}

impl Drop for Chromium {
    /// It quits when its pipe closes, and takes its helper processes with it.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
