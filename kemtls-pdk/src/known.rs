//! Pins and hints.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use kem_certs::files;
use kem_certs::pki_types::{CertificateDer, ServerName};
use kemtls_core::{KeyStore, KeyStoreError, Standing, StoredKey};

use crate::{KeyCache, canonical};

/// Reads a pin or a hint from a file with a public key or a certificate chain, PEM or DER.
pub fn read_key(standing: Standing, path: impl AsRef<Path>) -> Result<StoredKey, kem_certs::Error> {
    read_key_preferring(standing, path, |_| true)
}

/// As [`read_key`]. Of several chains for the key, it takes one that `is_usable` if there is any.
#[doc(hidden)]
pub fn read_key_preferring(
    standing: Standing,
    path: impl AsRef<Path>,
    is_usable: impl Fn(&[CertificateDer<'static>]) -> bool,
) -> Result<StoredKey, kem_certs::Error> {
    let (key, mut chains) = files::public_key_and_chains(path)?;
    chains.sort_by_cached_key(|chain| !is_usable(chain));
    let mut chain = chains.into_iter().next().unwrap_or_default().into_iter();
    match chain.next() {
        Some(leaf) => StoredKey::from_chain(standing, leaf, chain),
        None => Ok(StoredKey::from_key(standing, key)),
    }
}

/// Servers' keys that a client was given beforehand.
///
/// Once a server has shown another key, its hint is not used again.
#[derive(Debug, Default)]
#[must_use]
pub struct KnownKeys {
    by_name: HashMap<String, StoredKey>,
    otherwise: Option<StoredKey>,
    cache: Option<KeyCache>,
    /// The servers that have shown another key than their hint, which may have leaked since.
    moved_on: Mutex<HashSet<String>>,
}

impl KnownKeys {
    /// No keys yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses `key` for this server.
    pub fn for_name(mut self, server_name: &ServerName<'_>, key: StoredKey) -> Self {
        self.by_name.insert(canonical(server_name), key);
        self
    }

    /// Uses `key` for every server that has none of its own.
    pub fn for_every_name(mut self, key: StoredKey) -> Self {
        self.otherwise = Some(key);
        self
    }

    /// Learns the keys of servers that have no pin. A learned key goes before a hint, since it
    /// was learned because the hint had gone stale.
    pub fn with_cache(mut self, cache: KeyCache) -> Self {
        self.cache = Some(cache);
        self
    }

    fn given(&self, server_name: &ServerName<'_>) -> Option<&StoredKey> {
        let own = match self.by_name.is_empty() {
            true => None,
            false => self.by_name.get(&canonical(server_name)),
        };
        own.or(self.otherwise.as_ref())
    }

    fn moved_on(&self) -> MutexGuard<'_, HashSet<String>> {
        self.moved_on.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cache_for(&self, server_name: &ServerName<'_>) -> Option<&KeyCache> {
        let is_pin = |key: &StoredKey| key.standing() == Standing::Pin;
        let cache = self.cache.as_ref();
        cache.filter(|_| !self.given(server_name).is_some_and(is_pin))
    }
}

impl KeyStore for KnownKeys {
    fn get(
        &self,
        server_name: &ServerName<'_>,
        now: SystemTime,
    ) -> Result<Option<StoredKey>, KeyStoreError> {
        let cache = self.cache_for(server_name);
        let learned = cache.and_then(|cache| cache.lookup(server_name, now));
        Ok(learned.or_else(|| {
            let given = self.given(server_name)?;
            let is_current = given.standing() == Standing::Pin
                || !self.moved_on().contains(&canonical(server_name));
            is_current.then(|| given.clone())
        }))
    }

    fn learn(&self, server_name: &ServerName<'_>, key: StoredKey, now: SystemTime) {
        if let Some(cache) = self.cache_for(server_name) {
            cache.learn(server_name, key, now);
        }
    }

    fn forget(&self, server_name: &ServerName<'_>) {
        if self.given(server_name).is_some() {
            self.moved_on().insert(canonical(server_name));
        }
        if let Some(cache) = self.cache_for(server_name) {
            cache.forget(server_name);
        }
    }
}
