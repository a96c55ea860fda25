//! A request's body, within limits of size and time.

use crate::refusal::Refusal;
use axum::body::{Body, Bytes, to_bytes};
use http::StatusCode;
use ratchetflow::Code;
use std::time::Duration;

/// Room for an input of 1 MiB, however it is indented or escaped.
pub(crate) const JSON_LIMIT_MIB: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn read(body: Body, limit_mib: usize) -> Result<Bytes, Refusal> {
    let late = |_| {
        Refusal::bad_request(
            StatusCode::REQUEST_TIMEOUT,
            "the request's body did not arrive in 30 s",
        )
    };
    let read =
        tokio::time::timeout(TIMEOUT, to_bytes(body, limit_mib << 20)).await.map_err(late)?;
    read.map_err(|_| {
        Refusal::new(
            Code::RunInputTooLarge,
            format!("the request is cut short, or over the limit of {limit_mib} MiB"),
        )
    })
}
