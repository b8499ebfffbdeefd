//! Private keys.

use std::fmt;
use std::sync::Arc;

use der::asn1::AnyRef;
use kem_suite::{KemPrivateKey, KeyAlgorithm, PrivateKeyParts, SigningKey};
use zeroize::Zeroizing;

use super::{PRIVATE_KEYS, PublicKey, pkcs8, public, refused};
use crate::error::DerContext;
use crate::{Document, DocumentKind, Error, ErrorKind, x509};

/// A KEM or signing key. Clones share it, and the last one wipes it.
#[derive(Clone)]
pub struct PrivateKey(Arc<Inner>);

struct Inner {
    key: Key,
    public: PublicKey,
    pkcs8: Document,
}

pub(super) enum Key {
    Kem(KemPrivateKey),
    Signing(SigningKey),
}

impl PrivateKey {
    /// Makes a key from system entropy.
    pub fn generate(algorithm: KeyAlgorithm) -> Result<Self, Error> {
        Self::new(Key::generate(algorithm)?)
    }

    /// Reads the one private key of a file, PEM or DER, and checks that it is consistent.
    ///
    /// The key is PKCS#8, or else PKCS#1 for RSA or SEC 1 for ECDSA. ML-KEM and ML-DSA keys can
    /// have the seed, the expanded key or both.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        let document = Document::select_one(file, PRIVATE_KEYS)?;
        match document.kind() {
            DocumentKind::PrivateKey => Self::from_der(document.der()),
            _ => Err(Error::new(
                ErrorKind::PassphraseNeeded,
                "the private key is encrypted; give its passphrase, or decrypt it with `openssl pkey`",
            )),
        }
    }

    pub(super) fn from_der(der: &[u8]) -> Result<Self, Error> {
        let (key, stated_public) = pkcs8::decode(der)?;
        let key = Self::new(key)?;
        if stated_public.is_some_and(|public| public != key.public_key().as_bytes()) {
            return Err(Error::invalid_key(
                "the public key beside it is another key's",
            ));
        }
        Ok(key)
    }

    pub(crate) fn import(
        algorithm: KeyAlgorithm,
        parts: PrivateKeyParts<'_>,
    ) -> Result<Self, Error> {
        Self::new(Key::import(algorithm, parts)?)
    }

    fn new(key: Key) -> Result<Self, Error> {
        let public = key.public()?;
        let pkcs8 = pkcs8::encode(public.algorithm(), key.export()).encoding()?;
        Ok(Self(Arc::new(Inner {
            key,
            public,
            pkcs8: Document::new(DocumentKind::PrivateKey, pkcs8),
        })))
    }

    /// The key's algorithm.
    pub fn algorithm(&self) -> KeyAlgorithm {
        self.0.public.algorithm()
    }

    /// The public half.
    pub fn public_key(&self) -> &PublicKey {
        &self.0.public
    }

    /// The key, if it is a KEM's.
    pub fn as_kem(&self) -> Option<&KemPrivateKey> {
        match &self.0.key {
            Key::Kem(key) => Some(key),
            Key::Signing(_) => None,
        }
    }

    /// The key, if it signs.
    pub fn as_signing(&self) -> Option<&SigningKey> {
        match &self.0.key {
            Key::Signing(key) => Some(key),
            Key::Kem(_) => None,
        }
    }

    /// The key as PKCS#8 in DER. An ML-KEM or ML-DSA key is its seed, unless it came without one.
    pub fn pkcs8(&self) -> &[u8] {
        self.0.pkcs8.der()
    }

    /// [`pkcs8`](Self::pkcs8) as a `PRIVATE KEY` file.
    pub fn to_pem(&self) -> Zeroizing<String> {
        self.0.pkcs8.to_pem().into()
    }

    pub(crate) fn require_kem(&self) -> Result<&KemPrivateKey, Error> {
        self.as_kem().ok_or_else(|| self.0.public.not_a_kem())
    }

    pub(crate) fn require_signing(&self) -> Result<&SigningKey, Error> {
        self.as_signing().ok_or_else(|| {
            Error::refused(format!(
                "this needs a signing key, and {} keys cannot sign",
                self.algorithm()
            ))
        })
    }

    /// See [`x509::sign_der`].
    pub(crate) fn sign_der(
        &self,
        body: impl FnOnce(AnyRef<'_>) -> der::Result<Vec<u8>>,
    ) -> Result<Vec<u8>, Error> {
        let key = self.require_signing()?;
        x509::sign_der(key.algorithm(), body, |body| key.sign_certificate(body))
    }
}

impl Key {
    pub(super) fn generate(algorithm: KeyAlgorithm) -> Result<Self, Error> {
        Ok(match algorithm {
            KeyAlgorithm::Kem(kem) => Self::Kem(KemPrivateKey::generate(kem)?),
            KeyAlgorithm::Signature(algorithm) => Self::Signing(SigningKey::generate(algorithm)?),
        })
    }

    pub(super) fn import(
        algorithm: KeyAlgorithm,
        parts: PrivateKeyParts<'_>,
    ) -> Result<Self, Error> {
        match algorithm {
            KeyAlgorithm::Kem(kem) => KemPrivateKey::import(kem, parts).map(Self::Kem),
            KeyAlgorithm::Signature(algorithm) => {
                SigningKey::import(algorithm, parts).map(Self::Signing)
            }
        }
        .map_err(refused)
    }

    pub(super) fn export(&self) -> PrivateKeyParts<'_> {
        match self {
            Self::Kem(key) => key.export(),
            Self::Signing(key) => key.export(),
        }
    }

    pub(super) fn expanded(&self) -> Option<&[u8]> {
        match self {
            Self::Kem(key) => key.export_expanded(),
            Self::Signing(key) => key.export_expanded(),
        }
    }

    pub(super) fn public(&self) -> Result<PublicKey, Error> {
        PublicKey::new(match self {
            Self::Kem(key) => public::Key::Kem(key.public_key().clone()),
            Self::Signing(key) => public::Key::Verifying(key.public_key().clone()),
        })
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrivateKey")
            .field("public", &self.0.public)
            .finish_non_exhaustive()
    }
}
