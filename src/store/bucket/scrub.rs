//! A bucket's error in a form that is safe to print. Servers echo keys and signed headers, and URLs carry signatures.

use std::error::Error;

use itertools::Itertools;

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
    let is_secret = |name: &str| ["KEY", "SECRET", "TOKEN", "SAS"].iter().any(|word| name.contains(word));
    for (_, secret) in variables.iter().filter(|(name, _)| is_secret(name)) {
        text = text.replace(secret, "***");
    }
    text.split_whitespace().map(without_credentials).join(" ").chars().take(LONGEST).collect()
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
}
