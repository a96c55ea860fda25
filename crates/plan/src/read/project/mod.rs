//! The project directory's reader. A workflow becomes a job, and each flow a job inside it.

mod bindings;
mod flow;
mod llm;
mod settings;
mod workflow;

use super::document::{Document, refuse};
use super::item::Item;
use super::{Files, Need, PROJECT_ROOT};
use crate::{Error, Plan, Result, Schema, format::project as format};
use settings::Settings;
use std::collections::HashMap;

pub(super) const SETTINGS: &str = "settings.yaml";

pub(super) fn read(files: &Files) -> Result<Plan> {
    let text = |path: &str| files.text(path).map_err(|error| Error::unreadable(path, error));
    let document = Document::parse(SETTINGS, &text(SETTINGS)?, None);
    let fields = document
        .root()
        .filter(|root| !root.is_null())
        .and_then(|root| root.fields(&format::SETTINGS));
    let settings = Settings::read(fields, files);
    let of_settings = document.take_problems().into_iter().chain(files.problems.take());
    let mut problems: Vec<_> = of_settings.collect();
    if files.need == Need::Servers {
        refuse("the project", &problems)?;
    }

    let mut jobs = Vec::new();
    let mut jobs_by_tool = HashMap::new();
    let mut add = |name: &str, folder: &str, text: &str| {
        let document = Document::parse(&format!("{folder}/workflow.yaml"), text, None);
        jobs.extend(files.within(&document, |root| {
            workflow::read(root, name, folder, &settings, &mut jobs_by_tool)
        }));
    };
    match fields.and_then(|fields| fields.get("workflows")) {
        Some(named) => drop(named.map(|item| {
            let folder = resolve("", item.text()?, item)?;
            let text = files.needed(&format!("{folder}/workflow.yaml"), item)?;
            add(item.key(), &folder, &text);
            Some(())
        })),
        None => {
            for folder in text(PROJECT_ROOT)?.lines() {
                add(folder, folder, &text(&format!("{folder}/workflow.yaml"))?);
            }
        }
    }
    if files.need == Need::Everything {
        problems.extend(document.take_problems().into_iter().chain(files.problems.take()));
        refuse("the project", &problems)?;
        if jobs.is_empty() {
            return Err(Error::configuration(
                "the project has no workflow; write config/NAME/workflow.yaml",
            ));
        }
    }
    Ok(Plan {
        servers: settings.servers.valid(),
        resources: Vec::new(),
        jobs,
        settings: super::settings::read(None, None),
        expected_jobs: None,
    })
}

impl Files<'_> {
    /// Reads another document, and keeps its problems.
    pub(super) fn within<T>(
        &self,
        document: &Document,
        read: impl FnOnce(Item) -> Option<T>,
    ) -> Option<T> {
        let value = document.root().and_then(read);
        self.problems.borrow_mut().extend(document.take_problems());
        value
    }

    fn needed(&self, path: &str, by: Item) -> Option<String> {
        self.text(path).map_or_else(|error| by.error(format!("cannot read {path}: {error}")), Some)
    }

    /// A schema that is inline, or in a file under `folder`.
    fn schema(&self, item: Item, folder: &str, read: fn(Item) -> Option<Schema>) -> Option<Schema> {
        let Some(path) = item.as_text() else { return read(item) };
        let path = resolve(folder, path, item)?;
        self.within(&Document::parse(&path, &self.needed(&path, item)?, None), read)
    }
}

/// `path` as seen from `folder`, relative to the project.
fn resolve(folder: &str, path: &str, at: Item) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')).filter(|part| !["", "."].contains(part)) {
        if path.starts_with('/') || part == ".." && parts.pop().is_none() {
            return at.error("no path may leave the project's config folder");
        }
        parts.extend((part != "..").then_some(part));
    }
    if parts.last() == Some(&".env") {
        at.error("`.env` holds secrets, and is no schema")
    } else {
        Some(parts.join("/"))
    }
}

/// A flow's or a step's id, which is also a file's name and part of a journal's keys.
fn id<'t>(text: &'t str, at: Item) -> Option<&'t str> {
    let is_plain = !text.is_empty()
        && text.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
    if is_plain {
        Some(text)
    } else {
        at.error(format!("`{text}` cannot be an id; use letters, digits, `_` and `-`"))
    }
}
