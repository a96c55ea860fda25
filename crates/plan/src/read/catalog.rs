//! Reads a server's catalog, inline or from its own file.

use super::{Files, Need, item::Item};
use crate::{Catalog, CatalogTool};
use std::{collections::BTreeMap, io::ErrorKind::NotFound};

const TOOL_KEYS: &[&str] =
    &["effect", "idempotent", "description", "annotations", "input_schema", "output_schema"];

pub(super) fn read(item: Item, server: &str, files: &mut Files) -> Option<Catalog> {
    let Some(path) = item.as_text() else {
        return Some(Catalog { path: None, tools: tools(item)? });
    };
    let tools = match files.open(path) {
        Ok(document) => {
            let tools = document.root().and_then(tools);
            files.problems.extend(document.take_problems());
            tools?
        }
        Err(error) if error.kind() == NotFound && files.need == Need::Servers => BTreeMap::new(),
        Err(error) => {
            let help = format!("`ratchetflow mcp pin FILE {server}` writes it");
            let help = (error.kind() == NotFound).then_some(help);
            return item.error_near("", format!("cannot read {path}: {error}"), help);
        }
    };
    Some(Catalog { path: Some(path.to_owned()), tools })
}

fn tools(catalog: Item) -> Option<BTreeMap<String, CatalogTool>> {
    let tools = catalog.fields("a catalog", &["tools"])?.need("tools")?.map(tool)?;
    Some(tools.into_iter().collect())
}

fn tool(item: Item) -> Option<CatalogTool> {
    let fields = item.fields("a catalog's tool", TOOL_KEYS)?;
    let effect = fields.need("effect").and_then(Item::choice);
    Some(CatalogTool {
        idempotent: fields.read("idempotent", Item::flag).unwrap_or(false),
        description: fields.read("description", Item::string),
        annotations: fields.get("annotations").map(Item::json),
        output_schema: fields.read("output_schema", Item::schema),
        input_schema: fields.need("input_schema")?.schema()?,
        effect: effect?,
    })
}
