//! Reaching a server: readiness, models, TLS, proxies and its metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::mock::{Mock, Received, Wire, free_port};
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

/// A server that answers `loading` the first three times that it is asked for `route`, and refuses posts until then.
fn loading(route: &'static str, loading: (u16, &'static str), list: &'static str) -> Mock {
    let checks = AtomicUsize::new(0);
    Mock::routed(None, move |request, wire| match request.head.split(' ').take(2).collect::<Vec<_>>()[..] {
        ["post", _] if checks.load(SeqCst) <= 3 => wire.whole(404, "no such model"),
        ["post", path] if path.starts_with("/v2") => wire.whole(200, r#"{"text_output":" a"}"#),
        ["post", _] => wire.reply(3),
        [_, path] if path == route && checks.fetch_add(1, SeqCst) < 3 => wire.whole(loading.0, loading.1),
        _ => wire.whole(200, list),
    })
}

#[test]
fn ready_means_that_the_model_can_answer() {
    let list = r#"{"data":[{"id":"m"}]}"#;
    let triton = "backend = \"triton\"; model = \"m\"; stream = false; ignore_eos = false";
    for (server, keys) in [
        (loading("/v1/models", (200, r#"{"data":[]}"#), list), ""),
        (loading("/v1/models", (200, r#"{"data":[]}"#), list), "model = \"m\""),
        (loading("/health", (503, ""), list), ""),
        (loading("/v2/models/m/ready", (400, ""), list), triton),
    ] {
        run(server.scenario(&format!("ready_timeout = 1m; {keys}"), TWO)).exits(0);
    }
    run(loading("/v2/models/m/ready", (400, ""), list).scenario(triton, TWO)).exits(3).says("400");
}

#[test]
fn a_gateway_is_never_asked_for_its_costly_health_check_and_may_list_nothing() {
    let gateway = with_get(|request, wire| {
        let status = if request.head.contains("/health") { 503 } else { 200 };
        wire.whole(status, r#"{"data":[{"id":"m","owned_by":"openai"}]}"#)
    });
    run(gateway.scenario("ready_timeout = 1h", TWO)).exits(0);
    let lists_nothing = with_get(|_, wire| wire.whole(200, r#"{"data":[]}"#));
    run(lists_nothing.scenario("model = \"m\"; ready_timeout = 300ms", TWO)).exits(0);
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

/// A server whose certificate is its own authority, as `openssl req -x509` makes it. It is in `ca.pem`.
fn self_signed_server(change: impl FnOnce(&mut CertificateParams)) -> (Mock, Project) {
    let mut params = CertificateParams::new(["localhost".into()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    change(&mut params);
    let key = KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config =
        config.with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    (Mock::routed(Some(config.unwrap()), |_, wire| wire.reply(3)), Project::new().file("ca.pem", certificate.pem()))
}

#[test]
fn a_self_signed_certificate_is_trusted_only_if_it_is_the_named_one_in_date_and_for_this_host() {
    let named_only_in_subject = |host: &'static str| {
        self_signed_server(move |params| {
            params.subject_alt_names.clear();
            params.distinguished_name.push(rcgen::DnType::CommonName, host);
        })
    };
    let for_another_host = self_signed_server(|params| {
        params.subject_alt_names = vec![rcgen::SanType::DnsName("other".try_into().unwrap())];
        params.distinguished_name.push(rcgen::DnType::CommonName, "localhost");
    });
    for (secure, code) in [
        (self_signed_server(|_| {}), 0),
        (self_signed_server(|params| params.is_ca = IsCa::NoCa), 0),
        (named_only_in_subject("localhost"), 0),
        (named_only_in_subject("other"), 3),
        (for_another_host, 3),
        (self_signed_server(|params| params.not_after = rcgen::date_time_ymd(2001, 1, 1)), 3),
        ((self_signed_server(|_| {}).0, self_signed_server(|_| {}).1), 3),
    ] {
        run_secure(&secure, "ca_cert = \"ca.pem\"").exits(code);
    }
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
fn metrics_are_found_where_trtllm_serve_has_them() {
    let server = with_get(|request, wire| match request.head.split(' ').nth(1) {
        Some("/prometheus/metrics") => wire.whole(200, "trtllm_num_requests_waiting{model_name=\"m\"} 7\n"),
        _ => wire.whole(200, "[]"),
    });
    run(server.scenario("model = \"m\"", &format!("{TWO}\nassert server(\"queue\").max == 7"))).exits(0);
}
