//! Shows a running scenario's progress: one changing line on a terminal, and a plain line now and then elsewhere.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressStyle};

use super::console::Console;
use super::prometheus::Exporter;
use crate::engine::{Observer, Status};
use crate::measure::Record;
use crate::plan::Scenario;
use crate::report::printable;
use crate::report::progress::Progress;

const TERMINAL_INTERVAL: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(5);
/// While standard error is blocked, this many updates wait, and later ones are dropped.
const QUEUED_UPDATES: usize = 16;

pub struct Live<'a> {
    console: &'a Console,
    /// `None` when quiet.
    display: Option<Display<'a>>,
    exporter: Option<&'a Exporter>,
}

/// It writes on a thread of its own, so that a blocked terminal or pipe cannot hold up the recording.
struct Display<'a> {
    progress: Progress<'a>,
    interval: Duration,
    /// A new line, or `None` to only move the spinner.
    updates: SyncSender<Option<String>>,
    thread: JoinHandle<()>,
}

impl<'a> Live<'a> {
    pub fn new(plan: &'a Scenario, quiet: bool, exporter: Option<&'a Exporter>, console: &'a Console) -> Self {
        Self { console, display: (!quiet).then(|| Display::start(plan, console.clone())), exporter }
    }
}

impl Observer for Live<'_> {
    fn record(&mut self, record: &Record) {
        if let Some(display) = &mut self.display {
            display.progress.observe(record);
        }
        if let Some(exporter) = self.exporter {
            exporter.record(record);
        }
    }

    fn status(&mut self, status: &Status) {
        if let Some(display) = &mut self.display {
            let _ = display.updates.try_send(display.progress.line(status, display.interval));
        }
        if let Some(exporter) = self.exporter {
            exporter.set_in_flight(status.in_flight);
        }
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        if let Some(exporter) = self.exporter {
            exporter.set_in_flight(0);
        }
        // The spinner must be cleared before anything else is printed.
        if let Some(Display { updates, thread, .. }) = self.display.take() {
            drop(updates);
            self.console.draw(move || drop(thread.join()));
        }
    }
}

impl<'a> Display<'a> {
    fn start(plan: &'a Scenario, console: Console) -> Self {
        let name = printable(&plan.name);
        let spinner = io::stderr().is_terminal().then(ProgressBar::new_spinner).filter(|spinner| !spinner.is_hidden());
        let interval = if spinner.is_some() { TERMINAL_INTERVAL } else { LOG_INTERVAL };
        let (updates, received) = mpsc::sync_channel(QUEUED_UPDATES);
        let thread = thread::spawn(move || match spinner {
            Some(spinner) => show_on_terminal(name, &spinner, received.into_iter()),
            None => show_in_log(&name, &console, received.into_iter().flatten()),
        });
        Self { progress: Progress::new(plan), interval, updates, thread }
    }
}

fn show_on_terminal(name: String, spinner: &ProgressBar, updates: impl Iterator<Item = Option<String>>) {
    let style = ProgressStyle::with_template("{spinner} {prefix}\n  {wide_msg}").expect("the template is valid");
    spinner.set_style(style);
    spinner.set_prefix(name);
    spinner.set_message("starting");
    let has_colour = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
    for update in updates {
        match update {
            Some(line) if has_colour => spinner.set_message(line),
            Some(line) => spinner.set_message(anstream::adapter::strip_str(&line).to_string()),
            None => spinner.tick(),
        }
    }
    spinner.finish_and_clear();
}

fn show_in_log(name: &str, console: &Console, lines: impl Iterator<Item = String>) {
    console.note(&format!("running {name}"));
    for line in lines {
        console.note(&format!("  {name}: {line}"));
    }
}
