//! X.509 for KEM keys: key files, issuing, validation, revocation and proof of possession.
//!
//! ML-KEM keys and certificates follow RFC 9935, and ML-DSA ones RFC 9881. Every algorithm comes
//! from the table in [`kem_suite`], so one that is added there can be used here.
//!
//! ```
//! use kem_certs::pki_types::UnixTime;
//! use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};
//! use kem_suite::{AuthKem, KeyAlgorithm, SignatureAlgorithm};
//!
//! let root = Authority::root(SignatureAlgorithm::ML_DSA_65, &CaParams::new("Example Root"))?;
//! let key = PrivateKey::generate(KeyAlgorithm::Kem(AuthKem::ML_KEM_768))?;
//! let params = LeafParams::new(Purpose::Server, ["db.example".parse()?]);
//! let credential = Credential::new(vec![root.issue(key.public_key(), &params)?], key)?;
//!
//! let verifier = Verifier::builder().roots([root.certificate().clone()]).build()?;
//! let leaf = verifier.verify_server(credential.chain(), &"db.example".try_into()?, UnixTime::now())?;
//! assert_eq!(leaf.public_key(), credential.key().public_key());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | load keys, chains and CRLs | [`files`], or [`PrivateKey::parse`] and [`files::parse_chain`] for bytes |
//! | validate a chain | [`Verifier`] |
//! | issue certificates and CRLs | [`Authority`] |
//! | have a requester prove that it holds a KEM key | [`enroll`] |
//! | show what a file holds | [`Document`], [`CertificateInfo`], [`CrlInfo`] |
//!
//! # Features
//!
//! - `encrypted-keys`: private keys under a passphrase.
//! - `idna`: [`Name`] converts international domain names to their `xn--` form.

#![forbid(unsafe_code)]

mod credential;
mod crl;
mod document;
pub mod enroll;
mod error;
pub mod files;
mod info;
mod issue;
mod key;
mod name;
mod serial;
mod text;
mod verify;
mod x509;

pub use credential::Credential;
pub use crl::{CrlInfo, Revocation, RevocationReason};
pub use document::{Document, DocumentKind};
pub use error::{Error, ErrorKind};
pub use info::{CertificateInfo, CertificateSizes, names};
pub use issue::{Authority, CaParams, CrlParams, LeafParams};
pub use key::{PrivateKey, PublicKey};
pub use name::{Name, Subtree};
pub use rustls_pki_types as pki_types;
pub use serial::Serial;
pub use text::format_time;
pub use verify::{Purpose, VerifiedLeaf, Verifier, VerifierBuilder, VerifyError, VerifyErrorKind};
