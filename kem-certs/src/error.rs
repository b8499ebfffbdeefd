//! The crate's error type.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::text::Escaped;
use crate::{VerifyError, VerifyErrorKind};

/// Why a key, certificate or request could not be read, made or used.
///
/// `Display` gives the file, the cause and, where there is one, the remedy. Its wording may change:
/// programs go by [`kind`](Self::kind).
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    file: Option<PathBuf>,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read, or is larger than 16 MiB.
    Io(io::ErrorKind),
    /// The input is not what its format requires.
    Malformed,
    /// The input holds something other than what was asked for, such as a key for a certificate.
    WrongContents,
    /// A key's algorithm is not in [`kem_suite`]'s table.
    UnsupportedKey,
    /// A key fails its algorithm's checks.
    InvalidKey,
    /// A private key is encrypted, and no passphrase was given.
    PassphraseNeeded,
    /// A passphrase does not decrypt a private key.
    WrongPassphrase,
    /// A key is not the one that a certificate or request is for.
    KeyMismatch,
    /// A text is not a usable name, subtree, serial number, purpose or reason.
    InvalidText,
    /// What was asked for is against the rules of X.509 or of the CA.
    Refused,
    /// A proof of possession does not hold.
    NotProven,
    /// A certificate failed this check.
    Verify(VerifyErrorKind),
    /// A cryptographic operation failed, through no fault of the input.
    Crypto,
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file at fault, for an error from [`files`](crate::files).
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            file: None,
        }
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self {
            file: Some(path.to_owned()),
            ..self
        }
    }

    pub(crate) fn malformed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn not_proven(why: impl fmt::Display) -> Self {
        let message = format_args!("possession of the key is not proven: {why}");
        Self::new(ErrorKind::NotProven, message)
    }

    pub(crate) fn unsupported_key(which: impl fmt::Display) -> Self {
        let message = format_args!("unsupported key algorithm: {which}");
        Self::new(ErrorKind::UnsupportedKey, message)
    }

    pub(crate) fn invalid_key(why: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidKey, format_args!("invalid key: {why}"))
    }

    pub(crate) fn invalid_text(text: &str, rule: impl fmt::Display) -> Self {
        let message = format_args!("{text:?} is not valid: {rule}");
        Self::new(ErrorKind::InvalidText, message)
    }

    pub(crate) fn key_mismatch() -> Self {
        let message = "the private key does not belong to the certificate or request";
        Self::new(ErrorKind::KeyMismatch, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{}: {}", Escaped(&file.to_string_lossy()), self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<VerifyError> for Error {
    fn from(error: VerifyError) -> Self {
        Self::new(ErrorKind::Verify(error.kind()), error)
    }
}

impl From<kem_suite::Error> for Error {
    fn from(error: kem_suite::Error) -> Self {
        match error {
            kem_suite::Error::Stateful(_) => Self::refused(error),
            _ => Self::new(ErrorKind::Crypto, error),
        }
    }
}

/// Turns ASN.1 errors into ours, without putting `der` into the public API as `From` would.
pub(crate) trait DerContext<T> {
    fn reading(self, what: &str) -> Result<T, Error>;
    fn encoding(self) -> Result<T, Error>;
}

impl<T> DerContext<T> for der::Result<T> {
    fn reading(self, what: &str) -> Result<T, Error> {
        self.map_err(|error| match error.kind() {
            der::ErrorKind::Incomplete { .. } => {
                Error::malformed(format!("the {what} is truncated; copy it again"))
            }
            der::ErrorKind::Value {
                tag: der::Tag::UtcTime | der::Tag::GeneralizedTime,
            } => Error::malformed(format!(
                "the {what} has a date that is malformed or before 1970"
            )),
            _ => Error::malformed(format!("malformed {what}: {error}")),
        })
    }

    fn encoding(self) -> Result<T, Error> {
        self.map_err(|error| Error::refused(format!("a value cannot be encoded: {error}")))
    }
}
