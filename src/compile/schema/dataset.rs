//! The kinds of dataset, and the keys of each.

use std::path::PathBuf;
use std::time::Duration;

use super::key::{Defaulted, Key, Table, defaulted, derived, keys, optional};
use super::value_type as types;
use crate::plan::{Expect, Length, TimeUnit};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Synthetic,
    Sharegpt,
    Sonnet,
    File,
    Trace,
    Recorded,
    Sessions,
    Mix,
}

pub struct KindInfo {
    pub kind: Kind,
    pub name: &'static str,
    pub keys: &'static [Table],
}

pub const KINDS: &[KindInfo] = &[
    KindInfo { kind: Kind::Synthetic, name: "synthetic", keys: &[SYNTHETIC, ANY_KIND, CONVERSATION] },
    KindInfo {
        kind: Kind::Sharegpt,
        name: "sharegpt",
        keys: &[FROM_FILE, REPLIES, ANY_KIND, ROW_LIMITS, CONVERSATION],
    },
    KindInfo { kind: Kind::Sonnet, name: "sonnet", keys: &[FROM_FILE, SONNET, ANY_KIND, CONVERSATION] },
    KindInfo { kind: Kind::File, name: "file", keys: &[FROM_FILE, FILE, REPLIES, ANY_KIND, ROW_LIMITS, CONVERSATION] },
    KindInfo { kind: Kind::Trace, name: "trace", keys: &[FROM_FILE, TRACE, TIMED, ANY_KIND, ROW_LIMITS] },
    KindInfo { kind: Kind::Recorded, name: "recorded", keys: &[FROM_FILE, RECORDED, TIMED, ANY_KIND, ROW_LIMITS] },
    KindInfo { kind: Kind::Sessions, name: "sessions", keys: &[FROM_FILE, SESSIONS, TIMED, ANY_KIND, ROW_LIMITS] },
    // The keys of a mix are the names of datasets.
    KindInfo { kind: Kind::Mix, name: "mix", keys: &[] },
];

pub fn kind_named(name: &str) -> Option<&'static KindInfo> {
    KINDS.iter().find(|kind| kind.name == name)
}

keys!(SYNTHETIC {
    INPUT_TOKENS: Defaulted<Length> = defaulted("input_tokens", &types::LENGTH, "128", "The length of a prompt");
    OUTPUT_TOKENS: Defaulted<Length> = defaulted("output_tokens", &types::LENGTH, "128", "The length of a reply");
    PREFIX_TOKENS: Defaulted<u32> = defaulted("prefix_tokens", &types::COUNT, "0",
        "A shared prefix, counted inside `input_tokens`");
    PREFIXES: Defaulted<u32> = defaulted("prefixes", &types::POSITIVE_COUNT, "1", "How many prefixes there are");
    BATCH: Defaulted<u32> = defaulted("batch", &types::BATCH, "1", "Texts in an embedding or rerank request");
    QUERY_TOKENS: Key<Length> = derived("query_tokens", &types::LENGTH, "`input_tokens`", "The length of a rerank query");
    IMAGES: Defaulted<u32> = defaulted("images", &types::IMAGES, "0", "Images to send, or to ask for");
    IMAGE_SIZE: Defaulted<(u32, u32)> = defaulted("image_size", &types::IMAGE_SIZE, "512x512",
        "The width and height of each image");
});

keys!(SONNET {
    SONNET_INPUT_TOKENS: Defaulted<Length> = defaulted("input_tokens", &types::LENGTH, "550", "The length of a prompt");
    SONNET_OUTPUT_TOKENS: Defaulted<Length> = defaulted("output_tokens", &types::LENGTH, "150",
        "The length of a reply");
    SONNET_PREFIX_TOKENS: Defaulted<u32> = defaulted("prefix_tokens", &types::COUNT, "200",
        "A shared prefix, counted inside `input_tokens`");
});

keys!(FILE {
    PROMPT_FIELD: Key<String> = derived("prompt_field", &types::TEXT, "the usual fields", "The field with the prompt");
    TEMPLATE: Key<String> = optional("template", &types::TEXT, "A minijinja template over `row`");
});

keys!(TRACE {
    BLOCK_TOKENS: Defaulted<u32> = defaulted("block_tokens", &types::TOKENS, "512",
        "The tokens that each of `hash_ids` stands for");
    SKIP: Defaulted<Duration> = defaulted("skip", &types::OFFSET, "0s", "Starts this far into the trace");
});

keys!(RECORDED {
    KEEP_MODEL: Defaulted<bool> = defaulted("keep_model", &types::TRUTH, "false",
        "Sends each row's own model, and not the target's");
});

keys!(SESSIONS {
    SCALE: Defaulted<f64> = defaulted("scale", &types::SCALE, "1", "Multiplies lengths and blocks");
    MAX_THINK_TIME: Key<Duration> = optional("max_think_time", &types::WAIT, "The longest wait before a request");
    SESSION_BLOCK_TOKENS: Key<u32> = derived("block_tokens", &types::TOKENS, "the file's",
        "The tokens that each of `hash_ids` stands for");
});

keys!(TIMED {
    TIME_UNIT: Key<TimeUnit> = derived("time_unit", &types::TIME_UNIT, "the dialect's",
        "What a number in a `timestamp` counts");
});

keys!(FROM_FILE {
    PATH: Key<PathBuf> = optional("path", &types::PATH, "The file to read, relative to the file that names it");
    SHUFFLE: Defaulted<bool> = defaulted("shuffle", &types::TRUTH, "true", "Draws the rows in a seeded random order");
});

keys!(REPLIES {
    REPLY_TOKENS: Key<Length> = derived("output_tokens", &types::LENGTH, "the row's", "The length of a reply");
});

keys!(ANY_KIND {
    SALT: Key<bool> = derived("salt", &types::TRUTH, "`true`", "Starts prompts with words that no cache has seen");
    EXPECT: Key<Expect> = optional("expect", &types::EXPECT, "What each reply must be");
});

keys!(ROW_LIMITS {
    MAX_INPUT_TOKENS: Key<u32> = optional("max_input_tokens", &types::POSITIVE_COUNT, "Longer prompts are dropped");
    MAX_OUTPUT_TOKENS: Key<u32> = optional("max_output_tokens", &types::POSITIVE_COUNT, "Longer replies are dropped");
    MAX_TOTAL_TOKENS: Key<u32> = optional("max_total_tokens", &types::POSITIVE_COUNT, "Longer rows are dropped");
});

keys!(CONVERSATION {
    TURNS: Key<Length> = optional("turns", &types::LENGTH, "Makes each request a conversation of this many turns");
    THINK_TIME: Key<Length> = optional("think_time", &types::THINK_TIME, "The wait between a reply and the next turn");
});
