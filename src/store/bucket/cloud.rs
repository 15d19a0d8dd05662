//! S3, Google Cloud Storage and Azure Blob Storage, through object_store and its environment variables.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::buffered::BufWriter;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path as Key;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tokio::io::AsyncWriteExt;
use tokio::runtime::{Builder, Runtime};
use url::Url;

use super::scrub::scrubbed;
use super::{Effort, Files, Location};
use crate::store::naming;

/// How long a request is retried for, and how long one try may stay silent.
const PATIENCE: Duration = Duration::from_secs(30);
/// A file larger than this goes up in parts, of which S3 takes 10,000.
const PART_BYTES: usize = 8 << 20;
const MOST_PARTS: u64 = 9_000;
const ENDPOINTS: [&str; 5] =
    ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AZURE_ENDPOINT", "AZURE_STORAGE_ENDPOINT"];

pub struct Cloud {
    location: Location,
    store: Arc<dyn ObjectStore>,
    root: Key,
    variables: Vec<(String, String)>,
    runtime: Runtime,
}

impl Cloud {
    pub fn open(location: &Location, effort: Effort) -> io::Result<Self> {
        let refuse = |reason| io::Error::new(io::ErrorKind::InvalidInput, format!("cannot use `{location}`: {reason}"));
        let variables = variables(location.0.scheme()).map_err(refuse)?;
        let store = connect(&location.0, &variables, effort).map_err(|it| refuse(scrubbed(&it, &variables)))?;
        let root = Key::from_url_path(location.0.path()).map_err(|error| refuse(error.to_string()))?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { location: location.clone(), store, root, variables, runtime })
    }

    fn key(&self, name: &str) -> Key {
        let parts = name.split('/').filter(|part| !part.is_empty());
        parts.fold(self.root.clone(), |key, part| key.join(part))
    }

    fn failure(&self, action: &str, name: &str, error: object_store::Error) -> io::Error {
        let kind = match error {
            object_store::Error::AlreadyExists { .. } => io::ErrorKind::AlreadyExists,
            _ => io::ErrorKind::Other,
        };
        let reason = scrubbed(&error, &self.variables);
        io::Error::new(kind, format!("cannot {action} `{}/{name}`: {reason}", self.location))
    }
}

impl Files for Cloud {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let listing = self.runtime.block_on(self.store.list_with_delimiter(Some(&self.key(folder))));
        let listing = listing.map_err(|error| self.failure("list", folder, error))?;
        let keys = listing.objects.iter().map(|object| &object.location).chain(&listing.common_prefixes);
        Ok(keys.filter_map(Key::filename).map(String::from).collect())
    }

    fn download(&self, name: &str, to: &mut dyn io::Write) -> io::Result<()> {
        let failure = |error| self.failure("read", name, error);
        self.runtime.block_on(async {
            let mut chunks = self.store.get(&self.key(name)).await.map_err(failure)?.into_stream();
            while let Some(chunk) = chunks.next().await {
                to.write_all(&chunk.map_err(failure)?)?;
            }
            Ok(())
        })
    }

    fn upload(&self, name: &str, from: &Path) -> io::Result<()> {
        let mut file = File::open(from).map_err(naming(from))?;
        let part_bytes = PART_BYTES.max((file.metadata()?.len() / MOST_PARTS) as usize);
        let mut writer =
            BufWriter::with_capacity(self.store.clone(), self.key(name), part_bytes).with_max_concurrency(2);
        self.runtime.block_on(async {
            loop {
                let mut chunk = Vec::new();
                if (&mut file).take(1 << 20).read_to_end(&mut chunk).map_err(naming(from))? == 0 {
                    let finished = writer.shutdown().await;
                    let reason = |error| scrubbed(&error, &self.variables);
                    let failure = |error| format!("cannot write `{}/{name}`: {}", self.location, reason(error));
                    return finished.map_err(|error| io::Error::other(failure(error)));
                }
                writer.put(chunk.into()).await.map_err(|error| self.failure("write", name, error))?;
            }
        })
    }

    fn create(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        let key = self.key(name);
        let put = self.store.put_opts(&key, contents.to_vec().into(), PutMode::Create.into());
        self.runtime.block_on(put).map(drop).map_err(|error| self.failure("write", name, error))
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.runtime.block_on(self.store.delete(&self.key(name))).map_err(|error| self.failure("delete", name, error))
    }
}

/// The provider's variables, without the newline that a secret store leaves at the end. object_store panics on a
/// value that cannot go in a header or a URL, so those are refused here.
fn variables(scheme: &str) -> Result<Vec<(String, String)>, String> {
    let prefix = match scheme {
        "s3" => "AWS_",
        "gs" => "GOOGLE_",
        _ => "AZURE_",
    };
    let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let check = |(name, value): (String, String)| {
        let value = value.trim();
        let is_url = || Url::parse(value).is_ok_and(|url| url.scheme().starts_with("http")) && !value.contains(' ');
        if ENDPOINTS.contains(&name.as_str()) && !is_url() {
            return Err(format!("`{name}` is not an http or https URL"));
        }
        if name.ends_with("_REGION") && !value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(format!("`{name}` is not the name of a region"));
        }
        if !value.starts_with('{') && value.contains(char::is_control) {
            return Err(format!("`{name}` holds a line break or another control character"));
        }
        Ok((name, value.to_owned()))
    };
    all.filter(|(name, value)| name.starts_with(prefix) && !value.trim().is_empty()).map(check).collect()
}

fn connect(url: &Url, variables: &[(String, String)], effort: Effort) -> object_store::Result<Arc<dyn ObjectStore>> {
    let retry = RetryConfig {
        backoff: BackoffConfig { init_backoff: Duration::from_millis(250), max_backoff: PATIENCE / 6, base: 3.0 },
        max_retries: if matches!(effort, Effort::Retry) { 10 } else { 0 },
        retry_timeout: PATIENCE,
    };
    // A limit on the whole request would cut a large file short. Plain http is used only if an endpoint says so.
    let client = ClientOptions::new().with_timeout_disabled().with_read_timeout(PATIENCE).with_allow_http(true);
    let name = url.host_str().unwrap_or_default();
    Ok(match url.scheme() {
        "s3" => {
            let builder = AmazonS3Builder::new().with_client_options(client).with_retry(retry);
            Arc::new(configured(builder, variables, AmazonS3Builder::with_config).with_bucket_name(name).build()?)
        }
        "gs" => {
            let builder = GoogleCloudStorageBuilder::from_env().with_client_options(client).with_retry(retry);
            let builder = configured(builder, variables, GoogleCloudStorageBuilder::with_config);
            Arc::new(builder.with_bucket_name(name).build()?)
        }
        _ => {
            let builder = MicrosoftAzureBuilder::from_env().with_client_options(client).with_retry(retry);
            let builder = configured(builder, variables, MicrosoftAzureBuilder::with_config);
            Arc::new(builder.with_container_name(name).build()?)
        }
    })
}

fn configured<B, K: FromStr>(builder: B, variables: &[(String, String)], set: impl Fn(B, K, String) -> B) -> B {
    let known = variables.iter().filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value.clone())));
    known.fold(builder, |builder, (key, value)| set(builder, key, value))
}
