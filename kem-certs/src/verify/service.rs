//! Whether a verifier is fit to serve, and to take the place of another.

use std::fmt::Display;

use rustls_pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};
use x509_cert::ext::pkix::KeyUsages;

use super::list::List;
use super::revocation::BAD_SIGNATURE;
use super::{Check, Verifier, VerifyErrorKind as Kind, checks};
use crate::x509::Cert;
use crate::{Error, ErrorKind, chain, format_time};

impl Verifier {
    /// Fails if a CRL is not signed by its CA, or if no peer's chain can be valid at the time `now`.
    ///
    /// A CRL's signature can be checked only if its issuer is a root, is among `cas` (such as our
    /// own chains), or was in a chain that this verifier has seen. Each is checked once, so this
    /// is cheap to repeat.
    pub fn check(&self, cas: &[CertificateDer<'_>], now: UnixTime) -> Result<(), Error> {
        let inner = &*self.0;
        let cas = chain::parse_all(cas)?;
        let mut of_intermediates: Vec<&List> = Vec::new();
        for list in inner.revocations.in_force(now) {
            let roots = inner
                .roots
                .identified(&list.issuer, list.issuer_key_id.as_deref());
            let mut issuers: Vec<_> = roots.map(|root| root.cert()).collect();
            if issuers.iter().all(|ca| inner.roots.stand_above(ca)) {
                of_intermediates.push(list);
            }
            issuers.extend(cas.iter().filter(|ca| names(list, ca)).cloned());
            self.check_signed(list, &issuers)?;
        }

        let (mut usable, mut fault) = (Vec::new(), None);
        for root in inner.roots.all().iter().map(|root| root.cert()) {
            match self.check_root(&root, now) {
                Ok(()) => usable.push(root),
                Err(error) => fault = fault.or(Some(error)),
            }
        }
        if let ([], Some(fault)) = (&usable[..], fault) {
            return Err(fault);
        }
        usable.retain(|root| !inner.roots.stand_above(root));

        // With more roots than intermediates, some root may issue leaves itself.
        of_intermediates.dedup_by_key(|list| {
            (
                &list.issuer,
                &list.issuer_key_id,
                list.staleness(now).is_none(),
            )
        });
        let stale: Option<Vec<_>> = of_intermediates
            .iter()
            .map(|list| list.staleness(now))
            .collect();
        match stale {
            Some(stale) if stale.len() >= usable.len().max(1) => {
                Err(fault_of(of_intermediates[0], &stale[0]))
            }
            _ => Ok(()),
        }
    }

    /// Fails if putting this verifier in the place of `old` would let a revoked peer back in, or
    /// would shut a CA's peers out for want of a sound CRL. `cas` is as for [`check`](Self::check).
    ///
    /// A CRL may go once it has expired, or once its CA is revoked, expired or no longer trusted.
    pub fn check_replaces(
        &self,
        old: &Verifier,
        cas: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let mut current: Vec<_> = old.0.revocations.in_force(now).collect();
        current.retain(|list| list.has_started(now));
        let seen = current
            .iter()
            .filter_map(|list| list.signer())
            .map(Into::into);
        let cas: Vec<CertificateDer<'_>> = seen.chain(cas.iter().cloned()).collect();
        let known = chain::parse_all(&cas)?;
        let mut old_roots = old.0.roots.all().iter();
        let lost_root = old_roots.any(|root| self.0.roots.twins(root).next().is_none());
        let lost_ca = lost_root || current.iter().any(|list| self.revokes_more_cas(list, now));

        for list in current {
            let roots = old
                .0
                .roots
                .identified(&list.issuer, list.issuer_key_id.as_deref());
            let mut issuers: Vec<_> = roots.map(|root| root.cert()).collect();
            issuers.extend(known.iter().filter(|ca| names(list, ca)).cloned());
            issuers.retain(|ca| list.is_signed_by(ca, &old.0.algorithms));
            let is_needed = match issuers.is_empty() {
                true => !lost_ca,
                false => issuers
                    .iter()
                    .any(|ca| self.is_in_service(ca, &cas, lost_root, now)),
            };
            // Without a key identifier, the new CRLs of that name may be those of a new CA.
            if !is_needed && list.issuer_key_id.is_none() {
                continue;
            }
            let mut successors = self.0.revocations.beside(list).in_force(now);
            successors.retain(|new| new.scope.is_none() || new.scope == list.scope);
            for new in &successors {
                self.check_signed(new, &issuers)?;
            }
            check_not_older(&successors, list)?;
            let is_fresh = |list: &List| list.staleness(now).is_none();
            if is_needed && is_fresh(list) && !successors.iter().copied().any(is_fresh) {
                let why = successors.first().and_then(|new| new.staleness(now));
                let missing = "is in force, but is not among the new CRLs; add it";
                return Err(fault_of(list, why.as_deref().unwrap_or(missing)));
            }
        }
        Ok(())
    }

    /// When the next root expires that has not been renewed. If all have expired, the last expiry.
    pub fn root_expiry(&self, now: UnixTime) -> UnixTime {
        self.0.roots.expiry(now)
    }

    /// The earliest nextUpdate among those of `crls` that this verifier goes by at the time `now`.
    pub fn crl_expiry(
        &self,
        crls: &[CertificateRevocationListDer<'_>],
        now: UnixTime,
    ) -> Option<UnixTime> {
        let lists = self.0.revocations.in_force(now);
        let asked = lists.filter(|list| crls.iter().any(|crl| crl[..] == list.der[..]));
        asked.map(List::next_update).min()
    }

    fn check_signed(&self, list: &List, issuers: &[Cert<'_>]) -> Result<(), Error> {
        let mut signers = issuers
            .iter()
            .filter(|ca| list.is_signed_by(ca, &self.0.algorithms));
        let Some(first) = signers.next() else {
            return match issuers.is_empty() {
                true => Ok(()),
                false => Err(fault_of(list, BAD_SIGNATURE)),
            };
        };
        let may_sign = |ca: &Cert<'_>| checks::key_usage(ca, KeyUsages::CRLSign);
        Ok(may_sign(first)
            .or_else(|error| signers.find_map(|ca| may_sign(ca).ok()).ok_or(error))?)
    }

    fn check_root(&self, root: &Cert<'_>, now: UnixTime) -> Result<(), Error> {
        checks::validity(root, now)?;
        // One that cannot issue is trusted as a leaf, and needs no CRL.
        if !self.has_crls() || checks::may_issue(root, 0).is_err() {
            return Ok(());
        }
        let lists = self.0.revocations.of(root).in_force(now);
        if lists.iter().any(|list| list.staleness(now).is_none()) {
            return Ok(());
        }
        Err(match lists.first() {
            Some(list) => fault_of(list, list.staleness(now).unwrap_or_default()),
            None => Error::new(
                ErrorKind::Verify(Kind::RevocationUnknown),
                format_args!(
                    "none of the CRLs is that of the trusted {}; add it",
                    root.label()
                ),
            ),
        })
    }

    /// Whether peers of `ca` would be accepted, given the CRLs for them.
    fn is_in_service(
        &self,
        ca: &Cert<'_>,
        intermediates: &[CertificateDer<'_>],
        lost_root: bool,
        now: UnixTime,
    ) -> bool {
        let mut roots = self
            .0
            .roots
            .named(ca.tbs.subject.value())
            .iter()
            .map(|root| root.cert());
        let trusted = roots.find(|root| root.is_twin_of(ca) && root.is_valid_at(now));
        let check = Check {
            verifier: &self.0,
            leaf: trusted.as_ref().unwrap_or(ca),
            intermediates,
            purpose: None,
            now,
        };
        match check.authority().map_err(|error| error.kind()) {
            Ok(_) | Err(Kind::RevocationUnknown) => true,
            // The CA above it may be one that we have not seen.
            Err(Kind::UnknownIssuer) => !lost_root,
            Err(_) => false,
        }
    }

    /// Whether `old` is a root's, and its successor has a new entry, which may be for an intermediate.
    fn revokes_more_cas(&self, old: &List, now: UnixTime) -> bool {
        let successors = self.0.revocations.beside(old).in_force(now);
        let mut serials = successors.iter().flat_map(|new| new.revoked.keys());
        !self.0.roots.named(&old.issuer).is_empty()
            && serials.any(|serial| !old.revoked.contains_key(serial))
    }
}

fn check_not_older(successors: &[&List], old: &List) -> Result<(), Error> {
    // Two CRLs without a number can be from the same second.
    let keeps_up = |new: &&List| {
        let lists_all = || {
            old.revoked
                .keys()
                .all(|serial| new.revoked.contains_key(serial))
        };
        new.age_order(old).is_gt() || (new.age_order(old).is_eq() && lists_all())
    };
    if successors.is_empty() || successors.iter().any(keeps_up) {
        return Ok(());
    }
    let made = format_time(old.this_update);
    let why = format_args!("is older than the one in force, of {made}; a CRL never goes back");
    Err(fault_of(old, why))
}

fn names(list: &List, ca: &Cert<'_>) -> bool {
    let ids = list.issuer_key_id.clone().zip(ca.key_id());
    list.issuer == ca.tbs.subject.value() && ids.is_none_or(|(ours, theirs)| ours == theirs)
}

fn fault_of(list: &List, why: impl Display) -> Error {
    let message = format_args!("{} {why}", list.label);
    Error::new(ErrorKind::Verify(Kind::RevocationUnknown), message)
}
