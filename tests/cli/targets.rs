//! Reaching a server: readiness, models, TLS, proxies and its metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::mock::{Mock, Received, Wire, free_port, pause};
use crate::support::{Finished, Project};

const TWO: &str = "stage s { rate = inf; requests = 2 }";

fn run(source: String) -> Finished {
    Project::new().file("a.bench", source).run("a.bench")
}

/// Replies to posts, and answers every GET with `get`.
fn with_get(get: impl Fn(&Received, &mut Wire) -> std::io::Result<()> + Send + Sync + 'static) -> Mock {
    Mock::routed(
        None,
        move |request, wire| if request.head.starts_with("post") { wire.reply(3) } else { get(request, wire) },
    )
}

#[test]
fn the_load_waits_for_a_server_that_is_still_loading() {
    let loading = || {
        let checks = AtomicUsize::new(0);
        with_get(move |_, wire| wire.whole(if checks.fetch_add(1, SeqCst) < 2 { 503 } else { 200 }, "{}"))
    };
    run(loading().scenario("model = \"m\"", TWO)).exits(3).says("503").says("ready_timeout");
    let server = loading();
    run(server.scenario("model = \"m\"; ready_timeout = 1m", TWO)).exits(0);
    assert_eq!(server.posts().len(), 2);
}

#[test]
fn the_model_is_the_servers_only_if_it_lists_just_one() {
    let server = Mock::answering_after(0);
    run(server.scenario("", TWO)).exits(0);
    assert_eq!(server.posts()[0].body["model"], "mock");

    let server = with_get(|_, wire| wire.whole(200, r#"{"data":[{"id":"base"},{"id":"lora"}]}"#));
    run(server.scenario("", TWO)).exits(3).says("`base`, `lora`");
    assert_eq!(server.posts().len(), 0);
}

#[test]
fn a_second_target_that_is_down_stops_the_first_ones_load() {
    let server = Mock::answering_after(0);
    let config =
        format!("[target.a]\nurl = \"{}\"\n[target.b]\nurl = \"http://127.0.0.1:{}\"\n", server.url, free_port());
    let source = format!("scenario \"both\" {{ targets = [a, b]; dataset synthetic {{}}; {TWO} }}");
    Project::new().file("benchrun.toml", config).file("a.bench", source).run("a.bench").exits(3);
    assert_eq!(server.posts().len(), 0);
}

#[test]
fn a_proxy_is_used_only_when_the_target_names_it() {
    let (server, proxy) = (Mock::answering_after(0), Mock::answering_after(0));
    let project = Project::new().file("a.bench", server.scenario("", TWO));
    let output =
        project.command("a.bench").env("http_proxy", &proxy.url).env("ALL_PROXY", &proxy.url).output().unwrap();
    Finished::from(output).exits(0);
    assert_eq!((server.posts().len(), proxy.connections()), (2, 0));

    run(server.scenario(&format!("proxy = \"{}\"", proxy.url), TWO)).exits(0);
    assert_eq!((server.posts().len(), proxy.posts().len()), (2, 2));
}

/// A server with a certificate from its own authority, and a folder with `ca.pem` and `client.pem`.
fn secure_server(wants_client_cert: bool) -> (Mock, Project) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &authority).unwrap();

    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = match wants_client_cert {
        true => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap(),
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_client_cert_verifier(verifier);
    let config =
        config.with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    let server = Mock::routed(Some(config.unwrap()), |_, wire| wire.reply(3));
    (
        server,
        Project::new().file("ca.pem", authority.pem()).file("client.pem", certificate.pem() + &key.serialize_pem()),
    )
}

fn run_secure((server, project): &(Mock, Project), keys: &str) -> Finished {
    project.write("a.bench", server.scenario(&format!("model = \"m\"; {keys}"), TWO));
    project.run("a.bench")
}

#[test]
fn https_checks_the_certificate_unless_told_not_to() {
    let secure = secure_server(false);
    run_secure(&secure, "").exits(3).says("certificate");
    run_secure(&secure, "ca_cert = \"ca.pem\"").exits(0);
    run_secure(&secure, "insecure = true").exits(0);
    run_secure(&secure, "ca_cert = \"a.bench\"").exits(2).says("not a PEM file");
    assert_eq!(secure.0.posts().len(), 4);
}

#[test]
fn a_client_certificate_is_presented() {
    let secure = secure_server(true);
    run_secure(&secure, "ca_cert = \"ca.pem\"").exits(3);
    run_secure(&secure, "ca_cert = \"ca.pem\"; client_cert = \"client.pem\"").exits(0);
}

#[test]
fn a_metrics_endpoint_that_hangs_leaves_only_what_needs_it_inconclusive() {
    let server =
        with_get(|request, wire| if request.head.contains("/metrics") { wire.hang() } else { wire.whole(200, "") });
    run(server.scenario("model = \"m\"", TWO)).exits(0);
    run(server.scenario("model = \"m\"", &format!("{TWO}\nassert server(\"queue\").max < 9")))
        .exits(4)
        .says("seen for 0%");
}

#[test]
fn a_counter_is_read_before_and_after_the_load_and_another_host_gets_no_key() {
    let readings = AtomicUsize::new(0);
    let exporter = with_get(move |request, wire| {
        assert!(!request.head.contains("authorization"));
        let total = if readings.fetch_add(1, SeqCst) == 0 { 100 } else { 106 };
        wire.whole(200, &format!("tokens_total {total}\n"))
    });
    let keys = format!("api_key = \"sk-test\"; metrics_url = \"{}/metrics\"", exporter.url);
    let body = format!("{TWO}\nassert server(\"tokens_total\").increase == 6");
    run(Mock::answering_after(0).scenario(&keys, &body)).exits(0);
}

#[test]
fn no_request_is_sent_on_a_connection_that_llama_cpp_is_about_to_close() {
    let server = Mock::routed(None, |request, wire| {
        if request.head.starts_with("get") {
            return wire.raw("HTTP/1.1 200 OK\r\nserver: llama.cpp\r\ncontent-length: 0\r\n\r\n");
        }
        wire.reply(3)?;
        pause(200);
        wire.cut()
    });
    run(server.scenario("model = \"m\"", "stage s { concurrency = 1; requests = 5 }")).exits(0);
}
