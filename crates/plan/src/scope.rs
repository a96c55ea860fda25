//! The data that bindings, templates and conditions read.

use serde_json::{Map, Value};
use std::{borrow::Cow, collections::BTreeMap, sync::Arc, sync::Mutex};

/// The root of what `load_var` has loaded. No template can spell it.
pub(crate) const LOADED: &str = "#loaded";

/// Named roots such as `payload`, and what steps have left behind. A branch has a scope of its
/// own over its parent's, so it sees what came before the fork and nothing of its siblings.
#[derive(Default)]
pub struct Scope<'p> {
    parent: Option<&'p Scope<'p>>,
    roots: Vec<(&'static str, Arc<Value>)>,
    pub added: Additions,
    /// Once somebody watches: the steps whose results have been read through it, in order.
    results_read: Option<Mutex<Vec<String>>>,
}

#[derive(Default)]
pub struct Additions {
    steps: BTreeMap<String, StepData>,
    loaded: BTreeMap<String, Value>,
    /// The ids of artifacts, by name.
    pub artifacts: BTreeMap<String, String>,
    /// The names of all that ran, in order.
    pub log: Vec<String>,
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

impl<'p> Scope<'p> {
    #[must_use]
    pub fn with(mut self, root: &'static str, value: impl Into<Arc<Value>>) -> Self {
        self.roots.push((root, value.into()));
        self
    }

    pub fn branch(&self) -> Scope<'_> {
        Scope { parent: Some(self), ..Scope::default() }
    }

    /// Takes in what a branch added.
    pub fn merge(&mut self, branch: Additions) {
        self.added.steps.extend(branch.steps);
        self.added.loaded.extend(branch.loaded);
        self.added.artifacts.extend(branch.artifacts);
        self.added.log.extend(branch.log);
    }

    /// Replaces any earlier step of that name. `fields` is a map.
    pub fn complete_step(&mut self, name: &str, status: &'static str, fields: Arc<Value>) {
        self.added.steps.insert(name.to_owned(), StepData { status, fields });
    }

    pub fn step(&self, name: &str) -> Option<&Arc<Value>> {
        self.layers().find_map(|scope| scope.added.steps.get(name)).map(|step| &step.fields)
    }

    pub fn load_var(&mut self, name: &str, value: Value) {
        self.added.loaded.insert(name.to_owned(), value);
    }

    pub fn artifact(&self, name: &str) -> Option<&str> {
        self.layers().find_map(|scope| scope.added.artifacts.get(name)).map(String::as_str)
    }

    pub fn root(&self, name: &str) -> Option<&Arc<Value>> {
        self.layers().flat_map(|scope| &scope.roots).find(|root| root.0 == name).map(|root| &root.1)
    }

    /// Begins to keep track of whose results are read. Returns a mark for [`Self::results_read_since`].
    pub fn watch_results(&mut self) -> usize {
        self.results_read.get_or_insert_default().get_mut().map_or_default(|read| read.len())
    }

    /// The names of the steps whose results have been read here, or in a branch of this scope.
    pub fn results_read_since(&self, mark: usize) -> Vec<String> {
        let read = self.results_read.as_ref().and_then(|read| read.lock().ok());
        read.map_or_default(|read| read[mark..].to_vec())
    }

    fn note_result_read(&self, step: &str) {
        for mut read in self.layers().filter_map(|scope| scope.results_read.as_ref()?.lock().ok()) {
            read.push(step.to_owned());
        }
    }

    /// Innermost first.
    fn layers(&self) -> impl Iterator<Item = &Scope<'p>> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    /// The value at `path`. Only a request for whole steps makes a copy.
    pub(crate) fn find(&self, path: &[String]) -> Option<Cow<'_, Value>> {
        match path {
            [] => {
                let roots = self
                    .layers()
                    .flat_map(|scope| &scope.roots)
                    .filter(|root| !root.0.starts_with('#'));
                let mut all = innermost(roots.map(|(name, value)| (*name, (**value).clone())));
                all["steps"] = self.all_steps();
                Some(Cow::Owned(all))
            }
            [root] if root == "steps" => Some(Cow::Owned(self.all_steps())),
            [root, name, rest @ ..] if root == "steps" => {
                let step = self.layers().find_map(|scope| scope.added.steps.get(name))?;
                if rest.first().is_none_or(|field| field == "result" || field == "content") {
                    self.note_result_read(name);
                }
                match rest {
                    [] => Some(Cow::Owned(step.to_value())),
                    [field] if field == "status" => Some(Cow::Owned(step.status.into())),
                    _ => descend(&step.fields, rest).map(Cow::Borrowed),
                }
            }
            [root, name] if root == LOADED => {
                self.layers().find_map(|scope| scope.added.loaded.get(name)).map(Cow::Borrowed)
            }
            [root, rest @ ..] => descend(self.root(root)?, rest).map(Cow::Borrowed),
        }
    }

    fn all_steps(&self) -> Value {
        let steps = self.layers().flat_map(|scope| &scope.added.steps);
        let steps = steps.inspect(|(name, _)| self.note_result_read(name));
        innermost(steps.map(|(name, step)| (name.as_str(), step.to_value())))
    }
}

/// A map in which the first entry of each name stands.
fn innermost<'n>(entries: impl Iterator<Item = (&'n str, Value)>) -> Value {
    let mut map = Map::new();
    for (name, value) in entries {
        map.entry(name).or_insert(value);
    }
    map.into()
}

pub(crate) fn descend<'v>(value: &'v Value, path: &[String]) -> Option<&'v Value> {
    path.iter().try_fold(value, |value, segment| match value {
        Value::Array(items) => items.get(segment.parse::<usize>().ok()?),
        other => other.get(segment),
    })
}
