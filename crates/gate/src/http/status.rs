//! What an HTTP status other than success says of a request.

use crate::{Fate, Fault};
use http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use ratchetflow_plan::Code;
use reqwest::Response;
use rmcp::model::ErrorData;
use serde_json::Value;
use std::time::{Duration, SystemTime};

const BODY_LIMIT_BYTES: usize = 16 << 10;

pub(super) struct Refusal {
    status: StatusCode,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

impl Refusal {
    pub(super) async fn read(mut response: Response) -> Self {
        let mut body = Vec::new();
        let read = async {
            while body.len() < BODY_LIMIT_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                body.extend_from_slice(&chunk);
            }
        };
        // The status is the answer; a body that never ends must not turn it into a timeout.
        tokio::time::timeout(Duration::from_millis(500), read).await.ok();
        Self { status: response.status(), retry_after: retry_after(response.headers()), body }
    }

    /// The JSON-RPC error of a request that was turned away for its content.
    pub(super) fn rpc_error(&self) -> Option<ErrorData> {
        let mut reply: Value = serde_json::from_slice(&self.body).ok()?;
        let error = reply.get_mut("error").filter(|_| matches!(self.status.as_u16(), 400 | 404))?;
        serde_json::from_value(error.take()).ok()
    }

    fn blames_session(&self) -> bool {
        let body = String::from_utf8_lossy(&self.body).to_lowercase();
        [
            "no valid session id",
            "invalid or missing session id",
            "session not found",
            "server not initialized",
        ]
        .iter()
        .any(|words| body.contains(words))
    }

    pub(super) fn fault(&self, had_session: bool) -> Fault {
        let status = self.status.as_u16();
        let (fate, code) = match status {
            401 | 403 => (Fate::NotSent, Code::Unauthenticated),
            // A gateway sends 408 and 499 for a request that it passed on, and 303 follows work.
            303 | 408 | 499.. => (Fate::Unknown, Code::DependencyFailure),
            _ => (Fate::NotSent, Code::DependencyFailure),
        };
        let advice = match status {
            300..=399 => "; set `endpoint` to where it redirects",
            401 | 403 => "; check its `auth`",
            404 | 405 if !had_session => "; is this its Streamable HTTP endpoint?",
            _ => "",
        };
        let mut fault = Fault::new(fate, code, format!("it answered HTTP {}{advice}", self.status));
        if !self.body.is_empty() {
            fault.error = fault.error.with_detail("body", String::from_utf8_lossy(&self.body));
        }
        let rpc_error = self.rpc_error();
        if let Some(error) = &rpc_error {
            fault.error.message = format!("it answered HTTP {}: {}", self.status, error.message);
        }
        Fault {
            retry_after: matches!(status, 408 | 429 | 500..)
                .then(|| self.retry_after.unwrap_or_default()),
            // The protocol says 404; servers that follow the TypeScript SDK's example say 400,
            // which can mean anything else too.
            session_gone: had_session && (status == 404 || status == 400 && self.blames_session()),
            request_invalid: rpc_error.is_some(),
            ..fault
        }
    }
}

/// `Retry-After`, as seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
