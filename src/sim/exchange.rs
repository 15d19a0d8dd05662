//! One request from its body to the last byte of its reply, in any protocol.

use std::future::pending;
use std::io;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use super::batcher::{Batcher, QueueFull};
use super::fault::Fault;
use super::machine::{Machine, Ticket};
use super::protocol::{Ask, Protocol, Reply, Request};

const FAULT_MESSAGE: &str = "simulated fault";
/// When several tokens are ready at once, one write takes no more of them than this.
const WRITE_BYTES: usize = 16 * 1024;

pub async fn answer<P: Protocol>(machine: Arc<Machine>, request: Result<Request, String>) -> Response {
    let request = match request {
        Ok(request) => request,
        Err(problem) => return error::<P>(StatusCode::BAD_REQUEST, &problem),
    };
    let (protocol, ask) = match P::read(&request).and_then(|(protocol, ask)| Ok((protocol, fitting(&machine, ask)?))) {
        Ok(read) => read,
        Err(problem) => return refusal::<P>(&request, P::INVALID, &problem),
    };
    let (id, fault) = machine.register();
    let stop_at = match fault {
        None => ask.output_tokens,
        Some(Fault::Fail) => return error::<P>(StatusCode::INTERNAL_SERVER_ERROR, FAULT_MESSAGE),
        Some(Fault::Reject) => return error::<P>(StatusCode::TOO_MANY_REQUESTS, "simulated rate limit"),
        Some(Fault::ErrorEvent | Fault::Cut | Fault::Stall) => ask.output_tokens / 2,
    };
    let reply = Reply::new(id, request.body["model"].as_str().unwrap_or(&machine.models[0]), &ask);
    let ticket = match machine.submit(ask.prompt, stop_at.max(1)) {
        Ok(ticket) => ticket,
        Err(QueueFull) => return refusal::<P>(&request, P::OVERLOADED, "the queue is full"),
    };
    drop(request);
    let exchange = Exchange { protocol, ticket, reply, stop_at, fault };
    if ask.stream { exchange.streamed() } else { exchange.whole().await }
}

fn fitting(machine: &Machine, ask: Ask) -> Result<Ask, String> {
    let (limit, prompt, output) = (Batcher::context_length(&machine.settings), ask.prompt.count(), ask.output_tokens);
    if prompt == 0 {
        Err("the prompt is empty".into())
    } else if prompt.saturating_add(output) > limit {
        Err(format!(
            "this model's maximum context length is {limit} tokens, but the request has {prompt} in its prompt \
             and asks for {output} more"
        ))
    } else {
        Ok(ask)
    }
}

fn error<P: Protocol>(status: StatusCode, message: &str) -> Response {
    (status, Json(P::error(status.as_u16(), message))).into_response()
}

fn refusal<P: Protocol>(request: &Request, status: u16, message: &str) -> Response {
    match P::error_event(status, message).filter(|_| P::refuses_inside_stream(request)) {
        Some(event) => ([(CONTENT_TYPE, P::STREAM_TYPE)], event).into_response(),
        None => error::<P>(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST), message),
    }
}

struct Exchange<P> {
    protocol: P,
    ticket: Ticket,
    reply: Reply,
    /// The tokens that are sent before the end, or before the fault.
    stop_at: u32,
    fault: Option<Fault>,
}

impl<P: Protocol> Exchange<P> {
    async fn whole(mut self) -> Response {
        self.reply.cached_tokens = self.ticket.reach(self.stop_at.max(1)).await.cached_tokens;
        while self.reply.output_tokens < self.stop_at {
            self.reply.grow();
        }
        match self.fault {
            None => (self.protocol.headers(&self.reply), Json(self.protocol.whole(&self.reply))).into_response(),
            Some(Fault::Stall) => pending().await,
            Some(Fault::ErrorEvent) => Json(P::error(500, FAULT_MESSAGE)).into_response(),
            Some(_) => {
                let mut half = self.protocol.whole(&self.reply).to_string().into_bytes();
                half.truncate(half.len() / 2);
                let body = stream::iter([Ok(half)]).chain(stream::once(cut()));
                ([(CONTENT_TYPE, "application/json")], Body::from_stream(body)).into_response()
            }
        }
    }

    fn streamed(self) -> Response {
        let opening = Some(self.protocol.opening(&self.reply)).filter(|opening| !opening.is_empty());
        let writes = stream::unfold(Some(self), async |exchange| Some(exchange?.next_write().await));
        let body = stream::iter(opening.map(Ok)).chain(writes);
        ([(CONTENT_TYPE, P::STREAM_TYPE)], Body::from_stream(body)).into_response()
    }

    /// The next bytes, and the exchange if it goes on.
    async fn next_write(mut self) -> (io::Result<String>, Option<Self>) {
        let progress = self.ticket.reach((self.reply.output_tokens + 1).min(self.stop_at.max(1))).await;
        if self.reply.output_tokens == self.stop_at {
            return (self.mishap().await, None);
        }
        self.reply.cached_tokens = progress.cached_tokens;
        let mut write = String::new();
        while self.reply.output_tokens < progress.output_tokens && write.len() < WRITE_BYTES {
            self.reply.grow();
            write += &self.protocol.token(&self.reply);
        }
        if self.reply.is_complete() {
            return (Ok(write + &self.protocol.closing(&self.reply)), None);
        }
        (Ok(write), Some(self))
    }

    async fn mishap(self) -> io::Result<String> {
        match (self.fault, P::error_event(500, FAULT_MESSAGE)) {
            (Some(Fault::Stall), _) => pending().await,
            (Some(Fault::ErrorEvent), Some(event)) => Ok(event),
            _ => cut().await,
        }
    }
}

/// Makes the HTTP server drop the connection, once it has had a turn to send what came before.
async fn cut<T>() -> io::Result<T> {
    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    Err(io::Error::other(FAULT_MESSAGE))
}
