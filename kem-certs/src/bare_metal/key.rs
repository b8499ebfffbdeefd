//! KEM keys.

use alloc::sync::Arc;
use alloc::vec::Vec;

use kem_suite::{AuthKem, KemPrivateKey, KemPublicKey, KeyAlgorithm, PrivateKeyParts};
use rustls_pki_types::CertificateDer;
use sha2::{Digest, Sha256};

use super::fields::{BIT_STRING, INTEGER, OCTET_STRING, SEQUENCE, Values, key_and_usage};
use super::{Error, INVALID_KEY, MALFORMED, UNSUPPORTED_KEY};

/// A public KEM key that passed its input check. Clones share their memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    key: KemPublicKey,
    fingerprint: [u8; 32],
}

impl PublicKey {
    /// Reads a DER SubjectPublicKeyInfo.
    pub fn from_spki(spki: &[u8]) -> Result<Self, Error> {
        let mut fields = Values(spki).enter(SEQUENCE).ok_or(MALFORMED)?;
        let kem = kem(fields.take(SEQUENCE))?;
        let Some(Values([0, key @ ..])) = fields.enter(BIT_STRING) else {
            return Err(MALFORMED);
        };
        Ok(Self {
            key: KemPublicKey::from_bytes(kem, key).or(Err(INVALID_KEY))?,
            fingerprint: Sha256::digest(spki).into(),
        })
    }

    /// Takes the key out of a certificate, which is not validated.
    pub fn of_certificate(certificate: &CertificateDer<'_>) -> Result<Self, Error> {
        Self::from_spki(key_and_usage(certificate).ok_or(MALFORMED)?.0)
    }

    /// The key's algorithm.
    pub fn algorithm(&self) -> KeyAlgorithm {
        self.key.kem().into()
    }

    /// SHA-256 of its SubjectPublicKeyInfo, by which a handshake names a pre-distributed key.
    pub fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }

    /// The key, which here is always a KEM's.
    pub fn as_kem(&self) -> Option<&KemPublicKey> {
        Some(&self.key)
    }
}

/// A private KEM key. Clones share it, and the last one wipes it.
#[derive(Clone, Debug)]
pub struct PrivateKey(Arc<(KemPrivateKey, PublicKey)>);

impl PrivateKey {
    /// Reads an ML-KEM key in PKCS#8 DER that has its seed (RFC 9935, section 6).
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        const SEED: u8 = 0x80;
        let mut fields = Values(file).enter(SEQUENCE).ok_or(MALFORMED)?;
        fields.take(INTEGER).ok_or(MALFORMED)?;
        let kem = kem(fields.take(SEQUENCE))?;
        let mut choice = Values(fields.take(OCTET_STRING).ok_or(MALFORMED)?);
        let parts = choice.take(SEED).map(PrivateKeyParts::Seed).or_else(|| {
            let mut both = choice.enter(SEQUENCE)?;
            let (seed, expanded) = (both.take(OCTET_STRING)?, both.take(OCTET_STRING)?);
            Some(PrivateKeyParts::Both { seed, expanded })
        });
        let parts = parts.ok_or(Error("a private key lacks its seed"))?;
        let key = KemPrivateKey::import(kem, parts).or(Err(INVALID_KEY))?;
        let public = PublicKey {
            fingerprint: Sha256::digest(spki(key.public_key())).into(),
            key: key.public_key().clone(),
        };
        Ok(Self(Arc::new((key, public))))
    }

    /// The key's algorithm.
    pub fn algorithm(&self) -> KeyAlgorithm {
        self.public_key().algorithm()
    }

    /// The public half.
    pub fn public_key(&self) -> &PublicKey {
        &self.0.1
    }

    /// The key, which here is always a KEM's.
    pub fn as_kem(&self) -> Option<&KemPrivateKey> {
        Some(&self.0.0)
    }
}

/// Looks up the contents of an AlgorithmIdentifier.
fn kem(id: Option<&[u8]>) -> Result<AuthKem, Error> {
    match KeyAlgorithm::from_algorithm_id(id.ok_or(MALFORMED)?) {
        Ok(KeyAlgorithm::Kem(kem)) => Ok(kem),
        _ => Err(UNSUPPORTED_KEY),
    }
}

/// Every ML-KEM key has a length of two bytes, and its identifier one of one.
fn spki(key: &KemPublicKey) -> Vec<u8> {
    let (id, key) = (KeyAlgorithm::Kem(key.kem()).algorithm_id(), key.as_bytes());
    let header = |tag, len: usize| [tag, 0x82, (len >> 8) as u8, len as u8];
    let whole = header(SEQUENCE, 2 + id.len() + 5 + key.len());
    let bits = header(BIT_STRING, 1 + key.len());
    [
        &whole[..],
        &[SEQUENCE, id.len() as u8],
        id,
        &bits,
        &[0],
        key,
    ]
    .concat()
}
