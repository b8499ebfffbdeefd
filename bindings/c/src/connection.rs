//! A connection's bytes, in and out, with no I/O.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::SystemTime;

use kem_certs::pki_types::ServerName;
use kemtls_core::{Connection, ConnectionOptions, Error, Goal, Misuse};

use crate::arguments::{copy_start, create, destroy, input, required, room, text};
use crate::config::{ClientConfig, ServerConfig};
use crate::facts::Lent;
use crate::status::{
    Failure, KEMTLS_AGAIN, KEMTLS_CLOSED, KEMTLS_ERROR_ARGUMENT, KEMTLS_OK, Status, guard,
};

/// One end of a connection. One thread uses it at a time, even to ask a question.
///
/// After any call there may be output to send. That includes a call that failed: the output then
/// ends with the alert that tells the peer why. A failure of the protocol is final.
pub struct Handle {
    /// A call takes it out and puts it back, so it is gone after a panic.
    pub(crate) connection: Option<Connection>,
    pub(crate) lent: Lent,
    #[cfg(unix)]
    pub(crate) has_lingered: bool,
}

impl From<Connection> for Handle {
    fn from(connection: Connection) -> Self {
        Self {
            connection: Some(connection),
            lent: Lent::default(),
            #[cfg(unix)]
            has_lingered: false,
        }
    }
}

/// Starts a client, which the caller frees with kemtls_connection_free. Its hello is in the output.
///
/// `server_name` is the DNS name or IP address, without a port, that the server must prove.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_client_new(
    config: Option<&ClientConfig>,
    server_name: *const c_char,
    out: Option<&mut MaybeUninit<*mut Handle>>,
) -> Status {
    create(out, || {
        let config = &required(config, "config")?.0;
        // SAFETY: the header's rule for strings.
        let name = unsafe { text(server_name, "server_name") }?;
        let name = ServerName::try_from(name.to_owned()).map_err(|_| {
            let message = format_args!("{name:?} is neither a DNS name nor an IP address");
            Failure::new(KEMTLS_ERROR_ARGUMENT, message)
        })?;
        Ok(Connection::client(config, name, ConnectionOptions::new(), SystemTime::now())?.into())
    })
}

/// Starts a server's end, which the caller frees with kemtls_connection_free.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_server_new(
    config: Option<&ServerConfig>,
    out: Option<&mut MaybeUninit<*mut Handle>>,
) -> Status {
    create(out, || {
        let config = &required(config, "config")?.0;
        Ok(Connection::server(config, ConnectionOptions::new()).into())
    })
}

/// Wipes and frees a connection, which may be NULL. It sends nothing and closes no descriptor.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_connection_free(connection: Option<Box<Handle>>) {
    destroy(connection);
}

/// Takes all of `bytes` from the peer, cut anywhere.
///
/// The data in them is held until it is read, so bound memory by reading before receiving more.
/// Data that came before a failure stays readable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_receive(
    connection: Option<&mut Handle>,
    bytes: *const c_void,
    len: usize,
) -> Status {
    drive(connection, |connection| {
        // SAFETY: the header's rule for buffers.
        let bytes = unsafe { input(bytes, len, "bytes") }?;
        connection.receive(bytes, SystemTime::now())?;
        Ok(KEMTLS_OK)
    })
}

/// Reports that the peer's stream has ended. Unless the peer had closed cleanly, that is
/// KEMTLS_ERROR_TRUNCATED or KEMTLS_ERROR_HANDSHAKE_CUT.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_receive_end(connection: Option<&mut Handle>) -> Status {
    drive(connection, |connection| {
        connection.receive_end()?;
        Ok(KEMTLS_OK)
    })
}

/// Copies the start of the bytes that wait to be sent, and sets `*len`, which is 0 if none do.
/// They stay in the output until kemtls_consume_output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_peek_output(
    connection: Option<&mut Handle>,
    buffer: *mut c_void,
    capacity: usize,
    len: Option<&mut MaybeUninit<usize>>,
) -> Status {
    let len = len.map(|len| len.write(0));
    drive(connection, |connection| {
        // SAFETY: the header's rule for buffers.
        let buffer = unsafe { room(buffer, capacity, "buffer") }?;
        *required(len, "len")? = copy_start(connection.output(), buffer);
        Ok(KEMTLS_OK)
    })
}

/// Drops the first `len` bytes of the output, once they are sent. More than there are is an error.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_consume_output(connection: Option<&mut Handle>, len: usize) -> Status {
    drive(connection, |connection| {
        let waiting = connection.output().len();
        if len > waiting {
            let message = format_args!("len is {len}, and the output has {waiting} bytes");
            return Err(Failure::new(KEMTLS_ERROR_ARGUMENT, message));
        }
        connection.consume_output(len);
        Ok(KEMTLS_OK)
    })
}

/// Moves the peer's data into `buffer`, and sets `*len`. None comes before confirmation.
///
/// KEMTLS_OK means at least one byte. Otherwise it is KEMTLS_AGAIN, KEMTLS_CLOSED or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_read(
    connection: Option<&mut Handle>,
    buffer: *mut c_void,
    capacity: usize,
    len: Option<&mut MaybeUninit<usize>>,
) -> Status {
    let len = len.map(|len| len.write(0));
    drive(connection, |connection| {
        // SAFETY: the header's rule for buffers.
        let buffer = unsafe { room(buffer, capacity, "buffer") }?;
        let len = required(len, "len")?;
        if !connection.has_reached(Goal::Data)? {
            return Ok(KEMTLS_AGAIN);
        }
        *len = copy_start(connection.data(), buffer);
        connection.consume_data(*len);
        outcome_of_read(connection, *len)
    })
}

pub(crate) fn outcome_of_read(connection: &Connection, len: usize) -> Result<Status, Failure> {
    match (len, connection.error()) {
        (1.., _) => Ok(KEMTLS_OK),
        (0, None) => Ok(KEMTLS_CLOSED),
        // Such as a denied peer that had closed already.
        (0, Some(error)) => Err(error.clone().into()),
    }
}

/// Encrypts the start of `data` into the output, and sets `*taken`, which may be less than `len`.
///
/// It is KEMTLS_AGAIN until kemtls_can_write, and while about 64 KiB of output wait to be sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_write(
    connection: Option<&mut Handle>,
    data: *const c_void,
    len: usize,
    taken: Option<&mut MaybeUninit<usize>>,
) -> Status {
    let taken = taken.map(|taken| taken.write(0));
    drive(connection, |connection| {
        // SAFETY: the header's rule for buffers.
        let data = unsafe { input(data, len, "data") }?;
        let taken = required(taken, "taken")?;
        *taken = match connection.write(data) {
            Err(Error::Misuse(Misuse::NotWritable)) => return Ok(KEMTLS_AGAIN),
            Ok(0) if len > 0 => return Ok(KEMTLS_AGAIN),
            result => result?,
        };
        Ok(KEMTLS_OK)
    })
}

/// Puts a clean close into the output. The peer may go on sending.
///
/// Before kemtls_can_write, this gives up the handshake, and is KEMTLS_ERROR_STATE.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_close(connection: Option<&mut Handle>) -> Status {
    drive(connection, |connection| {
        connection.close();
        let error = connection.error().cloned();
        error.map_or(Ok(KEMTLS_OK), |error| Err(error.into()))
    })
}

/// Puts the alert access_denied into the output, for a peer that is not allowed in, and drops its
/// unread data. Unless the connection had failed before, it now has with KEMTLS_ERROR_DENIED.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_deny(connection: Option<&mut Handle>) -> Status {
    drive(connection, |connection| {
        connection.deny();
        connection.consume_data(connection.data().len());
        Ok(KEMTLS_OK)
    })
}

/// Fills `out` with keying material that only the two ends share (RFC 9846, section 7.5), once the
/// connection is confirmed. The caller wipes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_export(
    connection: Option<&mut Handle>,
    label: *const c_char,
    context: *const c_void,
    context_len: usize,
    out: *mut c_void,
    out_len: usize,
) -> Status {
    drive(connection, |connection| {
        // SAFETY: the header's rules for strings and buffers.
        let (label, context, out) = unsafe {
            (
                text(label, "label")?,
                input(context, context_len, "context")?,
                room(out, out_len, "out")?,
            )
        };
        out.fill(MaybeUninit::new(0));
        // SAFETY: it has just been filled.
        let out = unsafe { out.assume_init_mut() };
        connection.export(label.as_bytes(), context, out)?;
        Ok(KEMTLS_OK)
    })
}

fn drive(
    handle: Option<&mut Handle>,
    body: impl FnOnce(&mut Connection) -> Result<Status, Failure>,
) -> Status {
    guard(|| {
        let handle = required(handle, "connection")?;
        let mut connection = handle.connection.take().ok_or_else(Failure::bug)?;
        let result = body(&mut connection);
        handle.connection = Some(connection);
        result
    })
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;
    use std::sync::Arc;

    use super::*;
    use crate::facts::kemtls_can_write;
    use crate::status::{KEMTLS_ERROR_INTERNAL, kemtls_error_message};

    #[test]
    fn a_panic_is_an_error_and_ends_the_connection() {
        let keys = Arc::new(kemtls_pdk::Keyring::new());
        let config = kemtls_core::ServerConfig::builder().pdk_keys(keys);
        let connection = Connection::server(&config.build().unwrap(), ConnectionOptions::new());
        let mut handle = Handle::from(connection);
        assert_eq!(kemtls_consume_output(Some(&mut handle), 0), KEMTLS_OK);

        let status = drive(Some(&mut handle), |_| panic!("planted"));
        assert_eq!(status, KEMTLS_ERROR_INTERNAL);
        // SAFETY: no call fails on this thread while the message is in use.
        let message = unsafe { CStr::from_ptr(kemtls_error_message()) };
        assert!(message.to_str().unwrap().contains("panicked"));
        let status = kemtls_consume_output(Some(&mut handle), 0);
        assert_eq!(status, KEMTLS_ERROR_INTERNAL);
        assert!(!kemtls_can_write(Some(&handle)));
    }
}
