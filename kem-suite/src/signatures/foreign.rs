//! Runs a [`Signature`] from another crate behind the table's traits.

use std::fmt;

use rustls_pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm};

use super::{Family, Signer};
use crate::key_algorithm::AlgorithmId;
use crate::private_key::{Loaded, SecretBytes, StoredKey};
use crate::{Error, PrivateKeyParts};

/// A signature algorithm whose keys are byte strings, and last only as long as the process.
///
/// This is shared with the project's lab, and is not part of the API.
pub trait Signature: Send + Sync {
    /// The length of every public key.
    fn public_key_len(&self) -> usize;

    /// Makes a public key and its private key.
    fn generate(&self) -> (Vec<u8>, Vec<u8>);

    /// Signs a message.
    fn sign(&self, private_key: &[u8], message: &[u8]) -> Vec<u8>;

    /// Whether the signature is good. All three may have any length.
    fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool;
}

pub(crate) struct Foreign {
    pub(crate) name: &'static str,
    pub(crate) id: &'static AlgorithmId,
    pub(crate) algorithm: &'static dyn Signature,
}

impl Family for Foreign {
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
        let (public, private) = self.algorithm.generate();
        Ok(Loaded {
            stored: StoredKey::whole(&private),
            key: Box::new(Key(self.algorithm, private.into())),
            public,
        })
    }

    fn import(&self, _: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
        Err(Error::private_key("this algorithm has no key files"))
    }
}

struct Key(&'static dyn Signature, SecretBytes);

impl Signer for Key {
    fn sign(&self, _: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(self.0.sign(&self.1, message))
    }
}

impl SignatureVerificationAlgorithm for Foreign {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let is_good = self.algorithm.verify(public_key, message, signature);
        is_good.then_some(()).ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        AlgorithmIdentifier::from_slice(self.id.as_bytes())
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.public_key_alg_id()
    }
}

impl fmt::Debug for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
