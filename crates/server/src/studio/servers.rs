//! The MCP servers that the pipelines call.

use super::{Page, visit::Visit};
use askama::Template;
use ratchetflow::{Connection, ServerReport};

#[derive(Template)]
#[template(path = "servers.html")]
struct Servers<'s> {
    visit: &'s Visit,
    is_probed: bool,
    /// With the name of each one's pipeline.
    servers: Vec<(&'s str, ServerReport)>,
}

/// A server may be slow, so the page comes first and its script then asks for the probe.
pub(super) async fn show(visit: Visit) -> Page {
    let is_probed = visit.given("probe").is_some();
    let mut servers = Vec::new();
    for engine in &visit.app.engines {
        let reports =
            engine.inventory(&engine.current().await?.plan, is_probed, &visit.caller).await?;
        servers.extend(reports.into_iter().map(|report| (engine.file().name.as_str(), report)));
    }
    visit.page("MCP servers", &Servers { visit: &visit, is_probed, servers })
}
