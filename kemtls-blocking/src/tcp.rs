//! Handshakes over TCP, within a deadline.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant, SystemTime};

use kem_certs::pki_types::ServerName;
use kemtls_core::{ClientConfig, Connection, ConnectionOptions, ServerConfig};

use crate::Stream;

/// Runs a client's handshake until the server is confirmed, or `timeout` is over.
///
/// It sets `TCP_NODELAY`. The socket must be a blocking one, and keeps its own timeouts for later.
/// To write a round trip sooner, or to send 0-RTT data, use [`Stream::new`].
pub fn connect(
    config: &ClientConfig,
    server_name: ServerName<'static>,
    socket: TcpStream,
    timeout: Duration,
) -> io::Result<Stream<TcpStream>> {
    let options = ConnectionOptions::new();
    let connection = Connection::client(config, server_name, options, SystemTime::now());
    handshake(connection?, socket, timeout)
}

/// Runs a server's handshake until the client is confirmed, or `timeout` is over.
///
/// It treats the socket as [`connect`] does. Call it on the connection's own thread, so that a slow
/// client holds up no other.
pub fn accept(
    config: &ServerConfig,
    socket: TcpStream,
    timeout: Duration,
) -> io::Result<Stream<TcpStream>> {
    let connection = Connection::server(config, ConnectionOptions::new());
    handshake(connection, socket, timeout)
}

fn handshake(
    connection: Connection,
    socket: TcpStream,
    timeout: Duration,
) -> io::Result<Stream<TcpStream>> {
    socket.set_nodelay(true)?;
    let (read_timeout, write_timeout) = (socket.read_timeout()?, socket.write_timeout()?);
    let mut stream = Stream::new(connection, Deadline::after(timeout, &socket));
    if let Err(error) = stream.confirm() {
        linger(stream.connection(), &socket);
        return Err(error);
    }
    let (_, connection) = stream.into_inner();
    socket.set_read_timeout(read_timeout)?;
    socket.set_write_timeout(write_timeout)?;
    Ok(Stream::new(connection, socket))
}

impl Stream<TcpStream> {
    /// After a failure or [`deny`](Self::deny), gives the peer up to a second to read our alert.
    /// Dropping the stream at once could reset the connection first. Otherwise it does nothing.
    ///
    /// [`connect`] and [`accept`] do this when their handshake fails.
    pub fn linger(&mut self) {
        linger(self.connection(), self.get_ref());
    }
}

fn linger(connection: &Connection, socket: &TcpStream) {
    if connection.should_linger() {
        let _ = socket.shutdown(Shutdown::Write);
        let _ = io::copy(
            &mut Deadline::after(Connection::LINGER, socket),
            &mut io::sink(),
        );
    }
}

/// A socket's timeout starts anew with each call, so a peer could drip bytes for ever.
struct Deadline<'a> {
    socket: &'a TcpStream,
    started: Instant,
    timeout: Duration,
}

impl<'a> Deadline<'a> {
    fn after(timeout: Duration, socket: &'a TcpStream) -> Self {
        Self {
            socket,
            started: Instant::now(),
            timeout,
        }
    }

    fn within(
        &self,
        set_timeout: fn(&TcpStream, Option<Duration>) -> io::Result<()>,
        call: impl FnOnce(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let timed_out = || io::Error::new(io::ErrorKind::TimedOut, "the handshake timed out");
        match self.timeout.saturating_sub(self.started.elapsed()) {
            Duration::ZERO => return Err(timed_out()),
            left => set_timeout(self.socket, Some(left))?,
        }
        call(self.socket).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => timed_out(),
            _ => error,
        })
    }
}

impl Read for Deadline<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.within(TcpStream::set_read_timeout, |mut socket| {
            socket.read(buffer)
        })
    }
}

impl Write for Deadline<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.within(TcpStream::set_write_timeout, |mut socket| {
            socket.write(data)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
