//! A provider's reply as a turn, or as an error that holds no key and no prompt.

use crate::journal::{Failure, Turn};
use genai::chat::StopReason;
use genai::webc;
use ratchetflow_gate::{retry_after, root_cause};
use ratchetflow_plan::{Code, Error, Model, Result};
use serde_json::Value;
use std::time::Duration;

pub(super) fn read(model: &Model, response: genai::chat::ChatResponse) -> Result<Turn, Failure> {
    match &response.stop_reason {
        Some(StopReason::ContentFilter(reason)) => {
            Err(provider_error(model, format!("it refused to reply ({reason})")).into())
        }
        // OpenRouter reports an upstream error under status 200, and Gemini a call that it could not parse.
        None | Some(StopReason::Other(_)) if response.content.is_empty() => {
            Err(unusable(model, &response.captured_raw_body.unwrap_or_default()))
        }
        _ => Ok(Turn::of_response(response)),
    }
}

pub(super) fn unusable(model: &Model, body: &Value) -> Failure {
    let cause = cause(body).or(body["candidates"][0]["finishReason"].as_str().map(str::to_owned));
    let cause = cause.map_or_default(|cause| format!(": {cause}"));
    passing(provider_error(model, format!("its reply has no content{cause}")), None)
}

pub(super) fn explain(model: &Model, error: webc::Error) -> Failure {
    let (status, body, headers) = match error {
        webc::Error::ResponseFailedStatus { status, body, headers } => (status, body, headers),
        webc::Error::Reqwest(error) => {
            let why = format!("the request failed: {}", root_cause(&error.without_url()));
            return passing(provider_error(model, why), None);
        }
        _ => {
            let why = "its reply is not JSON; is `endpoint` the base URL of its API?";
            return provider_error(model, why).into();
        }
    };
    let cause = serde_json::from_str(&body)
        .ok()
        .and_then(|body| cause(&body))
        .map_or_default(|cause| format!(": {cause}"));
    let error = provider_error(model, format!("it answered HTTP {status}{cause}"))
        .with_detail("status", status.as_u16());
    match status.as_u16() {
        408 | 409 | 429 | 500.. => passing(error, retry_after(&headers)),
        other => Failure { refused: matches!(other, 400 | 413 | 422), ..error.into() },
    }
}

/// The provider's own sentence. The rest of the body may quote the request.
fn cause(body: &Value) -> Option<String> {
    let message = body["error"]["message"].as_str().or(body["error"].as_str())?;
    Some(message.lines().next()?.chars().take(300).collect())
}

pub(super) fn passing(error: Error, wait: Option<Duration>) -> Failure {
    Failure { retry_after_ms: Some(wait.unwrap_or_default().as_millis() as u64), ..error.into() }
}

pub(super) fn provider_error(model: &Model, why: impl std::fmt::Display) -> Error {
    Error::new(Code::ProviderError, format!("model `{}`: {why}", model.name))
}
