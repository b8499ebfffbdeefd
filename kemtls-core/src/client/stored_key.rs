//! A server's key that the client has before it connects.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;

use kem_certs::PublicKey;
use kem_certs::pki_types::{CertificateDer, ServerName, UnixTime};
use kem_suite::KemPublicKey;

use crate::PeerIdentity;
use crate::identity::Chain;
use crate::platform::clock::Time;
use crate::platform::sync::Lock;

/// Where a client finds servers' keys. The `kemtls-pdk` crate has pins, hints and a cache.
pub trait KeyStore: Send + Sync {
    /// The key to use for `server_name`, if there is one.
    ///
    /// With `None`, any valid chain is accepted. So a store that cannot tell whether it has a pin
    /// must return an error, which ends the connection before anything is sent.
    fn get(
        &self,
        server_name: &ServerName<'_>,
        now: Time,
    ) -> Result<Option<StoredKey>, KeyStoreError>;

    /// A full KEMTLS handshake has been confirmed, with a valid chain for `key`.
    fn learn(&self, server_name: &ServerName<'_>, key: StoredKey, now: Time) {
        let _ = (server_name, key, now);
    }

    /// The key that `get` gave is of no more use: a confirmed handshake has shown that the server
    /// has another, or it is a [learned](Standing::Learned) one and did not work as it was learned.
    fn forget(&self, server_name: &ServerName<'_>) {
        let _ = server_name;
    }
}

/// Why a [`KeyStore`] could not answer. It is equal only to its own clones.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct KeyStoreError(Arc<dyn core::error::Error + Send + Sync>);

impl KeyStoreError {
    /// Wraps an error or a message.
    pub fn new(cause: impl Into<Box<dyn core::error::Error + Send + Sync>>) -> Self {
        Self(cause.into().into())
    }

    /// What it wraps.
    pub fn get_ref(&self) -> &(dyn core::error::Error + Send + Sync + 'static) {
        &*self.0
    }
}

impl PartialEq for KeyStoreError {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// How far a client trusts a [`StoredKey`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// No other key is accepted, in any mode. A pin neither expires nor can be revoked: a PDK
    /// handshake with it consults no roots or CRLs, even if the client has them.
    Pin,
    /// The key is trusted, and so is any valid chain if the server has moved on.
    ///
    /// A hint from a certificate ends when that expires; a bare key is trusted for as long as it
    /// is given. A client that has CRLs treats a hint as [`Learned`](Self::Learned), since it
    /// could not otherwise tell that the key is revoked.
    Hint,
    /// The key is used only while its chain is valid under the client's roots, CRLs and algorithms.
    Learned,
}

/// A server's public key, with the chain that it came in, if any. Clones are cheap.
///
/// It keeps the key prepared, so keep it between connections.
#[derive(Clone)]
pub struct StoredKey {
    inner: Arc<Inner>,
    early_certificate: bool,
}

struct Inner {
    standing: Standing,
    key: PublicKey,
    prepared: Lock<Option<KemPublicKey>>,
    identity: PeerIdentity,
    not_after: Option<UnixTime>,
    #[cfg(not(target_os = "none"))]
    intermediates: std::sync::OnceLock<crate::intermediates::Shared>,
}

impl StoredKey {
    /// A key without a certificate.
    pub fn from_key(standing: Standing, key: PublicKey) -> Self {
        Self::new(standing, key, Chain::default())
    }

    /// The key in `leaf`, with its chain.
    #[cfg(not(target_os = "none"))]
    pub fn from_chain(
        standing: Standing,
        leaf: CertificateDer<'static>,
        intermediates: impl IntoIterator<Item = CertificateDer<'static>>,
    ) -> Result<Self, kem_certs::Error> {
        let key = PublicKey::of_certificate(&leaf)?;
        let chain = core::iter::once(leaf).chain(intermediates).collect();
        Ok(Self::new(standing, key, chain))
    }

    pub(super) fn new(standing: Standing, key: PublicKey, chain: Chain) -> Self {
        let inner = Arc::new(Inner {
            // Of the other standings, one never expires and the other is validated in full.
            #[cfg(not(target_os = "none"))]
            not_after: (chain.first().filter(|_| standing == Standing::Hint))
                .and_then(|leaf| Some(kem_certs::CertificateInfo::of(leaf).ok()?.not_after)),
            #[cfg(target_os = "none")]
            not_after: None,
            standing,
            prepared: Lock::default(),
            #[cfg(not(target_os = "none"))]
            intermediates: Default::default(),
            identity: PeerIdentity::new(&key, chain),
            key,
        });
        Self {
            inner,
            early_certificate: true,
        }
    }

    /// Whether a client that has a KEM credential sends it in its first flight to this server.
    ///
    /// A key that was given beforehand has it on. A learned one has it only if the server asked
    /// for a certificate in the handshake that it was learned from.
    #[must_use]
    pub fn with_early_certificate(mut self, send: bool) -> Self {
        self.early_certificate = send;
        self
    }

    /// See [`with_early_certificate`](Self::with_early_certificate). A store should keep it.
    pub fn early_certificate(&self) -> bool {
        self.early_certificate
    }

    /// How far it is trusted.
    pub fn standing(&self) -> Standing {
        self.inner.standing
    }

    /// The key.
    pub fn public_key(&self) -> &PublicKey {
        &self.inner.key
    }

    /// The chain, leaf first. It is empty for a key without a certificate.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        self.inner.identity.chain()
    }

    /// `None` for a signing key, which can be a pin but gives no PDK handshake.
    pub(super) fn prepared(&self) -> Option<KemPublicKey> {
        let key = self.inner.key.as_kem()?;
        let prepare = |slot: &mut Option<_>| slot.get_or_insert_with(|| key.prepared()).clone();
        Some(self.inner.prepared.with(prepare))
    }

    /// A server that has moved on from a pin is refused, so a pin's are of no use.
    #[cfg(not(target_os = "none"))]
    pub(super) fn intermediates(&self) -> &[Arc<kem_certs::Intermediate>] {
        let chain = self
            .chain()
            .iter()
            .skip(1)
            .filter(|_| self.standing() != Standing::Pin);
        self.inner
            .intermediates
            .get_or_init(|| crate::intermediates::among(chain))
    }

    /// Who a server is once it has proved that it holds this key.
    pub(super) fn identity(&self) -> &PeerIdentity {
        &self.inner.identity
    }

    pub(super) fn has_expired(&self, now: UnixTime) -> bool {
        self.inner
            .not_after
            .is_some_and(|not_after| not_after < now)
    }
}

/// One key for every server name.
impl KeyStore for StoredKey {
    fn get(&self, _: &ServerName<'_>, _: Time) -> Result<Option<StoredKey>, KeyStoreError> {
        Ok(Some(self.clone()))
    }
}

impl fmt::Debug for StoredKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredKey")
            .field("standing", &self.inner.standing)
            .field("algorithm", &self.inner.key.algorithm())
            .finish_non_exhaustive()
    }
}
