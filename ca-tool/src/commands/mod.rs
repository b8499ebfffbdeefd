//! One module for each subcommand or family of them, and the flags that they share.

pub(crate) mod agent;
pub(crate) mod crl;
pub(crate) mod enroll;
mod gate;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod inspect;
pub(crate) mod issue;
mod issuing;
pub(crate) mod list;
pub(crate) mod renew;
pub(crate) mod revoke;
pub(crate) mod serve;
pub(crate) mod sign_ca;
pub(crate) mod token;
pub(crate) mod verify;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::RangedI64ValueParser;
use kem_certs::{Authority, CertificateInfo, Serial, files};

use crate::input::InFile;
use crate::layout::Issuer;
use crate::passphrase::Passphrases;
use crate::store::{Issued, Locked, Store};
use crate::terms::MAX_DAYS;

const DEFAULT_LEAF_ALGORITHM: &str = "ML-KEM-768";

/// Up to a century.
fn days() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=i64::from(MAX_DAYS))
}

#[derive(clap::Args)]
struct Dir {
    /// The CA's directory
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
}

impl Dir {
    fn open(&self) -> Result<Store> {
        Store::open(&self.dir)
    }
}

/// How to get at the keys of a CA whose root key may be kept elsewhere.
#[derive(Default, clap::Args)]
struct CaKeys {
    /// The root's private key, if it has been moved out of the directory
    #[arg(long, value_name = "FILE")]
    root_key: Option<PathBuf>,
    /// Like --passphrase-file, for a root key that has a passphrase of its own
    #[arg(long, value_name = "FILE")]
    root_passphrase_file: Option<PathBuf>,
    #[command(flatten)]
    passphrases: Passphrases,
    /// Kept so that a service decrypts each key once.
    #[arg(skip)]
    unlocked: Vec<Authority>,
}

impl CaKeys {
    /// A CA that is ready to sign.
    fn armed(&mut self, store: &Locked, issuer: Issuer) -> Result<Authority> {
        store.arm(issuer, self.authority(store, issuer)?)
    }

    fn root(&mut self, store: &Store) -> Result<Authority> {
        ensure!(
            !store.is_root_elsewhere(),
            "the root has a directory of its own; run the command there, and bring the result to {} \
             with `ca-tool import`",
            store.dir().display()
        );
        let path = self
            .root_key
            .clone()
            .unwrap_or_else(|| store.key_path(Issuer::ROOT));
        ensure!(
            self.root_key.is_some() || path.exists(),
            "the root key is needed, and {} is offline; give its place with --root-key",
            path.display()
        );
        match &self.root_passphrase_file {
            Some(file) => store.authority(Issuer::ROOT, &path, &mut Passphrases::from_path(file)),
            None => store.authority(Issuer::ROOT, &path, &mut self.passphrases),
        }
    }

    fn authority(&mut self, store: &Store, issuer: Issuer) -> Result<Authority> {
        let certificate = store.certificate(issuer)?;
        let mut unlocked = self.unlocked.iter();
        if let Some(known) = unlocked.find(|ca| *ca.certificate() == certificate) {
            return Ok(known.clone());
        }
        let authority = match issuer {
            Issuer::ROOT => self.root(store)?,
            _ => store.authority(issuer, &store.key_path(issuer), &mut self.passphrases)?,
        };
        // A root key that issues no leaves does not stay in memory.
        if issuer != Issuer::ROOT || issuer == store.issuing() {
            self.unlocked.push(authority.clone());
        }
        Ok(authority)
    }
}

/// One of the CA's certificates.
enum Found {
    Leaf(Issued),
    Authority(Issuer),
}

/// Looks up a certificate that is given as a file or as a serial number.
fn find(store: &Store, target: &Path) -> Result<(Found, CertificateInfo)> {
    let (serial, given) = match target.to_str().map(str::parse::<Serial>) {
        Some(Ok(serial)) if !target.exists() => (serial, None),
        _ => {
            let certificate = files::chain(target)?.swap_remove(0);
            (
                CertificateInfo::of(&certificate).in_file(target)?.serial,
                Some(certificate),
            )
        }
    };
    let mut candidates = Vec::new();
    match store.issued(&serial)? {
        Some(record) => candidates.push((record.certificate.clone(), Found::Leaf(record))),
        None => {
            for issuer in store.issuers() {
                candidates.push((store.certificate(issuer)?, Found::Authority(issuer)));
            }
        }
    }
    candidates
        .into_iter()
        // Another CA can copy a serial number, so a file must match in full.
        .filter(|(certificate, _)| given.as_ref().is_none_or(|given| given == certificate))
        .filter_map(|(certificate, found)| Some((found, CertificateInfo::of(&certificate).ok()?)))
        .find(|(_, info)| info.serial == serial)
        .with_context(|| {
            let (target, dir) = (target.display(), store.dir().display());
            format!("{target} is no certificate of the CA in {dir}; see `ca-tool list --dir {dir} --all`")
        })
}
