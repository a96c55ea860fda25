//! What a server may send us unasked: word of changed tools, and a legacy server's questions.

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{ClientConfig, ElicitRequestParams, ElicitResult, ErrorData, RequestId};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::{ClientHandler, RoleClient};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::{collections::HashMap, sync::Arc};
use tokio::sync::{mpsc, oneshot};

/// A form that a tool wants a person to fill in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Elicitation {
    pub message: String,
    #[serde(rename = "requestedSchema")]
    pub schema: Value,
}

impl Elicitation {
    /// The protocol's reply for an answer: a filled form, `false` to decline, or null for none.
    pub fn response(answer: Value) -> Value {
        match answer {
            Value::Null => json!({"action": "cancel"}),
            Value::Bool(false) => json!({"action": "decline"}),
            content => json!({"action": "accept", "content": content}),
        }
    }
}

/// Gets a form filled in while its call stays open.
pub type Asker<'a> = &'a (dyn Fn(Elicitation) -> BoxFuture<'a, Value> + Sync);

pub(crate) type Asked = (Elicitation, oneshot::Sender<Value>);

#[derive(Default)]
pub(crate) struct Notices {
    /// Rises whenever a list of tools fetched earlier may no longer hold.
    pub(crate) changes: AtomicU64,
    listeners: AtomicUsize,
    /// The calls in flight on a legacy connection, and where their questions go.
    pub(crate) calls: Mutex<HashMap<RequestId, mpsc::Sender<Asked>>>,
}

/// Held for as long as some channel would bring us word of a change.
pub(crate) struct Listener(Arc<Notices>);

impl Notices {
    pub(crate) fn listener(self: &Arc<Self>) -> Listener {
        // What changed while nobody listened went unheard.
        self.changes.fetch_add(1, SeqCst);
        self.listeners.fetch_add(1, SeqCst);
        Listener(self.clone())
    }

    pub(crate) fn are_heard(&self) -> bool {
        self.listeners.load(SeqCst) > 0
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.listeners.fetch_sub(1, SeqCst);
    }
}

pub(crate) struct Handler {
    pub(crate) notices: Arc<Notices>,
    pub(crate) legacy_revision: String,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let info = json!({
            "protocolVersion": self.legacy_revision,
            "clientInfo": {"name": "ratchetflow", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": {
                "elicitation": {"form": {}},
                "extensions": {"io.modelcontextprotocol/tasks": {}},
            },
        });
        serde_json::from_value(info).expect("this is the protocol's own shape")
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.notices.changes.fetch_add(1, SeqCst);
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let refuse = |why: &'static str| ErrorData::invalid_params(why, None);
        let form = serde_json::from_value(json!(request))
            .map_err(|_| refuse("only forms are supported"))?;
        let call = {
            let calls = self.notices.calls.lock();
            match context.extensions.get() {
                Some(InboundStreamOrigin::OutboundRequest(id)) => calls.get(id).cloned(),
                // A guess could put one run's question to the people of another.
                _ => calls.values().next().filter(|_| calls.len() == 1).cloned(),
            }
        };
        let call = call.ok_or_else(|| {
            refuse(
                "cannot tell which call this question is for; \
                 set `concurrency: 1` or `session: per_run`",
            )
        })?;
        let (reply, answer) = oneshot::channel();
        call.try_send((form, reply)).ok();
        let response = Elicitation::response(answer.await.unwrap_or_default());
        serde_json::from_value(response).map_err(|_| refuse("the answer does not fit the form"))
    }
}
