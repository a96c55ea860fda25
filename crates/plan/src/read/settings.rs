//! Reads `defaults` and `workspace`.

use super::item::{Fields, Item};
use crate::{Preflight, Settings, format};
use std::time::Duration;

pub(super) fn read(defaults: Option<Item>, workspace: Option<Item>) -> Settings {
    fn get<'d>(fields: Option<Fields<'d>>, key: &str) -> Option<Item<'d>> {
        fields?.get(key)
    }
    let count = |fields, key| get(fields, key).and_then(|item| item.integer(0..=u32::MAX.into()));
    let defaults = defaults.and_then(|item| item.fields(&format::DEFAULTS));
    let preflight = get(defaults, "preflight").and_then(|item| item.fields(&format::PREFLIGHT));
    let workspace = workspace.and_then(|item| item.fields(&format::WORKSPACE));
    let cache = get(workspace, "cache").and_then(|item| item.fields(&format::CACHE));
    get(workspace, "strategy").and_then(|item| match item.text()? {
        "copy" => Some(()),
        other => item.error(format!("the strategy `{other}` is not supported; only `copy` is")),
    });
    let is_cached = get(cache, "resources").and_then(Item::flag).unwrap_or(false);
    Settings {
        preflight: Preflight {
            disabled: get(preflight, "disabled").and_then(Item::flag).unwrap_or(false),
            timeout: get(preflight, "timeout")
                .and_then(Item::positive_duration)
                .unwrap_or(Duration::from_secs(30)),
            cache: get(preflight, "cache")
                .and_then(Item::duration)
                .unwrap_or(Duration::from_mins(5)),
        },
        version_history: count(defaults, "version_history").unwrap_or(1000),
        run_history: count(defaults, "run_history"),
        workspace_root: get(workspace, "root").and_then(Item::string),
        resource_cache: is_cached.then_some(count(cache, "max_entries").unwrap_or(100)),
    }
}
