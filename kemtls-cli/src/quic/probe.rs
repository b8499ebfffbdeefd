//! Finds out whether a QUIC server is at an address, without starting a handshake there.
//!
//! quinn's socket is not connected, so it never learns that a port is closed. And handshakes that
//! raced each other would all carry the 0-RTT data and the session.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::UdpSocket;

/// A long header with a reserved version and a connection ID of eight bytes. A server answers with
/// the versions that it has, and keeps no state (RFC 9000, section 6.3).
const HEADER: [u8; 6] = [0xc0, 0x1a, 0x2a, 0x3a, 0x4a, 8];
/// It answers nothing smaller.
const LEN: usize = 1200;
const INTERVAL: Duration = Duration::from_secs(1);

/// Where a socket for `server` is bound.
pub(super) fn any_address_for(server: SocketAddr) -> SocketAddr {
    match server {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    }
}

/// Fails if this machine has no route there. It sends nothing.
pub(super) async fn socket_to(server: SocketAddr) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(any_address_for(server)).await?;
    socket.connect(server).await.map(|()| socket)
}

/// Returns `server` once it answers. It waits for ever.
pub(super) async fn answer_from(server: SocketAddr) -> io::Result<SocketAddr> {
    let mut packet = [0; LEN];
    packet[..HEADER.len()].copy_from_slice(&HEADER);
    let ask = async {
        let socket = socket_to(server).await?;
        loop {
            socket.send(&packet).await?;
            if let Ok(answer) = tokio::time::timeout(INTERVAL, socket.recv(&mut [0; LEN])).await {
                return answer.map(|_| server);
            }
        }
    };
    ask.await.map_err(|error| match error.kind() {
        kind @ io::ErrorKind::ConnectionRefused => {
            io::Error::new(kind, "connection refused: no QUIC server has that UDP port")
        }
        _ => error,
    })
}
