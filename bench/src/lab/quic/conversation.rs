//! What the applications do: the same as [over TCP](crate::lab::over_tcp), on streams.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kemtls_core::Side;
use quinn_proto::{Connection, Dir, ReadError, StreamId, WriteError};

use super::end::End;
use crate::lab::endpoint::{REQUEST, RESPONSE};
use crate::lab::in_memory::RECORD;
use crate::lab::over_tcp::{Exchange, Milestones, repeated};

/// One side of it. The request and the response each have a stream of their own.
pub(super) struct Conversation {
    exchange: Exchange,
    request: Message,
    response: Message,
    pub(super) reached: Milestones,
}

impl Conversation {
    pub(super) fn new(exchange: Exchange) -> Self {
        let has_request = exchange.early_data || !exchange.server_first;
        Self {
            exchange,
            request: Message::new(REQUEST, if has_request { REQUEST.len() } else { 0 }),
            response: Message::new(RESPONSE, exchange.response_bytes),
            reached: Milestones::default(),
        }
    }

    /// Does all that the handshake allows by `now`, and tells whether this side has done its part.
    pub(super) fn advance(&mut self, end: &mut End<'_>, now: Instant) -> Result<bool> {
        let (side, can_write, is_confirmed) = (end.side, end.can_write(), end.is_confirmed());
        let (exchange, reached) = (self.exchange, &mut self.reached);
        let Some(connection) = end.connection() else {
            return Ok(false);
        };
        let note = |first: &mut Option<Instant>| *first = first.or(Some(now));
        if is_confirmed {
            note(&mut reached.confirmed);
        }
        match side {
            Side::Client => {
                if can_write || exchange.early_data {
                    note(&mut reached.ready);
                    self.request.send(connection)?;
                }
                // Data can overtake a lost Finished, and must then wait for it.
                if is_confirmed && self.response.receive(connection)? {
                    note(&mut reached.response_received);
                }
            }
            Side::Server => {
                let may_read = is_confirmed || exchange.early_data;
                let is_asked = may_read && self.request.receive(connection)?;
                if can_write && (is_asked || exchange.server_first) {
                    self.response.send(connection)?;
                }
            }
        }
        Ok(is_confirmed && self.response.is_done())
    }
}

/// Bytes that repeat a pattern, on one stream in one direction.
pub(super) struct Message {
    source: Vec<u8>,
    period: usize,
    len: usize,
    done: usize,
    stream: Option<StreamId>,
}

impl Message {
    pub(super) fn new(pattern: &[u8], len: usize) -> Self {
        Self {
            source: repeated(pattern, len),
            period: pattern.len(),
            len,
            done: 0,
            stream: None,
        }
    }

    /// Makes it a record longer. It must have had one from the start.
    pub(super) fn extend(&mut self) {
        self.len += RECORD;
    }

    fn is_done(&self) -> bool {
        self.done == self.len
    }

    fn next_bytes(&self) -> &[u8] {
        &self.source[self.done % self.period..][..RECORD.min(self.len - self.done)]
    }

    pub(super) fn send(&mut self, connection: &mut Connection) -> Result<()> {
        while !self.is_done() {
            self.stream = self.stream.or_else(|| connection.streams().open(Dir::Uni));
            let stream = self.stream.context("no stream can be opened")?;
            match connection.send_stream(stream).write(self.next_bytes()) {
                Err(WriteError::Blocked) => break,
                written => self.done += written?,
            }
        }
        Ok(())
    }

    /// Tells whether all of it has come.
    pub(super) fn receive(&mut self, connection: &mut Connection) -> Result<bool> {
        self.stream = (self.stream).or_else(|| connection.streams().accept(Dir::Uni));
        let Some(stream) = self.stream else {
            return Ok(self.is_done());
        };
        let mut stream = connection.recv_stream(stream);
        let mut chunks = stream.read(true)?;
        loop {
            let chunk = match chunks.next(RECORD) {
                Err(ReadError::Blocked) => break,
                chunk => chunk?.context("the stream ended")?.bytes,
            };
            let is_intact = self.next_bytes().starts_with(&chunk);
            ensure!(is_intact, "the data arrived changed");
            self.done += chunk.len();
        }
        // Its caller transmits in any case.
        let _ = chunks.finalize();
        Ok(self.is_done())
    }
}
