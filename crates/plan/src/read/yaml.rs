//! YAML 1.2 to a tree in which every node knows its place in the file.

use crate::{Vars, as_text, vars};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};
use serde_saphyr::{Location, Spanned, UserMessageFormatter};
use std::{fmt, ops::Range};

const NESTING_LIMIT: usize = 64;

pub(super) struct Node {
    pub(super) kind: Kind,
    /// Byte offsets.
    pub(super) span: Range<usize>,
    pub(super) origin: Origin,
}

pub(super) enum Origin {
    File,
    /// It was this text, with `((name))` in it. `unset` is the first name that no var has.
    Mention {
        written: String,
        unset: Option<String>,
    },
    /// It is part of a var's value, and so is data whatever it looks like.
    Var,
}

impl Node {
    /// Fills in `((name))` in every value. Standing alone, it keeps its type.
    pub(super) fn fill(&mut self, vars: &Vars) {
        let written = match &mut self.kind {
            Kind::List(items) => return items.iter_mut().for_each(|item| item.fill(vars)),
            Kind::Map(entries) => {
                return entries.iter_mut().for_each(|entry| entry.value.fill(vars));
            }
            Kind::Scalar(Value::String(text)) if vars::mentions(text).next().is_some() => {
                text.clone()
            }
            Kind::Scalar(_) => return,
        };
        let mut filled = String::new();
        let mut done = 0;
        let mut unset = None;
        for (place, name) in vars::mentions(&written) {
            match vars::lookup(vars, name) {
                Some(value) if place.len() == written.len() => self.kind = self.of_var(value).kind,
                Some(value) => {
                    filled += &(written[done..place.start].to_owned() + &as_text(value));
                    done = place.end;
                    self.kind = Kind::Scalar((filled.clone() + &written[done..]).into());
                }
                None => unset = unset.or(Some(name.to_owned())),
            }
        }
        self.origin = Origin::Mention { written, unset };
    }

    fn of_var(&self, value: &Value) -> Self {
        let entry = |(key, value): (&String, _)| Entry {
            key: key.clone(),
            key_span: self.span.clone(),
            value: self.of_var(value),
        };
        let kind = match value {
            Value::Array(items) => Kind::List(items.iter().map(|item| self.of_var(item)).collect()),
            Value::Object(fields) => Kind::Map(fields.iter().map(entry).collect()),
            scalar => Kind::Scalar(scalar.clone()),
        };
        Self { kind, span: self.span.clone(), origin: Origin::Var }
    }
}

pub(super) enum Kind {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

pub(super) struct Entry {
    pub(super) key: String,
    pub(super) key_span: Range<usize>,
    pub(super) value: Node,
}

pub(super) struct SyntaxError {
    pub(super) span: Range<usize>,
    pub(super) message: String,
}

pub(super) fn parse(text: &str) -> Result<Node, SyntaxError> {
    // Without these, `no` would be a boolean, and `007` and `1_000` numbers.
    let mut options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        reject_unsupported_tags: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: NESTING_LIMIT,
            max_nodes: 2_000_000,
            max_events: 4_000_000,
            enforce_alias_anchor_ratio: false,
        },
    };
    options.alias_limits.max_total_replayed_events = 500_000;
    serde_saphyr::from_str_with_options(text, options).map_err(|error| SyntaxError {
        span: error.location().map_or(0..0, |at| {
            // Scanner errors carry only an offset in characters.
            let start = text.char_indices().nth(at.span().offset() as usize);
            let start = start.map_or(text.len(), |(offset, _)| offset);
            start..start + at.span().byte_len().unwrap_or(0) as usize
        }),
        message: serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, &error)
            .into_owned(),
    })
}

fn bytes(location: Location) -> Range<usize> {
    let start = location.span().byte_offset().unwrap_or(0) as usize;
    start..start + location.span().byte_len().unwrap_or(0) as usize
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Kind>::deserialize(deserializer)?;
        Ok(Self { kind: spanned.value, span: bytes(spanned.defined), origin: Origin::File })
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KindVisitor)
    }
}

struct KindVisitor;

impl<'de> Visitor<'de> for KindVisitor {
    type Value = Kind;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold (quote an integer beyond 64 bits)")
    }

    fn visit_unit<E>(self) -> Result<Kind, E> {
        Ok(Kind::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Kind, E> {
        Ok(Kind::Scalar(flag.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Kind, E> {
        Ok(Kind::Scalar(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Kind, E> {
        Ok(Kind::Scalar(number.into()))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Kind, E> {
        let number =
            Number::from_f64(number).ok_or_else(|| E::custom("a number must be finite"))?;
        Ok(Kind::Scalar(number.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Kind, E> {
        Ok(Kind::Scalar(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Kind, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Kind::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Kind, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Node>()? {
            entries.push(Entry { key: key.value, key_span: bytes(key.defined), value });
        }
        Ok(Kind::Map(entries))
    }
}
