//! Addresses and TCP sockets.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, io};

use kem_certs::pki_types::ServerName;
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout};

use crate::failure::Failure;

pub(crate) const BACKLOG: u32 = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// `HOST:PORT`, where an IPv6 address stands in brackets.
#[derive(Clone, Debug)]
pub(crate) struct HostPort {
    pub(crate) host: ServerName<'static>,
    pub(crate) port: u16,
}

pub(crate) fn parse_server_name(name: &str) -> Result<ServerName<'static>, String> {
    let bare = name
        .strip_prefix('[')
        .and_then(|name| name.strip_suffix(']'));
    ServerName::try_from(bare.unwrap_or(name).to_owned()).map_err(|_| {
        "that is neither a DNS name nor an IP address (write an international name as xn--...)"
            .into()
    })
}

impl FromStr for HostPort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, port) = text
            .rsplit_once(':')
            .filter(|_| !text.contains('/'))
            .ok_or("write it as HOST:PORT, such as localhost:4433")?;
        Ok(Self {
            host: parse_server_name(host)?,
            port: port.parse().map_err(|_| "a port is a number up to 65535")?,
        })
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.to_str() {
            host if host.contains(':') => write!(f, "[{host}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}

impl HostPort {
    /// As `parse`, but a bare port is on 127.0.0.1.
    pub(crate) fn parse_or_local_port(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(port) => Ok(Self {
                host: IpAddr::from(Ipv4Addr::LOCALHOST).into(),
                port,
            }),
            Err(_) => text.parse(),
        }
    }

    /// Goes by the text alone, as a resolver can change its answer.
    #[cfg(unix)]
    pub(crate) fn is_loopback(&self) -> bool {
        match self.host {
            ServerName::IpAddress(address) => IpAddr::from(address).to_canonical().is_loopback(),
            _ => self.is_localhost(),
        }
    }

    fn is_localhost(&self) -> bool {
        self.host.to_str().eq_ignore_ascii_case("localhost")
    }

    async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        let addresses = match self.host {
            ServerName::IpAddress(address) => &[address.into()][..],
            // RFC 6761 section 6.3.
            _ if self.is_localhost() => &[Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            _ => {
                return Ok(lookup_host((&*self.host.to_str(), self.port))
                    .await?
                    .collect());
            }
        };
        let with_port = |&address: &IpAddr| SocketAddr::new(address, self.port);
        Ok(addresses.iter().map(with_port).collect())
    }

    /// Tries each of the host's addresses, and gives each a fair share of the time that is left.
    pub(crate) async fn connect(&self, limit: Duration) -> io::Result<TcpStream> {
        let started = Instant::now();
        let addresses = timeout(limit, self.resolve()).await;
        let addresses = addresses.map_err(connect_timed_out)??;
        let mut first_error = None;
        for (untried, address) in (1..=addresses.len() as u32).rev().zip(addresses) {
            let share = limit.saturating_sub(started.elapsed()) / untried;
            let connected = timeout(share, TcpStream::connect(address)).await;
            match connected.map_err(connect_timed_out).flatten() {
                Ok(socket) => return socket.set_nodelay(true).map(|()| socket),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or(io::ErrorKind::AddrNotAvailable.into()))
    }

    /// Listens on the host's first address, IPv4 before IPv6, and returns that with its real port.
    pub(crate) async fn bind(&self) -> Result<(TcpListener, SocketAddr), Failure> {
        let bound = async {
            let address = self
                .resolve()
                .await?
                .into_iter()
                .min_by_key(SocketAddr::is_ipv6);
            let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
            let socket = match address {
                SocketAddr::V4(_) => TcpSocket::new_v4()?,
                SocketAddr::V6(_) => TcpSocket::new_v6()?,
            };
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            let address = socket.local_addr()?;
            io::Result::Ok((socket.listen(BACKLOG)?, address))
        };
        bound
            .await
            .map_err(|error| Failure::of_listener(self, &error))
    }
}

pub(crate) fn connect_timed_out(_: Elapsed) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "connecting timed out")
}

/// The next connection.
pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let (socket, peer) = keep_accepting(|| listener.accept()).await;
    // This fails only for a socket that is already dead, which the first read shows.
    let _ = socket.set_nodelay(true);
    (socket, peer)
}

/// Waits out a shortage of file descriptors or memory, and warns of it once a second.
pub(crate) async fn keep_accepting<T, F: Future<Output = io::Result<T>>>(
    accept: impl Fn() -> F,
) -> T {
    static WARNED_AT: Mutex<Option<Instant>> = Mutex::new(None);
    loop {
        match accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if let Ok(mut warned_at) = WARNED_AT.lock()
                    && warned_at.is_none_or(|at| at.elapsed().as_secs() >= 1)
                {
                    *warned_at = Some(Instant::now());
                    tracing::warn!("cannot accept a connection: {error}");
                }
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
