//! Accepts connections, and keeps slow or idle clients from holding them for ever.

use axum::Router;
use hyper::{body::Incoming, server::conn::http1, service::Service, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::{server::graceful::GracefulShutdown, service::TowerToHyperService};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// For a request's head, counted from the end of the reply before it.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn serve(listener: TcpListener, router: Router, shutdown: CancellationToken) {
    let connections = GracefulShutdown::new();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(64 << 10);
    while let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, peer)) => {
                stream.set_nodelay(true).ok();
                let routed = TowerToHyperService::new(router.clone());
                let service = service_fn(move |mut request: http::Request<Incoming>| {
                    request.extensions_mut().insert(peer.ip());
                    routed.call(request)
                });
                tokio::spawn(
                    connections.watch(http.serve_connection(TokioIo::new(stream), service)),
                );
            }
            // Out of descriptors, most likely, until some connection ends.
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    timeout(DRAIN_TIMEOUT, connections.shutdown()).await.ok();
}
