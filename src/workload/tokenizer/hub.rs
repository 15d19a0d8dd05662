//! Finds a model's `tokenizer.json` in the Hugging Face cache, or downloads it into a folder of benchrun's own.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Response, StatusCode};

use super::hub_settings::HubSettings;
use super::model::Tokenizer;

pub const FILE_NAME: &str = "tokenizer.json";
const MAX_FILE_BYTES: usize = 256 << 20;
/// The wait before each retry, unless the hub asks for another.
const RETRY_SECONDS: [u64; 4] = [1, 2, 4, 8];
const MAX_RETRY_SECONDS: u64 = 60;

/// `model` or `owner/model`.
pub fn is_model_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    name.split('/').count() <= 2 && name.split('/').all(is_part) && !name.ends_with(".json")
}

/// In order: the shared cache's snapshot of `main`, an earlier download, and any other snapshot.
pub fn find_cached(settings: &HubSettings, model: &str) -> Option<PathBuf> {
    let repository = settings.shared_cache.join(folder_name(model));
    let snapshots = repository.join("snapshots");
    let main = fs::read_to_string(repository.join("refs/main")).map(|commit| snapshots.join(commit.trim()));
    let others = fs::read_dir(&snapshots).into_iter().flatten().flatten().map(|entry| entry.path()).sorted();
    let folders = main.into_iter().chain([settings.downloads.join(folder_name(model))]).chain(others);
    folders.map(|folder| folder.join(FILE_NAME)).find(|file| file.is_file())
}

fn folder_name(model: &str) -> String {
    format!("models--{}", model.replace('/', "--"))
}

/// Adds a warning if the file cannot be saved for the next run.
pub fn download(settings: &HubSettings, model: &str, warnings: &mut Vec<String>) -> Result<Tokenizer, String> {
    if settings.is_offline {
        return Err(format!("it is not in `{}`, and `HF_HUB_OFFLINE` is set", settings.shared_cache.display()));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let bytes = runtime.map_err(|error| error.to_string())?.block_on(fetch(settings, model))?;
    let tokenizer = Tokenizer::parse(&bytes).map_err(|error| format!("the hub sent no `{FILE_NAME}`: {error}"))?;
    if let Err(error) = save(&settings.downloads.join(folder_name(model)), &bytes) {
        warnings.push(format!("it cannot be kept in `{}`: {error}", settings.downloads.display()));
    }
    Ok(tokenizer)
}

async fn fetch(settings: &HubSettings, model: &str) -> Result<Vec<u8>, String> {
    let mut response = request_with_retries(settings, model).await.map_err(describe)?;
    match response.status() {
        StatusCode::OK => {}
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            return Err(format!("the hub answered {status}; check the name, and set `HF_TOKEN` if it is gated"));
        }
        StatusCode::NOT_FOUND => return Err(format!("there is no such file, and the hub has no `{FILE_NAME}` for it")),
        status => return Err(format!("the hub answered {status}")),
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_FILE_BYTES {
            return Err(format!("the hub's `{FILE_NAME}` is larger than 256 MiB"));
        }
    }
    Ok(bytes)
}

async fn request_with_retries(settings: &HubSettings, model: &str) -> reqwest::Result<Response> {
    let client = Client::builder().connect_timeout(Duration::from_secs(10)).read_timeout(Duration::from_secs(30));
    let client = client.timeout(Duration::from_secs(600)).build()?;
    let url = format!("{}/{model}/resolve/main/{FILE_NAME}", settings.endpoint.trim_end_matches('/'));
    let mut waits = RETRY_SECONDS.into_iter();
    loop {
        let mut request = client.get(&url);
        if let Some(token) = &settings.token {
            request = request.bearer_auth(token.expose());
        }
        let response = request.send().await?;
        let is_temporary = response.status() == StatusCode::TOO_MANY_REQUESTS || response.status().is_server_error();
        let Some(default_wait) = waits.next().filter(|_| is_temporary) else { return Ok(response) };
        let asked_wait = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        tokio::time::sleep(Duration::from_secs(asked_wait.unwrap_or(default_wait).min(MAX_RETRY_SECONDS))).await;
    }
}

/// Another run, perhaps another user's, may read the file. So it appears whole, with the permissions of a new file.
fn save(folder: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(folder.join(FILE_NAME))?;
    Ok(())
}

/// The innermost cause, without the URL, which may hold a password.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    format!("cannot download it from the hub: {}", causes.last().unwrap_or(&error))
}
