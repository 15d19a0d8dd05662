//! Which certificates a client trusts, and which one it presents.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use url::Url;

use crate::plan::Transport;

pub fn config(transport: &Transport, url: &Url) -> Result<ClientConfig, String> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| format!("cannot set up TLS: {error}"))?.dangerous();
    let ca_file = transport.ca_cert.as_deref().map(|path| CaFile::read(path, provider.clone())).transpose()?;
    let secure_proxy = transport.proxy.as_ref().is_some_and(|proxy| proxy.expose().scheme() == "https");
    let builder = match ca_file {
        _ if transport.insecure => builder.with_custom_certificate_verifier(Arc::new(AnyCertificate(provider))),
        Some(ca_file) => builder.with_custom_certificate_verifier(Arc::new(ca_file)),
        // Loading the system's roots takes time and memory, and fails on a machine that has none.
        None if url.scheme() == "http" && !secure_proxy => builder.cfg.with_root_certificates(RootCertStore::empty()),
        None => {
            let system = rustls_platform_verifier::Verifier::new(provider);
            let system = system.map_err(|error| format!("cannot load the system's certificates: {error}"))?;
            builder.with_custom_certificate_verifier(Arc::new(system))
        }
    };
    let mut config = match &transport.client_cert {
        Some(path) => {
            let pem = read_file("client_cert", path)?;
            let identity = certificates(&pem).zip(PrivateKeyDer::from_pem_slice(&pem).ok());
            let (chain, key) =
                identity.ok_or("`client_cert` is not a PEM file with a certificate and its private key")?;
            builder.with_client_auth_cert(chain, key).map_err(|error| format!("`client_cert`: {error}"))?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![if transport.http2 { "h2" } else { "http/1.1" }.into()];
    Ok(config)
}

/// The error leaves the path out, since a private key may have been given in its place.
fn read_file(key: &str, path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read the file that `{key}` names: {error}"))
}

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok().filter(|found| !found.is_empty())
}

/// Trusts the certificates of `ca_cert`. Like curl, it also accepts the two forms that `openssl req -x509` makes and
/// the web's rules forbid: a CA's own certificate as the server's, and a host that is named only in the subject.
#[derive(Debug)]
struct CaFile {
    web_rules: Arc<WebPkiServerVerifier>,
    certificates: Vec<CertificateDer<'static>>,
}

impl CaFile {
    fn read(path: &Path, provider: Arc<CryptoProvider>) -> Result<Self, String> {
        const NOT_PEM: &str = "`ca_cert` is not a PEM file with a certificate";
        let certificates = certificates(&read_file("ca_cert", path)?).ok_or(NOT_PEM)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        let web_rules = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        Ok(Self { web_rules: web_rules.map_err(|_| NOT_PEM)?, certificates })
    }
}

impl ServerCertVerifier for CaFile {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // webpki checks the dates first, then whether it is a CA, then the chain, and the name last.
        let outcome = match self.web_rules.verify_server_cert(certificate, intermediates, host, ocsp, now) {
            Err(error) if is_refused_as_a_ca(&error) && self.certificates.contains(certificate) => {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, host)
            }
            outcome => outcome.map(drop),
        };
        match outcome {
            Err(error) if !(lacks_alternative_names(&error) && has_common_name(certificate, host)) => Err(error),
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(&self, message: &[u8], by: &CertificateDer, signed: &DigitallySignedStruct) -> Signature {
        self.web_rules.verify_tls12_signature(message, by, signed)
    }

    fn verify_tls13_signature(&self, message: &[u8], by: &CertificateDer, signed: &DigitallySignedStruct) -> Signature {
        self.web_rules.verify_tls13_signature(message, by, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.web_rules.supported_verify_schemes()
    }
}

type Signature = Result<HandshakeSignatureValid, Error>;

fn is_refused_as_a_ca(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(cause)) = error else { return false };
    matches!(cause.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}

fn lacks_alternative_names(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }) = error else {
        return false;
    };
    presented.is_empty()
}

fn has_common_name(certificate: &CertificateDer, host: &ServerName) -> bool {
    /// The object identifier 2.5.4.3, in DER.
    const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];
    let Ok(parsed) = webpki::EndEntityCert::try_from(certificate) else { return false };
    let subject = parsed.subject();
    let Some(start) = memchr::memmem::rfind(subject, &COMMON_NAME) else { return false };
    let [_string_type, length, text @ ..] = &subject[start + COMMON_NAME.len()..] else { return false };
    text.get(..usize::from(*length)).is_some_and(|name| name.eq_ignore_ascii_case(host.to_str().as_bytes()))
}

/// For `insecure`.
#[derive(Debug)]
struct AnyCertificate(Arc<CryptoProvider>);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signature {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signature {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
