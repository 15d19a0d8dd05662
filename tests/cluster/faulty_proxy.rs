//! A proxy in front of S3 that makes conditional writes fail.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use crate::http::{self, Request};

#[derive(Clone, Copy, Debug)]
pub enum WriteFault {
    None,
    ResetBeforeWrite,
    ResetAfterWrite,
    /// S3's answer while another conditional write to the key is under way. Nothing is written.
    Conflict,
}

pub struct FaultyProxy {
    pub url: String,
    faults: Arc<Mutex<VecDeque<WriteFault>>>,
}

impl FaultyProxy {
    /// Each conditional write gets the next of `faults`.
    pub fn start(s3_port: u16, faults: &[WriteFault]) -> Self {
        let faults = Arc::new(Mutex::new(VecDeque::from(faults.to_vec())));
        let pending = faults.clone();
        let url = http::serve(move |request| {
            let fault = request.header("if-none-match").and_then(|_| pending.lock().unwrap().pop_front());
            match fault.unwrap_or(WriteFault::None) {
                WriteFault::None => {
                    let response = forward(&request, s3_port);
                    request.respond_raw(&response);
                }
                WriteFault::ResetBeforeWrite => {}
                WriteFault::ResetAfterWrite => drop(forward(&request, s3_port)),
                WriteFault::Conflict => request.respond(409, "<Error><Code>ConditionalRequestConflict</Code></Error>"),
            }
        });
        Self { url, faults }
    }

    pub fn faults_left(&self) -> usize {
        self.faults.lock().unwrap().len()
    }
}

fn forward(request: &Request, port: u16) -> Vec<u8> {
    let mut upstream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let head = request.head.replacen("\r\n", "\r\nconnection: close\r\n", 1);
    upstream.write_all(&[head.as_bytes(), &request.body].concat()).unwrap();
    let mut response = Vec::new();
    upstream.read_to_end(&mut response).unwrap();
    response
}
