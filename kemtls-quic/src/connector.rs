//! Starting a client's connections.

use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use kem_certs::pki_types::ServerName;
use kemtls_core::quic::{self, EarlyData, Remembered};
use kemtls_core::{ClientConfig, ConnectionOptions};
use lru::LruCache;
use quinn::{ConnectError, Endpoint, Side, TokenMemoryCache, TokenStore, crypto};
use quinn_proto::transport_parameters::TransportParameters;

use crate::session::{Prepared, Session, encode};
use crate::{DEFAULT_TIMEOUT, Error, Handshake, QUIC_VERSION, Status, transport_config};

const MOST_SERVERS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

type Setting = Arc<dyn Fn(&mut quinn::ClientConfig) + Send + Sync>;

/// Makes client connections. Clones are cheap, and share what they learn of servers.
#[derive(Clone)]
#[must_use]
pub struct Connector {
    config: ClientConfig,
    timeout: Duration,
    early_data: bool,
    servers: Servers,
    /// quinn has no way to change a configuration's handshake, so each connection's is made anew.
    settings: Vec<Setting>,
}

impl Connector {
    /// A connector whose handshakes must end within 10 seconds. `config` needs an ALPN protocol.
    pub fn new(config: ClientConfig) -> Result<Self, Error> {
        if !quic::client_has_alpn(&config) {
            return Err(Error::NoAlpn);
        }
        let transport = Arc::new(transport_config());
        let tokens: Arc<dyn TokenStore> = Arc::new(TokenMemoryCache::default());
        let connector = Self {
            config,
            timeout: DEFAULT_TIMEOUT,
            early_data: false,
            servers: Servers(Arc::new(Mutex::new(LruCache::new(MOST_SERVERS)))),
            settings: Vec::new(),
        };
        Ok(connector.configure(move |quinn| {
            quinn.transport_config(transport.clone());
            quinn.token_store(tokens.clone());
        }))
    }

    /// How long a handshake may take, up to the server's `Finished`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Offers 0-RTT data, which [`Handshake::open_early`] sends. It is off by default.
    ///
    /// That takes a ticket from QUIC that allows it, or else a stored key and the server's
    /// [parameters](Self::saved_parameters). The data is for the first ALPN protocol.
    pub fn early_data(mut self, on: bool) -> Self {
        self.early_data = on;
        self
    }

    /// Has `change` adjust quinn's settings for each connection.
    ///
    /// Start a `TransportConfig` of your own from [`transport_config`].
    pub fn configure(
        mut self,
        change: impl Fn(&mut quinn::ClientConfig) + Send + Sync + 'static,
    ) -> Self {
        self.settings.push(Arc::new(change));
        self
    }

    /// Runs the handshake until the server is [confirmed](Handshake::confirmed).
    ///
    /// In a full KEMTLS handshake, [`start`](Self::start) lets a request leave a round trip earlier.
    pub async fn connect(
        &self,
        endpoint: &Endpoint,
        address: SocketAddr,
        server_name: ServerName<'static>,
    ) -> Result<quinn::Connection, Error> {
        let handshake = self.start(endpoint, address, server_name, ConnectionOptions::new())?;
        handshake.confirmed().await
    }

    /// Starts a handshake, which runs on in the background. Call it within a tokio runtime.
    pub fn start(
        &self,
        endpoint: &Endpoint,
        address: SocketAddr,
        server_name: ServerName<'static>,
        options: ConnectionOptions,
    ) -> Result<Handshake, Error> {
        let (config, status) = self.prepare(options);
        match endpoint.connect_with(config, address, &server_name.to_str()) {
            Ok(connecting) => Ok(Handshake::run(Ok(connecting), status, self.timeout)),
            Err(error) => Err(status
                .error()
                .map_or(Error::Connect(error), Error::Handshake)),
        }
    }

    /// The configuration for one connection of `quinn-proto`, and its status.
    ///
    /// The rules that a [`Handshake`] enforces are then yours: write only if [`Status::can_write`],
    /// read only if [`Status::is_confirmed`], and set a deadline. quinn's `Connected` proves nothing.
    /// If the connection does not start, [`Status::error`] may know better why than quinn does.
    pub fn prepare(&self, options: ConnectionOptions) -> (quinn::ClientConfig, Status) {
        let (prepared, status) = Prepared::new(options);
        let mut config = quinn::ClientConfig::new(Arc::new(Starter {
            config: self.config.clone(),
            early_data: self.early_data,
            servers: self.servers.clone(),
            prepared,
        }));
        self.settings.iter().for_each(|change| change(&mut config));
        (config, status)
    }

    /// What 0-RTT data with a stored key needs to know of a server: its protocol and its limits.
    ///
    /// Every confirmed handshake learns them, for the last 256 names. Save them to have them in
    /// another process. They are not secret, and a server whose limits have changed just declines.
    pub fn saved_parameters(&self, server_name: &ServerName<'_>) -> Option<Vec<u8>> {
        Some(self.servers.lock().get(&server_name.to_owned())?.to_bytes())
    }

    /// Takes back what [`saved_parameters`](Self::saved_parameters) gave, in this or an earlier release.
    pub fn restore_parameters(
        &self,
        server_name: ServerName<'static>,
        saved: &[u8],
    ) -> Result<(), Error> {
        let remembered = Remembered::from_bytes(saved).ok_or(Error::BadParameters)?;
        self.servers.lock().put(server_name, remembered);
        Ok(())
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector")
            .field("config", &self.config)
            .field("timeout", &self.timeout)
            .field("early_data", &self.early_data)
            .finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Servers(Arc<Mutex<LruCache<ServerName<'static>, Remembered>>>);

impl Servers {
    fn lock(&self) -> MutexGuard<'_, LruCache<ServerName<'static>, Remembered>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Starter {
    config: ClientConfig,
    early_data: bool,
    servers: Servers,
    prepared: Prepared,
}

impl crypto::ClientConfig for Starter {
    fn start_session(
        self: Arc<Self>,
        version: u32,
        server_name: &str,
        parameters: &TransportParameters,
    ) -> Result<Box<dyn crypto::Session>, ConnectError> {
        if version != QUIC_VERSION {
            return Err(ConnectError::UnsupportedVersion);
        }
        // quinn has no error for a handshake that cannot start, and this one has room for a text.
        let refusal = |text: String| ConnectError::InvalidServerName(text);
        let name = ServerName::try_from(server_name).map_err(|_| refusal(server_name.into()))?;
        let name = name.to_owned();
        let early_data = match self.early_data {
            true => EarlyData::On(self.servers.lock().get(&name).cloned()),
            false => EarlyData::Off,
        };
        let (options, status) = self.prepared.take();
        status.start(quic::Handshake::client(
            &self.config,
            name.clone(),
            options,
            encode(parameters),
            early_data,
            SystemTime::now(),
        ));
        if let Some(error) = status.error() {
            return Err(refusal(format!("{server_name}: {error}")));
        }
        let servers = self.servers.clone();
        let learner = Box::new(move |learned| drop(servers.lock().put(name, learned)));
        Ok(Session::new(Side::Client, status, Some(learner)))
    }
}
