//! A server's keys across reloads: its own ticket keys, and replaced KEM keys in their grace.

use std::time::{Duration, SystemTime};

use kem_certs::{Credential, PrivateKey};
use kemtls_core::TicketKeys;
use kemtls_pdk::Keyring;

/// The keys of a configuration, for the one that replaces it.
pub struct ServerKeys {
    pub(super) own_tickets: TicketKeys,
    ring: Keyring,
}

pub(super) enum KemKey {
    Certified(Credential),
    Bare(PrivateKey),
}

impl ServerKeys {
    pub(super) fn new(in_use: Vec<KemKey>) -> Self {
        Self {
            own_tickets: TicketKeys::rotating(),
            ring: ring_of(in_use),
        }
    }

    pub(super) fn followed_by(&self, in_use: Vec<KemKey>, grace: Duration) -> Self {
        Self {
            own_tickets: self.own_tickets.clone(),
            ring: ring_of(in_use).replacing(&self.ring, grace, SystemTime::now()),
        }
    }

    pub(super) fn keyrings(&self) -> Option<Keyring> {
        (!self.ring.is_empty()).then(|| self.ring.clone())
    }
}

fn ring_of(keys: Vec<KemKey>) -> Keyring {
    keys.into_iter()
        .fold(Keyring::new(), |ring, key| match key {
            KemKey::Certified(credential) => ring.with_credential(credential),
            KemKey::Bare(key) => ring.with_key(key),
        })
}
