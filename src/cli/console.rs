//! The only writer to the terminal. Results go to standard output; progress and diagnostics go to standard error.

use std::io::{self, Write};

use anstream::ColorChoice;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Error, Exit};
use crate::syntax::Diagnostic;
use crate::workload::LoadProgress;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ColorWhen {
    Auto,
    Always,
    Never,
}

pub struct Console(());

impl Console {
    pub fn new(color: ColorWhen) -> Self {
        match color {
            ColorWhen::Auto => ColorChoice::Auto,
            ColorWhen::Always => ColorChoice::Always,
            ColorWhen::Never => ColorChoice::Never,
        }
        .write_global();
        Self(())
    }

    /// Prints text for people, without its colours where they are not wanted.
    pub fn print(&self, text: &str) -> Result<(), Error> {
        write_all(anstream::stdout().lock(), text)
    }

    /// Prints a file's contents, byte for byte.
    pub fn print_data(&self, text: &str) -> Result<(), Error> {
        write_all(io::stdout().lock(), text)
    }

    /// Prints a line on standard error. If that fails there is nowhere left to say so.
    pub fn note(&self, line: &str) {
        let _ = writeln!(anstream::stderr().lock(), "{line}");
    }

    pub fn diagnose(&self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            self.note(&format!("{}\n", diagnostic.render()));
        }
    }

    /// Shows an error that need not end the command, and gives the exit code that it calls for.
    pub fn settle(&self, outcome: Result<(), Error>) -> Exit {
        let Err(error) = outcome else { return Exit::Passed };
        self.diagnose(&error.diagnostics);
        error.exit
    }

    /// A bar for reading datasets. It shows only on a terminal, and goes when it is dropped.
    pub fn load_progress(&self) -> impl LoadProgress + use<> {
        ReadingBar(None)
    }
}

fn write_all(mut output: impl Write, text: &str) -> Result<(), Error> {
    let written = output.write_all(text.as_bytes()).and_then(|()| output.flush());
    written.map_err(|error| Error::broken(format!("cannot write to standard output: {error}")))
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
