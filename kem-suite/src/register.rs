//! Adds a KEM from another crate to the table.
//!
//! Implement [`Kem`], and register it before the first connection on both peers. From then on it is
//! listed, parsed by name, pooled, certified and negotiated like any other row. A registration
//! lasts as long as the process.
//!
//! ```
//! use aws_lc_rs::kem::{Ciphertext, DecapsulationKey, EncapsulationKey, ML_KEM_512};
//! use kem_suite::register::{self, Kem, KemSizes};
//! use kem_suite::{Entropy, Error, Group, KemPrivateKey, Security, SystemEntropy};
//!
//! /// Another library's ML-KEM stands in for a new design.
//! struct MyKem;
//!
//! fn failed<E>(_: E) -> Error {
//!     Error::Internal("MyKem")
//! }
//!
//! impl Kem for MyKem {
//!     fn sizes(&self) -> KemSizes {
//!         KemSizes { public_key: 800, private_key: 1632, ciphertext: 768, secret: 32 }
//!     }
//!
//!     fn security(&self) -> Security {
//!         Security::IndCca
//!     }
//!
//!     fn generate(&self, _: &mut dyn Entropy, pk: &mut [u8], sk: &mut [u8]) -> Result<(), Error> {
//!         let key = DecapsulationKey::generate(&ML_KEM_512).map_err(failed)?;
//!         let public = key.encapsulation_key().map_err(failed)?;
//!         pk.copy_from_slice(public.key_bytes().map_err(failed)?.as_ref());
//!         sk.copy_from_slice(key.key_bytes().map_err(failed)?.as_ref());
//!         Ok(())
//!     }
//!
//!     fn encapsulate(
//!         &self,
//!         pk: &[u8],
//!         _: &mut dyn Entropy,
//!         ct: &mut [u8],
//!         ss: &mut [u8],
//!     ) -> Result<(), Error> {
//!         let key = EncapsulationKey::new(&ML_KEM_512, pk).map_err(failed)?;
//!         let (ciphertext, secret) =
//!             key.encapsulate().map_err(|_| Error::InvalidPublicKey("not reduced"))?;
//!         ct.copy_from_slice(ciphertext.as_ref());
//!         ss.copy_from_slice(secret.as_ref());
//!         Ok(())
//!     }
//!
//!     fn decapsulate(&self, sk: &[u8], ct: &[u8], ss: &mut [u8]) -> Result<(), Error> {
//!         let key = DecapsulationKey::new(&ML_KEM_512, sk).map_err(failed)?;
//!         ss.copy_from_slice(key.decapsulate(Ciphertext::from(ct)).map_err(failed)?.as_ref());
//!         Ok(())
//!     }
//! }
//!
//! let group = register::hybrid_group("X25519MyKem", 0xFED0, &MyKem)?;
//! assert_eq!("x25519-mykem".parse::<Group>()?, group);
//! let share = group.start()?;
//! let (reply, secret) = group.respond(share.as_bytes(), &mut SystemEntropy)?;
//! assert_eq!(share.finish(&reply)?, secret);
//!
//! let kem = register::auth_kem("MyKem", 0xFE90, "1.3.6.1.4.1.32473.1", &MyKem)?;
//! let key = KemPrivateKey::generate(kem)?;
//! let (enc, secret) = key.public_key().encapsulate(b"info", b"", &mut SystemEntropy)?;
//! assert_eq!(key.decapsulate(&enc, b"info", b"")?, secret);
//! # Ok::<(), Error>(())
//! ```

use std::ops::RangeInclusive;

use crate::auth::AuthRow;
use crate::group::{GroupRow, Order, Part};
use crate::kems::foreign::Foreign;
pub use crate::kems::foreign::{Kem, KemSizes};
use crate::key_algorithm::AlgorithmId;
use crate::lookup::{Row, same_name};
use crate::registry::{AUTH_KEMS, GROUPS, SIGNATURES};
use crate::signatures::foreign;
#[doc(hidden)]
pub use crate::signatures::foreign::Signature;
use crate::{
    AuthKem, Error, Group, KeyAlgorithm, PrivateKeyFormat, Security, SignatureAlgorithm, table,
};

const GROUP_CODES: RangeInclusive<u16> = 0xFEB0..=0xFEDF;
const SCHEMES: RangeInclusive<u16> = 0xFE80..=0xFE9F;
const SIGNATURE_SCHEMES: RangeInclusive<u16> = 0xFE60..=0xFE77;
const SECRET_LENS: RangeInclusive<usize> = 16..=64;

/// A share or a ciphertext must leave room for the rest of a 64 KiB handshake message.
const MAX_SENT_LEN: usize = 60_000;

/// Adds a group that consists of `kem` alone.
///
/// `code` is a free one from 0xFEB0 to 0xFEDF. Those from 0xFED0 on will stay free in later releases.
pub fn group(name: &'static str, code: u16, kem: &'static dyn Kem) -> Result<Group, Error> {
    add_group(name, code, kem, |part| GroupRow::single(code, part))
}

/// Adds a hybrid group: `kem`'s part first, then X25519's. `code` is as for [`group`].
pub fn hybrid_group(name: &'static str, code: u16, kem: &'static dyn Kem) -> Result<Group, Error> {
    add_group(name, code, kem, |part| {
        GroupRow::hybrid(name, code, table::X25519, part, Order::KemFirst)
    })
}

/// Adds an authentication KEM, whose keys carry `oid` in certificates and key files.
///
/// `scheme` is a free one from 0xFE80 to 0xFE9F, and also the KEM's identifier in HPKE. Those from
/// 0xFE90 on will stay free in later releases.
pub fn auth_kem(
    name: &'static str,
    scheme: u16,
    oid: &'static str,
    kem: &'static dyn Kem,
) -> Result<AuthKem, Error> {
    let sizes = kem.sizes();
    check_sizes(sizes)?;
    if kem.security() != Security::IndCca {
        return refuse(format!(
            "{name} is {}, but a long-term key needs IND-CCA",
            kem.security()
        ));
    }
    AUTH_KEMS.add(|| {
        check_name::<KeyAlgorithm>(name)?;
        check_code(
            scheme,
            SCHEMES,
            AuthKem::rows().find(|kem| kem.scheme() == scheme),
        )?;
        check_oid(oid)?;
        let kem = leak(Foreign(kem));
        Ok(AuthKem(leak(AuthRow::research(
            name,
            scheme,
            oid,
            sizes.public(),
            kem,
        ))))
    })
}

/// Adds a signature algorithm under a free `scheme` from 0xFE60 to 0xFE77.
///
/// This is shared with the project's lab, and is not part of the API.
#[doc(hidden)]
pub fn signature(
    name: &'static str,
    scheme: u16,
    oid: &'static str,
    algorithm: &'static dyn Signature,
) -> Result<SignatureAlgorithm, Error> {
    SIGNATURES.add(|| {
        check_name::<KeyAlgorithm>(name)?;
        let owner = SignatureAlgorithm::rows().find(|row| row.certificate_schemes() == [scheme]);
        check_code(scheme, SIGNATURE_SCHEMES, owner)?;
        check_oid(oid)?;
        let family = leak(foreign::Foreign {
            name,
            id: leak(AlgorithmId::new(oid)),
            algorithm,
        });
        Ok(SignatureAlgorithm(leak(table::signature(
            name,
            leak([scheme]),
            (oid, PrivateKeyFormat::Bare),
            algorithm.public_key_len(),
            leak([family as &dyn rustls_pki_types::SignatureVerificationAlgorithm]),
            family,
        ))))
    })
}

fn add_group(
    name: &'static str,
    code: u16,
    kem: &'static dyn Kem,
    row: impl FnOnce(&'static Part) -> GroupRow,
) -> Result<Group, Error> {
    let (sizes, security) = (kem.sizes(), kem.security());
    check_sizes(sizes)?;
    if sizes.public_key > MAX_SENT_LEN {
        return refuse(format!(
            "a key share of {} bytes does not fit in a hello",
            sizes.public_key
        ));
    }
    GROUPS.add(|| {
        check_name::<Group>(name)?;
        check_code(
            code,
            GROUP_CODES,
            Group::rows().find(|group| group.code() == code),
        )?;
        let kem = leak(Foreign(kem));
        let part = leak(Part {
            name,
            sizes: sizes.public(),
            security,
            post_quantum: true,
            kem,
        });
        Ok(Group(leak(row(part))))
    })
}

fn check_sizes(sizes: KemSizes) -> Result<(), Error> {
    if !SECRET_LENS.contains(&sizes.secret) {
        return refuse(format!(
            "its secret has {} bytes, expected 16 to 64",
            sizes.secret
        ));
    }
    if !(1..=MAX_SENT_LEN).contains(&sizes.ciphertext) {
        return refuse(format!(
            "its ciphertext has {} bytes, expected 1 to {MAX_SENT_LEN}",
            sizes.ciphertext
        ));
    }
    if sizes.public_key == 0 || sizes.private_key == 0 {
        return refuse("its keys are empty".to_owned());
    }
    Ok(())
}

/// Names go into lists on command lines, and into reports.
fn check_name<R: Row>(name: &str) -> Result<(), Error> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '+' | '.');
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(allowed) {
        return refuse(format!(
            "the name {name:?} must be letters and digits, with - _ + or . between"
        ));
    }
    match R::rows().find(|row| same_name(row.row_name(), name)) {
        Some(owner) => refuse(format!("the name {name} is taken by {}", owner.row_name())),
        None => Ok(()),
    }
}

fn check_oid(oid: &str) -> Result<(), Error> {
    if let Err(error) = der::oid::ObjectIdentifier::new(oid) {
        return refuse(format!("{oid:?} is not a usable OID: {error}"));
    }
    // The identifiers of RSA and ECDSA have parameters after their OID.
    let id = AlgorithmId::new(oid);
    match KeyAlgorithm::rows().find(|row| row.algorithm_id().starts_with(id.as_bytes())) {
        Some(owner) => refuse(format!("OID {oid} belongs to {owner}")),
        None => Ok(()),
    }
}

fn check_code(code: u16, range: RangeInclusive<u16>, owner: Option<impl Row>) -> Result<(), Error> {
    if !range.contains(&code) {
        return refuse(format!(
            "code point {code:#06X} is outside {:#06X} to {:#06X}",
            range.start(),
            range.end()
        ));
    }
    match owner {
        Some(owner) => refuse(format!(
            "code point {code:#06X} belongs to {}",
            owner.row_name()
        )),
        None => Ok(()),
    }
}

fn refuse<T>(reason: String) -> Result<T, Error> {
    Err(Error::Registration(reason))
}

fn leak<T>(row: T) -> &'static T {
    Box::leak(Box::new(row))
}
