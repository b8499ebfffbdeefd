//! A certificate chain together with its private key.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use rustls_pki_types::{CertificateDer, ServerName, UnixTime};

use crate::x509::Cert;
use crate::{Error, Name, PrivateKey};

/// Bounds the work of ordering a file. No verifier follows a longer path.
const MAX_CHAIN_LEN: usize = 16;

/// A certificate chain and the private key of its leaf. Clones share both.
#[derive(Clone)]
pub struct Credential(Arc<Inner>);

struct Inner {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKey,
    names: Vec<Name>,
    not_after: UnixTime,
}

impl Credential {
    /// Pairs `key` with its certificate, which can be anywhere in `chain`.
    ///
    /// The chain is put in order, leaf first. Its root and any unrelated certificate are dropped.
    /// Nothing is validated: that is for the peer.
    pub fn new(chain: Vec<CertificateDer<'static>>, key: PrivateKey) -> Result<Self, Error> {
        let chain = order(&chain, Some(key.public_key().spki()))?;
        let leaf = Cert::parse(&chain[0])?;
        let (names, mut not_after) = (leaf.names()?, leaf.not_after());
        for issuer in &chain[1..] {
            not_after = not_after.min(Cert::parse(issuer)?.not_after());
        }
        Ok(Self(Arc::new(Inner {
            chain,
            key,
            names,
            not_after,
        })))
    }

    /// The certificates to send, leaf first. There is at least one.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.0.chain
    }

    /// The leaf's private key.
    pub fn key(&self) -> &PrivateKey {
        &self.0.key
    }

    /// The leaf's subject alternative names.
    pub fn names(&self) -> &[Name] {
        &self.0.names
    }

    /// Whether the leaf is for `server`. This neither parses nor allocates.
    pub fn covers(&self, server: &ServerName<'_>) -> bool {
        self.0.names.iter().any(|name| match (name, server) {
            (Name::Dns(pattern), ServerName::DnsName(host)) => matches_host(pattern, host.as_ref()),
            (Name::Ip(ours), ServerName::IpAddress(theirs)) => *ours == IpAddr::from(*theirs),
            _ => false,
        })
    }

    /// The earliest expiry in the chain.
    pub fn not_after(&self) -> UnixTime {
        self.0.not_after
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential")
            .field("names", &self.0.names)
            .field("key", &self.0.key)
            .finish_non_exhaustive()
    }
}

/// RFC 9525 section 6.3: a wildcard stands for exactly one label.
fn matches_host(pattern: &str, host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(parent), Some((_, rest))) => parent.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

/// The path from the leaf up to, but without, the root.
///
/// The leaf is the certificate of the key `spki`. Without one it is the first certificate that is
/// not a CA's, or else the first that issued none of the others.
pub(crate) fn order(
    certificates: &[CertificateDer<'_>],
    spki: Option<&[u8]>,
) -> Result<Vec<CertificateDer<'static>>, Error> {
    let mut pool = certificates
        .iter()
        .map(|der| Cert::parse(der))
        .collect::<Result<Vec<_>, _>>()?;
    let leaf = match spki {
        // After a renewal was appended to its predecessor, two certificates have the key.
        Some(spki) => (0..pool.len())
            .rev()
            .filter(|&index| pool[index].spki() == spki)
            .max_by_key(|&index| pool[index].not_after())
            .ok_or_else(Error::key_mismatch)?,
        None => find_leaf(&pool).ok_or_else(|| Error::malformed("the chain has no leaf"))?,
    };
    let mut path = vec![pool.remove(leaf)];
    pool.retain(|cert| !cert.names_as_issuer(cert));
    while path.len() < MAX_CHAIN_LEN {
        let last = &path[path.len() - 1];
        let Some(next) = pool.iter().position(|cert| last.names_as_issuer(cert)) else {
            break;
        };
        path.push(pool.remove(next));
    }
    Ok(path.iter().map(|cert| cert.der.to_vec().into()).collect())
}

fn find_leaf(pool: &[Cert<'_>]) -> Option<usize> {
    let issued_another = |index: usize| {
        pool.iter()
            .any(|other| other.der != pool[index].der && other.names_as_issuer(&pool[index]))
    };
    let is_ca = |index: usize| pool[index].is_ca().unwrap_or(false);
    let end_entities = (0..pool.len())
        .filter(|&index| !is_ca(index))
        .take(MAX_CHAIN_LEN);
    end_entities
        .chain((0..pool.len()).take(MAX_CHAIN_LEN))
        .find(|&index| !issued_another(index))
}
