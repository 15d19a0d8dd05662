//! The only writer to the terminal. Results go to standard output; progress and diagnostics go to standard error.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anstream::ColorChoice;
use indicatif::{ProgressBar, ProgressStyle};

use super::exit::{Error, Exit};
use crate::engine::Stop;
use crate::syntax::Diagnostic;
use crate::workload::LoadProgress;

/// How long a write may block after a signal, as it does behind a pager, before its stream is given up.
const WRITE_TIME_AFTER_SIGNAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ColorWhen {
    Auto,
    Always,
    Never,
}

#[derive(Clone)]
pub struct Console {
    stdout: Arc<Output>,
    stderr: Arc<Output>,
}

/// One of the two streams.
#[derive(Default)]
struct Output {
    /// Set once signals are handled, since they then no longer end a process that is blocked in a write.
    stop: OnceLock<Stop>,
    is_given_up: AtomicBool,
}

impl Console {
    pub fn new(color: ColorWhen) -> Self {
        match color {
            ColorWhen::Auto => ColorChoice::Auto,
            ColorWhen::Always => ColorChoice::Always,
            ColorWhen::Never => ColorChoice::Never,
        }
        .write_global();
        Self { stdout: Arc::default(), stderr: Arc::default() }
    }

    /// From now on, a blocked write is given up soon after `stop` becomes true.
    pub fn unblock_on(&self, stop: &Stop) {
        for output in [&self.stdout, &self.stderr] {
            output.stop.get_or_init(|| stop.clone());
        }
    }

    /// Prints text for people, without its colours where they are not wanted.
    pub fn print(&self, text: &str) -> Result<(), Error> {
        let text = text.to_owned();
        self.stdout.write(move || write_all(anstream::stdout().lock(), &text)).map_err(cannot_print)
    }

    /// Prints a file's contents, byte for byte.
    pub fn print_data(&self, text: &str) -> Result<(), Error> {
        let text = text.to_owned();
        self.stdout.write(move || write_all(io::stdout().lock(), &text)).map_err(cannot_print)
    }

    /// Prints a line on standard error. If that fails there is nowhere left to say so.
    pub fn note(&self, line: &str) {
        let line = format!("{line}\n");
        let _ = self.stderr.write(move || write_all(anstream::stderr().lock(), &line));
    }

    /// Runs `draw`, which writes to standard error by itself, as a progress bar does.
    pub fn draw(&self, draw: impl FnOnce() + Send + 'static) {
        let _ = self.stderr.write(move || {
            draw();
            Ok(())
        });
    }

    pub fn diagnose(&self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            self.note(&format!("{}\n", diagnostic.render()));
        }
    }

    /// Shows an error that need not end the command, and returns its exit code.
    pub fn report_error(&self, outcome: Result<(), Error>) -> Exit {
        let Err(error) = outcome else { return Exit::Passed };
        self.diagnose(&error.diagnostics);
        error.exit
    }

    /// A bar for reading datasets. It shows only on a terminal, and is cleared when it is dropped.
    pub fn load_progress(&self) -> impl LoadProgress + use<> {
        ReadingBar(None)
    }
}

impl Output {
    /// A blocked write cannot be cancelled, so it runs on a thread that can be left behind.
    fn write(&self, write: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
        let Some(stop) = self.stop.get() else { return write() };
        if self.is_given_up.load(Relaxed) {
            return Ok(());
        }
        let (sender, written) = mpsc::channel();
        thread::Builder::new().name("console".into()).spawn(move || sender.send(write()))?;
        let mut deadline = Instant::now() + WRITE_TIME_AFTER_SIGNAL;
        while !self.is_given_up.load(Relaxed) {
            match written.recv_timeout(POLL_INTERVAL) {
                Ok(result) => return result,
                Err(error @ RecvTimeoutError::Disconnected) => return Err(io::Error::other(error)),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if !*stop.borrow() {
                deadline = Instant::now() + WRITE_TIME_AFTER_SIGNAL;
            } else if Instant::now() >= deadline {
                self.is_given_up.store(true, Relaxed);
            }
        }
        Ok(())
    }
}

fn write_all(mut output: impl Write, text: &str) -> io::Result<()> {
    output.write_all(text.as_bytes()).and_then(|()| output.flush())
}

fn cannot_print(error: io::Error) -> Error {
    Error::broken(format!("cannot write to standard output: {error}"))
}

struct ReadingBar(Option<ProgressBar>);

impl LoadProgress for ReadingBar {
    fn advance(&mut self, file: &str, done_bytes: u64, total_bytes: u64) {
        let bar = self.0.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("reading {msg} {wide_bar} {bytes}/{total_bytes}");
            ProgressBar::new(total_bytes).with_style(style.expect("the template is valid"))
        });
        bar.set_message(file.to_owned());
        bar.set_length(total_bytes);
        bar.set_position(done_bytes);
    }
}

impl Drop for ReadingBar {
    fn drop(&mut self) {
        if let Some(bar) = &self.0 {
            bar.finish_and_clear();
        }
    }
}
