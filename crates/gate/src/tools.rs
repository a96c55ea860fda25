//! The tools that a server advertises, fetched again whenever the list may have gone stale.

use crate::pool::{Flight, launch};
use crate::{
    Fate, Fault, Repeat, Server, catalog,
    connection::{Connection, LIST_LIMIT_BYTES},
};
use parking_lot::Mutex;
use ratchetflow_plan::{CatalogTool, Code, Effect, Error, Result, Schema};
use rmcp::model::{ClientRequest, ListToolsRequest, PaginatedRequestParams};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock, atomic::Ordering::SeqCst};
use std::time::{Duration, Instant};

const TOOL_LIMIT: usize = 10_000;
const LIST_TIMEOUT: Duration = Duration::from_mins(1);
/// How long a list stands, at the least, while we would hear of a change to it.
const WATCHED_LIFETIME: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all(deserialize = "camelCase"))]
pub struct AdvertisedTool {
    pub name: String,
    pub description: Option<String>,
    #[serde(default = "any_object")]
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    pub annotations: Option<Value>,
}

fn any_object() -> Value {
    json!({"type": "object"})
}

impl AdvertisedTool {
    pub fn hints(&self, hint: &str) -> bool {
        self.annotations.as_ref().is_some_and(|annotations| annotations[hint] == true)
    }
}

pub struct Tool {
    pub advertised: AdvertisedTool,
    contract: OnceLock<Result<Contract>>,
}

/// What a call is held to: the catalog's word where there is one, else the server's.
pub(crate) struct Contract {
    pub(crate) input: Option<Schema>,
    pub(crate) output: Option<Schema>,
    pub(crate) repeat: Repeat,
}

impl Tool {
    /// Worked out at the first call, so that a server's unused tools cost nothing.
    pub(crate) fn contract(&self, declared: Option<&CatalogTool>) -> Result<&Contract> {
        self.contract
            .get_or_init(|| contract(&self.advertised, declared))
            .as_ref()
            .map_err(Error::clone)
    }
}

fn contract(tool: &AdvertisedTool, declared: Option<&CatalogTool>) -> Result<Contract> {
    // No reviewer vouched for these, and the server checks them too, so a broken one is skipped.
    let compile = |schema: &Value| {
        let warn =
            |why: &String| tracing::warn!("a schema of tool `{}` is not checked: {why}", tool.name);
        Schema::compile(schema.clone()).inspect_err(warn).ok()
    };
    let advertised_output = || tool.output_schema.as_ref().and_then(compile);
    let Some(declared) = declared else {
        let repeat = Repeat::of(tool.hints("readOnlyHint"), tool.hints("idempotentHint"));
        return Ok(Contract {
            input: compile(&tool.input_schema),
            output: advertised_output(),
            repeat,
        });
    };
    let changes = catalog::compare(declared, tool);
    if let Some(change) = changes.iter().find(|change| change.blocks) {
        let message = format!(
            "it differs from the catalog at {change}; review it with `ratchetflow mcp diff`"
        );
        return Err(Error::new(Code::ToolCatalogMismatch, message)
            .with_detail("field", change.field.as_str()));
    }
    if !changes.is_empty() {
        tracing::warn!(
            "the wording of tool `{}` has changed, and the catalog's is used; \
             see `ratchetflow mcp diff`",
            tool.name
        );
    }
    Ok(Contract {
        input: Some(declared.input_schema.clone()),
        output: declared.output_schema.clone().or_else(advertised_output),
        repeat: Repeat::of(declared.effect == Effect::Read, declared.idempotent),
    })
}

pub(crate) struct ToolList {
    pub(crate) tools: BTreeMap<String, Arc<Tool>>,
    asked_at: Instant,
    lifetime: Duration,
    /// The count of announced changes that it is newer than.
    changes: u64,
}

#[derive(Default)]
pub(crate) struct Listing(Mutex<Option<Flight<Arc<ToolList>>>>);

impl Connection {
    /// A server that promises no lifetime and no word of changes is asked every time.
    pub(crate) async fn tools(
        self: &Arc<Self>,
        server: &Arc<Server>,
        newer_than: Option<Instant>,
    ) -> Result<Arc<ToolList>, Fault> {
        let flight = {
            let mut latest = self.listing.0.lock();
            let landed = latest.as_ref().map(|flight| flight.peek().map(|list| list.clone().ok()));
            match (landed, &*latest) {
                (Some(Some(Some(list))), _) if self.still_holds(&list, newer_than) => {
                    return Ok(list);
                }
                (Some(None), Some(under_way)) => under_way.clone(),
                (landed, _) => {
                    let connection = self.clone();
                    let server = server.clone();
                    let previous = landed.flatten().flatten();
                    let fetch = async move { connection.fetch_tools(&server, previous).await };
                    latest.insert(launch(fetch)).clone()
                }
            }
        };
        flight.await.map_err(Fault::unsent)
    }

    fn still_holds(&self, list: &ToolList, newer_than: Option<Instant>) -> bool {
        let age = list.asked_at.elapsed();
        let watched =
            || age < WATCHED_LIFETIME && self.notices.are_heard() && self.announces_changes();
        list.changes == self.notices.changes.load(SeqCst)
            && newer_than.is_none_or(|moment| list.asked_at >= moment)
            && (age < list.lifetime || watched())
    }

    async fn fetch_tools(
        &self,
        server: &Server,
        previous: Option<Arc<ToolList>>,
    ) -> Result<Arc<ToolList>, Fault> {
        let _roomy = self.pipes.as_ref().map(|pipes| pipes.listing.clone());
        let asked_at = Instant::now();
        let changes = self.notices.changes.load(SeqCst);
        let mut list =
            ToolList { tools: BTreeMap::new(), asked_at, lifetime: Duration::MAX, changes };
        let mut cursor = None;
        let mut cursors = HashSet::new();
        let mut bytes = 0;
        loop {
            let params = PaginatedRequestParams::default().with_cursor(cursor);
            let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
            let mut page = self.request(request, None).await?;
            bytes += crate::json_size(&page);
            if bytes > LIST_LIMIT_BYTES
                || asked_at.elapsed() > LIST_TIMEOUT.max(server.declared.request_timeout)
            {
                return Err(unlistable("its pages are over the limit of 32 MiB or 60 s"));
            }
            let Some(listed) = page.get_mut("tools").and_then(Value::as_array_mut) else {
                return Err(unlistable("it has no `tools`"));
            };
            for mut tool in listed.drain(..) {
                server.shared.environment.secrets.redact(&mut tool);
                // One malformed tool must not take the others with it.
                let Ok(advertised) = serde_json::from_value::<AdvertisedTool>(tool) else {
                    continue;
                };
                let known =
                    previous.as_ref().and_then(|previous| previous.tools.get(&advertised.name));
                let tool = match known.filter(|known| known.advertised == advertised) {
                    Some(unchanged) => unchanged.clone(),
                    None => Arc::new(Tool { advertised, contract: OnceLock::new() }),
                };
                list.tools.insert(tool.advertised.name.clone(), tool);
            }
            list.lifetime =
                list.lifetime.min(Duration::from_millis(page["ttlMs"].as_u64().unwrap_or(0)));
            if list.tools.len().max(cursors.len()) > TOOL_LIMIT {
                return Err(unlistable("it is over the limit of 10,000 tools"));
            }
            cursor = match page["nextCursor"].as_str() {
                None => return Ok(Arc::new(list)),
                Some(next) if cursors.insert(next.to_owned()) => Some(next.to_owned()),
                // An empty cursor is a cursor, but some servers end their list with it.
                Some("") => return Ok(Arc::new(list)),
                Some(_) => return Err(unlistable("its pages go in a circle")),
            };
        }
    }
}

fn unlistable(why: &str) -> Fault {
    Fault::new(
        Fate::NotSent,
        Code::DependencyFailure,
        format!("its list of tools is unusable: {why}"),
    )
}
