//! A handshake, a request and its response, over a blocking socket.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kemtls_core::{Event, MessageKind, Side};

use super::endpoint::{Endpoint, REQUEST, RESPONSE, Stack};
use super::in_memory::RECORD;

/// How long an end waits for its peer's next byte, unless it has a deadline.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// What the applications do. Both ends are given the same.
#[derive(Clone, Copy)]
pub(crate) struct Exchange {
    pub(crate) response_bytes: usize,
    /// Whether the server answers without a request.
    pub(crate) server_first: bool,
    /// Whether the request is in the client's first flight.
    pub(crate) early_data: bool,
    pub(crate) deadline: Option<Instant>,
}

/// When an end got how far. It is filled in as far as the end gets.
#[derive(Default)]
pub(crate) struct Milestones {
    /// It could send its request or response.
    pub(crate) ready: Option<Instant>,
    /// It had verified the peer's `Finished`.
    pub(crate) confirmed: Option<Instant>,
    pub(crate) response_received: Option<Instant>,
}

thread_local! {
    static FINISHED_AT: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// With this watcher, an end is confirmed before it makes its answer, which may hold a signature.
pub(crate) fn note_finished(side: Side, event: &Event<'_>) {
    if matches!(*event, Event::Message { sender, kind: MessageKind::Finished, .. } if sender != side)
    {
        FINISHED_AT.set(Some(Instant::now()));
    }
}

/// When this thread's end got its peer's `Finished`, if it was watched.
pub(super) fn finished_at() -> Option<Instant> {
    FINISHED_AT.take()
}

/// Whether an end only ran out of time.
pub(crate) fn is_timeout(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(io::Error::kind);
    matches!(kind, Some(ErrorKind::TimedOut | ErrorKind::WouldBlock))
}

impl Exchange {
    pub(crate) const PLAIN: Self = Self {
        response_bytes: RESPONSE.len(),
        server_first: false,
        early_data: false,
        deadline: None,
    };

    /// Asks as early as the handshake allows, and waits for the response.
    pub(crate) fn request(
        &self,
        stack: &dyn Stack,
        socket: &TcpStream,
        reached: &mut Milestones,
    ) -> Result<()> {
        let mut client = Driver::new(stack, Side::Client, socket, self.deadline, reached)?;
        while !self.early_data && !client.end.can_write() {
            client.take_turn()?;
        }
        if !self.early_data && !self.server_first {
            client.end.write(REQUEST)?;
        }
        // It leaves in the next write, with whatever is left of the handshake.
        client.reached.ready = Some(Instant::now());
        client.expect(RESPONSE, self.response_bytes)?;
        client.reached.response_received = Some(Instant::now());
        client.flush()?;
        client.end.check_outcome()
    }

    /// Answers as early as the handshake allows, and waits for the handshake's end.
    pub(crate) fn respond(
        &self,
        stack: &dyn Stack,
        socket: &TcpStream,
        reached: &mut Milestones,
    ) -> Result<()> {
        let mut server = Driver::new(stack, Side::Server, socket, self.deadline, reached)?;
        let mut early = Vec::new();
        while !server.end.can_write() || (self.early_data && !self.server_first && early != REQUEST)
        {
            server.take_turn()?;
            early.extend(server.end.take_early_data());
        }
        if !self.early_data && !self.server_first {
            server.expect(REQUEST, REQUEST.len())?;
        }
        server.send(RESPONSE, self.response_bytes)?;
        while !server.end.is_confirmed() {
            server.take_turn()?;
        }
        server.flush()?;
        server.end.check_outcome()
    }
}

struct Driver<'a> {
    end: Box<dyn Endpoint>,
    socket: &'a TcpStream,
    deadline: Option<Instant>,
    outgoing: Vec<u8>,
    reached: &'a mut Milestones,
}

impl<'a> Driver<'a> {
    fn new(
        stack: &dyn Stack,
        side: Side,
        socket: &'a TcpStream,
        deadline: Option<Instant>,
        reached: &'a mut Milestones,
    ) -> Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self {
            end: stack.start(side)?,
            socket,
            deadline,
            outgoing: Vec::new(),
            reached,
        })
    }

    fn keep_to_deadline(&self) -> io::Result<()> {
        let Some(deadline) = self.deadline else {
            return Ok(());
        };
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(ErrorKind::TimedOut.into());
        }
        self.socket.set_read_timeout(Some(left))?;
        self.socket.set_write_timeout(Some(left))
    }

    /// Sends all that waits in one write.
    fn flush(&mut self) -> Result<()> {
        self.end.send_into(&mut self.outgoing)?;
        if !self.outgoing.is_empty() {
            self.keep_to_deadline()?;
            self.socket.write_all(&self.outgoing)?;
            self.outgoing.clear();
        }
        Ok(())
    }

    fn take_turn(&mut self) -> Result<()> {
        self.flush()?;
        self.keep_to_deadline()?;
        let mut incoming = [0; RECORD];
        let len = self.socket.read(&mut incoming)?;
        ensure!(len > 0, "the peer closed the connection");
        if let Err(error) = self.end.receive(&incoming[..len]) {
            // The alert is a courtesy; the failure to report is the first.
            let _ = self.flush();
            return Err(error);
        }
        if self.reached.confirmed.is_none() && self.end.is_confirmed() {
            self.reached.confirmed = Some(finished_at().unwrap_or_else(Instant::now));
        }
        Ok(())
    }

    /// Sends `len` bytes that repeat `pattern`.
    fn send(&mut self, pattern: &[u8], len: usize) -> Result<()> {
        let source = repeated(pattern, len);
        for sent in (0..len).step_by(RECORD) {
            self.end.send_into(&mut self.outgoing)?;
            if sent > 0 && self.outgoing.len() >= 4 * RECORD {
                self.flush()?;
            }
            let record = &source[sent % pattern.len()..][..RECORD.min(len - sent)];
            self.end.write(record)?;
        }
        self.flush()
    }

    /// Receives `len` bytes that repeat `pattern`.
    fn expect(&mut self, pattern: &[u8], len: usize) -> Result<()> {
        let source = repeated(pattern, len);
        let (mut data, mut filled) = (vec![0; len.min(RECORD)], 0);
        while filled < len {
            let read = self.end.read(&mut data)?;
            let expected = &source[filled % pattern.len()..];
            ensure!(
                expected.starts_with(&data[..read]),
                "the data arrived changed"
            );
            filled += read;
            if read == 0 {
                self.take_turn()?;
            }
        }
        Ok(())
    }
}

/// Enough repeats that any record of `len` bytes of them is a slice of it.
pub(super) fn repeated(pattern: &[u8], len: usize) -> Vec<u8> {
    pattern.repeat(len.min(RECORD).div_ceil(pattern.len()) + 1)
}
