//! JSON as people type it.

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use std::{borrow::Cow, collections::BTreeSet, fmt};

/// Skips a byte-order mark, and refuses what would silently lose data: a repeated key, or an
/// integer that does not fit 64 bits.
pub fn parse_json(text: &str) -> Result<Value, String> {
    let text = text.trim_start_matches('\u{feff}');
    let parsed = serde_json::from_str::<Lossless>(text).and_then(|_| serde_json::from_str(text));
    parsed.map_err(|error| error.to_string())
}

/// Equality as JSON has it: `1` and `1.0` are one number.
pub fn same_value(one: &Value, other: &Value) -> bool {
    jsonschema::json::cmp::equal(one, other)
}

/// What parsing `json` would silently lose, if it is JSON at all.
pub fn find_loss(json: &[u8]) -> Option<String> {
    serde_json::from_slice::<Lossless>(json)
        .err()
        .filter(serde_json::Error::is_data)
        .map(|error| error.to_string())
}

struct Lossless;

#[derive(serde::Deserialize)]
struct Key<'k>(#[serde(borrow)] Cow<'k, str>);

impl<'de> Deserialize<'de> for Lossless {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for Lossless {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Self, E> {
        match (i64::MIN as f64) < number && number < u64::MAX as f64 {
            true => Ok(self),
            false => Err(E::custom("a number beyond 64 bits would be rounded; quote it")),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut keys = BTreeSet::new();
        while let Some((Key(key), Self)) = fields.next_entry()? {
            if let Some(key) = keys.replace(key) {
                return Err(A::Error::custom(format!("the key `{key}` stands twice")));
            }
        }
        Ok(self)
    }
}
