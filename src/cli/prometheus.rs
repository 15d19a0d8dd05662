//! `--prometheus`: benchrun's own live metrics, served for scraping.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, Registry, TEXT_FORMAT, TextEncoder, exponential_buckets,
};
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use crate::measure::Record;
use crate::plan::{RequestMetric, Unit};

const LABELS: [&str; 5] = ["scenario", "stage", "target", "model", "tenant"];
const HISTOGRAMS: [(RequestMetric, &str); 6] = [
    (RequestMetric::Ttft, "Time from when a request was due to its first output."),
    (RequestMetric::Tpot, "Time for each output token after the first."),
    (RequestMetric::Latency, "Time from when a request was due to its last output."),
    (RequestMetric::Lag, "Time from when a request was due to when benchrun sent it."),
    (RequestMetric::InputTokens, "Length of a prompt."),
    (RequestMetric::OutputTokens, "Length of a reply."),
];

pub struct Exporter {
    pub address: SocketAddr,
    histograms: Vec<(RequestMetric, HistogramVec)>,
    requests: IntCounterVec,
    errors: IntCounterVec,
    abandoned: IntCounterVec,
    in_flight: IntGauge,
}

/// A bare port, or one after a colon, is on loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    match text.strip_prefix(':').unwrap_or(text).parse() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => {
            let found = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
            found.ok_or_else(|| "expected PORT or HOST:PORT, such as 9090 or 0.0.0.0:9090".into())
        }
    }
}

impl Exporter {
    pub fn serve(address: SocketAddr, runtime: &Handle) -> io::Result<Self> {
        let listener = runtime.block_on(TcpListener::bind(address))?;
        let registry = Registry::new();
        let exporter = Self::register(listener.local_addr()?, &registry).map_err(io::Error::other)?;
        let metrics = move || async move {
            ([(CONTENT_TYPE, TEXT_FORMAT)], TextEncoder.encode_to_string(&registry.gather()).unwrap_or_default())
        };
        runtime.spawn(axum::serve(listener, Router::new().route("/metrics", get(metrics))).into_future());
        Ok(exporter)
    }

    fn register(address: SocketAddr, registry: &Registry) -> prometheus::Result<Self> {
        let mut histograms = Vec::new();
        for (metric, help) in HISTOGRAMS {
            let (suffix, buckets) = match metric.unit() {
                Unit::Ms => ("_seconds", exponential_buckets(0.000_5, 2f64.sqrt(), 42)?),
                _ => ("", exponential_buckets(1.0, 2.0, 21)?),
            };
            let options = HistogramOpts::new(format!("benchrun_{}{suffix}", metric.name()), help).buckets(buckets);
            let histogram = HistogramVec::new(options, &LABELS)?;
            registry.register(Box::new(histogram.clone()))?;
            histograms.push((metric, histogram));
        }
        let requests = IntCounterVec::new(Opts::new("benchrun_requests_total", "Requests that have ended."), &LABELS)?;
        let with_kind = [&LABELS[..], &["kind"]].concat();
        let errors = IntCounterVec::new(Opts::new("benchrun_errors_total", "Requests that have failed."), &with_kind)?;
        let abandoned =
            IntCounterVec::new(Opts::new("benchrun_abandoned_total", "Requests whose users hung up."), &LABELS)?;
        let in_flight = IntGauge::new("benchrun_in_flight", "Requests or conversations that are under way.")?;
        registry.register(Box::new(requests.clone()))?;
        registry.register(Box::new(errors.clone()))?;
        registry.register(Box::new(abandoned.clone()))?;
        registry.register(Box::new(in_flight.clone()))?;
        Ok(Self { address, histograms, requests, errors, abandoned, in_flight })
    }

    pub fn record(&self, record: &Record) {
        let [model, tenant] = [&record.model, &record.tenant].map(|name| name.as_deref().unwrap_or(""));
        let labels: [&str; 5] = [&record.scenario, &record.stage, &record.target, model, tenant];
        self.requests.with_label_values(&labels).inc();
        if record.abandoned {
            self.abandoned.with_label_values(&labels).inc();
        }
        if let Some(error) = &record.error {
            self.errors.with_label_values(&[&labels[..], &[error.kind.name()]].concat()).inc();
        }
        for (metric, histogram) in &self.histograms {
            if let Some(value) = record.value(*metric).filter(|_| !record.is_left_out_of(*metric)) {
                let value = if metric.unit() == Unit::Ms { value / 1e3 } else { value };
                histogram.with_label_values(&labels).observe(value);
            }
        }
    }

    pub fn set_in_flight(&self, in_flight: usize) {
        self.in_flight.set(in_flight as i64);
    }
}
