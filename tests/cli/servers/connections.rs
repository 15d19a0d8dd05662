//! Connections that a server closes, limits or ends, and replies that it compresses.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::http::Response;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::Barrier;

use crate::mock::{Mock, pause, scenario_at};
use crate::support::{Finished, Project};

const REPLY: &str = "data: {\"choices\":[{\"delta\":{\"content\":\" a b c\"},\"finish_reason\":\"length\"}],\
                     \"usage\":{\"completion_tokens\":3}}\n\ndata: [DONE]\n\n";

fn run(source: String) -> Finished {
    Project::new().file("a.bench", source).run("a.bench")
}

#[test]
fn a_server_that_closes_after_each_reply_without_saying_so_loses_no_request() {
    for users in [1, 4] {
        let server = Mock::new(|_, wire| {
            wire.reply(3)?;
            pause(50);
            wire.cut()
        });
        run(server.scenario("", &format!("stage s {{ concurrency = {users}; requests = 40 }}"))).exits(0);
        assert_eq!(server.posts().len(), 40);
    }
}

#[test]
fn a_request_that_the_server_drops_on_a_kept_connection_is_still_an_error() {
    for dropped in [0, 1, 5] {
        let server = Mock::new(move |request, wire| if request.number == dropped { wire.cut() } else { wire.reply(3) });
        run(server.scenario("", "stage s { concurrency = 1; requests = 8 }\nassert errors == 1")).exits(0);
    }
}

fn compressing(encoding: &'static str, body: Vec<u8>) -> Mock {
    Mock::new(move |request, wire| {
        assert!(request.head.contains("accept-encoding: identity"));
        wire.raw(&format!(
            "HTTP/1.1 200 OK\r\ncontent-encoding: {encoding}\r\ncontent-length: {}\r\n\r\n",
            body.len()
        ))?;
        wire.bytes(&body)
    })
}

#[test]
fn a_compressed_reply_is_decoded_or_the_error_names_the_compression() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(REPLY.as_bytes()).unwrap();
    let load = "stage s { concurrency = 1; requests = 2 }";
    run(compressing("gzip", gzip.finish().unwrap()).scenario("", load)).exits(0);
    run(compressing("gzip", REPLY.into()).scenario("", load)).exits(1).says("bad_response").says("gzip");
    run(compressing("br", vec![1, 2, 3]).scenario("", load)).exits(1).says("compressed with `br`");
}

#[test]
fn an_unknown_finish_reason_is_shown() {
    let server = Mock::new(|_, wire| {
        wire.begin()?;
        wire.chunk(&REPLY.replace("length", "tired"))?;
        wire.chunk("")
    });
    run(server.scenario("", "stage s { concurrency = 1; requests = 2 }")).exits(0).says("finish reason `tired`");
}

/// An HTTP/2 server without TLS.
struct Http2 {
    streams_per_connection: u32,
    /// After this many posts a connection is ended gracefully.
    posts_per_connection: usize,
    /// No post is answered until this many have come.
    together: Barrier,
    posts: AtomicUsize,
    connections_with_posts: AtomicUsize,
}

impl Http2 {
    fn new(streams_per_connection: u32, posts_per_connection: usize, together: usize) -> Arc<Self> {
        let (posts, connections_with_posts) = Default::default();
        let together = Barrier::new(together);
        Arc::new(Self { streams_per_connection, posts_per_connection, together, posts, connections_with_posts })
    }

    fn run(self: &Arc<Self>, load: &str) -> Finished {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, server) = (format!("http://{}", listener.local_addr().unwrap()), self.clone());
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(socket));
            }
        });
        run(scenario_at(&url, "model = \"m\"; http2 = true; timeout = 30s", load))
    }

    async fn serve(self: Arc<Self>, socket: TcpStream) -> Result<(), h2::Error> {
        let mut builder = h2::server::Builder::new();
        let mut connection = builder.max_concurrent_streams(self.streams_per_connection).handshake(socket).await?;
        let mut posts = 0;
        while let Some((request, mut respond)) = connection.accept().await.transpose()? {
            if request.method() != "POST" {
                respond.send_response(Response::builder().status(404).body(()).unwrap(), true)?;
                continue;
            }
            posts += 1;
            self.posts.fetch_add(1, SeqCst);
            self.connections_with_posts.fetch_add(usize::from(posts == 1), SeqCst);
            if posts == self.posts_per_connection {
                connection.graceful_shutdown();
            }
            let server = self.clone();
            tokio::spawn(async move {
                let mut body = request.into_body();
                while body.data().await.is_some() {}
                server.together.wait().await;
                respond.send_response(Response::new(()), false)?.send_data(Bytes::from(REPLY), true)
            });
        }
        Ok(())
    }
}

#[test]
fn http2_opens_as_many_connections_as_the_load_needs() {
    for (streams, connections) in [(4, 4), (100, 1)] {
        let server = Http2::new(streams, usize::MAX, 16);
        server.run("stage s { concurrency = 16; requests = 48 }").exits(0);
        assert_eq!(server.connections_with_posts.load(SeqCst), connections);
    }
}

#[test]
fn http2_loses_no_request_to_a_graceful_goaway() {
    let server = Http2::new(100, 5, 1);
    server.run("stage s { concurrency = 16; requests = 200 }").exits(0);
    assert_eq!(server.posts.load(SeqCst), 200);
    assert!(server.connections_with_posts.load(SeqCst) > 2);
}
