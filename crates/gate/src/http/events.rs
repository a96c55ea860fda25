//! Server-sent events, bounded in size. rmcp's reader does the same, but keeps it to itself and
//! reports an oversized reply as a broken connection, which would make a write uncertain.

use crate::fault::OVERSIZED;
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use reqwest::Response;
use rmcp::{model::RequestId, transport::streamable_http_client::SseError};
use serde_json::json;
use sse_stream::Sse;
use std::io;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

/// An event over `limit` ends the stream, with an error for `request` if there is one.
pub(super) fn read(
    response: Response,
    request: Option<RequestId>,
    limit: usize,
) -> BoxStream<'static, Result<Sse, SseError>> {
    let bytes = response.bytes_stream().map_err(|error| io::Error::other(error.without_url()));
    let lines = FramedRead::new(StreamReader::new(bytes), LinesCodec::new_with_max_length(limit));
    let next = move |state: Option<(FramedRead<_, LinesCodec>, Option<RequestId>)>| async move {
        let (mut lines, request) = state?;
        let mut event = Sse::default();
        while event.data.as_ref().is_none_or(|data| data.len() <= limit) {
            match lines.next().await? {
                Ok(line) if line.is_empty() => return Some((Ok(event), Some((lines, request)))),
                Ok(line) => add_field(&mut event, line.trim_start_matches('\u{feff}')),
                Err(LinesCodecError::Io(error)) => {
                    return Some((Err(SseError::Body(error.into())), None));
                }
                Err(LinesCodecError::MaxLineLengthExceeded) => break,
            }
        }
        let error = json!({"code": OVERSIZED, "message": "oversized"});
        let reply = json!({"jsonrpc": "2.0", "id": request?, "error": error});
        Some((Ok(Sse::default().data(reply.to_string())), None))
    };
    stream::unfold(Some((lines, request)), next).boxed()
}

fn add_field(event: &mut Sse, line: &str) {
    let (name, value) = line.split_once(':').unwrap_or((line, ""));
    let value = value.trim_prefix(' ');
    match (name, &mut event.data) {
        ("data", Some(data)) => data.extend(["\n", value]),
        ("data", None) => event.data = Some(value.to_owned()),
        ("event", _) => event.event = Some(value.to_owned()),
        ("id", _) => event.id = Some(value.to_owned()),
        ("retry", _) => event.retry = value.parse().ok(),
        _ => {}
    }
}
