//! The public side of a credential: a key's chain, in order and ready to be chosen.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use rustls_pki_types::{CertificateDer, ServerName, UnixTime};

use crate::chain::{self, Pool};
use crate::fit::{Fit, Link};
use crate::x509::{self, Cert};
use crate::{Error, Name, PublicKey, Purpose};

/// The chain of a key whose private half may be elsewhere, such as in an HSM. Clones share it.
#[derive(Clone)]
pub struct Certified(Arc<Inner>);

struct Inner {
    chain: Vec<CertificateDer<'static>>,
    names: Vec<Name>,
    paths: Vec<Vec<Link>>,
    /// The roots that came with the chain, which are not sent.
    roots: Vec<CertificateDer<'static>>,
}

impl Certified {
    /// Finds the certificate of `key`, which can be anywhere in `chain`.
    ///
    /// The chain is put in order, leaf first. Its root and any unrelated certificate are dropped,
    /// but an intermediate that several CAs have signed is kept in each form. Of several
    /// certificates for the key, the one is taken that is valid now and lasts longest. Nothing is
    /// validated: that is for the peer.
    pub fn new(chain: Vec<CertificateDer<'static>>, key: &PublicKey) -> Result<Self, Error> {
        Ok(Self::all(&chain, key)?.remove(0))
    }

    /// One for each certificate of `key`, the one that `new` takes first.
    pub(crate) fn all(bundle: &[CertificateDer<'_>], key: &PublicKey) -> Result<Vec<Self>, Error> {
        let bundle = chain::parse_all(bundle)?;
        let chains = chain::chains(&bundle, Some(key.spki()), x509::now())?;
        chains
            .into_iter()
            .map(|chain| Self::of_chain(chain, &bundle))
            .collect()
    }

    fn of_chain(chain: Vec<CertificateDer<'static>>, bundle: &[Cert<'_>]) -> Result<Self, Error> {
        let certs = chain::parse_all(&chain)?;
        let is_our_root = |root: &&Cert<'_>| {
            root.is_root() && certs.iter().any(|cert| cert.names_as_issuer(root))
        };
        let roots = bundle.iter().filter(is_our_root);
        let links = |path: &Vec<&Cert<'_>>| {
            let link = |index| Link::new(path[index], path.get(index + 1).copied());
            (0..path.len()).map(link).collect()
        };
        let pool = Pool::new(certs.iter().cloned(), x509::now());
        let paths = pool.paths(&certs[0]).iter().map(links).collect();
        Ok(Self(Arc::new(Inner {
            names: certs[0].names()?,
            roots: roots.map(|root| root.der.to_vec().into()).collect(),
            paths,
            chain,
        })))
    }

    /// The certificates to send, leaf first. There is at least one.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.0.chain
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

    /// How well the chain suits a peer, for choosing among credentials. This neither parses nor
    /// allocates.
    ///
    /// `accepts_scheme` says which TLS code points the peer takes for the signatures of
    /// certificates, and `names_authority` which distinguished names, in DER, it lists as its CAs.
    #[doc(hidden)]
    pub fn fit(
        &self,
        purpose: Purpose,
        now: UnixTime,
        accepts_scheme: impl Fn(u16) -> bool,
        names_authority: impl Fn(&[u8]) -> bool,
    ) -> Fit {
        let fit = |path: &Vec<Link>| Fit::of(path, purpose, now, &accepts_scheme, &names_authority);
        self.0.paths.iter().map(fit).max().unwrap_or_default()
    }

    /// The earliest expiry in the chain. If it has several paths, in the one that lasts longest.
    pub fn not_after(&self) -> UnixTime {
        let end = |path: &Vec<Link>| path.iter().map(|link| *link.valid.end()).min();
        let ends = self.0.paths.iter().filter_map(end);
        ends.max().expect("a leaf has a path")
    }

    pub(crate) fn roots(&self) -> &[CertificateDer<'static>] {
        &self.0.roots
    }
}

impl fmt::Debug for Certified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Certified")
            .field("names", &self.0.names)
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
