//! Our errors as the exceptions that callers of `ssl` catch.

use std::fmt::Display;
use std::io;

use kem_certs::{ErrorKind, VerifyErrorKind};
use kemtls_core::{Error, Summary};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(ssl, SSLError);
import_exception!(ssl, SSLCertVerificationError);
import_exception!(ssl, SSLEOFError);
import_exception!(ssl, SSLWantReadError);
import_exception!(ssl, SSLWantWriteError);
import_exception!(kemtls._errors, TruncatedError);

// An `SSLError`'s errno.
const SSL_ERROR_SSL: i32 = 1;
const SSL_ERROR_WANT_READ: i32 = 2;
const SSL_ERROR_WANT_WRITE: i32 = 3;
const SSL_ERROR_SYSCALL: i32 = 5;
const SSL_ERROR_EOF: i32 = 8;

/// OpenSSL's `X509_V_ERR_UNSPECIFIED`.
const UNSPECIFIED: u8 = 1;

pub(crate) fn want_read() -> PyErr {
    SSLWantReadError::new_err((SSL_ERROR_WANT_READ, "the peer has yet to send more"))
}

pub(crate) fn want_write() -> PyErr {
    SSLWantWriteError::new_err((SSL_ERROR_WANT_WRITE, "the socket takes no more for now"))
}

pub(crate) fn of_value(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

pub(crate) fn of_ssl(py: Python<'_>, reason: &str, message: impl Display) -> PyErr {
    let error = SSLError::new_err((SSL_ERROR_SSL, message.to_string()));
    with_reason(py, error, reason)
}

pub(crate) fn of_file(py: Python<'_>, error: kem_certs::Error) -> PyErr {
    match error.kind() {
        ErrorKind::Io(kind) => io::Error::new(kind, error.to_string()).into(),
        _ => of_ssl(py, "BAD_FILE", error),
    }
}

pub(crate) fn of_io(py: Python<'_>, error: io::Error, summary: &Summary) -> PyErr {
    match (error.raw_os_error(), error.downcast::<Error>()) {
        (_, Ok(error)) => of_connection(py, &error, summary),
        (Some(errno), Err(error)) => {
            let text = error
                .to_string()
                .replace(&format!(" (os error {errno})"), "");
            PyOSError::new_err((errno, text))
        }
        (None, Err(error)) => error.into(),
    }
}

pub(crate) fn of_connection(py: Python<'_>, error: &Error, summary: &Summary) -> PyErr {
    const EOF: &str = "UNEXPECTED_EOF_WHILE_READING";
    let text = match summary.mismatch() {
        Some(mismatch) => format!("{error}; {mismatch}"),
        None => error.to_string(),
    };
    match error {
        Error::Certificate(cause) => refused(py, verify_code(cause.kind()), text),
        Error::PinMismatch | Error::KeyNotAccepted(_) => refused(py, UNSPECIFIED, text),
        // Behind an HTTPS proxy, urllib3 takes `SSL_ERROR_EOF` for the end of the data.
        Error::Truncated => {
            with_reason(py, TruncatedError::new_err((SSL_ERROR_SYSCALL, text)), EOF)
        }
        Error::ClosedDuringHandshake => {
            with_reason(py, SSLEOFError::new_err((SSL_ERROR_EOF, text)), EOF)
        }
        _ => match error.alert() {
            Some(alert) => of_ssl(py, &alert.to_string().to_uppercase(), text),
            None => of_ssl(py, "LOCAL_ERROR", text),
        },
    }
}

fn refused(py: Python<'_>, code: u8, text: String) -> PyErr {
    let error = SSLCertVerificationError::new_err((SSL_ERROR_SSL, text.clone()));
    let value = error.value(py);
    let described = (value.setattr("verify_code", code)).and(value.setattr("verify_message", text));
    (described.err()).unwrap_or_else(|| with_reason(py, error, "CERTIFICATE_VERIFY_FAILED"))
}

fn with_reason(py: Python<'_>, error: PyErr, reason: &str) -> PyErr {
    let value = error.value(py);
    let described = (value.setattr("library", "KEMTLS")).and(value.setattr("reason", reason));
    described.err().unwrap_or(error)
}

/// OpenSSL's `X509_V_ERR` for the same cause.
fn verify_code(kind: VerifyErrorKind) -> u8 {
    match kind {
        VerifyErrorKind::RevocationUnknown => 3,
        VerifyErrorKind::BadSignature => 7,
        VerifyErrorKind::NotYetValid => 9,
        VerifyErrorKind::Expired => 10,
        VerifyErrorKind::UnknownIssuer => 20,
        VerifyErrorKind::Revoked => 23,
        VerifyErrorKind::WrongPurpose => 26,
        VerifyErrorKind::WrongName => 62,
        _ => UNSPECIFIED,
    }
}
