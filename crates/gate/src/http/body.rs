//! The body of a POST.
//!
//! rmcp copies a request's `_meta` each time that it serializes it, which its HTTP transport does
//! once more only to read the method and the tool's name. So a call's `_meta` is set aside on its
//! way through that transport, and written out here without a copy.

use bytes::Bytes;
use rmcp::model::{
    CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, JsonRpcRequest, RequestMetaObject,
    ServerJsonRpcMessage,
};
use rmcp::{RoleClient, transport::Transport};
use serde::Serialize;

const USUAL_BYTES: usize = 512;

#[derive(Clone)]
struct SetAside(RequestMetaObject);

#[derive(Serialize)]
struct Call<'c> {
    method: &'static str,
    params: Params<'c>,
}

#[derive(Serialize)]
struct Params<'p> {
    #[serde(skip_serializing_if = "Option::is_none")]
    _meta: Option<&'p RequestMetaObject>,
    #[serde(flatten)]
    call: &'p CallToolRequestParams,
}

pub(super) fn of(message: &ClientJsonRpcMessage) -> Bytes {
    let mut body = Vec::with_capacity(USUAL_BYTES);
    let written = if let ClientJsonRpcMessage::Request(message) = message
        && let ClientRequest::CallToolRequest(call) = &message.request
    {
        let _meta = call.extensions.get().map(|SetAside(meta)| meta);
        let call = Call { method: "tools/call", params: Params { _meta, call: &call.params } };
        serde_json::to_writer(&mut body, &JsonRpcRequest::new(message.id.clone(), call))
    } else {
        serde_json::to_writer(&mut body, message)
    };
    written.expect("rmcp's messages are JSON");
    body.into()
}

/// A transport that sets each call's `_meta` aside.
pub(super) struct MetaSetAside<T>(pub(super) T);

impl<T: Transport<RoleClient>> Transport<RoleClient> for MetaSetAside<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let ClientJsonRpcMessage::Request(message) = &mut message
            && let ClientRequest::CallToolRequest(call) = &mut message.request
            && let Some(meta) = call.extensions.remove()
        {
            call.extensions.insert(SetAside(meta));
        }
        self.0.send(message)
    }

    fn receive(&mut self) -> impl Future<Output = Option<ServerJsonRpcMessage>> + Send {
        self.0.receive()
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.0.close()
    }
}
