//! Public keys.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use der::asn1::{AnyRef, BitStringRef};
use der::{Encode, Tag};
use kem_suite::{KemPublicKey, KeyAlgorithm, VerifyingKey};
use rustls_pki_types::CertificateDer;

use super::{refused, sha256};
use crate::error::DerContext;
use crate::x509::{Cert, Spki, split_spki};
use crate::{Document, DocumentKind, Error, ErrorKind, files};

/// A KEM or signature public key that passed its input check. Clones share their memory.
#[derive(Clone)]
pub struct PublicKey {
    spki: Arc<[u8]>,
    key: Key,
}

#[derive(Clone)]
pub(super) enum Key {
    Kem(KemPublicKey),
    Verifying(VerifyingKey),
}

impl PublicKey {
    /// Reads a DER SubjectPublicKeyInfo.
    pub fn from_spki(spki: &[u8]) -> Result<Self, Error> {
        let (id, bytes) = split_spki(spki).reading("public key")?;
        let key = match super::algorithm(id)? {
            KeyAlgorithm::Kem(kem) => KemPublicKey::from_bytes(kem, bytes).map(Key::Kem),
            KeyAlgorithm::Signature(algorithm) => {
                VerifyingKey::from_bytes(algorithm, bytes).map(Key::Verifying)
            }
        };
        Ok(Self {
            key: key.map_err(refused)?,
            spki: spki.into(),
        })
    }

    /// Takes the key out of a certificate, which is not validated.
    pub fn of_certificate(certificate: &CertificateDer<'_>) -> Result<Self, Error> {
        Self::from_spki(Cert::parse(certificate)?.spki())
    }

    /// Reads a file, PEM or DER, that holds a chain or a public key. Of a chain it takes the leaf's key.
    ///
    /// If it holds both, they must agree.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        let holds_none = |error: &Error| error.kind() == ErrorKind::WrongContents;
        let stated = Document::select_one(file, &[DocumentKind::PublicKey])
            .and_then(|document| Self::from_spki(document.der()));
        let certified = files::parse_chain(file).and_then(|chain| Self::of_certificate(&chain[0]));
        match (stated, certified) {
            (Ok(stated), Ok(certified)) if stated != certified => Err(Error::new(
                ErrorKind::KeyMismatch,
                "it holds a public key and a certificate for another key; keep only one",
            )),
            (stated, Err(no_chain)) if holds_none(&no_chain) => stated,
            (Err(damaged), _) if !holds_none(&damaged) => Err(damaged),
            (_, certified) => certified,
        }
    }

    pub(super) fn new(key: Key) -> Result<Self, Error> {
        Ok(Self {
            spki: encode_spki(key.algorithm(), key.bytes()).encoding()?.into(),
            key,
        })
    }

    /// The key's algorithm.
    pub fn algorithm(&self) -> KeyAlgorithm {
        self.key.algorithm()
    }

    /// The DER SubjectPublicKeyInfo.
    pub fn spki(&self) -> &[u8] {
        &self.spki
    }

    /// The key itself, without the ASN.1 around it.
    pub fn as_bytes(&self) -> &[u8] {
        self.key.bytes()
    }

    /// SHA-256 of [`spki`](Self::spki), by which a handshake names a pre-distributed key.
    pub fn fingerprint(&self) -> [u8; 32] {
        sha256(&self.spki)
    }

    /// As [`fingerprint`](Self::fingerprint), but the same for the forms of a key that one secret
    /// serves, such as a compressed and an uncompressed point. A list of leaked keys goes by this.
    ///
    /// An X-Wing or composite key has the identifier of its ML-KEM or ML-DSA half.
    pub fn secret_id(&self) -> [u8; 32] {
        super::secret_id(&self.spki)
    }

    /// The key, if it is a KEM's.
    pub fn as_kem(&self) -> Option<&KemPublicKey> {
        match &self.key {
            Key::Kem(key) => Some(key),
            Key::Verifying(_) => None,
        }
    }

    /// The key, if it checks signatures.
    pub fn as_verifying(&self) -> Option<&VerifyingKey> {
        match &self.key {
            Key::Verifying(key) => Some(key),
            Key::Kem(_) => None,
        }
    }

    /// The key as a `PUBLIC KEY` file.
    pub fn to_pem(&self) -> String {
        Document::new(DocumentKind::PublicKey, self.spki()).to_pem()
    }

    pub(crate) fn require_kem(&self) -> Result<&KemPublicKey, Error> {
        self.as_kem().ok_or_else(|| self.not_a_kem())
    }

    pub(super) fn not_a_kem(&self) -> Error {
        Error::refused(format!(
            "this needs a KEM key; an {} key signs its request instead",
            self.algorithm()
        ))
    }
}

pub(super) fn encode_spki(algorithm: KeyAlgorithm, key: &[u8]) -> der::Result<Vec<u8>> {
    Spki {
        algorithm: AnyRef::new(Tag::Sequence, algorithm.algorithm_id())?,
        key: BitStringRef::from_bytes(key)?,
    }
    .to_der()
}

impl Key {
    fn algorithm(&self) -> KeyAlgorithm {
        match self {
            Self::Kem(key) => key.kem().into(),
            Self::Verifying(key) => key.algorithm().into(),
        }
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Kem(key) => key.as_bytes(),
            Self::Verifying(key) => key.as_bytes(),
        }
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.spki == other.spki
    }
}

impl Eq for PublicKey {}

impl Hash for PublicKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.spki.hash(state);
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "PublicKey({}, {})",
            self.algorithm(),
            hex::encode(self.fingerprint())
        )
    }
}
