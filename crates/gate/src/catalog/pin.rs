//! A catalog's text, made from what a server advertises.

use crate::AdvertisedTool;
use ratchetflow_plan::{Catalog, CatalogTool, Effect};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// The catalog with `fresh` tools added or updated, and the others as they were.
/// Tools and keys come in a fixed order, so that pinning again changes only what changed.
pub fn pin(catalog: &Catalog, fresh: &[&AdvertisedTool]) -> Value {
    let kept = catalog.tools.iter().map(|(name, tool)| {
        let advertised = AdvertisedTool {
            name: name.clone(),
            description: tool.description.clone(),
            annotations: tool.annotations.clone(),
            input_schema: tool.input_schema.json().clone(),
            output_schema: tool.output_schema.as_ref().map(|schema| schema.json().clone()),
        };
        (name, entry(&advertised, Some(tool)))
    });
    let fresh = fresh.iter().map(|tool| (&tool.name, entry(tool, catalog.tools.get(&tool.name))));
    json!({"tools": kept.chain(fresh).collect::<BTreeMap<_, _>>()})
}

fn entry(tool: &AdvertisedTool, reviewed: Option<&CatalogTool>) -> Value {
    // The reviewer's word stands, unless it only echoed a hint that is now gone.
    let withdrawn = |hint| {
        let was_given =
            reviewed.and_then(|r| r.annotations.as_ref()).is_some_and(|old| old[hint] == true);
        was_given && !tool.hints(hint)
    };
    let reads =
        reviewed.map_or(tool.hints("readOnlyHint"), |reviewed| reviewed.effect == Effect::Read);
    let effect = if reads && !withdrawn("readOnlyHint") { Effect::Read } else { Effect::Write };
    // Repeating a write is never proposed: only a person may declare it safe.
    let idempotent =
        reviewed.is_some_and(|reviewed| reviewed.idempotent) && !withdrawn("idempotentHint");
    let mut input = tool.input_schema.clone();
    let closed = reviewed.is_some_and(|r| r.input_schema.json()["additionalProperties"] == false);
    if closed && let Some(schema) = input.as_object_mut() {
        schema.entry("additionalProperties").or_insert(false.into());
    }
    let fields = [
        ("effect", Some(effect.to_string().into())),
        ("idempotent", idempotent.then_some(true.into())),
        ("description", tool.description.clone().map(Value::from)),
        ("annotations", tool.annotations.clone()),
        ("input_schema", Some(input)),
        ("output_schema", tool.output_schema.clone()),
    ];
    let present =
        fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), ordered(value?))));
    present.collect::<Map<_, _>>().into()
}

/// What a reader looks for first, and then the alphabet.
fn ordered(value: Value) -> Value {
    const FIRST: [&str; 5] = ["type", "title", "description", "properties", "required"];
    match value {
        Value::Array(items) => items.into_iter().map(ordered).collect(),
        Value::Object(map) => {
            let mut fields: Vec<_> =
                map.into_iter().map(|(key, value)| (key, ordered(value))).collect();
            let rank =
                |key: &str| FIRST.iter().position(|first| *first == key).unwrap_or(FIRST.len());
            fields.sort_by(|(a, _), (b, _)| (rank(a), a).cmp(&(rank(b), b)));
            fields.into_iter().collect()
        }
        scalar => scalar,
    }
}
