//! A client's settings.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::fmt;

use kem_certs::pki_types::CertificateDer;
use kem_certs::{PublicKey, Verifier};
use kem_suite::{Group, KeyAlgorithm, KeyShare};

use super::full;
use super::setbacks::Setbacks;
use crate::config::{Choices, Settings, shared_builder_methods};
use crate::context::Context;
use crate::identity::{is_kem, scheme_list};
use crate::msgs::EncodedCertificate;
use crate::seams::Judge;
use crate::{ChainVerifier, ConfigError, Error, KeyStore, Operation, Side};

/// How a client lets servers authenticate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Authentication {
    /// Only by KEM.
    #[default]
    Kem,
    /// Only by signature, as in ordinary TLS 1.3.
    Signature,
    /// Either way. A server that can do both picks KEM.
    Any,
}

impl Authentication {
    pub(super) fn allows(self, algorithm: KeyAlgorithm) -> bool {
        match self {
            Self::Kem => is_kem(algorithm),
            Self::Signature => !is_kem(algorithm),
            Self::Any => true,
        }
    }
}

/// The settings that a client's connections share. Clones are cheap.
#[derive(Clone)]
pub struct ClientConfig(pub(crate) Arc<ClientSettings>);

pub(crate) struct ClientSettings {
    pub(crate) settings: Settings,
    pub(super) authentication: Authentication,
    /// Whether the user listed the server's algorithms, so that a pin or hint adds none.
    pub(super) algorithms_are_explicit: bool,
    pub(crate) schemes: Vec<u16>,
    /// The groups whose shares go into the first hello. A small one has none.
    pub(crate) first_shares: Vec<Group>,
    pub(super) key_pool: bool,
    pub(super) verifier: Option<Arc<dyn Judge>>,
    pub(super) full: full::Entry,
    pub(super) key_store: Option<Arc<dyn KeyStore>>,
    #[cfg(not(target_os = "none"))]
    pub(super) sessions: Option<Arc<dyn crate::SessionStore>>,
    pub(super) cached_chain: Option<CachedChain>,
    pub(super) setbacks: Setbacks,
}

impl ClientSettings {
    pub(super) fn key_share(&self, group: Group, cx: &mut Context<'_>) -> Result<KeyShare, Error> {
        Ok(
            cx.perform(Operation::KeyExchange, |randomness| match self.key_pool {
                true => randomness.key_share(group),
                false => group.start_with(randomness),
            })?,
        )
    }

    /// The index of the credential for an early `Certificate`: the first valid one with a KEM key.
    pub(super) fn early_identity(&self, cx: &Context<'_>) -> Option<usize> {
        let (identities, now) = (self.settings.identities.iter(), cx.unix_time());
        let by_kem = identities
            .enumerate()
            .filter(|(_, own)| is_kem(own.key.algorithm()));
        let best = by_kem.min_by_key(|(_, own)| Reverse(own.fit(Side::Client, None, now)));
        Some(best?.0)
    }
}

/// The server's chain for `cached_info`.
pub(super) struct CachedChain {
    pub(super) hash: [u8; 32],
    pub(super) chain: Vec<CertificateDer<'static>>,
}

impl ClientConfig {
    /// Starts from the defaults. Give it a [`verifier`](ClientConfigBuilder::verifier), or a
    /// [`key_store`](ClientConfigBuilder::key_store) with pins, or both.
    pub fn builder() -> ClientConfigBuilder {
        ClientConfigBuilder::default()
    }

    /// The groups, suites, kinds of server key and ALPN protocols that are enabled, as a line for
    /// people. A server that has none of one list in common does not say which.
    #[cfg(not(target_os = "none"))]
    pub fn describe_offer(&self) -> alloc::string::String {
        fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> alloc::string::String {
            Vec::from_iter(items.into_iter().map(|item| alloc::format!("{item}"))).join(", ")
        }
        let settings = &self.0.settings;
        let mut text = alloc::format!(
            "groups {}; cipher suites {}; server keys {}",
            list(&settings.groups),
            list(&settings.cipher_suites),
            list(&settings.peer_algorithms)
        );
        if !settings.alpn.is_empty() {
            text += "; ALPN ";
            text += &list(settings.alpn.iter().map(|name| name.escape_ascii()));
        }
        text
    }
}

/// Builds a [`ClientConfig`].
#[derive(Clone, Default)]
#[must_use]
pub struct ClientConfigBuilder {
    choices: Choices,
    authentication: Authentication,
    key_shares: Option<Vec<Group>>,
    small_first_hello: bool,
    without_key_pool: bool,
    verifier: Option<Arc<dyn Judge>>,
    full: full::Entry,
    key_store: Option<Arc<dyn KeyStore>>,
    #[cfg(not(target_os = "none"))]
    sessions: Option<Arc<dyn crate::SessionStore>>,
    cached_chain: Option<Vec<CertificateDer<'static>>>,
}

impl ClientConfigBuilder {
    /// The roots, CRLs and algorithms that servers' chains are validated against.
    pub fn verifier(mut self, verifier: Verifier) -> Self {
        self.verifier = Some(Arc::new(verifier));
        self.full = full::Entry::LINKED;
        self
    }

    /// Has the application judge servers' chains, in place of a [`verifier`](Self::verifier).
    ///
    /// A [hint](crate::Standing::Hint) is then used only with a chain that it accepts.
    pub fn chain_verifier(mut self, verifier: Arc<dyn ChainVerifier>) -> Self {
        self.verifier = Some(Arc::new(verifier));
        self.full = full::Entry::LINKED;
        self
    }

    /// Where to look for a server's key before connecting, for the shorter PDK handshake.
    ///
    /// With a stored key, the first valid KEM [`credential`](Self::credential) is sent at once, without
    /// forward secrecy, unless the key [says otherwise](crate::StoredKey::with_early_certificate).
    /// A server that does not want it declines it, and with it any 0-RTT data. After a
    /// `HelloRetryRequest` it is not sent again, so a server for which it is optional goes on with
    /// an anonymous client.
    pub fn key_store(mut self, store: Arc<dyn KeyStore>) -> Self {
        self.key_store = Some(store);
        self
    }

    /// Asks servers for tickets, keeps them in `store`, and resumes with them.
    #[cfg(not(target_os = "none"))]
    pub fn sessions(mut self, store: Arc<dyn crate::SessionStore>) -> Self {
        self.sessions = Some(store);
        self
    }

    /// How servers may authenticate. The default is by KEM only.
    #[cfg(not(target_os = "none"))]
    pub fn authentication(mut self, authentication: Authentication) -> Self {
        self.authentication = authentication;
        self
    }

    /// The chain that a signing server is known to send, so that it can send a hash instead.
    ///
    /// It must be in the server's order, and is validated like one that was received.
    #[cfg(not(target_os = "none"))]
    pub fn cached_chain(mut self, chain: Vec<CertificateDer<'static>>) -> Self {
        self.cached_chain = Some(chain);
        self
    }

    /// The groups that get a key share in the first hello. The default is only the first of the
    /// [`groups`](Self::groups), and each must be among those.
    ///
    /// A server that takes none of them asks for another, which costs a round trip. With X25519
    /// beside the hybrid, a client also reaches servers that know no post-quantum group without one.
    pub fn key_shares(mut self, groups: impl IntoIterator<Item = Group>) -> Self {
        self.key_shares = Some(groups.into_iter().collect());
        self
    }

    /// Keeps the first flight within one packet, for middleboxes that drop a longer hello.
    ///
    /// The hello has no key share, so it costs a round trip and never settles for a weaker group.
    /// It has no early records, and a stored key or ticket only if that fits.
    pub fn small_first_hello(mut self, small: bool) -> Self {
        self.small_first_hello = small;
        self
    }

    /// Whether ephemeral keys come from the thread's pool, which makes them in batches. It is on by
    /// default.
    ///
    /// Turn it off in a virtual machine that may be cloned while it runs, or each clone would
    /// hand out the same keys.
    #[cfg(not(target_os = "none"))]
    pub fn key_pool(mut self, on: bool) -> Self {
        self.without_key_pool = !on;
        self
    }

    shared_builder_methods!();

    /// Checks the settings against each other.
    pub fn build(self) -> Result<ClientConfig, ConfigError> {
        if self.verifier.is_none() && self.key_store.is_none() {
            return Err(ConfigError::NoTrust);
        }
        let authentication = self.authentication;
        let algorithms_are_explicit = self.choices.peer_algorithms.is_some();
        let default_group =
            |group: Group| group.is_post_quantum() || authentication != Authentication::Kem;
        let mut settings = self
            .choices
            .settle(default_group, self.verifier.as_deref())?;
        let algorithms = &mut settings.peer_algorithms;
        algorithms.retain(|&algorithm| authentication.allows(algorithm));
        if algorithms.is_empty() {
            return Err(ConfigError::EmptyList(
                "algorithms for the chosen kind of authentication",
            ));
        }
        settings.check_credentials_pair_up(&settings.identities)?;
        let shares = self.key_shares.unwrap_or_else(|| vec![settings.groups[0]]);
        if let Some(&group) = shares.iter().find(|group| !settings.groups.contains(group)) {
            return Err(ConfigError::ShareWithoutGroup(group));
        }
        if shares.is_empty() {
            return Err(ConfigError::EmptyList("key shares"));
        }
        // RFC 9846 section 4.3.8: one share for a group, in the order of the groups.
        let mut first_shares = settings.groups.clone();
        first_shares.retain(|group| shares.contains(group) && !self.small_first_hello);
        Ok(ClientConfig(Arc::new(ClientSettings {
            authentication,
            algorithms_are_explicit,
            schemes: scheme_list(settings.peer_algorithms.iter().copied()),
            first_shares,
            settings,
            key_pool: !self.without_key_pool,
            verifier: self.verifier,
            full: self.full,
            key_store: self.key_store,
            #[cfg(not(target_os = "none"))]
            sessions: self.sessions,
            cached_chain: self.cached_chain.map(CachedChain::new).transpose()?,
            setbacks: Setbacks::default(),
        })))
    }
}

impl CachedChain {
    fn new(chain: Vec<CertificateDer<'static>>) -> Result<Self, ConfigError> {
        match chain.first().map(PublicKey::of_certificate) {
            Some(Ok(key)) if !is_kem(key.algorithm()) => Ok(Self {
                hash: EncodedCertificate::new(&chain)?.hash,
                chain,
            }),
            _ => Err(ConfigError::BadCachedChain),
        }
    }
}

impl fmt::Debug for ClientConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientConfig")
            .field("groups", &self.0.settings.groups)
            .field("server_algorithms", &self.0.settings.peer_algorithms)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ClientConfigBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientConfigBuilder")
            .finish_non_exhaustive()
    }
}
