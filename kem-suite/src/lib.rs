#![doc = include_str!("../README.md")]
//!
//! ## Handles
//!
//! | Handle | Its job | Keys |
//! |---|---|---|
//! | [`Group`] | ephemeral key exchange | [`KeyShare`] |
//! | [`AuthKem`] | authentication by decapsulation, through HPKE | [`KemPublicKey`], [`KemPrivateKey`] |
//! | [`SignatureAlgorithm`] | certificates and signed handshakes | [`VerifyingKey`], [`SigningKey`] |
//!
//! A handle names one row of the algorithm table. Get one from a constant, from its name, or by
//! listing them all. [`register`] adds rows from another crate.
//!
//! ## Without an operating system
//!
//! On a target such as `thumbv7em-none-eabihf` the crate is `no_std` with `alloc`. It has ML-KEM,
//! X25519 and their hybrids, and verifies ML-DSA. There is no table: the program lists what it
//! uses in an `Algorithms` and installs that, so that nothing else is linked.

#![forbid(unsafe_code)]
#![cfg_attr(target_os = "none", no_std)]
// What only the hosted rows use is left to the linker.
#![cfg_attr(
    any(target_os = "none", kemtls_bare_metal),
    allow(dead_code, unused_imports)
)]

extern crate alloc;

mod auth;
#[cfg(not(target_os = "none"))]
mod backend;
#[cfg(any(target_os = "none", kemtls_bare_metal, test))]
#[cfg_attr(test, allow(dead_code, unused_imports))]
mod bare_metal;
mod entropy;
mod error;
mod group;
mod hmac;
mod hpke;
#[cfg(target_os = "none")]
mod installed;
mod kems;
mod key_algorithm;
mod lookup;
mod names;
#[cfg(not(target_os = "none"))]
mod pool;
#[cfg(not(target_os = "none"))]
#[doc(hidden)]
pub mod possession;
mod private_key;
#[cfg(not(target_os = "none"))]
pub mod register;
#[cfg(not(target_os = "none"))]
mod registry;
#[cfg(feature = "rustls-0_23")]
pub mod rustls;
mod secret;
mod signatures;
mod signing;
#[cfg(not(target_os = "none"))]
mod signing_key;
mod table;
#[cfg(not(target_os = "none"))]
pub mod xmss;

pub use auth::{AuthKem, KemPrivateKey, KemPublicKey};
#[cfg(not(target_os = "none"))]
pub use backend::mlkem_backend;
pub use entropy::Entropy;
#[cfg(not(target_os = "none"))]
pub use entropy::SystemEntropy;
pub use error::Error;
#[cfg(not(target_os = "none"))]
#[doc(hidden)]
pub use group::unstable;
pub use group::{Group, KeyShare};
#[cfg(not(target_os = "none"))]
#[doc(hidden)]
pub use hmac::has_sha_extensions;
#[cfg(target_os = "none")]
pub use installed::Algorithms;
pub use kems::Security;
pub use key_algorithm::{KeyAlgorithm, KeyUsage};
pub use private_key::{PrivateKeyFormat, PrivateKeyParts};
pub use secret::SharedSecret;
pub use signing::{SignatureAlgorithm, VerifyingKey};
#[cfg(not(target_os = "none"))]
pub use signing_key::SigningKey;
