//! Builds object_store's client for S3, Google Cloud Storage or Azure from the environment.

use std::str::FromStr;
use std::sync::Arc;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use url::Url;

use super::files::Attempts;
use super::google::ExternalAccount;
use super::retry::{BACKOFF_FACTOR, FIRST_BACKOFF, LONGEST_BACKOFF, RETRY_TIME};

const ENDPOINTS: [&str; 6] = [
    "AWS_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AZURE_ENDPOINT",
    "AZURE_STORAGE_ENDPOINT",
    "GOOGLE_BASE_URL",
];

/// An environment variable's name and value.
pub type Variable = (String, String);

/// The provider's environment variables, without the trailing newline that secret stores often add. object_store
/// panics on a value that cannot go in a header or a URL, so those are refused here.
pub fn variables(scheme: &str) -> Result<Vec<Variable>, String> {
    let prefix = match scheme {
        "s3" => "AWS_",
        "gs" => "GOOGLE_",
        _ => "AZURE_",
    };
    let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let check = |(name, value): Variable| {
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

pub fn connect(url: &Url, variables: &[Variable], attempts: Attempts) -> object_store::Result<Arc<dyn ObjectStore>> {
    let retry = RetryConfig {
        backoff: BackoffConfig { init_backoff: FIRST_BACKOFF, max_backoff: LONGEST_BACKOFF, base: BACKOFF_FACTOR },
        max_retries: attempts.retries(),
        retry_timeout: RETRY_TIME,
    };
    // A limit on the whole request would cut a large file short. Plain http is used only if an endpoint says so.
    let client = ClientOptions::new().with_timeout_disabled().with_read_timeout(RETRY_TIME).with_allow_http(true);
    let name = url.host_str().unwrap_or_default();
    Ok(match url.scheme() {
        "s3" => {
            let builder = AmazonS3Builder::new().with_client_options(client).with_retry(retry);
            Arc::new(configured(builder, variables, AmazonS3Builder::with_config).with_bucket_name(name).build()?)
        }
        "gs" => {
            let builder = GoogleCloudStorageBuilder::from_env().with_client_options(client).with_retry(retry);
            let mut builder = configured(builder, variables, GoogleCloudStorageBuilder::with_config);
            if let Some(account) = ExternalAccount::configured_in(&builder, attempts)? {
                builder = builder.with_credentials(Arc::new(account));
            }
            Arc::new(builder.with_bucket_name(name).build()?)
        }
        _ => {
            let builder = MicrosoftAzureBuilder::from_env().with_client_options(client).with_retry(retry);
            let builder = configured(builder, variables, MicrosoftAzureBuilder::with_config);
            Arc::new(builder.with_container_name(name).build()?)
        }
    })
}

/// Passes the builder every variable that it knows.
fn configured<B, K: FromStr>(mut builder: B, variables: &[Variable], set: impl Fn(B, K, String) -> B) -> B {
    for (name, value) in variables {
        if let Ok(key) = name.to_lowercase().parse() {
            builder = set(builder, key, value.clone());
        }
    }
    builder
}
