//! Which path leads to which protocol, and the pages that describe the server.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{self, DefaultBodyLimit, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::middleware::map_request_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::batcher::Batcher;
use super::exchange::answer;
use super::machine::Machine;
use super::metrics;
use super::protocol::{self, Protocol, Request};

const MAX_BODY_BYTES: usize = 64 << 20;
const VERSION: &str = env!("CARGO_PKG_VERSION");

type Shared = State<Arc<Machine>>;

pub fn router(machine: Arc<Machine>) -> Router {
    let health = [
        "/health",
        "/ready",
        "/health_generate",
        "/healthcheck",
        "/v2/health/live",
        "/v2/health/ready",
        "/v2/models/{model}/ready",
    ];
    let router = health.into_iter().fold(Router::new(), |router, path| router.route(path, get(())));
    router
        .route("/", get("benchrun's simulator is running"))
        .route("/healthz", get("ok"))
        .route("/metrics", get(metrics_page))
        .route("/v1/models", get(openai_models))
        .route("/api/tags", get(ollama_models))
        .route("/api/version", get(Json(json!({ "version": VERSION }))))
        .route("/info", get(model_info))
        .route("/model_info", get(model_info))
        .route("/get_model_info", get(model_info))
        .route("/v2/repository/index", post(triton_models))
        .route("/v1/completions", post(speak::<protocol::Completions>))
        .route("/v1/chat/completions", post(speak::<protocol::Chat>))
        .route("/v1/responses", post(speak::<protocol::Responses>))
        .route("/v1/embeddings", post(speak::<protocol::Embeddings>))
        .route("/rerank", post(speak::<protocol::Rerank>))
        .route("/v1/rerank", post(speak::<protocol::Rerank>))
        .route("/v2/rerank", post(speak::<protocol::Rerank>))
        .route("/v1/images/generations", post(speak::<protocol::Images>))
        .route("/v1/messages", post(speak::<protocol::Anthropic>))
        .route("/api/chat", post(speak::<protocol::Ollama>))
        .route("/api/generate", post(speak::<protocol::Ollama>))
        .route("/generate", post(generate))
        .route("/generate_stream", post(speak::<protocol::Tgi>))
        .route("/v2/models/{model}/generate", post(speak::<protocol::Triton>))
        .route("/v2/models/{model}/generate_stream", post(speak::<protocol::Triton>))
        .route("/v2/models/{model}/versions/{version}/generate", post(speak::<protocol::Triton>))
        .route("/v2/models/{model}/versions/{version}/generate_stream", post(speak::<protocol::Triton>))
        .route("/mii/{deployment}", post(speak::<protocol::DeepspeedMii>))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_request_with_state(Arc::clone(&machine), wait_out_freeze))
        .with_state(machine)
}

async fn wait_out_freeze(State(machine): Shared, request: extract::Request) -> extract::Request {
    machine.thawed().await;
    request
}

async fn speak<P: Protocol>(State(machine): Shared, head: Parts, body: Bytes) -> Response {
    answer::<P>(machine, Request::parse(head, body)).await
}

/// Five servers use this one path, so the body has to tell which is meant.
async fn generate(State(machine): Shared, head: Parts, body: Bytes) -> Response {
    let request = Request::parse(head, body);
    let has = |key: &str| request.as_ref().is_ok_and(|request| request.body.get(key).is_some());
    if has("text") || has("input_ids") {
        answer::<protocol::Sglang>(machine, request).await
    } else if has("inputs") {
        answer::<protocol::Tgi>(machine, request).await
    } else if has("ignore_eos") {
        answer::<protocol::VllmGenerate>(machine, request).await
    } else if has("model") {
        answer::<protocol::Sax>(machine, request).await
    } else {
        answer::<protocol::Jetstream>(machine, request).await
    }
}

async fn metrics_page(State(machine): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics::render(&machine.status(), &machine.models[0]))
}

async fn openai_models(State(machine): Shared) -> Json<Value> {
    let length = Batcher::context_length(&machine.settings);
    let describe = |id| json!({ "id": id, "object": "model", "owned_by": "benchrun-sim", "max_model_len": length });
    Json(json!({ "object": "list", "data": machine.models.iter().map(describe).collect::<Value>() }))
}

async fn ollama_models(State(machine): Shared) -> Json<Value> {
    let models: Value = machine.models.iter().map(|name| json!({ "name": name, "model": name })).collect();
    Json(json!({ "models": models }))
}

async fn triton_models(State(machine): Shared) -> Json<Value> {
    Json(machine.models.iter().map(|name| json!({ "name": name, "version": "1", "state": "READY" })).collect())
}

/// TGI reads `model_id`, SGLang `model_path`.
async fn model_info(State(machine): Shared) -> Json<Value> {
    let (model, length) = (&machine.models[0], Batcher::context_length(&machine.settings));
    Json(json!({ "model_id": model, "model_path": model, "max_total_tokens": length, "version": VERSION }))
}
