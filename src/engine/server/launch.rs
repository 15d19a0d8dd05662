//! A server that benchrun starts itself, and stops with its children however the run ends.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::backend::Redactor;
use crate::plan::{Launch, Target};

pub const SERVER_LOG: &str = "server.log";
const TAIL_LINES: usize = 15;
const LONGEST_LINE: u64 = 1 << 16;
const GRACE: Duration = Duration::from_secs(15);

pub struct Launched {
    launch: Launch,
    shell: Child,
    /// Kills the server's group when its input closes, which happens even if benchrun is killed outright.
    watchdog: Child,
    logger: JoinHandle<()>,
    tail: Arc<Mutex<VecDeque<String>>>,
}

impl Launched {
    pub fn start(launch: &Launch, target: &Target, folder: &Path) -> Result<Self, String> {
        Self::spawn(launch, Redactor::new(target), folder).map_err(|error| format!("cannot launch the server: {error}"))
    }

    fn spawn(launch: &Launch, redactor: Redactor, folder: &Path) -> io::Result<Self> {
        let log = File::options().create(true).append(true).open(folder.join(SERVER_LOG))?;
        let (output, input) = io::pipe()?;
        let mut command = in_own_group(launch.command.expose());
        command.current_dir(Path::new(".").join(&launch.folder)).stdout(input.try_clone()?).stderr(input);
        let shell = with_huge_pages(move || command.spawn())?;
        let watchdog = in_own_group(&format!("read _; kill -KILL -{}", shell.id())).stdin(Stdio::piped()).spawn()?;
        let tail = Arc::default();
        let logger = thread::spawn({
            let tail = Arc::clone(&tail);
            move || copy_log(output, log, &redactor, &tail)
        });
        Ok(Self { launch: launch.clone(), shell, watchdog, logger, tail })
    }

    pub fn serves(&mut self, launch: &Launch) -> bool {
        self.launch == *launch && matches!(self.shell.try_wait(), Ok(None))
    }

    /// If the server has exited: how, and its last words.
    pub fn exit_report(&mut self) -> Option<String> {
        let status = self.shell.try_wait().ok()??;
        self.wait_until(Duration::from_millis(500), |launched| launched.logger.is_finished());
        let tail = self.tail.lock().ok()?;
        let last_words = match tail.is_empty() {
            true => "it printed nothing".into(),
            false => tail.iter().fold(format!("`{SERVER_LOG}` ends with:"), |text, line| text + "\n  " + line),
        };
        Some(format!("the launched server exited early ({status}); {last_words}"))
    }

    fn wait_until(&mut self, limit: Duration, done: impl Fn(&mut Self) -> bool) {
        let began = Instant::now();
        while !done(self) && began.elapsed() < limit {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        // Each step fails only if its process has already gone.
        let group = Pid::from_child(&self.shell);
        let _ = kill_process_group(group, Signal::TERM);
        // The log closes when the last of the shell's descendants has exited.
        self.wait_until(GRACE, |launched| {
            launched.logger.is_finished() && !matches!(launched.shell.try_wait(), Ok(None))
        });
        let _ = kill_process_group(group, Signal::KILL);
        let _ = self.watchdog.kill();
        let _ = (self.shell.wait(), self.watchdog.wait());
    }
}

/// The allocator switches huge pages off for this process, and a server that inherited that would run slower.
fn with_huge_pages<T>(spawn: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    let child = spawn();
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    child
}

fn in_own_group(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

fn copy_log(output: PipeReader, mut log: File, redactor: &Redactor, tail: &Mutex<VecDeque<String>>) {
    let (mut output, mut bytes) = (BufReader::new(output), Vec::new());
    while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
        let line = redactor.redact(String::from_utf8_lossy(&bytes).trim_end());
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
