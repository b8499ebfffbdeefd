//! Lets the open connections of one client hold one copy of its chain, which is most of their memory.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};

use kem_certs::pki_types::CertificateDer;

use crate::PeerIdentity;
use crate::platform::sync::Lock;

/// The last chain for each first byte of a key's fingerprint. It keeps no certificate alive.
#[derive(Default)]
pub(super) struct SharedChains(Lock<BTreeMap<u8, Weak<[CertificateDer<'static>]>>>);

impl SharedChains {
    pub(super) fn share(&self, client: &PeerIdentity) -> PeerIdentity {
        let slot = client.fingerprint()[0];
        let held = self.0.lock().get(&slot).and_then(Weak::upgrade);
        if let Some(held) = held.filter(|held| **held == *client.chain()) {
            return client.with_chain(held);
        }
        let chain = Arc::downgrade(&client.shared_chain());
        self.0.lock().insert(slot, chain);
        client.clone()
    }
}
