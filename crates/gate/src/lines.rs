//! Messages as lines on a child's pipes, within their limits.

use crate::connection::LIST_LIMIT_BYTES;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage, ServerNotification};
use rmcp::transport::{Transport, async_rw::AsyncRwTransport};
use std::sync::Arc;
use std::sync::atomic::{Ordering::Relaxed, Ordering::SeqCst};
use std::task::{Context, Poll, ready};
use std::{io, pin::Pin};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::stdio::PipeState;

/// An oversized line is skipped, so that only its call fails. Past this it is taken as endless.
const ENDLESS_LINE_BYTES: usize = 512 << 20;
/// rmcp's transport of lines, under the limit that fits what we are waiting for.
pub(crate) struct Lines<R: AsyncRead + Unpin, W: AsyncWrite> {
    /// Empty only while its limit is being set, which takes it by value.
    transport: Option<AsyncRwTransport<RoleClient, Metered<R>, W>>,
    reply_limit: usize,
    pub(crate) state: Arc<PipeState>,
}

impl<R, W> Lines<R, W>
where
    R: AsyncRead + Send + Unpin,
    W: AsyncWrite + Send + Unpin + 'static,
{
    pub(crate) fn new(input: R, output: W, reply_limit: usize, state: Arc<PipeState>) -> Self {
        let transport = AsyncRwTransport::new(Metered { input, state: state.clone() }, output);
        Self { transport: Some(transport), reply_limit, state }
    }

    fn limited(&mut self) -> &mut AsyncRwTransport<RoleClient, Metered<R>, W> {
        let listing = Arc::strong_count(&self.state.listing) > 1;
        let limit = self.reply_limit.max(if listing { LIST_LIMIT_BYTES } else { 0 });
        let transport = self.transport.take().expect("it is put back on the next line");
        self.transport.insert(transport.with_max_line_length(limit))
    }
}

impl<R, W> Transport<RoleClient> for Lines<R, W>
where
    R: AsyncRead + Send + Unpin,
    W: AsyncWrite + Send + Unpin + 'static,
{
    type Error = io::Error;

    fn send(
        &mut self,
        item: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.limited().send(item)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.limited().receive().await;
        // rmcp hands a notification to a task of its own, which the next reply may overtake.
        if let Some(ServerJsonRpcMessage::Notification(sent)) = &message
            && matches!(sent.notification, ServerNotification::ToolListChangedNotification(_))
        {
            self.state.notices.changes.fetch_add(1, SeqCst);
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.limited().close().await
    }
}

pub(crate) struct Metered<R> {
    input: R,
    state: Arc<PipeState>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Metered<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.input).poll_read(cx, buffer))?;
        let read = &buffer.filled()[before..];
        let unfinished = match read.iter().rev().position(|byte| *byte == b'\n') {
            Some(after_newline) => after_newline,
            None => self.state.unfinished_line.load(Relaxed) + read.len(),
        };
        self.state.unfinished_line.store(unfinished, Relaxed);
        if unfinished > ENDLESS_LINE_BYTES {
            buffer.set_filled(before);
            return Poll::Ready(Err(io::Error::other("an endless line")));
        }
        Poll::Ready(Ok(()))
    }
}
