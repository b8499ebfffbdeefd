//! The two kinds of link, behind one interface.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use socket2::SockRef;

use crate::lab::quic::over_udp::Port;
use crate::lab::sweep::Shape;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LinkKind {
    /// The kernel's TCP or UDP between two network namespaces
    Packet,
    /// A relay on loopback, with delay and bandwidth only
    Stream,
}

impl LinkKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Packet => "packet",
            Self::Stream => "stream",
        }
    }
}

/// What carries the connections.
pub(super) trait Medium: Send + Sync {
    /// Prepares one connection: where its server listens, and how its client gets there.
    fn route(&self, shape: Shape, seed: u64) -> Result<(TcpListener, Box<dyn Route + '_>)>;

    /// Prepares one QUIC connection.
    fn path(&self, shape: Shape, seed: u64) -> Result<Path<'_>>;

    /// The rate at which `count` packets of `len` bytes arrive, headers included, in Mbit/s.
    fn measure_rate(&self, mbps: f64, len: u16, count: usize) -> Result<f64>;

    /// The share of packets that go missing, in percent.
    fn measure_loss(&self, shape: Shape, seed: u64) -> Result<f64>;

    /// Stops carrying, and tells whether anything went wrong on the way.
    fn finish(&self) -> Result<()>;
}

pub(super) trait Route: Sync {
    /// Takes as long as TCP's handshake does on this link.
    fn connect(&self, timeout: Duration) -> Result<TcpStream>;
    fn traffic(&self) -> Traffic;
}

/// The way that one connection's datagrams take. It carries them while `traffic` lives.
pub(super) struct Path<'a> {
    /// The client's and the server's.
    pub(super) ports: [Box<dyn Port>; 2],
    /// Unless its datagrams stay in this process.
    pub(super) client: Option<SocketAddr>,
    pub(super) traffic: Box<dyn Fn() -> Traffic + 'a>,
}

/// What a link did for one connection.
#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub(super) delivered: usize,
    pub(super) dropped: usize,
    /// The most by which a packet came out later than the model says.
    pub(super) lag: Duration,
}

impl Traffic {
    pub(super) fn note_delivery(&mut self, due: Instant) {
        self.delivered += 1;
        self.lag = self.lag.max(due.elapsed());
    }
}

/// Clones share the medium.
#[derive(Clone)]
pub(crate) struct Link {
    pub(super) medium: Arc<dyn Medium>,
    /// `None` on the stream link, where the real TCP sees no delay.
    pub(super) congestion: Option<String>,
}

impl Link {
    pub(super) fn stream() -> Self {
        Self {
            medium: Arc::new(super::stream::Relay),
            congestion: None,
        }
    }

    #[cfg(target_os = "linux")]
    pub(super) fn packet(congestion: &str, capture: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            medium: Arc::new(super::packet::Network::new(congestion, capture.as_deref())?),
            congestion: Some(congestion.to_owned()),
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn packet(_: &str, _: Option<PathBuf>) -> Result<Self> {
        anyhow::bail!("only Linux has network namespaces")
    }

    pub(crate) fn kind(&self) -> LinkKind {
        match self.congestion {
            Some(_) => LinkKind::Packet,
            None => LinkKind::Stream,
        }
    }

    pub(crate) fn finish(&self) -> Result<()> {
        self.medium.finish()
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.congestion {
            Some(name) => write!(
                f,
                "packet (the kernel's TCP, or QUIC on its UDP, with {name})"
            ),
            None => f.write_str("stream (a loopback relay: no slow start, no loss)"),
        }
    }
}

/// How one connection went.
pub(super) struct Trip<T> {
    /// When the client began to connect.
    pub(super) start: Instant,
    /// Until the client was done.
    pub(super) traffic: Traffic,
    /// The client's, unless only the server failed.
    pub(super) outcome: Result<T>,
}

/// Runs one connection. Each end gets the time at which it must give up.
pub(super) fn connection<T>(
    medium: &dyn Medium,
    (shape, seed): (Shape, u64),
    timeout: Duration,
    server: impl FnOnce(&TcpStream, Instant) -> Result<()> + Send,
    client: impl FnOnce(&TcpStream, Instant) -> Result<T>,
) -> Result<Trip<T>> {
    let (listener, route) = medium
        .route(shape, seed)
        .context("cannot prepare a connection")?;
    // The server's socket outlives its thread, since it may have to retransmit the response.
    let accepted = OnceLock::new();
    let serve = || {
        let (socket, _) = listener.accept()?;
        let socket = accepted.get_or_init(|| socket);
        close_by_reset(socket)?;
        // That is after the client's deadline, so that a stall never looks like a close.
        let result = server(socket, Instant::now() + timeout + Duration::from_secs(1));
        result.inspect_err(|_| drop(socket.shutdown(Shutdown::Write)))
    };
    let (reporter, served) = mpsc::channel();
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, move || drop(reporter.send(serve())))?;
        let start = Instant::now();
        let mut traffic = None;
        let outcome = route.connect(timeout).and_then(|socket| {
            close_by_reset(&socket)?;
            let result = client(&socket, start + timeout)?;
            traffic = Some(route.traffic());
            // The server may still lack the client's last flight.
            let served = served.recv_timeout(timeout.saturating_sub(start.elapsed()));
            served.map_err(|_| io::Error::from(ErrorKind::TimedOut))??;
            Ok(result)
        });
        // A server that still waits must not depend on a lossy link to learn that it is over.
        let _ = SockRef::from(&listener).shutdown(Shutdown::Both);
        let _ = accepted.get().map(|socket| socket.shutdown(Shutdown::Both));
        Ok(Trip {
            start,
            traffic: traffic.unwrap_or_else(|| route.traffic()),
            outcome,
        })
    })
}

/// Leaves nothing behind that retransmits or holds a port.
fn close_by_reset(socket: &TcpStream) -> std::io::Result<()> {
    SockRef::from(socket).set_linger(Some(Duration::ZERO))
}
