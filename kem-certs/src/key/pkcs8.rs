//! The DER around private keys: PKCS#8, and the older RSA and EC files.

use der::asn1::{AnyRef, BitStringRef, OctetStringRef};
use der::oid::db::rfc5912::{ID_EC_PUBLIC_KEY, RSA_ENCRYPTION};
use der::{Decode, Encode, Sequence, Tag, TagNumber, Tagged};
use kem_suite::{KeyAlgorithm, PrivateKeyFormat, PrivateKeyParts};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};
use zeroize::Zeroizing;

use super::private::Key;
use crate::Error;
use crate::error::DerContext;

/// The tag of the seed in the `CHOICE` of RFC 9935 section 6, which RFC 9881 shares.
const SEED: Tag = Tag::ContextSpecific {
    constructed: false,
    number: TagNumber(0),
};

#[derive(Sequence)]
struct Both<'a> {
    seed: &'a OctetStringRef,
    expanded: &'a OctetStringRef,
}

/// RFC 5915, read only for its curve.
#[derive(Sequence)]
struct EcPrivateKey<'a> {
    version: u8,
    key: &'a OctetStringRef,
    #[asn1(context_specific = "0", optional = "true")]
    curve: Option<AnyRef<'a>>,
    #[asn1(context_specific = "1", optional = "true")]
    public_key: Option<BitStringRef<'a>>,
}

/// Returns the key, and the public key if the file states one.
pub(super) fn decode(der: &[u8]) -> Result<(Key, Option<&[u8]>), Error> {
    let info = private_key_info(der).reading("private key")?;
    let id = info.algorithm.to_der().reading("private key")?;
    let algorithm = super::algorithm(AnyRef::from_der(&id).reading("private key")?.value())?;
    let field = info.private_key.as_bytes();
    let key = match algorithm.private_key_format() {
        PrivateKeyFormat::Bare => Key::import(algorithm, PrivateKeyParts::Whole(field)),
        PrivateKeyFormat::OctetString => {
            let inner = <&OctetStringRef>::from_der(field).reading("private key")?;
            Key::import(algorithm, PrivateKeyParts::Whole(inner.as_bytes()))
        }
        PrivateKeyFormat::SeedOrExpanded => import_choice(algorithm, field).map_err(|error| {
            pre_standard_form(algorithm, field).map_or(error, |form| {
                Error::malformed(format!(
                    "the {algorithm} key has a pre-standard encoding, {form}; \
                     convert it with `openssl pkey` from OpenSSL 3.5 or later"
                ))
            })
        }),
        _ => Err(Error::unsupported_key(format!(
            "the file format of {algorithm}"
        ))),
    };
    Ok((key?, info.public_key.map(|key| key.raw_bytes())))
}

pub(super) fn encode(algorithm: KeyAlgorithm, parts: PrivateKeyParts<'_>) -> der::Result<Vec<u8>> {
    let field = Zeroizing::new(match parts {
        PrivateKeyParts::Seed(seed) | PrivateKeyParts::Both { seed, .. } => {
            AnyRef::new(SEED, seed)?.to_der()?
        }
        PrivateKeyParts::Whole(key) if algorithm.private_key_format() == PrivateKeyFormat::Bare => {
            key.to_vec()
        }
        PrivateKeyParts::Whole(key) | PrivateKeyParts::Expanded(key) => {
            OctetStringRef::new(key)?.to_der()?
        }
        _ => return Err(der::ErrorKind::Failed.into()),
    });
    let id = AnyRef::new(Tag::Sequence, algorithm.algorithm_id())?.decode_as()?;
    PrivateKeyInfoRef::new(id, OctetStringRef::new(&field)?).to_der()
}

/// PKCS#1 and SEC 1 files are what PKCS#8 would have in its key field.
fn private_key_info(der: &[u8]) -> der::Result<PrivateKeyInfoRef<'_>> {
    let (_version, rest) = AnyRef::from_der_partial(AnyRef::from_der(der)?.value())?;
    let (oid, parameters) = match AnyRef::from_der_partial(rest)?.0.tag() {
        Tag::Integer => (RSA_ENCRYPTION, Some(AnyRef::NULL)),
        Tag::OctetString => (ID_EC_PUBLIC_KEY, EcPrivateKey::from_der(der)?.curve),
        _ => return PrivateKeyInfoRef::from_der(der),
    };
    Ok(PrivateKeyInfoRef::new(
        AlgorithmIdentifierRef { oid, parameters },
        OctetStringRef::new(der)?,
    ))
}

fn import_choice(algorithm: KeyAlgorithm, field: &[u8]) -> Result<Key, Error> {
    let choice = AnyRef::from_der(field).reading("private key")?;
    let parts = match choice.tag() {
        SEED => PrivateKeyParts::Seed(choice.value()),
        Tag::OctetString => PrivateKeyParts::Expanded(choice.value()),
        _ => {
            let Both { seed, expanded } = choice.decode_as().reading("private key")?;
            PrivateKeyParts::Both {
                seed: seed.as_bytes(),
                expanded: expanded.as_bytes(),
            }
        }
    };
    Key::import(algorithm, parts)
}

/// Recognises what libraries wrote before the RFCs. A fresh key supplies the algorithm's lengths.
fn pre_standard_form(algorithm: KeyAlgorithm, field: &[u8]) -> Option<&'static str> {
    let sample = Key::generate(algorithm).ok()?;
    let PrivateKeyParts::Seed(seed) = sample.export() else {
        return None;
    };
    let (seed, expanded) = (seed.len(), sample.expanded()?.len());
    let pair = expanded + sample.public().ok()?.as_bytes().len();
    let wrapped = <&OctetStringRef>::from_der(field).map(|inner| inner.as_bytes().len());
    [
        (wrapped == Ok(seed), "a seed in an OCTET STRING"),
        (
            wrapped == Ok(pair) || field.len() == pair,
            "the expanded key followed by the public key",
        ),
        (field.len() == seed, "a bare seed"),
        (field.len() == expanded, "a bare expanded key"),
    ]
    .into_iter()
    .find_map(|(matches, form)| matches.then_some(form))
}
