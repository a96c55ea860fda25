//! The protocol's requests, in both eras.

use super::{Session, calls, tools};
use ratchetflow::{Error, RunResult, Status};
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ErrorData, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::{RoleServer, ServerHandler, service::RequestContext};
use serde_json::json;
use std::time::Duration;

/// How long a client may keep the list. A changed input schema reaches it within this time.
const LIST_LIFETIME_MS: u64 = 10_000;

pub(crate) struct Handler {
    /// Fixed over stdio. Over HTTP each request brings its own.
    pub(super) session: Option<Session>,
    pub(super) sync_wait_max: Duration,
}

impl Handler {
    fn session<'s>(
        &'s self,
        context: &'s RequestContext<RoleServer>,
    ) -> Result<&'s Session, ErrorData> {
        let of_request = || context.extensions.get::<http::request::Parts>()?.extensions.get();
        self.session
            .as_ref()
            .or_else(of_request)
            .ok_or_else(|| ErrorData::internal_error("no caller", None))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ratchetflow", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let session = self.session(&context)?;
        let version = session.engine.current().await.map_err(internal)?;
        let jobs =
            version.plan.jobs.iter().filter(|job| session.access.published.contains(&job.name));
        let tools = jobs.map(tools::run_job).chain([tools::get_run(), tools::resume_run()]);
        let list = ListToolsResult::with_all_items(tools.collect());
        Ok(list.with_ttl_ms(LIST_LIFETIME_MS).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (session, patience) = (self.session(&context)?, self.sync_wait_max);
        let arguments = request.arguments.unwrap_or_default().into();
        let version = session.engine.current().await.map_err(internal)?;
        let call = async {
            Ok(match request.name.as_ref() {
                tools::GET_RUN => Box::pin(calls::get_run(session, arguments, patience)).await,
                tools::RESUME_RUN => {
                    Box::pin(calls::resume_run(session, arguments, patience)).await
                }
                name => {
                    let mut jobs = version.plan.jobs.iter();
                    let job = jobs.find(|job| {
                        job.tool_name == name && session.access.published.contains(&job.name)
                    });
                    let job = job.ok_or_else(|| {
                        ErrorData::invalid_params(format!("unknown tool `{name}`"), None)
                    })?;
                    calls::run_job(session, job, arguments, patience).await
                }
            })
        };
        // A client that goes away ends its wait, and never the run.
        let gone = || Err(ErrorData::internal_error("the request was cancelled", None));
        context
            .ct
            .run_until_cancelled(call)
            .await
            .unwrap_or_else(gone)
            .map(|result| tool_result(result).into())
    }
}

/// Structured content and its JSON text both carry the whole answer: clients read either.
fn tool_result(result: Result<RunResult, Error>) -> CallToolResult {
    match result {
        Ok(run) if matches!(run.status, Status::Failed | Status::Errored) => {
            CallToolResult::structured_error(json!(run))
        }
        Ok(run) => CallToolResult::structured(json!(run)),
        Err(error) => CallToolResult::structured_error(json!({"error": error})),
    }
}

fn internal(error: Error) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}
