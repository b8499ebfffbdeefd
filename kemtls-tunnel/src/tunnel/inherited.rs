//! The listening sockets that systemd passes to a process.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::{env, io};

use kem_certs::atomic::resolve;
use listenfd::ListenFd;
use socket2::Socket;
use tokio::net::{TcpListener, UnixListener};

use super::socket::{Address, Listener};
use crate::shared::failure::Failure;
use crate::shared::listen;

const MOST_SOCKETS: u64 = 4096;
/// One for each family.
const MOST_FOR_A_LISTENER: usize = 2;

/// They stay open, so that a listener that one reload removes can come back with the next.
pub(super) struct Inherited(Vec<(Socket, Address)>);

impl Inherited {
    pub(super) fn take() -> Result<Self, Failure> {
        let count = env::var("LISTEN_FDS")
            .ok()
            .and_then(|count| count.parse().ok());
        if count.is_some_and(|count: u64| count > MOST_SOCKETS) {
            return Err(Failure::new(format_args!(
                "LISTEN_FDS is over {MOST_SOCKETS}"
            )));
        }
        let mut passed = ListenFd::from_env();
        let sockets = (0..passed.len()).map(|index| {
            take_one(&mut passed, index).map_err(|error| {
                let failure = Failure::about("a socket in LISTEN_FDS cannot be used", error);
                failure.with(Some("the socket unit needs ListenStream=, and Accept=no"))
            })
        });
        sockets.collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn addresses<'a>(
        &'a self,
        indices: &'a [usize],
    ) -> impl Iterator<Item = &'a Address> {
        indices.iter().map(|&index| &self.0[index].1)
    }

    /// Moves out of `free` the sockets that are on `wanted`. All wildcard addresses count as one.
    pub(super) async fn take_matching(
        &self,
        wanted: &Address,
        free: &mut Vec<usize>,
    ) -> Vec<usize> {
        let resolved = match wanted {
            Address::Tcp(host) if !free.is_empty() => host.resolve().await.unwrap_or_default(),
            _ => Vec::new(),
        };
        let is_wanted = |own: SocketAddr| {
            resolved.iter().any(|wanted| {
                let are_wildcards = wanted.ip().is_unspecified() && own.ip().is_unspecified();
                wanted.port() == own.port() && (wanted.ip() == own.ip() || are_wildcards)
            })
        };
        let matches = |&index: &usize| match (&self.0[index], wanted) {
            ((_, Address::Unix(own)), Address::Unix(wanted)) => resolve(own) == resolve(wanted),
            ((socket, _), _) => {
                let own = socket.local_addr().ok().and_then(|own| own.as_socket());
                own.is_some_and(is_wanted)
            }
        };
        let taken = Vec::from_iter(
            free.iter()
                .copied()
                .filter(matches)
                .take(MOST_FOR_A_LISTENER),
        );
        free.retain(|index| !taken.contains(index));
        taken
    }

    /// Listens on copies of these sockets, of which there is at least one.
    pub(super) fn listener(&self, indices: &[usize]) -> Result<(Listener, Address), Failure> {
        let copy = |index: usize| self.0[index].0.try_clone().map(OwnedFd::from);
        let tcp = |index| TcpListener::from_std(copy(index)?.into());
        let address = &self.0[indices[0]].1;
        let adopt = || -> io::Result<_> {
            Ok(match address {
                Address::Tcp(_) => {
                    let second = indices.get(1).copied().map(tcp).transpose()?;
                    Listener::Tcp(listen::Listener::adopt(tcp(indices[0])?, second)?)
                }
                Address::Unix(_) => Listener::Unix {
                    listener: UnixListener::from_std(copy(indices[0])?.into())?,
                    _file: None,
                },
            })
        };
        let listener = adopt().map_err(|error| Failure::of_listener(address, &error))?;
        Ok((listener, address.clone()))
    }
}

fn take_one(passed: &mut ListenFd, index: usize) -> io::Result<(Socket, Address)> {
    let fd = match passed.take_tcp_listener(index) {
        Ok(listener) => listener.map(OwnedFd::from),
        Err(_) => passed.take_unix_listener(index)?.map(OwnedFd::from),
    };
    let socket = Socket::from(fd.ok_or(io::ErrorKind::NotFound)?);
    #[cfg(target_os = "linux")]
    if !socket.is_listener()? {
        return Err(io::Error::other("it does not listen"));
    }
    socket.set_nonblocking(true)?;
    let own = socket.local_addr()?;
    let address = match (own.as_socket(), own.as_pathname()) {
        (Some(address), _) => address.into(),
        (_, Some(path)) => Address::Unix(path.into()),
        _ => Address::Unix("(abstract)".into()),
    };
    Ok((socket, address))
}
