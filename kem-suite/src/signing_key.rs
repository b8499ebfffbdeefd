//! Private keys that sign certificates and handshakes.

use std::fmt;

use crate::private_key::{Loaded, StoredKey};
use crate::signatures::Signer;
use crate::{Error, PrivateKeyParts, SignatureAlgorithm, VerifyingKey};

/// A private key that signs. It is wiped on drop.
pub struct SigningKey {
    key: Box<dyn Signer>,
    public: VerifyingKey,
    stored: StoredKey,
}

impl SigningKey {
    /// Makes a key from system entropy.
    pub fn generate(algorithm: SignatureAlgorithm) -> Result<Self, Error> {
        Self::new(algorithm, algorithm.0.family.generate()?)
    }

    /// Loads a key and checks that its parts belong together. Any RSA row reads an RSA key of any
    /// allowed size.
    pub fn import(
        algorithm: SignatureAlgorithm,
        parts: PrivateKeyParts<'_>,
    ) -> Result<Self, Error> {
        Self::new(algorithm, algorithm.0.family.import(parts)?)
    }

    /// The key in the shortest form that is known: for ML-DSA the seed, unless it came without one.
    pub fn export(&self) -> PrivateKeyParts<'_> {
        self.stored.shortest()
    }

    /// The expanded form of an ML-DSA key; `None` for other algorithms.
    pub fn export_expanded(&self) -> Option<&[u8]> {
        self.stored.expanded()
    }

    /// The key's algorithm.
    pub fn algorithm(&self) -> SignatureAlgorithm {
        self.public.algorithm()
    }

    /// The public half.
    pub fn public_key(&self) -> &VerifyingKey {
        &self.public
    }

    /// Signs a handshake. `scheme` must be one of [`SignatureAlgorithm::handshake_schemes`].
    pub fn sign(&self, scheme: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.algorithm().scheme_index(scheme)?;
        self.key.sign(scheme, message)
    }

    /// Signs a certificate, CRL or request, as [`SignatureAlgorithm::signature_algorithm_id`] says.
    pub fn sign_certificate(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.key
            .sign(self.algorithm().certificate_schemes()[0], message)
    }

    fn new(algorithm: SignatureAlgorithm, loaded: Loaded<dyn Signer>) -> Result<Self, Error> {
        let public =
            VerifyingKey::from_bytes(algorithm, &loaded.public).map_err(Error::private_key)?;
        Ok(Self {
            key: loaded.key,
            public,
            stored: loaded.stored,
        })
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey")
            .field("algorithm", &self.algorithm())
            .finish_non_exhaustive()
    }
}
