//! `gs://` with an `external_account` file, against fakes of GitHub's and Google's endpoints.

use serde_json::{Value, json};

use crate::http::{self, Request};
use crate::support::{Finished, Project};

/// Each endpoint accepts only the token that the one before it gave.
fn answer(request: Request) {
    let path = request.head.split([' ', '?']).nth(1).unwrap();
    let body = String::from_utf8_lossy(&request.body);
    let reply = match (path, request.header("authorization")) {
        ("/github", Some("Bearer job-token")) => json!({ "value": "oidc-token" }).to_string(),
        ("/sts", None) if body.contains("subject_token=oidc-token") && body.contains("audience=pool") => {
            json!({ "access_token": "federated-token" }).to_string()
        }
        ("/impersonate", Some("Bearer federated-token")) => json!({ "accessToken": "account-token" }).to_string(),
        ("/direct", Some("Bearer federated-token")) | ("/impersonated", Some("Bearer account-token")) => {
            "<ListBucketResult></ListBucketResult>".into()
        }
        _ => {
            let refusal = json!({ "error": "invalid_grant", "error_description": format!("cannot accept {body}") });
            return request.respond(400, &refusal.to_string());
        }
    };
    request.respond(200, &reply);
}

/// Looks for a run in an empty bucket, with the credentials that google-github-actions/auth writes after `change`.
fn report(bucket: &str, change: impl FnOnce(&mut Value, &str)) -> Finished {
    let url = http::serve(answer);
    let mut credentials = json!({
        "type": "external_account",
        "audience": "pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{url}/sts"),
        "credential_source": {
            "url": format!("{url}/github?audience=pool"),
            "headers": { "Authorization": "Bearer job-token" },
            "format": { "type": "json", "subject_token_field_name": "value" },
        },
    });
    change(&mut credentials, &url);
    let project = Project::new()
        .file("credentials.json", credentials.to_string())
        .file("token", "oidc-token\n")
        .file("stale-token", "expired-secret");
    let mut command = project.command(&format!("report gs://{bucket}/run"));
    command.env_clear().env("GOOGLE_BASE_URL", &url).env("GOOGLE_APPLICATION_CREDENTIALS", "credentials.json");
    Finished::from(command.output().unwrap()).exits(2)
}

#[test]
#[ignore = "runs with the other bucket tests"]
fn an_external_account_reaches_the_bucket_directly_or_as_a_service_account() {
    report("direct", |_, _| {}).says("nothing is there");
    report("direct", |file, _| file["credential_source"] = json!({ "file": "token" })).says("nothing is there");
    let impersonate =
        |file: &mut Value, url: &str| file["service_account_impersonation_url"] = format!("{url}/impersonate").into();
    report("impersonated", impersonate).says("nothing is there");
}

#[test]
#[ignore = "runs with the other bucket tests"]
fn a_refused_or_unsupported_external_account_is_explained_without_its_tokens() {
    let refused = report("direct", |file, _| file["credential_source"] = json!({ "file": "stale-token" }));
    assert!(!refused.says("token exchange failed: 400 Bad Request (invalid_grant)").stderr.contains("expired-secret"));
    report("direct", |file, _| file["credential_source"] = json!({ "executable": {} })).says("GOOGLE_BEARER_TOKEN");
}
