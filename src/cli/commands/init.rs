//! `benchrun init`: writes a starter library, which is part of the one that ships in `scenarios/`.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::report::style::printable;

macro_rules! shipped {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../scenarios/", $name)))),*]
    };
}

const FILES: [(&str, &str); 6] =
    shipped!("benchrun.toml", "lib/slos.bench", "smoke.bench", "steady_chat.bench", "spike.bench", "step.bench");

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write to
    #[arg(default_value = "scenarios")]
    dir: PathBuf,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let files = FILES.map(|(name, contents)| (args.dir.join(name), contents));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Error::bad_input(format!("`{}` already exists, so nothing was written", path.display())));
    }
    let mut listing = String::new();
    for (path, contents) in &files {
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        let written = folder.and_then(|()| File::create_new(path)?.write_all(contents.as_bytes()));
        written.map_err(|error| Error::broken(format!("cannot write `{}`: {error}", path.display())))?;
        listing += &format!("wrote {}\n", printable(&path.to_string_lossy()));
    }
    let dir = args.dir.to_string_lossy();
    let dir = printable(&shlex::try_quote(&dir).unwrap_or(dir.clone()));
    console.print(&format!(
        "{listing}\nOn the simulator:  benchrun {dir}\nOn your server:    benchrun {dir} --url http://localhost:8000\n"
    ))?;
    Ok(Exit::Passed)
}
