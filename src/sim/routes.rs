//! Which path leads to which protocol, and the pages that describe the server.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{self, DefaultBodyLimit, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::middleware::map_request_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::batcher::Batcher;
use super::engine::Engine;
use super::handler::respond;
use super::metrics;
use super::protocol::{self, Endpoint, Request};

const MAX_BODY_BYTES: usize = 64 << 20;
const VERSION: &str = env!("CARGO_PKG_VERSION");

type Shared = State<Arc<Engine>>;

pub fn router(engine: Arc<Engine>) -> Router {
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
        .route("/v1/completions", serve(Endpoint::of::<protocol::Completions>()))
        .route("/v1/chat/completions", serve(Endpoint::of::<protocol::Chat>()))
        .route("/v1/responses", serve(Endpoint::of::<protocol::Responses>()))
        .route("/v1/embeddings", serve(Endpoint::of::<protocol::Embeddings>()))
        .route("/rerank", serve(Endpoint::of::<protocol::Rerank>()))
        .route("/v1/rerank", serve(Endpoint::of::<protocol::Rerank>()))
        .route("/v2/rerank", serve(Endpoint::of::<protocol::Rerank>()))
        .route("/v1/images/generations", serve(Endpoint::of::<protocol::Images>()))
        .route("/v1/messages", serve(Endpoint::of::<protocol::Anthropic>()))
        .route("/api/chat", serve(Endpoint::of::<protocol::Ollama>()))
        .route("/api/generate", serve(Endpoint::of::<protocol::Ollama>()))
        .route("/generate", post(generate))
        .route("/generate_stream", serve(Endpoint::of::<protocol::Tgi>()))
        .route("/v2/models/{model}/generate", serve(Endpoint::of::<protocol::Triton>()))
        .route("/v2/models/{model}/generate_stream", serve(Endpoint::of::<protocol::Triton>()))
        .route("/v2/models/{model}/versions/{version}/generate", serve(Endpoint::of::<protocol::Triton>()))
        .route("/v2/models/{model}/versions/{version}/generate_stream", serve(Endpoint::of::<protocol::Triton>()))
        .route("/mii/{deployment}", serve(Endpoint::of::<protocol::DeepspeedMii>()))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_request_with_state(Arc::clone(&engine), hold_during_freeze))
        .with_state(engine)
}

async fn hold_during_freeze(State(engine): Shared, request: extract::Request) -> extract::Request {
    engine.wait_while_frozen().await;
    request
}

fn serve(endpoint: Endpoint) -> MethodRouter<Arc<Engine>> {
    post(move |State(engine): Shared, head: Parts, body: Bytes| respond(engine, endpoint, Request::parse(head, body)))
}

/// Five servers use this path, so the body has to tell which is meant.
async fn generate(State(engine): Shared, head: Parts, body: Bytes) -> Response {
    let request = Request::parse(head, body);
    let has = |key: &str| request.as_ref().is_ok_and(|request| request.body.get(key).is_some());
    let endpoint = if has("text") || has("input_ids") {
        Endpoint::of::<protocol::Sglang>()
    } else if has("inputs") {
        Endpoint::of::<protocol::Tgi>()
    } else if has("ignore_eos") {
        Endpoint::of::<protocol::VllmGenerate>()
    } else if has("model") {
        Endpoint::of::<protocol::Sax>()
    } else {
        Endpoint::of::<protocol::Jetstream>()
    };
    respond(engine, endpoint, request).await
}

async fn metrics_page(State(engine): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics::render(&engine.status(), &engine.models[0]))
}

async fn openai_models(State(engine): Shared) -> Json<Value> {
    let length = Batcher::context_length(&engine.settings);
    let describe = |id| json!({ "id": id, "object": "model", "owned_by": "benchrun-sim", "max_model_len": length });
    Json(json!({ "object": "list", "data": engine.models.iter().map(describe).collect::<Value>() }))
}

async fn ollama_models(State(engine): Shared) -> Json<Value> {
    let models: Value = engine.models.iter().map(|name| json!({ "name": name, "model": name })).collect();
    Json(json!({ "models": models }))
}

async fn triton_models(State(engine): Shared) -> Json<Value> {
    Json(engine.models.iter().map(|name| json!({ "name": name, "version": "1", "state": "READY" })).collect())
}

/// TGI reads `model_id`, SGLang `model_path`.
async fn model_info(State(engine): Shared) -> Json<Value> {
    let (model, length) = (&engine.models[0], Batcher::context_length(&engine.settings));
    Json(json!({ "model_id": model, "model_path": model, "max_total_tokens": length, "version": VERSION }))
}
