//! A server's keys across reloads: its own ticket keys, and replaced KEM keys in their grace.

use std::time::{Duration, SystemTime};

use kem_certs::pki_types::ServerName;
use kem_certs::{Credential, PrivateKey};
use kemtls_core::{PdkKeys, TicketKeys};
use kemtls_pdk::Keyring;

/// The keys of a configuration, for the one that replaces it.
pub(crate) struct ServerKeys {
    pub(super) own_tickets: TicketKeys,
    in_use: Vec<KemKey>,
    retired: Vec<(KemKey, SystemTime)>,
}

#[derive(Clone)]
pub(super) enum KemKey {
    Certified(Credential),
    Bare(PrivateKey),
}

/// Each ring serves until its time, or for good.
pub(super) struct Keyrings(Vec<(Keyring, Option<SystemTime>)>);

impl ServerKeys {
    pub(super) fn new(in_use: Vec<KemKey>) -> Self {
        Self {
            own_tickets: TicketKeys::rotating(),
            in_use,
            retired: Vec::new(),
        }
    }

    pub(super) fn followed_by(&self, in_use: Vec<KemKey>, grace: Duration) -> Self {
        let now = SystemTime::now();
        let until = now + grace.min(Duration::from_secs(u32::MAX.into()));
        let replaced = self.in_use.iter().map(|key| (key.clone(), until));
        let mut retired: Vec<_> = replaced.chain(self.retired.iter().cloned()).collect();
        retired.retain(|(old, until)| *until > now && !in_use.iter().any(|new| new.is(old)));
        Self {
            own_tickets: self.own_tickets.clone(),
            in_use,
            retired,
        }
    }

    pub(super) fn keyrings(&self) -> Option<Keyrings> {
        let bare = self.in_use.iter().filter_map(|key| match key {
            KemKey::Bare(key) => Some((Keyring::new().with_key(key.clone()), None)),
            KemKey::Certified(_) => None,
        });
        let retired = self.retired.iter().cloned().map(|(key, until)| match key {
            KemKey::Bare(key) => (Keyring::new().with_key(key), Some(until)),
            KemKey::Certified(own) => (Keyring::new().with_retired(own, until), Some(until)),
        });
        let rings: Vec<_> = bare.chain(retired).collect();
        (!rings.is_empty()).then_some(Keyrings(rings))
    }
}

impl KemKey {
    fn key(&self) -> &PrivateKey {
        match self {
            Self::Certified(credential) => credential.key(),
            Self::Bare(key) => key,
        }
    }

    fn is(&self, other: &Self) -> bool {
        self.key().public_key() == other.key().public_key()
    }
}

impl PdkKeys for Keyrings {
    fn find(
        &self,
        fingerprint: &[u8; 32],
        server_name: Option<&ServerName<'_>>,
        now: SystemTime,
    ) -> Option<PrivateKey> {
        let mut serving = self
            .0
            .iter()
            .filter(|(_, until)| until.is_none_or(|until| now < until));
        serving.find_map(|(ring, _)| ring.find(fingerprint, server_name, now))
    }
}
