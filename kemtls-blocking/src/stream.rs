//! Moves bytes between a [`Connection`] and its transport.

use std::io::{self, BufRead, Read, Write};
use std::time::SystemTime;

use kemtls_core::{Connection, Goal};

/// Room for a full record.
const READ_LEN: usize = 17 << 10;

/// A protected stream over the transport `IO`.
///
/// - A read returns 0 only after the peer's `close_notify`. Any other end is `UnexpectedEof`.
/// - A protocol failure is an [`io::Error`] that wraps the error of [`Connection::error`].
/// - Written data goes out at once. If the transport refuses it, the next call tries again, and
///   the next write or flush reports the error.
/// - A call that fails with the transport's `WouldBlock` or `TimedOut` can be repeated.
///
/// Dropping it sends nothing, and the peer sees a cut. Call [`close`](Self::close) first.
#[derive(Debug)]
pub struct Stream<IO> {
    io: IO,
    connection: Connection,
    transport_needs_flush: bool,
}

impl<IO> Stream<IO> {
    /// A stream whose handshake runs as it is used. Only the transport's own timeouts limit it.
    pub fn new(connection: Connection, io: IO) -> Self {
        Self {
            io,
            connection,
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

impl<IO: Read + Write> Stream<IO> {
    /// Runs the handshake until the peer's `Finished` is verified.
    pub fn confirm(&mut self) -> io::Result<()> {
        self.run_until(Goal::Confirmed)
    }

    /// Waits for the next piece of 0-RTT data, and returns `None` after the last.
    ///
    /// Its sender is unknown, and it may be a replay. A server that accepts 0-RTT data must read
    /// it all this way: ordinary reads fail while some is left, so that none is lost unnoticed.
    pub fn read_early_data(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.run_until(Goal::EarlyData)?;
        Ok(Some(self.connection.take_early_data()).filter(|data| !data.is_empty()))
    }

    /// Sends `close_notify`, and succeeds only once the peer is confirmed. The peer can still send.
    ///
    /// Closing a TCP socket that has unread input resets it, and the peer may then lose data. So
    /// read to the end before dropping the stream.
    pub fn close(&mut self) -> io::Result<()> {
        self.wait_until_writable()?;
        self.connection.close();
        self.confirm()?;
        self.send_or_explain()
    }

    /// Turns the peer away with the alert `access_denied`. Over TCP, then [`linger`](Self::linger).
    pub fn deny(&mut self) -> io::Result<()> {
        self.connection.deny();
        self.send()
    }

    fn wait_until_writable(&mut self) -> io::Result<()> {
        if !self.connection.can_write() {
            self.run_until(Goal::Writable)?;
        }
        self.connection
            .error()
            .map_or(Ok(()), |error| Err(error.clone().into()))
    }

    fn run_until(&mut self, goal: Goal) -> io::Result<()> {
        loop {
            // If sending fails, the peer's alert or the end of its stream will tell why.
            let _ = self.send();
            if self.connection.has_reached(goal)? {
                return Ok(());
            }
            read_into(&mut self.connection, &mut self.io)?;
        }
    }

    fn send_or_explain(&mut self) -> io::Result<()> {
        self.send().map_err(|refusal| {
            let receive = |connection: &mut _| drop(read_into(connection, &mut self.io));
            self.connection.explain_refused_write(refusal, receive)
        })
    }

    fn send(&mut self) -> io::Result<()> {
        while !self.connection.output().is_empty() {
            match self.io.write(self.connection.output()) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(len) => self.connection.consume_output(len),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
            self.transport_needs_flush = true;
        }
        if self.transport_needs_flush {
            self.io.flush()?;
            self.transport_needs_flush = false;
        }
        Ok(())
    }
}

/// Reads from the transport once. A failure of the protocol stays in the connection.
fn read_into(connection: &mut Connection, io: &mut impl Read) -> io::Result<()> {
    let mut buffer = [0; READ_LEN];
    let _ = match io.read(&mut buffer) {
        Ok(0) => connection.receive_end(),
        Ok(len) => connection.receive(&buffer[..len], SystemTime::now()),
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
        Err(error) => return Err(error),
    };
    Ok(())
}

impl<IO: Read + Write> Read for Stream<IO> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !buffer.is_empty() {
            self.fill_buf()?;
        }
        Ok(self.connection.read(buffer))
    }
}

impl<IO: Read + Write> BufRead for Stream<IO> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.run_until(Goal::Data)?;
        Ok(self.connection.data())
    }

    fn consume(&mut self, len: usize) {
        self.connection.consume_data(len);
    }
}

impl<IO: Read + Write> Write for Stream<IO> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.wait_until_writable()?;
        self.send_or_explain()?;
        let len = self.connection.write(data)?;
        // The data is taken, and an error here would have the caller write it twice.
        let _ = self.send();
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send_or_explain()
    }
}
