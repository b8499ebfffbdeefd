//! A listener for `axum::serve`. It needs the feature `axum`.
//!
//! ```no_run
//! use axum::Router;
//! use axum::extract::ConnectInfo;
//! use axum::routing::get;
//! use kemtls_tokio::axum::{ClientInfo, Listener};
//!
//! async fn greet(ConnectInfo(client): ConnectInfo<ClientInfo>) -> String {
//!     format!("hello, {:?}", client.identity().map(|identity| identity.names()))
//! }
//!
//! # async fn serve(config: kemtls_core::ServerConfig) -> std::io::Result<()> {
//! let listener = Listener::new(tokio::net::TcpListener::bind("127.0.0.1:4433").await?, config);
//! let app = Router::new().route("/", get(greet));
//! axum::serve(listener, app.into_make_service_with_connect_info::<ClientInfo>()).await
//! # }
//! ```

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;

use ::axum::extract::connect_info::Connected;
use ::axum::serve::{self, IncomingStream};
use kemtls_core::{PeerIdentity, Summary};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::{Acceptor, Stream};

const DEFAULT_MAX_HANDSHAKES: usize = 4096;

/// Hands axum the connections whose handshake is [confirmed](Stream::confirmed).
///
/// Each handshake runs in its own task, so a slow client holds up no other. One that fails is
/// logged through `tracing`, at debug level. The configuration must not accept 0-RTT data.
#[derive(Debug)]
#[must_use]
pub struct Listener {
    tcp: TcpListener,
    acceptor: Acceptor,
    handshakes: JoinSet<Option<(Stream<TcpStream>, SocketAddr)>>,
    max_handshakes: usize,
}

impl Listener {
    /// Accepts from `tcp`, with `TCP_NODELAY`. It takes an [`Acceptor`] or a `ServerConfig`.
    pub fn new(tcp: TcpListener, acceptor: impl Into<Acceptor>) -> Self {
        Self {
            tcp,
            acceptor: acceptor.into(),
            handshakes: JoinSet::new(),
            max_handshakes: DEFAULT_MAX_HANDSHAKES,
        }
    }

    /// Leaves further clients waiting while this many handshakes run. The default is 4096.
    pub fn max_handshakes(mut self, limit: NonZeroUsize) -> Self {
        self.max_handshakes = limit.get();
        self
    }

    fn start(&mut self, socket: TcpStream, address: SocketAddr) {
        let acceptor = self.acceptor.clone();
        self.handshakes.spawn(async move {
            let handshake = async {
                socket.set_nodelay(true)?;
                acceptor.accept(socket).await
            };
            let log = |error: &io::Error| tracing::debug!(%address, %error, "handshake failed");
            Some((handshake.await.inspect_err(log).ok()?, address))
        });
    }
}

impl serve::Listener for Listener {
    type Io = Stream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let has_room = self.handshakes.len() < self.max_handshakes;
            tokio::select! {
                biased;
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(accepted)) = ended {
                        return accepted;
                    }
                }
                (socket, address) = serve::Listener::accept(&mut self.tcp), if has_room => {
                    self.start(socket, address);
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

/// Who sent a request. A handler takes it as `ConnectInfo<ClientInfo>`.
#[derive(Clone, Debug)]
pub struct ClientInfo {
    address: SocketAddr,
    identity: Option<PeerIdentity>,
    summary: Summary,
}

impl ClientInfo {
    /// The client's address.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Who the client has proved to be. It is `None` for an anonymous client.
    pub fn identity(&self) -> Option<&PeerIdentity> {
        self.identity.as_ref()
    }

    /// What the handshake settled.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

impl Connected<IncomingStream<'_, Listener>> for ClientInfo {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        let connection = stream.io().connection();
        Self {
            address: *stream.remote_addr(),
            identity: connection.peer().cloned(),
            summary: connection.summary().clone(),
        }
    }
}
