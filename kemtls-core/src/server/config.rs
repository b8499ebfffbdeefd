//! A server's settings.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use kem_certs::pki_types::{CertificateDer, ServerName};
use kem_certs::{PrivateKey, Verifier};

use super::shared_chains::SharedChains;
use crate::config::{Choices, Settings, shared_builder_methods};
use crate::context::Context;
use crate::identity::{ClaimedIdentity, Method, is_kem, scheme_list};
use crate::intermediates::Held;
use crate::platform::clock::Time;
use crate::seams::Judge;
use crate::{
    ChainVerifier, ConfigError, CredentialChooser, Error, HandshakeBudget, Operation, TicketKeys,
};

/// Private keys that serve PDK handshakes only: retired ones, and ones with no certificate.
///
/// The `kemtls-pdk` crate has an implementation.
pub trait PdkKeys: Send + Sync {
    /// The KEM key whose SubjectPublicKeyInfo has this SHA-256, if it serves `server_name` now.
    fn find(
        &self,
        fingerprint: &[u8; 32],
        server_name: Option<&ServerName<'_>>,
        now: Time,
    ) -> Option<PrivateKey>;
}

/// Keeps a server from accepting the same 0-RTT data twice.
///
/// The `kemtls-pdk` crate has an implementation.
pub trait ReplayGuard: Send + Sync {
    /// Whether to accept the 0-RTT data of a first flight. It must be true at most once for each
    /// `ciphertext`, which is the client's encapsulation to the stored key. `sent_at` is the
    /// client's time stamp, without which the data does not decrypt.
    ///
    /// In QUIC a ticket can have 0-RTT data too. The two are then its binder, and the time that
    /// follows from its age.
    fn admit(&self, ciphertext: &[u8], sent_at: Time, now: Time) -> bool;
}

/// The settings that a server's connections share. Clones are cheap.
#[derive(Clone)]
pub struct ServerConfig(pub(crate) Arc<ServerSettings>);

pub(crate) struct ServerSettings {
    /// Its identities have the KEM keys first.
    pub(crate) settings: Settings,
    pub(super) client_auth: Option<ClientAuth>,
    /// What `CertificateRequest` lists in a KEM handshake, and in a signed one.
    pub(super) kem_schemes: Vec<u16>,
    pub(super) signature_schemes: Vec<u16>,
    pub(super) chooser: Option<Arc<dyn CredentialChooser>>,
    pub(super) pdk_keys: Option<Arc<dyn PdkKeys>>,
    pub(super) replay_guard: Option<Arc<dyn ReplayGuard>>,
    pub(super) ticket_keys: Option<TicketKeys>,
    pub(super) client_chains: SharedChains,
    pub(crate) budget: HandshakeBudget,
}

#[derive(Clone)]
pub(super) struct ClientAuth {
    verifier: Arc<dyn Judge>,
    required: bool,
}

impl ServerConfig {
    /// Starts from the defaults. Give it a [`credential`](ServerConfigBuilder::credential), or
    /// [`pdk_keys`](ServerConfigBuilder::pdk_keys), or both.
    ///
    /// Credentials that cover the client's server name go before others, and among them KEM
    /// credentials go before signing ones.
    pub fn builder() -> ServerConfigBuilder {
        ServerConfigBuilder::default()
    }
}

impl ServerSettings {
    pub(super) fn requires_client_certificate(&self) -> bool {
        self.client_auth.as_ref().is_some_and(|auth| auth.required)
    }

    pub(super) fn held_intermediates(&self, server_name: Option<&ServerName<'_>>) -> Held {
        let held = |_| self.settings.intermediates.held_for(server_name, &[]);
        self.client_auth.as_ref().map(held).unwrap_or_default()
    }

    pub(super) fn learn_intermediates(
        &self,
        server_name: Option<&ServerName<'static>>,
        chain: &[CertificateDer<'static>],
    ) {
        if let Some(auth) = &self.client_auth {
            self.settings
                .intermediates
                .learn(server_name, chain, &*auth.verifier);
        }
    }

    /// Checks a client's chain. `None` is an anonymous client, where that is allowed.
    pub(super) fn check_client(
        &self,
        chain: &[CertificateDer<'_>],
        method: Method,
        cx: &mut Context<'_>,
    ) -> Result<Option<ClaimedIdentity>, Error> {
        let auth = match &self.client_auth {
            Some(auth) if !chain.is_empty() => auth,
            Some(auth) if !auth.required => return Ok(None),
            _ => return Err(Error::CertificateRequired),
        };
        let now = cx.unix_time();
        let key = cx.perform(Operation::ValidateChain, |_| {
            auth.verifier.judge(chain, None, now)
        })?;
        let algorithm = key.algorithm();
        match Method::of(algorithm) == method && self.settings.peer_algorithms.contains(&algorithm)
        {
            true => Ok(Some(ClaimedIdentity::new(key, chain))),
            false => Err(Error::KeyNotAccepted(algorithm)),
        }
    }
}

/// Builds a [`ServerConfig`].
#[derive(Clone, Default)]
#[must_use]
pub struct ServerConfigBuilder {
    choices: Choices,
    chooser: Option<Arc<dyn CredentialChooser>>,
    client_auth: Option<ClientAuth>,
    pdk_keys: Option<Arc<dyn PdkKeys>>,
    replay_guard: Option<Arc<dyn ReplayGuard>>,
    ticket_keys: Option<TicketKeys>,
    budget: Option<HandshakeBudget>,
}

impl ServerConfigBuilder {
    /// Turns away every client that has no certificate valid under `verifier`.
    pub fn require_client_certificate(self, verifier: Verifier) -> Self {
        self.client_auth(Arc::new(verifier), true)
    }

    /// Asks clients for a certificate. One that sends none goes on as anonymous; one whose
    /// certificate is not valid under `verifier` is turned away.
    pub fn request_client_certificate(self, verifier: Verifier) -> Self {
        self.client_auth(Arc::new(verifier), false)
    }

    /// As [`require_client_certificate`](Self::require_client_certificate), with the application
    /// as the judge.
    pub fn require_client_certificate_with(self, verifier: Arc<dyn ChainVerifier>) -> Self {
        self.client_auth(Arc::new(verifier), true)
    }

    /// As [`request_client_certificate`](Self::request_client_certificate), with the application
    /// as the judge.
    pub fn request_client_certificate_with(self, verifier: Arc<dyn ChainVerifier>) -> Self {
        self.client_auth(Arc::new(verifier), false)
    }

    fn client_auth(mut self, verifier: Arc<dyn Judge>, required: bool) -> Self {
        self.client_auth = Some(ClientAuth { verifier, required });
        self
    }

    /// Asks `chooser` for the credentials of each connection, in place of any given here.
    pub fn credential_chooser(mut self, chooser: Arc<dyn CredentialChooser>) -> Self {
        self.chooser = Some(chooser);
        self
    }

    /// More keys for PDK handshakes. The key of each KEM credential serves them anyway.
    pub fn pdk_keys(mut self, keys: Arc<dyn PdkKeys>) -> Self {
        self.pdk_keys = Some(keys);
        self
    }

    /// Accepts the 0-RTT data that `guard` admits.
    ///
    /// The application must then [take](crate::Connection::take_early_data) it. Anyone can send
    /// it, even where client certificates are required: a certificate is public, and only the
    /// client's later `Finished` shows that it holds the key.
    pub fn early_data(mut self, guard: Arc<dyn ReplayGuard>) -> Self {
        self.replay_guard = Some(guard);
        self
    }

    /// Issues tickets under `keys` to clients that ask, and resumes with them.
    pub fn tickets(mut self, keys: TicketKeys) -> Self {
        self.ticket_keys = Some(keys);
        self
    }

    /// The memory that unfinished handshakes share. The default is 64 MiB for this configuration
    /// alone, so give one budget to all that serve at once, as around a reload.
    pub fn handshake_budget(mut self, budget: HandshakeBudget) -> Self {
        self.budget = Some(budget);
        self
    }

    shared_builder_methods!();

    /// Checks the settings against each other.
    pub fn build(self) -> Result<ServerConfig, ConfigError> {
        match (self.choices.identities.len(), &self.chooser, &self.pdk_keys) {
            (0, None, None) => return Err(ConfigError::NoCredential),
            (1.., Some(_), _) => return Err(ConfigError::CredentialsBesideChooser),
            _ => {}
        }
        let verifier = self.client_auth.as_ref().map(|auth| &*auth.verifier);
        let mut settings = self.choices.settle(|_| true, verifier)?;
        if self.client_auth.is_some() {
            settings.check_credentials_pair_up(&settings.identities)?;
        }
        let identities = &mut settings.identities;
        identities.sort_by_key(|own| !is_kem(own.key.algorithm()));
        let algorithms = settings.peer_algorithms.iter().copied();
        let (kems, signatures): (Vec<_>, Vec<_>) = algorithms.partition(|&each| is_kem(each));
        Ok(ServerConfig(Arc::new(ServerSettings {
            settings,
            client_auth: self.client_auth,
            kem_schemes: scheme_list(kems),
            signature_schemes: scheme_list(signatures),
            chooser: self.chooser,
            pdk_keys: self.pdk_keys,
            replay_guard: self.replay_guard,
            ticket_keys: self.ticket_keys,
            client_chains: SharedChains::default(),
            budget: self.budget.unwrap_or_default(),
        })))
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig")
            .field("groups", &self.0.settings.groups)
            .field("credentials", &self.0.settings.identities.len())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ServerConfigBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfigBuilder")
            .finish_non_exhaustive()
    }
}
