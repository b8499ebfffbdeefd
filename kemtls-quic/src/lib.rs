//! KEMTLS and TLS 1.3 as the handshake of [quinn], for QUIC version 1.
//!
//! A [`Connector`] or an [`Acceptor`] takes the same configuration as on TCP, with at least one ALPN
//! protocol. `connect` and `accept` give a [`quinn::Connection`] whose peer is authenticated. `start`
//! gives a [`Handshake`], on which a client can send its request a round trip earlier.
//!
//! The protocol is a draft, its mapping to QUIC is this project's own, and this code is unaudited.
//!
//! ```
//! use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};
//! use kemtls_core::{ClientConfig, ConnectionOptions, ServerConfig};
//! use kemtls_quic::{Acceptor, Connector, quinn::Endpoint};
//!
//! # type Failure = Box<dyn std::error::Error + Send + Sync>;
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Failure> {
//! # let ca = Authority::root("ML-DSA-65".parse()?, &CaParams::new("Example CA"))?;
//! # let key = PrivateKey::generate("ML-KEM-768".parse()?)?;
//! # let names = ["localhost".parse()?];
//! # let leaf = ca.issue(key.public_key(), &LeafParams::new(Purpose::Server, names))?;
//! # let roots = Verifier::builder().roots([ca.certificate().clone()]).build()?;
//! # let credential = Credential::new(vec![leaf], key)?;
//! let config = ServerConfig::builder().credential(credential).alpn(["echo"]).build()?;
//! let acceptor = Acceptor::new(config)?;
//! let server = Endpoint::server(acceptor.server_config(), "127.0.0.1:0".parse()?)?;
//! let address = server.local_addr()?;
//! tokio::spawn(async move {
//!     let incoming = server.accept().await.ok_or("the endpoint is closed")?;
//!     let connection = acceptor.accept(incoming).await?;
//!     let (mut response, mut request) = connection.accept_bi().await?;
//!     response.write_all(&request.read_to_end(1024).await?).await?;
//!     response.finish()?;
//!     Ok::<_, Failure>(connection.closed().await)
//! });
//!
//! let connector = Connector::new(ClientConfig::builder().verifier(roots).alpn(["echo"]).build()?)?;
//! let client = Endpoint::client("127.0.0.1:0".parse()?)?;
//! let handshake = connector.start(&client, address, "localhost".try_into()?, ConnectionOptions::new())?;
//! // After one round trip, only the holder of the server's key can read what the client writes.
//! let (mut request, reply) = handshake.open_bi().await?;
//! request.write_all(b"hello").await?;
//! request.finish()?;
//! // Nothing is read until the server has proved that it holds that key.
//! assert_eq!(reply.confirmed().await?.read_to_end(1024).await?, b"hello");
//! assert!(handshake.status().peer().is_some());
//! # Ok(())
//! # }
//! ```
//!
//! This crate stays with quinn 0.11, whose types are part of its API.

#![forbid(unsafe_code)]

mod acceptor;
mod connector;
mod error;
mod handshake;
mod packets;
mod session;
mod status;
mod transport;

pub use acceptor::Acceptor;
pub use connector::Connector;
pub use error::Error;
pub use handshake::{Handshake, Reply};
pub use status::Status;
pub use transport::{resending_first, transport_config};
pub use {kemtls_core, quinn};

const DEFAULT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);
const QUIC_VERSION: u32 = 1;
