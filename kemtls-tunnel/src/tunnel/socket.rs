//! TCP and Unix sockets behind one type.

use std::fs::{self, Permissions};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::str::FromStr;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, io};

use kem_certs::pki_types::ServerName;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixListener, UnixSocket, UnixStream};

use crate::shared::failure::Failure;
use crate::shared::listen;
use crate::shared::net::{self, HostPort};

/// Short enough to keep a quiet connection in the tables of NATs and balancers.
#[cfg(target_os = "linux")]
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);

/// `HOST:PORT`, a bare port on 127.0.0.1, or `unix:PATH`.
#[derive(Clone, Debug)]
pub enum Address {
    Tcp(HostPort),
    Unix(PathBuf),
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("unix:") {
            Some("") => Err("give the socket's path after unix:".into()),
            Some(path) => Ok(Self::Unix(path.into())),
            None if text.starts_with(['/', '.']) => Err("write a Unix socket as unix:PATH".into()),
            None => HostPort::parse_or_local_port(text).map(Self::Tcp),
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let zone = match address {
            SocketAddr::V6(address) if address.scope_id() != 0 => {
                Some(address.scope_id().to_string())
            }
            _ => None,
        };
        let (host, port) = (address.ip().into(), address.port());
        Self::Tcp(HostPort { host, zone, port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

impl Address {
    pub(super) fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.is_loopback(),
            Self::Unix(_) => true,
        }
    }

    pub(super) fn picks_its_port(&self) -> bool {
        matches!(self, Self::Tcp(HostPort { port: 0, .. }))
    }

    /// The sockets that listening here takes, as text.
    pub(super) fn sockets(&self) -> Vec<String> {
        match self {
            Self::Tcp(address) if address.is_localhost() => {
                Vec::from(["127.0.0.1", "[::1]"].map(|host| format!("{host}:{}", address.port)))
            }
            _ => vec![self.to_string()],
        }
    }

    /// As far as the text shows.
    pub(super) fn takes_connections_to(&self, target: &Self) -> bool {
        let (Self::Tcp(listen), Self::Tcp(to)) = (self, target) else {
            return self.to_string() == target.to_string();
        };
        let (ipv4, ipv6) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
        let addresses = |address: &HostPort| match address.host {
            ServerName::IpAddress(host) => vec![IpAddr::from(host).to_canonical()],
            _ if address.is_localhost() => vec![ipv4, ipv6],
            _ => Vec::new(),
        };
        // `localhost` is tried by IPv4 first.
        let first_tried = addresses(to).first().copied();
        let takes = |own: &IpAddr| {
            first_tried.is_some_and(|to| {
                *own == to
                    || (own.is_unspecified() && to.is_loopback() && own.is_ipv4() == to.is_ipv4())
            })
        };
        listen.to_string() == to.to_string()
            || (listen.port == to.port && addresses(listen).iter().any(takes))
    }

    pub(super) async fn connect(&self, timeout: Duration) -> io::Result<Socket> {
        match self {
            Self::Tcp(address) => address.connect(timeout).await.map(Socket::tcp),
            Self::Unix(path) => {
                let socket = tokio::time::timeout(timeout, connect_unix(path)).await;
                socket.map_err(net::connect_timed_out)?.map(Socket::unix)
            }
        }
    }

    /// Also returns the address, with its real port.
    pub(super) async fn bind(
        &self,
        socket_mode: u32,
        reuse_port: bool,
    ) -> Result<(Listener, Self), Failure> {
        match self {
            Self::Tcp(address) => {
                let listener = listen::Listener::bind(address, reuse_port).await?;
                let address = listener.address.into();
                Ok((Listener::Tcp(listener), address))
            }
            Self::Unix(path) => match bind_unix(path, socket_mode, reuse_port).await {
                Ok(listener) => Ok((listener, self.clone())),
                Err(error) => Err(Failure::of_listener(self, &error)),
            },
        }
    }

    pub(super) fn set_mode(&self, socket_mode: u32) -> io::Result<()> {
        match self {
            Self::Tcp(_) => Ok(()),
            Self::Unix(path) => fs::set_permissions(path, Permissions::from_mode(socket_mode)),
        }
    }
}

async fn connect_unix(path: &Path) -> io::Result<UnixStream> {
    loop {
        match UnixStream::connect(path).await {
            // A full backlog fails at once here, where TCP would try again.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            result => return result,
        }
    }
}

/// With `takes_over`, a socket that is there gives up its name, in one step.
async fn bind_unix(path: &Path, mode: u32, takes_over: bool) -> io::Result<Listener> {
    let mut first_name = path.to_owned();
    if let Ok(metadata) = fs::symlink_metadata(path) {
        if !metadata.file_type().is_socket() {
            return Err(io::Error::other("a file that is no socket is in the way"));
        }
        let is_refusal = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        if takes_over {
            first_name.set_file_name(format!(".kemtls-{}", std::process::id()));
            let _ = fs::remove_file(&first_name);
        } else if UnixStream::connect(path).await.is_err_and(is_refusal) {
            // Nobody answers on a socket that a killed process left.
            fs::remove_file(path)?;
        }
    }
    let socket = UnixSocket::new_stream()?;
    socket.bind(&first_name)?;
    let mut file = SocketFile {
        inode: fs::symlink_metadata(&first_name)?.ino(),
        path: first_name,
    };
    // Nobody can connect before `listen`, so the umask's permissions never apply.
    fs::set_permissions(&file.path, Permissions::from_mode(mode))?;
    let listener = socket.listen(listen::BACKLOG)?;
    if file.path != path {
        fs::rename(&file.path, path)?;
        file.path = path.to_owned();
    }
    Ok(Listener::Unix {
        listener,
        _file: Some(file),
    })
}

pub(super) enum Listener {
    Tcp(listen::Listener),
    Unix {
        /// systemd removes its own.
        _file: Option<SocketFile>,
        listener: UnixListener,
    },
}

/// Removes the socket's file, unless another process has replaced it.
pub(super) struct SocketFile {
    path: PathBuf,
    inode: u64,
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Listener {
    /// Leaves new connections to the other processes on this address, as far as the system can.
    pub(super) fn ignore_newcomers(&self) {
        #[cfg(target_os = "linux")]
        if let Self::Tcp(listener) = self
            && let Err(error) = listener.ignore_newcomers()
        {
            let address = listener.address;
            tracing::warn!(
                "{address}: a connection may be reset as it closes, for want of a socket filter: {error}"
            );
        }
    }

    pub(super) async fn accept(&self) -> (Socket, Option<SocketAddr>) {
        match self {
            Self::Tcp(listener) => {
                let (socket, peer) = listener.accept().await;
                (Socket::tcp(socket), Some(peer))
            }
            Self::Unix { listener, .. } => {
                let (socket, _) = net::keep_accepting(|| listener.accept()).await;
                (Socket::unix(socket), None)
            }
        }
    }
}

/// Where a connection came from. A client of a Unix socket has no address.
#[derive(Clone, Copy)]
pub(super) struct Peer(pub(super) Option<SocketAddr>);

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(address) => address.fmt(f),
            None => f.write_str("unix"),
        }
    }
}

/// A TCP socket resets its connection when it is closed, unless it was shut down first. So no
/// failure, not even the death of this process, looks like the clean end of a stream.
pub(super) struct Socket {
    transport: Transport,
    bytes_read: u64,
    /// The kernel reports a cut once. After a write has met it, reads would see a clean end.
    cut: Option<io::ErrorKind>,
}

enum Transport {
    Tcp(TcpStream),
    Unix(UnixStream),
}

// Setting an option fails only on a socket that is already dead, which the next read shows.
impl Socket {
    fn tcp(socket: TcpStream) -> Self {
        let _ = sockopt::set_socket_linger(&socket, Some(Duration::ZERO));
        Self::new(Transport::Tcp(socket))
    }

    fn unix(socket: UnixStream) -> Self {
        Self::new(Transport::Unix(socket))
    }

    fn new(transport: Transport) -> Self {
        Self {
            transport,
            bytes_read: 0,
            cut: None,
        }
    }

    pub(super) fn close_without_reset(&self) {
        if let Transport::Tcp(socket) = &self.transport {
            let _ = sockopt::set_socket_linger(socket, None);
        }
    }

    /// Has the kernel find out when the peer is gone.
    pub(super) fn keep_alive(&self) {
        if let Transport::Tcp(socket) = &self.transport {
            let _ = sockopt::set_socket_keepalive(socket, true);
            #[cfg(target_os = "linux")]
            let _ = sockopt::set_tcp_keepidle(socket, KEEPALIVE_AFTER);
        }
    }

    pub(super) fn local_address(&self) -> Option<SocketAddr> {
        match &self.transport {
            Transport::Tcp(socket) => socket.local_addr().ok().map(net::unmapped),
            Transport::Unix(_) => None,
        }
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// Whether reading will end in an error, however much data comes before that.
    pub(super) fn is_cut(&self) -> bool {
        let socket = match &self.transport {
            Transport::Tcp(socket) => socket.as_fd(),
            Transport::Unix(socket) => socket.as_fd(),
        };
        let mut watched = [PollFd::new(&socket, PollFlags::empty())];
        let _ = poll(&mut watched, Some(&Timespec::default()));
        self.cut.is_some() || watched[0].revents().contains(PollFlags::ERR)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(match &mut self.transport {
            Transport::Tcp(socket) => Pin::new(socket).poll_read(cx, buffer),
            Transport::Unix(socket) => Pin::new(socket).poll_read(cx, buffer),
        })?;
        let len = room - buffer.remaining();
        self.bytes_read += len as u64;
        Poll::Ready(match self.cut {
            Some(cut) if len == 0 => Err(cut.into()),
            _ => Ok(()),
        })
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(match &mut self.transport {
            Transport::Tcp(socket) => Pin::new(socket).poll_write(cx, data),
            Transport::Unix(socket) => Pin::new(socket).poll_write(cx, data),
        });
        // A broken pipe is what a side gives that had closed cleanly before.
        if let Err(error) = &written
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            self.cut = Some(error.kind());
        }
        Poll::Ready(written)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &mut self.transport {
            Transport::Tcp(socket) => {
                let _ = sockopt::set_socket_linger(&*socket, None);
                Pin::new(socket).poll_shutdown(cx)
            }
            Transport::Unix(socket) => Pin::new(socket).poll_shutdown(cx),
        }
    }
}
