//! Keeping a host's CRLs and roots fresh.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kem_certs::atomic::{Access, Draft};
use kem_certs::pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};
use kem_certs::{CertificateInfo, CrlInfo, DocumentKind, Verifier, VerifierBuilder, files};
use kem_suite::SignatureAlgorithm;

use super::hook::{Changed, Hook};
use super::remote::{Judge, Remote};
use crate::console::{joined, note};
use crate::est;
use crate::output::{self, Batch, Prefix};
use crate::terms::{CLOCK_SKEW, Lifetime, time_at};

type Certificate = CertificateDer<'static>;
type Crl = CertificateRevocationListDer<'static>;

const LONGEST_INTERVAL: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(super) struct Trust {
    /// Keep the current CRLs in this file
    #[arg(long, value_name = "FILE")]
    crl_out: Option<PathBuf>,
    /// Keep the service's roots in this file, which may be --cacert. A new one must be cross-signed by a trusted one
    #[arg(long, value_name = "FILE")]
    roots_out: Option<PathBuf>,
    /// How often to fetch them [default: a quarter of the CRLs' lifetime, and at most 5m]
    #[arg(long, value_name = "T")]
    fetch_every: Option<Lifetime>,
}

impl Trust {
    /// Fails if a file cannot be read or written, or holds something that would be lost.
    pub(super) fn check(&self, remote: &Remote) -> Result<()> {
        remote.judge(Vec::new())?;
        let files = [
            (&self.crl_out, DocumentKind::Crl),
            (&self.roots_out, DocumentKind::Certificate),
        ];
        for (path, kind) in files {
            let Some(path) = path else { continue };
            Batch::new(true)
                .public(path.clone(), String::new())
                .check()?;
            let is_of_kind = output::kinds_in(path).iter().all(|found| *found == kind);
            let certificates = files::certificates(path).ok().filter(|_| is_of_kind);
            let is_leaf = |der| CertificateInfo::of(der).is_ok_and(|info| !info.is_ca);
            ensure!(
                is_of_kind && !certificates.iter().flatten().any(is_leaf),
                "{} holds something else, which would be lost; choose another file",
                path.display()
            );
        }
        Ok(())
    }

    /// A file that is missing or damaged is as good as none.
    pub(super) fn held_crls(&self) -> Vec<Crl> {
        let held = self.crl_out.as_ref().map(files::crls);
        held.and_then(Result::ok).unwrap_or_default()
    }

    /// Fetches what the flags ask for, and returns the time until that is due again.
    pub(super) async fn refresh(
        &self,
        remote: &Remote,
        own: &Prefix,
        hook: &mut Hook,
    ) -> Result<Duration> {
        if self.crl_out.is_none() && self.roots_out.is_none() {
            return Ok(LONGEST_INTERVAL);
        }
        let fetched = self.fetch(remote, own, hook).await;
        let usual = fetched.context("cannot fetch the CRLs or roots")?;
        let interval = self.fetch_every.map_or(usual, Lifetime::duration);
        Ok(interval.max(Duration::from_millis(500)))
    }

    async fn fetch(&self, remote: &Remote, own: &Prefix, hook: &mut Hook) -> Result<Duration> {
        self.check(remote)?;
        // With no certificate, so that this works when ours is revoked or expired.
        let held = self.held_crls();
        let session = remote.session(None, None, held.clone())?;
        let cas = est::parse_certificates(&session.get(est::CACERTS).await?)?;
        let served = est::parse_crls(&session.get(est::CRL).await?)?;
        let issuers = trusted_cas(&remote.judge(Vec::new())?.roots, &cas)?;
        let served = signed_by(&issuers, served)?;
        let interval = LONGEST_INTERVAL.min(shortest_lifetime(&served)? / 4);

        let crls = next_crls(&held, served)?;
        let judge = remote.judge(crls.clone())?;
        let roots = match self.roots_out {
            Some(_) => next_roots(&judge, &cas, &files::chain(own.with("pem"))?)?,
            None => judge.roots.roots().cloned().collect(),
        };
        // The CRLs go first, since a root is of no use without them.
        if let Some(path) = &self.crl_out {
            // As a reload would: no signature is bad, and no CRL goes back.
            let with = |crls| builder().roots(roots.clone()).crls(crls).build();
            let (new, now) = (with(crls.clone())?, UnixTime::now());
            new.check(&issuers, now)?;
            new.check_replaces(&with(held)?, &issuers, now)?;
            if update(path, est::crls_pem(&crls))? {
                hook.note(Changed::Crl);
            }
        }
        if let Some(path) = &self.roots_out
            && update(path, est::certificates_pem(&roots))?
        {
            hook.note(Changed::Roots);
            let infos = roots
                .iter()
                .filter_map(|root| CertificateInfo::of(root).ok());
            note!(
                "{} now holds {}",
                path.display(),
                joined(infos.map(|info| info.subject))
            );
        }
        Ok(interval)
    }
}

/// Our roots, and the served CAs that lead to one of them, directly or through a cross-certificate.
fn trusted_cas(roots: &Verifier, served: &[Certificate]) -> Result<Vec<Certificate>> {
    let is_valid = |chain: &[_]| roots.verify(chain, None, None, UnixTime::now()).is_ok();
    let (mut direct, mut others) = (Vec::new(), Vec::new());
    for der in roots.roots().chain(served) {
        if !CertificateInfo::of(der)?.is_ca || direct.contains(der) {
            continue;
        }
        match is_valid(std::slice::from_ref(der)) {
            true => direct.push(der.clone()),
            false => others.push(der.clone()),
        }
    }
    let is_cross = |der: &&Certificate| {
        CertificateInfo::of(der).is_ok_and(|ca| ca.subject != ca.issuer && ca.path_len != Some(0))
    };
    let crosses: Vec<_> = direct.iter().filter(is_cross).collect();
    others.retain(|der| (crosses.iter()).any(|&cross| is_valid(&[der.clone(), cross.clone()])));
    Ok([direct, others].concat())
}

/// The CRLs that one of `cas` has signed. A forged one with a high number would keep out every
/// genuine one after it, so the service's word on who may sign is not taken.
fn signed_by(cas: &[Certificate], served: Vec<Crl>) -> Result<Vec<Crl>> {
    let infos = cas.iter().map(|der| Ok((der, CertificateInfo::of(der)?)));
    let infos: Vec<_> = infos.collect::<Result<_>>()?;
    let mut crls = Vec::new();
    for crl in served {
        let info = CrlInfo::of(&crl)?;
        // Whether a stale one will do is for the checks of the whole file to say.
        let end = info.next_update.map_or(0, |end| end.as_secs());
        let time = UnixTime::now().min(time_at(end.saturating_sub(1)));
        let check = |ca: &Certificate| {
            let verifier = builder().roots([ca.clone()]).crls([crl.clone()]);
            verifier.build()?.check(&[], time)
        };
        let issuer = &info.issuer;
        let named = infos.iter().filter(|(_, ca)| ca.subject == *issuer);
        let Some(checked) = named.map(|(ca, _)| check(ca)).reduce(Result::or) else {
            note!("warning: skipped the CRL of {issuer}, which leads to no trusted root");
            continue;
        };
        checked.with_context(|| format!("the served CRL of {issuer} is of no use"))?;
        crls.push(crl);
    }
    ensure!(!crls.is_empty(), "no CRL is from a trusted CA");
    Ok(crls)
}

/// What is served, and those that we hold of other CAs until they expire: a reload refuses a file
/// that has lost one.
fn next_crls(held: &[Crl], mut crls: Vec<Crl>) -> Result<Vec<Crl>> {
    let now = UnixTime::now();
    let issuers = crls.iter().map(|crl| Ok(CrlInfo::of(crl)?.issuer));
    let issuers: Vec<_> = issuers.collect::<Result<_>>()?;
    for crl in held {
        let info = CrlInfo::of(crl)?;
        if !issuers.contains(&info.issuer) && info.next_update.is_some_and(|end| end > now) {
            crls.push(crl.clone());
        }
    }
    Ok(crls)
}

/// The served roots that we trust already, or that a trusted one has cross-signed. So the keys that
/// are online cannot make a host trust a root.
fn next_roots(judge: &Judge, cas: &[Certificate], own: &[Certificate]) -> Result<Vec<Certificate>> {
    let now = UnixTime::now();
    let infos = cas.iter().map(|der| Ok((der, CertificateInfo::of(der)?)));
    let infos: Vec<_> = infos.collect::<Result<_>>()?;
    let is_vouched_for = |root: &CertificateInfo| {
        infos.iter().any(|(der, cross)| {
            (&cross.subject, cross.key_fingerprint) == (&root.subject, root.key_fingerprint)
                && (&cross.permitted, &cross.excluded) == (&root.permitted, &root.excluded)
                // An intermediate must not pass itself off as a root.
                && cross.is_ca
                && cross.path_len != Some(0)
                && judge.verify(std::slice::from_ref(*der), None, now).is_ok()
        })
    };
    let mut roots = Vec::new();
    for (der, info) in infos.iter().filter(|(_, info)| info.subject == info.issuer) {
        if judge.roots.roots().any(|trusted| trusted == *der) || is_vouched_for(info) {
            roots.push((*der).clone());
        } else {
            note!(
                "warning: skipped {}, which no trusted root has cross-signed",
                info.subject
            );
        }
    }
    // A root that the service has dropped stays while our own certificate needs it.
    let verifier = builder().roots(roots.clone()).build();
    if !verifier.is_ok_and(|verifier| verifier.verify(own, None, None, now).is_ok()) {
        roots.extend(judge.roots.roots().cloned());
    }
    roots.sort_by(|a, b| a[..].cmp(b));
    roots.dedup();
    Ok(roots)
}

fn builder() -> VerifierBuilder {
    Verifier::builder().signature_algorithms(SignatureAlgorithm::all())
}

fn shortest_lifetime(crls: &[Crl]) -> Result<Duration> {
    let mut shortest = u64::MAX;
    for crl in crls {
        let info = CrlInfo::of(crl)?;
        let end = info.next_update.map_or(0, |end| end.as_secs());
        shortest = shortest.min(end.saturating_sub(info.this_update.as_secs() + CLOCK_SKEW));
    }
    Ok(Duration::from_secs(shortest))
}

/// Returns whether the file has changed.
fn update(path: &Path, text: String) -> Result<bool> {
    if files::read(path, |file| Ok(file == text.as_bytes())).unwrap_or(false) {
        return Ok(false);
    }
    let written = Draft::new(path, text.as_bytes(), Access::Public).and_then(Draft::replace);
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(true)
}
