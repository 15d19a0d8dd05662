//! A shell command in a process group of its own, which does not outlive this process.

use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

/// The whole group is killed when this is dropped.
pub struct ProcessGroup {
    shell: Child,
    /// Kills the group when its input closes, which happens even if benchrun gets SIGKILL.
    watchdog: Child,
}

impl ProcessGroup {
    /// Both of the command's output streams go to `output`.
    pub fn spawn(script: &str, folder: &Path, output: PipeWriter) -> io::Result<Self> {
        let mut command = shell_in_own_group(script);
        command.current_dir(folder).stdout(output.try_clone()?).stderr(output);
        let shell = with_huge_pages(move || command.spawn())?;
        let mut watchdog = shell_in_own_group(&format!("read _; kill -KILL -{}", shell.id()));
        let watchdog = watchdog.stdin(Stdio::piped()).spawn().inspect_err(|_| send(&shell, Signal::KILL))?;
        Ok(Self { shell, watchdog })
    }

    /// How the shell ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.shell.try_wait().ok()?
    }

    pub fn terminate(&self) {
        send(&self.shell, Signal::TERM);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        send(&self.shell, Signal::KILL);
        let _ = self.watchdog.kill();
        let _ = (self.shell.wait(), self.watchdog.wait());
    }
}

fn send(leader: &Child, signal: Signal) {
    // It fails only if the group has already gone.
    let _ = kill_process_group(Pid::from_child(leader), signal);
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

fn shell_in_own_group(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
