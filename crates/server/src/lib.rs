//! Jobs as MCP tools, over HTTP or stdio: thin translations of the engine's calls.

mod clients;
mod guard;
mod listener;
mod mcp;
mod refusal;
mod webhook;

pub use clients::{ClientConfiguration, client_configurations};
pub use mcp::serve_stdio;

use axum::routing::{any, get, post};
use axum::{Json, Router, middleware};
use ratchetflow::Engine;
use std::{io, sync::Arc, time::Duration};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use url::Url;

#[derive(Clone)]
pub struct Settings {
    /// How long a call waits for its run before it reports `running`.
    pub sync_wait_max: Duration,
    /// Where clients reach the server, if not at its own address.
    pub public_url: Option<Url>,
}

struct App {
    /// One a pipeline.
    engines: Vec<Engine>,
    settings: Settings,
    listens_on_loopback: bool,
    mcp: mcp::Service,
}

/// Serves until `shutdown`, and then lets the requests in flight finish.
pub async fn serve_http(
    engines: Vec<Engine>,
    listener: TcpListener,
    settings: Settings,
    shutdown: CancellationToken,
) -> io::Result<()> {
    let listens_on_loopback = listener.local_addr()?.ip().is_loopback();
    let mcp = mcp::service(settings.sync_wait_max);
    let app = Arc::new(App { engines, settings, listens_on_loopback, mcp });
    let router = Router::new()
        .route("/mcp", any(mcp::handle))
        .route("/mcp/", any(mcp::handle))
        .layer(middleware::from_fn_with_state(app.clone(), guard::check_site))
        // Its token is its guard, and senders know it by any name.
        .route("/check/{resource}", post(webhook::check))
        .route("/healthz", get(async || Json(serde_json::json!({"status": "ok"}))))
        .with_state(app);
    listener::serve(listener, router, shutdown).await;
    Ok(())
}
