//! The proxy variables, which `vllm bench` honours. A scenario uses a proxy only if its target names one.

use hyper_util::client::proxy::matcher::Matcher;
use url::{Host, Url};

/// The name of the environment variable that holds the proxy for `url`, if it has one.
pub fn variable(url: &Url) -> Option<String> {
    let (name, _) = in_either_case(&format!("{}_proxy", url.scheme()))?;
    let exceptions = in_either_case("no_proxy").map(|(_, hosts)| hosts).unwrap_or_default();
    (!is_loopback(url) && !is_listed(url, &exceptions)).then_some(name)
}

/// A name and its value. As in Python and curl, the name in lower case comes first.
fn in_either_case(name: &str) -> Option<(String, String)> {
    let with_value = |name: String| std::env::var(&name).ok().map(|value| (name, value));
    let found = with_value(name.to_owned()).or_else(|| with_value(name.to_uppercase()));
    found.filter(|(_, value)| !value.trim().is_empty())
}

/// A proxy would reach its own machine at such an address, and not this one.
fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Domain(name)) => name == "localhost",
        None => true,
    }
}

/// `hosts` has names, their endings, addresses and networks, with commas between, or is `*`.
fn is_listed(url: &Url, hosts: &str) -> bool {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    let with_port = format!("{host}:{port}");
    // The matcher has no entries with a port, and its `*` does not hold for addresses.
    let is_named_exactly = hosts.split(',').map(str::trim).any(|entry| entry == "*" || entry == with_port);
    let matcher = Matcher::builder().all("http://any-proxy").no(hosts).build();
    is_named_exactly || format!("http://{with_port}").parse().is_ok_and(|uri| matcher.intercept(&uri).is_none())
}
