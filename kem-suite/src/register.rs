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
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::auth::AuthRow;
use crate::group::{GroupRow, Order, Part};
use crate::kems::Sizes;
use crate::kems::foreign::Foreign;
use crate::key_algorithm::AlgorithmId;
use crate::names::{Row, same_name};
use crate::{AuthKem, Entropy, Error, Group, KeyAlgorithm, Security, table};

const GROUP_CODES: RangeInclusive<u16> = 0xFEB0..=0xFEDF;
const SCHEMES: RangeInclusive<u16> = 0xFE80..=0xFE9F;
const SECRET_LENS: RangeInclusive<usize> = 16..=64;

/// A share or a ciphertext must leave room for the rest of a 64 KiB handshake message.
const MAX_SENT_LEN: usize = 60_000;

/// A post-quantum KEM whose keys are byte strings of fixed lengths.
///
/// Every slice has exactly the length that [`sizes`](Self::sizes) gives, and the caller wipes
/// private keys and secrets. Public keys and ciphertexts come from the network: refuse a bad one
/// with [`Error::InvalidPublicKey`] or [`Error::InvalidCiphertext`], and never panic.
pub trait Kem: Send + Sync {
    /// The lengths of the KEM's objects, which never change.
    fn sizes(&self) -> KemSizes;

    /// The security notion. Only [`Security::IndCca`] can authenticate.
    fn security(&self) -> Security;

    /// Makes a key pair.
    fn generate(
        &self,
        entropy: &mut dyn Entropy,
        public_key: &mut [u8],
        private_key: &mut [u8],
    ) -> Result<(), Error>;

    /// Makes a ciphertext and its secret for a key that passed
    /// [`check_public_key`](Self::check_public_key).
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error>;

    /// Recovers the secret from a ciphertext.
    fn decapsulate(
        &self,
        private_key: &[u8],
        ciphertext: &[u8],
        secret: &mut [u8],
    ) -> Result<(), Error>;

    /// The input check on a peer's key. By default every string of the right length is a key.
    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        let _ = public_key;
        Ok(())
    }

    /// The most keys that are worth making at once. Above 1, the key pool serves the KEM.
    fn batch_size(&self) -> usize {
        1
    }

    /// Makes up to [`batch_size`](Self::batch_size) independent key pairs, laid end to end in the
    /// two buffers.
    fn generate_batch(
        &self,
        entropy: &mut dyn Entropy,
        public_keys: &mut [u8],
        private_keys: &mut [u8],
    ) -> Result<(), Error> {
        let sizes = self.sizes();
        public_keys
            .chunks_mut(sizes.public_key)
            .zip(private_keys.chunks_mut(sizes.private_key))
            .try_for_each(|(public, private)| self.generate(entropy, public, private))
    }
}

/// The lengths of a KEM's objects, in bytes.
///
/// It will get no further fields. What else a KEM may have to state will be a provided method of [`Kem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KemSizes {
    /// A public key; at most 60,000 in a group.
    pub public_key: usize,
    /// A private key.
    pub private_key: usize,
    /// A ciphertext; at most 60,000.
    pub ciphertext: usize,
    /// A shared secret; from 16 to 64.
    pub secret: usize,
}

impl KemSizes {
    pub(crate) const fn public(self) -> Sizes {
        Sizes {
            public_key: self.public_key,
            ciphertext: self.ciphertext,
            secret: self.secret,
        }
    }
}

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
    if let Err(error) = der::oid::ObjectIdentifier::new(oid) {
        return refuse(format!("{oid:?} is not a usable OID: {error}"));
    }
    AUTH_KEMS.add(|| {
        check_name::<KeyAlgorithm>(name)?;
        check_code(
            scheme,
            SCHEMES,
            AuthKem::rows().find(|kem| kem.scheme() == scheme),
        )?;
        // The identifiers of RSA and ECDSA have parameters after their OID.
        let id = AlgorithmId::new(oid);
        let has_oid = |row: &KeyAlgorithm| row.algorithm_id().starts_with(id.as_bytes());
        if let Some(owner) = KeyAlgorithm::rows().find(has_oid) {
            return refuse(format!("OID {oid} belongs to {owner}"));
        }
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

pub(crate) static GROUPS: Registry<Group> = Registry::new();
pub(crate) static AUTH_KEMS: Registry<AuthKem> = Registry::new();

/// A list that only grows. Every hello reads it, so reading takes no lock.
pub(crate) struct Registry<T> {
    /// One for each code point of the larger range.
    slots: [OnceLock<T>; 48],
    writer: Mutex<()>,
}

impl<T: Copy> Registry<T> {
    const fn new() -> Self {
        Self {
            slots: [const { OnceLock::new() }; _],
            writer: Mutex::new(()),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = T> {
        self.slots.iter().map_while(|slot| slot.get().copied())
    }

    /// Runs `make` while no other writer does, so that what it finds free stays free.
    fn add(&self, make: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let _writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let row = make()?;
        match self.slots.iter().find(|slot| slot.get().is_none()) {
            Some(slot) => Ok(*slot.get_or_init(|| row)),
            None => refuse("the table is full".to_owned()),
        }
    }
}
