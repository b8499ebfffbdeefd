use crate::ParameterSet;

/// Why bytes were refused as a key or a ciphertext.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The public key has the wrong length.
    #[error("the {set} public key has {found} bytes, expected {expected}")]
    #[non_exhaustive]
    PublicKeyLength {
        /// The parameter set that was asked for.
        set: ParameterSet,
        /// The length that it requires.
        expected: usize,
        /// The length that was given.
        found: usize,
    },
    /// The private key has the wrong length.
    #[error("the {set} private key has {found} bytes, expected {expected}")]
    #[non_exhaustive]
    PrivateKeyLength {
        /// The parameter set that was asked for.
        set: ParameterSet,
        /// The length that it requires.
        expected: usize,
        /// The length that was given.
        found: usize,
    },
    /// The ciphertext has the wrong length.
    #[error("the {set} ciphertext has {found} bytes, expected {expected}")]
    #[non_exhaustive]
    CiphertextLength {
        /// The parameter set of the private key.
        set: ParameterSet,
        /// The length that it requires.
        expected: usize,
        /// The length that was given.
        found: usize,
    },
    /// No polynomial encodes to these bytes.
    #[error("the sntrup public key is damaged: it holds a value that is out of range")]
    InvalidPublicKey,
    /// A part of the private key is malformed, or its parts do not belong together.
    #[error("the sntrup private key is damaged: its parts are malformed or do not match")]
    InvalidPrivateKey,
}
