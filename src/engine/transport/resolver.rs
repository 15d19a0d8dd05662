//! Remembers a host's addresses for a while, so that a look-up is not part of each new connection's latency.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::Mutex;

const LIFETIME: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Resolver(Arc<Mutex<HashMap<String, Known>>>);

struct Known {
    since: Instant,
    addresses: Vec<SocketAddr>,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let hosts = self.0.clone();
        Box::pin(async move {
            let mut hosts = hosts.lock().await;
            let known = match hosts.remove(name.as_str()) {
                Some(known) if known.since.elapsed() < LIFETIME => known,
                _ => Known {
                    addresses: tokio::net::lookup_host((name.as_str(), 0)).await?.collect(),
                    since: Instant::now(),
                },
            };
            let addresses = &mut hosts.entry(name.as_str().to_owned()).or_insert(known).addresses;
            // A name with several addresses spreads load over them. The preferred family stays first.
            let preferred = addresses.iter().take_while(|address| address.is_ipv4() == addresses[0].is_ipv4()).count();
            addresses[..preferred].rotate_left(preferred.min(1));
            Ok(Box::new(addresses.clone().into_iter()) as Addrs)
        })
    }
}
