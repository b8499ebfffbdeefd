//! Public and private keys of any algorithm in the table, and their files.

#[cfg(feature = "encrypted-keys")]
mod encrypted;
mod pkcs8;
mod private;
mod public;

use aws_lc_rs::digest::{SHA256, digest};
use der::Decode;
use der::asn1::AnyRef;
use kem_suite::{AuthKem, Entropy, KeyAlgorithm, KeyUsage, SignatureAlgorithm, SystemEntropy};
use x509_cert::ext::pkix::KeyUsages;

pub use self::private::PrivateKey;
pub use self::public::PublicKey;
use crate::x509::{display_algorithm, split_spki};
use crate::{DocumentKind, Error};

const PRIVATE_KEYS: &[DocumentKind] =
    &[DocumentKind::PrivateKey, DocumentKind::EncryptedPrivateKey];

/// The keyUsage bit of a leaf with such a key.
pub(crate) fn leaf_usage(algorithm: KeyAlgorithm) -> KeyUsages {
    match algorithm.key_usage() {
        KeyUsage::DigitalSignature => KeyUsages::DigitalSignature,
        KeyUsage::KeyEncipherment => KeyUsages::KeyEncipherment,
        KeyUsage::KeyAgreement => KeyUsages::KeyAgreement,
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    SystemEntropy.fill(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn sha256(bytes: &[u8]) -> [u8; 32] {
    let mut hash = [0; 32];
    hash.copy_from_slice(digest(&SHA256, bytes).as_ref());
    hash
}

/// See [`PublicKey::secret_id`].
pub(crate) fn secret_id(spki: &[u8]) -> [u8; 32] {
    let essence = || {
        let (id, key) = split_spki(spki).ok()?;
        let algorithm = algorithm(id).ok()?;
        if let Some((half, len)) = post_quantum_half(algorithm) {
            return public::encode_spki(half, key.get(..len)?).ok();
        }
        let part = match (algorithm.name(), key) {
            // RFC 7748 section 5 has the last bit ignored.
            ("X25519", [rest @ .., last]) => [rest, &[*last & 0x7f]].concat(),
            // The x coordinate, which a compressed point and the negated one share.
            (name, [4, both @ ..]) if name.starts_with("ECDSA") => both[..both.len() / 2].to_vec(),
            (name, [_, x @ ..]) if name.starts_with("ECDSA") => x.to_vec(),
            // The modulus, whose factors serve for any exponent.
            (name, _) if name.starts_with("RSA") => {
                let numbers = Vec::<AnyRef<'_>>::from_der(key).ok()?;
                numbers.first()?.value().to_vec()
            }
            _ => return None,
        };
        Some([id, &part[..]].concat())
    };
    sha256(essence().as_deref().unwrap_or(spki))
}

/// The algorithm and length of a hybrid key's first half. That half names the key, since it has one
/// encoding, where a point has several, and since it can be put beside any other point or OID.
fn post_quantum_half(hybrid: KeyAlgorithm) -> Option<(KeyAlgorithm, usize)> {
    let kem = |kem: AuthKem| (kem.into(), kem.public_key_len());
    Some(match hybrid.name() {
        "X-Wing" | "MLKEM768-X25519" | "MLKEM768-ECDH-P256" => kem(AuthKem::ML_KEM_768),
        "MLKEM1024-ECDH-P384" => kem(AuthKem::ML_KEM_1024),
        "MLDSA44-Ed25519" => (SignatureAlgorithm::ML_DSA_44.into(), 1312),
        "MLDSA65-Ed25519" | "MLDSA65-ECDSA-P256" => (SignatureAlgorithm::ML_DSA_65.into(), 1952),
        "MLDSA87-ECDSA-P384" => (SignatureAlgorithm::ML_DSA_87.into(), 2592),
        _ => return None,
    })
}

/// Looks up the contents of an AlgorithmIdentifier.
fn algorithm(id: &[u8]) -> Result<KeyAlgorithm, Error> {
    KeyAlgorithm::from_algorithm_id(id).map_err(|error| match error {
        kem_suite::Error::UnknownKeyAlgorithm => Error::unsupported_key(format!(
            "{}, or these parameters of it",
            display_algorithm(id)
        )),
        error => Error::unsupported_key(error),
    })
}

/// Separates a key's faults from the machine's.
fn refused(error: kem_suite::Error) -> Error {
    match error {
        kem_suite::Error::InvalidPrivateKey(why) => Error::invalid_key(why),
        kem_suite::Error::InvalidPublicKey(why) => Error::invalid_key(why),
        error if error.is_bad_input() => Error::invalid_key(error),
        error => error.into(),
    }
}
