//! A hash of parsed rows. Saved runs hold it, so it must not change between releases.

use serde_json::Value;
use twox_hash::XxHash3_64;

/// The digest of the values so far, followed by `value`.
pub fn extended(digest: u64, value: &Value) -> u64 {
    // The tag keeps the types apart: `"1"` is not `1`.
    let hash = |digest: u64, tag: u8, bytes: &[u8]| XxHash3_64::oneshot_with_seed(digest ^ u64::from(tag), bytes);
    match value {
        Value::Null => hash(digest, b'0', &[]),
        Value::Bool(truth) => hash(digest, b'b', &[u8::from(*truth)]),
        Value::Number(number) => match number.as_i128() {
            Some(integer) => hash(digest, b'i', &integer.to_le_bytes()),
            None => hash(digest, b'f', &number.as_f64().unwrap_or_default().to_le_bytes()),
        },
        Value::String(text) => hash(digest, b's', text.as_bytes()),
        Value::Array(items) => hash(items.iter().fold(hash(digest, b'[', &[]), extended), b']', &[]),
        Value::Object(fields) => {
            let add_field = |digest, (name, value): (&String, _)| extended(hash(digest, b'k', name.as_bytes()), value);
            hash(fields.iter().fold(hash(digest, b'{', &[]), add_field), b'}', &[])
        }
    }
}
