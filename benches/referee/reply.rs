//! Writes replies, with the quirks that real servers have.

use std::cmp::Reverse;
use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};

use crate::server::Server;
use crate::wire::{chunk, envelope, usage};

pub const QUIRKS: &[&str] = &[
    "plain",
    "role-first",
    "reasoning",
    "tool-calls",
    "batched",
    "comments",
    "crlf",
    "no-space",
    "split",
    "no-usage",
    "no-done",
    "late-usage",
    "close",
    "whole",
    "error-event",
    "cut",
    "clean-cut",
    "stall",
    "empty",
    "html",
    "http-429",
    "http-500",
];

impl Server {
    /// Sends the events of the job on this connection that are due at `due`.
    pub fn step(&mut self, key: u64, due: Instant) {
        let Some(job) = self.connections.get_mut(&key).and_then(|connection| connection.job.as_mut()) else { return };
        let (quirk, chat, wanted, before) = (job.quirk, job.chat, job.wanted, job.sent);
        match (quirk, before) {
            ("stall", 3) => return,
            ("cut", 3) => return self.hang_up(key),
            ("clean-cut", 3) => return self.end_stream(key, false),
            ("error-event", 3) | ("empty", 0) => {
                if quirk == "error-event" {
                    self.event(
                        key,
                        quirk,
                        r#"{"error":{"message":"engine died","type":"InternalServerError","code":500}}"#,
                    );
                }
                self.event(key, quirk, "[DONE]");
                return self.end_stream(key, false);
            }
            _ if before >= wanted => return self.send_ending(key, quirk, chat, wanted),
            _ => {}
        }
        let count = if !job.stream {
            wanted
        } else if quirk == "batched" && before > 0 {
            4.min(wanted - before)
        } else {
            1
        };
        job.sent += count;
        let previous = std::mem::replace(&mut job.last, Instant::now());
        self.gaps.extend(job.first.map(|_| (job.last - previous).as_micros() as u32));
        job.first.get_or_insert(job.last);
        let text = if quirk == "split" { "語" } else { " the" }.repeat(count as usize);
        if !job.stream {
            let part = if chat {
                format!(r#""message":{{"role":"assistant","content":"{text}"}}"#)
            } else {
                format!(r#""text":"{text}""#)
            };
            let object = if chat { "chat.completion" } else { "text_completion" };
            let body = format!(
                r#"{{"id":"r","object":"{object}","model":"referee","choices":[{{"index":0,{part},"finish_reason":"length"}}],{}}}"#,
                usage(wanted)
            );
            self.reply(key, "200 OK", "application/json", &body);
            return self.finish(key, true);
        }
        let part = match quirk {
            _ if !chat => format!(r#""text":"{text}""#),
            "reasoning" if before < wanted / 2 => format!(r#""delta":{{"content":null,"reasoning_content":"{text}"}}"#),
            "tool-calls" => format!(r#""delta":{{"tool_calls":[{{"index":0,"function":{{"arguments":"{text}"}}}}]}}"#),
            _ => format!(r#""delta":{{"content":"{text}"}}"#),
        };
        let left = wanted - before - count;
        self.event(key, quirk, &chunk(chat, &part, if left == 0 { "\"length\"" } else { "null" }));
        let pause = match (quirk, left) {
            ("late-usage", 0) => Duration::from_millis(200),
            ("batched", _) => self.itl * left.min(4),
            _ => self.itl * left.min(1),
        };
        self.timers.push(Reverse((due + pause, key)));
    }

    fn send_ending(&mut self, key: u64, quirk: &str, chat: bool, tokens: u32) {
        if quirk != "no-usage" {
            self.event(key, quirk, &format!(r#"{{{},"choices":[],{}}}"#, envelope(chat), usage(tokens)));
        }
        if quirk != "no-done" {
            self.event(key, quirk, "[DONE]");
        }
        self.end_stream(key, true);
        if quirk == "close" {
            self.hang_up(key);
        }
    }

    pub fn event(&mut self, key: u64, quirk: &str, data: &str) {
        let text = match quirk {
            "crlf" => format!("data: {data}\r\n\r\n"),
            "no-space" => format!("data:{data}\n\n"),
            "comments" => format!(": ping\n\ndata: {data}\n\n"),
            _ => format!("data: {data}\n\n"),
        };
        match text.find('語') {
            Some(at) => {
                self.frame(key, &text.as_bytes()[..at + 1]);
                self.frame(key, &text.as_bytes()[at + 1..]);
            }
            None => self.frame(key, text.as_bytes()),
        }
    }

    pub fn frame(&mut self, key: u64, bytes: &[u8]) {
        self.write(key, &[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat());
    }

    pub fn reply(&mut self, key: u64, status: &str, kind: &str, body: &str) {
        self.write(
            key,
            format!("HTTP/1.1 {status}\r\ncontent-type: {kind}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .as_bytes(),
        );
    }

    pub fn write(&mut self, key: u64, mut bytes: &[u8]) {
        let Some(connection) = self.connections.get_mut(&key) else { return };
        let mut blocked_since = None;
        while !bytes.is_empty() {
            match connection.socket.write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(error)
                    if error.kind() == ErrorKind::WouldBlock
                        && blocked_since.get_or_insert_with(Instant::now).elapsed().as_secs() < 2 =>
                {
                    std::thread::sleep(Duration::from_micros(100));
                }
                Err(_) => return self.hang_up(key),
            }
        }
    }

    fn end_stream(&mut self, key: u64, ok: bool) {
        self.finish(key, ok);
        self.write(key, b"0\r\n\r\n");
    }
}
