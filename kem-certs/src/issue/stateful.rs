//! CAs whose key is stateful, and so signs only through a store of its index.

use std::sync::Arc;

use der::Decode;
use kem_suite::SignatureAlgorithm;
use kem_suite::xmss::{self, StatefulKey, Store};

use super::{Authority, CaKey, CaParams};
use crate::x509::Signed;
use crate::{Error, PrivateKey, PublicKey};

impl Authority {
    /// As [`root`](Self::root), with an XMSS^MT key whose index is kept in `store`. This takes seconds.
    ///
    /// The authority and its clones sign through `store`. Its [`key`](Self::key) cannot sign, and
    /// neither can a file of that key.
    pub fn stateful_root(
        algorithm: SignatureAlgorithm,
        params: &CaParams,
        store: impl Store,
    ) -> Result<Self, Error> {
        Self::self_signed(CaKey::generate_stateful(algorithm, store)?, params)
    }

    /// As [`intermediate`](Self::intermediate), with a key like that of [`stateful_root`](Self::stateful_root).
    pub fn stateful_intermediate(
        &self,
        algorithm: SignatureAlgorithm,
        params: &CaParams,
        store: impl Store,
    ) -> Result<Self, Error> {
        self.subordinate(|| CaKey::generate_stateful(algorithm, store), params)
    }

    /// Lets a stateful CA from [`from_parts`](Self::from_parts) sign again. `store` must be the one
    /// that its key was made with.
    pub fn with_store(mut self, store: impl Store) -> Result<Self, Error> {
        let key = StatefulKey::resume(self.key.private.require_signing()?, store)?;
        self.key.stateful = Some(Arc::new(key));
        Ok(self)
    }
}

impl CaKey {
    fn generate_stateful(algorithm: SignatureAlgorithm, store: impl Store) -> Result<Self, Error> {
        let key = StatefulKey::generate(algorithm, store)?;
        Ok(Self {
            private: PrivateKey::import(algorithm.into(), key.export())?,
            stateful: Some(Arc::new(key)),
        })
    }
}

/// The lowest index that a stateful key can still use, going by what it is known to have signed.
///
/// A [`Store`] whose index is lower is out of date.
#[derive(Clone, Debug)]
pub struct IndexFloor {
    key: PublicKey,
    next: u64,
}

impl IndexFloor {
    /// Starts at 0. `None` if `key` is not stateful.
    pub fn new(key: PublicKey) -> Option<Self> {
        let is_stateful = key.as_verifying()?.algorithm().is_stateful();
        is_stateful.then_some(Self { key, next: 0 })
    }

    /// Rises above the index of a certificate or CRL in DER, if this key signed it. Returns whether
    /// it rose. Only then has a signature been verified, so showing it many is cheap.
    pub fn raise(&mut self, der: &[u8]) -> bool {
        let newer = || {
            let (signed, key) = (Signed::from_der(der).ok()?, self.key.as_verifying()?);
            let index = xmss::signature_index(key, signed.signature.as_bytes()?)?;
            (index >= self.next && signed.verify(self.key.spki(), &[key.algorithm()]).is_ok())
                .then_some(index + 1)
        };
        newer().map(|next| self.next = next).is_some()
    }

    /// One above the highest index that it has seen.
    pub fn get(&self) -> u64 {
        self.next
    }
}
