//! Listening on a host's addresses.

use std::io;
use std::net::{Ipv6Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tracing::warn;

use crate::shared::failure::Failure;
use crate::shared::net::{self, HostPort};

pub(crate) const BACKLOG: u32 = 4096;
/// How often port 0 is tried, to find one that is free on both loopback addresses.
const PORT_ATTEMPTS: usize = 8;

/// A host's first address, IPv4 before IPv6; or for `localhost`, both of its addresses.
pub struct Listener {
    first: TcpListener,
    second: Option<TcpListener>,
    /// The first, with its real port.
    pub address: SocketAddr,
}

impl Listener {
    /// With `reuse_port`, other processes of this user may listen there too.
    pub async fn bind(host: &HostPort, reuse_port: bool) -> Result<Self, Failure> {
        let bound = bind_with(host, |address| Self::on(address, reuse_port)).await;
        let (address, first, second) = bound?;
        Ok(Self {
            first,
            second,
            address,
        })
    }

    /// On sockets that listen already.
    #[cfg(unix)]
    pub(crate) fn adopt(first: TcpListener, second: Option<TcpListener>) -> io::Result<Self> {
        Ok(Self {
            address: first.local_addr()?,
            first,
            second,
        })
    }

    #[cfg_attr(not(unix), expect(unused_variables))]
    fn on(address: SocketAddr, reuse_port: bool) -> io::Result<(SocketAddr, TcpListener)> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(cfg!(unix))?;
        #[cfg(unix)]
        socket.set_reuseport(reuse_port)?;
        socket.bind(address)?;
        Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
    }

    /// Ignores every new SYN, so that the queue can be emptied before closing resets what is in it.
    /// A client sends its SYN again, and then reaches a process that still listens.
    #[cfg(target_os = "linux")]
    pub(crate) fn ignore_newcomers(&self) -> io::Result<()> {
        use socket2::{SockFilter, SockRef};
        // Classic BPF, which sees a segment from its TCP header on.
        const LOAD_BYTE: u16 = 0x30;
        const AND: u16 = 0x54;
        const JUMP_IF_EQUAL: u16 = 0x15;
        const KEEP_BYTES: u16 = 0x06;
        const FLAGS_AT: u32 = 13;
        const SYN: u32 = 0x02;
        const ACK: u32 = 0x10;
        let filter = [
            SockFilter::new(LOAD_BYTE, 0, 0, FLAGS_AT),
            SockFilter::new(AND, 0, 0, SYN | ACK),
            SockFilter::new(JUMP_IF_EQUAL, 0, 1, SYN),
            SockFilter::new(KEEP_BYTES, 0, 0, 0),
            SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX),
        ];
        let mut sockets = [&self.first].into_iter().chain(&self.second);
        sockets.try_for_each(|socket| SockRef::from(socket).attach_filter(&filter))
    }

    /// Cancel safe.
    pub async fn accept(&self) -> (TcpStream, SocketAddr) {
        let Some(second) = &self.second else {
            return net::accept(&self.first).await;
        };
        tokio::select! {
            accepted = net::accept(&self.first) => accepted,
            accepted = net::accept(second) => accepted,
        }
    }
}

/// The sockets of a [`Listener`], of any kind, and the first one's address. `bind` makes one, and
/// tells its real address.
pub async fn bind_with<S>(
    host: &HostPort,
    bind: impl Fn(SocketAddr) -> io::Result<(SocketAddr, S)>,
) -> Result<(SocketAddr, S, Option<S>), Failure> {
    let bound = host.resolve().await.and_then(|addresses| {
        let wanted = addresses.into_iter().min_by_key(SocketAddr::is_ipv6);
        let wanted = wanted.ok_or(io::ErrorKind::AddrNotAvailable)?;
        let mut attempts = if wanted.port() == 0 { PORT_ATTEMPTS } else { 1 };
        loop {
            attempts -= 1;
            let (address, first) = bind(wanted)?;
            let ipv6 = SocketAddr::from((Ipv6Addr::LOCALHOST, address.port()));
            match host.is_localhost().then(|| bind(ipv6)) {
                None => {}
                Some(Ok((_, second))) => return Ok((address, first, Some(second))),
                // Any other error says that this machine has no IPv6.
                Some(Err(error)) if error.kind() != io::ErrorKind::AddrInUse => {}
                Some(Err(_)) if attempts > 0 => continue,
                Some(Err(_)) => {
                    warn!("another program has {ipv6}, and gets those who connect by IPv6")
                }
            }
            return Ok((address, first, None));
        }
    });
    bound.map_err(|error| Failure::of_listener(host, &error))
}
