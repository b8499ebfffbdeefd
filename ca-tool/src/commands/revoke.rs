//! `revoke`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use kem_certs::pki_types::UnixTime;
use kem_certs::{CertificateInfo, RevocationReason, Serial, format_time};

use super::{CaKeys, Dir, Found, crl, find};
use crate::console::{joined, note};
use crate::layout::Issuer;
use crate::store::{Locked, Proof, Revoked, Store};

#[derive(clap::Args)]
pub(crate) struct Revoke {
    #[command(flatten)]
    dir: Dir,
    /// key-compromise, ca-compromise, affiliation-changed, superseded, cessation-of-operation or privilege-withdrawn
    #[arg(long, default_value_t)]
    reason: RevocationReason,
    /// Also revoke every other leaf with the same key, such as those from `renew`
    #[arg(long)]
    same_key: bool,
    #[command(flatten)]
    root_crl: crl::RootCrlDays,
    #[command(flatten)]
    keys: CaKeys,
    /// The certificate's file or serial number. Revoking an intermediate takes the root key
    #[arg(value_name = "CERT_OR_SERIAL")]
    certificate: PathBuf,
}

impl Revoke {
    pub(crate) fn run(mut self) -> Result<()> {
        let mut store = self.dir.open()?.lock()?;
        let (found, info) = find(&store, &self.certificate)?;
        match found {
            Found::Leaf(leaf) => {
                self.record(&store, leaf.issuer, &info)?;
                drop(store);
                match self
                    .follow_key(&info)
                    .context("cannot check other certificates for its key")
                {
                    Err(error) if !self.same_key => note!("warning: {error:#}"),
                    result => result?,
                }
            }
            Found::Authority(Issuer::ROOT) => bail!(
                "a root cannot be revoked; take it out of the peers' --cacert files, and make a new CA"
            ),
            Found::Authority(intermediate) => {
                let root = self.keys.armed(&store, Issuer::ROOT)?;
                self.record(&store, Issuer::ROOT, &info)?;
                self.root_crl.renew(&mut store, &root)?;
                if intermediate == store.issuing() {
                    note!("to issue again, make a new intermediate with `ca-tool intermediate`");
                }
            }
        }
        note!("peers learn of this only from a new CRL: run `ca-tool crl`, and hand out its file");
        Ok(())
    }

    fn record(&self, store: &Locked, issuer: Issuer, info: &CertificateInfo) -> Result<()> {
        let mut record = Revoked {
            serial: info.serial.clone(),
            issuer,
            unix_time: UnixTime::now().as_secs(),
            reason: self.reason,
            not_after_unix: Some(info.not_after.as_secs()),
        };
        if let Some(earlier) = store.revoked(&info.serial)? {
            note!(
                "{} was already revoked at {}",
                info.serial,
                format_time(earlier.time())
            );
            // A leak may come to light only later.
            if record.is_compromise() && !earlier.is_compromise() {
                record.unix_time = earlier.unix_time;
                store.record_revoked(&record)?;
                note!("its reason is now {}", self.reason);
            }
            return Ok(());
        }
        store.record_revoked(&record)?;
        if info.is_ca {
            note!(
                "revoked {}, {}, and with it all that it issued",
                info.serial,
                info.subject
            );
        } else {
            note!("revoked {}, for {}", info.serial, joined(&info.names));
        }
        Ok(())
    }

    /// Whoever has a leaked key can go on with any other certificate for it, and with any that it
    /// has vouched for. Finding those takes every record, so it is done without the lock.
    fn follow_key(&self, leaf: &CertificateInfo) -> Result<()> {
        let store = self.dir.open()?;
        let mut related = Related::default();
        related.extend(&store, leaf)?;
        let locked = self.same_key.then(|| store.lock()).transpose()?;
        if let Some(store) = &locked {
            related.extend(store, leaf)?;
        }
        let is_live = |info: &CertificateInfo| {
            anyhow::Ok(info.not_after >= UnixTime::now() && store.revoked(&info.serial)?.is_none())
        };
        for (issuer, info) in &related.same_key {
            match &locked {
                _ if !is_live(info)? => {}
                Some(store) => self.record(store, *issuer, info)?,
                None => note!(
                    "warning: {} has the same key and is not revoked; if the key has leaked, use --same-key",
                    info.serial
                ),
            }
        }
        let signers: HashSet<_> = related
            .same_key
            .iter()
            .map(|(_, info)| &info.serial)
            .collect();
        for (signer, info) in &related.stated {
            let basis = match signer {
                Some(signer) if signers.contains(signer) => "was",
                // Older records do not say who signed, but it was someone with all of the names.
                None if leaf.key_usage.contains(&"digitalSignature")
                    && info.names.iter().all(|name| leaf.names.contains(name)) =>
                {
                    "may have been"
                }
                _ => continue,
            };
            if is_live(info)? {
                note!(
                    "warning: {}, for {}, {basis} issued on this key's statement and is not revoked; \
                     if the key has leaked, revoke that too",
                    info.serial,
                    joined(&info.names)
                );
            }
        }
        Ok(())
    }
}

/// The certificates that may depend on one leaf's key.
#[derive(Default)]
struct Related {
    seen: HashSet<PathBuf>,
    same_key: Vec<(Issuer, CertificateInfo)>,
    /// Those issued on a statement, with its signer.
    stated: Vec<(Option<Serial>, CertificateInfo)>,
}

impl Related {
    /// Reads the records that have been added since the last call.
    fn extend(&mut self, store: &Store, leaf: &CertificateInfo) -> Result<()> {
        for record in store.issued_since(&mut self.seen)? {
            let record = record?;
            let info = CertificateInfo::of(&record.certificate)?;
            if info.secret_id == leaf.secret_id {
                self.same_key.push((record.issuer, info));
            } else if record.proof == Proof::Statement {
                self.stated
                    .push((record.signer.map(|signer| signer.0), info));
            }
        }
        Ok(())
    }
}
