//! Reads `get` and `put`.

use super::{Fields, Item, Position, Space, StepReader, artifacts::artifact_name, values};
use crate::binding::IfMissing;
use crate::{Binding, Get, Mount, Pointer, Put, Selection, Stage, StepKind};
use std::{collections::BTreeSet, sync::Arc};

impl<'d> StepReader<'_, 'd> {
    pub(super) fn get(
        &mut self,
        selector: Item<'d>,
        fields: Fields<'d>,
        position: Position,
    ) -> Option<StepKind> {
        let params = self.arguments(fields, "params");
        let artifact = artifact_name(selector)?;
        self.visible.add(Space::Artifact, &artifact);
        if position != Position::Plan {
            return selector.error(
                "a `get` stands directly in `plan`, \
                 since its version is fixed before the first step",
            );
        }
        let named = fields.get("resource").unwrap_or(selector);
        let resource = self.declared.resources.find(named)?;
        if resource.kind.check.is_none() {
            return named.error("this resource's type has no `check`");
        }
        let version = fields.get("version").map_or(Some(Selection::Latest), selection)?;
        let takes_every =
            |get: &Get| get.version == Selection::Every && get.resource.name == resource.name;
        if version == Selection::Every && self.gets.iter().any(|(_, get)| takes_every(get)) {
            return named.error("another `get` takes every version of this resource already");
        }
        let passed: Vec<_> =
            fields.get("passed").and_then(Item::items).into_iter().flatten().collect();
        self.mentions.gates.extend(passed.iter().map(|item| (*item, resource.name.clone())));
        self.tool_uses.extend(resource.reading_uses());
        Some(StepKind::Get(Arc::new(Get {
            trigger: fields.read("trigger", Item::flag).unwrap_or(false),
            passed: passed.iter().filter_map(|item| item.as_text()).map(str::to_owned).collect(),
            params: params?,
            artifact,
            resource,
            version,
        })))
    }

    pub(super) fn put(&mut self, selector: Item, fields: Fields) -> Option<StepKind> {
        self.may_write = true;
        let inputs = match fields.get("inputs") {
            Some(all) if all.as_text() == Some("all") => {
                let mount = |name: &str| Mount {
                    folder: name.into(),
                    artifact: name.into(),
                    optional: true,
                };
                self.visible
                    .names(Space::Artifact)
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .map(mount)
                    .collect()
            }
            listed => self.inputs(listed, None),
        };
        let resource = self.declared.resources.find(selector)?;
        let mut files = Vec::new();
        let params = match (&resource.kind.write, fields.get("params")) {
            (None, _) => return selector.error("this resource's type has no `out`"),
            (Some(Stage::Mcp(_)), Some(params)) => {
                values::binding_with(params, &self.visible, &mut |item| {
                    let path = item
                        .as_fields()
                        .filter(|map| map.all().count() == 1 && item.key() != "params")?
                        .get("file")?;
                    path.as_text()?;
                    files.extend(self.path_within(path, &inputs, "inputs"));
                    let position = files.len().saturating_sub(1).to_string();
                    Some(Binding::Pointer(Pointer::to(&[Put::FILES, &position]), IfMissing::Fail))
                })
            }
            _ => self.arguments(fields, "params"),
        };
        self.tool_uses.extend(resource.writing_use(params.as_ref()));
        Some(StepKind::Put(Put { resource, params: params?, files, inputs }))
    }
}

fn selection(item: Item) -> Option<Selection> {
    match item.as_text() {
        Some(_) if item.word(&["latest", "every"])? == "every" => Some(Selection::Every),
        Some(_) => Some(Selection::Latest),
        None => item.map(Item::text_as_typed).map(Selection::Matching),
    }
}
