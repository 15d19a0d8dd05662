//! Finds the `.bench` files that a path stands for.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::syntax::Diagnostic;

/// A file stands for itself, and a folder for the `.bench` files under it, sorted, but for hidden ones.
pub fn discover(path: &Path) -> Result<Vec<PathBuf>, Box<Diagnostic>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_scenario = |path: &Path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("bench"));
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_scenario(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // A link back to a parent, or a broken link to something else, hides no scenario.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error)
                if error.path().is_some_and(|path| path.is_symlink() && !path.exists() && !is_scenario(path)) => {}
            Err(error) => return Err(Diagnostic::error(format!("cannot search `{}`: {error}", path.display())).into()),
        }
    }
    Ok(files)
}
