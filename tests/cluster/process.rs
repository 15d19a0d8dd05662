//! Starts the programs that `.ci/cluster/install` provides, and waits for them.

use std::fs::File;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::Project;

/// It is killed when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(300));
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// An installed program, which sees none of this machine's settings.
pub fn program(project: &Project, name: &str, arguments: &str) -> Command {
    let home = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
    let path =
        std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("benchrun-cluster/bin").join(name);
    assert!(path.exists(), "there is no {}; run .ci/cluster/install", path.display());
    let mut command = Command::new(path);
    command
        .args(shlex::split(arguments).unwrap())
        .current_dir(project.path(""))
        .env_clear()
        .env("HOME", project.path(""));
    command
}

pub fn spawn(project: &Project, log: &str, command: &mut Command) -> Process {
    let log = File::options().create(true).append(true).open(project.path(log)).unwrap();
    Process(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
}
