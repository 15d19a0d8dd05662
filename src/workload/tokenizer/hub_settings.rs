//! The `HF_*` environment variables, read as `huggingface_hub` reads them.

use std::path::PathBuf;
use std::{env, fs};

use regex::{Captures, Regex};

use crate::plan::Secret;

pub struct HubSettings {
    /// The cache of `huggingface_hub`. benchrun only reads it.
    pub shared_cache: PathBuf,
    /// benchrun's folder in the place that `huggingface_hub` sets aside for other programs.
    pub downloads: PathBuf,
    pub endpoint: String,
    pub token: Option<Secret>,
    pub is_offline: bool,
}

impl HubSettings {
    pub fn from_environment() -> Self {
        let user_cache = path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = path("HF_HOME").unwrap_or_else(|| user_cache.unwrap_or_else(env::temp_dir).join("huggingface"));
        let assets = path("HF_ASSETS_CACHE").or_else(|| path("HUGGINGFACE_ASSETS_CACHE"));
        let saved_token = || fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or(home.join("token"))).ok();
        let token = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved_token);
        let is_true = |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
        Self {
            shared_cache: path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).unwrap_or(home.join("hub")),
            downloads: assets.unwrap_or(home.join("assets")).join("benchrun"),
            endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()),
            token: token.as_deref().map(str::trim).filter(|token| !token.is_empty()).map(Secret::new),
            is_offline: variable("HF_HUB_OFFLINE").is_some_and(is_true),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Expands `~`, `$NAME` and `${NAME}`, which no shell has expanded if the variable was set in a CI file.
fn path(name: &str) -> Option<PathBuf> {
    let value = variable(name)?;
    let reference = Regex::new(r"\$(?:([A-Za-z0-9_]+)|\{([^}]*)\})").expect("the pattern is valid");
    let expanded = reference.replace_all(&value, |found: &Captures| {
        let (whole, [name]) = found.extract();
        env::var(name).unwrap_or_else(|_| whole.to_owned())
    });
    let expanded = PathBuf::from(&*expanded);
    Some(match (expanded.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => expanded,
    })
}
