//! Follows a running scenario: one changing line on a terminal, a plain line now and then elsewhere.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressStyle};

use super::Console;
use super::prometheus::Exporter;
use crate::engine::{Status, Watcher};
use crate::measure::Record;
use crate::plan::Scenario;
use crate::report::printable;
use crate::report::progress::Progress;

const TERMINAL_INTERVAL: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub struct Live<'a> {
    name: String,
    console: &'a Console,
    /// `None` when quiet.
    progress: Option<Progress<'a>>,
    bar: Option<ProgressBar>,
    exporter: Option<&'a Exporter>,
}

impl<'a> Live<'a> {
    pub fn new(plan: &'a Scenario, quiet: bool, exporter: Option<&'a Exporter>, console: &'a Console) -> Self {
        let name = printable(&plan.name);
        let bar = (!quiet && io::stderr().is_terminal()).then(ProgressBar::new_spinner).filter(|bar| !bar.is_hidden());
        match &bar {
            Some(bar) => {
                bar.set_style(
                    ProgressStyle::with_template("{spinner} {prefix}\n  {wide_msg}").expect("the template is valid"),
                );
                bar.set_prefix(name.clone());
                bar.set_message("starting");
            }
            None if quiet => {}
            None => console.note(&format!("running {name}")),
        }
        Self { name, console, progress: (!quiet).then(|| Progress::new(plan)), bar, exporter }
    }
}

impl Watcher for Live<'_> {
    fn record(&mut self, record: &Record) {
        if let Some(progress) = &mut self.progress {
            progress.observe(record);
        }
        if let Some(exporter) = self.exporter {
            exporter.record(record);
        }
    }

    fn status(&mut self, status: &Status) {
        if let Some(exporter) = self.exporter {
            exporter.set_in_flight(status.in_flight);
        }
        let Some(progress) = &mut self.progress else { return };
        let Some(bar) = &self.bar else {
            if let Some(line) = progress.line(status, LOG_INTERVAL) {
                self.console.note(&format!("  {}: {line}", self.name));
            }
            return;
        };
        match progress.line(status, TERMINAL_INTERVAL) {
            Some(line) if AutoStream::choice(&io::stderr()) == ColorChoice::Never => {
                bar.set_message(anstream::adapter::strip_str(&line).to_string());
            }
            Some(line) => bar.set_message(line),
            None => bar.tick(),
        }
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        if let Some(exporter) = self.exporter {
            exporter.set_in_flight(0);
        }
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
