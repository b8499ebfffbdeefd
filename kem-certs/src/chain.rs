//! Choosing among certificates: the ways up from a leaf, and which of them comes first.
//!
//! Loading a file, picking a credential and explaining a refusal all go by this, so that the order
//! of a file decides none of them. Only names and key identifiers are followed here.

use std::cmp::Reverse;

use rustls_pki_types::{CertificateDer, UnixTime};

use crate::Error;
use crate::x509::Cert;

/// No verifier follows a longer path.
const MAX_CHAIN_LEN: usize = 16;

/// Bounds the search, since CAs that certify each other have paths without number.
const MAX_STEPS: usize = 64;

/// Sorts first what is valid now, and of that what lasts longest.
pub(crate) fn preference<'a>(cert: &Cert<'a>, now: UnixTime) -> impl Ord + use<'a> {
    Reverse((cert.is_valid_at(now), cert.not_after(), cert.der))
}

/// The certificates that can stand between a leaf and a root.
pub(crate) struct Pool<'a>(Vec<Cert<'a>>);

impl<'a> Pool<'a> {
    pub(crate) fn new(certs: impl IntoIterator<Item = Cert<'a>>, now: UnixTime) -> Self {
        let mut certs: Vec<_> = certs.into_iter().collect();
        certs.retain(|cert| !cert.is_root());
        certs.sort_by_key(|cert| preference(cert, now));
        certs.dedup_by_key(|cert| cert.der);
        Self(certs)
    }

    /// Every path from `leaf` to where the pool ends, the preferred first. There is at least one.
    pub(crate) fn paths<'p>(&'p self, leaf: &'p Cert<'a>) -> Vec<Vec<&'p Cert<'a>>> {
        let (mut paths, mut open) = (Vec::new(), vec![vec![leaf]]);
        let mut steps = 0..MAX_STEPS;
        while let (Some(path), Some(_)) = (open.pop(), steps.next()) {
            let last = path[path.len() - 1];
            let is_new = |cert: &Cert<'_>| !path.iter().any(|seen| seen.is_twin_of(cert));
            let issuers = self.0.iter().filter(|cert| {
                path.len() < MAX_CHAIN_LEN && last.names_as_issuer(cert) && is_new(cert)
            });
            let longer: Vec<_> = issuers
                .take(MAX_CHAIN_LEN)
                .map(|issuer| [&path[..], &[issuer]].concat())
                .collect();
            if longer.is_empty() {
                paths.push(path);
            }
            open.extend(longer.into_iter().rev());
        }
        paths
    }

    /// What to send with `leaf`: its preferred path, then what the others add to that.
    pub(crate) fn chain(&self, leaf: &Cert<'a>) -> Vec<CertificateDer<'static>> {
        let mut chain = Vec::new();
        for cert in self.paths(leaf).into_iter().flatten() {
            if chain.len() < MAX_CHAIN_LEN && !chain.contains(&cert.der) {
                chain.push(cert.der);
            }
        }
        chain.into_iter().map(|der| der.to_vec().into()).collect()
    }
}

pub(crate) fn parse_all<'a>(ders: &'a [CertificateDer<'_>]) -> Result<Vec<Cert<'a>>, Error> {
    ders.iter().map(|der| Cert::parse(der)).collect()
}

/// A chain for each certificate of the key `spki`, the preferred first. There is at least one.
///
/// Without a key, it is that of the bundle's leaf.
pub(crate) fn chains(
    bundle: &[Cert<'_>],
    spki: Option<&[u8]>,
    now: UnixTime,
) -> Result<Vec<Vec<CertificateDer<'static>>>, Error> {
    let spki = spki.or_else(|| find_leaf(bundle, now).map(Cert::spki));
    let spki = spki.ok_or_else(|| Error::malformed("the chain has no leaf"))?;
    let mut leaves: Vec<_> = bundle.iter().filter(|cert| cert.spki() == spki).collect();
    if leaves.is_empty() {
        return Err(Error::key_mismatch());
    }
    leaves.sort_by_key(|leaf| preference(leaf, now));
    leaves.dedup_by_key(|leaf| leaf.der);
    leaves.truncate(MAX_CHAIN_LEN);
    let pool = Pool::new(bundle.iter().cloned(), now);
    // A leaf is of no use while its issuer is not valid.
    let is_valid = |path: &Vec<&Cert<'_>>| path.iter().take(2).all(|cert| cert.is_valid_at(now));
    leaves.sort_by_cached_key(|leaf| !pool.paths(leaf).iter().any(is_valid));
    Ok(leaves.into_iter().map(|leaf| pool.chain(leaf)).collect())
}

/// A certificate that issued none of the others: if possible not a CA's, and valid now.
fn find_leaf<'p, 'a>(bundle: &'p [Cert<'a>], now: UnixTime) -> Option<&'p Cert<'a>> {
    let mut candidates: Vec<_> = bundle.iter().collect();
    candidates.sort_by_cached_key(|cert| match cert.is_ca().unwrap_or(false) {
        false => (false, !cert.is_valid_at(now)),
        true => (true, false),
    });
    candidates.into_iter().take(MAX_STEPS).find(|cert| {
        let issued = |other: &Cert<'_>| other.names_as_issuer(cert) && !other.is_twin_of(cert);
        !bundle.iter().any(issued)
    })
}
