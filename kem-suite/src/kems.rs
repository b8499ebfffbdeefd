//! What a KEM implements in order to stand in the table.
//!
//! Callers check every length against the table first, so an implementation gets inputs and output
//! buffers of exactly its own sizes.

#[cfg(not(target_os = "none"))]
pub(crate) mod composite;
#[cfg(not(target_os = "none"))]
pub(crate) mod curve;
#[cfg(not(target_os = "none"))]
pub(crate) mod foreign;
#[cfg(not(target_os = "none"))]
pub(crate) mod hqc;
#[cfg(not(target_os = "none"))]
pub(crate) mod liboqs;
#[cfg(not(target_os = "none"))]
pub(crate) mod mlkem;
#[cfg(not(target_os = "none"))]
pub(crate) mod sntrup;
#[cfg(not(target_os = "none"))]
mod spare;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;

use crate::private_key::Loaded;
#[cfg(not(target_os = "none"))]
use crate::private_key::SecretBytes;
use crate::{Entropy, Error, PrivateKeyParts};

/// What an attacker may do with one key pair, and so what the KEM may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Security {
    /// Safe for any number of decapsulations. Only such a KEM can be certified or pinned.
    IndCca,
    /// Safe for one decapsulation.
    IndOneCca,
    /// Claimed only for keys that are used once, as with plain Diffie-Hellman.
    EphemeralOnly,
}

impl fmt::Display for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::IndCca => "IND-CCA",
            Self::IndOneCca => "IND-1-CCA",
            Self::EphemeralOnly => "ephemeral only",
        })
    }
}

/// Lengths in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) public_key: usize,
    pub(crate) ciphertext: usize,
    pub(crate) secret: usize,
}

/// The sender's side of a KEM.
pub(crate) trait Encapsulate: Sync {
    /// Runs the input check on `public_key` too.
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error>;

    /// False if this build lacks the library behind the KEM.
    fn is_built(&self) -> bool {
        true
    }
}

/// A KEM for keys that are used once.
pub(crate) trait Ephemeral: Encapsulate {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Box<dyn EphemeralKey>, Error>;

    /// The batch beyond which keys get no cheaper. The pool leaves a KEM with 1 alone.
    fn batch_size(&self) -> usize {
        1
    }

    /// Makes `count` keys, from 2 to `batch_size`; or none, if so small a batch does not pay.
    #[cfg(not(target_os = "none"))]
    fn generate_batch(
        &self,
        count: usize,
        entropy: &mut dyn Entropy,
    ) -> Result<Vec<Box<dyn EphemeralKey>>, Error> {
        (0..count).map(|_| self.generate(entropy)).collect()
    }

    /// Runs encapsulation's input check ahead of time.
    #[cfg(not(target_os = "none"))]
    fn check_share(&self, _public_key: &[u8]) -> Result<(), Error> {
        Ok(())
    }

    /// Reads what [`EphemeralKey::export`] wrote for a curve.
    #[cfg(not(target_os = "none"))]
    fn import_scalar(&self, _scalar: &[u8]) -> Result<Box<dyn EphemeralKey>, Error> {
        Err(Error::private_key("this group has no scalar"))
    }
}

pub(crate) trait EphemeralKey: Send + Sync {
    fn public_key(&self) -> &[u8];

    fn decapsulate(self: Box<Self>, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error>;

    /// A way to decapsulate and keep the key, which an IND-1-CCA KEM must not have.
    #[cfg(not(target_os = "none"))]
    fn reusable(&self) -> Option<&dyn LongTermKey> {
        None
    }

    /// The seed of an ML-KEM key.
    #[cfg(not(target_os = "none"))]
    fn seed(&self) -> Option<&[u8]> {
        None
    }

    /// The expanded form of an ML-KEM key, or a curve's scalar.
    #[cfg(not(target_os = "none"))]
    fn export(&self) -> Option<SecretBytes> {
        None
    }
}

/// An IND-CCA KEM, for keys that are certified or pinned.
pub(crate) trait LongTerm: Encapsulate {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Loaded<dyn LongTermKey>, Error>;

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn LongTermKey>, Error>;

    fn check_public_key(&self, _public_key: &[u8]) -> Result<(), Error> {
        Ok(())
    }

    /// Does ahead of time the work that depends on the key alone, if there is any.
    fn prepare(&self, _public_key: &[u8]) -> Option<Box<dyn PreparedKey>> {
        None
    }
}

pub(crate) trait LongTermKey: Send + Sync {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error>;
}

pub(crate) trait PreparedKey: Send + Sync {
    fn encapsulate(
        &self,
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error>;
}

/// Hands on the secret of an ML-KEM operation.
pub(crate) fn deliver(
    result: &Result<mlkem_avx512::SharedSecret, mlkem_avx512::Error>,
    secret: &mut [u8],
) -> Result<(), Error> {
    secret.copy_from_slice(result.as_ref().map_err(peer_error)?.as_bytes());
    Ok(())
}

/// Lengths have been checked by now, which leaves two things for a peer to get wrong.
pub(crate) fn peer_error(error: &mlkem_avx512::Error) -> Error {
    match error {
        mlkem_avx512::Error::ModulusCheck => {
            Error::InvalidPublicKey("an ML-KEM coefficient is 3329 or more")
        }
        mlkem_avx512::Error::TagMismatch => {
            Error::InvalidCiphertext("its confirmation tag is wrong")
        }
        _ => Error::Internal("ML-KEM"),
    }
}
