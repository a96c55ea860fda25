//! The protocol's requests, in both eras.

use super::call::{Abilities, call, protocol_error};
use super::{tasks, tools};
use crate::session::Session;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CancelTaskParams, ErrorData,
    GetTaskParams, GetTaskResult, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, UpdateTaskParams,
};
use rmcp::{RoleServer, ServerHandler, service::RequestContext};

/// How long a client may keep the list. A changed input schema reaches it within this time.
const LIST_LIFETIME_MS: u64 = 10_000;

pub(crate) struct Handler {
    /// Fixed over stdio. Over HTTP each request brings its own.
    pub(super) session: Option<Session>,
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
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("ratchetflow", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let session = self.session(&context)?;
        let version = session.engine.current().await.map_err(protocol_error)?;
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
        let session = self.session(&context)?;
        let trace = crate::session::trace_context(|name| context.meta.get(name)?.as_str());
        let traced = (!trace.is_empty()).then(|| Session { trace, ..session.clone() });
        let call = call(traced.as_ref().unwrap_or(session), request, abilities(&context));
        // A client that goes away ends its wait, and never the run.
        let gone = || Err(ErrorData::internal_error("the request was cancelled", None));
        context.ct.run_until_cancelled(call).await.unwrap_or_else(gone)
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        let task = Box::pin(tasks::get(
            self.session(&context)?,
            &request.task_id,
            abilities(&context).forms,
        ));
        task.await.map(GetTaskResult::new).map_err(protocol_error)
    }

    async fn update_task(
        &self,
        request: UpdateTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Box::pin(tasks::update(self.session(&context)?, &request.task_id, &request.input_responses))
            .await
            .map_err(protocol_error)
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        let session = self.session(&context)?;
        Box::pin(session.engine.cancel(&request.task_id, &session.access.caller))
            .await
            .map_err(protocol_error)
    }
}

/// Only the modern era has tasks and input requests that outlive a connection.
fn abilities(context: &RequestContext<RoleServer>) -> Abilities {
    let is_modern = context.protocol_version().is_some_and(|version| !version.has_initialize());
    let declared = is_modern.then(|| context.client_capabilities()).flatten();
    declared.map_or_else(Abilities::default, |declared| Abilities {
        tasks: declared.supports_tasks(),
        forms: declared.elicitation.is_some_and(|elicitation| elicitation.supports_form()),
    })
}
