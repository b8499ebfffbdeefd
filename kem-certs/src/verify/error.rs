//! Why a chain was refused.

use std::fmt::Display;

use crate::x509::Cert;
use crate::{Error, ErrorKind, VerifyErrorKind};

/// Why a chain was refused. `Display` names the certificate and the check that it failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct VerifyError {
    kind: VerifyErrorKind,
    message: String,
}

impl VerifyError {
    /// The check that failed.
    pub fn kind(&self) -> VerifyErrorKind {
        self.kind
    }

    pub(super) fn new(kind: VerifyErrorKind, cert: &Cert<'_>, problem: impl Display) -> Self {
        Self {
            kind,
            message: format!("{} {problem}", cert.label()),
        }
    }

    /// Of the faults of two paths, the one to report, whichever was found first.
    pub(super) fn graver(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |error| {
            (
                error.kind == VerifyErrorKind::Revoked,
                error.message.clone(),
            )
        })
    }

    pub(super) fn malformed(message: impl Display) -> Self {
        Self {
            kind: VerifyErrorKind::Malformed,
            message: message.to_string(),
        }
    }

    /// For a part of `cert` that could not be read.
    pub(super) fn unreadable(cert: &Cert<'_>, error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::UnsupportedKey => VerifyErrorKind::UnsupportedKey,
            ErrorKind::InvalidKey | ErrorKind::Crypto => VerifyErrorKind::InvalidKey,
            _ => VerifyErrorKind::Malformed,
        };
        Self::new(kind, cert, format_args!("cannot be used: {error}"))
    }
}
