//! A server that benchrun starts itself, and stops with its children however the run ends.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::backend::Redactor;
use crate::engine::platform::process_group::ProcessGroup;
use crate::plan::{Launch, Target};

pub const SERVER_LOG: &str = "server.log";
const TAIL_LINES: usize = 15;
const LONGEST_LINE: u64 = 1 << 16;
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Launched {
    launch: Launch,
    group: ProcessGroup,
    /// Set once the group has had SIGTERM.
    kill_at: Option<Instant>,
    logger: JoinHandle<()>,
    tail: Arc<Mutex<VecDeque<String>>>,
}

impl Launched {
    /// With `shares_log`, each of its lines in the log begins with the target's name.
    pub fn start(launch: &Launch, target: &Target, folder: &Path, shares_log: bool) -> Result<Self, String> {
        let prefix = if shares_log { format!("[{}] ", target.name) } else { String::new() };
        Self::spawn(launch, Redactor::new(target), folder, prefix)
            .map_err(|error| format!("cannot launch the server: {error}"))
    }

    fn spawn(launch: &Launch, redactor: Redactor, folder: &Path, prefix: String) -> io::Result<Self> {
        let log = File::options().create(true).append(true).open(folder.join(SERVER_LOG))?;
        let (output, input) = io::pipe()?;
        let group = ProcessGroup::spawn(launch.command.expose(), &Path::new(".").join(&launch.folder), input)?;
        let tail = Arc::default();
        let logger = thread::spawn({
            let tail = Arc::clone(&tail);
            move || copy_log(output, log, &prefix, &redactor, &tail)
        });
        Ok(Self { launch: launch.clone(), group, kill_at: None, logger, tail })
    }

    pub fn serves(&mut self, launch: &Launch) -> bool {
        self.launch == *launch && self.group.exit_status().is_none()
    }

    /// If the server has exited: its status and the end of its log.
    pub fn exit_report(&mut self) -> Option<String> {
        let status = self.group.exit_status()?;
        let deadline = Instant::now() + Duration::from_millis(500);
        while !self.logger.is_finished() && Instant::now() < deadline {
            thread::sleep(POLL_INTERVAL);
        }
        let tail = self.tail.lock().ok()?;
        let last_lines = match tail.is_empty() {
            true => "it printed nothing".into(),
            false => tail.iter().fold(format!("`{SERVER_LOG}` ends with:"), |text, line| text + "\n  " + line),
        };
        Some(format!("the launched server exited early ({status}); {last_lines}"))
    }

    /// Sends SIGTERM, once, and does not wait.
    pub fn terminate(&mut self) {
        if self.kill_at.is_none() {
            self.group.terminate();
            self.kill_at = Some(Instant::now() + GRACE);
        }
    }

    /// Terminates it and waits. Unlike dropping it, this can be cancelled.
    async fn stop(&mut self) {
        self.terminate();
        while self.is_shutting_down() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn is_shutting_down(&mut self) -> bool {
        // The log closes when the last of the shell's descendants has exited.
        let has_exited = self.logger.is_finished() && self.group.exit_status().is_some();
        !has_exited && self.kill_at.is_some_and(|deadline| Instant::now() < deadline)
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        self.terminate();
        while self.is_shutting_down() {
            thread::sleep(POLL_INTERVAL);
        }
    }
}

/// Stops the servers that are not wanted, and forgets those that have exited. It can be cancelled.
pub async fn stop_all_but(launched: &mut Vec<Launched>, wanted: &[&Launch]) {
    while let Some(unwanted) = launched.iter_mut().position(|it| !wanted.iter().any(|launch| it.serves(launch))) {
        launched[unwanted].stop().await;
        launched.remove(unwanted);
    }
}

fn copy_log(output: PipeReader, mut log: File, prefix: &str, redactor: &Redactor, tail: &Mutex<VecDeque<String>>) {
    let (mut output, mut bytes) = (BufReader::new(output), Vec::new());
    while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
        let line = prefix.to_owned() + &redactor.redact(String::from_utf8_lossy(&bytes).trim_end());
        bytes.clear();
        // Reading must go on, or the server would block. The results' own files report a full disk.
        let _ = log.write_all(format!("{line}\n").as_bytes());
        let Ok(mut tail) = tail.lock() else { return };
        if tail.len() == TAIL_LINES {
            tail.pop_front();
        }
        tail.push_back(line.chars().take(300).collect());
    }
}
