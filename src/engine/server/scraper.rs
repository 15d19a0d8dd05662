//! Reads the server's metrics each second, with a client and a thread apart from the load's.

use std::time::Duration;

use reqwest::RequestBuilder;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::exposition;
use crate::engine::conversation::{Context, Event};
use crate::engine::transport::client;
use crate::measure::Scrape;
use crate::plan::Address;

const INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Scraper {
    task: JoinHandle<()>,
    demands: mpsc::Sender<oneshot::Sender<()>>,
}

impl Scraper {
    pub fn start(side: &Handle, scenario: &str, context: &Context) -> Result<Self, String> {
        let (server, clock, events) = (&context.server, context.clock.clone(), context.events.clone());
        let named = server.target.metrics_url.clone();
        let optional = named.is_none();
        let address = named.unwrap_or_else(|| Address::new(server.codec.metrics_url()));
        let client = client::build(&server.target.transport, address.expose())?;
        let same_origin = address.expose().origin() == server.url.expose().origin();
        let headers = if same_origin { server.headers.clone() } else { Default::default() };
        let (scenario, target, redactor) = (scenario.to_owned(), server.target.name.clone(), server.redactor.clone());

        let (demands, mut demanded) = mpsc::channel(1);
        let task = side.spawn(async move {
            // The first reading is on demand, just before the load, and the rest count from it.
            let mut waiter = demanded.recv().await;
            let mut ticks = interval(INTERVAL);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            ticks.reset();
            let mut ever_answered = false;
            loop {
                let outcome = read(client.get(address.expose().clone()).headers(headers.clone())).await;
                let give_up = optional && !ever_answered && matches!(outcome, Err(Fault::Absent(_)));
                ever_answered |= outcome.is_ok();
                let (series, error) = match outcome {
                    Ok(series) => (series, None),
                    Err(Fault::Absent(reason) | Fault::Passing(reason)) => {
                        (Vec::new(), Some(redactor.redact(&format!("{address}: {reason}"))))
                    }
                };
                let scrape =
                    Scrape { scenario: scenario.clone(), target: target.clone(), at: clock.now(), series, error };
                if events.send(Event::Scraped(scrape)).is_err() || give_up {
                    return;
                }
                drop(waiter);
                waiter = tokio::select! {
                    _ = ticks.tick() => None,
                    Some(waiter) = demanded.recv() => Some(waiter),
                };
            }
        });
        Ok(Self { task, demands })
    }

    /// Takes a reading at once, so that counters are known at the edges of the load. It waits a second at most.
    pub async fn read_now(&self) {
        let (waiter, done) = oneshot::channel();
        if self.demands.try_send(waiter).is_ok() {
            let _ = timeout(INTERVAL, done).await;
        }
    }
}

impl Drop for Scraper {
    fn drop(&mut self) {
        self.task.abort();
    }
}

enum Fault {
    /// There is no such endpoint.
    Absent(String),
    Passing(String),
}

async fn read(request: RequestBuilder) -> Result<Vec<(String, f64)>, Fault> {
    let response = request.timeout(TIMEOUT).send().await.map_err(|error| Fault::Passing(client::causes(&error)))?;
    let status = response.status();
    if !status.is_success() {
        let passing = status.is_server_error() && status != reqwest::StatusCode::NOT_IMPLEMENTED;
        return Err(if passing { Fault::Passing } else { Fault::Absent }(format!("it answers {status}")));
    }
    let body = client::small_body(response).await.map_err(Fault::Passing)?;
    match exposition::parse(&String::from_utf8_lossy(&body)) {
        // Some servers list nothing until their first request.
        series if series.is_empty() => Err(Fault::Passing("it holds no Prometheus metrics".into())),
        series => Ok(series),
    }
}
