//! Addresses and TCP sockets.

use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, io};

use kem_certs::pki_types::ServerName;
use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout};

use crate::shared::eyeballs;

/// The kernel would take megabytes for a slow reader, and hide its progress behind them.
#[cfg(target_os = "linux")]
const MAX_UNSENT: u32 = 128 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// `HOST:PORT`, where an IPv6 address stands in brackets, with any zone: `[fe80::1%eth0]:4433`.
#[derive(Clone, Debug)]
pub struct HostPort {
    pub host: ServerName<'static>,
    pub zone: Option<String>,
    pub port: u16,
}

pub fn parse_server_name(name: &str) -> Result<ServerName<'static>, String> {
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
        let (host, zone) = match host.split_once('%') {
            Some((address, zone)) => parse_zoned(address, zone)
                .ok_or("only an IPv6 address has a zone, as in [fe80::1%eth0]:4433")?,
            None => (parse_server_name(host)?, None),
        };
        Ok(Self {
            host,
            zone,
            port: port.parse().map_err(|_| "a port is a number up to 65535")?,
        })
    }
}

fn parse_zoned(address: &str, zone: &str) -> Option<(ServerName<'static>, Option<String>)> {
    let address: Ipv6Addr = address.strip_prefix('[')?.parse().ok()?;
    let zone = zone.strip_suffix(']').filter(|zone| !zone.is_empty())?;
    Some((IpAddr::from(address).into(), Some(zone.to_owned())))
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.host.to_str(), &self.zone) {
            (host, Some(zone)) => write!(f, "[{host}%{zone}]:{}", self.port),
            (host, None) if host.contains(':') => write!(f, "[{host}]:{}", self.port),
            (host, None) => write!(f, "{host}:{}", self.port),
        }
    }
}

impl HostPort {
    /// As `parse`, but a bare port is on 127.0.0.1.
    pub fn parse_or_local_port(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(port) => Ok(Self {
                host: IpAddr::from(Ipv4Addr::LOCALHOST).into(),
                zone: None,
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

    pub(crate) fn is_localhost(&self) -> bool {
        self.host.to_str().eq_ignore_ascii_case("localhost")
    }

    pub async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        if let Some(zone) = &self.zone {
            // The system's resolver turns an interface's name into its number.
            let found = lookup_host((format!("{}%{zone}", self.host.to_str()), self.port)).await;
            let unknown =
                |_| io::Error::other("the zone names no network interface for that address");
            return found.map(Vec::from_iter).map_err(unknown);
        }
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

    /// Connects to whichever of the host's addresses answers.
    pub async fn connect(&self, limit: Duration) -> io::Result<TcpStream> {
        let race = async { eyeballs::race(self.resolve().await?, connect_to).await };
        timeout(limit, race).await.map_err(connect_timed_out)?
    }
}

/// Unlike `TcpStream::connect`, this keeps what a peer sent if it has reset the connection by the
/// time that we look.
pub(crate) async fn connect_to(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    match socket.connect(&address.into()) {
        Err(error) if !is_in_progress(&error) => return Err(error),
        _ => {}
    }
    let socket = TcpStream::from_std(socket.into())?;
    tune(&socket);
    socket.writable().await?;
    // Taking the socket's error would leave a clean end in the place of a reset.
    match SockRef::from(&socket).peek(&mut [MaybeUninit::uninit()]) {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
            Err(socket.take_error()?.unwrap_or(error))
        }
        _ => Ok(socket),
    }
}

fn is_in_progress(error: &io::Error) -> bool {
    #[cfg(unix)]
    return error.raw_os_error() == Some(rustix::io::Errno::INPROGRESS.raw_os_error());
    #[cfg(not(unix))]
    return error.kind() == io::ErrorKind::WouldBlock;
}

/// Setting an option fails only for a socket that is already dead, which the first read shows.
fn tune(socket: &TcpStream) {
    let _ = socket.set_nodelay(true);
    #[cfg(target_os = "linux")]
    let _ = SockRef::from(socket).set_tcp_notsent_lowat(MAX_UNSENT);
}

pub fn connect_timed_out(_: Elapsed) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "connecting timed out")
}

/// The next connection.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let (socket, peer) = keep_accepting(|| listener.accept()).await;
    tune(&socket);
    (socket, unmapped(peer))
}

/// A socket for both families shows an IPv4 address as `::ffff:a.b.c.d`.
pub fn unmapped(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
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
