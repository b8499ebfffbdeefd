//! Which CRLs speak for a certificate, and what they say. Nothing else decides that.
//!
//! Of an issuer's CRLs for one scope, those count that no newer one has replaced. One that is dated
//! in the future replaces none and vouches for nothing, but its revocations hold.

use kem_suite::SignatureAlgorithm;
use rustls_pki_types::{CertificateRevocationListDer, UnixTime};
use x509_cert::ext::pkix::KeyUsages;

use super::list::List;
use super::roots::equal_run;
use super::{VerifyError, VerifyErrorKind as Kind, checks};
use crate::x509::{Cert, display_name};
use crate::{Error, format_time};

pub(super) const BAD_SIGNATURE: &str =
    "has a signature that does not verify with an accepted algorithm; fetch it again";

/// Sorted by issuer.
pub(super) struct Revocations(Vec<List>);

/// The CRLs that bear one CA's name, and no other CA's key identifier.
pub(super) struct Series<'a>(Vec<&'a List>);

impl Revocations {
    pub(super) fn new(crls: Vec<CertificateRevocationListDer<'static>>) -> Result<Self, Error> {
        let mut lists: Vec<_> = crls.into_iter().map(List::new).collect::<Result<_, _>>()?;
        lists.sort_by(|a, b| (&a.issuer, &a.der[..]).cmp(&(&b.issuer, &b.der[..])));
        lists.dedup_by(|a, b| a.der == b.der);
        Ok(Self(lists))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn of(&self, issuer: &Cert<'_>) -> Series<'_> {
        self.series(issuer.tbs.subject.value(), issuer.key_id().as_deref())
    }

    /// The CRLs of the CA that made `list`.
    pub(super) fn beside(&self, list: &List) -> Series<'_> {
        self.series(&list.issuer, list.issuer_key_id.as_deref())
    }

    fn series(&self, name: &[u8], key_id: Option<&[u8]>) -> Series<'_> {
        let namesakes = equal_run(&self.0, |list| list.issuer[..].cmp(name));
        let is_ours = |list: &&List| {
            let ids = list.issuer_key_id.as_deref().zip(key_id);
            ids.is_none_or(|(ours, theirs)| ours == theirs)
        };
        Series(namesakes.iter().filter(is_ours).collect())
    }

    /// The CRLs that count, of all issuers.
    pub(super) fn in_force(&self, now: UnixTime) -> impl Iterator<Item = &List> {
        let lists = self.0.iter();
        lists.filter(move |list| self.beside(list).counts(list, now))
    }

    /// Checks only that no CRL lists `cert`. Its issuer need not be known, so no signature is checked.
    pub(super) fn check_unlisted(&self, cert: &Cert<'_>, now: UnixTime) -> Result<(), VerifyError> {
        let series = self.series(cert.tbs.issuer.value(), cert.issuer_key_id().as_deref());
        check_unlisted(&series.in_force(now), cert)
    }

    /// Checks that `issuer` has not revoked `cert`, and returns the last second that this holds for.
    pub(super) fn check(
        &self,
        cert: &Cert<'_>,
        issuer: &Cert<'_>,
        algorithms: &[SignatureAlgorithm],
        now: UnixTime,
    ) -> Result<UnixTime, VerifyError> {
        let unknown = |why: &str| {
            let issuer = display_name(cert.tbs.issuer);
            let problem =
                format!("has an unknown revocation status: the CRL of \"{issuer:.100}\" {why}");
            VerifyError::new(Kind::RevocationUnknown, cert, problem)
        };
        let (series, serial) = (self.of(issuer), cert.tbs.serial.as_bytes());
        let mut speaking = series.0.clone();
        speaking.retain(|list| {
            (list.revoked.contains_key(serial) || list.covers(cert)) && series.counts(list, now)
        });
        let Some(first) = speaking.first() else {
            return Err(unknown(match series.0.is_empty() {
                true => "is not among the given CRLs; add it",
                false => {
                    "is for another distribution point or kind of certificate; add the one that covers it"
                }
            }));
        };
        // An older CRL is no fallback for a damaged or expired one: it may lack a revocation.
        if !speaking
            .iter()
            .all(|list| list.is_signed_by(issuer, algorithms))
        {
            return Err(unknown(BAD_SIGNATURE));
        }
        checks::key_usage(issuer, KeyUsages::CRLSign)?;
        check_unlisted(&speaking, cert)?;
        let fresh = speaking.iter().filter(|list| list.staleness(now).is_none());
        let Some(end) = fresh.map(|list| list.last_second()).max() else {
            return Err(unknown(&first.staleness(now).unwrap_or_default()));
        };
        // Once a future CRL has started, it is the one that has to be fresh.
        let future = speaking.iter().filter(|list| !list.has_started(now));
        Ok(future
            .map(|list| list.last_second().max(now))
            .fold(end, Ord::min))
    }
}

impl<'a> Series<'a> {
    pub(super) fn in_force(&self, now: UnixTime) -> Vec<&'a List> {
        let lists = self.0.iter().copied();
        lists.filter(|list| self.counts(list, now)).collect()
    }

    fn counts(&self, list: &List, now: UnixTime) -> bool {
        !self.0.iter().any(|other| {
            other.scope == list.scope && other.has_started(now) && other.age_order(list).is_gt()
        })
    }
}

fn check_unlisted(lists: &[&List], cert: &Cert<'_>) -> Result<(), VerifyError> {
    let serial = cert.tbs.serial.as_bytes();
    let Some((time, reason)) = lists.iter().find_map(|list| list.revoked.get(serial)) else {
        return Ok(());
    };
    let problem = format_args!("was revoked at {} (reason: {reason})", format_time(*time));
    Err(VerifyError::new(Kind::Revoked, cert, problem))
}

/// Fails as building a verifier with this CRL would.
pub(crate) fn check_usable(crl: &CertificateRevocationListDer<'static>) -> Result<(), Error> {
    List::new(crl.clone()).map(drop)
}
