//! `revoke`.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use kem_certs::pki_types::UnixTime;
use kem_certs::{CertificateInfo, Name, RevocationReason, Serial, format_time};

use super::{CaKeys, Dir, Found, crl, find};
use crate::console::{joined, note};
use crate::layout::Issuer;
use crate::store::{Issued, Locked, Proof, Revoked, Store};
use crate::terms::Lifetime;

/// A connection outlives the certificate that it began with, and a tunnel cuts it only if a CRL
/// lists that one. So a host is revoked with those that have expired within this many days.
const LOOK_BACK_DAYS: u32 = 30;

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
    /// A certificate's file or serial number, or a name for all that have it. Revoking a CA takes the root key
    #[arg(value_name = "CERT_SERIAL_OR_NAME")]
    certificate: PathBuf,
}

impl Revoke {
    pub(crate) fn run(mut self) -> Result<()> {
        let store = self.dir.open()?;
        match find(&store, &self.certificate) {
            Ok((found, info)) => self.revoke_one(store.lock()?, found, &info)?,
            Err(error) => {
                let text = self.certificate.to_str();
                let text = text.filter(|_| !self.certificate.is_file());
                let Some(Ok(name)) = text.map(str::parse) else {
                    return Err(error);
                };
                self.revoke_name(&store, &name)?;
            }
        }
        note!(
            "peers learn of this only from a new CRL: unless `ca-tool serve` runs, run `ca-tool crl`, \
             and hand out its file"
        );
        Ok(())
    }

    /// Revokes the certificates that have this name, and voids the tokens for it.
    fn revoke_name(&self, store: &Store, name: &Name) -> Result<()> {
        let (mut seen, mut found, mut damage) = (HashSet::new(), Vec::new(), None);
        let mut search = |store: &Store| {
            for record in readable(store.issued_since(&mut seen)?, &mut damage) {
                let info = CertificateInfo::of(&record.certificate)?;
                if info.names.contains(name) {
                    found.push((record.issuer, info));
                }
            }
            anyhow::Ok(())
        };
        // Most are read without the lock. With it, the host can renew no more.
        search(store)?;
        let locked = store.lock()?;
        search(&locked)?;
        let tokens = locked.void_tokens(name)?;
        let dir = store.dir().display();
        ensure!(
            !found.is_empty() || tokens > 0 || damage.is_some(),
            "{name} is no file, and no certificate of the CA in {dir} has it as its serial number or \
             name; see `ca-tool list --dir {dir} --all`"
        );
        if tokens > 0 {
            note!("voided the unused tokens for {name}: {tokens}");
        }
        self.record_host(&locked, &mut found)?;
        drop(locked);
        if let Some(error) = damage {
            return Err(error.context(format!("a certificate for {name} may have been missed")));
        }
        found.retain(|(_, info)| info.not_after >= UnixTime::now());
        if found.is_empty() {
            note!("{name} has no unexpired certificate");
        }
        let mut keys = HashSet::new();
        found.retain(|(_, info)| keys.insert(info.secret_id));
        found
            .iter()
            .try_for_each(|(_, info)| self.follow(info, None))
    }

    fn revoke_one(
        &mut self,
        mut store: Locked,
        found: Found,
        info: &CertificateInfo,
    ) -> Result<()> {
        match found {
            // One from `sign-ca` or `cross-sign`.
            Found::Leaf(_) if info.is_ca => {
                let root = self.keys.armed(&store, Issuer::ROOT)?;
                self.record(&store, Issuer::ROOT, info)?;
                self.root_crl.renew(&mut store, &root)?;
                note!("bring this directory's root.crl to that CA's with `ca-tool import`");
            }
            Found::Leaf(leaf) => {
                self.record(&store, leaf.issuer, info)?;
                drop(store);
                // Otherwise the host would go on with the certificate before or after this one.
                let ends_line = self.reason != RevocationReason::Superseded;
                self.follow(info, ends_line.then(|| leaf.line(&info.serial)))?;
            }
            Found::Authority(Issuer::ROOT) => bail!(
                "a root cannot be revoked; take it out of the peers' --cacert files, and make a new CA"
            ),
            Found::Authority(intermediate) => {
                let root = self.keys.armed(&store, Issuer::ROOT)?;
                self.record(&store, Issuer::ROOT, info)?;
                self.root_crl.renew(&mut store, &root)?;
                if intermediate == store.issuing() {
                    note!("to issue again, make a new intermediate with `ca-tool intermediate`");
                }
            }
        }
        Ok(())
    }

    /// Revokes a host's present and recent certificates, the newest first.
    fn record_host(&self, store: &Locked, all: &mut [(Issuer, CertificateInfo)]) -> Result<()> {
        all.sort_by_key(|(_, info)| Reverse(info.not_after));
        let (now, mut expired) = (UnixTime::now(), 0);
        for (issuer, info) in &*all {
            if info.not_after >= now {
                self.record(store, *issuer, info)?;
            } else if Lifetime::days(LOOK_BACK_DAYS).after(info.not_after) >= now
                && store.revoked(&info.serial)?.is_none()
            {
                store.record_revoked(&self.revocation(*issuer, info))?;
                expired += 1;
            }
        }
        if expired > 0 {
            note!(
                "revoked {expired} that have expired, since connections may have begun with them"
            );
        }
        Ok(())
    }

    fn revocation(&self, issuer: Issuer, info: &CertificateInfo) -> Revoked {
        Revoked {
            serial: info.serial.clone(),
            issuer,
            unix_time: UnixTime::now().as_secs(),
            reason: self.reason,
            not_after_unix: Some(info.not_after.as_secs()),
        }
    }

    fn record(&self, store: &Locked, issuer: Issuer, info: &CertificateInfo) -> Result<()> {
        let mut record = self.revocation(issuer, info);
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
    fn follow(&self, leaf: &CertificateInfo, line: Option<Serial>) -> Result<()> {
        let store = self.dir.open()?;
        let mut related = Related {
            line,
            ..Related::default()
        };
        related.extend(&store, leaf)?;
        let revokes_more = self.same_key || !related.in_line.is_empty();
        let locked = revokes_more.then(|| store.lock()).transpose()?;
        if let Some(store) = &locked {
            related.extend(store, leaf)?;
            self.record_host(store, &mut related.in_line)?;
        }
        let result = self.follow_key(&store, locked.as_ref(), leaf, &related);
        let result = result.and(related.damage.map_or(Ok(()), Err));
        match result.context("cannot check other certificates for its key") {
            Err(error) if !self.same_key => note!("warning: {error:#}"),
            result => result?,
        }
        Ok(())
    }

    fn follow_key(
        &self,
        store: &Store,
        locked: Option<&Locked>,
        leaf: &CertificateInfo,
        related: &Related,
    ) -> Result<()> {
        let is_live = |info: &CertificateInfo| {
            anyhow::Ok(info.not_after >= UnixTime::now() && store.revoked(&info.serial)?.is_none())
        };
        for (issuer, info) in &related.same_key {
            match locked {
                _ if !is_live(info)? => {}
                Some(store) if self.same_key => self.record(store, *issuer, info)?,
                _ => note!(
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
    line: Option<Serial>,
    /// The others that a host has renewed from one another, if they are to go too.
    in_line: Vec<(Issuer, CertificateInfo)>,
    same_key: Vec<(Issuer, CertificateInfo)>,
    /// Those issued on a statement, with its signer.
    stated: Vec<(Option<Serial>, CertificateInfo)>,
    damage: Option<anyhow::Error>,
}

impl Related {
    /// Reads the records that have been added since the last call.
    fn extend(&mut self, store: &Store, leaf: &CertificateInfo) -> Result<()> {
        for record in readable(store.issued_since(&mut self.seen)?, &mut self.damage) {
            let info = CertificateInfo::of(&record.certificate)?;
            if self.line == Some(record.line(&info.serial)) && info.serial != leaf.serial {
                self.in_line.push((record.issuer, info.clone()));
            }
            if info.secret_id == leaf.secret_id {
                self.same_key.push((record.issuer, info));
            } else if record.proof == Proof::Statement || record.signer.is_some() {
                self.stated
                    .push((record.signer.map(|signer| signer.0), info));
            }
        }
        Ok(())
    }
}

/// One damaged record must not save a host from revocation. Its error is left in `damage`.
fn readable(
    records: impl Iterator<Item = Result<Issued>>,
    damage: &mut Option<anyhow::Error>,
) -> impl Iterator<Item = Issued> {
    records.filter_map(|record| record.map_err(|error| *damage = Some(error)).ok())
}
