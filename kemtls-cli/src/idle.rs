//! A transport that gives up on a peer that neither sends nor takes data.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

/// Fails with `TimedOut` once the peer has kept it waiting for too long. Use it from one task.
pub(crate) struct IdleLimit<IO> {
    io: IO,
    limit: Duration,
    timer: Pin<Box<Sleep>>,
    waiting_since: Option<Instant>,
}

pub(crate) fn timed_out(limit: Duration) -> io::Error {
    let text = format!("no data moved for {limit:?} (--idle-timeout)");
    io::Error::new(io::ErrorKind::TimedOut, text)
}

impl<IO: Unpin> IdleLimit<IO> {
    /// A limit of zero is none.
    pub(crate) fn new(io: IO, limit: Duration) -> Self {
        Self {
            io,
            limit,
            timer: Box::pin(sleep(limit)),
            waiting_since: None,
        }
    }

    fn watch<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(Pin<&mut IO>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let result = poll(Pin::new(&mut self.io), cx);
        if result.is_ready() || self.limit.is_zero() {
            self.waiting_since = None;
            return result;
        }
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        loop {
            // Progress leaves the timer alone, so it can be early.
            ready!(self.timer.as_mut().poll(cx));
            let left = self.limit.saturating_sub(since.elapsed());
            if left.is_zero() {
                return Poll::Ready(Err(timed_out(self.limit)));
            }
            self.timer.set(sleep(left));
        }
    }
}

impl<IO: AsyncRead + Unpin> AsyncRead for IdleLimit<IO> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.watch(cx, |io, cx| io.poll_read(cx, buffer))
    }
}

impl<IO: AsyncWrite + Unpin> AsyncWrite for IdleLimit<IO> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.watch(cx, |io, cx| io.poll_write(cx, data))
    }

    /// A flush with nothing to send is no sign of life.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.io).poll_flush(cx) {
            Poll::Pending => self.watch(cx, |_, _| Poll::Pending),
            ready => ready,
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.watch(cx, AsyncWrite::poll_shutdown)
    }
}
