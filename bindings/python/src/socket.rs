//! A connection on a socket, with `ssl`'s rules for timeouts, signals and non-blocking calls.
//!
//! Each system call but `poll` is made under the connection's lock and never blocks, so one thread
//! can read while another writes or closes.

use std::io;
use std::mem::{self, MaybeUninit};
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use kemtls_core::{Connection, Goal};
use pyo3::exceptions::PyTimeoutError;
use pyo3::prelude::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, Shutdown};

use crate::connection::{State, lock, lock_attached, receive};
use crate::errors;
use crate::log::detached;

const HEADER_LEN: usize = 5;
const RECORD_DATA_LEN: usize = 16 << 10;
/// Room for a full record and the next header.
const READ_LEN: usize = 17 << 10;
/// A longer record is taken to hold data, and no alert.
const SHORT_RECORD_LEN: usize = 1 << 10;
/// The most that one read returns.
const GATHER_LEN: usize = 64 << 10;
/// How many steps may pass before signals and the deadline are looked at.
const STEPS_AT_ONCE: usize = 256;
/// During the handshake, another thread may take the bytes that this one waits for.
const HANDSHAKE_NAP: Duration = Duration::from_millis(100);

static FORKS: AtomicU64 = AtomicU64::new(0);

/// To be called after each fork, in the parent and in the child.
#[pyfunction]
pub(crate) fn note_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}

/// One call's view of a socket.
pub(crate) struct Socket<'a> {
    py: Python<'a>,
    state: &'a Mutex<State>,
    fd: BorrowedFd<'a>,
    timeout: Option<Duration>,
}

enum Step {
    Done,
    /// It moved bytes that way, and there is more to do.
    Moved(PollFlags),
    Blocked(PollFlags),
}

enum Stop {
    Failed(io::Error),
    WouldBlock(PollFlags),
    TimedOut,
    Raised(PyErr),
}

impl<'a> Socket<'a> {
    pub(crate) fn new(
        py: Python<'a>,
        state: &'a Mutex<State>,
        (fd, timeout): (RawFd, Option<f64>),
    ) -> PyResult<Self> {
        if fd < 0 {
            return Err(errors::of_io(py, Errno::BADF.into(), &Default::default()));
        }
        // SAFETY: the caller holds the socket object, which retires the connection before it closes
        // the descriptor. After that only a `poll` can still name it, and that changes nothing.
        #[allow(unsafe_code)]
        let fd = unsafe { BorrowedFd::borrow_raw(fd) };
        let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(Self {
            py,
            state,
            fd,
            timeout,
        })
    }

    /// Runs until `goal`. `room` is how much data the caller is about to take.
    pub(crate) fn wait(&self, goal: Goal, room: usize) -> PyResult<()> {
        let fd = self.fd;
        let result = self.run(self.timeout, |State { connection, wire }| {
            let mut sent = wire.send(connection, fd);
            if !connection.has_reached(goal)? {
                // If sending has failed, the peer's alert or the end of its stream will tell why.
                if !wire.receive(connection, fd)? {
                    return Ok(Step::Blocked(match sent {
                        Ok(false) => PollFlags::IN | PollFlags::OUT,
                        _ => PollFlags::IN,
                    }));
                }
                // `Moved` may be followed by a wait for input, so it must not hide the goal.
                sent = wire.send(connection, fd);
                if !connection.has_reached(goal)? {
                    return Ok(Step::Moved(PollFlags::IN));
                }
            }
            if goal == Goal::Data {
                wire.gather(connection, fd, room);
                return Ok(Step::Done);
            }
            wire.finish(sent, connection, fd)
        });
        let operation = match goal {
            Goal::Data | Goal::EarlyData => "read",
            _ => "handshake",
        };
        result.map_err(|stop| self.raise(stop, operation))
    }

    /// Sends all of `data`, or on a non-blocking socket its start, and returns how much is sent.
    ///
    /// What is encrypted cannot be taken back. So as with `ssl`, a write that was stopped must be
    /// repeated with the same bytes.
    pub(crate) fn write(&self, data: &[u8]) -> PyResult<usize> {
        if data.is_empty() {
            return Ok(0);
        }
        let resumed = lock_attached(self.py, self.state).wire.begin_write(data);
        let Some(mut encrypted) = resumed else {
            let text = "an earlier write was stopped, and must be repeated with the same bytes";
            return Err(errors::of_ssl(self.py, "BAD_WRITE_RETRY", text));
        };
        let (fd, mut sent) = (self.fd, 0);
        let result = self.run(self.timeout, |State { connection, wire }| {
            let emptied = wire.send(connection, fd);
            if let blocked @ Step::Blocked(_) = wire.finish(emptied, connection, fd)? {
                return Ok(blocked);
            }
            sent = encrypted;
            if sent == data.len() {
                return Ok(Step::Done);
            }
            // The pieces start at one record and grow, so that the peer can begin to decrypt early.
            let end = data.len().min(sent + sent.max(RECORD_DATA_LEN));
            encrypted += connection.write(&data[sent..end])?;
            Ok(Step::Moved(PollFlags::OUT))
        });
        let (told, result) = match result {
            Ok(()) => (sent, Ok(sent)),
            Err(Stop::WouldBlock(_)) if sent > 0 => (sent, Ok(sent)),
            Err(stop) => (0, Err(stop)),
        };
        let untold = &data[told..encrypted];
        lock_attached(self.py, self.state).wire.end_write(untold);
        result.map_err(|stop| self.raise(stop, "write"))
    }

    /// Sends `close_notify`, unless that would pass off part of a write as all of it, and tells which.
    ///
    /// After a fork only the process that went on sending may, or it would repeat the other's nonce.
    pub(crate) fn close(&self, unless_forked: bool) -> PyResult<bool> {
        let (fd, mut is_sent) = (self.fd, false);
        let result = self.run(self.timeout, |State { connection, wire }| {
            let was_forked = wire.forks_at_last_send != FORKS.load(Ordering::Relaxed);
            if wire.writers > 0 || !wire.untold.is_empty() || (unless_forked && was_forked) {
                return Ok(Step::Done);
            }
            if connection.can_write() {
                connection.close();
                wire.has_closed = true;
            }
            if !wire.has_closed {
                return Ok(Step::Done);
            }
            is_sent = true;
            let sent = wire.send(connection, fd);
            wire.finish(sent, connection, fd)
        });
        result.map_err(|stop| self.raise(stop, "write"))?;
        Ok(is_sent)
    }

    fn run(
        &self,
        timeout: Option<Duration>,
        mut step: impl FnMut(&mut State) -> io::Result<Step> + Send,
    ) -> Result<(), Stop> {
        let (state, fd, started) = (self.state, self.fd, Instant::now());
        let mut wait: Option<(PollFlags, Option<Duration>)> = None;
        loop {
            let steps = || {
                if let Some((flags, limit)) = wait {
                    sleep(fd, flags, limit)?;
                }
                for steps_left in (0..STEPS_AT_ONCE).rev() {
                    let state = &mut *lock(state);
                    if state.wire.is_retired {
                        return Err(Errno::BADF.into());
                    }
                    match step(state)? {
                        Step::Done => break,
                        Step::Moved(_) if steps_left > 0 => {}
                        Step::Moved(flags) | Step::Blocked(flags) => {
                            return Ok(Some((flags, state.connection.is_confirmed())));
                        }
                    }
                }
                Ok(None)
            };
            let blocked = detached(self.py, steps).map_err(Stop::Raised)?;
            let Some((flags, is_confirmed)) = blocked.map_err(Stop::Failed)? else {
                return Ok(());
            };
            self.py.check_signals().map_err(Stop::Raised)?;
            let left = timeout.map(|timeout| timeout.saturating_sub(started.elapsed()));
            match (timeout, left) {
                // Once the handshake is over, what waits to be sent is the writer's business.
                (Some(Duration::ZERO), _) if is_confirmed && flags.contains(PollFlags::IN) => {
                    return Err(Stop::WouldBlock(PollFlags::IN));
                }
                (Some(Duration::ZERO), _) => return Err(Stop::WouldBlock(flags)),
                (_, Some(Duration::ZERO)) => return Err(Stop::TimedOut),
                _ => {}
            }
            let nap = (!is_confirmed).then_some(HANDSHAKE_NAP);
            wait = Some((flags, left.into_iter().chain(nap).min()));
        }
    }

    fn raise(&self, stop: Stop, operation: &str) -> PyErr {
        match stop {
            Stop::WouldBlock(flags) if flags.contains(PollFlags::OUT) => errors::want_write(),
            Stop::WouldBlock(_) => errors::want_read(),
            Stop::TimedOut => {
                PyTimeoutError::new_err(format!("the {operation} operation timed out"))
            }
            Stop::Raised(error) => error,
            Stop::Failed(error) => {
                if let Err(Stop::Raised(interruption)) = self.linger() {
                    return interruption;
                }
                let summary = (lock_attached(self.py, self.state).connection.summary()).clone();
                errors::of_io(self.py, error, &summary)
            }
        }
    }

    /// See [`Connection::should_linger`].
    fn linger(&self) -> Result<(), Stop> {
        {
            let State { connection, wire } = &mut *lock_attached(self.py, self.state);
            let is_due = connection.should_linger() && !wire.is_retired;
            if !is_due || mem::replace(&mut wire.has_lingered, true) {
                return Ok(());
            }
            let _ = rustix::net::shutdown(self.fd, Shutdown::Write);
        }
        let (fd, limit) = (self.fd, self.timeout.unwrap_or(Duration::MAX));
        self.run(Some(limit.min(Connection::LINGER)), |_| {
            Ok(
                match rustix::net::recv(fd, &mut [0; READ_LEN], RecvFlags::DONTWAIT) {
                    Ok((1.., _)) => Step::Moved(PollFlags::IN),
                    Err(Errno::AGAIN) => Step::Blocked(PollFlags::IN),
                    _ => Step::Done,
                },
            )
        })
    }
}

fn sleep(fd: BorrowedFd<'_>, flags: PollFlags, limit: Option<Duration>) -> io::Result<()> {
    // Some systems take no more than 24 days.
    let limit = limit.map(|limit| limit.min(Duration::from_secs(86_400)));
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    match poll(&mut [PollFd::from_borrowed_fd(fd, flags)], limit.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// What a connection knows of its socket between calls.
#[derive(Default)]
pub(crate) struct Wire {
    pub(crate) is_retired: bool,
    has_closed: bool,
    has_lingered: bool,
    forks_at_last_send: u64,
    writers: usize,
    /// The data that is encrypted, and has not been reported as written.
    untold: Vec<u8>,
    /// What is missing of the record under way, and what has come of the next one's header.
    body_left: usize,
    header: Vec<u8>,
}

impl Wire {
    pub(crate) fn new() -> Self {
        Self {
            forks_at_last_send: FORKS.load(Ordering::Relaxed),
            ..Self::default()
        }
    }

    /// Whether all of the output has gone.
    fn send(&mut self, connection: &mut Connection, fd: BorrowedFd<'_>) -> io::Result<bool> {
        while !connection.output().is_empty() {
            self.forks_at_last_send = FORKS.load(Ordering::Relaxed);
            match rustix::net::send(fd, connection.output(), SendFlags::DONTWAIT) {
                Ok(len) => connection.consume_output(len),
                Err(Errno::AGAIN) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(true)
    }

    /// The step for a caller that has only the output left to send.
    fn finish(
        &mut self,
        sent: io::Result<bool>,
        connection: &mut Connection,
        fd: BorrowedFd<'_>,
    ) -> io::Result<Step> {
        match sent {
            Ok(true) => Ok(Step::Done),
            Ok(false) => Ok(Step::Blocked(PollFlags::OUT)),
            Err(refusal) => Err(connection.explain_refused_write(refusal, |connection| {
                while connection.has_reached(Goal::Data) == Ok(false)
                    && matches!(self.receive(connection, fd), Ok(true))
                {}
            })),
        }
    }

    /// Reads up to the end of the next header, and tells whether anything came.
    ///
    /// A whole record that was read ahead would be hidden from a program that waits with `select`.
    fn receive(&mut self, connection: &mut Connection, fd: BorrowedFd<'_>) -> io::Result<bool> {
        let mut buffer = [MaybeUninit::uninit(); READ_LEN];
        let wanted = READ_LEN.min(self.body_left + HEADER_LEN - self.header.len());
        let bytes = match rustix::net::recv(fd, &mut buffer[..wanted], RecvFlags::DONTWAIT) {
            Ok(((bytes, _), _)) => bytes,
            Err(Errno::AGAIN) => return Ok(false),
            Err(error) => return Err(error.into()),
        };
        let (body, header) = bytes.split_at(self.body_left.min(bytes.len()));
        self.body_left -= body.len();
        self.header.extend_from_slice(header);
        if let [_, _, _, high, low] = self.header[..] {
            self.body_left = u16::from_be_bytes([high, low]).into();
            self.header.clear();
        }
        receive(connection, bytes);
        Ok(true)
    }

    /// Reads on through long records that have arrived and fit in `room`.
    fn gather(&mut self, connection: &mut Connection, fd: BorrowedFd<'_>, room: usize) {
        // A record is at least this much longer than its data.
        const PROTECTION_LEN: usize = 17;
        for _ in 0..GATHER_LEN / SHORT_RECORD_LEN {
            let total = connection.data().len() + self.body_left.saturating_sub(PROTECTION_LEN);
            let fits = self.body_left > SHORT_RECORD_LEN && total <= room.min(GATHER_LEN);
            if !fits || !matches!(self.receive(connection, fd), Ok(true)) {
                return;
            }
        }
    }

    /// How much of `data` a stopped write has encrypted, or `None` if that had other bytes.
    fn begin_write(&mut self, data: &[u8]) -> Option<usize> {
        let encrypted = data.len().min(self.untold.len());
        self.untold = self.untold.strip_prefix(&data[..encrypted])?.to_vec();
        self.writers += 1;
        Some(encrypted)
    }

    fn end_write(&mut self, untold: &[u8]) {
        self.untold = [untold, &self.untold].concat();
        self.writers -= 1;
    }
}
