//! The crate's one error type.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

/// Why an operation failed. [`Error::is_bad_input`] says whose fault it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key share, public key or ciphertext has the wrong length.
    #[error("the {algorithm} {object} has {found} bytes, expected {expected}")]
    #[non_exhaustive]
    WrongLength {
        /// The algorithm's name.
        algorithm: &'static str,
        /// What was measured, such as "key share".
        object: &'static str,
        /// The length that the algorithm has.
        expected: usize,
        /// The length that was given.
        found: usize,
    },
    /// A public key failed its input check, for the reason given.
    #[error("invalid public key: {0}")]
    InvalidPublicKey(&'static str),
    /// A ciphertext was rejected explicitly, for the reason given.
    #[error("invalid ciphertext: {0}")]
    InvalidCiphertext(&'static str),
    /// A signature does not verify.
    #[error("the signature does not verify")]
    BadSignature,
    /// TLS 1.3 does not allow this signature scheme with this key.
    #[error("{algorithm} keys cannot sign a handshake with scheme {scheme:#06x}")]
    #[non_exhaustive]
    WrongScheme {
        /// The key's algorithm.
        algorithm: &'static str,
        /// The scheme that was asked for.
        scheme: u16,
    },
    /// A private key is malformed or inconsistent, for the reason given.
    #[error("invalid private key: {0}")]
    InvalidPrivateKey(String),
    /// No algorithm of the wanted kind has this name.
    #[error("unknown {kind} {name:?}; the known ones are {}", known.join(", "))]
    #[non_exhaustive]
    #[cfg(not(target_os = "none"))]
    UnknownName {
        /// What was looked for, such as "group".
        kind: &'static str,
        /// The name that was given.
        name: String,
        /// The names that would have worked.
        known: Vec<&'static str>,
    },
    /// No algorithm has this `AlgorithmIdentifier`.
    #[error("unsupported key algorithm")]
    UnknownKeyAlgorithm,
    /// The named algorithm exists, but this build lacks it.
    #[error(
        "{0} comes from liboqs, which this build leaves out; install cmake and libclang, \
         then rebuild with `--features oqs`"
    )]
    #[cfg(not(target_os = "none"))]
    NeedsOqs(&'static str),
    /// `MLKEM_BACKEND` names a back end that is unknown, or that this CPU lacks.
    #[error("MLKEM_BACKEND: {0}")]
    #[cfg(not(target_os = "none"))]
    Backend(String),
    /// A [stateful](crate::xmss) key cannot be made or cannot sign, for the reason given.
    #[error("{0}")]
    #[cfg(not(target_os = "none"))]
    Stateful(String),
    /// The source of randomness failed.
    #[error("the random number generator failed")]
    Entropy,
    /// A KEM could not be added to the table, for the reason given.
    #[error("cannot register the KEM: {0}")]
    Registration(String),
    /// The named operation failed inside a cryptographic library, on good input.
    #[error("{0} failed inside the cryptographic library")]
    Internal(&'static str),
}

impl Error {
    /// Whether the peer's bytes were at fault, rather than our configuration or our machine.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::WrongLength { .. }
                | Self::InvalidPublicKey(_)
                | Self::InvalidCiphertext(_)
                | Self::BadSignature
                | Self::WrongScheme { .. }
                | Self::UnknownKeyAlgorithm
        )
    }

    pub(crate) fn private_key(reason: impl ToString) -> Self {
        Self::InvalidPrivateKey(reason.to_string())
    }

    pub(crate) fn mismatched_key() -> Self {
        Self::private_key("its secret and public parts do not belong together")
    }
}

pub(crate) fn check_len(
    algorithm: &'static str,
    object: &'static str,
    expected: usize,
    bytes: &[u8],
) -> Result<(), Error> {
    if bytes.len() == expected {
        return Ok(());
    }
    Err(Error::WrongLength {
        algorithm,
        object,
        expected,
        found: bytes.len(),
    })
}
