//! Just enough of an HTTP server for the tests' proxy and fake endpoints: one request on each connection.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

/// A request whose bytes are still unread, so that dropping it resets the connection.
pub struct Request {
    socket: TcpStream,
    /// The request line and the headers, with the empty line that ends them.
    pub head: String,
    pub body: Vec<u8>,
}

/// Serves on a loopback port until the test ends, and returns its URL.
pub fn serve(mut handle: impl FnMut(Request) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().flatten().filter_map(Request::peek).for_each(&mut handle));
    url
}

impl Request {
    /// The request must fit in the socket's buffer, which the tests' small runs do.
    fn peek(socket: TcpStream) -> Option<Self> {
        let mut buffer = vec![0; 1 << 20];
        for _ in 0..10_000 {
            let length = socket.peek(&mut buffer).ok().filter(|length| *length > 0)?;
            if let Some(end) = memchr::memmem::find(&buffer[..length], b"\r\n\r\n") {
                let (head, body) = buffer[..length].split_at(end + 4);
                let head = String::from_utf8_lossy(head).into_owned();
                if header(&head, "content-length").map_or(0, |value| value.parse().unwrap()) == body.len() {
                    return Some(Self { socket, head, body: body.to_vec() });
                }
            }
            thread::sleep(Duration::from_millis(2));
        }
        None
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.head, name)
    }

    pub fn respond(self, status: u16, body: &str) {
        let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
        self.respond_raw((head + body).as_bytes());
    }

    pub fn respond_raw(mut self, response: &[u8]) {
        self.socket.read_exact(&mut vec![0; self.head.len() + self.body.len()]).unwrap();
        self.socket.write_all(response).unwrap();
    }
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}
