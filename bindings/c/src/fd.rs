//! Blocking calls over a socket that C owns.

use std::ffi::{c_int, c_short, c_void};
use std::io::{self, BufRead, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use kemtls_blocking::Stream;
use kemtls_core::Connection;
use socket2::SockRef;

use crate::arguments::{copy_start, input, required, room};
use crate::connection::{Handle, outcome_of_read};
use crate::status::{Failure, KEMTLS_ERROR_ARGUMENT, KEMTLS_OK, Status, guard};

/// Runs the handshake over `fd` until it is confirmed, for at most `timeout_ms` in all, which must
/// be positive. It sets TCP_NODELAY. See "Sockets" above.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_fd_handshake(
    connection: Option<&mut Handle>,
    fd: c_int,
    timeout_ms: c_int,
) -> Status {
    let handshake = |stream: &mut Stream<Socket<'_>>| {
        if timeout_ms <= 0 {
            let message = format_args!("timeout_ms is {timeout_ms}, and must be positive");
            return Err(Failure::new(KEMTLS_ERROR_ARGUMENT, message));
        }
        let socket = stream.get_mut();
        let timeout = Duration::from_millis(timeout_ms.unsigned_abs().into());
        socket.deadline = Some(Instant::now() + timeout);
        // A Unix socket refuses it, and holds no flight back anyway.
        let _ = socket.options().set_tcp_nodelay(true);
        stream.confirm()?;
        // Our last flight may be unsent, and the peer may have refused us straight after its own.
        stream.flush()?;
        let error = stream.connection().error().cloned();
        match error.filter(|_| stream.connection().data().is_empty()) {
            Some(error) => Err(error.into()),
            None => Ok(KEMTLS_OK),
        }
    };
    // SAFETY: the header's rule for sockets.
    unsafe { drive(connection, fd, handshake) }
}

/// Waits for the peer's data, moves it into `buffer`, and sets `*len`. Meanwhile it sends what the
/// socket takes of the output.
///
/// KEMTLS_OK means at least one byte. Otherwise it is KEMTLS_CLOSED or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_fd_read(
    connection: Option<&mut Handle>,
    fd: c_int,
    buffer: *mut c_void,
    capacity: usize,
    len: Option<&mut MaybeUninit<usize>>,
) -> Status {
    let len = len.map(|len| len.write(0));
    let read = |stream: &mut Stream<Socket<'_>>| {
        // SAFETY: the header's rule for buffers.
        let buffer = unsafe { room(buffer, capacity, "buffer") }?;
        let len = required(len, "len")?;
        stream.get_mut().is_reading = true;
        *len = copy_start(stream.fill_buf()?, buffer);
        stream.consume(*len);
        outcome_of_read(stream.connection(), *len)
    };
    // SAFETY: the header's rule for sockets.
    unsafe { drive(connection, fd, read) }
}

/// Sends all of `data`. Without kemtls_fd_handshake before it, it does so once kemtls_can_write.
///
/// `*taken` is set even after an error. To go on after a timeout, call again with the rest, even
/// if that is empty: some of what was taken may be unsent.
///
/// It reads no data meanwhile. If the peer is also writing, and both write more than the sockets
/// hold, they wait for each other until a timeout. Such a protocol needs the calls without I/O.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_fd_write(
    connection: Option<&mut Handle>,
    fd: c_int,
    data: *const c_void,
    len: usize,
    taken: Option<&mut MaybeUninit<usize>>,
) -> Status {
    let taken = taken.map(|taken| taken.write(0));
    let write = |stream: &mut Stream<Socket<'_>>| {
        // SAFETY: the header's rule for buffers.
        let data = unsafe { input(data, len, "data") }?;
        let taken = required(taken, "taken")?;
        loop {
            *taken += stream.write(&data[*taken..])?;
            stream.flush()?;
            if *taken == len {
                return Ok(KEMTLS_OK);
            }
        }
    };
    // SAFETY: the header's rule for sockets.
    unsafe { drive(connection, fd, write) }
}

/// Sends a clean close, and succeeds only once the connection is confirmed. After kemtls_deny, it
/// sends that alert and is KEMTLS_ERROR_DENIED.
///
/// The peer may go on sending. Read until KEMTLS_CLOSED before closing `fd`: unread input resets a
/// TCP connection, and the peer may then lose data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_fd_close(connection: Option<&mut Handle>, fd: c_int) -> Status {
    let close = |stream: &mut Stream<Socket<'_>>| Ok(stream.close().map(|()| KEMTLS_OK)?);
    // SAFETY: the header's rule for sockets.
    unsafe { drive(connection, fd, close) }
}

/// # Safety
///
/// Unless `fd` is negative, it is open until this returns.
unsafe fn drive(
    handle: Option<&mut Handle>,
    fd: c_int,
    body: impl FnOnce(&mut Stream<Socket<'_>>) -> Result<Status, Failure>,
) -> Status {
    guard(|| {
        let handle = required(handle, "connection")?;
        if fd < 0 {
            let message = format_args!("fd is {fd}");
            return Err(Failure::new(KEMTLS_ERROR_ARGUMENT, message));
        }
        // SAFETY: it is not negative, and the caller vouches for the rest.
        let fd = unsafe { BorrowedFd::borrow_raw(fd) };
        let connection = handle.connection.take().ok_or_else(Failure::bug)?;
        let socket = Socket {
            fd,
            deadline: None,
            is_reading: false,
            is_full: false,
        };
        let mut stream = Stream::new(connection, socket);
        let result = body(&mut stream);
        let (mut socket, connection) = stream.into_inner();
        let alert_is_sent = connection.should_linger() && connection.output().is_empty();
        if result.is_err() && alert_is_sent && !handle.has_lingered {
            handle.has_lingered = true;
            socket.linger();
        }
        handle.connection = Some(connection);
        result
    })
}

/// It waits in `poll`, since a signal would start the socket's own timeouts anew.
struct Socket<'a> {
    fd: BorrowedFd<'a>,
    /// For the whole call. A socket's timeout is for each wait, so a peer could drip bytes for ever.
    deadline: Option<Instant>,
    /// A send must then not wait, since the peer may be waiting for us to read.
    is_reading: bool,
    /// Such a send left output behind, so a wait for input also ends when there is room.
    is_full: bool,
}

impl Socket<'_> {
    fn options(&self) -> SockRef<'_> {
        SockRef::from(&self.fd)
    }

    fn linger(&mut self) {
        let _ = self.options().shutdown(Shutdown::Write);
        let until = Instant::now() + Connection::LINGER;
        self.deadline = Some(until);
        while Instant::now() < until && matches!(self.read(&mut [0; 4096]), Ok(1..)) {}
    }

    /// Repeats `call`, which must not block, whenever the socket is ready for `event`.
    fn when_ready(
        &mut self,
        event: c_short,
        timeout: fn(&socket2::Socket) -> io::Result<Option<Duration>>,
        mut call: impl FnMut() -> isize,
    ) -> io::Result<usize> {
        let started = Instant::now();
        loop {
            match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
            if self.is_reading && event == libc::POLLOUT {
                self.is_full = true;
                return Err(io::ErrorKind::WouldBlock.into());
            }
            let own = timeout(&self.options())?.and_then(|timeout| started.checked_add(timeout));
            let until = self.deadline.into_iter().chain(own).min();
            if until.is_some_and(|until| until <= Instant::now()) {
                // The stream goes on after a failed send, and must not wait again.
                self.deadline = until;
                return Err(io::ErrorKind::TimedOut.into());
            }
            let room = if self.is_full { libc::POLLOUT } else { 0 };
            if self.poll(event | room, until)? & room != 0 {
                // The stream sends, and then reads again.
                return Err(io::ErrorKind::Interrupted.into());
            }
        }
    }

    /// Returns what the socket is ready for. It may return early, with nothing.
    fn poll(&self, events: c_short, until: Option<Instant>) -> io::Result<c_short> {
        let milliseconds = until.map_or(-1, |until| {
            let left = until.saturating_duration_since(Instant::now());
            c_int::try_from(left.as_millis() + 1).unwrap_or(c_int::MAX)
        });
        let mut entry = libc::pollfd {
            fd: self.fd.as_raw_fd(),
            events,
            revents: 0,
        };
        // SAFETY: there is one entry, and it outlives the call.
        let ready = unsafe { libc::poll(&mut entry, 1, milliseconds) };
        match io::Error::last_os_error() {
            error if ready < 0 && error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(entry.revents),
        }
    }
}

impl Read for Socket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (fd, len) = (self.fd.as_raw_fd(), buffer.len());
        self.when_ready(libc::POLLIN, socket2::Socket::read_timeout, || {
            // SAFETY: the buffer has room for `len` bytes.
            unsafe { libc::recv(fd, buffer.as_mut_ptr().cast(), len, libc::MSG_DONTWAIT) }
        })
    }
}

impl Write for Socket<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.is_full = false;
        let (fd, flags) = (self.fd.as_raw_fd(), libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL);
        self.when_ready(libc::POLLOUT, socket2::Socket::write_timeout, || {
            // SAFETY: the pointer and the length are those of one slice.
            unsafe { libc::send(fd, data.as_ptr().cast(), data.len(), flags) }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
