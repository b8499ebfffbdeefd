//! A connector for hyper-util's client. It needs the feature `hyper`.
//!
//! ```no_run
//! use hyper_util::client::legacy::Client;
//! use hyper_util::rt::TokioExecutor;
//! use kemtls_core::ClientConfig;
//! use kemtls_tokio::hyper::HttpsConnector;
//!
//! # async fn fetch(roots: kem_certs::Verifier) -> Result<(), Box<dyn std::error::Error>> {
//! let config = ClientConfig::builder().verifier(roots).alpn(["h2", "http/1.1"]).build()?;
//! let client: Client<_, String> =
//!     Client::builder(TokioExecutor::new()).build(HttpsConnector::new(config));
//! let response = client.get("https://localhost:4433/".parse()?).await?;
//! # Ok(())
//! # }
//! ```

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use ::hyper::Uri;
use ::hyper::rt::{Read, Write};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use kem_certs::pki_types::ServerName;
use tower_service::Service;

use crate::{Connector, Stream};

type BoxError = Box<dyn Error + Send + Sync>;

/// Connects to `https` URLs over the transport `T`, and refuses all others.
///
/// HTTP/2 is used when ALPN settles on `h2`. Each response's extensions hold the handshake's
/// [`Summary`](kemtls_core::Summary). They hold the server's
/// [`PeerIdentity`](kemtls_core::PeerIdentity) too if it was confirmed before the first request,
/// which [`Connector::wait_for_confirmation`] ensures.
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpsConnector<T = HttpConnector> {
    transport: T,
    connector: Connector,
    server_name: Option<ServerName<'static>>,
}

impl HttpsConnector {
    /// A connector over TCP, with `TCP_NODELAY`. It takes a [`Connector`] or a `ClientConfig`.
    pub fn new(connector: impl Into<Connector>) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        Self::over(tcp, connector)
    }
}

impl<T> HttpsConnector<T> {
    /// A connector over another transport, which is given the `https` URL as it is.
    pub fn over(transport: T, connector: impl Into<Connector>) -> Self {
        Self {
            transport,
            connector: connector.into(),
            server_name: None,
        }
    }

    /// Verifies every server against this name instead of its URL's host.
    pub fn server_name(mut self, name: ServerName<'static>) -> Self {
        self.server_name = Some(name);
        self
    }

    fn name_for(&self, uri: &Uri) -> io::Result<ServerName<'static>> {
        let refuse = |cause| io::Error::new(io::ErrorKind::InvalidInput, cause);
        if uri.scheme_str() != Some("https") {
            return Err(refuse("the URL must begin with https://"));
        }
        if let Some(name) = &self.server_name {
            return Ok(name.clone());
        }
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        ServerName::try_from(host.to_owned())
            .map_err(|_| refuse("the URL's host is neither a DNS name nor an IP address"))
    }
}

impl<T> Service<Uri> for HttpsConnector<T>
where
    T: Service<Uri, Error: Into<BoxError>, Future: Send + 'static>,
    T::Response: Read + Write + Connection + Send + Unpin + 'static,
{
    type Response = TokioIo<Stream<TokioIo<T::Response>>>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.transport.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let started = self
            .name_for(&uri)
            .map(|name| (name, self.transport.call(uri)));
        let connector = self.connector.clone();
        Box::pin(async move {
            let (name, transport) = started?;
            let transport = TokioIo::new(transport.await.map_err(Into::into)?);
            Ok(TokioIo::new(connector.connect(name, transport).await?))
        })
    }
}

impl<IO: Connection> Connection for Stream<IO> {
    fn connected(&self) -> Connected {
        let summary = self.connection().summary();
        let mut connected = self.get_ref().connected().extra(summary.clone());
        if let Some(server) = self.connection().peer() {
            connected = connected.extra(server.clone());
        }
        match summary.alpn() {
            Some(b"h2") => connected.negotiated_h2(),
            _ => connected,
        }
    }
}
