//! What certificates and key files need to know about the algorithm of a long-term key.

use core::fmt;

use crate::{AuthKem, PrivateKeyFormat, SignatureAlgorithm};

/// The algorithm of a long-term key. Each kind has its own handshake, and there will be no third.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyAlgorithm {
    /// A key that authenticates by decapsulating.
    Kem(AuthKem),
    /// A key that signs.
    Signature(SignatureAlgorithm),
}

impl KeyAlgorithm {
    /// The name, such as `ML-KEM-768`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kem(kem) => kem.name(),
            Self::Signature(algorithm) => algorithm.name(),
        }
    }

    /// The key's object identifier, in dotted form.
    pub fn oid(self) -> &'static str {
        self.encoding().oid
    }

    /// The key's DER `AlgorithmIdentifier` without the outer `SEQUENCE` tag and length, as
    /// `rustls-pki-types` holds one.
    pub fn algorithm_id(self) -> &'static [u8] {
        self.encoding().id.as_bytes()
    }

    /// The bit that a leaf's keyUsage must hold.
    pub fn key_usage(self) -> KeyUsage {
        match self {
            Self::Kem(kem) => kem.0.usage,
            Self::Signature(_) => KeyUsage::DigitalSignature,
        }
    }

    /// What the `privateKey` field of a PKCS#8 file holds.
    pub fn private_key_format(self) -> PrivateKeyFormat {
        self.encoding().format
    }

    /// Whether a key fits in a certificate. One that does not can still be pinned.
    pub fn is_certifiable(self) -> bool {
        match self {
            Self::Kem(kem) => kem.is_certifiable(),
            Self::Signature(_) => true,
        }
    }

    /// Whether a peer's leaf may hold such a key without its being named: true for the standard
    /// KEMs and signatures, except SLH-DSA.
    pub fn is_standard_leaf(self) -> bool {
        match self {
            Self::Kem(kem) => kem.is_standard(),
            #[cfg(not(target_os = "none"))]
            Self::Signature(algorithm) if algorithm.0.signs_slowly => false,
            Self::Signature(algorithm) => algorithm.is_standard(),
        }
    }

    /// Whether the algorithm is believed to resist a quantum computer.
    pub fn is_post_quantum(self) -> bool {
        match self {
            Self::Kem(kem) => kem.is_post_quantum(),
            Self::Signature(algorithm) => algorithm.is_post_quantum(),
        }
    }

    fn encoding(self) -> &'static KeyEncoding {
        match self {
            Self::Kem(kem) => &kem.0.encoding,
            Self::Signature(algorithm) => &algorithm.0.encoding,
        }
    }
}

impl From<AuthKem> for KeyAlgorithm {
    fn from(kem: AuthKem) -> Self {
        Self::Kem(kem)
    }
}

impl From<SignatureAlgorithm> for KeyAlgorithm {
    fn from(algorithm: SignatureAlgorithm) -> Self {
        Self::Signature(algorithm)
    }
}

impl fmt::Display for KeyAlgorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The bits of X.509's keyUsage extension (RFC 5280, section 4.2.1.3) that a TLS leaf can need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyUsage {
    /// Bit 0, for signing keys.
    DigitalSignature,
    /// Bit 2, for KEM keys.
    KeyEncipherment,
    /// Bit 4, for X25519 keys.
    KeyAgreement,
}

/// How X.509 and PKCS#8 name and wrap one algorithm's keys.
pub(crate) struct KeyEncoding {
    pub(crate) oid: &'static str,
    pub(crate) id: AlgorithmId,
    pub(crate) format: PrivateKeyFormat,
}

impl KeyEncoding {
    pub(crate) const fn new(oid: &'static str, format: PrivateKeyFormat) -> Self {
        Self {
            oid,
            id: AlgorithmId::new(oid),
            format,
        }
    }
}

/// The contents of a DER `AlgorithmIdentifier`, built at compile time from dotted OIDs.
pub(crate) struct AlgorithmId {
    bytes: [u8; 64],
    len: usize,
}

impl AlgorithmId {
    pub(crate) const fn new(oid: &str) -> Self {
        Self {
            bytes: [0; 64],
            len: 0,
        }
        .and_oid(oid)
    }

    pub(crate) const fn and_oid(self, oid: &str) -> Self {
        self.and(0x06, der::oid::ObjectIdentifier::new_unwrap(oid).as_bytes())
    }

    pub(crate) const fn and_null(self) -> Self {
        self.and(0x05, &[])
    }

    pub(crate) const fn as_bytes(&self) -> &[u8] {
        self.bytes.split_at(self.len).0
    }

    const fn and(mut self, tag: u8, value: &[u8]) -> Self {
        self.bytes[self.len] = tag;
        self.bytes[self.len + 1] = value.len() as u8;
        let (_, rest) = self.bytes.split_at_mut(self.len + 2);
        rest.split_at_mut(value.len()).0.copy_from_slice(value);
        self.len += 2 + value.len();
        self
    }
}
