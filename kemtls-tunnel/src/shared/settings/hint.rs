//! The key of `--server-key`, and the warnings when it is not what the user takes it for.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

use kem_certs::pki_types::{ServerName, UnixTime};
use kem_certs::{CertificateInfo, Purpose, Verifier, format_time};
use kemtls_core::{KeyStore, KeyStoreError, Standing, StoredKey};
use kemtls_pdk::{KnownKeys, read_key_preferring};

use crate::shared::clock;

/// Of several chains for the key, one that is valid under `verifier` goes first.
pub(super) fn read(path: &Path, verifier: &Verifier) -> Result<StoredKey, kem_certs::Error> {
    read_key_preferring(Standing::Hint, path, |chain| {
        let result = verifier.verify(chain, Some(Purpose::Server), None, clock::now());
        result.is_ok()
    })
}

/// Says each thing once, however many connections there are.
pub(super) struct WatchedHint {
    keys: KnownKeys,
    hint: StoredKey,
    not_after: Option<UnixTime>,
    path: PathBuf,
    verifier: Verifier,
    invalid: Once,
    expired: Once,
    moved_on: Once,
}

impl WatchedHint {
    pub(super) fn new(keys: KnownKeys, hint: StoredKey, path: &Path, verifier: Verifier) -> Self {
        let leaf = hint
            .chain()
            .first()
            .and_then(|leaf| CertificateInfo::of(leaf).ok());
        let watched = Self {
            keys: keys.for_every_name(hint.clone()),
            hint,
            not_after: leaf.map(|leaf| leaf.not_after),
            path: path.to_owned(),
            verifier,
            invalid: Once::new(),
            expired: Once::new(),
            moved_on: Once::new(),
        };
        watched.check(None, SystemTime::now());
        watched
    }

    /// The name is known only once a connection begins.
    fn check(&self, server_name: Option<&ServerName<'_>>, now: SystemTime) {
        let now = now
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        let (now, chain) = (UnixTime::since_unix_epoch(now), self.hint.chain());
        if self.hint.public_key().as_kem().is_none() {
            let text = "PDK needs a KEM key, so this one is not used; for a server that signs, see --cached-info";
            self.warn(&self.invalid, text);
        } else if let Some(end) = self.not_after.filter(|&end| end < now) {
            let end = format_time(end);
            let text = format_args!(
                "the certificate expired at {end}, so it is not used; update the file"
            );
            self.warn(&self.expired, text);
        } else if chain.is_empty() {
            if self.verifier.has_crls() {
                let text = "a bare key cannot be checked against --crl, so it is not used; give the server's chain instead";
                self.warn(&self.invalid, text);
            }
        } else if !self.invalid.is_completed()
            && let Err(error) = self
                .verifier
                .verify(chain, Some(Purpose::Server), server_name, now)
        {
            let outcome = match self.verifier.has_crls() {
                true => "so it is not used",
                false => "but its key is trusted all the same",
            };
            let text = format_args!("this chain is not valid under --cacert, {outcome}: {error}");
            self.warn(&self.invalid, text);
        }
    }

    fn warn(&self, once: &Once, text: impl Display) {
        once.call_once(|| tracing::warn!("{}: {text}", self.path.display()));
    }
}

impl KeyStore for WatchedHint {
    fn get(
        &self,
        server_name: &ServerName<'_>,
        now: SystemTime,
    ) -> Result<Option<StoredKey>, KeyStoreError> {
        self.check(Some(server_name), now);
        self.keys.get(server_name, now)
    }

    fn learn(&self, server_name: &ServerName<'_>, key: StoredKey, now: SystemTime) {
        self.keys.learn(server_name, key, now);
    }

    fn forget(&self, server_name: &ServerName<'_>) {
        let name = server_name.to_str();
        let text = format_args!(
            "{name} has moved on to another key, whose chain is valid; update the file"
        );
        self.warn(&self.moved_on, text);
        self.keys.forget(server_name);
    }
}
