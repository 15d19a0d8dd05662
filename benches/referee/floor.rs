//! The least that any client can cost: it sends evenly spaced requests and only reads the replies, with no HTTP
//! library and no parsing.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::Flags;
use crate::poller::Poller;
use crate::wire::gap_percentiles;

struct Stream {
    socket: TcpStream,
    sent: Instant,
    first: Option<Instant>,
    last: Instant,
    /// The gaps of this reply that are still to come.
    gaps_left: usize,
}

pub fn run(flags: &Flags) {
    let port = flags.number("--port", 0.0) as u16;
    let (rate, total) = (flags.number("--rate", 100.0), flags.number("--requests", 1000.0) as usize);
    let tokens = flags.number("--tokens", 256.0) as usize;
    let body = format!(r#"{{"prompt":"{}","max_tokens":{},"stream":true}}"#, " the".repeat(128), tokens);
    let request = format!("POST /v1/completions HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let (mut poller, mut buffer, start) = (Poller::new(), vec![0; 1 << 16], Instant::now());
    let (mut sockets, mut idle) = (Vec::<Stream>::new(), Vec::new());
    let (mut sent, mut done, mut ttfts) = (0, 0, Vec::new());
    let (mut tpots, mut gaps) = (Vec::new(), Vec::new());
    while done < total {
        let due = if sent < total {
            start + Duration::from_secs_f64(sent as f64 / rate)
        } else {
            Instant::now() + Duration::from_secs(1)
        };
        for key in poller.readable(due) {
            let stream = &mut sockets[key as usize];
            let count = stream.socket.read(&mut buffer).ok().filter(|count| *count > 0).expect("the server went away");
            if stream.first.is_none() && buffer[..count].contains(&b'{') {
                stream.last = *stream.first.insert(Instant::now());
                ttfts.push((stream.last - stream.sent).as_secs_f64() * 1e3);
            } else if stream.first.is_some() && stream.gaps_left > 0 && !buffer.starts_with(b"0") {
                // With no parsing, each read is taken for one token.
                let previous = std::mem::replace(&mut stream.last, Instant::now());
                gaps.push((stream.last - previous).as_micros() as u32);
                stream.gaps_left -= 1;
            }
            if buffer[..count].ends_with(b"0\r\n\r\n") {
                tpots.extend(stream.first.map(|first| (stream.last - first).as_secs_f64() * 1e3 / (tokens - 1) as f64));
                done += 1;
                idle.push(key as usize);
            }
        }
        if sent < total && Instant::now() >= due {
            let began = Instant::now();
            let index = idle.pop().unwrap_or_else(|| {
                let socket = TcpStream::connect(("127.0.0.1", port)).expect("connect");
                socket.set_nodelay(true).unwrap();
                poller.watch(&socket, sockets.len() as u64);
                sockets.push(Stream { socket, sent: began, first: None, last: began, gaps_left: 0 });
                sockets.len() - 1
            });
            let stream = &mut sockets[index];
            (stream.sent, stream.first, stream.gaps_left) = (began, None, tokens - 1);
            stream.socket.write_all(request.as_bytes()).expect("send");
            sent += 1;
        }
    }
    let tpot = tpots.iter().sum::<f64>() / tpots.len() as f64;
    println!(r#"{{"ttfts_ms":{ttfts:?},"tpot_ms":{tpot},"itl_ms":{}}}"#, gap_percentiles(gaps));
}
