//! Handles one request in any protocol, from its body to the last byte of its reply.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use super::batcher::{Batcher, QueueFull};
use super::engine::{Engine, JobHandle};
use super::fault::Fault;
use super::protocol::{Endpoint, Protocol, Reply, Request, Work};

const FAULT_MESSAGE: &str = "simulated fault";
/// When several tokens are ready at once, they share a write until it has this many bytes.
const WRITE_BYTES: usize = 16 * 1024;

pub async fn respond(engine: Arc<Engine>, endpoint: Endpoint, request: Result<Request, String>) -> Response {
    let request = match request {
        Ok(request) => request,
        Err(problem) => return error(endpoint, 400, &problem),
    };
    let (protocol, work) = match (endpoint.read)(&request) {
        Ok(accepted) => accepted,
        Err(problem) => return refusal(endpoint, &request, endpoint.invalid_status, &problem),
    };
    if let Err(problem) = check_length(&engine, &work) {
        return refusal(endpoint, &request, endpoint.invalid_status, &problem);
    }
    let (id, fault) = engine.register();
    let stop_at = match fault {
        None => work.output_tokens,
        Some(Fault::Fail) => return error(endpoint, 500, FAULT_MESSAGE),
        Some(Fault::Reject) => return error(endpoint, 429, "simulated rate limit"),
        Some(Fault::ErrorEvent | Fault::Cut | Fault::Stall) => work.output_tokens / 2,
    };
    let reply = Reply::new(id, request.body["model"].as_str().unwrap_or(&engine.models[0]), &work);
    let job = match engine.submit(work.prompt, stop_at.max(1)) {
        Ok(job) => job,
        Err(QueueFull) => return refusal(endpoint, &request, endpoint.overloaded_status, "the queue is full"),
    };
    drop(request);
    let responder = Responder { endpoint, protocol, job, reply, stop_at, fault };
    if work.stream { responder.streamed() } else { responder.unstreamed().await }
}

fn check_length(engine: &Engine, work: &Work) -> Result<(), String> {
    let (limit, prompt, output) = (Batcher::context_length(&engine.settings), work.prompt.count(), work.output_tokens);
    if prompt == 0 {
        Err("the prompt is empty".into())
    } else if prompt.saturating_add(output) > limit {
        Err(format!(
            "this model's maximum context length is {limit} tokens, but the request has {prompt} in its prompt \
             and asks for {output} more"
        ))
    } else {
        Ok(())
    }
}

fn error(endpoint: Endpoint, status: u16, message: &str) -> Response {
    let code = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
    (code, Json((endpoint.error)(status, message))).into_response()
}

/// Some servers refuse a streamed request with an error event under status 200.
fn refusal(endpoint: Endpoint, request: &Request, status: u16, message: &str) -> Response {
    match (endpoint.error_event)(status, message).filter(|_| (endpoint.refuses_inside_stream)(request)) {
        Some(event) => ([(CONTENT_TYPE, endpoint.stream_type)], event).into_response(),
        None => error(endpoint, status, message),
    }
}

/// Sends the reply to a request that the engine has accepted.
struct Responder {
    endpoint: Endpoint,
    protocol: Box<dyn Protocol>,
    job: JobHandle,
    reply: Reply,
    /// How many tokens are sent before the end, or before the fault.
    stop_at: u32,
    fault: Option<Fault>,
}

impl Responder {
    async fn unstreamed(mut self) -> Response {
        self.reply.cached_tokens = self.job.wait_for(self.stop_at.max(1)).await.cached_tokens;
        while self.reply.output_tokens < self.stop_at {
            self.reply.add_token();
        }
        match self.fault {
            None => (self.protocol.headers(&self.reply), Json(self.protocol.whole(&self.reply))).into_response(),
            Some(Fault::Stall) => pending().await,
            Some(Fault::ErrorEvent) => Json((self.endpoint.error)(500, FAULT_MESSAGE)).into_response(),
            Some(_) => {
                let mut half = self.protocol.whole(&self.reply).to_string().into_bytes();
                half.truncate(half.len() / 2);
                let body = stream::iter([Ok(half)]).chain(stream::once(close_connection()));
                ([(CONTENT_TYPE, "application/json")], Body::from_stream(body)).into_response()
            }
        }
    }

    fn streamed(self) -> Response {
        let content_type = self.endpoint.stream_type;
        let opening = Some(self.protocol.opening(&self.reply)).filter(|opening| !opening.is_empty());
        let writes = stream::unfold(Some(self), async |responder| Some(responder?.next_write().await));
        let body = stream::iter(opening.map(Ok)).chain(writes);
        ([(CONTENT_TYPE, content_type)], Body::from_stream(body)).into_response()
    }

    /// The next bytes, and the responder if more will follow.
    async fn next_write(mut self) -> (io::Result<String>, Option<Self>) {
        let progress = self.job.wait_for((self.reply.output_tokens + 1).min(self.stop_at.max(1))).await;
        if self.reply.output_tokens == self.stop_at {
            return (self.end_with_fault().await, None);
        }
        self.reply.cached_tokens = progress.cached_tokens;
        let mut write = String::new();
        while self.reply.output_tokens < progress.output_tokens && write.len() < WRITE_BYTES {
            self.reply.add_token();
            write += &self.protocol.token(&self.reply);
        }
        if self.reply.is_complete() {
            return (Ok(write + &self.protocol.closing(&self.reply)), None);
        }
        (Ok(write), Some(self))
    }

    async fn end_with_fault(self) -> io::Result<String> {
        match (self.fault, (self.endpoint.error_event)(500, FAULT_MESSAGE)) {
            (Some(Fault::Stall), _) => pending().await,
            (Some(Fault::ErrorEvent), Some(event)) => Ok(event),
            _ => close_connection().await,
        }
    }
}

/// An error in a body makes the HTTP server close the connection. The sleep lets it first send what came before.
async fn close_connection<T>() -> io::Result<T> {
    tokio::time::sleep(Duration::from_millis(1)).await;
    Err(io::Error::other(FAULT_MESSAGE))
}
