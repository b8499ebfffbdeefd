//! Where pre-distributed keys come from.
//!
//! A client that already has the server's KEM key gets the shortest KEMTLS handshake: no
//! certificate crosses, client authentication costs no extra round trip, and 0-RTT data is possible.
//!
//! | Side | Type | Job |
//! |---|---|---|
//! | client | [`KnownKeys`] | pins and hints that were handed out beforehand |
//! | client | [`KeyCache`] | learns keys from full handshakes |
//! | server | [`Keyring`] | retired keys, and keys with no certificate |
//! | server | [`ReplayCache`] | accepts each flight of 0-RTT data at most once |
//!
//! ```
//! use std::sync::Arc;
//! use std::time::SystemTime;
//!
//! use kem_certs::PrivateKey;
//! use kemtls_core::{ClientConfig, ServerConfig, Standing, StoredKey};
//! use kemtls_pdk::{Keyring, KnownKeys, ReplayCache};
//!
//! // A link that needs no CA at all.
//! let key = PrivateKey::generate("ML-KEM-768".parse()?)?;
//! let pin = StoredKey::from_key(Standing::Pin, key.public_key().clone());
//! let client = ClientConfig::builder()
//!     .key_store(Arc::new(KnownKeys::new().for_every_name(pin)))
//!     .build()?;
//! let server = ServerConfig::builder()
//!     .pdk_keys(Arc::new(Keyring::new().with_key(key)))
//!     .early_data(Arc::new(ReplayCache::new(SystemTime::now())))
//!     .build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod background;
mod cache;
mod directory;
mod entry;
mod keyring;
mod known;
mod replay;

pub use background::CacheWriter;
pub use cache::KeyCache;
pub use keyring::Keyring;
pub use known::{KnownKeys, read_key, read_key_preferring};
pub use replay::ReplayCache;

use kem_certs::pki_types::ServerName;

/// One spelling for all that name the same server.
fn canonical(name: &ServerName<'_>) -> String {
    name.to_str().trim_end_matches('.').to_ascii_lowercase()
}

fn sha256(bytes: &[u8]) -> [u8; 32] {
    let mut hash = [0; 32];
    hash.copy_from_slice(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes).as_ref());
    hash
}
