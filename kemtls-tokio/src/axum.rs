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

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::time::Duration;

use ::axum::extract::connect_info::Connected;
use ::axum::serve::{self, IncomingStream};
use kemtls_core::{PeerIdentity, Summary};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep_until};

use crate::{Acceptor, Stream};

const DEFAULT_MAX_HANDSHAKES: usize = 4096;
/// A handshake over a slow link takes a second or two.
const SAFE_FOR: Duration = Duration::from_secs(3);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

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
    strangers: HashMap<Id, Stranger>,
    /// Accepted, but without a place so far.
    waiting: Option<(TcpStream, SocketAddr)>,
    warned_at: Option<Instant>,
    max_handshakes: usize,
}

/// A client whose handshake is running.
#[derive(Debug)]
struct Stranger {
    source: IpAddr,
    since: Instant,
    task: AbortHandle,
}

/// An IPv4 address or an IPv6 /64, since one host may have all of that.
fn source_of(address: SocketAddr) -> IpAddr {
    match address.ip().to_canonical() {
        IpAddr::V6(host) => Ipv6Addr::from_bits(host.to_bits() >> 64 << 64).into(),
        host => host,
    }
}

impl Listener {
    /// Accepts from `tcp`, with `TCP_NODELAY`. It takes an [`Acceptor`] or a `ServerConfig`.
    pub fn new(tcp: TcpListener, acceptor: impl Into<Acceptor>) -> Self {
        Self {
            tcp,
            acceptor: acceptor.into(),
            handshakes: JoinSet::new(),
            strangers: HashMap::new(),
            waiting: None,
            warned_at: None,
            max_handshakes: DEFAULT_MAX_HANDSHAKES,
        }
    }

    /// Leaves further clients waiting while this many handshakes run. The default is 4096.
    ///
    /// While one waits, the oldest handshake of the address with the most is dropped once it has
    /// run for 3 seconds. A warning names that address.
    pub fn max_handshakes(mut self, limit: NonZeroUsize) -> Self {
        self.max_handshakes = limit.get();
        self
    }

    fn start(&mut self, socket: TcpStream, address: SocketAddr) {
        let acceptor = self.acceptor.clone();
        let task = self.handshakes.spawn(async move {
            let handshake = async {
                socket.set_nodelay(true)?;
                acceptor.accept(socket).await
            };
            let log = |error: &io::Error| tracing::debug!(%address, %error, "handshake failed");
            Some((handshake.await.inspect_err(log).ok()?, address))
        });
        let stranger = Stranger {
            source: source_of(address),
            since: Instant::now(),
            task,
        };
        self.strangers.insert(stranger.task.id(), stranger);
    }

    /// Who has to make room for the client that waits, and when.
    fn next_eviction(&self) -> Option<(Id, Instant)> {
        self.waiting.as_ref()?;
        let mut counts = HashMap::<IpAddr, usize>::new();
        for stranger in self.strangers.values() {
            *counts.entry(stranger.source).or_default() += 1;
        }
        let strangers = self.strangers.values();
        let first = strangers.max_by_key(|it| (counts[&it.source], Reverse(it.since)))?;
        Some((first.task.id(), first.since + SAFE_FOR))
    }

    fn evict(&mut self, id: Id) {
        let Some(Stranger { source, task, .. }) = self.strangers.remove(&id) else {
            return;
        };
        task.abort();
        if (self.warned_at).is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            self.warned_at = Some(Instant::now());
            tracing::warn!(%source, "too many handshakes; dropping those of this address");
        }
    }
}

impl serve::Listener for Listener {
    type Io = Stream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            if self.strangers.len() < self.max_handshakes
                && let Some((socket, address)) = self.waiting.take()
            {
                self.start(socket, address);
            }
            let (eviction, may_accept) = (self.next_eviction(), self.waiting.is_none());
            let due = async move {
                let (id, at) = eviction?;
                sleep_until(at).await;
                Some(id)
            };
            tokio::select! {
                biased;
                Some(ended) = self.handshakes.join_next_with_id() => {
                    let (id, accepted) = ended.unwrap_or_else(|error| (error.id(), None));
                    self.strangers.remove(&id);
                    if let Some(accepted) = accepted {
                        return accepted;
                    }
                }
                Some(id) = due => self.evict(id),
                accepted = serve::Listener::accept(&mut self.tcp), if may_accept => {
                    self.waiting = Some(accepted);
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
    pub(crate) fn new(stream: &Stream<TcpStream>, address: SocketAddr) -> Self {
        let connection = stream.connection();
        Self {
            address,
            identity: connection.peer().cloned(),
            summary: connection.summary().clone(),
        }
    }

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
        Self::new(stream.io(), *stream.remote_addr())
    }
}
