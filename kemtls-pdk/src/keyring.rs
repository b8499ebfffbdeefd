//! A server's keys that serve PDK handshakes only.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use kem_certs::pki_types::ServerName;
use kem_certs::{Credential, PrivateKey};
use kemtls_core::PdkKeys;

/// KEM keys that a server decapsulates with, but sends no certificate for.
///
/// To rotate a key, give the server its new credential and keep the old key here for a while.
/// Once that is gone, a client with the old key gets a full handshake, and its cache learns the new
/// one. A client that pins the old key fails, so hand out new pins first.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Keyring(HashMap<[u8; 32], Vec<Holding>>);

#[derive(Clone, Debug)]
struct Holding {
    key: PrivateKey,
    /// Without one, the key serves under every name.
    credential: Option<Credential>,
    until: Option<SystemTime>,
}

impl Keyring {
    /// No keys yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a key that serves under every name, for as long as it is here.
    pub fn with_key(self, key: PrivateKey) -> Self {
        self.with(key, None, None)
    }

    /// Adds the key of a credential in use, so that a ring [`replacing`](Self::replacing) this one
    /// can retire it. It serves that credential's names.
    pub fn with_credential(self, credential: Credential) -> Self {
        self.with(credential.key().clone(), Some(credential), None)
    }

    /// Adds the key of a replaced credential. It serves that credential's names, until `until`.
    pub fn with_retired(self, credential: Credential, until: SystemTime) -> Self {
        self.with(credential.key().clone(), Some(credential), Some(until))
    }

    /// Adds the keys of `previous` that this ring lacks, to serve as before until `grace` after
    /// `now`. One that was already retired keeps its own end.
    pub fn replacing(mut self, previous: &Self, grace: Duration, now: SystemTime) -> Self {
        for (fingerprint, holdings) in &previous.0 {
            let retired = holdings.iter().map(|holding| Holding {
                until: holding.until.or(now.checked_add(grace)),
                ..holding.clone()
            });
            let serving: Vec<_> = retired.filter(|holding| holding.lasts_past(now)).collect();
            if !serving.is_empty() {
                self.0.entry(*fingerprint).or_insert(serving);
            }
        }
        self
    }

    /// Whether it holds no key.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn with(
        mut self,
        key: PrivateKey,
        credential: Option<Credential>,
        until: Option<SystemTime>,
    ) -> Self {
        let holdings = self.0.entry(key.public_key().fingerprint()).or_default();
        holdings.push(Holding {
            key,
            credential,
            until,
        });
        self
    }
}

impl Holding {
    fn lasts_past(&self, now: SystemTime) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

impl PdkKeys for Keyring {
    fn find(
        &self,
        fingerprint: &[u8; 32],
        server_name: Option<&ServerName<'_>>,
        now: SystemTime,
    ) -> Option<PrivateKey> {
        let serving = self.0.get(fingerprint)?.iter().find(|holding| {
            let bound = holding.credential.as_ref().zip(server_name);
            holding.lasts_past(now) && bound.is_none_or(|(own, name)| own.covers(name))
        });
        Some(serving?.key.clone())
    }
}
