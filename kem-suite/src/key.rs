//! What certificates and key files need to know about a long-term key.

use std::fmt;
use std::str::FromStr;

use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::names::Row;
use crate::{AuthKem, Error, SignatureAlgorithm};

/// The algorithm of a long-term key. Each kind has its own handshake, and there will be no third.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyAlgorithm {
    /// A key that authenticates by decapsulating.
    Kem(AuthKem),
    /// A key that signs.
    Signature(SignatureAlgorithm),
}

impl KeyAlgorithm {
    /// Every algorithm of this build, the KEMs first.
    pub fn all() -> Vec<Self> {
        Self::built().collect()
    }

    /// The algorithm whose [`algorithm_id`](Self::algorithm_id) is `id`.
    ///
    /// RSA keys of all sizes share one identifier, which gives [`SignatureAlgorithm::RSA_2048`].
    /// A key that is then loaded reports its own size.
    pub fn from_algorithm_id(id: &[u8]) -> Result<Self, Error> {
        Self::rows()
            .find(|algorithm| algorithm.algorithm_id() == id)
            .ok_or(Error::UnknownKeyAlgorithm)?
            .if_built()
    }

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

impl Row for KeyAlgorithm {
    const KIND: &'static str = "key algorithm";

    fn rows() -> impl Iterator<Item = Self> {
        AuthKem::rows()
            .map(Self::Kem)
            .chain(SignatureAlgorithm::rows().map(Self::Signature))
    }

    fn row_name(self) -> &'static str {
        self.name()
    }

    fn is_built(self) -> bool {
        match self {
            Self::Kem(kem) => kem.is_built(),
            Self::Signature(algorithm) => algorithm.is_built(),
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

/// Ignores case, hyphens and underscores.
impl FromStr for KeyAlgorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::named(name)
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

/// How the `privateKey` field of PKCS#8 wraps an algorithm's [`PrivateKeyParts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PrivateKeyFormat {
    /// The `CHOICE` of seed, expanded key or both (RFC 9935 and RFC 9881): ML-KEM and ML-DSA.
    SeedOrExpanded,
    /// [`PrivateKeyParts::Whole`] in a further `OCTET STRING`: X25519, Ed25519 and Falcon.
    OctetString,
    /// [`PrivateKeyParts::Whole`] as it is. For ECDSA that is a DER `ECPrivateKey`, and for RSA a
    /// DER `RSAPrivateKey`.
    Bare,
}

/// A private key's secret bytes, free of PKCS#8 framing.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum PrivateKeyParts<'a> {
    /// An ML-KEM or ML-DSA seed.
    Seed(&'a [u8]),
    /// An expanded ML-KEM or ML-DSA key.
    Expanded(&'a [u8]),
    /// A seed, and the key that it must expand to.
    Both {
        /// The seed.
        seed: &'a [u8],
        /// The expanded key.
        expanded: &'a [u8],
    },
    /// A key of any other algorithm; each of those has one form.
    Whole(&'a [u8]),
}

impl<'a> PrivateKeyParts<'a> {
    pub(crate) fn whole(self) -> Result<&'a [u8], Error> {
        match self {
            Self::Whole(bytes) => Ok(bytes),
            _ => Err(Error::private_key(
                "this algorithm has no seed or expanded form",
            )),
        }
    }

    pub(crate) fn not_seed_or_expanded() -> Error {
        Error::private_key("expected a seed, an expanded key or both")
    }
}

impl fmt::Debug for PrivateKeyParts<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Seed(_) => "Seed(..)",
            Self::Expanded(_) => "Expanded(..)",
            Self::Both { .. } => "Both { .. }",
            Self::Whole(_) => "Whole(..)",
        })
    }
}

pub(crate) type SecretBytes = Zeroizing<Vec<u8>>;

/// The bytes that a loaded private key keeps for export.
pub(crate) enum StoredKey {
    Expandable {
        seed: Option<SecretBytes>,
        expanded: SecretBytes,
    },
    Whole(SecretBytes),
}

impl StoredKey {
    pub(crate) fn whole(bytes: &[u8]) -> Self {
        Self::Whole(bytes.to_vec().into())
    }

    /// Keeps the seed of `parts`, if any, beside the key that loading them gave. Fails if `parts`
    /// also hold an expanded key, and it is another.
    pub(crate) fn expandable(
        parts: PrivateKeyParts<'_>,
        expanded: SecretBytes,
    ) -> Result<Self, Error> {
        let seed = match parts {
            PrivateKeyParts::Both {
                expanded: given, ..
            } if !bool::from(given.ct_eq(&expanded)) => {
                return Err(Error::private_key("the seed and the expanded key disagree"));
            }
            PrivateKeyParts::Seed(seed) | PrivateKeyParts::Both { seed, .. } => {
                Some(seed.to_vec().into())
            }
            PrivateKeyParts::Expanded(_) | PrivateKeyParts::Whole(_) => None,
        };
        Ok(Self::Expandable { seed, expanded })
    }

    pub(crate) fn shortest(&self) -> PrivateKeyParts<'_> {
        match self {
            Self::Expandable {
                seed: Some(seed), ..
            } => PrivateKeyParts::Seed(seed),
            Self::Expandable {
                seed: None,
                expanded,
            } => PrivateKeyParts::Expanded(expanded),
            Self::Whole(bytes) => PrivateKeyParts::Whole(bytes),
        }
    }

    pub(crate) fn expanded(&self) -> Option<&[u8]> {
        match self {
            Self::Expandable { expanded, .. } => Some(expanded),
            Self::Whole(_) => None,
        }
    }
}

/// A private key that passed its checks. `K` is the trait through which it is used.
pub(crate) struct Loaded<K: ?Sized> {
    pub(crate) key: Box<K>,
    pub(crate) public: Vec<u8>,
    pub(crate) stored: StoredKey,
}

pub(crate) fn check_private_len(object: &str, expected: usize, bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() == expected {
        return Ok(());
    }
    Err(Error::private_key(format_args!(
        "the {object} has {} bytes, expected {expected}",
        bytes.len()
    )))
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
