//! Our requests, in the shape that rmcp's HTTP transport asks for.

use super::{Endpoint, Posted, body::MetaSetAside, events, is_event_stream};
use crate::{Fate, Fault, handler::Notices};
use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use http::{HeaderName, HeaderValue, Method};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport,
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::{RoleClient, transport::Transport};
use sse_stream::Sse;
use std::{collections::HashMap, io, pin::pin, sync::Arc, time::Duration};

/// Under rmcp's own ten seconds, after which it would queue `initialize` behind the silent probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) fn transport(
    endpoint: Arc<Endpoint>,
    notices: Arc<Notices>,
) -> impl Transport<RoleClient> + use<> {
    // After a lost session the tools must be compared again, so the gate reconnects itself.
    let mut config = StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str())
        .max_concurrent_requests(usize::MAX)
        .reinit_on_expired_session(false);
    let mut reconnects = ExponentialBackoff::default();
    reconnects.max_times = Some(3);
    config.retry_config = Arc::new(reconnects);
    config.channel_buffer_capacity = 256;
    MetaSetAside(StreamableHttpClientTransport::with_client(Wire { endpoint, notices }, config))
}

/// One session's way to the endpoint.
#[derive(Clone)]
struct Wire {
    endpoint: Arc<Endpoint>,
    notices: Arc<Notices>,
}

type WireError = StreamableHttpError<reqwest::Error>;

fn through_rmcp(fault: Fault) -> WireError {
    io::Error::other(fault).into()
}

impl StreamableHttpClient for Wire {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        _url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: HashMap<HeaderName, HeaderValue>,
    ) -> Result<Posted, WireError> {
        let is_probe = matches!(&message, ClientJsonRpcMessage::Request(request)
            if matches!(request.request, ClientRequest::DiscoverRequest(_)));
        let post = pin!(self.endpoint.post(message, self.endpoint.headers(session, headers)));
        if !is_probe {
            return post.await.map_err(through_rmcp);
        }
        let silent = |_| Err(Fault::broken(Fate::Unknown, "it did not answer `server/discover`"));
        tokio::time::timeout(PROBE_TIMEOUT, post).await.unwrap_or_else(silent).map_err(through_rmcp)
    }

    async fn delete_session(
        &self,
        _url: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: HashMap<HeaderName, HeaderValue>,
    ) -> Result<(), WireError> {
        let headers = self.endpoint.headers(Some(session), headers);
        self.endpoint
            .exchange(Method::DELETE, headers, Bytes::new())
            .await
            .map(drop)
            .map_err(through_rmcp)
    }

    async fn get_stream(
        &self,
        _url: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _token: Option<String>,
        headers: HashMap<HeaderName, HeaderValue>,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, WireError> {
        let mut headers = self.endpoint.headers(session, headers);
        let resumed = last_event_id.and_then(|id| id.parse().ok());
        let is_standing = resumed.is_none();
        headers.extend(resumed.map(|id| (HeaderName::from_static("last-event-id"), id)));
        let response = self
            .endpoint
            .exchange(Method::GET, headers, Bytes::new())
            .await
            .map_err(through_rmcp)?;
        if !response.status().is_success() || !is_event_stream(&response) {
            return Err(WireError::ServerDoesNotSupportSse);
        }
        let listener = is_standing.then(|| self.notices.listener());
        let events = events::read(response, None, self.endpoint.reply_limit);
        Ok(events.inspect(move |_| _ = &listener).boxed())
    }
}
