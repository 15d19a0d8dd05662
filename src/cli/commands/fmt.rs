//! `benchrun fmt`: lays out scenario files in the standard way.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use tempfile::NamedTempFile;

use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::compile::discover;
use crate::report::style::printable;
use crate::syntax::{self, Source};

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, and folders to search for them
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Change nothing, and exit with 1 if a file would change
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let files = args.paths.iter().map(|path| discover(path).map_err(|error| vec![*error]));
    let files: Vec<_> = files.flatten_ok().try_collect()?;
    if files.is_empty() {
        return Err(Error::bad_input("nothing to format: found no `.bench` file"));
    }
    let mut changed = false;
    let mut errors = Vec::new();
    for file in files.iter().unique() {
        match format_file(file, args.check) {
            Ok(None) => {}
            Ok(Some(name)) => {
                changed = true;
                let verb = if args.check { "would change" } else { "formatted" };
                console.print(&format!("{verb} {}\n", printable(&name)))?;
            }
            Err(error) => errors.push(error),
        }
    }
    match errors.iter().map(|error| error.exit).min_by_key(|&exit| exit as u8) {
        Some(exit) => {
            Err(Error { exit, diagnostics: errors.into_iter().flat_map(|error| error.diagnostics).collect() })
        }
        None if changed && args.check => Ok(Exit::Failed),
        None => Ok(Exit::Passed),
    }
}

/// Returns the file's name if formatting changes it.
fn format_file(path: &Path, only_check: bool) -> Result<Option<String>, Error> {
    let source = Source::read(path).map_err(Error::bad_input)?;
    let name = &source.name;
    let formatted = syntax::format(&source)?;
    if formatted == source.text {
        return Ok(None);
    }
    let formatted = if source.crlf { formatted.replace('\n', "\r\n") } else { formatted };
    Source::decode(name, &source.folder, formatted.as_bytes())
        .map_err(|reason| Error::bad_input(format!("once formatted, {reason}")))?;
    if !only_check {
        replace(path, &formatted).map_err(|error| Error::broken(format!("cannot write `{name}`: {error}")))?;
    }
    Ok(Some(name.clone()))
}

/// Replaces the file atomically. A symbolic link stays a link, and permissions are kept.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let real = path.canonicalize()?;
    let metadata = fs::metadata(&real)?;
    if metadata.permissions().readonly() || !metadata.is_file() {
        return Err(io::Error::other("it is read-only, or not a plain file"));
    }
    let mut file = NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(metadata.permissions())?;
    file.as_file().sync_all()?;
    file.persist(&real)?;
    Ok(())
}
