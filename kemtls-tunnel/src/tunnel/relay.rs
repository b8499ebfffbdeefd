//! Moves data both ways between a protected stream and a plaintext socket.
//!
//! It reads from one side only when the other has taken all that was read before. So it owns no
//! buffer, an idle connection costs little, and a slow reader slows its writer.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use kemtls_core::Connection;
use kemtls_tokio::Stream;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use super::link::Dismissal;
use super::metrics::Metrics;
use super::settings::Sockets;
use super::socket::Socket;

const CHUNK_LEN: usize = 64 << 10;
/// A reader is slow, and not silent, while it takes this much within each timeout or minute.
const LEAST_READ_IN_PERIOD: u32 = 512 << 10;
const LONGEST_PERIOD: Duration = Duration::from_secs(60);
/// What the buffers between us and a reader are taken to hold.
const MOST_BUFFERED: usize = 8 << 20;
/// Stands for no limit, and is too short to overflow an `Instant`.
const FOR_EVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

pub(super) struct Relay<'a> {
    protected: &'a mut Stream<Socket>,
    plain: &'a mut Socket,
    timeouts: &'a Timeouts,
    metrics: &'a Metrics,
    /// From the plaintext side to the protected one.
    outward: Flow,
    inward: Flow,
    /// What the protected stream did not take of the last chunk.
    leftover: Vec<u8>,
    /// A failed write. What its side sent before it went is still passed on.
    write_error: Option<io::Error>,
    /// When a slow reader would have read all that we wrote in each direction.
    outward_read_by: Instant,
    inward_read_by: Instant,
    last_progress: Instant,
    pub(super) began: Instant,
    pub(super) sent_bytes: u64,
    pub(super) received_bytes: u64,
}

/// How long data may stand still, and how long the whole may last.
pub(super) struct Timeouts {
    idle: Duration,
    /// Once a side has closed, or was cut.
    close: Duration,
    age: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Reading,
    Writing,
    Closing,
    Over,
}

/// A failed read ends both directions at once. A failed write ends its own.
enum Cut {
    Read(io::Error),
    Write(io::Error),
}

impl Timeouts {
    pub(super) fn of(settings: &Sockets) -> Self {
        let limit = |timeout: Duration| match timeout {
            Duration::ZERO => FOR_EVER,
            timeout => timeout.min(FOR_EVER),
        };
        Self {
            idle: limit(settings.idle_timeout),
            close: limit(settings.close_timeout),
            age: limit(settings.max_connection_age),
        }
    }
}

impl<'a> Relay<'a> {
    pub(super) fn new(
        protected: &'a mut Stream<Socket>,
        plain: &'a mut Socket,
        timeouts: &'a Timeouts,
        metrics: &'a Metrics,
    ) -> Self {
        let now = Instant::now();
        Self {
            protected,
            plain,
            timeouts,
            metrics,
            outward: Flow::Reading,
            inward: Flow::Reading,
            leftover: Vec::new(),
            write_error: None,
            outward_read_by: now,
            inward_read_by: now,
            last_progress: now,
            began: now,
            sent_bytes: 0,
            received_bytes: 0,
        }
    }

    pub(super) fn connection(&self) -> &Connection {
        self.protected.connection()
    }

    /// Runs until both sides have closed. After an error, dropping the sockets aborts them. It is
    /// cancel safe.
    pub(super) async fn run(&mut self) -> io::Result<()> {
        let mut timer = pin!(sleep(self.timeouts.idle));
        let result = poll_fn(|cx| {
            if self.advance(cx)? {
                self.last_progress = Instant::now();
            }
            match (self.outward, self.inward) {
                (Flow::Over, Flow::Over) => Poll::Ready(Ok(())),
                _ => self.poll_deadline(cx, timer.as_mut()).map(Err),
            }
        })
        .await;
        self.write_error.take().map_or(result, Err)
    }

    /// Steps the two directions in turn, so that neither starves. Tells whether any moved.
    fn advance(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        let mut progress = false;
        loop {
            let outward = self.step_outward(cx);
            let outward = settle(outward, &mut self.outward, &mut self.write_error)?;
            let inward = self.step_inward(cx);
            let inward = settle(inward, &mut self.inward, &mut self.write_error)?;
            if !outward && !inward {
                return Ok(progress);
            }
            progress = true;
        }
    }

    fn step_outward(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cut>> {
        let protected = Pin::new(&mut *self.protected);
        match self.outward {
            Flow::Reading => return self.read_plain(cx),
            Flow::Writing if !self.leftover.is_empty() => {
                let len = ready!(protected.poll_write(cx, &self.leftover)).map_err(Cut::Write)?;
                self.leftover = self.leftover.split_off(len);
            }
            Flow::Writing => {
                ready!(protected.poll_flush(cx)).map_err(Cut::Write)?;
                self.outward = Flow::Reading;
            }
            Flow::Closing => {
                ready!(protected.poll_shutdown(cx)).map_err(Cut::Write)?;
                self.outward = Flow::Over;
            }
            Flow::Over => return Poll::Pending,
        }
        Poll::Ready(Ok(()))
    }

    fn read_plain(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cut>> {
        let mut space = [MaybeUninit::uninit(); CHUNK_LEN];
        let mut buffer = ReadBuf::uninit(&mut space);
        let read = ready!(Pin::new(&mut *self.plain).poll_read(cx, &mut buffer));
        read.map_err(|error| Cut::Read(on_plain_side(error)))?;
        let chunk = buffer.filled();
        if chunk.is_empty() {
            self.outward = Flow::Closing;
            return Poll::Ready(Ok(()));
        }
        self.sent_bytes += chunk.len() as u64;
        self.metrics.sent_bytes.inc_by(chunk.len() as u64);
        self.outward_read_by = self.read_by(self.outward_read_by, chunk.len());
        let taken = match Pin::new(&mut *self.protected).poll_write(cx, chunk) {
            Poll::Ready(result) => result.map_err(Cut::Write)?,
            Poll::Pending => 0,
        };
        self.leftover = chunk[taken..].to_vec();
        self.outward = Flow::Writing;
        Poll::Ready(Ok(()))
    }

    fn step_inward(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cut>> {
        let plain = Pin::new(&mut *self.plain);
        let written = match self.inward {
            Flow::Reading | Flow::Writing => {
                let data = ready!(Pin::new(&mut *self.protected).poll_fill_buf(cx));
                let data = data.map_err(Cut::Read)?;
                if data.is_empty() {
                    self.inward = Flow::Closing;
                    return Poll::Ready(Ok(()));
                }
                self.inward = Flow::Writing;
                ready!(plain.poll_write(cx, data)).map(|len| {
                    Pin::new(&mut *self.protected).consume(len);
                    self.received_bytes += len as u64;
                    self.metrics.received_bytes.inc_by(len as u64);
                    self.inward_read_by = self.read_by(self.inward_read_by, len);
                    self.inward = Flow::Reading;
                })
            }
            Flow::Closing => {
                let closed = ready!(plain.poll_shutdown(cx));
                self.inward = Flow::Over;
                match closed {
                    // It has gone already, and reading from it tells how.
                    Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(()),
                    result => result,
                }
            }
            Flow::Over => return Poll::Pending,
        };
        Poll::Ready(written.map_err(|error| Cut::Write(on_plain_side(error))))
    }

    /// Data that has left us can lie in buffers further on, where we cannot see it being read. So
    /// it counts as moving for as long as the slowest reader that we put up with would need.
    fn read_by(&self, earlier_data: Instant, len: usize) -> Instant {
        let Timeouts { idle, close, .. } = *self.timeouts;
        let period = idle.min(close).min(LONGEST_PERIOD);
        let time_for = |len: usize| period * len as u32 / LEAST_READ_IN_PERIOD;
        let now = Instant::now();
        (earlier_data.max(now) + time_for(len)).min(now + time_for(MOST_BUFFERED))
    }

    /// Whether we have stopped reading a side, because the other takes no more.
    fn is_held_up(&self) -> bool {
        let mut flows = [self.outward, self.inward].into_iter();
        flows.any(|flow| matches!(flow, Flow::Writing | Flow::Closing))
    }

    /// How long we wait for progress, and the flag that says so.
    fn patience(&self) -> (Duration, &'static str) {
        let idle = (self.timeouts.idle, "--idle-timeout");
        let close = (self.timeouts.close, "--close-timeout");
        // A sender that back-pressure holds up is not silent.
        match (self.outward, self.inward) {
            (Flow::Over, Flow::Reading) | (Flow::Reading, Flow::Over) => idle.min(close),
            _ if self.write_error.is_some() => idle.min(close),
            _ => idle,
        }
    }

    fn poll_deadline(&self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<io::Error> {
        let too_old = || io::Error::other(Dismissal::TooOld(self.timeouts.age));
        let (now, end_of_life) = (Instant::now(), self.began + self.timeouts.age);
        // A task that uses up each of its turns never sees the timer.
        if now >= end_of_life {
            return Poll::Ready(too_old());
        }
        let still_since = self
            .last_progress
            .max(self.outward_read_by.max(self.inward_read_by));
        let (patience, flag) = self.patience();
        let deadline = end_of_life.min(still_since + patience);
        // The cut of a side that we do not read wakes nobody, so we look for it from time to time.
        let next_look = |after: Instant| match self.is_held_up() {
            true => deadline.min(after + self.timeouts.close),
            false => deadline,
        };
        // Progress leaves the timer alone, so it can be early.
        let first_look = next_look(now);
        if first_look < timer.deadline() {
            timer.as_mut().reset(first_look);
        }
        loop {
            ready!(timer.as_mut().poll(cx));
            let now = Instant::now();
            if now >= end_of_life {
                return Poll::Ready(too_old());
            }
            if now >= deadline {
                let text = format!("no data moved for {patience:?} ({flag})");
                return Poll::Ready(io::Error::new(io::ErrorKind::TimedOut, text));
            }
            if now < still_since + self.timeouts.close {
                timer.as_mut().reset(next_look(still_since));
            } else if self.protected.get_ref().is_cut() || self.plain.is_cut() {
                let text = "one side was cut, and the other does not read what came before that";
                return Poll::Ready(io::Error::new(io::ErrorKind::ConnectionReset, text));
            } else {
                timer.as_mut().reset(next_look(now));
            }
        }
    }
}

/// Tells whether the step moved its direction on.
fn settle(
    step: Poll<Result<(), Cut>>,
    flow: &mut Flow,
    write_error: &mut Option<io::Error>,
) -> io::Result<bool> {
    match step {
        Poll::Pending => return Ok(false),
        Poll::Ready(Ok(())) => {}
        Poll::Ready(Err(Cut::Read(error))) => return Err(error),
        Poll::Ready(Err(Cut::Write(error))) => {
            *flow = Flow::Over;
            write_error.get_or_insert(error);
        }
    }
    Ok(true)
}

fn on_plain_side(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("plaintext side: {error}"))
}
