//! What a verifier remembers of the chains that it has accepted, so that it checks a signature once.
//!
//! Entries hold whole certificates, since comparing those is far cheaper than hashing them. Only
//! the certificates of a valid path are kept, so a peer gains nothing by padding its chain.

use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use der::Decode;
use lru::LruCache;
use rustls_pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm, UnixTime,
};

use super::{Purpose, VerifiedLeaf};
use crate::x509::{Cert, Signed, split_spki};

/// What an entry costs beside its certificate and keys: its fields, and its share of the tables.
const OVERHEAD: usize = 512;

/// The intermediates have this fraction of the room to themselves, so no leaf can push one out.
const INTERMEDIATES_SHARE: usize = 8;

pub(super) struct Cache {
    leaf_room: usize,
    intermediate_room: usize,
    hasher: RandomState,
    tables: Mutex<Tables>,
}

struct Tables {
    leaves: LruCache<(u64, Option<Purpose>), Leaf>,
    leaf_bytes: usize,
    intermediates: HashMap<u64, Arc<Intermediate>>,
    intermediate_bytes: usize,
}

/// A leaf that passed every check but that of the name.
struct Leaf {
    der: Box<[u8]>,
    path: Box<[Weak<Intermediate>]>,
    valid: RangeInclusive<UnixTime>,
    verified: VerifiedLeaf,
}

/// A CA's certificate whose signature holds under `issuer_spki`. That is all that it stands for:
/// its dates, constraints and revocation are checked again for each new leaf.
pub(super) struct Intermediate {
    der: Box<[u8]>,
    issuer_spki: Box<[u8]>,
    not_after: UnixTime,
    /// How many intermediates are above it.
    depth: usize,
}

impl Cache {
    pub(super) fn new(size: usize) -> Self {
        Self {
            leaf_room: size - size / INTERMEDIATES_SHARE,
            intermediate_room: size / INTERMEDIATES_SHARE,
            hasher: RandomState::new(),
            tables: Mutex::new(Tables {
                leaves: LruCache::unbounded(),
                leaf_bytes: 0,
                intermediates: HashMap::new(),
                intermediate_bytes: 0,
            }),
        }
    }

    /// The earlier result for this leaf and purpose, if it still holds and the peer has sent its path.
    pub(super) fn leaf(
        &self,
        der: &[u8],
        presented: &[CertificateDer<'_>],
        purpose: Option<Purpose>,
        now: UnixTime,
    ) -> Option<VerifiedLeaf> {
        let key = (self.key(der), purpose);
        let mut tables = self.lock();
        let leaf = tables.leaves.get(&key)?;
        let is_presented = |issuer: &Weak<Intermediate>| {
            let issuer = issuer.upgrade();
            issuer.is_some_and(|issuer| presented.iter().any(|der| **der == *issuer.der))
        };
        (*leaf.der == *der && leaf.valid.contains(&now) && leaf.path.iter().all(is_presented))
            .then(|| leaf.verified.clone())
    }

    /// The entries that may stand for some of these certificates.
    pub(super) fn intermediates(&self, presented: &[CertificateDer<'_>]) -> Vec<Arc<Intermediate>> {
        let keys: Vec<_> = presented.iter().map(|der| self.key(der)).collect();
        let tables = self.lock();
        let known = keys.iter().filter_map(|key| tables.intermediates.get(key));
        known.cloned().collect()
    }

    pub(super) fn has_intermediate(&self, der: &[u8]) -> bool {
        let (key, tables) = (self.key(der), self.lock());
        let known = tables.intermediates.get(&key);
        known.is_some_and(|known| *known.der == *der)
    }

    /// Keeps a valid path. `issuers` runs from the leaf's issuer to the root.
    pub(super) fn remember(
        &self,
        der: &[u8],
        issuers: &[Cert<'_>],
        purpose: Option<Purpose>,
        verified: &VerifiedLeaf,
        now: UnixTime,
    ) {
        let mut tables = self.lock();
        let links = issuers.windows(2).rev().enumerate();
        let path =
            links.map(|(depth, link)| self.keep(&mut tables, &link[0], &link[1], depth, now));
        let Some(path) = path.collect() else {
            return;
        };
        let leaf = Leaf {
            der: der.into(),
            path,
            valid: now..=verified.valid_until,
            verified: verified.clone(),
        };
        tables.leaf_bytes += leaf.size();
        let replaced = tables.leaves.put((self.key(der), purpose), leaf);
        tables.leaf_bytes -= replaced.map_or(0, |leaf| leaf.size());
        while tables.leaf_bytes > self.leaf_room
            && let Some((_, oldest)) = tables.leaves.pop_lru()
        {
            tables.leaf_bytes -= oldest.size();
        }
    }

    /// An intermediate gives way only when it has expired, or to one that is nearer to a root. So
    /// whoever holds a CA's key can displace no CA beside or above it with those that it makes.
    fn keep(
        &self,
        tables: &mut Tables,
        cert: &Cert<'_>,
        issuer: &Cert<'_>,
        depth: usize,
        now: UnixTime,
    ) -> Option<Weak<Intermediate>> {
        let key = self.key(cert.der);
        if let Some(known) = tables.intermediates.get(&key) {
            return (*known.der == *cert.der).then(|| Arc::downgrade(known));
        }
        let new = Arc::new(Intermediate {
            der: cert.der.into(),
            issuer_spki: issuer.spki().into(),
            not_after: cert.not_after(),
            depth,
        });
        let rank = |entry: &Intermediate| (entry.not_after < now, entry.depth);
        while tables.intermediate_bytes + new.size() > self.intermediate_room {
            let worst = tables.intermediates.iter().max_by_key(|(_, old)| rank(old));
            let worst = *worst.filter(|(_, old)| rank(old) > rank(&new))?.0;
            tables.intermediate_bytes -= tables.intermediates.remove(&worst)?.size();
        }
        tables.intermediate_bytes += new.size();
        Some(Arc::downgrade(
            tables.intermediates.entry(key).or_insert(new),
        ))
    }

    /// From a certificate's start, with its serial number, and its end, within its signature.
    fn key(&self, der: &[u8]) -> u64 {
        let len = der.len().min(96);
        self.hasher.hash_one((&der[..len], &der[der.len() - len..]))
    }

    fn lock(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Leaf {
    fn size(&self) -> usize {
        // The key is held both with and without its ASN.1. An intermediate that has given way
        // leaves its fields behind for as long as a leaf points to them.
        let key = 2 * self.verified.public_key.spki().len();
        OVERHEAD + self.der.len() + key + self.path.len() * 2 * size_of::<Intermediate>()
    }
}

impl Intermediate {
    fn size(&self) -> usize {
        OVERHEAD + self.der.len() + self.issuer_spki.len()
    }
}

/// A signature algorithm for webpki that does not check the signatures of `known` again.
pub(super) struct Remembering<'a> {
    pub(super) algorithm: &'a dyn SignatureVerificationAlgorithm,
    pub(super) known: &'a [Arc<Intermediate>],
}

impl SignatureVerificationAlgorithm for Remembering<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        // The message names the signature's algorithm, so that is compared too.
        let is_known = self.known.iter().any(|known| {
            split_spki(&known.issuer_spki) == Ok((&self.public_key_alg_id(), public_key))
                && Signed::from_der(&known.der).is_ok_and(|signed| {
                    signed.body.0 == message && signed.signature.as_bytes() == Some(signature)
                })
        });
        match is_known {
            true => Ok(()),
            false => self
                .algorithm
                .verify_signature(public_key, message, signature),
        }
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}

impl fmt::Debug for Remembering<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.algorithm.fmt(f)
    }
}

#[cfg(test)]
mod tests;
