//! KEMTLS and TLS 1.3 over any tokio stream.
//!
//! A [`Connector`] or an [`Acceptor`] turns a transport into a [`Stream`]. On TCP, set
//! `TCP_NODELAY` first, or Nagle's algorithm can hold a flight back. The protocol is a draft, and
//! this code is unaudited.
//!
//! ```
//! use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};
//! use kemtls_core::{ClientConfig, ServerConfig};
//! use kemtls_tokio::{Acceptor, Connector};
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let ca = Authority::root("ML-DSA-65".parse()?, &CaParams::new("Example CA"))?;
//! # let key = PrivateKey::generate("ML-KEM-768".parse()?)?;
//! # let names = ["localhost".parse()?];
//! # let leaf = ca.issue(key.public_key(), &LeafParams::new(Purpose::Server, names))?;
//! # let roots = Verifier::builder().roots([ca.certificate().clone()]).build()?;
//! # let credential = Credential::new(vec![leaf], key)?;
//! let (client_end, server_end) = tokio::io::duplex(4096);
//!
//! let acceptor = Acceptor::new(ServerConfig::builder().credential(credential).build()?);
//! let server = tokio::spawn(async move {
//!     let mut stream = acceptor.accept(server_end).await?;
//!     stream.write_all(b"hello").await?;
//!     stream.shutdown().await
//! });
//!
//! let connector = Connector::new(ClientConfig::builder().verifier(roots).build()?);
//! let mut stream = connector.connect("localhost".try_into()?, client_end).await?;
//! let mut greeting = String::new();
//! stream.read_to_string(&mut greeting).await?;
//! assert_eq!(greeting, "hello");
//! # Ok(server.await??)
//! # }
//! ```
//!
//! # Features
//!
//! - `hyper`: the module `hyper`, with a connector for the client of hyper 1 and hyper-util 0.1.
//! - `axum`: the module `axum`, with a listener for axum 0.8 that tells handlers who the client is.
//! - `tonic`: both of those, and the module `tonic`, for gRPC with tonic 0.14.
//!
//! These features stay with those versions. An incompatible one gets a feature of its own.

#![forbid(unsafe_code)]

#[cfg(feature = "axum")]
pub mod axum;
mod endpoint;
#[cfg(feature = "hyper")]
pub mod hyper;
mod stream;
#[cfg(feature = "tonic")]
pub mod tonic;
mod wakers;

pub use endpoint::{Acceptor, Connector};
pub use kemtls_core;
pub use stream::Stream;
