//! The numbers that calls return, their messages, and the wall against panics.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kem_certs::VerifyErrorKind;
use kemtls_core::{ConfigError, Error, Fault, Misuse};

/// KEMTLS_OK, KEMTLS_AGAIN, KEMTLS_CLOSED, or a negative KEMTLS_ERROR_ number.
pub type Status = c_int;

/// The call did its job.
pub const KEMTLS_OK: Status = 0;
/// Nothing was read or written yet. Send the output, receive more, and call again.
pub const KEMTLS_AGAIN: Status = 1;
/// The peer has closed cleanly, and all its data has been read.
pub const KEMTLS_CLOSED: Status = 2;
/// A null pointer, an impossible length, or an unknown name or number.
pub const KEMTLS_ERROR_ARGUMENT: Status = -1;
/// The call does not fit the object's state, such as a write after closing.
pub const KEMTLS_ERROR_STATE: Status = -2;
/// A file cannot be read, or does not hold what it should.
pub const KEMTLS_ERROR_FILE: Status = -3;
/// The settings are incomplete, or do not go together.
pub const KEMTLS_ERROR_SETTINGS: Status = -4;
/// The socket failed, as when the peer resets it. Data may be missing.
pub const KEMTLS_ERROR_IO: Status = -5;
/// A timeout ran out. The connection is still sound, and the call may be repeated.
pub const KEMTLS_ERROR_TIMEOUT: Status = -6;
/// The stream ended without a clean close. Data may be missing.
pub const KEMTLS_ERROR_TRUNCATED: Status = -7;
/// The stream ended before the connection was confirmed.
pub const KEMTLS_ERROR_HANDSHAKE_CUT: Status = -8;
/// The peer sent an alert: see kemtls_alert.
pub const KEMTLS_ERROR_ALERT: Status = -9;
/// The peer broke the protocol or a limit, or a record was changed on the way.
pub const KEMTLS_ERROR_PROTOCOL: Status = -10;
/// The two sides have no version, group, kind of key or ALPN protocol in common.
pub const KEMTLS_ERROR_INCOMPATIBLE: Status = -11;
/// One side lacks its private key, or the handshake was changed on the way.
pub const KEMTLS_ERROR_NOT_PROVEN: Status = -12;
/// The peer's chain is not valid, for a reason that has no number of its own.
pub const KEMTLS_ERROR_CERTIFICATE: Status = -13;
/// The peer's chain leads to no trusted CA.
pub const KEMTLS_ERROR_UNKNOWN_CA: Status = -14;
/// The server's certificate is for another name.
pub const KEMTLS_ERROR_WRONG_NAME: Status = -15;
/// A certificate of the peer has expired, or is not valid yet.
pub const KEMTLS_ERROR_EXPIRED: Status = -16;
/// A certificate of the peer is revoked.
pub const KEMTLS_ERROR_REVOKED: Status = -17;
/// The server's key is not the pinned one.
pub const KEMTLS_ERROR_PIN_MISMATCH: Status = -18;
/// The client sent no certificate, and one is required.
pub const KEMTLS_ERROR_NO_CERTIFICATE: Status = -19;
/// This side called kemtls_deny.
pub const KEMTLS_ERROR_DENIED: Status = -20;
/// The handshake was dropped, as too many others were holding memory.
pub const KEMTLS_ERROR_OVERLOADED: Status = -21;
/// The system gave no random bytes, or the library has a bug.
pub const KEMTLS_ERROR_INTERNAL: Status = -22;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Says why this thread's last failed call failed. It is never NULL, and is safe to print.
///
/// The string is the library's, and lasts until another call fails on this thread or the thread
/// ends. Its wording may change, so programs go by the number.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_error_message() -> *const c_char {
    let message = MESSAGE.try_with(|message| message.borrow().as_ptr());
    // C's exit handlers run after the thread's destructors.
    let too_late = "no message is kept while a thread exits\0";
    message.unwrap_or(too_late.as_ptr().cast())
}

/// Runs the body of a call.
pub(crate) fn guard(body: impl FnOnce() -> Result<Status, Failure>) -> Status {
    catch(body).unwrap_or_else(|status| status)
}

/// Runs the body of a call, and keeps the message if it fails or panics.
pub(crate) fn catch<T>(body: impl FnOnce() -> Result<T, Failure>) -> Result<T, Status> {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err(Failure::bug()));
    outcome.map_err(|failure| {
        let _ = MESSAGE.try_with(|message| message.replace(failure.message));
        failure.status
    })
}

/// Text for C, with whatever could steer a terminal escaped. That includes NUL.
pub(crate) fn printable(text: impl Display) -> CString {
    CString::new(kem_certs::Escaped(&text.to_string()).to_string()).unwrap_or_default()
}

pub(crate) struct Failure {
    status: Status,
    message: CString,
}

impl Failure {
    pub(crate) fn new(status: Status, message: impl Display) -> Self {
        let message = printable(message);
        Self { status, message }
    }

    pub(crate) fn bug() -> Self {
        let message = "the library has panicked, which is a bug in it";
        Self::new(KEMTLS_ERROR_INTERNAL, message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Certificate(error) => match error.kind() {
                VerifyErrorKind::UnknownIssuer => KEMTLS_ERROR_UNKNOWN_CA,
                VerifyErrorKind::WrongName => KEMTLS_ERROR_WRONG_NAME,
                VerifyErrorKind::Expired | VerifyErrorKind::NotYetValid => KEMTLS_ERROR_EXPIRED,
                VerifyErrorKind::Revoked => KEMTLS_ERROR_REVOKED,
                _ => KEMTLS_ERROR_CERTIFICATE,
            },
            Error::KeyNotAccepted(_) => KEMTLS_ERROR_CERTIFICATE,
            Error::PinMismatch => KEMTLS_ERROR_PIN_MISMATCH,
            Error::CertificateRequired => KEMTLS_ERROR_NO_CERTIFICATE,
            Error::AccessDenied => KEMTLS_ERROR_DENIED,
            Error::KeyMismatch | Error::BadFinished | Error::BadSignature => {
                KEMTLS_ERROR_NOT_PROVEN
            }
            Error::AlertReceived(_) => KEMTLS_ERROR_ALERT,
            Error::Incompatible(_) => KEMTLS_ERROR_INCOMPATIBLE,
            Error::ClosedDuringHandshake => KEMTLS_ERROR_HANDSHAKE_CUT,
            Error::Truncated => KEMTLS_ERROR_TRUNCATED,
            Error::Overloaded => KEMTLS_ERROR_OVERLOADED,
            Error::Misuse(Misuse::ExporterTooLong) => KEMTLS_ERROR_ARGUMENT,
            Error::Misuse(Misuse::NoTrust | Misuse::PinNotAccepted(_) | Misuse::HelloTooLong) => {
                KEMTLS_ERROR_SETTINGS
            }
            Error::Misuse(_) => KEMTLS_ERROR_STATE,
            _ if error.fault() == Fault::Peer => KEMTLS_ERROR_PROTOCOL,
            _ => KEMTLS_ERROR_INTERNAL,
        };
        Self::new(status, error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Error>() {
            Ok(error) => error.into(),
            // The system's own ETIMEDOUT means that the connection is gone.
            Err(error)
                if error.kind() == io::ErrorKind::TimedOut && error.raw_os_error().is_none() =>
            {
                Self::new(KEMTLS_ERROR_TIMEOUT, "timed out waiting for the peer")
            }
            Err(error) => Self::new(KEMTLS_ERROR_IO, format_args!("the socket failed: {error}")),
        }
    }
}

impl From<kem_certs::Error> for Failure {
    fn from(error: kem_certs::Error) -> Self {
        Self::new(KEMTLS_ERROR_FILE, error)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::new(KEMTLS_ERROR_SETTINGS, error)
    }
}
