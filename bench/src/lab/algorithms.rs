//! From a name to an algorithm, real or modelled.
//!
//! The table has few free code points, so a model enters it only when a scenario runs.

use std::sync::atomic::{AtomicU16, Ordering};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kem_suite::{Error, Group, KeyAlgorithm, SignatureAlgorithm, register};

use super::models::{self, Model};
use super::name::Name;

/// What a scenario must know of a long-term key's algorithm.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Key {
    pub(crate) name: Name,
    pub(crate) is_kem: bool,
    /// Whether it may be a leaf's.
    pub(crate) authenticates: bool,
    /// Whether it fits in a certificate.
    pub(crate) can_be_sent: bool,
}

impl Key {
    pub(crate) fn named(name: &str) -> Result<Self> {
        const MOST_CERTIFIED_KEM: usize = 48 << 10;
        let (name, is_kem, authenticates, can_be_sent) = match models::named(name) {
            Some(Model::Kem(kem)) => (&*kem.name, true, true, kem.public_key <= MOST_CERTIFIED_KEM),
            Some(Model::Signature(own)) => (&*own.name, false, true, own.key_can_be_sent()),
            None => match name.parse().map_err(with_models)? {
                KeyAlgorithm::Kem(kem) => (kem.name(), true, true, kem.is_certifiable()),
                KeyAlgorithm::Signature(own) => {
                    (own.name(), false, !own.handshake_schemes().is_empty(), true)
                }
            },
        };
        Ok(Self {
            name: Name(name),
            is_kem,
            authenticates,
            can_be_sent,
        })
    }

    pub(crate) fn of_ca(name: &str) -> Result<Self> {
        let key = Self::named(name)?;
        ensure!(!key.is_kem, "a CA signs, and {} is a KEM", key.name);
        Ok(key)
    }
}

/// The group's name as it is printed.
pub(crate) fn group_name(name: &str) -> Result<Name> {
    Ok(Name(match models::named(name) {
        Some(Model::Kem(kem)) => &kem.name,
        Some(Model::Signature(own)) => bail!("a group is a KEM, and {} signs", own.name),
        None => name.parse::<Group>().map_err(with_models)?.name(),
    }))
}

fn with_models(error: Error) -> anyhow::Error {
    let Error::UnknownName { .. } = error else {
        return error.into();
    };
    let models = Vec::from_iter(models::all().map(Model::name));
    anyhow!("{error}; the modelled ones are {}", models.join(", "))
}

const TOO_MANY: &str = "a run takes at most 24 modelled algorithms of each kind";

pub(crate) fn group(name: Name) -> Result<Group> {
    match (name.parse(), models::named(&name)) {
        (Err(_), Some(Model::Kem(kem))) => {
            static NEXT: AtomicU16 = AtomicU16::new(0xFEC8);
            let code = NEXT.fetch_add(1, Ordering::Relaxed);
            ensure!(code <= 0xFEDF, TOO_MANY);
            Ok(register::group(&kem.name, code, kem)?)
        }
        (known, _) => Ok(known?),
    }
}

pub(crate) fn key(name: Name) -> Result<KeyAlgorithm> {
    /// From the arc for documentation (RFC 5612), and as long as ML-KEM's and ML-DSA's.
    fn oid(scheme: u16) -> &'static str {
        format!("1.3.6.1.4.1.32473.{}", scheme - 0xFE60).leak()
    }
    match (name.parse(), models::named(&name)) {
        (Err(_), Some(Model::Kem(kem))) => {
            let is_free = |&scheme: &u16| kem_suite::AuthKem::from_scheme(scheme).is_none();
            // Those of Classic McEliece are taken even in a build without it.
            let mut schemes = (0xFE83..0xFE88).chain(0xFE8D..=0xFE9F);
            let scheme = schemes.find(is_free).context(TOO_MANY)?;
            Ok(register::auth_kem(&kem.name, scheme, oid(scheme), kem)?.into())
        }
        (Err(_), Some(Model::Signature(own))) => {
            static NEXT: AtomicU16 = AtomicU16::new(0xFE60);
            let scheme = NEXT.fetch_add(1, Ordering::Relaxed);
            ensure!(scheme <= 0xFE77, TOO_MANY);
            Ok(register::signature(&own.name, scheme, oid(scheme), own)?.into())
        }
        (known, _) => Ok(known?),
    }
}

pub(crate) fn signature(name: Name) -> Result<SignatureAlgorithm> {
    match key(name)? {
        KeyAlgorithm::Signature(algorithm) => Ok(algorithm),
        KeyAlgorithm::Kem(kem) => bail!("a CA signs, and {kem} is a KEM"),
    }
}
