//! What a load balancer and Prometheus ask.

use crate::{App, guard::presented_token, refusal::Refusal};
use axum::response::IntoResponse;
use axum::{Json, extract::State};
use http::{HeaderMap, header::CONTENT_TYPE};
use ratchetflow::Code;
use ratchetflow_plan::same_secret;
use serde_json::{Value, json};
use std::sync::Arc;

pub(crate) async fn live() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

pub(crate) async fn ready(State(app): State<Arc<App>>) -> Result<Json<Value>, Refusal> {
    for engine in &app.engines {
        // Anybody may ask, so the cause stays in the log.
        engine
            .check_ready()
            .await
            .map_err(|error| Refusal::new(error.code, "this node cannot take runs now"))?;
    }
    Ok(live().await)
}

/// The metrics name jobs and tools, so beyond this machine they need a token of their own.
pub(crate) async fn metrics(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let is_allowed = match &app.settings.metrics_token {
        Some(token) => presented_token(&headers).is_some_and(|given| same_secret(given, token)),
        None => app.listens_on_loopback && app.settings.public_url.is_none(),
    };
    if !is_allowed {
        return Err(Refusal::new(
            Code::TriggerTokenInvalid,
            "send the server's RATCHETFLOW_METRICS_TOKEN as a bearer token",
        ));
    }
    Ok((
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        ratchetflow::metrics_text(),
    ))
}
