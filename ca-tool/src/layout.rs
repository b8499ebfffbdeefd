//! The names of the files in a CA's directory.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result};
use kem_certs::atomic;

pub(crate) const STATE: &str = "ca.json";
pub(crate) const LOCK: &str = "ca.lock";
pub(crate) const ROOT_CRL: &str = "root.crl";
pub(crate) const ROOT_CROSS: &str = "root.cross";
pub(crate) const ISSUED: &str = "issued";
pub(crate) const REVOKED: &str = "revoked";
pub(crate) const CHALLENGES: &str = "challenges";
pub(crate) const COMPROMISED: &str = "compromised";
pub(crate) const TOKENS: &str = "tokens";
/// The extensions of a stateful key's files.
pub(crate) const INDEX: &str = "index";
pub(crate) const TREES: &str = "trees";
const FOLDERS: [&str; 5] = [ISSUED, REVOKED, CHALLENGES, COMPROMISED, TOKENS];

/// One of the directory's CAs: 0 is the root, and intermediates count from 1. As text it is the
/// stem of that CA's file names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Issuer(pub(crate) u16);

impl Issuer {
    pub(crate) const ROOT: Self = Self(0);

    pub(crate) fn next(self) -> Result<Self> {
        self.0
            .checked_add(1)
            .map(Self)
            .context("the CA has too many intermediates")
    }
}

impl fmt::Display for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.write_str("root"),
            1 => f.write_str("intermediate"),
            number => write!(f, "intermediate-{number}"),
        }
    }
}

impl FromStr for Issuer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = match text {
            "root" => Some(0),
            "intermediate" => Some(1),
            _ => text
                .strip_prefix("intermediate-")
                .and_then(|number| number.parse().ok()),
        };
        number
            .map(Self)
            .ok_or("not the name of a root or intermediate")
    }
}

/// Whether `path` is part of some CA's directory, and so no place for a command's output.
pub(crate) fn owns(path: &Path) -> bool {
    let Ok(folder) = atomic::parent(path).canonicalize() else {
        return false;
    };
    let name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    (folder.join(STATE).exists() && is_reserved(&name(path)))
        || (folder.with_file_name(STATE).exists() && FOLDERS.contains(&name(&folder).as_str()))
}

pub(crate) fn is_reserved(name: &str) -> bool {
    let is_of_issuer = |(stem, extension): (&str, &str)| {
        ["pem", "key", INDEX, TREES].contains(&extension) && stem.parse::<Issuer>().is_ok()
    };
    [STATE, LOCK, ROOT_CRL, ROOT_CROSS].contains(&name)
        || FOLDERS.contains(&name)
        || name.rsplit_once('.').is_some_and(is_of_issuer)
}
