//! Servers played in this process. Their calls pass every check that a real server's do.

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{StreamExt, future::BoxFuture, stream::BoxStream};
use ratchetflow_plan as plan;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, CustomResult, ErrorData, InitializeResult,
    ServerJsonRpcMessage, ServerResult,
};
use serde_json::{Value, json};
use std::sync::Arc;

pub trait StandIn: Send + Sync {
    fn plays(&self, server: &str) -> bool;
    /// As the protocol lists them.
    fn tools(&self, server: &plan::Server) -> Vec<Value>;
    /// The protocol's result; none for no definite answer.
    fn call<'a>(
        &'a self,
        server: &'a str,
        tool: &'a str,
        arguments: Value,
    ) -> BoxFuture<'a, Option<Value>>;
}

pub(crate) fn transport(
    stand_in: Arc<dyn StandIn>,
    server: Arc<plan::Server>,
) -> (UnboundedSender<ClientJsonRpcMessage>, BoxStream<'static, ServerJsonRpcMessage>) {
    let (requests, received) = unbounded();
    let answer = move |message| {
        let stand_in = stand_in.clone();
        let server = server.clone();
        async move {
            let ClientJsonRpcMessage::Request(request) = message else { return None };
            let custom = |result| ServerResult::CustomResult(CustomResult(result));
            let result = match request.request {
                ClientRequest::InitializeRequest(asked) => {
                    let version = asked.params.protocol_version;
                    Some(ServerResult::InitializeResult(
                        InitializeResult::default().with_protocol_version(version),
                    ))
                }
                ClientRequest::CallToolRequest(call) => {
                    let arguments = call.params.arguments.unwrap_or_default().into();
                    stand_in.call(&server.name, &call.params.name, arguments).await.map(custom)
                }
                _ => Some(custom(json!({"tools": stand_in.tools(&server), "ttlMs": 3_600_000}))),
            };
            Some(match result {
                Some(result) => ServerJsonRpcMessage::response(result, request.id),
                None => ServerJsonRpcMessage::error(
                    ErrorData::internal_error("the fake broke off", None),
                    Some(request.id),
                ),
            })
        }
    };
    (
        requests,
        received.map(answer).buffer_unordered(usize::MAX).filter_map(std::future::ready).boxed(),
    )
}
