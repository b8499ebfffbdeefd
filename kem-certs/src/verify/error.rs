//! Why a chain was refused.

use std::fmt::Display;

use crate::x509::Cert;
use crate::{Error, ErrorKind};

/// Why a chain was refused. `Display` names the certificate and the check that it failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct VerifyError {
    kind: VerifyErrorKind,
    message: String,
}

/// The check that a chain failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum VerifyErrorKind {
    /// A certificate cannot be parsed, or the chain is empty.
    Malformed,
    /// No path leads to a trusted root.
    UnknownIssuer,
    /// A certificate's signature is wrong.
    BadSignature,
    /// A certificate is signed with an algorithm that is unknown or not enabled.
    UnsupportedSignatureAlgorithm,
    /// A certificate has expired.
    Expired,
    /// A certificate is not valid yet.
    NotYetValid,
    /// The leaf is not for the server's name.
    WrongName,
    /// An extended key usage rules out this side of a connection.
    WrongPurpose,
    /// A keyUsage lacks the bit for what its key is used for.
    WrongKeyUsage,
    /// A certificate is on its issuer's CRL.
    Revoked,
    /// CRLs are in use, and no sound, unexpired one covers a certificate.
    RevocationUnknown,
    /// A name constraint, path length or CA flag is violated.
    ConstraintViolated,
    /// The leaf's key is of an unknown algorithm.
    UnsupportedKey,
    /// The leaf's key fails its algorithm's input check.
    InvalidKey,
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
