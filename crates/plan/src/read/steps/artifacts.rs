//! Reads the names of artifacts, and paths inside them.

use super::{Fields, Item, Space, StepReader, values};
use crate::{Mount, StepKind, Template, split_artifact_path};

pub(super) fn artifact_name(item: Item) -> Option<String> {
    let name = item.text()?;
    let is_valid = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= 200
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
    if is_valid {
        Some(name.to_owned())
    } else {
        item.error(
            "an artifact's name is letters, digits, `.`, `_` and `-`, \
             starting with a letter or digit",
        )
    }
}

impl StepReader<'_, '_> {
    /// Each input must have been produced.
    pub(super) fn inputs(&self, list: Option<Item>, mapping: Option<Item>) -> Vec<Mount> {
        let mounts = self.mounts(list, mapping).into_iter();
        mounts
            .map(|(mount, at)| {
                (self.visible.require(at, Space::Artifact, &mount.artifact), mount).1
            })
            .collect()
    }

    pub(super) fn outputs(&mut self, list: Option<Item>, mapping: Option<Item>) -> Vec<Mount> {
        let mounts: Vec<_> =
            self.mounts(list, mapping).into_iter().map(|(mount, _)| mount).collect();
        mounts.iter().for_each(|mount| self.visible.add(Space::Artifact, &mount.artifact));
        mounts
    }

    /// Each with the place that names its artifact.
    fn mounts<'i>(
        &self,
        list: Option<Item<'i>>,
        mapping: Option<Item<'i>>,
    ) -> Vec<(Mount, Item<'i>)> {
        if let Some(list) = list.filter(|_| self.in_job_hook) {
            list.error::<()>("a job's hook has no artifacts");
            return Vec::new();
        }
        let mut mounts: Vec<(Mount, Item)> = Vec::new();
        for item in list.and_then(Item::items).into_iter().flatten() {
            match artifact_name(item) {
                Some(name) if mounts.iter().any(|(mount, _)| mount.folder == name) => {
                    item.error(format!("`{name}` is listed twice"))
                }
                name => name.map(|name| {
                    mounts.push((
                        Mount { folder: name.clone(), artifact: name, optional: false },
                        item,
                    ))
                }),
            };
        }
        for (folder, item) in mapping.and_then(|mapping| mapping.map(Some)).into_iter().flatten() {
            match mounts.iter_mut().find(|(mount, _)| mount.folder == folder) {
                Some((mount, at)) => {
                    (mount.artifact, *at) = (artifact_name(item).unwrap_or(folder), item)
                }
                None => item.error_on_key(format!("the task lists no `{folder}`"), None),
            }
        }
        mounts
    }

    /// A path `FOLDER/…` into one of `mounts`. What a template leaves open is checked in the run.
    pub(super) fn path_within(&self, item: Item, mounts: &[Mount], list: &str) -> Option<Template> {
        let template = values::template(item, &self.visible)?;
        if let Some(path) = template.as_literal() {
            let (folder, _) = split_artifact_path(path).map_or_else(|why| item.error(why), Some)?;
            if mounts.iter().all(|mount| mount.folder != folder) {
                return item.error(format!("`{folder}` is not among the step's `{list}`"));
            }
        }
        Some(template)
    }

    pub(super) fn load_var(&mut self, selector: Item, fields: Fields) -> Option<StepKind> {
        let inputs = self.inputs(fields.need("inputs"), None);
        let file = fields.need("file").and_then(|item| self.path_within(item, &inputs, "inputs"));
        let name = artifact_name(selector)?;
        self.visible.add(Space::Loaded, &name);
        Some(StepKind::LoadVar { name, file: file?, inputs })
    }
}
