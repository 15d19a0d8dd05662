//! Reads the server's metrics each second, with a client and a thread apart from the load's.

use std::time::Duration;

use futures_util::future::try_join_all;
use reqwest::Client;
use reqwest::header::{CONNECTION, HeaderMap, HeaderValue};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::Server;
use super::exposition::{self, Page};
use crate::backend::Redactor;
use crate::engine::conversation::{Context, Event};
use crate::engine::transport::client::{self, ClientSettings};
use crate::measure::Scrape;
use crate::plan::Address;

const INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);
/// One missed reading leaves a gauge's peak unknown, so a failure gets a second try.
const RETRY_DELAY: Duration = Duration::from_millis(100);

pub struct Scraper {
    task: JoinHandle<()>,
    read_requests: mpsc::Sender<oneshot::Sender<()>>,
}

impl Scraper {
    pub fn start(side: &Handle, scenario: &str, context: &Context) -> Result<Self, String> {
        let (server, clock, events) = (&context.server, context.clock.clone(), context.events.clone());
        let optional = server.target.metrics_urls.is_empty();
        let [usual, other] = server.codec.metrics_urls().map(|url| optional.then(|| Address::new(url)));
        let addresses = server.target.metrics_urls.iter().cloned().chain(usual);
        let mut endpoints: Vec<_> =
            addresses.map(|address| Endpoint::new(address, server)).collect::<Result<_, _>>()?;
        let mut fallback = other.map(|address| Endpoint::new(address, server)).transpose()?;
        let (scenario, target, redactor) = (scenario.to_owned(), server.target.name.clone(), server.redactor.clone());

        let (read_requests, mut requested) = mpsc::channel(1);
        let task = side.spawn(async move {
            // The first reading is on demand, just before the load, and the rest count from it.
            let mut waiter = requested.recv().await;
            let mut ticks = interval(INTERVAL);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            ticks.reset();
            let mut ever_answered = false;
            loop {
                let mut outcome = read_all(&endpoints).await;
                if !ever_answered
                    && matches!(outcome, Err(ScrapeError::Absent(_)))
                    && let Some(endpoint) = fallback.take()
                    && let Ok(page) = endpoint.read().await
                    && !page.series.is_empty()
                {
                    (outcome, endpoints) = (Ok(page), vec![endpoint]);
                }
                let no_endpoint = !ever_answered && matches!(outcome, Err(ScrapeError::Absent(_)));
                let give_up = optional && no_endpoint;
                ever_answered |= outcome.is_ok();
                let (Page { series, histograms }, error) = match outcome {
                    Ok(page) => (page, None),
                    Err(ScrapeError::Absent(reason) | ScrapeError::Transient(reason)) => {
                        (Page::default(), Some(redactor.redact(&reason)))
                    }
                };
                let (scenario, target) = (scenario.clone(), target.clone());
                let scrape = Scrape { scenario, target, at: clock.now(), series, histograms, error, no_endpoint };
                if events.send(Event::Scraped(scrape)).is_err() || give_up {
                    return;
                }
                drop(waiter);
                waiter = tokio::select! {
                    _ = ticks.tick() => None,
                    Some(waiter) = requested.recv() => Some(waiter),
                };
            }
        });
        Ok(Self { task, read_requests })
    }

    /// Takes a reading at once, so that counters are known at the edges of the load. It waits a second at most.
    pub async fn read_now(&self) {
        let (waiter, done) = oneshot::channel();
        if self.read_requests.try_send(waiter).is_ok() {
            let _ = timeout(INTERVAL, done).await;
        }
    }
}

impl Drop for Scraper {
    fn drop(&mut self) {
        self.task.abort();
    }
}

enum ScrapeError {
    /// There is no such endpoint.
    Absent(String),
    Transient(String),
}

/// The metrics page of one replica.
struct Endpoint {
    address: Address,
    client: Client,
    headers: HeaderMap,
    redactor: Redactor,
}

impl Endpoint {
    fn new(address: Address, server: &Server) -> Result<Self, String> {
        let same_origin = address.expose().origin() == server.url.expose().origin();
        let mut headers = if same_origin { server.headers.clone() } else { HeaderMap::new() };
        // A kept connection would stay with one replica behind a load balancer, and hide that there are others.
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        let client = ClientSettings::new(&server.target.transport, address.expose())?.unpooled()?;
        Ok(Self { address, client, headers, redactor: server.redactor.clone() })
    }

    async fn read(&self) -> Result<Page, ScrapeError> {
        let began = Instant::now();
        match self.read_once().await {
            Err(ScrapeError::Transient(_)) if began.elapsed() < INTERVAL => {
                sleep(RETRY_DELAY).await;
                self.read_once().await
            }
            outcome => outcome,
        }
    }

    async fn read_once(&self) -> Result<Page, ScrapeError> {
        let transient = |reason: String| ScrapeError::Transient(format!("{}: {reason}", self.address));
        let request = self.client.get(self.address.expose().clone()).headers(self.headers.clone()).timeout(TIMEOUT);
        let response = request.send().await.map_err(|error| transient(client::causes(&error)))?;
        let status = response.status();
        match status.as_u16() {
            200..=299 => {}
            408 | 425 | 429 | 500 | 502.. => return Err(transient(format!("it answers {status}"))),
            _ => return Err(ScrapeError::Absent(format!("{}: it answers {status}", self.address))),
        }
        let body = client::small_body(response).await.map_err(transient)?;
        let page = String::from_utf8_lossy(&body);
        // Some servers list nothing until their first request, which says that their counters are at zero.
        let is_blank = page.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#'));
        match exposition::parse(&page, &self.redactor) {
            page if page.series.is_empty() && !is_blank => {
                Err(ScrapeError::Absent(format!("{}: it holds no Prometheus metrics", self.address)))
            }
            page => Ok(page),
        }
    }
}

/// A total over only some replicas would be too low, so one failure fails the whole reading.
async fn read_all(endpoints: &[Endpoint]) -> Result<Page, ScrapeError> {
    let mut pages = try_join_all(endpoints.iter().map(Endpoint::read)).await?;
    if pages.len() == 1 {
        return Ok(pages.remove(0));
    }
    let mut all = Page::default();
    for (page, replica) in pages.into_iter().zip(1..) {
        all.series.extend(page.series.into_iter().map(|(series, value)| (with_replica(&series, replica), value)));
        all.histograms.extend(page.histograms.into_iter().map(|(series, it)| (with_replica(&series, replica), it)));
    }
    Ok(all)
}

fn with_replica(series: &str, replica: usize) -> String {
    match series.split_once('{') {
        Some((name, labels)) => format!("{name}{{replica=\"{replica}\",{labels}"),
        None => format!("{series}{{replica=\"{replica}\"}}"),
    }
}
