//! kemtls-core, set up for a scenario.

mod in_quic;

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use kem_certs::Verifier;
use kem_certs::pki_types::ServerName;
use kem_suite::{Group, KeyAlgorithm, SignatureAlgorithm};
use kemtls_core::{
    Authentication, CipherSuite, ClientConfig, Connection, ConnectionOptions, Event, KeyLog,
    KeyStore, KeyStoreError, OfferStatus, ReplayGuard, ServerConfig, Session, SessionStore, Side,
    Standing, StoredKey, Summary, TicketKeys,
};
use kemtls_pdk::{KeyCache, Keyring};

pub(crate) use self::in_quic::OursInQuic;
use super::algorithms;
use super::endpoint::{Endpoint, REQUEST, Stack};
use super::in_memory::{Unmetered, Wires};
use super::models::pace;
use super::pki::{Material, Pki};
use super::quic::ALPN;
use super::scenario::{Device, Mode, Scenario};
use super::sweep::Transport;

const SUITE: CipherSuite = CipherSuite::Aes128GcmSha256;

type Watcher = Arc<dyn Fn(Side, &Event<'_>) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Ours {
    asked: Arc<Asked>,
    server_name: ServerName<'static>,
    client: ClientConfig,
    server: ServerConfig,
    watcher: Option<Watcher>,
}

/// A scenario with its algorithms looked up.
#[derive(Clone)]
struct Asked {
    scenario: Scenario,
    transport: Transport,
    /// What the handshake must end as.
    mode: Mode,
    group: Group,
    leaf: KeyAlgorithm,
    client_leaf: Option<KeyAlgorithm>,
}

impl Ours {
    pub(crate) fn new(scenario: &Scenario, pki: &mut Pki) -> Result<Self> {
        Self::with_key_log(scenario, pki, None)
    }

    pub(crate) fn with_key_log(
        scenario: &Scenario,
        pki: &mut Pki,
        key_log: Option<Arc<dyn KeyLog>>,
    ) -> Result<Self> {
        let build = || -> Result<Self> {
            let (ours, first) = Self::configure(scenario, Transport::Tcp, pki, key_log)?;
            if let Some(first) = first {
                let outcome = Wires::new().handshake(&first, &mut Unmetered);
                outcome.context("the first, full handshake failed")?;
            }
            Ok(ours)
        };
        build().with_context(|| format!("cannot set up {scenario}"))
    }

    /// The same configurations, with each end's events handed to `watcher`.
    pub(crate) fn watched(
        &self,
        watcher: impl Fn(Side, &Event<'_>) + Send + Sync + 'static,
    ) -> Self {
        Self {
            watcher: Some(Arc::new(watcher)),
            ..self.clone()
        }
    }

    /// The scenario's ends, and those of any handshake that the client must learn from first.
    fn configure(
        scenario: &Scenario,
        transport: Transport,
        pki: &mut Pki,
        log: Option<Arc<dyn KeyLog>>,
    ) -> Result<(Self, Option<Self>)> {
        let leaf = algorithms::key(scenario.leaf)?;
        let full = match leaf {
            KeyAlgorithm::Kem(_) => Mode::Kemtls,
            KeyAlgorithm::Signature(_) => Mode::Tls13,
        };
        let asked = Asked {
            scenario: *scenario,
            transport,
            mode: if scenario.falls_back() {
                full
            } else {
                scenario.mode
            },
            group: algorithms::group(scenario.group)?,
            leaf,
            client_leaf: scenario.client_leaf.map(algorithms::key).transpose()?,
        };
        let [truth, belief] = pki.material(scenario)?;
        let ours = Self {
            server_name: truth.server_name.clone(),
            client: asked.client_config(&belief, log)?,
            server: asked.server_config(&truth)?,
            asked: Arc::new(asked.clone()),
            watcher: None,
        };
        let learns = scenario.key_cache || scenario.mode == Mode::Resumed;
        // 0-RTT in QUIC needs the server's transport parameters, which a pin does not bring.
        if !(learns || (scenario.early_data && transport == Transport::Quic)) {
            return Ok((ours, None));
        }
        let mut first = ours.clone();
        if scenario.inject.is_some() || scenario.stale_key {
            first.server = asked.server_config(&belief)?;
        }
        let mut asked = Asked {
            mode: if learns { full } else { asked.mode },
            ..asked
        };
        asked.scenario.early_data = false;
        first.asked = Arc::new(asked);
        Ok((ours, Some(first)))
    }

    fn options(&self, side: Side) -> ConnectionOptions {
        let options = ConnectionOptions::new();
        match self.watcher.clone() {
            Some(watcher) => options.observer(move |event: &Event<'_>| watcher(side, event)),
            None => options,
        }
    }
}

impl Asked {
    /// Each end lists what it does by default, and the scenario's research algorithms besides.
    fn leaf_algorithms(&self) -> impl Iterator<Item = KeyAlgorithm> {
        let all = KeyAlgorithm::all().into_iter();
        let standard = all.filter(|each| each.is_standard_leaf());
        standard.chain([self.leaf]).chain(self.client_leaf)
    }

    fn verifier(&self, material: &Material) -> Result<Verifier> {
        let mut algorithms = SignatureAlgorithm::all();
        algorithms.retain(|each| each.is_standard() || material.signers.contains(each));
        let mut builder = Verifier::builder().roots(material.anchors.clone());
        if !self.scenario.warm {
            builder = builder.cache_size(0);
        }
        Ok(builder.signature_algorithms(algorithms).build()?)
    }

    fn client_config(
        &self,
        material: &Material,
        key_log: Option<Arc<dyn KeyLog>>,
    ) -> Result<ClientConfig> {
        let scenario = &self.scenario;
        let mut guesses = [Group::X25519, Group::SECP256R1].into_iter();
        let wrong_guess = guesses.find(|&guess| scenario.retry && guess != self.group);
        let mut builder = ClientConfig::builder()
            .groups(wrong_guess.into_iter().chain([self.group]))
            .cipher_suites([SUITE])
            .peer_algorithms(self.leaf_algorithms())
            .verifier(self.verifier(material)?)
            // The scenario alone says what is sent.
            .announce_intermediates(false)
            .authentication(match self.leaf {
                KeyAlgorithm::Kem(_) => Authentication::Kem,
                KeyAlgorithm::Signature(_) => Authentication::Signature,
            });
        if let Some(credential) = &material.client {
            builder = builder.credential(credential.clone());
        }
        if self.transport == Transport::Quic {
            builder = builder.alpn([ALPN]);
        }
        if let Some(key_log) = key_log {
            builder = builder.key_log(key_log);
        }
        builder = match scenario.mode {
            Mode::Tls13 | Mode::Kemtls => builder,
            Mode::Tls13Cached => {
                let server = material.server.as_ref().context("there is no chain")?;
                builder.cached_chain(server.chain().to_vec())
            }
            Mode::KemtlsPdk if scenario.key_cache => {
                builder.key_store(Arc::new(KeyCache::in_memory()))
            }
            Mode::KemtlsPdk => {
                let standing = match scenario.is_stale() {
                    true => Standing::Hint,
                    false => Standing::Pin,
                };
                let key = StoredKey::from_key(standing, material.server_key.public_key().clone());
                builder.key_store(Arc::new(OneKey(key)))
            }
            Mode::Resumed => builder.sessions(Arc::new(FirstTicket::default())),
        };
        Ok(builder.build()?)
    }

    fn server_config(&self, material: &Material) -> Result<ServerConfig> {
        let mut builder = ServerConfig::builder()
            .groups([self.group])
            .cipher_suites([SUITE])
            .announce_intermediates(false)
            .peer_algorithms(self.leaf_algorithms());
        builder = match &material.server {
            Some(credential) => builder.credential(credential.clone()),
            None => builder.pdk_keys(Arc::new(
                Keyring::new().with_key(material.server_key.clone()),
            )),
        };
        if self.transport == Transport::Quic {
            builder = builder.alpn([ALPN]);
        }
        if self.scenario.mutual {
            builder = builder.require_client_certificate(self.verifier(material)?);
        }
        if self.scenario.mode == Mode::Resumed {
            builder = builder.tickets(TicketKeys::rotating());
        }
        if self.scenario.early_data {
            builder = builder.early_data(Arc::new(NoReplays));
        }
        Ok(builder.build()?)
    }
}

/// Never forgets its key, so that every connection finds a stale one stale.
struct OneKey(StoredKey);

impl KeyStore for OneKey {
    fn get(&self, _: &ServerName<'_>, _: SystemTime) -> Result<Option<StoredKey>, KeyStoreError> {
        Ok(Some(self.0.clone()))
    }
}

/// Nobody replays here, and a real guard would decline a flight that a slow link has delayed.
struct NoReplays;

impl ReplayGuard for NoReplays {
    fn admit(&self, _: &[u8], _: SystemTime, _: SystemTime) -> bool {
        true
    }
}

/// Hands one ticket to every connection, so that any number can resume side by side.
#[derive(Default)]
struct FirstTicket(OnceLock<Session>);

impl SessionStore for FirstTicket {
    fn put(&self, session: Session) {
        self.0.get_or_init(|| session);
    }

    fn take(&self, _: &ServerName<'_>) -> Option<Session> {
        self.0.get().cloned()
    }
}

impl Stack for Ours {
    fn start(&self, side: Side) -> Result<Box<dyn Endpoint>> {
        let mut options = self.options(side);
        self.asked.charge(side);
        let connection = match side {
            Side::Client => {
                if self.asked.scenario.early_data {
                    options = options.early_data(REQUEST);
                }
                let name = self.server_name.clone();
                Connection::client(&self.client, name, options, SystemTime::now())?
            }
            Side::Server => Connection::server(&self.server, options),
        };
        Ok(Box::new(End(connection, self.asked.clone())))
    }
}

impl Asked {
    /// Decides whether the modelled operations that `side` is about to do take their time.
    fn charge(&self, side: Side) {
        pace::waive(matches!(
            (self.scenario.device, side),
            (Some(Device::Client), Side::Server) | (Some(Device::Server), Side::Client)
        ));
    }

    fn check(&self, summary: &Summary, is_confirmed: bool) -> Result<()> {
        let mode = summary.mode().filter(|_| is_confirmed);
        let mode = mode.context("the handshake did not complete")?;
        ensure!(
            mode == self.mode.in_core(),
            "the handshake ended as {mode}, not as {}",
            self.mode
        );
        ensure!(
            summary.group() == Some(self.group)
                && summary.hello_retry() == self.scenario.retry
                && (summary.early_data() == OfferStatus::Accepted) == self.scenario.early_data
                && summary.server_algorithm() == Some(self.leaf)
                && summary.client_algorithm() == self.client_leaf,
            "the handshake is not the one asked for: {summary:?}"
        );
        Ok(())
    }
}

struct End(Connection, Arc<Asked>);

impl Endpoint for End {
    fn receive(&mut self, bytes: &[u8]) -> Result<()> {
        self.1.charge(self.0.side());
        Ok(self.0.receive(bytes, SystemTime::now())?)
    }

    fn send_into(&mut self, wire: &mut Vec<u8>) -> Result<()> {
        wire.extend_from_slice(self.0.output());
        self.0.consume_output(self.0.output().len());
        Ok(())
    }

    fn write(&mut self, data: &[u8]) -> Result<()> {
        ensure!(self.0.write(data)? == data.len(), "the output is full");
        Ok(())
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        Ok(self.0.read(buffer))
    }

    fn take_early_data(&mut self) -> Vec<u8> {
        self.0.take_early_data()
    }

    fn handshake_bytes_sent(&self) -> Option<usize> {
        Some(self.0.summary().handshake_bytes_sent())
    }

    fn can_write(&self) -> bool {
        self.0.can_write()
    }

    fn is_confirmed(&self) -> bool {
        self.0.is_confirmed()
    }

    fn check_outcome(&self) -> Result<()> {
        self.1.check(self.0.summary(), self.0.is_confirmed())
    }
}
