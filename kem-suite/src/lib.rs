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

#![forbid(unsafe_code)]

mod auth;
mod backend;
mod entropy;
mod error;
mod group;
mod hpke;
mod kems;
mod key_algorithm;
mod lookup;
mod names;
mod pool;
mod private_key;
pub mod register;
mod registry;
#[cfg(feature = "rustls-0_23")]
pub mod rustls;
mod secret;
mod signatures;
mod signing;
mod table;

pub use auth::{AuthKem, KemPrivateKey, KemPublicKey};
pub use backend::mlkem_backend;
pub use entropy::{Entropy, SystemEntropy};
pub use error::Error;
pub use group::{Group, KeyShare};
pub use kems::Security;
pub use key_algorithm::{KeyAlgorithm, KeyUsage};
pub use private_key::{PrivateKeyFormat, PrivateKeyParts};
pub use secret::SharedSecret;
pub use signing::{SignatureAlgorithm, SigningKey, VerifyingKey};
