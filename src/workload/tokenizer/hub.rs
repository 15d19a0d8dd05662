//! Finding a `tokenizer.json`: on disk, in the Hugging Face cache, or on the hub.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use reqwest::StatusCode;

use super::Tokenizer;
use crate::plan::Secret;

const FILE: &str = "tokenizer.json";
const LARGEST_FILE: usize = 256 << 20;

/// What the usual `HF_*` variables say.
pub struct Hub {
    cache: PathBuf,
    endpoint: String,
    token: Option<Secret>,
    offline: bool,
}

pub enum Found {
    File(PathBuf),
    /// A hub name that is not in the cache.
    OnHub,
}

impl Hub {
    pub fn from_environment() -> Self {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let folder = |name: &str| variable(name).map(PathBuf::from);
        let user_cache = folder("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let home = folder("HF_HOME").unwrap_or(user_cache.unwrap_or_else(std::env::temp_dir).join("huggingface"));
        let saved_token = || std::fs::read_to_string(folder("HF_TOKEN_PATH").unwrap_or(home.join("token"))).ok();
        let is_true = |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
        Self {
            cache: folder("HF_HUB_CACHE").unwrap_or(home.join("hub")),
            endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()),
            token: variable("HF_TOKEN").or_else(saved_token).map(|token| Secret::new(token.trim())),
            offline: variable("HF_HUB_OFFLINE").is_some_and(is_true),
        }
    }

    /// Uses no network.
    pub fn find(&self, name: &str) -> Result<Found, String> {
        let path = Path::new(name);
        match (path.is_dir(), path.exists()) {
            (true, _) if path.join(FILE).exists() => Ok(Found::File(path.join(FILE))),
            (true, _) => Err(format!("the folder has no `{FILE}`")),
            (false, true) => Ok(Found::File(path.to_owned())),
            _ if is_hub_name(name) => Ok(self.cached(name).map_or(Found::OnHub, Found::File)),
            _ => Err("there is no such file or folder, and it is not a hub name such as `owner/model`".into()),
        }
    }

    fn repository(&self, name: &str) -> PathBuf {
        self.cache.join(format!("models--{}", name.replace('/', "--")))
    }

    /// The snapshot that `main` names, or else any that has the file.
    fn cached(&self, name: &str) -> Option<PathBuf> {
        let snapshots = self.repository(name).join("snapshots");
        let main = std::fs::read_to_string(self.repository(name).join("refs/main")).map(|it| snapshots.join(it.trim()));
        let others = std::fs::read_dir(&snapshots).ok()?.flatten().map(|entry| entry.path()).sorted();
        main.into_iter().chain(others).map(|snapshot| snapshot.join(FILE)).find(|path| path.is_file())
    }

    /// Downloads into the cache, or says in a warning why the next run will have to download again.
    pub fn download(&self, name: &str) -> Result<(Tokenizer, Option<String>), String> {
        if self.offline {
            return Err(format!("it is not in `{}`, and `HF_HUB_OFFLINE` is set", self.cache.display()));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let (commit, bytes) = runtime.map_err(|error| error.to_string())?.block_on(self.fetch(name))?;
        let tokenizer = Tokenizer::parse(&bytes).map_err(|error| format!("the hub sent no `{FILE}`: {error}"))?;
        let unsaved = self.save(name, &commit, &bytes).err();
        Ok((tokenizer, unsaved.map(|error| format!("it cannot be kept in `{}`: {error}", self.cache.display()))))
    }

    async fn fetch(&self, name: &str) -> Result<(String, Vec<u8>), String> {
        let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        let client = client.read_timeout(Duration::from_secs(30)).timeout(Duration::from_secs(600));
        let url = format!("{}/{name}/resolve/main/{FILE}", self.endpoint.trim_end_matches('/'));
        let mut request = client.build().map_err(cause)?.get(url);
        if let Some(token) = self.token.as_ref().filter(|token| !token.expose().is_empty()) {
            request = request.bearer_auth(token.expose());
        }
        let mut response = request.send().await.map_err(cause)?;
        match response.status() {
            StatusCode::OK => {}
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                return Err(format!("the hub answered {status}; check the name, and set `HF_TOKEN` if it is gated"));
            }
            StatusCode::NOT_FOUND => return Err(format!("it is no file here, and the hub has no `{FILE}` for it")),
            status => return Err(format!("the hub answered {status}")),
        }
        // A redirect to a file store loses the header. Any name serves for finding the file again.
        let commit = response.headers().get("x-repo-commit").and_then(|value| value.to_str().ok());
        let commit = commit.filter(|commit| commit.len() == 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let commit = commit.unwrap_or("main").to_owned();
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(cause)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > LARGEST_FILE {
                return Err(format!("the hub's `{FILE}` is larger than 256 MiB"));
            }
        }
        Ok((commit, bytes))
    }

    fn save(&self, name: &str, commit: &str, bytes: &[u8]) -> std::io::Result<()> {
        let repository = self.repository(name);
        write_whole(&repository.join("snapshots").join(commit), FILE, bytes)?;
        // Other programs find a model's weights through this file, so one that is there stays as it is.
        match repository.join("refs/main").exists() {
            true => Ok(()),
            false => write_whole(&repository.join("refs"), "main", commit.as_bytes()),
        }
    }
}

/// Another run may be reading the same cache, and must not see half a file.
fn write_whole(folder: &Path, name: &str, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(folder.join(name)).map(drop).map_err(|error| error.error)
}

fn is_hub_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    name.split('/').count() <= 2 && name.split('/').all(is_part) && !name.ends_with(".json")
}

/// The innermost cause, without the URL, which may hold a password.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    format!("cannot download it from the hub: {}", causes.last().unwrap_or(&error))
}
