//! The MCP endpoint. It keeps no sessions: all that a later call needs is in the state.

mod call;
mod forms;
mod handler;
mod rounds;
mod tasks;
mod tools;

use crate::{App, body, refusal::Refusal, session::Session};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use handler::Handler;
use ratchetflow::{Access, Caller, Code, Engine, Error, Result};
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService, io::stdio_pipes};
use std::{sync::Arc, time::Duration};

pub(crate) type Service = StreamableHttpService<Handler, NeverSessionManager>;

pub(crate) fn service() -> Service {
    // Host and Origin are checked for the whole server, in `guard`.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let handler = || Ok(Handler { session: None });
    StreamableHttpService::new(handler, Arc::default(), config)
}

pub(crate) async fn handle(
    State(app): State<Arc<App>>,
    session: Session,
    request: Request,
) -> Result<Response, Refusal> {
    if session.access.published.is_empty() {
        let message = "this token's job is not published; switch it on with `ratchetflow publish`";
        return Err(Refusal::new(Code::McpServerDisabled, message));
    }
    let (mut parts, body) = request.into_parts();
    let body = body::read(body, body::JSON_LIMIT_MIB).await?;
    if let Some(why) = ratchetflow_plan::find_loss(&body) {
        return Err(Refusal::new(Code::RunInputInvalid, why));
    }
    // rmcp copies whatever is there.
    parts.extensions.clear();
    parts.extensions.insert(session);
    let request = Request::from_parts(parts, axum::body::Body::from(body));
    Ok(app.mcp.handle(request).await.into_response())
}

/// Serves `jobs` on standard input and output until the input ends. The client counts as a
/// token, since it is a program: it cannot answer what only people may.
pub async fn serve_stdio(engine: Engine, jobs: Vec<String>, sync_wait_max: Duration) -> Result<()> {
    let access =
        Arc::new(Access { caller: Caller::token("stdio", "stdio", jobs.clone()), published: jobs });
    let handler = Handler {
        session: Some(Session {
            engine,
            access,
            idempotency_key: None,
            trace: Default::default(),
            wait_limit: sync_wait_max,
        }),
    };
    match handler.serve(stdio_pipes()).await {
        Ok(service) => drop(service.waiting().await),
        Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => {
            return Err(Error::new(
                Code::DependencyFailure,
                format!("the MCP client failed: {error}"),
            ));
        }
    }
    Ok(())
}
