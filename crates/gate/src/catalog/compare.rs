//! Field-by-field differences between a tool as reviewed and as advertised.

use crate::{AdvertisedTool, Tool};
use ratchetflow_plan::{self as plan, CatalogTool, Effect, digest};
use serde::Serialize;
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};
use std::{fmt, sync::Arc};

/// Keywords that describe a schema without constraining anything.
const WORDING: [&str; 5] = ["title", "description", "examples", "example", "$comment"];
/// Keywords whose keys are the author's names, so that a property called `title` still counts.
const NAMED_SCHEMAS: [&str; 5] =
    ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
/// Keywords whose values are data, not schemas.
const DATA: [&str; 4] = ["const", "default", "dependentRequired", "dependencies"];
const UNORDERED: [&str; 3] = ["required", "enum", "type"];

#[derive(Debug, Serialize)]
pub struct Change {
    /// Such as `input_schema.properties.id.type`.
    pub field: String,
    pub pinned: Option<Value>,
    pub advertised: Option<Value>,
    /// Whether it changes the contract, and so blocks the tool, or only its wording.
    pub blocks: bool,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show =
            |side: &Option<Value>| side.as_ref().map_or("(absent)".to_owned(), Value::to_string);
        write!(f, "{}: {} -> {}", self.field, show(&self.pinned), show(&self.advertised))
    }
}

/// How one tool of a catalog has changed.
#[derive(Debug, Serialize)]
pub struct Drift {
    pub server: String,
    pub tool: String,
    pub blocked: bool,
    pub changes: Vec<Change>,
}

/// Tools outside the catalog do not exist for us, so their changes do not count.
pub fn drift(server: &plan::Server, advertised: &[Arc<Tool>]) -> Vec<Drift> {
    let advertised: HashMap<_, _> =
        advertised.iter().map(|t| (&t.advertised.name, &t.advertised)).collect();
    let pinned = server.catalog.iter().flat_map(|catalog| &catalog.tools);
    let drifts = pinned.map(|(name, pinned)| {
        let gone = || {
            vec![Change {
                field: "name".into(),
                pinned: Some(name.as_str().into()),
                advertised: None,
                blocks: true,
            }]
        };
        let changes = advertised.get(name).map_or_else(gone, |tool| compare(pinned, tool));
        let blocked = changes.iter().any(|change| change.blocks);
        Drift { server: server.name.clone(), tool: name.clone(), blocked, changes }
    });
    drifts.filter(|drift| !drift.changes.is_empty()).collect()
}

pub fn compare(pinned: &CatalogTool, advertised: &AdvertisedTool) -> Vec<Change> {
    let mut changes = Changes(Vec::new());
    let text = |text: &Option<String>| text.as_deref().map(Value::from);
    if pinned.description.is_some() {
        let old = text(&pinned.description);
        let new = text(&advertised.description);
        changes.values("description", old.as_ref(), new.as_ref(), false);
    }
    if let Some(old) = &pinned.annotations {
        let new = advertised.annotations.as_ref().unwrap_or(&Value::Null);
        for hint in keys(old, new) {
            // A hint that the review rested on, and that the server has withdrawn.
            let relied_on = match hint {
                "readOnlyHint" => pinned.effect == Effect::Read,
                "idempotentHint" => pinned.effect == Effect::Write && pinned.idempotent,
                _ => false,
            };
            let blocks = relied_on && old[hint] == true;
            changes.values(&format!("annotations.{hint}"), old.get(hint), new.get(hint), blocks);
        }
    }
    changes.schemas(
        "input_schema",
        Some(pinned.input_schema.json()),
        Some(&advertised.input_schema),
    );
    if let Some(output) = &pinned.output_schema {
        changes.schemas("output_schema", Some(output.json()), advertised.output_schema.as_ref());
    }
    changes.0
}

struct Changes(Vec<Change>);

impl Changes {
    fn schemas(&mut self, field: &str, old: Option<&Value>, new: Option<&Value>) {
        match (old, new) {
            (Some(old @ Value::Object(_)), Some(new @ Value::Object(_))) => {
                for key in keys(old, new) {
                    self.keyword(&format!("{field}.{key}"), key, old.get(key), new.get(key));
                }
            }
            (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
                for (position, (old, new)) in old.iter().zip(new).enumerate() {
                    self.schemas(&format!("{field}.{position}"), Some(old), Some(new));
                }
            }
            _ => self.values(field, old, new, true),
        }
    }

    fn keyword(&mut self, field: &str, key: &str, old: Option<&Value>, new: Option<&Value>) {
        let open = |schema: &Value| {
            *schema == true || schema.as_object().is_some_and(|map| map.is_empty())
        };
        match key {
            "$schema" => {}
            "additionalProperties"
                if old.is_some_and(|old| *old == false) && new.is_none_or(open) => {}
            // A reviewer who left the wording out does not want to hear of it.
            _ if WORDING.contains(&key) => self.values(field, old.or(new), new, false),
            _ if UNORDERED.contains(&key) && members(old) == members(new) => {}
            _ if UNORDERED.contains(&key) || DATA.contains(&key) => {
                self.values(field, old, new, true)
            }
            _ if NAMED_SCHEMAS.contains(&key) => {
                let old = old.unwrap_or(&Value::Null);
                let new = new.unwrap_or(&Value::Null);
                for name in keys(old, new) {
                    self.schemas(&format!("{field}.{name}"), old.get(name), new.get(name));
                }
            }
            _ => self.schemas(field, old, new),
        }
    }

    fn values(&mut self, field: &str, old: Option<&Value>, new: Option<&Value>, blocks: bool) {
        if !old.zip(new).map_or(old == new, |(old, new)| plan::same_value(old, new)) {
            let pinned = old.cloned();
            let advertised = new.cloned();
            self.0.push(Change { field: field.to_owned(), pinned, advertised, blocks });
        }
    }
}

fn keys<'v>(old: &'v Value, new: &'v Value) -> BTreeSet<&'v str> {
    let maps = [old, new].into_iter().filter_map(Value::as_object);
    maps.flat_map(|map| map.keys().map(String::as_str)).collect()
}

fn members(value: Option<&Value>) -> BTreeSet<String> {
    match value {
        Some(Value::Array(items)) => items.iter().map(digest).collect(),
        lone => lone.map(digest).into_iter().collect(),
    }
}
