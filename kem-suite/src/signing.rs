//! Signature algorithms and their public keys, for certificates and for signed handshakes.

use alloc::sync::Arc;
use core::fmt;

use rustls_pki_types::SignatureVerificationAlgorithm;

use crate::Error;
use crate::error::check_len;
use crate::key_algorithm::{AlgorithmId, KeyEncoding};
use crate::names::{PRIVATE_USE, handle_traits};
use crate::signatures::Family;

/// A kind of signing key.
///
/// The RSA rows differ in the size of key that they generate. They have the same schemes, and each
/// verifies under keys of 2048 to 8192 bits. A loaded key belongs to the largest row that it reaches.
#[derive(Clone, Copy)]
pub struct SignatureAlgorithm(pub(crate) &'static SignatureRow);

impl SignatureAlgorithm {
    /// The name, such as `ML-DSA-65`.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Whether a chain may bear its signatures without its being named: true if its code points
    /// are not for private use. For leaves, see [`KeyAlgorithm::is_standard_leaf`](crate::KeyAlgorithm::is_standard_leaf).
    pub fn is_standard(self) -> bool {
        self.certificate_schemes()
            .iter()
            .all(|&scheme| scheme < PRIVATE_USE)
    }

    /// Whether the algorithm is believed to resist a quantum computer.
    pub fn is_post_quantum(self) -> bool {
        self.0.post_quantum
    }

    /// The schemes that a TLS 1.3 `CertificateVerify` may use; none if the algorithm is only for CAs.
    pub fn handshake_schemes(self) -> &'static [u16] {
        self.0.handshake_schemes
    }

    /// The schemes that stand for this algorithm in `signature_algorithms_cert`.
    pub fn certificate_schemes(self) -> &'static [u16] {
        self.0.certificate_schemes
    }

    /// The DER `AlgorithmIdentifier` of what [`sign_certificate`](crate::SigningKey::sign_certificate) makes, without the
    /// outer `SEQUENCE` tag and length.
    pub fn signature_algorithm_id(self) -> &'static [u8] {
        self.0.signature_id.as_bytes()
    }

    /// The verifiers for every kind of X.509 signature that such a key may make, as webpki takes them.
    pub fn verification_algorithms(self) -> &'static [&'static dyn SignatureVerificationAlgorithm] {
        self.0.verifiers
    }

    pub(crate) fn scheme_index(self, scheme: u16) -> Result<usize, Error> {
        let index = self
            .handshake_schemes()
            .iter()
            .position(|&allowed| allowed == scheme);
        index.ok_or(Error::WrongScheme {
            algorithm: self.name(),
            scheme,
        })
    }

    /// Checks `public_key`, and returns the row that it belongs to.
    fn of_key(self, public_key: &[u8]) -> Result<Self, Error> {
        match self.0.public_key {
            PublicKeyShape::Bytes(len) => check_len(self.name(), "public key", len, public_key)?,
            // RFC 5480, section 2.2.
            PublicKeyShape::Point { field_len } => match public_key.first() {
                Some(2 | 3) => check_len(self.name(), "public key", 1 + field_len, public_key)?,
                Some(4) => check_len(self.name(), "public key", 1 + 2 * field_len, public_key)?,
                _ => return Err(Error::InvalidPublicKey("it is not an encoded point")),
            },
            PublicKeyShape::Sized { row_of } => return row_of(public_key),
        }
        Ok(self)
    }
}

handle_traits!(SignatureAlgorithm, name);

/// A public key that checks signatures. Clones share their memory.
#[derive(Clone, PartialEq, Eq)]
pub struct VerifyingKey {
    algorithm: SignatureAlgorithm,
    bytes: Arc<[u8]>,
}

impl VerifyingKey {
    /// Checks the form of a raw public key. Any RSA row reads an RSA key of any allowed size.
    pub fn from_bytes(algorithm: SignatureAlgorithm, bytes: &[u8]) -> Result<Self, Error> {
        Ok(Self {
            algorithm: algorithm.of_key(bytes)?,
            bytes: bytes.into(),
        })
    }

    /// The key's algorithm.
    pub fn algorithm(&self) -> SignatureAlgorithm {
        self.algorithm
    }

    /// The raw key, as in a `SubjectPublicKeyInfo`'s bit string.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Checks a handshake's signature. `scheme` must be one of
    /// [`SignatureAlgorithm::handshake_schemes`].
    pub fn verify(&self, scheme: u16, message: &[u8], signature: &[u8]) -> Result<(), Error> {
        let verifier = self.algorithm.0.verifiers[self.algorithm.scheme_index(scheme)?];
        verifier
            .verify_signature(&self.bytes, message, signature)
            .map_err(|_| Error::BadSignature)
    }
}

impl fmt::Debug for VerifyingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyingKey")
            .field("algorithm", &self.algorithm)
            .finish_non_exhaustive()
    }
}

pub(crate) struct SignatureRow {
    pub(crate) name: &'static str,
    pub(crate) encoding: KeyEncoding,
    pub(crate) public_key: PublicKeyShape,
    pub(crate) handshake_schemes: &'static [u16],
    /// The first is the one that we sign certificates with, and `signature_id` is its identifier.
    pub(crate) certificate_schemes: &'static [u16],
    pub(crate) signature_id: AlgorithmId,
    /// Starts with one for each handshake scheme, in their order.
    pub(crate) verifiers: &'static [&'static dyn SignatureVerificationAlgorithm],
    pub(crate) post_quantum: bool,
    /// Too slowly for a handshake that nobody asked for.
    #[cfg(not(target_os = "none"))]
    pub(crate) signs_slowly: bool,
    pub(crate) family: &'static dyn Family,
}

pub(crate) enum PublicKeyShape {
    Bytes(usize),
    Point {
        field_len: usize,
    },
    /// Several rows share the key's identifier, and its size chooses among them.
    Sized {
        row_of: fn(&[u8]) -> Result<SignatureAlgorithm, Error>,
    },
}
