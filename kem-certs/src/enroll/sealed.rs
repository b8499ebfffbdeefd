//! The indirect method of RFC 9810: only the key's holder can read the certificate.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use der::asn1::OctetString;
use der::{Decode, Encode, Sequence};
use kem_suite::{SharedSecret, SystemEntropy};
use rustls_pki_types::CertificateDer;

use crate::error::DerContext;
use crate::x509::Raw;
use crate::{Credential, Document, DocumentKind, Error, PrivateKey, PublicKey};

/// HPKE's `info`. No other use of a key has it, so no response to a challenge opens a certificate.
const INFO: &[u8] = b"kem-certs sealed certificate v1";

/// A chain that is encrypted to the KEM key of its leaf.
///
/// The CA does not learn whether it was ever opened. Anyone can seal, so opening does not
/// replace validating the chain.
#[derive(Clone, Debug)]
pub struct SealedCertificate {
    document: Document,
    recipient: [u8; 32],
}

#[derive(Sequence)]
struct Body {
    recipient: OctetString,
    encapsulation: OctetString,
    ciphertext: OctetString,
}

impl SealedCertificate {
    /// Encrypts `chain` to the key of its first certificate.
    pub fn seal(chain: &[CertificateDer<'_>]) -> Result<Self, Error> {
        let leaf = chain
            .first()
            .ok_or_else(|| Error::refused("there is no certificate to seal"))?;
        let key = PublicKey::of_certificate(leaf)?;
        let recipient = key.fingerprint();
        let (encapsulation, secret) =
            key.require_kem()?
                .encapsulate(INFO, &recipient, &mut SystemEntropy)?;

        let mut data = chain
            .iter()
            .map(|der| Raw(der))
            .collect::<Vec<_>>()
            .to_der()
            .encoding()?;
        let (cipher, nonce) = cipher(&secret);
        cipher
            .seal_in_place_append_tag(nonce, Aad::empty(), &mut data)
            .map_err(|_| Error::refused("the chain cannot be encrypted"))?;
        let body = Body {
            recipient: OctetString::new(recipient).encoding()?,
            encapsulation: OctetString::new(encapsulation).encoding()?,
            ciphertext: OctetString::new(data).encoding()?,
        };
        Ok(Self {
            document: super::wrap(DocumentKind::SealedCertificate, &body)?,
            recipient,
        })
    }

    /// Decrypts the chain, and checks that its leaf is for `key`.
    pub fn open(&self, key: &PrivateKey) -> Result<Credential, Error> {
        if key.public_key().fingerprint() != self.recipient {
            return Err(Error::key_mismatch());
        }
        let damaged = || Error::malformed("the sealed certificate is damaged; copy it again");
        let Body {
            encapsulation,
            ciphertext,
            ..
        } = super::unwrap(&self.document)?;
        let secret =
            key.require_kem()?
                .decapsulate(encapsulation.as_bytes(), INFO, &self.recipient);
        let (cipher, nonce) = cipher(&secret.map_err(|_| damaged())?);
        let mut data = ciphertext.into_bytes();
        let data = cipher
            .open_in_place(nonce, Aad::empty(), &mut data)
            .map_err(|_| damaged())?;
        let chain = Vec::<Raw<'_>>::from_der(data).reading("sealed chain")?;
        Credential::new(
            chain.iter().map(|der| der.0.to_vec().into()).collect(),
            key.clone(),
        )
    }

    /// Reads a sealed certificate, in PEM or DER.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        let document = Document::select_one(file, &[DocumentKind::SealedCertificate])?;
        let recipient = super::unwrap::<Body>(&document)?
            .recipient
            .as_bytes()
            .try_into();
        let recipient =
            recipient.map_err(|_| Error::malformed("a key's fingerprint has 32 bytes"))?;
        Ok(Self {
            document,
            recipient,
        })
    }

    /// The sealed certificate as a file.
    pub fn to_pem(&self) -> String {
        self.document.to_pem()
    }

    /// The [fingerprint](PublicKey::fingerprint) of the key that opens it.
    pub fn recipient(&self) -> [u8; 32] {
        self.recipient
    }
}

/// Each secret encrypts one message, so the nonce can be fixed.
fn cipher(secret: &SharedSecret) -> (LessSafeKey, Nonce) {
    let key = UnboundKey::new(&AES_256_GCM, &secret.as_bytes()[..32])
        .expect("the key has AES-256's length");
    (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
}
