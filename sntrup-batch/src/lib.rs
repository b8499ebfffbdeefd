#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod api;
mod backend;
mod encoding;
mod error;
mod hash;
mod kem;
mod keygen;
mod params;
mod ring;
mod sample;
mod secret;
mod simd;
mod sort;
#[cfg(test)]
mod tests;

pub use api::{PrivateKey, PublicKey, SharedSecret, Sntrup};
pub use backend::Backend;
pub use error::Error;
pub use params::ParameterSet;

/// Bytes of randomness behind one key pair.
pub const SEED_LEN: usize = 32;
/// Bytes of randomness behind one encapsulation.
pub const COINS_LEN: usize = 32;
/// Bytes in a shared secret.
pub const SHARED_SECRET_LEN: usize = 32;
