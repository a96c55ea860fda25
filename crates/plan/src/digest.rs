//! Content hashes that stay the same across key order, processes and releases.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// Hashes a value, ignoring the order of keys. Journals store these, so the method is a format.
pub fn digest(value: &Value) -> String {
    let mut hasher = Sha256::new();
    feed(&mut hasher, value);
    hex::encode(&hasher.finalize()[..16])
}

/// The whole SHA-256 of some bytes, in hexadecimal.
pub fn digest_bytes(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Compares by hash, which takes a time that says nothing of either.
pub fn same_secret(one: &str, other: &str) -> bool {
    Sha256::digest(one) == Sha256::digest(other)
}

fn feed(hasher: &mut Sha256, value: &Value) {
    match value {
        Value::String(text) => feed_text(hasher, b's', text),
        Value::Array(items) => {
            feed_header(hasher, b'a', items.len());
            items.iter().for_each(|item| feed(hasher, item));
        }
        Value::Object(fields) => {
            feed_header(hasher, b'o', fields.len());
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_unstable_by_key(|(key, _)| *key);
            for (key, field) in fields {
                feed_text(hasher, b'k', key);
                feed(hasher, field);
            }
        }
        scalar => feed_text(hasher, b'v', &scalar.to_string()),
    }
}

fn feed_text(hasher: &mut Sha256, tag: u8, text: &str) {
    feed_header(hasher, tag, text.len());
    hasher.update(text);
}

fn feed_header(hasher: &mut Sha256, tag: u8, length: usize) {
    hasher.update([tag]);
    hasher.update((length as u64).to_le_bytes());
}
