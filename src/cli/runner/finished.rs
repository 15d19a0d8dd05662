//! A run whose results are saved: what is left is to upload them, print the closing lines and choose the exit code.

use std::path::PathBuf;

use super::options::RunOptions;
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::signals::Signals;
use crate::engine::Engine;
use crate::store::RunWriter;
use crate::summary::RunResult;
use crate::verdict::Verdict;

pub struct Finished {
    pub result: RunResult,
    pub folder: PathBuf,
    /// Not `Passed` if the results or the output could not be written.
    exit: Exit,
    signals: Signals,
    /// Dropping it waits for a launched server, which writes its log to the folder until it stops.
    _engine: Engine,
    /// It holds the folder's lock, so it is dropped last.
    _writer: RunWriter,
}

impl Finished {
    pub(super) fn new(result: RunResult, exit: Exit, signals: Signals, engine: Engine, writer: RunWriter) -> Self {
        Self { result, folder: writer.folder().to_owned(), exit, signals, _engine: engine, _writer: writer }
    }

    pub fn conclude(&self, options: &RunOptions, console: &Console) -> Exit {
        if !options.output.quiet {
            console.note(&format!("results in {}", self.folder.display()));
        }
        let uploaded = console.report_error(options.upload.upload(&self.folder, options.output.overwrite, console));
        let shown = console.report_error(match options.shard {
            Some(shard) => options.output.show_shard(shard, &self.result, console),
            None => options.output.show_run(&self.result, console).map(drop),
        });
        // A shard has no verdict, unless it could not run.
        let has_verdict = options.shard.is_none() || self.result.verdict == Verdict::Error;
        let verdict = if has_verdict { self.result.verdict.into() } else { Exit::Passed };
        [uploaded, shown, verdict].into_iter().chain(self.signals.received()).fold(self.exit, Exit::or)
    }
}
