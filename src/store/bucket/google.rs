//! Google's `external_account` credentials (workload identity federation), which object_store cannot read.
//!
//! The file says where to get a token from another provider, such as GitHub Actions. That token is exchanged for a
//! Google token (RFC 8693), and then, if the file names a service account, for a token of that account.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use object_store::CredentialProvider;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::form_urlencoded;

use super::files::Attempts;
use super::retry::{Backoff, RETRY_TIME};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// Shorter than the life of any of these tokens, so that their expiry times need not be read.
const REUSE_TIME: Duration = Duration::from_secs(120);

pub struct ExternalAccount {
    file: CredentialsFile,
    client: Client,
    attempts: Attempts,
    cached: Mutex<Option<CachedToken>>,
}

struct CachedToken {
    credential: Arc<GcpCredential>,
    fetched_at: Instant,
}

#[derive(Deserialize)]
struct CredentialsFile {
    audience: String,
    subject_token_type: String,
    token_url: String,
    credential_source: CredentialSource,
    service_account_impersonation_url: Option<String>,
}

#[derive(Deserialize)]
struct CredentialSource {
    file: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    format: SourceFormat,
    /// Set only for an AWS source, whose `url` gives no token.
    environment_id: Option<String>,
}

#[derive(Default, Deserialize)]
struct SourceFormat {
    /// Set if the token is a field of a JSON object.
    subject_token_field_name: Option<String>,
}

impl ExternalAccount {
    /// `None` unless the builder would read a credentials file of this type.
    pub fn configured_in(
        builder: &GoogleCloudStorageBuilder,
        attempts: Attempts,
    ) -> object_store::Result<Option<Self>> {
        let preferred =
            [GoogleConfigKey::BearerToken, GoogleConfigKey::ServiceAccount, GoogleConfigKey::ServiceAccountKey];
        if preferred.iter().any(|key| builder.get_config_value(key).is_some()) {
            return Ok(None);
        }
        // object_store reports a file that cannot be read.
        let path = builder.get_config_value(&GoogleConfigKey::ApplicationCredentials);
        let json = path.and_then(|path| serde_json::from_slice::<Value>(&fs::read(path).ok()?).ok());
        let account = json.filter(|json| json["type"] == "external_account").map(|json| Self::new(json, attempts));
        account.transpose().map_err(store_error)
    }

    fn new(json: Value, attempts: Attempts) -> Result<Self, String> {
        // serde's message could quote a value, and the file holds a token.
        let file: CredentialsFile = serde_json::from_value(json).map_err(|_| {
            "an `external_account` file needs `audience`, `subject_token_type`, `token_url` and `credential_source`"
        })?;
        let source = &file.credential_source;
        if source.environment_id.is_some() || (source.file.is_none() && source.url.is_none()) {
            return Err("only an `external_account` whose `credential_source` is a `file` or a `url` is supported; \
                        put an access token in `GOOGLE_BEARER_TOKEN` instead"
                .into());
        }
        let client = Client::builder().timeout(RETRY_TIME).build().map_err(|error| error.to_string())?;
        Ok(Self { file, client, attempts, cached: Mutex::default() })
    }

    async fn credential(&self) -> Result<Arc<GcpCredential>, String> {
        let mut cached = self.cached.lock().await;
        if let Some(token) = cached.as_ref().filter(|token| token.fetched_at.elapsed() < REUSE_TIME) {
            return Ok(token.credential.clone());
        }
        let fetched_at = Instant::now();
        let federated = self.exchange(&self.subject_token().await?).await?;
        let bearer = match &self.file.service_account_impersonation_url {
            Some(url) => self.impersonate(url, &federated).await?,
            None => federated,
        };
        // object_store panics on a token that cannot go in a header.
        if !bearer.chars().all(|c| c.is_ascii_graphic()) {
            return Err("Google's access token is not printable ASCII".into());
        }
        let credential = Arc::new(GcpCredential { bearer });
        *cached = Some(CachedToken { credential: credential.clone(), fetched_at });
        Ok(credential)
    }

    async fn subject_token(&self) -> Result<String, String> {
        const STEP: &str = "the `credential_source`";
        let source = &self.file.credential_source;
        let text = match &source.file {
            Some(path) => fs::read_to_string(path).map_err(|error| format!("cannot read {STEP} `{path}`: {error}"))?,
            None => {
                let mut request = self.client.get(source.url.as_deref().unwrap_or_default());
                for (name, value) in &source.headers {
                    request = request.header(name, value);
                }
                self.send(STEP, request).await?
            }
        };
        match &source.format.subject_token_field_name {
            Some(name) => string_field(STEP, &text, name),
            None => Ok(text.trim().to_owned()),
        }
    }

    async fn exchange(&self, subject_token: &str) -> Result<String, String> {
        const STEP: &str = "Google's token exchange";
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
            .append_pair("requested_token_type", "urn:ietf:params:oauth:token-type:access_token")
            .append_pair("audience", &self.file.audience)
            .append_pair("scope", SCOPE)
            .append_pair("subject_token_type", &self.file.subject_token_type)
            .append_pair("subject_token", subject_token)
            .finish();
        let request = self.client.post(&self.file.token_url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        string_field(STEP, &self.send(STEP, request.body(form)).await?, "access_token")
    }

    async fn impersonate(&self, url: &str, federated_token: &str) -> Result<String, String> {
        const STEP: &str = "impersonating the service account";
        let request = self.client.post(url).bearer_auth(federated_token).header(CONTENT_TYPE, "application/json");
        let reply = self.send(STEP, request.body(json!({ "scope": [SCOPE] }).to_string())).await?;
        string_field(STEP, &reply, "accessToken")
    }

    /// Returns the reply's body. An error gives the status and the error code, since free text could echo a token.
    async fn send(&self, step: &str, request: RequestBuilder) -> Result<String, String> {
        let mut backoff = Backoff::new(self.attempts);
        loop {
            let attempt = request.try_clone().ok_or_else(|| format!("{step} has an invalid URL or header"))?;
            let (reason, may_recover) = match status_and_body(attempt).await {
                Ok((status, body)) if status.is_success() => return Ok(body),
                Ok((status, body)) => {
                    let code = error_code(&body).map(|code| format!(" ({code})")).unwrap_or_default();
                    (format!("{status}{code}"), status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
                }
                Err(error) => (error.without_url().to_string(), true),
            };
            if !may_recover || !backoff.wait().await {
                return Err(format!("{step} failed: {reason}"));
            }
        }
    }
}

impl CredentialProvider for ExternalAccount {
    type Credential = GcpCredential;

    // This is the signature that `async_trait` gives the method.
    fn get_credential<'this: 'future, 'future>(
        &'this self,
    ) -> Pin<Box<dyn Future<Output = object_store::Result<Arc<GcpCredential>>> + Send + 'future>> {
        Box::pin(async { self.credential().await.map_err(store_error) })
    }
}

/// Its fields hold tokens.
impl fmt::Debug for ExternalAccount {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("ExternalAccount").finish_non_exhaustive()
    }
}

async fn status_and_body(request: RequestBuilder) -> reqwest::Result<(StatusCode, String)> {
    let response = request.send().await?;
    Ok((response.status(), response.text().await?))
}

fn string_field(step: &str, json: &str, name: &str) -> Result<String, String> {
    let object: Value = serde_json::from_str(json).unwrap_or_default();
    object[name].as_str().map(String::from).ok_or_else(|| format!("{step} gave no `{name}`"))
}

/// OAuth's code, such as `invalid_grant`, or Google's, such as `PERMISSION_DENIED`.
fn error_code(body: &str) -> Option<String> {
    let reply: Value = serde_json::from_str(body).ok()?;
    let code = reply["error"].as_str().or(reply["error"]["status"].as_str())?;
    (code.len() <= 32 && code.chars().all(|c| c.is_ascii_alphabetic() || c == '_')).then(|| code.to_owned())
}

fn store_error(reason: String) -> object_store::Error {
    object_store::Error::Generic { store: "GCS", source: reason.into() }
}
