//! What a reader costs, and what it does with replies that are huge or hostile.

use std::iter::{once, repeat_n};

use serde_json::{Value, json};

use super::*;
use crate::backend::framing::{self, Frame, Framer, LARGEST_EVENT};
use crate::backend::limits::{BUFFER_STEP, SharedBuffer};
use crate::measure::ErrorKind;
use crate::plan::Secret;

fn outcome<'a>(target: &Target, status: u16, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Success, Failure> {
    replay(reader(&Codec::new(target).unwrap(), &prompt(&["Hi"]), status), pieces)
}

#[test]
fn a_reader_is_small_and_can_move_between_threads() {
    fn size_of_sendable<T: Send>() -> usize {
        size_of::<T>()
    }
    assert!(size_of_sendable::<Reader>() <= 488, "{}", size_of::<Reader>());
}

#[test]
fn whole_events_are_handed_on_without_a_copy() {
    for (framing, piece) in [
        (framing::Framing::Sse, "data: {}\n\n: ping\n\nevent: delta\r\ndata:{}\r\n\r\n"),
        (framing::Framing::Lines, "{}\n{}\0"),
        (framing::Framing::Concatenated, "{}{}"),
    ] {
        let mut borrowed = 0;
        let mut sink = |frame: Frame| {
            let Frame::Event(event) = frame else { panic!("{frame:?}") };
            borrowed += usize::from(piece.as_bytes().as_ptr_range().contains(&event.as_ptr()));
            Ok(())
        };
        Framer::new(framing).feed(piece.as_bytes(), &mut sink).unwrap();
        assert_eq!(borrowed, 2, "{framing:?}");
    }
}

#[test]
fn an_event_over_the_limit_is_refused() {
    let filler = vec![b'x'; LARGEST_EVENT / 64];
    for (backend, start) in [("openai", "data: \""), ("openai", "{\""), ("ollama", "{\""), ("jetstream", "{\"")] {
        let failure =
            outcome(&target(backend), 200, once(start.as_bytes()).chain(repeat_n(&filler[..], 64))).unwrap_err();
        assert_eq!(failure, Failure::new(ErrorKind::BadResponse, "one event of the reply is over 64 MiB"));
    }
}

#[test]
fn data_lines_that_add_up_to_over_the_limit_are_refused() {
    let line = [b"data: ".as_slice(), &vec![b'x'; LARGEST_EVENT / 64], b"\n"].concat();
    assert!(outcome(&target("openai"), 200, repeat_n(&line[..], 65)).unwrap_err().message.contains("over 64 MiB"));
}

/// Scanning from the event's start at each piece would take some 10^11 steps, and this test would not end.
#[test]
fn a_long_event_in_tiny_pieces_takes_linear_time() {
    for (backend, start, end) in [
        ("triton", "data: {\"text_output\":\"", "\"}\n\n"),
        ("vllm-generate", "{\"text\":[\"", "\"]}\n"),
        ("jetstream", "{\"text\":\"", "\"}"),
    ] {
        let pieces = once(start).chain(repeat_n(" the", 200_000)).chain([end]).map(str::as_bytes);
        let success = outcome(&target(backend), 200, pieces).unwrap();
        assert_eq!((success.events, success.reply.estimated_output_tokens), (1, Some(200_000)));
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let event = format!("data: {}{}\n\n", "{\"message\":".repeat(50_000), "\"error\"".to_owned() + &"}".repeat(50_000));
    for backend in crate::backend::catalog() {
        assert!(outcome(&target(backend.name), 200, [event.as_bytes()]).is_err(), "{}", backend.name);
    }
}

#[test]
fn an_endless_error_body_fails_without_being_read_to_its_end() {
    let failure = outcome(&target("openai"), 500, std::iter::repeat("é \x1b[31m\n".as_bytes())).unwrap_err();
    assert_eq!(failure.kind, ErrorKind::Http5xx);
    assert!(failure.message.starts_with("status 500: é [31m é") && failure.message.contains("..."), "{failure:?}");
    assert_eq!(failure.message.chars().count(), 303);
}

#[test]
fn a_key_that_the_server_quotes_is_hidden_even_where_the_message_is_cut() {
    let mut target = target_at("openai", "http://ann:url-password@server.test");
    target.api_key = Some(Secret::new("sk-0123456789abcdef"));
    target.headers.insert("x-token".to_owned(), Secret::new("Bearer header-token"));
    let body = format!("url-password,header-token {} sk-0123456789abcdef", "x".repeat(270));
    let message = outcome(&target, 401, [body.as_bytes()]).unwrap_err().message;
    assert_eq!(message, format!("status 401: ***,*** {} ***", "x".repeat(270)));
}

#[test]
fn text_that_is_not_utf8_is_still_output() {
    let event = b"data: {\"choices\":[{\"text\":\"a\xff\",\"finish_reason\":\"length\"}]}\n\n";
    assert_eq!(outcome(&target("openai"), 200, [event.as_slice()]).unwrap().reply.text, "a\u{fffd}");
}

#[test]
fn a_reader_that_has_failed_stays_failed() {
    let mut reader = reader(&Codec::new(&target("openai")).unwrap(), &prompt(&["Hi"]), 200);
    let failure = reader.feed(b"data: {\"error\":\"no\"}\n\n").unwrap_err();
    assert!(reader.feed(b"data: {\"choices\":[{\"text\":\"a\"}]}\n\ndata: [DONE]\n\n").is_err());
    assert_eq!(reader.finish(), Err(failure));
}

#[test]
fn text_is_kept_only_when_asked_for() {
    let (_, reader) = Codec::new(&target("triton")).unwrap().request(&prompt(&["Hi"]), None, false).unwrap();
    let reply = replay(reader, [b"data: {\"text_output\":\" a\"}\n\n".as_slice()]).unwrap().reply;
    assert_eq!(reply, Reply { estimated_output_tokens: Some(1), ..Reply::default() });
}

const ANSWER: &[u8] = b"data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n";
const REASONING: &[u8] = b"data: {\"choices\":[{\"delta\":{\"reasoning\":\"a\"}}]}\n\n";

/// How many of `event` a reply may have, up to 300,000, when the prompt asks for 20 tokens.
fn events_allowed(body: Value, event: &[u8]) -> usize {
    let target = Target { body: serde_json::from_value(body).unwrap(), ..target("openai-chat") };
    let mut reader = reader(&Codec::new(&target).unwrap(), &Prompt { output_tokens: 20, ..prompt(&["Hi"]) }, 200);
    let allowed = (0..300_000).take_while(|_| reader.feed(event).is_ok()).count();
    assert!(allowed == 300_000 || reader.finish().unwrap_err().kind == ErrorKind::BadResponse);
    allowed
}

#[test]
fn a_reply_far_past_its_cap_is_a_bad_response() {
    assert_eq!(events_allowed(json!({}), ANSWER), 4 * 20 + 16_384);
}

#[test]
fn reasoning_has_room_beyond_the_cap() {
    assert_eq!(events_allowed(json!({}), REASONING), 4 * 20 + 16_384 + 262_144);
}

#[test]
fn the_cap_and_the_choices_in_body_raise_the_limit() {
    assert_eq!(events_allowed(json!({ "n": 3 }), ANSWER), 3 * (4 * 20 + 16_384));
    assert_eq!(events_allowed(json!({ "max_completion_tokens": 5_000 }), ANSWER), 4 * 5_000 + 16_384);
    assert_eq!(events_allowed(json!({ "max_tokens": "5000" }), ANSWER), 4 * 5_000 + 16_384);
    for uncapped in [json!({ "max_tokens": null }), json!({ "n_predict": -1 })] {
        assert_eq!(events_allowed(uncapped, ANSWER), 300_000);
    }
}

#[test]
fn replies_share_one_buffer_and_give_their_part_back() {
    let codec = Codec { buffer: SharedBuffer::of_size(4 * BUFFER_STEP), ..Codec::new(&target("openai")).unwrap() };
    let unfinished = |steps: usize| {
        let mut reader = reader(&codec, &prompt(&["Hi"]), 200);
        reader.feed(&vec![b'{'; steps * BUFFER_STEP]).map(|_| reader).map_err(|failure| failure.kind)
    };
    let (first, _second) = (unfinished(3).unwrap(), unfinished(3).unwrap());
    assert_eq!(unfinished(2).err(), Some(ErrorKind::Client));
    assert!(unfinished(1).is_ok());
    drop(first);
    assert!(unfinished(3).is_ok());
}

#[test]
fn a_reader_shares_the_bytes_of_its_request() {
    let (body, reader) = Codec::new(&target("openai")).unwrap().request(&prompt(&["Hi"]), None, false).unwrap();
    assert!(!body.is_unique());
    drop(reader);
    assert!(body.is_unique());
}
