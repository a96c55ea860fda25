//! One live session with a server, in either protocol era.

mod lifecycle;

use crate::handler::{Asker, Notices};
use crate::{Fate, Fault, fault::OVERSIZED, stdio::PipeState, tools::Listing};
use ratchetflow_plan::Code;
use rmcp::model::{ClientRequest, CustomResult, RequestId, ServerResult};
use rmcp::service::{Peer, PeerRequestOptions, RequestHandle};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{sync::Arc, time::Duration};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::DropGuard;

/// The limit on a list of tools, which `output_limit_bytes` is too small for.
pub(crate) const LIST_LIMIT_BYTES: usize = 32 << 20;

/// The session ends when this is dropped.
pub(crate) struct Connection {
    peer: Peer<RoleClient>,
    pub(crate) notices: Arc<Notices>,
    pub(crate) listing: Listing,
    pub(crate) pipes: Option<Arc<PipeState>>,
    /// How the child ended, once it has.
    exit: watch::Receiver<Option<String>>,
    retired: AtomicBool,
    is_legacy: bool,
    reply_limit: usize,
    request_timeout: Duration,
    _open: DropGuard,
}

impl Connection {
    pub(crate) fn announces_changes(&self) -> bool {
        let tools = self.peer.peer_info().and_then(|info| info.capabilities.tools.clone());
        tools.is_some_and(|tools| tools.list_changed == Some(true))
    }

    pub(crate) fn is_usable(&self) -> bool {
        !self.retired.load(SeqCst) && !self.peer.is_transport_closed()
    }

    /// Sends a request and returns its result. Time spent with the `asker` is not counted.
    pub(crate) async fn request(
        &self,
        request: ClientRequest,
        asker: Option<Asker<'_>>,
    ) -> Result<Value, Fault> {
        let mut deadline = Instant::now() + self.request_timeout;
        let sent =
            Box::pin(self.peer.send_request_with_option(request, PeerRequestOptions::no_options()));
        let handle =
            sent.await.map_err(|_| Fault::broken(Fate::NotSent, "its connection has closed"))?;
        let mut pending = Pending { id: handle.id.clone(), handle: Some(handle), connection: self };
        let mut questions = asker.filter(|_| self.is_legacy).map(|asker| {
            let (sender, receiver) = mpsc::channel(4);
            self.notices.calls.lock().insert(pending.id.clone(), sender);
            (asker, receiver)
        });
        let reply = loop {
            let question = async {
                let (asker, receiver) = questions.as_mut()?;
                Some((*asker, receiver.recv().await?))
            };
            tokio::select! {
                biased;
                reply = pending.reply() => break reply,
                Some((asker, (form, answer))) = question => {
                    tokio::select! {
                        reply = pending.reply() => break reply,
                        content = asker(form) => answer.send(content).ok(),
                    };
                    deadline = Instant::now() + self.request_timeout;
                }
                () = sleep_until(deadline) => return Err(self.timed_out()),
            }
        };
        match reply {
            Ok(ServerResult::CustomResult(CustomResult(result))) => Ok(result),
            Ok(typed) => Ok(json!(typed)),
            Err(error) => Err(Box::pin(self.fault(error)).await),
        }
    }

    fn timed_out(&self) -> Fault {
        // Stuck in the middle of a line, the child would garble every later reply.
        if self.pipes.as_ref().is_some_and(|pipes| pipes.unfinished_line.load(SeqCst) > 0) {
            self.retired.store(true, SeqCst);
        }
        let message = format!("no reply in {:?} (`request_timeout`)", self.request_timeout);
        with_log(Fault::new(Fate::Unknown, Code::Timeout, message), self.pipes.as_deref())
    }

    async fn fault(&self, error: ServiceError) -> Fault {
        let mut fault = match error {
            ServiceError::ResponseTooLarge { .. } => Fault::oversized(self.reply_limit, None),
            ServiceError::McpError(error) if error.code.0 == OVERSIZED => {
                Fault::oversized(self.reply_limit, None)
            }
            ServiceError::McpError(error) => Fault::from_rpc(&error),
            ServiceError::TransportSend(error) => Fault::from_transport(&error),
            ServiceError::TransportClosed if self.pipes.is_some() => {
                let mut exit = self.exit.clone();
                let ended =
                    exit.wait_for(Option::is_some).await.ok().and_then(|ended| ended.clone());
                exited(ended.as_deref().unwrap_or("status unknown"))
            }
            ServiceError::TransportClosed => {
                Fault::broken(Fate::Unknown, "the connection closed before its reply")
            }
            other => Fault::broken(Fate::Unknown, other.to_string()),
        };
        // An unwritable pipe is a child that has gone, as far as this request can tell.
        fault.session_gone |=
            self.pipes.is_some() && fault.fate == Fate::NotSent && fault.retry_after.is_some();
        self.retired.fetch_or(fault.session_gone, SeqCst);
        with_log(fault, self.pipes.as_deref())
    }
}

/// A request that awaits its reply. Dropped before that, it tells the server to stop.
struct Pending<'c> {
    id: RequestId,
    handle: Option<RequestHandle<RoleClient>>,
    connection: &'c Connection,
}

impl Pending<'_> {
    async fn reply(&mut self) -> Result<ServerResult, ServiceError> {
        let handle = self.handle.as_mut().ok_or(ServiceError::TransportClosed)?;
        let reply = (&mut handle.rx).await;
        self.handle = None;
        reply.unwrap_or(Err(ServiceError::TransportClosed))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.connection.is_legacy {
            self.connection.notices.calls.lock().remove(&self.id);
        }
        if let (Some(handle), Ok(runtime)) =
            (self.handle.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(timeout(Duration::from_secs(5), handle.cancel(None)));
        }
    }
}

fn exited(how: &str) -> Fault {
    Fault::broken(Fate::Unknown, format!("its process ended before it replied ({how})"))
}

fn with_log(mut fault: Fault, pipes: Option<&PipeState>) -> Fault {
    let tail = pipes.map(|pipes| pipes.log_tail.lock().trim().to_owned()).unwrap_or_default();
    if !tail.is_empty() {
        fault.error = fault.error.with_detail("stderr", tail);
    }
    fault
}
