//! What a step may refer to at its place in a job, checked before anything runs.

use super::item::Item;
use crate::{Schema, scope::LOADED};
use serde_json::Value;
use std::collections::HashMap;

const METADATA: &[&str] = &["run_id", "source", "started_at", "scheduled_for", "identity"];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Space {
    Step,
    Artifact,
    Loaded,
    Var,
}

#[derive(Clone, Default)]
pub(super) struct StepShape {
    /// What the step offers beside `status`, `result` and `error`. None if that is unknown.
    pub(super) fields: Option<&'static [&'static str]>,
    pub(super) result: Option<Schema>,
}

pub(super) type Declaration = (Space, String, StepShape);

#[derive(Default)]
pub(super) struct Visible {
    /// Set outside a job, where these roots are all there is.
    only_roots: Option<&'static [&'static str]>,
    payload: Option<Schema>,
    /// A host may add fields of its own to `metadata`.
    pub(super) has_open_metadata: bool,
    /// In the order of reading, so that a branch's can be hidden from its siblings.
    declarations: Vec<Declaration>,
    positions: HashMap<(Space, String), Vec<usize>>,
}

impl Visible {
    pub(super) fn in_job(payload: Option<Schema>) -> Self {
        Self { payload, ..Self::default() }
    }

    pub(super) fn only(roots: &'static [&'static str]) -> Self {
        Self { only_roots: Some(roots), ..Self::default() }
    }

    pub(super) fn declare(&mut self, (space, name, shape): Declaration) {
        self.positions.entry((space, name.clone())).or_default().push(self.declarations.len());
        self.declarations.push((space, name, shape));
    }

    pub(super) fn add(&mut self, space: Space, name: &str) {
        self.declare((space, name.to_owned(), StepShape::default()));
    }

    pub(super) fn mark(&self) -> usize {
        self.declarations.len()
    }

    /// Hides all that was declared since `mark`, and returns it.
    pub(super) fn hide_since(&mut self, mark: usize) -> Vec<Declaration> {
        let hidden = self.declarations.split_off(mark);
        for (space, name, _) in &hidden {
            self.positions.get_mut(&(*space, name.clone())).and_then(Vec::pop);
        }
        hidden
    }

    fn positions(&self, space: Space, name: &str) -> &[usize] {
        self.positions.get(&(space, name.to_owned())).map_or(&[], Vec::as_slice)
    }

    pub(super) fn has(&self, space: Space, name: &str) -> bool {
        !self.positions(space, name).is_empty()
    }

    pub(super) fn names(&self, space: Space) -> impl Iterator<Item = &str> {
        self.declarations
            .iter()
            .filter(move |declared| declared.0 == space)
            .map(|declared| declared.1.as_str())
    }

    /// Reports a name that nothing earlier has declared.
    pub(super) fn require(&self, at: Item, space: Space, name: &str) -> Option<()> {
        let message = match space {
            _ if self.has(space, name) => return Some(()),
            Space::Step => format!("no step `{name}` runs before this"),
            Space::Artifact => format!("no earlier step produces `{name}`"),
            Space::Var => format!("no `across` around this has a var `{name}`"),
            Space::Loaded => return at.unset_var(name),
        };
        at.error_near(name, message, at.suggest(name, self.names(space)))
    }

    /// Reports a path that can never lead to a value. Returns its schema, where one is known.
    pub(super) fn check(&self, at: Item, path: &[String]) -> Option<&Value> {
        let (root, rest) = path.split_first()?;
        match (root.as_str(), self.only_roots) {
            (LOADED, _) => self.require(at, Space::Loaded, rest.first()?).and(None),
            (root, Some(roots)) if roots.contains(&root) => None,
            (root, Some(roots)) => at.unknown("root", root, roots.iter().copied()),
            ("payload", _) => within(self.payload.as_ref()?, at, root, rest),
            ("metadata", _) if self.has_open_metadata => None,
            ("metadata", _) => one_of(at, root, rest.first()?, METADATA).and(None),
            ("vars", _) => self.require(at, Space::Var, rest.first()?).and(None),
            ("steps", _) => {
                let (name, rest) = rest.split_first()?;
                self.require(at, Space::Step, name)?;
                // Either step of a repeated name may be the last that ran.
                let [position] = self.positions(Space::Step, name) else { return None };
                let step = &self.declarations[*position].2;
                let (field, rest) = rest.split_first()?;
                one_of(at, name, field, &[&["status", "result", "error"], step.fields?].concat())?;
                within(step.result.as_ref().filter(|_| field == "result")?, at, field, rest)
            }
            _ => at.unknown("root", root, ["payload", "metadata", "steps", "vars"]),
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
