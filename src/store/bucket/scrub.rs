//! A bucket's error in a form that is safe to print. Servers echo keys and signed headers, and URLs carry signatures.

use std::error::Error;

use itertools::Itertools;

use crate::backend::Redactor;
use crate::plan::is_secret_name;
use crate::syntax::without_credentials;

const LONGEST: usize = 400;

/// `variables` are the provider's settings, of which some are secret.
pub fn scrubbed(error: &dyn Error, variables: &[(String, String)]) -> String {
    let mut text = error.to_string();
    // The outer errors say only that a request failed, and the innermost says why.
    let cause = std::iter::successors(error.source(), |&it| it.source()).last().map(ToString::to_string);
    if let Some(cause) = cause.filter(|cause| !text.contains(cause)) {
        text = format!("{text}: {cause}");
    }
    if let Some((before, body)) = text.split_once('<') {
        let field = |name| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
        text = format!("{before}{}", ["Code", "Message"].into_iter().filter_map(field).join(": "));
    }
    let secrets = variables.iter().filter(|(name, _)| holds_secret(name)).map(|(_, value)| value.as_str());
    let text = Redactor::of_secrets(secrets).redact(&text);
    text.split_whitespace().map(without_credentials).join(" ").chars().take(LONGEST).collect()
}

/// `GOOGLE_APPLICATION_CREDENTIALS` and `AWS_CONTAINER_CREDENTIALS_FULL_URI` only say where a secret is.
fn holds_secret(variable: &str) -> bool {
    is_secret_name(variable) && !variable.contains("_CREDENTIALS")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_signatures_and_echoed_headers_are_left_out() {
        let error = std::io::Error::other(
            "GET https://box.test/run?sig=signed gave 403: <?xml?><Error><Code>Denied</Code>\
             <Message>no key AKIA1</Message><CanonicalRequest>x-amz-security-token:fetched</CanonicalRequest></Error>",
        );
        let variables = [("AWS_ACCESS_KEY_ID".into(), "AKIA1".into()), ("AWS_REGION".into(), "run".into())];
        assert_eq!(scrubbed(&error, &variables), "GET https://box.test/run?sig=*** gave 403: Denied: no key ***");
    }

    #[test]
    fn a_key_is_hidden_however_it_is_echoed_and_a_path_is_not() {
        let variables =
            [("AWS_SECRET_ACCESS_KEY", "wJalr/K7MDENG+bPxRfi"), ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/gcs.json")];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let shown = |message: &str| scrubbed(&std::io::Error::other(message), &variables);
        assert_eq!(shown("bad key wJalr%2FK7MDENG%2BbPxRfi"), "bad key ***");
        assert_eq!(shown("bad key wJalr/K7MD..."), "bad key ***...");
        assert_eq!(shown("cannot open /etc/gcs.json"), "cannot open /etc/gcs.json");
    }
}
