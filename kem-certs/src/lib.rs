#![doc = include_str!("../README.md")]
//!
//! ## Where to start
//!
//! | To | Use |
//! |---|---|
//! | load keys, chains and CRLs | [`files`]; for bytes, [`PrivateKey::parse`] and [`files::parse_chain`] |
//! | validate a chain | [`Verifier`] |
//! | check files before they go into service | [`Credential::check`], [`Verifier::check`], [`Verifier::check_replaces`] |
//! | issue certificates and CRLs | [`Authority`] |
//! | have a requester prove that it holds a KEM key | [`enroll`] |
//! | show what a file holds | [`Document`], [`CertificateInfo`], [`CrlInfo`] |
//!
//! Without an operating system, the crate is `no_std` with `alloc`, and has only what a client
//! needs: KEM keys and credentials from DER, and a verifier of servers' chains.
#![forbid(unsafe_code)]
#![cfg_attr(target_os = "none", no_std)]

mod refusal;

pub use refusal::VerifyErrorKind;
pub use rustls_pki_types as pki_types;

cfg_if::cfg_if! {
    if #[cfg(target_os = "none")] {
        extern crate alloc;

        mod bare_metal;

        pub use bare_metal::*;
    } else {
        #[doc(hidden)]
        pub mod atomic;
        mod certified;
        mod chain;
        mod credential;
        mod crl;
        mod document;
        pub mod enroll;
        mod error;
        pub mod files;
        mod fit;
        mod info;
        mod intermediate;
        mod issue;
        mod key;
        mod name;
        mod serial;
        mod text;
        mod verify;
        mod x509;

        pub use certified::Certified;
        pub use credential::Credential;
        pub use crl::{CrlInfo, Revocation, RevocationReason};
        pub use document::{Document, DocumentKind};
        pub use error::{Error, ErrorKind};
        #[doc(hidden)]
        pub use fit::Fit;
        pub use info::{CertificateInfo, CertificateSizes, names};
        #[doc(hidden)]
        pub use intermediate::Intermediate;
        pub use issue::{Authority, CaParams, CrlParams, IndexFloor, LeafParams};
        pub use key::{PrivateKey, PublicKey};
        pub use name::{Name, Subtree};
        pub use serial::Serial;
        #[doc(hidden)]
        pub use text::Escaped;
        pub use text::format_time;
        pub use verify::{Purpose, VerifiedLeaf, Verifier, VerifierBuilder, VerifyError};
    }
}
