//! The PROXY protocol, version 2, by which a balancer passes on its client's address.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use ppp::v2::{Addresses, Command, Header, PROTOCOL_PREFIX, Version};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::shared::net::unmapped;

const FIXED_LEN: usize = 16;
/// Room for the addresses, and for all that balancers put after them.
const MAX_BODY_LEN: usize = 4096;

/// The senders that must begin with a header. No other may.
#[derive(Clone, Debug, Default)]
pub struct Proxies(pub Vec<IpNet>);

pub fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let single = text.parse().map(|address: IpAddr| address.into());
    let network: IpNet = (single.or_else(|_| text.parse()))
        .map_err(|_| "give an IP address, or a network such as 10.0.0.0/24")?;
    // An IPv4 sender is never seen as `::ffff:a.b.c.d`.
    Ok(match (network.network().to_canonical(), network) {
        (ipv4 @ IpAddr::V4(_), IpNet::V6(mapped)) => {
            IpNet::new_assert(ipv4, mapped.prefix_len().saturating_sub(96))
        }
        _ => network,
    })
}

impl Proxies {
    /// Reads the header, and no byte more, if `sender` is listed. Returns the source and the
    /// destination, unless the connection is the sender's own.
    pub async fn read(
        &self,
        socket: &mut (impl AsyncRead + Unpin),
        sender: SocketAddr,
        timeout: Duration,
    ) -> io::Result<Option<(SocketAddr, SocketAddr)>> {
        let sender = sender.ip().to_canonical();
        if !self.0.iter().any(|net| net.contains(&sender)) {
            return Ok(None);
        }
        let header = tokio::time::timeout(timeout, read_header(socket)).await;
        header
            .map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "no PROXY header came in time"))?
    }
}

async fn read_header(
    socket: &mut (impl AsyncRead + Unpin),
) -> io::Result<Option<(SocketAddr, SocketAddr)>> {
    let invalid = |text: String| io::Error::new(io::ErrorKind::InvalidData, text);
    let mut bytes = vec![0; FIXED_LEN];
    let (prefix, rest) = bytes.split_at_mut(PROTOCOL_PREFIX.len());
    socket.read_exact(prefix).await?;
    if prefix != PROTOCOL_PREFIX {
        return Err(invalid(
            "this address is in --accept-proxy, but sent no PROXY v2 header; in HAProxy, use \
             send-proxy-v2"
                .into(),
        ));
    }
    socket.read_exact(rest).await?;
    let len = usize::from(u16::from_be_bytes([rest[2], rest[3]]));
    if len > MAX_BODY_LEN {
        return Err(invalid(format!(
            "the PROXY header has {len} bytes, and the limit is {MAX_BODY_LEN}"
        )));
    }
    bytes.resize(FIXED_LEN + len, 0);
    socket.read_exact(&mut bytes[FIXED_LEN..]).await?;
    // Whatever else a LOCAL header says is to be ignored, its family included.
    if bytes[PROTOCOL_PREFIX.len()] == Version::Two | Command::Local {
        return Ok(None);
    }
    let header = Header::try_from(&bytes[..])
        .map_err(|error| invalid(format!("the PROXY header is malformed: {error}")))?;
    Ok(match header.addresses {
        Addresses::IPv4(ends) => Some((
            (ends.source_address, ends.source_port).into(),
            (ends.destination_address, ends.destination_port).into(),
        )),
        Addresses::IPv6(ends) => Some((
            unmapped((ends.source_address, ends.source_port).into()),
            unmapped((ends.destination_address, ends.destination_port).into()),
        )),
        _ => None,
    })
}

/// The header for a source and a destination, or for a client that has no address, ending in `tlvs`.
#[cfg(unix)]
pub fn header(
    ends: Option<(SocketAddr, SocketAddr)>,
    tlvs: &[(u8, Vec<u8>)],
) -> io::Result<Vec<u8>> {
    use ppp::v2::{Builder, Protocol};
    let as_ipv6 = |end: SocketAddr| match end {
        SocketAddr::V4(end) => (end.ip().to_ipv6_mapped(), end.port()).into(),
        end => end,
    };
    let (command, protocol, addresses) = match ends {
        // A header has one family for both.
        Some((source, destination)) if source.is_ipv4() != destination.is_ipv4() => {
            let ends = (as_ipv6(source), as_ipv6(destination));
            (Command::Proxy, Protocol::Stream, ends.into())
        }
        Some(ends) => (Command::Proxy, Protocol::Stream, ends.into()),
        // A receiver ignores all that follows LOCAL.
        None if !tlvs.is_empty() => (
            Command::Proxy,
            Protocol::Unspecified,
            Addresses::Unspecified,
        ),
        None => (
            Command::Local,
            Protocol::Unspecified,
            Addresses::Unspecified,
        ),
    };
    let start = Builder::with_addresses(Version::Two | command, protocol, addresses);
    let header = (tlvs.iter()).try_fold(start, |header, (kind, value)| {
        header.write_tlv(*kind, value)
    });
    let too_long = |_| io::Error::other("the client's names do not fit in a PROXY header");
    header.and_then(Builder::build).map_err(too_long)
}
