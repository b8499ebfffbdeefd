//! The PROXY header, as `--accept-proxy` reads it.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use kemtls_tunnel::shared::proxy::{self, Proxies};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::runtime::{Builder, Runtime};

use crate::input::Input;
use crate::shown;

type Ends = Option<(SocketAddr, SocketAddr)>;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

pub fn seeds() -> Vec<Vec<u8>> {
    let ends = |address: &str| address.parse().ok().map(|address| (address, address));
    let seed = |ends| {
        [
            &[3][..],
            &proxy::header(ends, &[]).unwrap(),
            b"\x16\x03\x03",
        ]
        .concat()
    };
    [None, ends("192.0.2.1:443"), ends("[2001:db8::1]:443")]
        .map(seed)
        .into()
}

pub fn check(input: &[u8]) {
    let mut input = Input(input);
    let (piece_len, bytes) = (input.piece_len(), input.0);
    let (ends, used) = read(bytes, usize::MAX);
    assert_eq!((ends, used), read(bytes, piece_len));
    assert!(used <= 16 + 4096);
    let Some(ends) = ends else { return };
    assert_eq!(used, 16 + Input(&bytes[14..]).number(), "the hello was cut");
    assert_eq!(ends, addresses_in(&bytes[..used]));
    assert_eq!(
        read(&proxy::header(ends, &[]).unwrap(), usize::MAX).0,
        Some(ends)
    );
}

/// By the offsets in the protocol's description.
fn addresses_in(header: &[u8]) -> Ends {
    let body = &header[16..];
    let len = match (header[12], header[13] >> 4) {
        (0x21, 1) => 4,
        (0x21, 2) => 16,
        _ => return None,
    };
    let end = |index: usize| {
        let ip = &body[index * len..][..len];
        let port = Input(&body[2 * len + 2 * index..]).number() as u16;
        match <[u8; 4]>::try_from(ip) {
            Ok(ip) => (ip, port).into(),
            Err(_) => (<[u8; 16]>::try_from(ip).unwrap(), port).into(),
        }
    };
    Some((end(0), end(1)))
}

/// Also returns how many bytes were taken.
fn read(bytes: &[u8], piece_len: usize) -> (Option<Ends>, usize) {
    let mut socket = Pieces { bytes, piece_len };
    let sender = ([127, 0, 0, 1], 1).into();
    let proxies = Proxies(vec![proxy::parse_network("127.0.0.1").unwrap()]);
    let result = RUNTIME.block_on(proxies.read(&mut socket, sender, Duration::from_secs(60)));
    (shown(result), bytes.len() - socket.bytes.len())
}

struct Pieces<'a> {
    bytes: &'a [u8],
    piece_len: usize,
}

impl AsyncRead for Pieces<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        let len = self.bytes.len().min(self.piece_len).min(buffer.remaining());
        buffer.put_slice(self.bytes.split_off(..len).unwrap());
        Poll::Ready(Ok(()))
    }
}
