//! Certificate requests, and ways to show possession of a key that cannot sign.
//!
//! | Method | The requester | The CA |
//! |---|---|---|
//! | signature, for signing keys | [`Request::new`] | [`Request::verify_signature`] |
//! | challenge and response | [`Request::new`], [`Challenge::respond`] | [`Challenge::new`], [`PendingChallenge::verify`] |
//! | sealed certificate | [`Request::new`], [`SealedCertificate::open`] | [`SealedCertificate::seal`] |
//! | proof from key generation (experimental) | [`Request::with_proof`] | [`Request::verify_proof`] |
//! | statement (RFC 9883) | [`Request::with_statement`] | [`Request::verify_statement`] |
//!
//! ```
//! use std::time::Duration;
//!
//! use kem_certs::PrivateKey;
//! use kem_certs::enroll::{Challenge, Request};
//! use kem_certs::pki_types::UnixTime;
//! use kem_suite::{AuthKem, KeyAlgorithm};
//!
//! let key = PrivateKey::generate(KeyAlgorithm::Kem(AuthKem::ML_KEM_768))?;
//! let request = Request::new(&key, &["db.example".parse()?])?;
//!
//! let (challenge, pending) = Challenge::new(&request, UnixTime::now(), Duration::from_secs(600))?;
//! let response = challenge.respond(&request, &key)?;
//! pending.verify(&request, &response, UnixTime::now())?;
//! # Ok::<(), kem_certs::Error>(())
//! ```

mod challenge;
mod proof;
mod request;
mod sealed;

use der::{Decode, Encode, Sequence};

pub use self::challenge::{Challenge, ChallengeId, PendingChallenge, Response};
pub use self::request::{Request, Statement};
pub use self::sealed::SealedCertificate;
use crate::error::DerContext;
use crate::x509::Raw;
use crate::{Document, DocumentKind, Error};

const VERSION: u8 = 1;

/// What all our own formats start with.
#[derive(Sequence)]
struct Envelope<'a> {
    version: u8,
    format: u8,
    body: Raw<'a>,
}

fn wrap(kind: DocumentKind, body: &impl Encode) -> Result<Document, Error> {
    let format = kind
        .format_number()
        .expect("only our own formats are wrapped");
    let envelope = Envelope {
        version: VERSION,
        format,
        body: Raw(&body.to_der().encoding()?),
    }
    .to_der();
    Ok(Document::new(kind, envelope.encoding()?))
}

fn unwrap<'a, T: Decode<'a, Error = der::Error>>(document: &'a Document) -> Result<T, Error> {
    let kind = document.kind();
    let envelope = Envelope::from_der(document.der()).reading("file")?;
    if envelope.version != VERSION {
        return Err(Error::malformed(format!(
            "{kind} in format version {}, but only version {VERSION} is known here; use a newer release",
            envelope.version
        )));
    }
    if Some(envelope.format) != kind.format_number() {
        return Err(Error::malformed(format!(
            "labelled as {kind}, but it holds something else"
        )));
    }
    T::from_der(envelope.body.0).reading("file")
}
