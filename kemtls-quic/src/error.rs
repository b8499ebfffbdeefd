//! Why a connection could not be made.

use std::io;

use quinn::{ConnectError, ConnectionError};

/// The error codes that hold a TLS alert (RFC 9001 section 4.8).
const CRYPTO_ERROR: u64 = 0x100;

/// Why a connection could not be made. Its text is safe to print.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The handshake failed here, or the peer ended it with an alert.
    #[error(transparent)]
    Handshake(#[from] kemtls_core::Error),
    /// QUIC ended the connection. Its own text may hold the peer's, which this escapes.
    #[error("the QUIC connection ended: {}", .0.to_string().escape_debug())]
    Connection(ConnectionError),
    /// QUIC could not start the connection.
    #[error("cannot start a QUIC connection: {0}")]
    Connect(ConnectError),
    /// The peer's `Finished` did not come in time.
    #[error("the handshake timed out")]
    TimedOut,
    /// The stream was opened in 0-RTT, which the server declined. It is not sent again by itself.
    #[error("the server declined the 0-RTT data")]
    EarlyDataDeclined,
    /// The configuration has no ALPN protocol.
    #[error("QUIC needs at least one ALPN protocol")]
    NoAlpn,
    /// The bytes are not from [`Connector::saved_parameters`](crate::Connector::saved_parameters).
    #[error("these saved QUIC parameters are damaged, or come from a later release")]
    BadParameters,
}

impl From<ConnectionError> for Error {
    fn from(error: ConnectionError) -> Self {
        if let ConnectionError::ConnectionClosed(close) = &error
            && let Some(code) = u64::from(close.error_code).checked_sub(CRYPTO_ERROR)
            && let Ok(code) = u8::try_from(code)
        {
            return kemtls_core::Error::AlertReceived(kemtls_core::quic::alert(code)).into();
        }
        Self::Connection(error)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Handshake(error) => return error.into(),
            Error::Connection(ref error) => Self::from(error.clone()).kind(),
            Error::TimedOut => io::ErrorKind::TimedOut,
            Error::EarlyDataDeclined => io::ErrorKind::ConnectionReset,
            Error::Connect(_) | Error::NoAlpn => io::ErrorKind::InvalidInput,
            Error::BadParameters => io::ErrorKind::InvalidData,
        };
        Self::new(kind, error)
    }
}
