//! Where requests go, for each way of writing a target's URL.

use super::*;

fn codec(backend: &str, given: &str, path: Option<&str>) -> Result<Codec, String> {
    Codec::new(&Target { path: path.map(str::to_owned), ..target_at(backend, &format!("http://h{given}")) })
}

fn endpoint(backend: &str, given: &str, path: Option<&str>) -> String {
    codec(backend, given, path).unwrap().endpoint(Some("m")).as_str().replacen("http://h", "", 1)
}

#[test]
fn any_part_of_the_endpoint_may_be_given() {
    for (backend, givens, expected) in [
        ("openai-chat", &["", "/", "/v1", "/v1/", "/v1/chat/completions/"][..], "/v1/chat/completions"),
        ("openai-chat", &["/team/a", "/team/a/v1", "/team/a/v1/chat/completions"], "/team/a/v1/chat/completions"),
        ("openai-chat", &["/v1beta/openai/"], "/v1beta/openai/chat/completions"),
        ("openai-chat", &["/openai", "/openai/v1"], "/openai/v1/chat/completions"),
        ("openai-chat", &["/api/paas/v4"], "/api/paas/v4/chat/completions"),
        ("openai-chat", &["/v100"], "/v100/v1/chat/completions"),
        ("openai-chat", &["/chat"], "/chat/v1/chat/completions"),
        ("openai-chat", &["/chat/completions"], "/chat/completions"),
        (
            "openai-chat",
            &["/openai/deployments/d?api-version=1"],
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
        ("rerank", &["/v2", "/v2/rerank"], "/v2/rerank"),
        ("rerank", &["/v1/reranking"], "/v1/reranking"),
        ("tgi", &["", "/v1", "/generate", "/generate_stream"], "/generate_stream"),
        ("ollama", &["", "/v1", "/api", "/api/chat"], "/api/chat"),
        ("ollama", &["/api/generate"], "/api/generate"),
        ("jetstream", &["/v1/generate"], "/v1/generate"),
        ("triton", &["", "/v2", "/v2/models/"], "/v2/models/m/generate_stream"),
        ("triton", &["/v2/models/x", "/v2/models/x/generate"], "/v2/models/x/generate_stream"),
        ("triton", &["/g/v2/models/x/versions/2/generate_stream"], "/g/v2/models/x/versions/2/generate_stream"),
        ("deepspeed-mii", &["", "/mii", "/mii/m"], "/mii/m"),
        ("custom", &["/predict/"], "/predict/"),
    ] {
        for given in givens {
            assert_eq!(endpoint(backend, given, None), expected, "{backend} at `{given}`");
        }
    }
}

#[test]
fn path_replaces_the_endpoint_and_keeps_the_prefix() {
    for (given, path, expected) in [
        ("", "infer", "/infer"),
        ("/gateway/", "/infer", "/gateway/infer"),
        ("/gateway", "/gateway/infer", "/gateway/infer"),
        ("/gateway/v1", "/v1/infer", "/gateway/v1/infer"),
        ("/v1/completions", "/v1/infer", "/v1/infer"),
        ("?a=1", "/models/{model}:predict?b=2", "/models/m:predict?a=1&b=2"),
    ] {
        assert_eq!(endpoint("openai", given, Some(path)), expected, "`{given}` and `{path}`");
    }
}

#[test]
fn health_models_and_metrics_lie_beside_the_api_with_its_credentials() {
    let codec = Codec::new(&target_at("openai", "http://ann:pw@h/team/v1/completions?key=k")).unwrap();
    assert_eq!(codec.health_url().as_str(), "http://ann:pw@h/team/v1/models?key=k");
    assert_eq!(codec.models_url(), Some(codec.health_url()));
    assert_eq!(codec.metrics_urls()[0].as_str(), "http://ann:pw@h/team/metrics?key=k");
    for (backend, given, health) in [
        ("triton", "/g/v2/models/x/generate", "/g/v2/health/ready"),
        ("ollama", "/api/generate", "/api/version"),
        ("custom", "/v1/predict", "/health"),
    ] {
        assert_eq!(self::codec(backend, given, None).unwrap().health_url().path(), health);
    }
}

#[test]
fn the_endpoint_of_another_backend_is_refused_by_name() {
    for (backend, given, owner) in
        [("openai-chat", "/v1/completions", "openai"), ("openai", "/v1/chat/completions", "openai-chat")]
    {
        let message = codec(backend, given, None).err().unwrap();
        assert!(message.contains(&format!("endpoint of backend `{owner}` and not of `{backend}`")), "{message}");
    }
}

#[test]
fn a_model_is_needed_only_where_a_request_must_name_one() {
    for (backend, given, expected) in [
        ("openai", "", true),
        ("tgi", "", false),
        ("triton", "", false),
        ("deepspeed-mii", "", true),
        ("deepspeed-mii", "/mii/x", false),
    ] {
        assert_eq!(codec(backend, given, None).unwrap().needs_model(), expected, "{backend} at `{given}`");
    }
    let triton = codec("triton", "", None).unwrap();
    assert_eq!(triton.endpoint(None).path(), "/v2/models/ensemble/generate_stream");
    assert_eq!(triton.endpoint(Some("a/b?c")).path(), "/v2/models/a%2Fb%3Fc/generate_stream");
}
