//! What a signature algorithm implements in order to stand in the table.

#[cfg(not(target_os = "none"))]
pub(crate) mod composite;
#[cfg(not(target_os = "none"))]
pub(crate) mod curve;
#[cfg(not(target_os = "none"))]
pub(crate) mod foreign;
#[cfg(not(target_os = "none"))]
pub(crate) mod liboqs;
#[cfg(not(target_os = "none"))]
pub(crate) mod mldsa;
#[cfg(not(target_os = "none"))]
pub(crate) mod rsa;
#[cfg(not(target_os = "none"))]
pub(crate) mod slhdsa;

use core::fmt;

use rustls_pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm};

use crate::key_algorithm::AlgorithmId;
#[cfg(not(target_os = "none"))]
use crate::private_key::Loaded;
#[cfg(not(target_os = "none"))]
use crate::{Error, PrivateKeyParts};

#[cfg(not(target_os = "none"))]
const GENERATION_FAILED: Error = Error::Internal("key generation");
#[cfg(not(target_os = "none"))]
const SIGNING_FAILED: Error = Error::Internal("signing");

pub(crate) trait Family: Sync {
    #[cfg(not(target_os = "none"))]
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error>;

    /// Checks that the key is consistent.
    #[cfg(not(target_os = "none"))]
    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error>;

    /// False if this build lacks the library behind the algorithm.
    fn is_built(&self) -> bool {
        true
    }
}

/// The family of an algorithm that only verifies.
#[cfg(target_os = "none")]
impl Family for () {}

#[cfg(not(target_os = "none"))]
pub(crate) trait Signer: Send + Sync {
    /// `scheme` is one that the key's row lists.
    fn sign(&self, scheme: u16, message: &[u8]) -> Result<Vec<u8>, Error>;
}

/// Whether the signature (third) on the message (second) is good under the public key (first).
pub(crate) type Verify = fn(&[u8], &[u8], &[u8]) -> bool;

/// A verifier that webpki lacks, for an algorithm whose keys and signatures share one identifier.
pub(crate) struct Verifier {
    pub(crate) name: &'static str,
    pub(crate) id: &'static AlgorithmId,
    pub(crate) verify: Verify,
}

impl SignatureVerificationAlgorithm for Verifier {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        (self.verify)(public_key, message, signature)
            .then_some(())
            .ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        AlgorithmIdentifier::from_slice(self.id.as_bytes())
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.public_key_alg_id()
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
