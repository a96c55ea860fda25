//! A server at a URL. rmcp keeps the sessions and streams; each POST is ours, because only its
//! exact outcome tells whether a write may have happened.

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
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Response, Fault> {
        let mut bearer = self.credential.bearer(None).await?;
        let mut renewed = false;
        loop {
            let mut request = Request::new(method.clone(), self.url.clone());
            *request.headers_mut() = headers.clone();
            *request.body_mut() = (!body.is_empty()).then(|| body.to_vec().into());
            if let Some(token) = &bearer {
                let value = header_value("Authorization", &format!("Bearer {token}"))?;
                request.headers_mut().insert(AUTHORIZATION, value);
            }
            let response = self.client.execute(request).await.map_err(network_fault)?;
            if response.status() == StatusCode::UNAUTHORIZED && bearer.is_some() && !renewed {
                let fresh = self.credential.bearer(bearer.as_deref()).await?;
                if fresh != bearer {
                    (bearer, renewed) = (fresh, true);
                    continue;
                }
            }
            self.credential.check_accepted(response.status(), response.headers()).await?;
            return Ok(response);
        }
    }

    fn headers(
        &self,
        session: Option<Arc<str>>,
        protocol: HashMap<HeaderName, HeaderValue>,
    ) -> HeaderMap {
        let mut headers = self.headers.clone();
        headers.extend(protocol);
        headers.extend(session.and_then(|id| Some((SESSION_ID, id.parse().ok()?))));
        headers
    }

    async fn post(
        &self,
        message: ClientJsonRpcMessage,
        headers: HeaderMap,
    ) -> Result<Posted, Fault> {
        let body = serde_json::to_vec(&message).expect("rmcp's messages are JSON");
        let response = self.exchange(Method::POST, &headers, &body).await?;
        let request =
            if let ClientJsonRpcMessage::Request(request) = message { Some(request) } else { None };
        let kind = request.as_ref().map(|request| &request.request);
        if !response.status().is_success() {
            let refusal = status::Refusal::read(response).await;
            return match (refusal.rpc_error(), &request) {
                // rmcp tells the eras apart by this error.
                (Some(error), Some(probe))
                    if matches!(kind, Some(ClientRequest::DiscoverRequest(_))) =>
                {
                    Ok(Posted::Json(
                        ServerJsonRpcMessage::error(error, Some(probe.id.clone())),
                        None,
                    ))
                }
                _ => Err(refusal.fault(headers.contains_key(SESSION_ID))),
            };
        }
        let is_call = matches!(kind, Some(ClientRequest::CallToolRequest(_)));
        let limit = self.reply_limit.max(if is_call { 0 } else { LIST_LIMIT_BYTES });
        match request {
            Some(request) => read_reply(response, request.id, is_call, limit).await,
            None => Ok(Posted::Accepted),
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
    kind.is_some_and(|kind| kind.as_bytes().to_ascii_lowercase().starts_with(b"text/event-stream"))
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
