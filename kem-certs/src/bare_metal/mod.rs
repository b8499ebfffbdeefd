//! The part of the crate that a client needs, for targets without an operating system.
//!
//! It reads DER only, and its errors are fixed texts. The hosted types name the certificate and the
//! file at fault, which takes more code than a device has room for. `tests/api/bare_metal.rs`
//! compares the two.

mod credential;
mod fields;
mod key;
mod verifier;

pub use self::credential::{Certified, Credential};
pub use self::key::{PrivateKey, PublicKey};
pub use self::verifier::{VerifiedLeaf, Verifier, VerifierBuilder, VerifyError};

/// Why a key or a certificate cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(&'static str);

const MALFORMED: Error = Error("a key or a certificate is malformed, or not in DER");
const UNSUPPORTED_KEY: Error = Error("a key is of a KEM that is not installed");
const INVALID_KEY: Error = Error("a key fails its input check");
