//! The least that any client can cost: it sends evenly spaced requests and only reads the replies, with no HTTP
//! library and no parsing.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::Flags;
use crate::poller::Poller;

pub fn run(flags: &Flags) {
    let port = flags.number("--port", 0.0) as u16;
    let (rate, total) = (flags.number("--rate", 100.0), flags.number("--requests", 1000.0) as usize);
    let body = format!(
        r#"{{"prompt":"{}","max_tokens":{},"stream":true}}"#,
        " the".repeat(128),
        flags.number("--tokens", 256.0)
    );
    let request = format!("POST /v1/completions HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let (mut poller, mut buffer, start) = (Poller::new(), vec![0; 1 << 16], Instant::now());
    let (mut sockets, mut idle) = (Vec::<(TcpStream, Option<Instant>)>::new(), Vec::new());
    let (mut sent, mut done, mut ttfts) = (0, 0, Vec::new());
    while done < total {
        let due = if sent < total {
            start + Duration::from_secs_f64(sent as f64 / rate)
        } else {
            Instant::now() + Duration::from_secs(1)
        };
        for key in poller.readable(due) {
            let (socket, waiting_since) = &mut sockets[key as usize];
            let count = socket.read(&mut buffer).ok().filter(|count| *count > 0).expect("the server went away");
            if waiting_since.is_some() && buffer[..count].contains(&b'{') {
                ttfts.push(format!("{:.4}", waiting_since.take().unwrap().elapsed().as_secs_f64() * 1e3));
            }
            if buffer[..count].ends_with(b"0\r\n\r\n") {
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
                sockets.push((socket, None));
                sockets.len() - 1
            });
            sockets[index].1 = Some(began);
            sockets[index].0.write_all(request.as_bytes()).expect("send");
            sent += 1;
        }
    }
    println!("[{}]", ttfts.join(","));
}
