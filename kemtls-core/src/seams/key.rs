//! Who holds our private key.

use alloc::sync::Arc;
use alloc::vec::Vec;

use kem_certs::PrivateKey;
use kem_suite::{KeyAlgorithm, SharedSecret};
use zeroize::Zeroizing;

use super::Refusal;
use crate::{Error, Violation};

/// A private key that this process cannot read, such as one in an HSM. See
/// [`Identity::with_external_key`](crate::Identity::with_external_key).
///
/// It is called on the thread that drives the connection, which waits for the answer. A refusal
/// sends `internal_error`, and no other credential is tried. Implement the method of the key's kind.
pub trait ExternalKey: Send + Sync {
    /// The KEM's own shared secret, without HPKE. The library wipes it.
    ///
    /// The ciphertext has the right length, and is otherwise a stranger's choice.
    fn decapsulate(&self, ciphertext: &[u8]) -> Result<Vec<u8>, Refusal> {
        let _ = ciphertext;
        Err(Refusal::new("this key cannot decapsulate"))
    }

    /// Signs `message`, which is not hashed yet, under a TLS `SignatureScheme` of the key.
    fn sign(&self, scheme: u16, message: &[u8]) -> Result<Vec<u8>, Refusal> {
        let _ = (scheme, message);
        Err(Refusal::new("this key cannot sign"))
    }
}

pub(crate) trait OwnKey: Send + Sync {
    fn algorithm(&self) -> KeyAlgorithm;

    /// Returns HPKE's export.
    fn decapsulate(
        &self,
        ciphertext: &[u8],
        info: &[u8],
        context: &[u8],
    ) -> Result<SharedSecret, Error>;

    #[cfg(not(target_os = "none"))]
    fn sign(&self, scheme: u16, message: &[u8]) -> Result<Vec<u8>, Error>;
}

impl OwnKey for PrivateKey {
    fn algorithm(&self) -> KeyAlgorithm {
        self.public_key().algorithm()
    }

    fn decapsulate(
        &self,
        ciphertext: &[u8],
        info: &[u8],
        context: &[u8],
    ) -> Result<SharedSecret, Error> {
        let key = self.as_kem().ok_or(Violation::BadEncapsulation)?;
        key.decapsulate(ciphertext, info, context)
            .map_err(|error| Error::from_kem(error, Violation::BadEncapsulation))
    }

    #[cfg(not(target_os = "none"))]
    fn sign(&self, scheme: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        let key = self
            .as_signing()
            .ok_or(Error::KeyNotAccepted(self.algorithm()))?;
        Ok(key.sign(scheme, message)?)
    }
}

pub(crate) struct External(pub(crate) KeyAlgorithm, pub(crate) Arc<dyn ExternalKey>);

impl OwnKey for External {
    fn algorithm(&self) -> KeyAlgorithm {
        self.0
    }

    fn decapsulate(
        &self,
        ciphertext: &[u8],
        info: &[u8],
        context: &[u8],
    ) -> Result<SharedSecret, Error> {
        let kem = match self.0 {
            KeyAlgorithm::Kem(kem) if ciphertext.len() == kem.ciphertext_len() => kem,
            _ => return Err(Violation::BadEncapsulation.into()),
        };
        let secret = Zeroizing::new(self.1.decapsulate(ciphertext).map_err(Error::ExternalKey)?);
        kem.export(&secret, info, context)
            .map_err(|error| Error::ExternalKey(Refusal::new(error)))
    }

    #[cfg(not(target_os = "none"))]
    fn sign(&self, scheme: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature = self.1.sign(scheme, message).map_err(Error::ExternalKey)?;
        if !(1..=usize::from(u16::MAX)).contains(&signature.len()) {
            return Err(Error::ExternalKey(Refusal::new(
                "its signature is empty, or too long for TLS",
            )));
        }
        Ok(signature)
    }
}
