//! gRPC with tonic. It needs the feature `tonic`.
//!
//! A server takes its connections from [`incoming`]. A client gives an
//! [`HttpsConnector`](crate::hyper::HttpsConnector) and an `https` URL to `Channel::connect`, or to
//! `Channel::new`, which connects at the first call. Both configurations need `h2` for ALPN.
//!
//! Do not use `Endpoint::connect_with_connector`: once any crate in the build turns on one of tonic's
//! TLS features, that wants tonic's own TLS for every `https` URL.
//!
//! ```no_run
//! use kemtls_core::{ClientConfig, ServerConfig};
//! use kemtls_tokio::axum::Listener;
//! use kemtls_tokio::hyper::HttpsConnector;
//! use kemtls_tokio::tonic::incoming;
//! use tokio::net::TcpListener;
//! use tonic::transport::{Channel, Endpoint, Server};
//!
//! # async fn serve(config: ServerConfig) -> Result<(), Box<dyn std::error::Error>> {
//! # let (_, service) = tonic_health::server::health_reporter();
//! let listener = Listener::new(TcpListener::bind("127.0.0.1:4433").await?, config);
//! Server::builder().add_service(service).serve_with_incoming(incoming(listener)).await?;
//! # Ok(())
//! # }
//!
//! # async fn call(config: ClientConfig) -> Result<(), Box<dyn std::error::Error>> {
//! let endpoint = Endpoint::from_static("https://localhost:4433");
//! let channel = Channel::connect(HttpsConnector::new(config), endpoint).await?;
//! # Ok(())
//! # }
//! ```

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use ::axum::serve::Listener as _;
use ::tonic::transport::server::Connected;
use futures_util::stream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::Stream;
use crate::axum::{ClientInfo, Listener};

/// The confirmed connections of `listener`, for tonic's `serve_with_incoming`.
///
/// Each request's extensions hold a [`ClientInfo`], in place of tonic's `remote_addr` and
/// `peer_certs`. A failed handshake is not an item, so it never ends the server.
pub fn incoming(
    listener: Listener,
) -> impl stream::Stream<
    Item = io::Result<
        impl AsyncRead + AsyncWrite + Connected<ConnectInfo = ClientInfo> + Send + Unpin,
    >,
> + Send {
    stream::unfold(listener, |mut listener| async {
        let (stream, address) = listener.accept().await;
        let client = ClientInfo::new(&stream, address);
        Some((Ok(Accepted { stream, client }), listener))
    })
}

/// It keeps the address, which a socket forgets once it is reset.
struct Accepted {
    stream: Stream<TcpStream>,
    client: ClientInfo,
}

impl Connected for Accepted {
    type ConnectInfo = ClientInfo;

    fn connect_info(&self) -> ClientInfo {
        self.client.clone()
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, data)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
