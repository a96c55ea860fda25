//! The data that bindings, templates and conditions read.

use serde_json::{Map, Value};
use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

/// Named roots such as `payload`, and the completed steps under `steps`.
#[derive(Default)]
pub struct Scope {
    roots: Vec<(&'static str, Arc<Value>)>,
    steps: BTreeMap<String, StepData>,
}

struct StepData {
    status: &'static str,
    /// `result`, and whatever else the kind of step offers. Shared with the journal.
    fields: Arc<Value>,
}

impl StepData {
    fn to_value(&self) -> Value {
        let mut value = Value::clone(&self.fields);
        value["status"] = self.status.into();
        value
    }
}

impl Scope {
    #[must_use]
    pub fn with(mut self, root: &'static str, value: impl Into<Arc<Value>>) -> Self {
        self.roots.push((root, value.into()));
        self
    }

    /// Replaces any earlier step of that name. `fields` is a map.
    pub fn complete_step(&mut self, name: &str, status: &'static str, fields: Arc<Value>) {
        self.steps.insert(name.to_owned(), StepData { status, fields });
    }

    /// The value at `path`. Only a request for whole steps makes a copy.
    pub(crate) fn find(&self, path: &[String]) -> Option<Cow<'_, Value>> {
        let Some((root, rest)) = path.split_first() else {
            let roots =
                self.roots.iter().map(|(name, value)| (name.to_string(), (**value).clone()));
            return Some(Cow::Owned(roots.chain([("steps".into(), self.all_steps())]).collect()));
        };
        if root != "steps" {
            let (_, value) = self.roots.iter().find(|(name, _)| name == root)?;
            return descend(value, rest).map(Cow::Borrowed);
        }
        let Some((name, rest)) = rest.split_first() else {
            return Some(Cow::Owned(self.all_steps()));
        };
        let step = self.steps.get(name)?;
        match rest {
            [] => Some(Cow::Owned(step.to_value())),
            [field] if field == "status" => Some(Cow::Owned(step.status.into())),
            _ => descend(&step.fields, rest).map(Cow::Borrowed),
        }
    }

    fn all_steps(&self) -> Value {
        let steps = self.steps.iter().map(|(name, step)| (name.clone(), step.to_value()));
        steps.collect::<Map<_, _>>().into()
    }
}

pub(crate) fn descend<'v>(value: &'v Value, path: &[String]) -> Option<&'v Value> {
    path.iter().try_fold(value, |value, segment| match value {
        Value::Array(items) => items.get(segment.parse::<usize>().ok()?),
        other => other.get(segment),
    })
}
