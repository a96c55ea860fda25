//! Every key of the pipeline file, once. The reader's checks, the JSON Schema for editors and
//! the manual's reference all come from these tables.

macro_rules! shapes {
    ($($name:ident $id:literal $noun:literal $(+ $shared:ident)* $(- $unsupported:expr,)? { $($key:literal : $type:literal $meaning:literal,)* })*) => {
        $(pub(crate) const $name: Shape = Shape {
            id: $id,
            noun: $noun,
            groups: &[&[$(($key, $type, $meaning)),*], $($shared),*],
            unsupported: { let _none: &[&str] = &[]; $(let _none = $unsupported;)? _none },
        };)*
        pub const SHAPES: &[&Shape] = &[$(&$name),*];
    };
}

pub mod cases;
pub mod project;
mod shapes;
mod shared;

pub use shapes::*;
pub use shared::*;

use serde_json::{Map, Value, json};

/// A map with fixed keys.
pub struct Shape {
    /// How other shapes refer to it.
    pub id: &'static str,
    /// Completes "unknown key `x` in …".
    pub noun: &'static str,
    /// Groups of keys, so that shapes can share some.
    pub(crate) groups: &'static [&'static [Key]],
    /// Keys of the `steps` runner that are refused by name.
    pub(crate) unsupported: &'static [&'static str],
}

/// A name, a type and a meaning. A type is `text`, `int`, `number`, `bool`, `time`, `map`, `any`,
/// `'word`, `#shape`, `[type]`, `{type}` for a map of them, or several joined by ` | `.
pub type Key = (&'static str, &'static str, &'static str);

impl Shape {
    pub fn keys(&self) -> impl Iterator<Item = &'static Key> + Clone + use<> {
        self.groups.iter().copied().flatten()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        self.keys().map(|key| key.0)
    }
}

/// The kinds of step. The first key of each shape selects it.
pub(crate) fn step_shapes() -> impl Iterator<Item = (&'static str, &'static Shape)> + Clone {
    let steps = SHAPES.iter().filter(|shape| shape.id.ends_with("_step"));
    steps.map(|shape| (shape.groups[0][0].0, *shape))
}

/// The pipeline file's JSON Schema. It serves editors; `validate` checks much more.
pub fn json_schema() -> Value {
    let define = |shape: &&Shape| {
        let property = |&(name, kind, meaning): &Key| {
            let mut schema = type_schema(kind);
            schema["description"] = meaning.into();
            (name.to_owned(), schema)
        };
        let properties: Map<_, _> = shape.keys().map(property).collect();
        (
            shape.id.to_owned(),
            json!({"type": "object", "properties": properties, "additionalProperties": false}),
        )
    };
    let mut definitions: Map<_, _> = SHAPES.iter().map(define).collect();
    let kinds = step_shapes().map(|(key, shape)| {
        let shape = type_schema(&format!("#{}", shape.id));
        json!({"required": [key], "allOf": [shape]})
    });
    definitions.insert("step".into(), json!({"anyOf": kinds.collect::<Vec<_>>()}));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Ratchetflow pipeline",
        "allOf": [type_schema("#file")],
        "definitions": definitions,
    })
}

fn type_schema(kind: &str) -> Value {
    if kind.contains(" | ") {
        return json!({"anyOf": kind.split(" | ").map(type_schema).collect::<Vec<_>>()});
    }
    let or_var =
        |name| json!({"anyOf": [{"type": name}, {"type": "string", "pattern": r"^\(\(.+\)\)$"}]});
    match (kind, kind.split_at(1)) {
        (_, ("#", id)) => json!({"allOf": [{"$ref": format!("#/definitions/{id}")}]}),
        (_, ("'", word)) => json!({"const": word}),
        (_, ("[", rest)) => {
            let items = type_schema(&rest[..rest.len() - 1]);
            json!({"type": ["array", "string"], "items": items, "pattern": r"^\(\("})
        }
        (_, ("{", rest)) => {
            json!({"type": "object", "additionalProperties": type_schema(&rest[..rest.len() - 1])})
        }
        ("tool", _) => {
            type_schema("text | #mcp_grant | #custom_tool | #builtin_grant | #agent_grant")
        }
        ("message", _) => type_schema("text | #literal"),
        ("text", _) => json!({"type": "string"}),
        ("time", _) => json!({"type": ["string", "number"]}),
        ("int", _) => or_var("integer"),
        ("number", _) => or_var("number"),
        ("bool", _) => or_var("boolean"),
        ("map", _) => or_var("object"),
        _ => json!({}),
    }
}
