//! `benchrun init`: writes a starter library. It is a part of the one that ships in `scenarios/`, or with `--url`, one
//! that fits a measured server.

mod fit;
mod library;
mod load;
mod prober;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::report::style::printable;
use prober::{Prober, ServerArgs};

macro_rules! shipped {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../scenarios/", $name)))),*]
    };
}

const SHIPPED: [(&str, &str); 7] = shipped!(
    "benchrun.toml",
    "lib/slos.bench",
    "smoke.bench",
    "steady_chat.bench",
    "spike.bench",
    "step.bench",
    "gates/baseline.bench"
);

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write to
    #[arg(default_value = "scenarios")]
    dir: PathBuf,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn run(Args { dir, server }: Args, console: &Console) -> Result<Exit, Error> {
    let text = dir.to_string_lossy();
    let command = format!("benchrun {}", printable(&shlex::try_quote(&text).unwrap_or(text.clone())));
    if server.url.is_none() {
        let listing = write(&dir, &SHIPPED)?;
        let fitted = "benchrun init ANOTHER_DIR --url http://localhost:8000";
        console.print(&format!(
            "{listing}\nTo run it on the simulator:      {command}\nTo fit a library to a server:    {fitted}\n"
        ))?;
        return Ok(Exit::Passed);
    }
    check_free(&dir, library::FILES)?;
    let mut prober = Prober::new(&server, console)?;
    // A folder that cannot be made should show before any load.
    fs::create_dir_all(&dir).map_err(|error| cannot_write(&dir, &error))?;
    let fit = fit::measure(&mut prober, console)?;
    let target = prober.target();
    let texts = library::texts(&target, &fit);
    let listing = write(&dir, &library::FILES.into_iter().zip(texts).collect::<Vec<_>>())?;
    let variable = match target.url {
        Some(_) => String::new(),
        None => format!("The URL holds a secret, so it was not written. Set it in `{}`.\n", library::URL_VARIABLE),
    };
    console.print(&format!("{listing}\n{variable}To run it:  {command}\n"))?;
    Ok(Exit::Passed)
}

fn check_free<'a>(dir: &Path, names: impl IntoIterator<Item = &'a str>) -> Result<(), Error> {
    match names.into_iter().map(|name| dir.join(name)).find(|path| path.symlink_metadata().is_ok()) {
        Some(path) => Err(Error::bad_input(format!("`{}` already exists, so nothing was written", path.display()))),
        None => Ok(()),
    }
}

/// Gives a line for each file.
fn write(dir: &Path, files: &[(&str, impl AsRef<str>)]) -> Result<String, Error> {
    check_free(dir, files.iter().map(|(name, _)| *name))?;
    let mut listing = String::new();
    for (name, contents) in files {
        let path = dir.join(name);
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        let written = folder.and_then(|()| File::create_new(&path)?.write_all(contents.as_ref().as_bytes()));
        written.map_err(|error| cannot_write(&path, &error))?;
        listing += &format!("wrote {}\n", printable(&path.to_string_lossy()));
    }
    Ok(listing)
}

fn cannot_write(path: &Path, error: &std::io::Error) -> Error {
    Error::broken(format!("cannot write `{}`: {error}", path.display()))
}
