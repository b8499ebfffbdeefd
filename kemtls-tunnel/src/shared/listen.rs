//! Listening on TCP.

use std::io;
use std::net::{Ipv6Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tracing::warn;

use crate::shared::failure::Failure;
use crate::shared::net::{self, HostPort};

pub const BACKLOG: u32 = 4096;
/// How often port 0 is tried, to find one that is free on both loopback addresses.
const PORT_ATTEMPTS: usize = 8;

/// A host's first address, IPv4 before IPv6; or for `localhost`, both of its addresses.
pub struct Listener {
    first: TcpListener,
    ipv6_loopback: Option<TcpListener>,
    /// The first, with its real port.
    pub address: SocketAddr,
}

impl Listener {
    pub async fn bind(host: &HostPort) -> Result<Self, Failure> {
        let bound = host.resolve().await.and_then(|addresses| {
            let first = addresses.into_iter().min_by_key(SocketAddr::is_ipv6);
            let first = first.ok_or(io::ErrorKind::AddrNotAvailable)?;
            match host.is_localhost() {
                true => Self::on_both_loopbacks(first),
                false => Self::on(first),
            }
        });
        bound.map_err(|error| Failure::of_listener(host, &error))
    }

    fn on(address: SocketAddr) -> io::Result<Self> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        Ok(Self {
            address: socket.local_addr()?,
            first: socket.listen(BACKLOG)?,
            ipv6_loopback: None,
        })
    }

    fn on_both_loopbacks(ipv4: SocketAddr) -> io::Result<Self> {
        let mut attempts = if ipv4.port() == 0 { PORT_ATTEMPTS } else { 1 };
        loop {
            attempts -= 1;
            let mut listener = Self::on(ipv4)?;
            let ipv6 = SocketAddr::from((Ipv6Addr::LOCALHOST, listener.address.port()));
            match Self::on(ipv6) {
                Ok(second) => listener.ipv6_loopback = Some(second.first),
                // Any other error says that this machine has no IPv6.
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {}
                Err(_) if attempts > 0 => continue,
                Err(_) => warn!("another program has {ipv6}, and gets those who connect by IPv6"),
            }
            return Ok(listener);
        }
    }

    /// Cancel safe.
    pub async fn accept(&self) -> (TcpStream, SocketAddr) {
        let Some(second) = &self.ipv6_loopback else {
            return net::accept(&self.first).await;
        };
        tokio::select! {
            accepted = net::accept(&self.first) => accepted,
            accepted = net::accept(second) => accepted,
        }
    }
}
