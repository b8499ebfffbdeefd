//! Moves bytes between a [`Connection`] and its transport.

use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use kemtls_core::{Connection, Goal};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep_until};

use crate::wakers::{Task, Wakers};

const READ_LEN: usize = 64 << 10;

/// A protected stream over the transport `IO`.
///
/// - A read returns 0 only after the peer's `close_notify`. Any other end is `UnexpectedEof`.
/// - A protocol failure is an [`io::Error`] that wraps the error of [`Connection::error`].
/// - Written data goes out at once if the transport takes it, and otherwise during any later call,
///   reads included. Flush or shut down before dropping the stream.
/// - `shutdown` sends `close_notify`, and succeeds only once the peer is
///   [confirmed](Self::confirmed). The peer can still send after it.
///
/// Every method is cancel safe. The runtime must have its timer enabled.
pub struct Stream<IO> {
    io: IO,
    connection: Connection,
    wakers: Arc<Wakers>,
    /// The end of the time for the handshake or, after a failure, for lingering.
    deadline: Option<Deadline>,
    ending: Ending,
    transport_needs_flush: bool,
}

struct Deadline {
    at: Instant,
    /// Made on first use, so that a stream can be made outside the runtime.
    timer: Option<Pin<Box<Sleep>>>,
}

/// A failed stream [lingers](Connection::should_linger) before it reports the error.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    NotFailed,
    TimedOut,
    SendingAlert,
    Draining,
    Over,
}

fn timed_out() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the handshake timed out")
}

/// Reads from the transport once. A failure of the protocol stays in the connection.
fn poll_read_into(
    connection: &mut Connection,
    io: &mut (impl AsyncRead + Unpin),
    cx: &mut Context<'_>,
) -> Poll<io::Result<()>> {
    let mut space = [MaybeUninit::uninit(); READ_LEN];
    let mut buffer = ReadBuf::uninit(&mut space);
    ready!(Pin::new(io).poll_read(cx, &mut buffer))?;
    // A task that waits for these bytes was woken when they reached the transport.
    let _ = match buffer.filled() {
        [] => connection.receive_end(),
        bytes => connection.receive(bytes, SystemTime::now()),
    };
    Poll::Ready(Ok(()))
}

impl Deadline {
    /// `None` if it is too far off to represent.
    fn after(timeout: Duration) -> Option<Self> {
        let at = Instant::now().checked_add(timeout)?;
        Some(Self { at, timer: None })
    }

    fn has_passed(&mut self, cx: &mut Context<'_>) -> bool {
        let timer = self
            .timer
            .get_or_insert_with(|| Box::pin(sleep_until(self.at)));
        // The timer stays pending for a task that has used up its turn on a busy transport.
        timer.as_mut().poll(cx).is_ready() || Instant::now() >= self.at
    }
}

impl<IO> Stream<IO> {
    pub(crate) fn new(io: IO, connection: Connection, timeout: Duration) -> Self {
        Self {
            io,
            connection,
            wakers: Arc::default(),
            deadline: Deadline::after(timeout),
            ending: Ending::NotFailed,
            transport_needs_flush: false,
        }
    }

    /// The connection, for its summary, its peer and its exporter.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// The transport.
    pub fn get_ref(&self) -> &IO {
        &self.io
    }

    /// The transport. Reading or writing it breaks the connection.
    pub fn get_mut(&mut self) -> &mut IO {
        &mut self.io
    }

    /// The transport and the connection, which keeps whatever is unsent or unread.
    pub fn into_inner(self) -> (IO, Connection) {
        (self.io, self.connection)
    }

    /// Queues a `KeyUpdate`, as [`Connection::update_keys`] does.
    pub fn update_keys(&mut self) -> io::Result<()> {
        Ok(self.connection.update_keys()?)
    }
}

impl<IO: AsyncRead + AsyncWrite + Unpin> Stream<IO> {
    /// Runs the handshake until this side [may write](Connection::can_write).
    pub async fn writable(&mut self) -> io::Result<()> {
        poll_fn(|cx| {
            self.as_task(Task::Writer, cx, |this, cx| {
                this.poll_flight(cx, Goal::Writable)
            })
        })
        .await
    }

    /// Runs the handshake until the peer's `Finished` is verified.
    pub async fn confirmed(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.poll_confirmed(cx)).await
    }

    /// The polling form of [`confirmed`](Self::confirmed). It counts as a read.
    pub fn poll_confirmed(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.as_task(Task::Reader, cx, |this, cx| {
            this.poll_flight(cx, Goal::Confirmed)
        })
    }

    /// Waits for the next piece of 0-RTT data, and returns `None` after the last.
    ///
    /// Its sender is unknown, and it may be a replay. A server that accepts 0-RTT data must read
    /// it all this way: ordinary reads fail while some is left, so that none is lost unnoticed.
    pub async fn read_early_data(&mut self) -> io::Result<Option<Vec<u8>>> {
        poll_fn(|cx| {
            self.as_task(Task::Reader, cx, |this, cx| {
                this.poll_until(cx, Goal::EarlyData)
            })
        })
        .await?;
        Ok(Some(self.connection.take_early_data()).filter(|data| !data.is_empty()))
    }

    /// Turns the peer away with the alert `access_denied`, and gives it time to read that.
    pub async fn deny(&mut self) {
        self.connection.deny();
        poll_fn(|cx| self.as_task(Task::Writer, cx, Self::poll_linger)).await;
    }

    fn as_task<T>(
        &mut self,
        task: Task,
        cx: &Context<'_>,
        poll: impl FnOnce(&mut Self, &mut Context<'_>) -> T,
    ) -> T {
        let waker = self.wakers.register(task, cx);
        poll(self, &mut Context::from_waker(&waker))
    }

    fn poll_until(&mut self, cx: &mut Context<'_>, goal: Goal) -> Poll<io::Result<()>> {
        if self.ending == Ending::TimedOut {
            return Poll::Ready(Err(timed_out()));
        }
        loop {
            // If sending fails, the peer's alert or the end of its stream will tell why.
            let _ = self.poll_send(cx);
            match self.connection.has_reached(goal) {
                Ok(true) => return Poll::Ready(Ok(())),
                Ok(false) => {}
                Err(error) => return self.poll_fail(cx, error.into()),
            }
            ready!(self.poll_receive(cx))?;
        }
    }

    /// As [`Self::poll_until`], and then waits for our flight to leave. It stops waiting when the
    /// peer sends data, as that peer may not read until we do.
    fn poll_flight(&mut self, cx: &mut Context<'_>, goal: Goal) -> Poll<io::Result<()>> {
        ready!(self.poll_until(cx, goal))?;
        while self.poll_send(cx).is_pending()
            && self.connection.data().is_empty()
            && !self.connection.peer_has_closed()
            && self.connection.error().is_none()
            && self.deadline.as_mut().is_none_or(|end| !end.has_passed(cx))
        {
            ready!(self.poll_receive(cx))?;
        }
        self.end_deadline_if_confirmed();
        Poll::Ready(Ok(()))
    }

    fn end_deadline_if_confirmed(&mut self) {
        if self.connection.is_confirmed() && self.ending == Ending::NotFailed {
            self.deadline = None;
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.connection.output().is_empty() {
            match ready!(Pin::new(&mut self.io).poll_write(cx, self.connection.output()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                len => self.connection.consume_output(len),
            }
            self.transport_needs_flush = true;
        }
        if self.transport_needs_flush {
            ready!(Pin::new(&mut self.io).poll_flush(cx))?;
            self.transport_needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let received = poll_read_into(&mut self.connection, &mut self.io, cx);
        // Only waiting can time out, not a caller who comes late to a finished handshake.
        if received.is_pending()
            && !self.connection.is_confirmed()
            && self.deadline.as_mut().is_some_and(|end| end.has_passed(cx))
        {
            self.ending = Ending::TimedOut;
            // The other task may be waiting on the timer too.
            cx.waker().wake_by_ref();
            return Poll::Ready(Err(timed_out()));
        }
        received
    }

    fn poll_fail(&mut self, cx: &mut Context<'_>, error: io::Error) -> Poll<io::Result<()>> {
        if self.connection.should_linger() {
            ready!(self.poll_linger(cx));
        }
        Poll::Ready(Err(error))
    }

    fn poll_linger(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if matches!(self.ending, Ending::NotFailed | Ending::TimedOut) {
            self.ending = Ending::SendingAlert;
            self.deadline = Deadline::after(Connection::LINGER);
        }
        if self.ending != Ending::Over
            && self.poll_send_alert_and_drain(cx).is_pending()
            && self
                .deadline
                .as_mut()
                .is_some_and(|end| !end.has_passed(cx))
        {
            return Poll::Pending;
        }
        self.ending = Ending::Over;
        if self.deadline.take().is_some() {
            // The other task may be waiting on the timer that has just gone.
            cx.waker().wake_by_ref();
        }
        Poll::Ready(())
    }

    fn poll_send_alert_and_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.ending == Ending::SendingAlert
            && self.poll_send(cx)?.is_ready()
            && Pin::new(&mut self.io).poll_shutdown(cx)?.is_ready()
        {
            self.ending = Ending::Draining;
        }
        let mut space = [MaybeUninit::uninit(); READ_LEN];
        let mut buffer = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut self.io).poll_read(cx, &mut buffer))?;
        match (buffer.filled(), self.ending) {
            ([], Ending::Draining) => return Poll::Ready(Ok(())),
            ([], _) => {}
            // One read for each poll, so that a flood does not keep us from the deadline.
            _ => cx.waker().wake_by_ref(),
        }
        Poll::Pending
    }

    fn poll_send_or_explain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_send(cx).map_err(|refusal| {
            let receive = |connection: &mut _| drop(poll_read_into(connection, &mut self.io, cx));
            self.connection.explain_refused_write(refusal, receive)
        })
    }

    fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = self.poll_until(cx, Goal::Data);
        self.end_deadline_if_confirmed();
        result
    }

    /// Is ready at once after the handshake, unless the connection has failed. Before that, it
    /// also reads what has come, so that a task which only writes meets alerts and the deadline.
    fn poll_may_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.connection.is_confirmed()
            && self.poll_until(cx, Goal::Confirmed)?.is_pending()
            && self.connection.has_reached(Goal::Writable) != Ok(true)
        {
            return Poll::Pending;
        }
        match self.connection.error() {
            Some(error) => self.poll_fail(cx, error.clone().into()),
            None => Poll::Ready(Ok(())),
        }
    }

    fn poll_flush_data(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = self.poll_send_or_explain(cx);
        if flushed.is_pending() && !self.connection.is_confirmed() {
            let _ = self.poll_until(cx, Goal::Confirmed)?;
            return self.poll_send_or_explain(cx);
        }
        flushed
    }

    fn poll_write_data(&mut self, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_may_write(cx))?;
        // Taking data only when none is queued keeps records full and the queue short.
        ready!(self.poll_send_or_explain(cx))?;
        let len = self.connection.write(data)?;
        // The data is taken, so a failure is for the next call to report.
        let _ = self.poll_send(cx);
        Poll::Ready(Ok(len))
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_may_write(cx))?;
        self.connection.close();
        ready!(self.poll_until(cx, Goal::Confirmed))?;
        ready!(self.poll_send_or_explain(cx))?;
        Poll::Ready(match ready!(Pin::new(&mut self.io).poll_shutdown(cx)) {
            // The peer has read our close_notify and gone.
            Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(()),
            result => result,
        })
    }
}

impl<IO: AsyncRead + AsyncWrite + Unpin> AsyncRead for Stream<IO> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let data = ready!(self.as_mut().poll_fill_buf(cx))?;
        let len = data.len().min(buffer.remaining());
        buffer.put_slice(&data[..len]);
        self.consume(len);
        Poll::Ready(Ok(()))
    }
}

impl<IO: AsyncRead + AsyncWrite + Unpin> AsyncBufRead for Stream<IO> {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        ready!(this.as_task(Task::Reader, cx, Self::poll_data))?;
        Poll::Ready(Ok(this.connection.data()))
    }

    fn consume(mut self: Pin<&mut Self>, len: usize) {
        self.connection.consume_data(len);
    }
}

impl<IO: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Stream<IO> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.as_task(Task::Writer, cx, |this, cx| this.poll_write_data(cx, data))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.as_task(Task::Writer, cx, Self::poll_flush_data)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.as_task(Task::Writer, cx, Self::poll_close)
    }
}

impl<IO: fmt::Debug> fmt::Debug for Stream<IO> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("io", &self.io)
            .field("connection", &self.connection)
            .finish_non_exhaustive()
    }
}
