//! Private keys under a passphrase: PKCS#8 with PBES2 (RFC 8018).

use der::asn1::OctetStringRef;
use der::{Decode, Encode};
use pkcs8::EncryptedPrivateKeyInfoRef;
use pkcs8::pkcs5::pbes2::{Kdf, Parameters};
use pkcs8::pkcs5::scrypt;
use zeroize::Zeroizing;

use super::{PRIVATE_KEYS, PrivateKey, random};
use crate::error::DerContext;
use crate::{Document, DocumentKind, Error, ErrorKind};

/// scrypt's log₂ N, r and p. OpenSSL refuses to use 32 MiB or more, so the cost is raised through p.
const SCRYPT: (u8, u32, u32) = (14, 8, 5);

/// Limits on what a file can make us spend: 256 MiB, and some seconds.
const MAX_SCRYPT_BLOCKS: u64 = 1 << 21;
const MAX_SCRYPT_WORK: u64 = 1 << 24;
const MAX_PBKDF2_ITERATIONS: u32 = 10_000_000;

impl PrivateKey {
    /// Like [`parse`](Self::parse), but the key may be encrypted, with scrypt or PBKDF2, and AES
    /// or the Triple DES that `openssl req` and Easy-RSA use.
    pub fn parse_encrypted(file: &[u8], passphrase: &[u8]) -> Result<Self, Error> {
        let document = Document::select_one(file, PRIVATE_KEYS)?;
        if document.kind() == DocumentKind::PrivateKey {
            return Self::from_der(document.der());
        }
        let unsupported = || {
            Error::malformed(
                "the key's encryption is damaged, unsupported or too costly; \
                 convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`",
            )
        };
        let info =
            EncryptedPrivateKeyInfoRef::from_der(document.der()).map_err(|_| unsupported())?;
        let scheme = info
            .encryption_algorithm
            .pbes2()
            .filter(|scheme| is_affordable(&scheme.kdf));
        let mut buffer = Zeroizing::new(info.encrypted_data.as_bytes().to_vec());
        match scheme
            .ok_or_else(unsupported)?
            .decrypt_in_place(passphrase, &mut buffer)
        {
            // CBC has no integrity check: one wrong passphrase in 256 leaves valid padding.
            Ok(der) if pkcs8::PrivateKeyInfoRef::from_der(der).is_ok() => Self::from_der(der),
            Err(pkcs8::pkcs5::Error::UnsupportedAlgorithm { .. }) => Err(unsupported()),
            _ if passphrase.trim_ascii() != passphrase => Err(Error::new(
                ErrorKind::WrongPassphrase,
                "the passphrase is wrong; it starts or ends with a space, which counts",
            )),
            _ => Err(Error::new(
                ErrorKind::WrongPassphrase,
                "the passphrase is wrong, or the encrypted key is damaged",
            )),
        }
    }

    /// The key as encrypted PKCS#8 in PEM, with scrypt and AES-256-CBC.
    pub fn to_encrypted_pem(&self, passphrase: &[u8]) -> Result<String, Error> {
        if passphrase.is_empty() {
            return Err(Error::refused("the passphrase is empty"));
        }
        let failed = || Error::refused("the key cannot be encrypted");
        let cost = scrypt::Params::new(SCRYPT.0, SCRYPT.1, SCRYPT.2).map_err(|_| failed())?;
        let scheme = Parameters::generate_scrypt_aes256cbc(cost, &random::<16>()?, random::<16>()?)
            .map_err(|_| failed())?;
        let ciphertext = scheme
            .encrypt(passphrase, self.pkcs8())
            .map_err(|_| failed())?;
        let info = EncryptedPrivateKeyInfoRef {
            encryption_algorithm: scheme.into(),
            encrypted_data: OctetStringRef::new(&ciphertext).encoding()?,
        };
        Ok(Document::new(DocumentKind::EncryptedPrivateKey, info.to_der().encoding()?).to_pem())
    }
}

fn is_affordable(kdf: &Kdf) -> bool {
    match kdf {
        Kdf::Pbkdf2(params) => params.iteration_count <= MAX_PBKDF2_ITERATIONS,
        Kdf::Scrypt(params) => {
            let (n, r, p) = (
                params.cost_parameter,
                u64::from(params.block_size),
                u64::from(params.parallelization),
            );
            // The lower bound matters too: pkcs5 panics on an N of zero.
            n >= 2
                && n.max(p).saturating_mul(r) <= MAX_SCRYPT_BLOCKS
                && n.saturating_mul(r * p) <= MAX_SCRYPT_WORK
        }
        _ => false,
    }
}
