//! An error as an HTTP response.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use ratchetflow::{Code, Error};
use serde_json::json;

pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) error: Error,
}

impl Refusal {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Error::new(code, message).into()
    }

    pub(crate) fn bad_request(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, error: Error::new(Code::BadRequest, message) }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.code {
            Code::BadRequest => StatusCode::BAD_REQUEST,
            Code::TriggerTokenInvalid => StatusCode::UNAUTHORIZED,
            Code::McpServerDisabled | Code::Forbidden | Code::DemoReadOnly => StatusCode::FORBIDDEN,
            Code::NotFound | Code::RunNotFound => StatusCode::NOT_FOUND,
            Code::IdempotencyConflict
            | Code::RunNotWaiting
            | Code::WaitIdRequired
            | Code::ResumeRefused
            | Code::EditConflict => StatusCode::CONFLICT,
            Code::RunInputTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::RunInputInvalid | Code::RunResponseInvalid => StatusCode::UNPROCESSABLE_ENTITY,
            Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { status, error }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({"error": self.error}))).into_response();
        let seconds = self.error.detail("retry_after_seconds").and_then(|seconds| seconds.as_u64());
        response.headers_mut().extend(match self.status.as_u16() {
            401 => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            429 | 503 => Some((RETRY_AFTER, seconds.unwrap_or(1).into())),
            _ => None,
        });
        response
    }
}
