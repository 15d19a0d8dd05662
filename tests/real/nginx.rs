//! nginx with TLS and HTTP/2, in front of a scripted server.

use std::process::Command;
use std::sync::{Arc, Barrier};

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

use crate::mock::{Mock, free_port, pause};
use crate::server::{Server, installed};
use crate::support::{Finished, Project};
use crate::{result, run_at};

const STREAMING: &str = "proxy_http_version 1.1; proxy_buffering off;";

/// Runs a scenario through an nginx with these directives. Its certificate is self-signed.
fn run_through(project: &Project, upstream: &Mock, directives: &str, scenario: &str) -> Finished {
    let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (key, port) = (KeyPair::generate().unwrap(), free_port());
    project.write("certificate.pem", params.self_signed(&key).unwrap().pem());
    project.write("key.pem", key.serialize_pem());
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{ {} log_format connection '$connection $request_method'; access_log access.log connection;
          server {{
            listen 127.0.0.1:{port} ssl http2; ssl_certificate certificate.pem; ssl_certificate_key key.pem;
            {directives}
            location / {{ proxy_pass {}; }}
        }} }}",
        temporary.concat(),
        upstream.url
    );
    project.write("nginx.conf", config);
    let mut command = Command::new(installed("nginx/usr/sbin/nginx"));
    let _nginx = Server::start_on(port, command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(project.path("")));
    let keys = "http2 = true; ca_cert = \"certificate.pem\"; ready_timeout = 1m; timeout = 1m";
    let dataset = "dataset synthetic { input_tokens = 8; output_tokens = 20 }";
    run_at(project, &format!("https://127.0.0.1:{port}"), keys, &format!("{dataset}\n{scenario}"))
}

fn connections_with_posts(project: &Project) -> usize {
    let log = project.read("access.log");
    log.lines().filter(|line| line.ends_with("POST")).collect::<std::collections::HashSet<_>>().len()
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn sixteen_users_are_sixteen_at_the_server_when_a_connection_takes_four() {
    let (project, all_sixteen) = (Project::new(), Arc::new(Barrier::new(16)));
    let upstream = Mock::new(move |_, wire| {
        all_sixteen.wait();
        wire.reply(20)
    });
    let directives = format!("{STREAMING} http2_max_concurrent_streams 4;");
    run_through(&project, &upstream, &directives, "stage s { concurrency = 16; requests = 64 }").exits(0);
    assert_eq!(connections_with_posts(&project), 4);
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn no_request_is_lost_or_served_twice_when_connections_end_every_twenty() {
    for load in ["concurrency = 16", "rate = inf"] {
        let (project, upstream) = (Project::new(), Mock::new(|_, wire| wire.reply(20)));
        let directives = format!("{STREAMING} keepalive_requests 20;");
        run_through(&project, &upstream, &directives, &format!("stage s {{ {load}; requests = 200 }}")).exits(0);
        assert_eq!(upstream.posts().len(), 200);
        assert!(connections_with_posts(&project) >= 10);
    }
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn a_buffered_stream_passes_no_tpot_limit_that_the_server_misses() {
    let upstream = Mock::new(|_, wire| {
        // The body runs until the connection closes, as it must for the HTTP/1.0 that nginx speaks by default.
        wire.raw("HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")?;
        for _ in 0..20 {
            pause(30);
            wire.raw("data: {\"choices\":[{\"delta\":{\"content\":\" word\"}}]}\n\n")?;
        }
        wire.raw("data: {\"choices\":[],\"usage\":{\"completion_tokens\":20}}\n\ndata: [DONE]\n\n")?;
        wire.cut()
    });
    let scenario = "stage s { concurrency = 2; requests = 4 }\nassert tpot.median < 10ms";
    let project = Project::new();
    run_through(&project, &upstream, STREAMING, scenario).exits(1);
    run_through(&project, &upstream, "", scenario).exits(4);
    assert_eq!(result(&project)["assertions"][0]["reason"], "buffered");
}
