//! How a session begins and ends.

use super::{Connection, exited, with_log};
use crate::handler::{Handler, Notices};
use crate::server::{Server, Target};
use crate::{Fate, Fault, http, stdio::Child, tools::Listing};
use ratchetflow_plan::Code;
use rmcp::service::{ClientInitializeError as Refused, ClientLifecycleMode as Lifecycle};
use rmcp::service::{ClientServiceExt, RunningService};
use rmcp::{RoleClient, model::ProtocolVersion};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{sync::Arc, time::Duration};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_mins(1);
const MODERN: ProtocolVersion = ProtocolVersion::V_2026_07_28;

type Service = RunningService<RoleClient, Handler>;

impl Connection {
    pub(crate) async fn open(server: &Server) -> Result<Self, Fault> {
        let pinned = server.declared.protocol.as_deref();
        let preferred_versions = vec![MODERN];
        let lifecycle = match pinned {
            _ if matches!(server.target, Target::StandIn(_)) => Lifecycle::Initialize,
            None => Lifecycle::Auto { preferred_versions, legacy_version: None },
            Some(revision) if revision == MODERN.as_str() => {
                Lifecycle::Discover { preferred_versions }
            }
            Some(_) => Lifecycle::Initialize,
        };
        let attempts = async {
            match Self::attempt(server, lifecycle).await {
                // Legacy servers meet the probe with any error, with silence, or by exiting.
                Err(fault)
                    if pinned.is_none()
                        && fault.error.code == Code::DependencyFailure
                        && fault.retry_after.is_none_or(|wait| wait.is_zero()) =>
                {
                    Self::attempt(server, Lifecycle::Initialize).await
                }
                other => other,
            }
        };
        let late = |_| Err(Fault::broken(Fate::NotSent, "it did not finish the handshake in 60 s"));
        timeout(HANDSHAKE_TIMEOUT, attempts).await.unwrap_or_else(late).map_err(Fault::unsent)
    }

    async fn attempt(server: &Server, lifecycle: Lifecycle) -> Result<Self, Fault> {
        let declared = &server.declared;
        let shared = &server.shared;
        let notices = Arc::<Notices>::default();
        let legacy = declared.protocol.as_deref().filter(|revision| *revision != MODERN.as_str());
        let legacy_revision = legacy.unwrap_or("2025-11-25").to_owned();
        let handler = Handler { notices: notices.clone(), legacy_revision };
        let reply_limit = declared.output_limit_bytes;
        let (service, child, pipes) = match &server.target {
            Target::Http(endpoint) => {
                let transport = http::transport(endpoint.clone(), notices.clone());
                (handler.serve_with_lifecycle(transport, lifecycle).await, None, None)
            }
            Target::StandIn(stand_in) => {
                let transport = crate::stand_in::transport(stand_in.clone(), declared.clone());
                (handler.serve_with_lifecycle(transport, lifecycle).await, None, None)
            }
            Target::Stdio(launch) => {
                let (lines, child) = launch.start(
                    &declared.name,
                    reply_limit,
                    shared.environment.clone(),
                    notices.clone(),
                )?;
                let pipes = lines.state.clone();
                let _roomy = pipes.listing.clone();
                (handler.serve_with_lifecycle(lines, lifecycle).await, Some(child), Some(pipes))
            }
        };
        let (service, child) = match (service, child) {
            (Ok(service), child) => (service, child),
            (Err(refused), Some(child)) => {
                let ended = child.end().await;
                let fault = match refused {
                    Refused::ConnectionClosed(_) | Refused::TransportError { .. } => exited(&ended),
                    other => handshake_fault(other),
                };
                return Err(with_log(fault, pipes.as_deref()));
            }
            (Err(refused), None) => return Err(handshake_fault(refused)),
        };
        let peer = service.peer().clone();
        let is_legacy = peer.peer_info().is_none_or(|info| info.protocol_version.has_initialize());
        let stop = shared.closing.child_token();
        let (ended, exit) = watch::channel(None);
        shared.tasks.spawn(supervise(service, child, stop.clone(), ended));
        let connection = Self {
            peer,
            notices,
            pipes,
            exit,
            is_legacy,
            reply_limit,
            listing: Listing::default(),
            retired: AtomicBool::new(false),
            request_timeout: declared.request_timeout,
            _open: stop.clone().drop_guard(),
        };
        connection.listen_for_changes(stop).await;
        Ok(connection)
    }

    /// A legacy server tells a child's parent unasked, and over HTTP on the standing stream.
    /// A modern one wants a subscription.
    async fn listen_for_changes(&self, stop: CancellationToken) {
        if !self.announces_changes() || self.is_legacy && self.pipes.is_none() {
            return;
        }
        let mut subscription = None;
        if !self.is_legacy {
            let filter = rmcp::model::SubscriptionFilter::builder().tools_list_changed().build();
            match timeout(Duration::from_secs(2), self.peer.listen(filter)).await {
                Ok(Ok(open)) if open.acknowledged().tools_list_changed == Some(true) => {
                    subscription = Some(open);
                }
                _ => return,
            }
        }
        let listener = self.notices.listener();
        let notices = self.notices.clone();
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let _listener = listener;
            let Some(mut subscription) = subscription else { return std::future::pending().await };
            while let Ok(Some(_)) = subscription.next().await {
                notices.changes.fetch_add(1, SeqCst);
            }
        }));
    }
}

/// Owns the session and the child until either ends or is told to, and then ends both.
async fn supervise(
    service: Service,
    mut child: Option<Child>,
    stop: CancellationToken,
    ended: watch::Sender<Option<String>>,
) {
    let close = service.cancellation_token();
    let mut closed = Box::pin(service.waiting());
    let child_exits = async {
        child.as_mut()?.group.leader.wait().await.ok();
        // Its last reply may still be in the pipe, which a grandchild may be holding open.
        sleep(Duration::from_millis(200)).await;
        Some(())
    };
    let is_closed = tokio::select! {
        _ = &mut closed => true,
        Some(()) = child_exits => false,
        () = stop.cancelled() => false,
    };
    if !is_closed {
        close.cancel();
        timeout(Duration::from_secs(2), closed).await.ok();
    }
    if let Some(child) = child {
        ended.send_replace(Some(child.end().await));
    }
}

fn handshake_fault(refused: Refused) -> Fault {
    match refused {
        Refused::LegacyFallbackFailed { fallback, .. } => handshake_fault(*fallback),
        Refused::TransportError { error, .. } => {
            let mut fault = Fault::from_transport(&error);
            if fault.error.code == Code::InvalidOutput {
                fault.error.code = Code::DependencyFailure;
            }
            fault
        }
        other => Fault::new(
            Fate::NotSent,
            Code::DependencyFailure,
            format!("the handshake failed: {other}"),
        ),
    }
}
