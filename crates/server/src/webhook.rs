//! `POST /check/NAME`: word from outside that a resource has changed.

use crate::{App, guard::presented_token, refusal::Refusal};
use axum::extract::{Path, State};
use http::{HeaderMap, StatusCode};
use ratchetflow::Code;
use std::sync::Arc;

/// The body is not read: the check alone says what is new.
pub(crate) async fn check(
    State(app): State<Arc<App>>,
    Path(resource): Path<String>,
    headers: HeaderMap,
) -> Result<StatusCode, Refusal> {
    let mut accepted = false;
    for engine in &app.engines {
        accepted |=
            engine.request_check(&resource, presented_token(&headers).unwrap_or_default()).await?;
    }
    let message = "send the value of the resource's `webhook_token_env` as a bearer token";
    accepted.then_some(StatusCode::ACCEPTED).ok_or(Refusal::new(Code::TriggerTokenInvalid, message))
}
