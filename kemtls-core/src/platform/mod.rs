//! All that the crate takes from the system that it runs on. The rest needs only `core` and `alloc`.
//!
//! | Module | Gives |
//! |---|---|
//! | `clock` | the type in which callers tell the time |
//! | `crypto` | SHA-2 and the AEADs |
//! | `entropy` | random bytes, and ephemeral keys |
//! | `sync` | a lock |
//!
//! `--cfg kemtls_bare_metal` puts a device's `crypto` into a hosted build, where the tests reach it.

#[cfg(target_os = "none")]
mod bare_metal;
#[cfg(all(not(target_os = "none"), kemtls_bare_metal))]
#[path = "bare_metal/crypto.rs"]
pub(crate) mod crypto;
#[cfg(not(target_os = "none"))]
mod hosted;

#[cfg(target_os = "none")]
pub(crate) use bare_metal::{clock, crypto, entropy, sync};
#[cfg(not(any(target_os = "none", kemtls_bare_metal)))]
pub(crate) use hosted::crypto;
#[cfg(not(target_os = "none"))]
pub(crate) use hosted::{clock, entropy, sync};
