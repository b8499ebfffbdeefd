//! The trusted roots, sorted so that the work for a chain does not grow with their number.

use std::cmp::{Ordering, Reverse};

use rustls_pki_types::{CertificateDer, TrustAnchor, UnixTime};

use crate::Error;
use crate::x509::Cert;

/// webpki checks no more signatures than this for one chain.
const MAX_CANDIDATES: usize = 100;

/// How many roots are tried for their name alone, against what their key identifiers say.
const MAX_GUESSES: usize = 4;

/// By name, then by key identifier, then the longest lasting first.
pub(super) struct Roots(Vec<Root>);

pub(super) struct Root {
    pub(super) der: CertificateDer<'static>,
    anchor: TrustAnchor<'static>,
    key_id: Option<Vec<u8>>,
    not_after: UnixTime,
}

impl Roots {
    pub(super) fn new(roots: Vec<CertificateDer<'static>>) -> Result<Self, Error> {
        let mut roots: Vec<_> = roots.into_iter().map(Root::new).collect::<Result<_, _>>()?;
        fn place(root: &Root) -> impl Ord {
            (
                root.name(),
                &root.key_id,
                Reverse(root.not_after),
                &root.der[..],
            )
        }
        roots.sort_by(|a, b| place(a).cmp(&place(b)));
        roots.dedup_by(|a, b| a.der == b.der);
        Ok(Self(roots))
    }

    pub(super) fn all(&self) -> &[Root] {
        &self.0
    }

    pub(super) fn named(&self, name: &[u8]) -> &[Root] {
        equal_run(&self.0, |root| root.name().cmp(name))
    }

    pub(super) fn with_key_id(&self, id: &[u8]) -> Option<&Root> {
        self.0
            .iter()
            .find(|root| root.key_id.as_deref() == Some(id))
    }

    /// Whether `cert` is an intermediate of one of the roots.
    pub(super) fn stand_above(&self, cert: &Cert<'_>) -> bool {
        !cert.is_root() && self.issuers_of(cert).next().is_some()
    }

    /// The roots that have this name, and no other key identifier than this.
    pub(super) fn identified<'s>(
        &'s self,
        name: &[u8],
        key_id: Option<&[u8]>,
    ) -> impl Iterator<Item = &'s Root> + use<'s> {
        let namesakes = self.named(name);
        let with = |id: Option<&[u8]>| equal_run(namesakes, |root| root.key_id.as_deref().cmp(&id));
        let runs = match key_id {
            Some(_) => [with(key_id), with(None)],
            None => [namesakes, &[]],
        };
        runs.into_iter().flatten().take(MAX_CANDIDATES)
    }

    /// The roots that `cert` names as its issuer.
    pub(super) fn issuers_of<'s>(
        &'s self,
        cert: &Cert<'_>,
    ) -> impl Iterator<Item = &'s Root> + use<'s> {
        self.identified(cert.tbs.issuer.value(), cert.wanted_key_id().as_deref())
    }

    /// The roots that may have signed one of `certs`, the likely ones first.
    pub(super) fn candidates(&self, certs: &[&Cert<'_>]) -> Vec<&Root> {
        let likely = certs.iter().flat_map(|cert| self.issuers_of(cert));
        // A root that was issued again for the same key may have another identifier for it.
        let namesakes = certs
            .iter()
            .flat_map(|cert| self.named(cert.tbs.issuer.value()));
        let mut candidates: Vec<&Root> = Vec::new();
        for root in likely
            .take(MAX_CANDIDATES)
            .chain(namesakes.take(MAX_GUESSES))
        {
            if !candidates.iter().any(|known| std::ptr::eq(*known, root)) {
                candidates.push(root);
            }
        }
        candidates
    }

    /// The certificates that are trusted for the name and key of `root`.
    pub(super) fn twins<'s>(&'s self, root: &'s Root) -> impl Iterator<Item = &'s Root> {
        let key = &root.anchor.subject_public_key_info;
        let namesakes = self.named(root.name()).iter();
        namesakes.filter(move |other| other.anchor.subject_public_key_info == *key)
    }

    /// The next end of a root that has not been renewed, or the last one if all have ended.
    pub(super) fn expiry(&self, now: UnixTime) -> UnixTime {
        let renewed = |root| self.twins(root).any(|twin| twin.not_after > root.not_after);
        let ends = self.0.iter().filter(|root| !renewed(root));
        let (ahead, past): (Vec<_>, _) =
            ends.map(|root| root.not_after).partition(|end| *end >= now);
        let end = ahead.into_iter().min().or(past.into_iter().max());
        end.expect("a verifier has a root")
    }
}

impl Root {
    pub(super) fn new(der: CertificateDer<'static>) -> Result<Self, Error> {
        let cert = Cert::parse(&der)?;
        let anchor = webpki::anchor_from_trusted_cert(&der).map_err(|error| {
            Error::malformed(format!("{} cannot be a root: {error}", cert.label()))
        })?;
        Ok(Self {
            anchor: anchor.to_owned(),
            key_id: cert.key_id(),
            not_after: cert.not_after(),
            der,
        })
    }

    pub(super) fn cert(&self) -> Cert<'_> {
        Cert::parse(&self.der).expect("a root was parsed when it was added")
    }

    /// A copy that borrows the bytes.
    pub(super) fn anchor(&self) -> TrustAnchor<'_> {
        TrustAnchor {
            subject: self.name().into(),
            subject_public_key_info: self.anchor.subject_public_key_info.as_ref().into(),
            name_constraints: self.anchor.name_constraints.as_deref().map(Into::into),
        }
    }

    fn name(&self) -> &[u8] {
        &self.anchor.subject
    }
}

/// The items of a sorted list for which `compare` gives `Equal`.
pub(super) fn equal_run<T>(sorted: &[T], compare: impl Fn(&T) -> Ordering) -> &[T] {
    let rest = &sorted[sorted.partition_point(|item| compare(item).is_lt())..];
    &rest[..rest.partition_point(|item| compare(item).is_eq())]
}
