//! Reads a server's catalog, inline or from its own file.

use super::{Files, Need, document::Document, item::Item};
use crate::{Catalog, CatalogTool, format};
use std::{collections::BTreeMap, io::ErrorKind::NotFound};

pub(super) fn read(item: Item, server: &str, files: &Files) -> Option<Catalog> {
    let Some(path) = item.as_text() else {
        return Some(Catalog { path: None, tools: tools(item)? });
    };
    let tools = match files.text(path).map(|text| Document::parse(path, &text, None)) {
        Ok(document) => files.within(&document, tools)?,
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
    let tools = catalog.fields(&format::CATALOG)?.need("tools")?.map(tool)?;
    Some(tools.into_iter().collect())
}

fn tool(item: Item) -> Option<CatalogTool> {
    let fields = item.fields(&format::CATALOG_TOOL)?;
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
