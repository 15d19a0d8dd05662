//! Files in S3, Google Cloud Storage or Azure Blob Storage, through object_store.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use futures_util::StreamExt;
use object_store::buffered::BufWriter;
use object_store::client::{HttpError, HttpErrorKind};
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;
use tokio::runtime::{Builder, Runtime};

use super::connect::{self, Variable};
use super::files::{Attempts, Files};
use super::location::Location;
use super::retry::Backoff;
use super::scrub::scrubbed;
use crate::store::files::naming;

/// A larger file is uploaded in parts.
const PART_BYTES: usize = 8 << 20;
/// S3 accepts 10,000.
const MOST_PARTS: u64 = 9_000;
const READ_BYTES: u64 = 1 << 20;

pub struct Cloud {
    location: Location,
    store: Arc<dyn ObjectStore>,
    root: Key,
    attempts: Attempts,
    variables: Vec<Variable>,
    runtime: Runtime,
}

impl Cloud {
    pub fn open(location: &Location, attempts: Attempts) -> io::Result<Self> {
        let url = location.url();
        let refuse = |reason| io::Error::other(format!("cannot use `{location}`: {reason}"));
        let variables = connect::variables(url.scheme()).map_err(refuse)?;
        let store =
            connect::connect(url, &variables, attempts).map_err(|error| refuse(scrubbed(&error, &variables)))?;
        let root = Key::from_url_path(url.path()).map_err(|error| refuse(error.to_string()))?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { location: location.clone(), store, root, attempts, variables, runtime })
    }

    fn key(&self, name: &str) -> Key {
        let parts = name.split('/').filter(|part| !part.is_empty());
        parts.fold(self.root.clone(), |key, part| key.join(part))
    }

    fn failure(&self, action: &str, name: &str, error: &dyn Error) -> io::Error {
        io::Error::other(format!("cannot {action} `{}/{name}`: {}", self.location, scrubbed(error, &self.variables)))
    }

    async fn get(&self, key: &Key) -> object_store::Result<Option<Vec<u8>>> {
        match self.store.get(key).await {
            Ok(found) => Ok(Some(found.bytes().await?.into())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// object_store retries neither a 409 nor a reset connection on a conditional write.
    async fn create_or_get(&self, key: &Key, contents: &[u8]) -> object_store::Result<Vec<u8>> {
        let mut backoff = Backoff::new(self.attempts);
        loop {
            let created = self.store.put_opts(key, contents.to_vec().into(), PutMode::Create.into()).await;
            let Err(error) = created else { return Ok(contents.to_vec()) };
            if matches!(error, object_store::Error::AlreadyExists { .. }) {
                // S3's 409 is reported this way too. It means only that another write was under way, which may
                // itself have failed.
                if let Some(existing) = self.get(key).await? {
                    return Ok(existing);
                }
            } else if !lost_its_reply(&error) {
                return Err(error);
            }
            if !backoff.wait().await {
                return Err(error);
            }
        }
    }

    /// object_store does not retry a delete after a reset connection.
    async fn delete_if_present(&self, key: &Key) -> object_store::Result<()> {
        let mut backoff = Backoff::new(self.attempts);
        loop {
            match self.store.delete(key).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(()),
                Err(error) if lost_its_reply(&error) && backoff.wait().await => {}
                result => return result,
            }
        }
    }
}

impl Files for Cloud {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let listing = self.runtime.block_on(self.store.list_with_delimiter(Some(&self.key(folder))));
        let listing = listing.map_err(|error| self.failure("list", folder, &error))?;
        let keys = listing.objects.iter().map(|object| &object.location).chain(&listing.common_prefixes);
        Ok(keys.filter_map(Key::filename).map(String::from).collect())
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.runtime.block_on(self.get(&self.key(name))).map_err(|error| self.failure("read", name, &error))
    }

    fn read_each(&self, names: &[String]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let read = async |name: &String| self.get(&self.key(name)).await.map_err(|it| self.failure("read", name, &it));
        self.runtime.block_on(futures_util::future::try_join_all(names.iter().map(read)))
    }

    fn download(&self, name: &str, to: &mut dyn io::Write) -> io::Result<()> {
        let failure = |error: object_store::Error| self.failure("read", name, &error);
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
                if (&mut file).take(READ_BYTES).read_to_end(&mut chunk).map_err(naming(from))? == 0 {
                    return writer.shutdown().await.map_err(|error| self.failure("write", name, &error));
                }
                writer.put(chunk.into()).await.map_err(|error| self.failure("write", name, &error))?;
            }
        })
    }

    fn put_if_absent(&self, name: &str, contents: &[u8]) -> io::Result<Vec<u8>> {
        let stored = self.runtime.block_on(self.create_or_get(&self.key(name), contents));
        stored.map_err(|error| self.failure("write", name, &error))
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let deleted = self.runtime.block_on(self.delete_if_present(&self.key(name)));
        deleted.map_err(|error| self.failure("delete", name, &error))
    }
}

/// Whether the connection failed after the request may have been sent. object_store has retried any earlier failure.
fn lost_its_reply(error: &object_store::Error) -> bool {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    let transport = causes.find_map(|cause| cause.downcast_ref::<HttpError>());
    transport.is_some_and(|error| !matches!(error.kind(), HttpErrorKind::Connect | HttpErrorKind::Request))
}
