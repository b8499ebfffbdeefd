//! kemtls-core, set up for a scenario.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use kem_certs::Verifier;
use kem_certs::pki_types::ServerName;
use kem_suite::{KeyAlgorithm, SignatureAlgorithm};
use kemtls_core::{
    Authentication, CipherSuite, ClientConfig, Connection, ConnectionOptions, Event, ServerConfig,
    Session, SessionStore, Side, Standing, StoredKey, TicketKeys,
};
use kemtls_pdk::{KeyCache, Keyring, KnownKeys};

use super::endpoint::{Endpoint, Stack};
use super::in_memory::{Unmetered, Wires};
use super::pki::{self, Material, Pki};
use super::scenario::{Fault, Mode, Scenario};

const SUITE: CipherSuite = CipherSuite::Aes128GcmSha256;

type Watcher = Arc<dyn Fn(Side, &Event<'_>) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Ours {
    scenario: Scenario,
    client: ClientConfig,
    server: ServerConfig,
    watcher: Option<Watcher>,
}

impl Ours {
    pub(crate) fn new(scenario: &Scenario, pki: &mut Pki) -> Result<Self> {
        Self::build(scenario, pki).with_context(|| format!("cannot set up {scenario}"))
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

    fn build(scenario: &Scenario, pki: &mut Pki) -> Result<Self> {
        let [truth, belief] = pki.material(scenario)?;
        let ours = Self {
            scenario: *scenario,
            client: client_config(scenario, &belief)?,
            server: server_config(scenario, &truth)?,
            watcher: None,
        };
        if scenario.key_cache || scenario.mode == Mode::Resumed {
            let mut first = ours.clone();
            first.scenario.mode = match scenario.leaf {
                KeyAlgorithm::Kem(_) => Mode::Kemtls,
                KeyAlgorithm::Signature(_) => Mode::Tls13,
            };
            if scenario.inject.is_some() {
                first.server = server_config(scenario, &belief)?;
            }
            let outcome = Wires::new().handshake(&first, &mut Unmetered);
            outcome.context("the first, full handshake failed")?;
        }
        Ok(ours)
    }
}

/// Each end lists what it does by default, and the scenario's research algorithms besides.
fn leaf_algorithms(scenario: &Scenario) -> impl Iterator<Item = KeyAlgorithm> {
    let standard = KeyAlgorithm::all()
        .into_iter()
        .filter(|each| each.is_standard_leaf());
    standard.chain([scenario.leaf])
}

fn verifier(scenario: &Scenario, material: &Material) -> Result<Verifier> {
    let mut algorithms = SignatureAlgorithm::all();
    algorithms.retain(|&each| each.is_standard() || each == scenario.ca || each == scenario.root);
    let mut builder = Verifier::builder().roots([material.anchor.clone()]);
    if !scenario.warm {
        builder = builder.cache_size(0);
    }
    Ok(builder.signature_algorithms(algorithms).build()?)
}

fn client_config(scenario: &Scenario, material: &Material) -> Result<ClientConfig> {
    let mut builder = ClientConfig::builder()
        .groups([scenario.group])
        .cipher_suites([SUITE])
        .peer_algorithms(leaf_algorithms(scenario))
        .verifier(verifier(scenario, material)?)
        // The scenario alone says what is sent.
        .announce_intermediates(false)
        .authentication(match scenario.leaf {
            KeyAlgorithm::Kem(_) => Authentication::Kem,
            KeyAlgorithm::Signature(_) => Authentication::Signature,
        });
    if let Some(credential) = &material.client {
        builder = builder.credential(credential.clone());
    }
    builder = match scenario.mode {
        Mode::Tls13 | Mode::Kemtls => builder,
        Mode::Tls13Cached => {
            let server = material.server.as_ref().context("there is no chain")?;
            builder.cached_chain(server.chain().to_vec())
        }
        Mode::KemtlsPdk if scenario.key_cache => builder.key_store(Arc::new(KeyCache::in_memory())),
        Mode::KemtlsPdk => {
            let standing = match scenario.inject {
                Some(Fault::StaleKey) => Standing::Hint,
                _ => Standing::Pin,
            };
            let key = StoredKey::from_key(standing, material.server_key.public_key().clone());
            builder.key_store(Arc::new(KnownKeys::new().for_every_name(key)))
        }
        Mode::Resumed => builder.sessions(Arc::new(FirstTicket::default())),
    };
    Ok(builder.build()?)
}

fn server_config(scenario: &Scenario, material: &Material) -> Result<ServerConfig> {
    let mut builder = ServerConfig::builder()
        .groups([scenario.group])
        .cipher_suites([SUITE])
        .announce_intermediates(false)
        .peer_algorithms(leaf_algorithms(scenario));
    builder = match &material.server {
        Some(credential) => builder.credential(credential.clone()),
        None => builder.pdk_keys(Arc::new(
            Keyring::new().with_key(material.server_key.clone()),
        )),
    };
    if scenario.mutual {
        builder = builder.require_client_certificate(verifier(scenario, material)?);
    }
    if scenario.mode == Mode::Resumed {
        builder = builder.tickets(TicketKeys::rotating());
    }
    Ok(builder.build()?)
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
        let mut options = ConnectionOptions::new();
        if let Some(watcher) = self.watcher.clone() {
            options = options.observer(move |event: &Event<'_>| watcher(side, event));
        }
        let connection = match side {
            Side::Client => {
                Connection::client(&self.client, pki::server_name(), options, SystemTime::now())?
            }
            Side::Server => Connection::server(&self.server, options),
        };
        Ok(Box::new(End(connection, self.scenario)))
    }
}

struct End(Connection, Scenario);

impl Endpoint for End {
    fn receive(&mut self, bytes: &[u8]) -> Result<()> {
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

    fn can_write(&self) -> bool {
        self.0.can_write()
    }

    fn is_confirmed(&self) -> bool {
        self.0.is_confirmed()
    }

    fn check_outcome(&self) -> Result<()> {
        let Self(connection, asked) = self;
        let summary = connection.summary();
        let mode = summary.mode().filter(|_| connection.is_confirmed());
        let mode = mode.context("the handshake did not complete")?;
        ensure!(
            mode == asked.mode.in_core(),
            "the handshake ended as {mode}, not as {}",
            asked.mode
        );
        ensure!(
            summary.group() == Some(asked.group)
                && !summary.hello_retry()
                && summary.server_algorithm() == Some(asked.leaf)
                && summary.client_algorithm() == asked.client_leaf(),
            "the handshake is not the one asked for: {summary:?}"
        );
        Ok(())
    }
}
