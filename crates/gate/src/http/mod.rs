//! A server at a URL. rmcp keeps the sessions and streams; each POST is ours, because only its
//! exact outcome tells whether a write may have happened.

mod body;
mod client;
mod credential;
mod events;
mod status;
mod wire;

pub use client::http_client;
pub(crate) use credential::Credential;
pub use status::retry_after;
pub(crate) use wire::transport;

use crate::connection::LIST_LIMIT_BYTES;
use crate::{Fate, Fault, Shared, fault::root_cause};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use ratchetflow_plan::{self as plan, Error, Result};
use reqwest::{Request, Response};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, CustomResult, JsonRpcResponse, RequestId};
use rmcp::model::{ServerJsonRpcMessage, ServerResult};
use rmcp::transport::streamable_http_client::StreamableHttpPostResponse as Posted;
use std::{collections::HashMap, sync::Arc};
use url::Url;

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

/// A URL with its variables filled in, and what every request to it carries.
pub(crate) struct Endpoint {
    pub(crate) url: Url,
    pub(crate) client: reqwest::Client,
    pub(crate) credential: Credential,
    headers: HeaderMap,
    reply_limit: usize,
}

impl Endpoint {
    pub(crate) fn resolve(
        server: &plan::Server,
        http: &plan::Http,
        shared: &Arc<Shared>,
        identity: &crate::Identity,
    ) -> Result<Self> {
        let environment = &shared.environment;
        let text = environment.resolve(&http.endpoint, "endpoint")?;
        let url = plan::check_endpoint(text.trim(), http.allow_insecure_http)
            .map_err(Error::configuration)?;
        server.check_strictly(url.as_str()).map_err(Error::configuration)?;
        for (name, value) in url.query_pairs() {
            environment.secrets.add_if_named_like_one(&name, &value);
        }
        let mut headers = HeaderMap::new();
        for (name, value) in environment.resolve_map(&http.headers, "headers")? {
            let refuse = || Error::configuration(format!("`{name}` is not a valid header name"));
            headers.insert(
                HeaderName::try_from(&name).map_err(|_| refuse())?,
                header_value(&name, &value)?,
            );
        }
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let client = client::for_endpoint(&url, http, environment)?;
        let credential = Credential::resolve(&server.name, http, &url, &client, shared, identity)?;
        Ok(Self { url, client, credential, headers, reply_limit: server.output_limit_bytes })
    }

    /// Sends one request, and once more if a refused credential could be renewed.
    async fn exchange(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, Fault> {
        let send = async |mut headers: HeaderMap, bearer: Option<&str>| {
            if let Some(token) = bearer {
                headers.insert(
                    AUTHORIZATION,
                    header_value("Authorization", &format!("Bearer {token}"))?,
                );
            }
            let mut request = Request::new(method.clone(), self.url.clone());
            *request.headers_mut() = headers;
            *request.body_mut() = (!body.is_empty()).then(|| body.clone().into());
            self.client.execute(request).await.map_err(network_fault)
        };
        let bearer = self.credential.bearer(None).await?;
        let spare_headers = bearer.is_some().then(|| headers.clone());
        let mut response = send(headers, bearer.as_deref()).await?;
        if let Some(headers) = spare_headers
            && response.status() == StatusCode::UNAUTHORIZED
        {
            let fresh = self.credential.bearer(bearer.as_deref()).await?;
            if fresh != bearer {
                response = Box::pin(send(headers, fresh.as_deref())).await?;
            }
        }
        self.credential.check_accepted(response.status(), response.headers()).await?;
        Ok(response)
    }

    fn headers(
        &self,
        session: Option<Arc<str>>,
        protocol: HashMap<HeaderName, HeaderValue>,
    ) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + protocol.len() + 4);
        headers.extend(self.headers.iter().map(|(name, value)| (name.clone(), value.clone())));
        for (name, value) in protocol {
            headers.insert(name, value);
        }
        headers.extend(session.and_then(|id| Some((SESSION_ID, id.parse().ok()?))));
        headers
    }

    async fn post(
        &self,
        message: ClientJsonRpcMessage,
        headers: HeaderMap,
    ) -> Result<Posted, Fault> {
        let body = body::of(&message);
        let asked = Asked::of(message);
        let had_session = headers.contains_key(SESSION_ID);
        let response = self.exchange(Method::POST, headers, body).await?;
        if !response.status().is_success() {
            let refusal = Box::pin(status::Refusal::read(response)).await;
            return match (refusal.rpc_error(), asked) {
                // rmcp tells the eras apart by this error.
                (Some(error), Asked::Probe(id)) => {
                    Ok(Posted::Json(ServerJsonRpcMessage::error(error, Some(id)), None))
                }
                _ => Err(refusal.fault(had_session)),
            };
        }
        match asked {
            Asked::Call(id) => read_reply(response, id, true, self.reply_limit).await,
            Asked::Probe(id) | Asked::Other(id) => {
                read_reply(response, id, false, self.reply_limit.max(LIST_LIMIT_BYTES)).await
            }
            Asked::Nothing => Ok(Posted::Accepted),
        }
    }
}

/// What a message wants in reply.
enum Asked {
    Call(RequestId),
    Probe(RequestId),
    Other(RequestId),
    Nothing,
}

impl Asked {
    fn of(message: ClientJsonRpcMessage) -> Self {
        let ClientJsonRpcMessage::Request(message) = message else { return Self::Nothing };
        match message.request {
            ClientRequest::CallToolRequest(_) => Self::Call(message.id),
            ClientRequest::DiscoverRequest(_) => Self::Probe(message.id),
            _ => Self::Other(message.id),
        }
    }
}

async fn read_reply(
    response: Response,
    id: RequestId,
    is_call: bool,
    limit: usize,
) -> Result<Posted, Fault> {
    let session =
        response.headers().get(SESSION_ID).and_then(|id| id.to_str().ok()).map(str::to_owned);
    if is_event_stream(&response) {
        return Ok(Posted::Sse(events::read(response, Some(id), limit), session));
    }
    if response.status() == StatusCode::ACCEPTED {
        // Some legacy servers answer on their standing stream.
        return Ok(Posted::Accepted);
    }
    let body = read_body(response, limit).await?;
    // rmcp finds a result's type by trying each in turn, which costs more than the request.
    let call_reply =
        is_call.then(|| serde_json::from_slice::<JsonRpcResponse<CustomResult>>(&body));
    let message = match call_reply {
        Some(Ok(reply)) => {
            ServerJsonRpcMessage::response(ServerResult::CustomResult(reply.result), id)
        }
        _ => match serde_json::from_slice(&body) {
            Ok(ServerJsonRpcMessage::Response(reply)) => {
                ServerJsonRpcMessage::response(reply.result, id)
            }
            Ok(ServerJsonRpcMessage::Error(reply)) => {
                ServerJsonRpcMessage::error(reply.error, Some(id))
            }
            _ => {
                let mut fault = Fault::invalid_reply("it is not a JSON-RPC response");
                fault.error = fault.error.with_detail("body", String::from_utf8_lossy(&body));
                return Err(fault);
            }
        },
    };
    Ok(Posted::Json(message, session))
}

/// The whole body, unless it is or says it is over `limit`.
pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, Fault> {
    let announced = response.content_length();
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(network_fault)? {
        if body.len() + chunk.len() > limit || announced > Some(limit as u64) {
            return Err(Fault::oversized(limit, announced));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    let start = kind.and_then(|kind| kind.as_bytes().first_chunk::<17>());
    start.is_some_and(|start| start.eq_ignore_ascii_case(b"text/event-stream"))
}

fn header_value(name: &str, text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text.trim()).map_err(|_| {
        Error::configuration(format!("the value of header `{name}` holds a control character"))
    })?;
    value.set_sensitive(true);
    Ok(value)
}

pub(crate) fn network_fault(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    match error.is_connect() || error.is_redirect() {
        true => Fault::broken(Fate::NotSent, format!("cannot connect: {}", root_cause(&error))),
        false => {
            Fault::broken(Fate::Unknown, format!("the connection broke: {}", root_cause(&error)))
        }
    }
}
