//! The MCP endpoint, the REST API and the studio: thin translations of the engine's calls.

mod api;
mod body;
mod clients;
mod guard;
mod health;
mod listener;
mod mcp;
mod refusal;
mod schemas;
mod session;
mod studio;
mod webhook;

pub use clients::{ClientConfiguration, client_configurations};
pub use mcp::serve_stdio;

use axum::routing::{any, get, post};
use axum::{Router, middleware};
use ratchetflow::{Accounts, Engine};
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
    /// Whether guests may sign in to the studio.
    pub demo: bool,
    pub metrics_token: Option<String>,
}

struct App {
    /// One a pipeline.
    engines: Vec<Engine>,
    accounts: Accounts,
    settings: Settings,
    listens_on_loopback: bool,
    /// The public URL, or else the listening address, with no slash at the end.
    base_url: String,
    /// Its path.
    prefix: String,
    drawings: studio::Drawings,
    mcp: mcp::Service,
}

/// Whether a public URL may have this path. Once a proxy has stripped it, what is left of a
/// request must not look as if it still had it.
pub fn is_usable_prefix(path: &str) -> bool {
    let routes = "api api/v1 check inbox jobs mcp metrics runs servers setup users";
    routes.split(' ').all(|route| route != path.trim_matches('/'))
}

/// Serves until `shutdown`, and then lets the requests in flight finish.
pub async fn serve_http(
    engines: Vec<Engine>,
    accounts: Accounts,
    listener: TcpListener,
    settings: Settings,
    shutdown: CancellationToken,
) -> io::Result<()> {
    let address = listener.local_addr()?;
    let of_public_url = |part: fn(&Url) -> &str| {
        settings.public_url.as_ref().map(|url| part(url).trim_end_matches('/').to_owned())
    };
    let base_url = of_public_url(Url::as_str).unwrap_or(format!("http://{address}"));
    let prefix = of_public_url(Url::path).unwrap_or_default();
    let app = Arc::new(App {
        engines,
        accounts,
        settings,
        listens_on_loopback: address.ip().is_loopback(),
        mcp: mcp::service(),
        base_url,
        prefix,
        drawings: Default::default(),
    });
    let router = Router::new()
        .route("/mcp", any(mcp::handle))
        .route("/mcp/", any(mcp::handle))
        .route("/metrics", get(health::metrics))
        .nest("/api/v1", api::routes())
        .merge(studio::routes())
        .layer(middleware::from_extractor_with_state::<guard::OurSite, _>(app.clone()))
        // Its token is its guard, and senders know it by any name.
        .route("/check/{resource}", post(webhook::check))
        .route("/healthz", get(health::live))
        .route("/readyz", get(health::ready))
        .with_state(app.clone());
    // A proxy may strip the prefix or pass it on.
    let router = if app.prefix.is_empty() {
        router
    } else {
        Router::new().nest_service(&app.prefix, router.clone()).fallback_service(router)
    };
    listener::serve(listener, router, shutdown).await;
    Ok(())
}
