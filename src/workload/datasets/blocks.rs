//! A prompt as `hash_ids`: each stands for a block of tokens, and equal ids give equal text.

use serde_json::Value;

use crate::plan::Key;
use crate::workload::formats::{RowError, fields};
use crate::workload::tokenizer::Words;

/// The text of a prompt of `tokens`. `block_key` gives the key of an id's text, and `rest_key` is for what no block
/// covers. A scaled block need not be a whole number of tokens.
pub fn text(
    words: &Words,
    tokens: u32,
    (ids, block_tokens): (&[u64], f64),
    block_key: impl Fn(u64) -> Key,
    rest_key: Key,
) -> String {
    let all_words = words.words_for(tokens);
    let (mut text, mut written) = (String::with_capacity(all_words as usize * 6), 0);
    for (id, blocks) in ids.iter().zip(1_u32..) {
        let end = words.words_for((f64::from(blocks) * block_tokens).round() as u32).min(all_words);
        words.write(&mut text, end - written, block_key(*id));
        written = end;
    }
    words.write(&mut text, all_words - written, rest_key);
    text
}

/// Whether so many blocks fit a prompt. With too large a size, prompts would share far more than they did.
pub fn fit(blocks: usize, tokens: u32, block_tokens: u32) -> bool {
    // Some recorders count the block that the reply will start.
    blocks <= tokens.div_ceil(block_tokens.max(1)) as usize + 1
}

/// Completes a sentence about a row whose blocks do not fit. `fits_all` says whether a size fits all rows.
pub fn misfit(blocks: usize, tokens: u32, block_tokens: u32, fits_all: impl Fn(u32) -> bool) -> String {
    let smaller_sizes = (0..=block_tokens.max(1).ilog2()).rev().map(|exponent| 1 << exponent);
    let is_likely = |size: &u32| blocks <= tokens.div_ceil(*size) as usize && fits_all(*size);
    let advice = { smaller_sizes }.find(is_likely).map(|size| format!(", perhaps {size}"));
    format!(
        "has {blocks} `hash_ids` for {tokens} tokens, too many for blocks of {block_tokens}; \
         set `block_tokens` to the trace's own{}",
        advice.unwrap_or_default()
    )
}

pub fn hash_ids(row: &Value) -> Result<Vec<u64>, RowError> {
    let Some((name, value)) = fields::filled(row, &["hash_ids"]) else { return Ok(Vec::new()) };
    let id = |id: &Value| match id {
        Value::String(text) => Some(text.trim().parse().unwrap_or_else(|_| Key::new(0).named(text).bits())),
        Value::Number(number) => number.as_u64().or(number.as_i64().map(i64::cast_unsigned)).or_else(|| {
            let float = number.as_f64()?;
            Some(if (0.0..1e15).contains(&float) && float.fract() == 0.0 { float as u64 } else { float.to_bits() })
        }),
        _ => None,
    };
    let ids = fields::list(value).and_then(|ids| ids.iter().map(id).collect());
    ids.ok_or_else(|| fields::malformed(name, value, "a list of ids, such as [7, 8, 91]"))
}
