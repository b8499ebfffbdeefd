//! KEMTLS and TLS 1.3 as a state machine: bytes in, bytes out.
//!
//! In KEMTLS a peer proves who it is by decapsulating to the KEM key in its certificate, where
//! TLS 1.3 would sign. One [`Connection`] speaks every [`Mode`]. It opens no socket or file and reads
//! no clock; the `kemtls-tokio` crate makes streams of it.
//!
//! Without an operating system the crate is `no_std` with `alloc`, and has the client's full and PDK
//! handshakes under `TLS_AES_128_GCM_SHA256`. `docs/firmware.md` walks through such a client.
//!
//! The protocol is a draft, and this code is unaudited.
//!
//! ```
//! use std::time::SystemTime;
//!
//! use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};
//! use kemtls_core::{ClientConfig, Connection, ConnectionOptions, ServerConfig};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let ca = Authority::root("ML-DSA-65".parse()?, &CaParams::new("Example CA"))?;
//! let key = PrivateKey::generate("ML-KEM-768".parse()?)?;
//! let names = ["localhost".parse()?];
//! let leaf = ca.issue(key.public_key(), &LeafParams::new(Purpose::Server, names))?;
//! let roots = Verifier::builder().roots([ca.certificate().clone()]).build()?;
//!
//! let config = ServerConfig::builder().credential(Credential::new(vec![leaf], key)?).build()?;
//! let mut server = Connection::server(&config, ConnectionOptions::new());
//! let config = ClientConfig::builder().verifier(roots).build()?;
//! let now = SystemTime::now();
//! let mut client = Connection::client(&config, "localhost".try_into()?, ConnectionOptions::new(), now)?;
//!
//! let deliver = |from: &mut Connection, to: &mut Connection| {
//!     let result = to.receive(from.output(), now);
//!     from.consume_output(from.output().len());
//!     result
//! };
//! deliver(&mut client, &mut server)?;
//! deliver(&mut server, &mut client)?;
//! // After one round trip, only the holder of the server's key can read what the client writes.
//! assert!(client.can_write() && !client.is_confirmed());
//! client.write(b"hello")?;
//! deliver(&mut client, &mut server)?;
//! assert_eq!(server.data(), b"hello");
//! deliver(&mut server, &mut client)?;
//! assert!(client.is_confirmed());
//! # Ok(())
//! # }
//! ```

#![cfg_attr(not(any(test, fuzzing)), no_std)]
#![forbid(unsafe_code)]
// A device has only the client's KEM handshakes. What else they share is left to the linker.
#![cfg_attr(target_os = "none", allow(dead_code, unreachable_pub, unused_imports))]

extern crate alloc;
#[cfg(not(target_os = "none"))]
extern crate std;

mod alert;
mod auth;
#[cfg(not(target_os = "none"))]
mod budget;
mod cipher_suite;
mod client;
mod config;
mod connection;
mod context;
mod error;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod identity;
#[cfg(not(target_os = "none"))]
mod intermediates;
mod machine;
mod msgs;
mod observer;
mod platform;
#[cfg(not(target_os = "none"))]
#[doc(hidden)]
pub mod quic;
mod random;
mod reassembly;
mod record;
mod report;
mod schedule;
mod seams;
#[cfg(not(target_os = "none"))]
mod server;
mod state;
mod summary;
mod transport;
mod waiting;

#[cfg(test)]
mod tests;

pub use alert::Alert;
pub use cipher_suite::CipherSuite;
pub use client::{ClientConfig, ClientConfigBuilder, KeyStore, KeyStoreError, Standing, StoredKey};
pub use config::{ConfigError, Dialect, Limits};
pub use connection::{Connection, ConnectionOptions};
pub use error::{Error, Fault, Incompatibility, Misuse, Violation};
pub use identity::{Identity, PeerIdentity};
pub use msgs::MessageKind;
pub use observer::{Event, Field, FieldKind, KeyLog, KeyStage, Observer, Operation, Side};
pub use seams::{ChainVerifier, ExternalKey, Refusal};
pub use summary::{Mode, OfferStatus, Summary};
pub use waiting::Goal;
#[cfg(not(target_os = "none"))]
pub use {
    budget::HandshakeBudget,
    client::{Authentication, Session, SessionCache, SessionError, SessionStore},
    seams::{CredentialChooser, HelloInfo},
    server::{PdkKeys, ReplayGuard, ServerConfig, ServerConfigBuilder, TicketKeys},
};
