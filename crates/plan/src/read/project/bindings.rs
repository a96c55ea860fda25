//! A project's bindings, which are always spelt out: text is never a template here.

use crate::binding::IfMissing;
use crate::read::item::{Fields, Item};
use crate::read::references::{Space, Visible};
use crate::read::values;
use crate::{Binding, Pointer, Schema};

/// What bindings may refer to at some place.
pub(super) struct View {
    /// `flows` or `steps`: the root under which the files name what has run.
    root: &'static str,
    pub(super) visible: Visible,
}

impl View {
    pub(super) fn new(root: &'static str, payload: Option<Schema>) -> Self {
        let mut visible = Visible::in_job(payload);
        visible.has_open_metadata = true;
        Self { root, visible }
    }

    pub(super) fn binding(&self, item: Item) -> Option<Binding> {
        let has = |key| item.as_fields().is_some_and(|fields| fields.get(key).is_some());
        if has("pointer") {
            return values::pointer_binding_with(item, |at, pointer| {
                self.check(at, pointer);
            });
        }
        if has("literal") {
            values::binding(item, &self.visible)
        } else {
            item.error("a binding is {pointer: …} or {literal: …}")
        }
    }

    fn check(&self, at: Item, pointer: &mut Pointer) -> Option<&serde_json::Value> {
        match pointer.path.as_mut_slice() {
            [root, name, ..]
                if root == "flows"
                    && self.root == "flows"
                    && !self.visible.has(Space::Step, name) =>
            {
                return at.error_near(
                    name,
                    format!("no flow `{name}` runs before this"),
                    at.suggest(name, self.visible.names(Space::Step)),
                );
            }
            [root, ..] if root == self.root => *root = "steps".to_owned(),
            [root, ..] if root != "payload" && root != "metadata" => {
                return at.unknown("root", root, ["payload", "metadata", self.root]);
            }
            _ => {}
        }
        self.visible.check(at, &pointer.path)
    }

    /// A map of bindings, which is empty if the key is absent.
    pub(super) fn map(&self, owner: Fields, key: &str) -> Option<Vec<(String, Binding)>> {
        owner.get(key).map_or(Some(Vec::new()), |item| item.map(|item| self.binding(item)))
    }

    pub(super) fn output(&self, owner: Fields) -> Option<Binding> {
        let Some(item) = owner.get("output") else {
            return Some(Binding::Pointer(Pointer::to(&["payload"]), IfMissing::Fail));
        };
        match item
            .as_fields()
            .filter(|fields| fields.get("pointer").or(fields.get("literal")).is_none())
        {
            Some(_) => self.map(owner, "output").map(Binding::Map),
            None => self.binding(item),
        }
    }
}
