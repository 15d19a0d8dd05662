//! How the merge's outcome reaches the controller: as its container's termination message.
//!
//! The kubelet divides 12 KiB among all of a pod's containers, injected ones included, and cuts each message off at
//! its share. So the message is one JSON object a line, each a part of the outcome, with the most important first.
//! Wherever it is cut, the complete lines can still be read.

use super::outcome::Outcome;

/// The limit for one container. Of a longer file the kubelet keeps the end, which would lose the verdict.
const MOST_BYTES: usize = 4_096;
const TEXT_BYTES_PER_LINE: usize = 200;

pub fn encode(outcome: &Outcome) -> String {
    let mut parts = vec![
        Outcome { verdict: outcome.verdict, ..Outcome::default() },
        Outcome { results_url: outcome.results_url.clone(), ..Outcome::default() },
    ];
    // The text and the two lists take turns, so that a short message keeps the start of each.
    let mut text = outcome.message.as_str();
    let (mut scenarios, mut failures) = (outcome.scenarios.iter().cloned(), outcome.failed_assertions.iter().cloned());
    while !text.is_empty() || scenarios.len() > 0 || failures.len() > 0 {
        let (piece, rest) = text.split_at(text.floor_char_boundary(TEXT_BYTES_PER_LINE));
        text = rest;
        parts.push(Outcome { message: piece.into(), ..Outcome::default() });
        parts.push(Outcome { scenarios: scenarios.next().into_iter().collect(), ..Outcome::default() });
        parts.push(Outcome { failed_assertions: failures.next().into_iter().collect(), ..Outcome::default() });
    }
    let mut message = String::new();
    for part in parts.iter().filter(|part| **part != Outcome::default()) {
        let line = serde_json::to_string(part).expect("an outcome is plain data") + "\n";
        if message.len() + line.len() > MOST_BYTES {
            break;
        }
        message += &line;
    }
    message
}

/// `None` if the message holds no verdict.
pub fn decode(message: &str) -> Option<Outcome> {
    let mut outcome = Outcome::default();
    for part in message.lines().map_while(|line| serde_json::from_str::<Outcome>(line).ok()) {
        outcome.verdict = outcome.verdict.or(part.verdict);
        outcome.results_url = outcome.results_url.or(part.results_url);
        outcome.message += &part.message;
        outcome.scenarios.extend(part.scenarios);
        outcome.failed_assertions.extend(part.failed_assertions);
    }
    outcome.verdict.is_some().then_some(outcome)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn failure(entries: usize, message: &str) -> Outcome {
        let scenario = json!({ "name": "chat", "verdict": "fail", "simulated": false, "requests": 9, "errors": 1 });
        let assertion = json!({ "scenario": "chat", "assertion": "errors < 1", "verdict": "fail", "detail": "was 1" });
        let outcome = json!({
            "verdict": "fail",
            "message": message,
            "resultsURL": "s3://benchmarks/chat",
            "scenarios": vec![scenario; entries],
            "failedAssertions": vec![assertion; entries],
        });
        serde_json::from_value(outcome).unwrap()
    }

    #[test]
    fn a_complete_message_gives_the_same_outcome() {
        let outcome = failure(3, &"é\n".repeat(300));
        assert_eq!(decode(&encode(&outcome)), Some(outcome));
    }

    #[test]
    fn the_verdict_survives_truncation_at_any_byte() {
        let outcome = failure(10, &"é\u{1}".repeat(500));
        let message = encode(&outcome);
        assert!(message.len() <= MOST_BYTES);
        // 100 bytes is the share of one container among 120.
        for length in 100..=message.len() {
            let read = decode(&String::from_utf8_lossy(&message.as_bytes()[..length])).unwrap();
            assert_eq!((read.verdict, &read.results_url), (outcome.verdict, &outcome.results_url));
            assert!(outcome.message.starts_with(&read.message));
            assert!(length < 1_024 || !(read.scenarios.is_empty() || read.failed_assertions.is_empty()));
        }
    }
}
