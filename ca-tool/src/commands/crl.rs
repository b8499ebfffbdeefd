//! `crl`, and the root's stored CRL.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kem_certs::pki_types::{CertificateRevocationListDer, UnixTime};
use kem_certs::{
    Authority, CertificateInfo, CrlInfo, CrlParams, Document, DocumentKind, Revocation, files,
    format_time,
};

use super::{CaKeys, Dir, days};
use crate::console::note;
use crate::est::crls_pem;
use crate::layout::Issuer;
use crate::output;
use crate::store::{Locked, Revoked, Store};
use crate::terms::{CLOCK_SKEW, Lifetime, time_at};

#[derive(clap::Args)]
pub(crate) struct Crl {
    #[command(flatten)]
    dir: Dir,
    /// The file to write, or - for standard output. Older CRLs of this CA in it are replaced
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How long the issuing CAs' CRLs are valid. Peers refuse every certificate after that
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = days())]
    days: u32,
    /// The same as a time, such as 90s, 8h or 30d
    #[arg(long, value_name = "T", conflicts_with = "days")]
    valid_for: Option<Lifetime>,
    /// Sign the root's stored CRL again, which takes the root key
    #[arg(long)]
    renew_root: bool,
    #[command(flatten)]
    root_crl: RootCrlDays,
    /// Replace FILE even if it holds something else
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    keys: CaKeys,
}

#[derive(Clone, clap::Args)]
pub(super) struct RootCrlDays {
    /// How long the root's stored CRL is valid, when one is signed
    #[arg(long, value_name = "N", default_value_t = 365, value_parser = days())]
    root_crl_days: u32,
}

impl RootCrlDays {
    /// Signs and stores the CRL that stands in for the root while its key is offline.
    pub(super) fn renew(
        &self,
        store: &mut Locked,
        root: &Authority,
    ) -> Result<CertificateRevocationListDer<'static>> {
        let previous = store.root_crl().ok().and_then(|crl| CrlInfo::of(&crl).ok());
        let previous = previous.map(|crl| crl.this_update.as_secs());
        let revocations = entries(store, &store.all_revoked()?, Issuer::ROOT, previous);
        let crl = root
            .crl(&CrlParams::new(store.next_crl_number()?, revocations).days(self.root_crl_days))?;
        store.save_root_crl(&crl)?;
        Ok(crl)
    }
}

impl Crl {
    pub(crate) fn run(mut self) -> Result<()> {
        let mut store = self.dir.open()?.lock()?;
        let started = UnixTime::now();
        let held = documents_in(&self.out);
        let replaced = held
            .as_deref()
            .and_then(|held| highest_of_our_crls(&store, held));
        if let Some(number) = replaced.filter(|number| *number > store.crl_number()) {
            note!(
                "warning: {} is newer than any CRL that {} has on record; if that was restored \
                 from a backup, later revocations are lost",
                self.out.display(),
                store.dir().display()
            );
            store.skip_crl_numbers(number);
        }
        // After a restored backup, these may be all that shows a stateful key's index as used. The
        // file may then have the CRL of an intermediate that the directory does not know.
        let held = held.iter().flatten();
        let held = held.filter(|document| document.kind() == DocumentKind::Crl);
        let held: Vec<CertificateRevocationListDer<'_>> =
            held.map(|crl| crl.der().into()).collect();
        store.record_crls(&held)?;
        let signing = Signing {
            keys: &mut self.keys,
            lifetime: self.valid_for.unwrap_or(Lifetime::days(self.days)),
            root_crl: &self.root_crl,
            linger: Duration::ZERO,
            root: match self.renew_root {
                true => RootCrl::Renew,
                false => RootCrl::RenewIfUnusable,
            },
        };
        let (crls, pem) = signing.sign(&mut store)?;
        output::hand_out_one(&self.out, pem, self.force || replaced.is_some())?;
        store.record_crl_time(started)?;
        for crl in &crls {
            let info = CrlInfo::of(crl)?;
            let until = info.next_update.map(format_time).unwrap_or_default();
            note!(
                "CRL of {}: {} revoked, valid until {until}",
                info.issuer,
                info.revocations.len()
            );
        }
        Ok(())
    }
}

/// The making of one file of CRLs.
pub(super) struct Signing<'a> {
    pub(super) keys: &'a mut CaKeys,
    pub(super) lifetime: Lifetime,
    pub(super) root_crl: &'a RootCrlDays,
    pub(super) root: RootCrl,
    /// How much longer an entry stays, for peers that do not fetch every CRL.
    pub(super) linger: Duration,
}

/// What becomes of the root's stored CRL.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RootCrl {
    Renew,
    RenewIfUnusable,
    /// For a service: in good time if the key is at hand, and otherwise with only a warning, so
    /// that the other CRLs do not lapse.
    RenewIfPossible,
}

impl Signing<'_> {
    /// Returns the CRLs and their file.
    pub(super) fn sign(
        mut self,
        store: &mut Locked,
    ) -> Result<(Vec<CertificateRevocationListDer<'static>>, String)> {
        let revoked = store.all_revoked()?;
        let fits = |pem: &str| pem.len() as u64 <= files::MAX_LEN;
        let mut crls = self.sign_all(store, &revoked, Extent::Full)?;
        if !fits(&crls_pem(&crls)) {
            crls = self.sign_all(store, &revoked, Extent::Least)?;
        }
        let pem = crls_pem(&crls);
        ensure!(
            fits(&pem),
            "the CRLs would take {} bytes, and peers read no more than 16 MiB, so nothing was written; \
             make a new intermediate, renew its predecessor's valid leaves, and revoke that as a whole",
            pem.len()
        );
        store.record_crls(&crls)?;
        Ok((crls, pem))
    }

    fn sign_all(
        &mut self,
        store: &mut Locked,
        revoked: &[Revoked],
        extent: Extent,
    ) -> Result<Vec<CertificateRevocationListDer<'static>>> {
        let now = UnixTime::now().as_secs();
        let previous = match extent {
            Extent::Full => {
                (store.crl_unix_time()).map(|time| time.saturating_sub(self.linger.as_secs()))
            }
            Extent::Least => Some(now),
        };
        let mut crls = Vec::new();
        for issuer in store.issuers().rev() {
            let is_issuing = issuer == store.issuing();
            if issuer == Issuer::ROOT && !is_issuing {
                let needed = entries(store, revoked, issuer, Some(now));
                crls.push(self.stored_root_crl(store, &needed)?);
                continue;
            }
            let last_second = store.info(issuer)?.not_after.as_secs();
            // The root's CRL already refuses all that a revoked intermediate has issued.
            let is_revoked = store.issuer_revoked(issuer)?.is_some();
            if (last_second < now && !is_issuing) || (is_revoked && extent == Extent::Least) {
                continue;
            }
            let authority = match self.keys.armed(store, issuer) {
                Ok(authority) => authority,
                Err(_) if is_revoked => continue,
                Err(error) => {
                    return Err(error.context(format!("cannot sign the CRL of the {issuer}")));
                }
            };
            let (start, mut end) = self.lifetime.period(time_at(now));
            // A peer lets a CRL go only once it has expired, and this one goes when its CA does.
            if last_second >= now {
                end = end.min(time_at(last_second + 1));
            }
            let entries = entries(store, revoked, issuer, previous);
            let params = CrlParams::new(store.next_crl_number()?, entries);
            crls.push(authority.crl(&params.validity(start, end))?);
        }
        Ok(crls)
    }

    /// The root's stored CRL, signed again if that is asked for or if it is of no use as it is.
    fn stored_root_crl(
        &mut self,
        store: &mut Locked,
        revoked: &[Revocation],
    ) -> Result<CertificateRevocationListDer<'static>> {
        if self.root == RootCrl::Renew {
            return self.renew_root(store, "--renew-root was given");
        }
        let crl = store
            .root_crl()
            .context("cannot use the root's CRL; make a new one with --renew-root")?;
        let info = CrlInfo::of(&crl)?;
        let now = UnixTime::now();
        let expires = info.next_update.context("the root's CRL has no expiry")?;
        let (shown, expires_first) = (format_time(expires), expires < self.lifetime.after(now));
        let since = |start: UnixTime| expires.as_secs().saturating_sub(start.as_secs());
        let is_near_end = expires_first || since(now) < since(info.this_update) / 10;
        let listed: HashSet<_> = info.revocations.iter().map(|entry| &entry.serial).collect();
        let reason = if revoked.iter().any(|entry| !listed.contains(&entry.serial)) {
            "it lacks a revocation".to_owned()
        } else if expires <= now {
            format!("it expired at {shown}")
        } else if self.root == RootCrl::RenewIfPossible && is_near_end {
            format!("it expires at {shown}")
        } else {
            if expires_first {
                note!(
                    "warning: the root's CRL expires first, at {shown}; use --renew-root before then"
                );
            }
            return Ok(crl);
        };
        match self.renew_root(store, &reason) {
            Err(error) if self.root == RootCrl::RenewIfPossible => {
                note!("warning: {error:#}");
                Ok(crl)
            }
            result => result,
        }
    }

    fn renew_root(
        &mut self,
        store: &mut Locked,
        reason: &str,
    ) -> Result<CertificateRevocationListDer<'static>> {
        let root = self
            .keys
            .armed(store, Issuer::ROOT)
            .with_context(|| format!("the root's CRL must be signed again, as {reason}"))?;
        self.root_crl.renew(store, &root)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Full,
    /// Only what a peer with a right clock cannot do without.
    Least,
}

/// What a CRL lists. An entry leaves once it has been on a CRL from after its certificate's expiry
/// (RFC 5280 section 3.3), and `previous` is the time of the last one.
fn entries(
    store: &Store,
    revoked: &[Revoked],
    issuer: Issuer,
    previous: Option<u64>,
) -> Vec<Revocation> {
    // The clock may have been wrong then.
    let previous = previous.filter(|time| *time <= UnixTime::now().as_secs());
    let has_left = |record: &Revoked| {
        let previous = previous.filter(|time| record.unix_time <= *time)?;
        let not_after = record.not_after_unix.or_else(|| {
            let certificate = store.issued(&record.serial).ok()??.certificate;
            Some(CertificateInfo::of(&certificate).ok()?.not_after.as_secs())
        });
        Some(not_after?.saturating_add(CLOCK_SKEW) < previous)
    };
    let listed = revoked
        .iter()
        .filter(|record| record.issuer == issuer && has_left(record) != Some(true));
    listed.map(Revoked::entry).collect()
}

/// `None` unless `path` is a regular file that can be read.
fn documents_in(path: &Path) -> Option<Vec<Document>> {
    path.is_file()
        .then(|| files::read(path, Document::parse_all))?
        .ok()
}

/// The highest number in a file that holds only this CA's CRLs. Refreshing those loses nothing, so
/// it needs no `--force`.
fn highest_of_our_crls(store: &Store, documents: &[Document]) -> Option<u64> {
    let subject = |issuer| Some(store.info(issuer).ok()?.subject);
    let ours: Vec<_> = store.issuers().filter_map(subject).collect();
    documents.iter().try_fold(0, |highest, document| {
        let crl = CrlInfo::of(&document.der().into()).ok()?;
        let number = crl.number.unwrap_or(0).try_into().ok()?;
        ours.contains(&crl.issuer)
            .then_some(u64::max(highest, number))
    })
}
