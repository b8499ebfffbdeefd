//! Starting a server's connections.

use std::sync::Arc;
use std::time::Duration;

use kemtls_core::{ConnectionOptions, ServerConfig, quic};
use quinn::crypto::{self, Keys, UnsupportedVersion};
use quinn::{ConnectionId, Incoming, Side};
use quinn_proto::transport_parameters::TransportParameters;

use crate::packets::{self, Secrets};
use crate::session::{Prepared, Session, encode};
use crate::{DEFAULT_TIMEOUT, Error, Handshake, QUIC_VERSION, Status, transport_config};

/// Makes server connections. Clones are cheap.
///
/// To change certificates or rules, accept the same endpoint's connections with a new one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Acceptor {
    config: ServerConfig,
    quinn: quinn::ServerConfig,
    timeout: Duration,
}

impl Acceptor {
    /// An acceptor whose handshakes must end within 10 seconds. `config` needs an ALPN protocol.
    ///
    /// With [`early_data`](kemtls_core::ServerConfigBuilder::early_data) in it, stored keys and this
    /// server's tickets allow 0-RTT data, as much as quinn's flow control does.
    pub fn new(config: ServerConfig) -> Result<Self, Error> {
        if !quic::server_has_alpn(&config) {
            return Err(Error::NoAlpn);
        }
        let mut quinn = quinn::ServerConfig::with_crypto(Arc::new(Starter {
            config: config.clone(),
            prepared: Prepared::default(),
        }));
        quinn.transport_config(Arc::new(transport_config()));
        Ok(Self {
            config,
            quinn,
            timeout: DEFAULT_TIMEOUT,
        })
    }

    /// How long a handshake may take, up to the client's `Finished`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Has `change` adjust quinn's settings.
    ///
    /// Start a `TransportConfig` of your own from [`transport_config`].
    pub fn configure(mut self, change: impl FnOnce(&mut quinn::ServerConfig)) -> Self {
        change(&mut self.quinn);
        self
    }

    /// The configuration for the endpoint whose connections this accepts.
    pub fn server_config(&self) -> quinn::ServerConfig {
        self.quinn.clone()
    }

    /// Runs the handshake until the client is [confirmed](Handshake::confirmed).
    ///
    /// Await it in the connection's own task, so that a slow client holds up no other.
    pub async fn accept(&self, incoming: Incoming) -> Result<quinn::Connection, Error> {
        let handshake = self.start(incoming, ConnectionOptions::new());
        handshake.confirmed().await
    }

    /// Starts a handshake, so that a server can [answer 0-RTT data](Handshake::accept_early) before
    /// the client's `Finished`. Call it within a tokio runtime.
    ///
    /// Its status outlives a failure, so its summary can be logged.
    pub fn start(&self, incoming: Incoming, options: ConnectionOptions) -> Handshake {
        let (config, status) = self.prepare(options);
        Handshake::run(incoming.accept_with(Arc::new(config)), status, self.timeout)
    }

    /// The configuration with which `quinn-proto` accepts one connection, and its status.
    ///
    /// The rules that a [`Handshake`] enforces are then yours: write only if [`Status::can_write`],
    /// and set a deadline. Whatever is read before [`Status::is_confirmed`] is 0-RTT data.
    pub fn prepare(&self, options: ConnectionOptions) -> (quinn::ServerConfig, Status) {
        let (prepared, status) = Prepared::new(options);
        let mut quinn = self.server_config();
        quinn.crypto = Arc::new(Starter {
            config: self.config.clone(),
            prepared,
        });
        (quinn, status)
    }
}

struct Starter {
    config: ServerConfig,
    prepared: Prepared,
}

impl crypto::ServerConfig for Starter {
    fn initial_keys(
        &self,
        version: u32,
        dst_cid: &ConnectionId,
    ) -> Result<Keys, UnsupportedVersion> {
        match version {
            QUIC_VERSION => Ok(Secrets::initial(dst_cid, Side::Server).keys()),
            _ => Err(UnsupportedVersion),
        }
    }

    fn retry_tag(&self, _: u32, orig_dst_cid: &ConnectionId, packet: &[u8]) -> [u8; 16] {
        packets::retry_tag(orig_dst_cid, packet)
    }

    fn start_session(
        self: Arc<Self>,
        _: u32,
        parameters: &TransportParameters,
    ) -> Box<dyn crypto::Session> {
        let (options, status) = self.prepared.take();
        let handshake = quic::Handshake::server(&self.config, options, encode(parameters));
        status.start(Ok(handshake));
        Session::new(Side::Server, status, None)
    }
}
