//! An OpenAI-style server that records what it really did, and a bare client that shows the least a client can
//! cost. It shares no code with benchrun, so it can judge benchrun's numbers. Linux and loopback only.
//!
//! `referee serve [--port N] [--ttft-ms 50] [--itl-ms 10] [--slots N] [--quirk NAME [--every N]] [--seconds 600]`
//! prints its URL. `GET /truth` gives each request since the last call: arrival, TTFT, last token and outcome.
//! `GET /gaps` gives the median and p99 of the gaps between tokens.

mod floor;
mod poller;
mod reply;
mod server;
mod wire;

use reply::QUIRKS;
use server::Server;

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let flags = Flags(args.iter().skip(1).cloned().collect());
    match args.first().map(String::as_str) {
        Some("serve") => Server::start(&flags),
        Some("floor") => floor::run(&flags),
        _ => {
            eprintln!("usage: referee serve|floor [--flag value]...\nquirks: {}", QUIRKS.join(" "));
            std::process::exit(2);
        }
    }
}

struct Flags(Vec<String>);

impl Flags {
    fn text(&self, name: &str) -> Option<&str> {
        self.0.chunks(2).find(|pair| pair[0] == name).and_then(|pair| pair.get(1)).map(String::as_str)
    }

    fn number(&self, name: &str, default: f64) -> f64 {
        self.text(name).map_or(default, |value| value.parse().expect("a flag needs a number"))
    }
}
