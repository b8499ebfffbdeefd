use core::fmt;

/// Why a key, a ciphertext or a back end was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A key has the wrong length for its parameter set.
    #[non_exhaustive]
    KeyLength {
        /// The length that the parameter set requires.
        expected: usize,
        /// The length that was given.
        found: usize,
    },
    /// A ciphertext has the wrong length for its parameter set.
    #[non_exhaustive]
    CiphertextLength {
        /// The length that the parameter set requires.
        expected: usize,
        /// The length that was given.
        found: usize,
    },
    /// An encapsulation key holds a coefficient of 3329 or more (FIPS 203, section 7.2).
    ModulusCheck,
    /// A decapsulation key holds the wrong hash of its encapsulation key (FIPS 203, section 7.3).
    HashCheck,
    /// A decapsulation key does not decrypt what its encapsulation key encrypts.
    PairwiseCheck,
    /// The confirmation tag of a [`Ch`](crate::ind1cca::Ch) ciphertext is wrong.
    TagMismatch,
    /// The slot that should hold a single-use key is empty.
    KeyAlreadyUsed,
    /// No back end has this name.
    UnknownBackend,
    /// This CPU, or its operating system, cannot run the back end.
    #[non_exhaustive]
    UnsupportedBackend {
        /// The back end's name.
        backend: &'static str,
        /// The first CPU feature that it needs and that is missing.
        missing: &'static str,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KeyLength { expected, found } => {
                write!(f, "the ML-KEM key has {found} bytes, expected {expected}")
            }
            Self::CiphertextLength { expected, found } => {
                write!(
                    f,
                    "the ML-KEM ciphertext has {found} bytes, expected {expected}"
                )
            }
            Self::ModulusCheck => {
                f.write_str("the ML-KEM public key has a coefficient of 3329 or more")
            }
            Self::HashCheck => {
                f.write_str("the ML-KEM private key holds the wrong hash of its public key")
            }
            Self::PairwiseCheck => {
                f.write_str("the ML-KEM private key does not belong to the public key inside it")
            }
            Self::TagMismatch => f.write_str("the ciphertext's confirmation tag is wrong"),
            Self::KeyAlreadyUsed => f.write_str("the single-use key has already been used"),
            Self::UnknownBackend => {
                f.write_str("unknown ML-KEM back end; the known ones are portable, avx2, avx512 and avx512-base")
            }
            Self::UnsupportedBackend { backend, missing } => {
                write!(
                    f,
                    "the {backend} back end needs {missing}, which this CPU lacks"
                )
            }
        }
    }
}

impl core::error::Error for Error {}

pub(crate) fn check_key_length(key: &[u8], expected: usize) -> Result<(), Error> {
    match key.len() {
        found if found == expected => Ok(()),
        found => Err(Error::KeyLength { expected, found }),
    }
}

pub(crate) fn check_ciphertext_length(ciphertext: &[u8], expected: usize) -> Result<(), Error> {
    match ciphertext.len() {
        found if found == expected => Ok(()),
        found => Err(Error::CiphertextLength { expected, found }),
    }
}
