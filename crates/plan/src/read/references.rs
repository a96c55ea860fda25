//! What a binding may refer to at its place in a job, checked before anything runs.

use super::item::Item;
use crate::Schema;
use serde_json::Value;
use std::collections::HashMap;

const METADATA: &[&str] = &["run_id", "source", "started_at", "scheduled_for", "identity"];

#[derive(Default)]
pub(super) struct Visible {
    pub(super) payload: Option<Schema>,
    /// The steps that can have run by now.
    pub(super) steps: HashMap<String, StepShape>,
}

#[derive(Default)]
pub(super) struct StepShape {
    /// What the step offers. Empty if the step is itself invalid.
    pub(super) fields: &'static [&'static str],
    pub(super) result: Option<Schema>,
}

impl Visible {
    /// Reports a path that can never lead to a value. Returns its schema, where one is known.
    pub(super) fn check(&self, at: Item, path: &[String]) -> Option<&Value> {
        let (root, rest) = path.split_first()?;
        match root.as_str() {
            "payload" => within(self.payload.as_ref()?, at, root, rest),
            "metadata" => one_of(at, root, rest.first()?, METADATA).and(None),
            "steps" => {
                let (name, rest) = rest.split_first()?;
                let Some(step) = self.steps.get(name) else {
                    let help = at.suggest(name, self.steps.keys().map(String::as_str));
                    return at.error_near(name, format!("no step `{name}` runs before this"), help);
                };
                let (field, rest) = rest.split_first().filter(|_| !step.fields.is_empty())?;
                one_of(at, name, field, step.fields)?;
                within(step.result.as_ref().filter(|_| field == "result")?, at, field, rest)
            }
            _ => at.unknown("root", root, ["payload", "metadata", "steps"]),
        }
    }
}

fn one_of(at: Item, parent: &str, field: &str, known: &[&str]) -> Option<()> {
    if known.contains(&field) {
        return Some(());
    }
    let help = at.suggest(field, known.iter().copied());
    at.error_near(field, format!("`{parent}` has no `{field}`"), help)
}

fn within<'s, 'p>(
    schema: &'s Schema,
    at: Item,
    mut parent: &'p str,
    path: &'p [String],
) -> Option<&'s Value> {
    let mut shape = schema.follow(schema.json());
    for field in path {
        let next = match shape["type"].as_str() {
            Some("array") if field.parse::<usize>().is_err() => {
                return at.error_near(
                    field,
                    format!("`{parent}` is a list: give a position"),
                    None,
                );
            }
            Some("array") => shape.get("items").filter(|_| shape.get("prefixItems").is_none())?,
            Some(scalar) if scalar != "object" => {
                let message = format!("`{parent}` is of type {scalar}, so it has no `{field}`");
                return at.error_near(field, message, None);
            }
            _ => {
                if let Some(known) = closed_properties(shape) {
                    one_of(at, parent, field, &known)?;
                }
                shape["properties"].get(field)?
            }
        };
        (shape, parent) = (schema.follow(next), field);
    }
    Some(shape)
}

/// The only properties that an object can have, if its schema rules all others out.
pub(super) fn closed_properties(schema: &Value) -> Option<Vec<&str>> {
    let closed =
        schema["additionalProperties"] == false && schema.get("patternProperties").is_none();
    let names = schema["properties"].as_object().into_iter().flat_map(|names| names.keys());
    closed.then(|| names.map(String::as_str).collect())
}
