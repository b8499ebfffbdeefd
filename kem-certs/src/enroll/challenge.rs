//! The direct method of RFC 9810: the CA encapsulates to the key, and the holder returns the secret.

use std::fmt;
use std::time::Duration;

use der::Sequence;
use der::asn1::OctetString;
use kem_suite::SystemEntropy;
use rustls_pki_types::UnixTime;
use subtle::ConstantTimeEq;

use super::Request;
use crate::error::DerContext;
use crate::key::{random, sha256};
use crate::x509::time_at;
use crate::{Document, DocumentKind, Error, PrivateKey, format_time};

/// HPKE's `info`. No other use of a key has it, so a response is of no use for any other.
const INFO: &[u8] = b"kem-certs challenge v1";

/// The random number that a challenge, its response and the CA's record share. As text it is hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChallengeId([u8; 16]);

impl ChallengeId {
    fn decode(bytes: &OctetString) -> Result<Self, Error> {
        let id = bytes.as_bytes().try_into();
        id.map(Self)
            .map_err(|_| Error::malformed("a challenge's identifier has 16 bytes"))
    }
}

impl fmt::Display for ChallengeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

/// What the CA sends to the requester.
#[derive(Clone, Debug)]
pub struct Challenge {
    document: Document,
    id: ChallengeId,
    expires: u64,
    encapsulation: OctetString,
}

#[derive(Sequence)]
struct ChallengeBody {
    id: OctetString,
    expires: u64,
    encapsulation: OctetString,
}

impl Challenge {
    /// Makes a challenge for the KEM key of `request`, and the record that the CA keeps of it.
    pub fn new(
        request: &Request,
        now: UnixTime,
        lifetime: Duration,
    ) -> Result<(Self, PendingChallenge), Error> {
        let key = request.public_key().require_kem()?;
        let id = ChallengeId(random()?);
        let expires = now.as_secs().saturating_add(lifetime.as_secs());
        let (encapsulation, secret) =
            key.encapsulate(INFO, &binding(request, id, expires), &mut SystemEntropy)?;
        let challenge = ChallengeBody {
            id: octets(&id.0)?,
            expires,
            encapsulation: octets(&encapsulation)?,
        };
        let pending = PendingBody {
            id: octets(&id.0)?,
            expires,
            request_hash: octets(&request.fingerprint())?,
            secret_hash: octets(&sha256(secret.as_bytes()))?,
        };
        Ok((
            Self::from_document(super::wrap(DocumentKind::Challenge, &challenge)?)?,
            PendingChallenge::from_document(super::wrap(
                DocumentKind::PendingChallenge,
                &pending,
            )?)?,
        ))
    }

    /// Answers for `request`, which must be the responder's own copy.
    ///
    /// The challenge does not say which request it is for. If it is for another, even one with the
    /// same key, the response is worthless.
    pub fn respond(&self, request: &Request, key: &PrivateKey) -> Result<Response, Error> {
        if key.public_key() != request.public_key() {
            return Err(Error::key_mismatch());
        }
        let secret = key
            .require_kem()?
            .decapsulate(
                self.encapsulation.as_bytes(),
                INFO,
                &binding(request, self.id, self.expires),
            )
            .map_err(|_| {
                Error::refused(format!(
                    "the challenge is not for this {} key",
                    key.algorithm()
                ))
            })?;
        let body = ResponseBody {
            id: octets(&self.id.0)?,
            secret: octets(secret.as_bytes())?,
        };
        Response::from_document(super::wrap(DocumentKind::Response, &body)?)
    }

    /// Reads a challenge, in PEM or DER.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        Self::from_document(Document::select_one(file, &[DocumentKind::Challenge])?)
    }

    fn from_document(document: Document) -> Result<Self, Error> {
        let ChallengeBody {
            id,
            expires,
            encapsulation,
        } = super::unwrap(&document)?;
        Ok(Self {
            document,
            id: ChallengeId::decode(&id)?,
            expires,
            encapsulation,
        })
    }

    /// The challenge as a file.
    pub fn to_pem(&self) -> String {
        self.document.to_pem()
    }

    /// Its identifier.
    pub fn id(&self) -> ChallengeId {
        self.id
    }

    /// The last second in which the CA takes a response.
    pub fn expires(&self) -> UnixTime {
        time_at(self.expires)
    }
}

/// What the requester sends back.
#[derive(Clone, Debug)]
pub struct Response {
    document: Document,
    id: ChallengeId,
    secret_hash: [u8; 32],
}

#[derive(Sequence)]
struct ResponseBody {
    id: OctetString,
    secret: OctetString,
}

impl Response {
    /// Reads a response, in PEM or DER.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        Self::from_document(Document::select_one(file, &[DocumentKind::Response])?)
    }

    fn from_document(document: Document) -> Result<Self, Error> {
        let ResponseBody { id, secret } = super::unwrap(&document)?;
        Ok(Self {
            document,
            id: ChallengeId::decode(&id)?,
            secret_hash: sha256(secret.as_bytes()),
        })
    }

    /// The response as a file.
    pub fn to_pem(&self) -> String {
        self.document.to_pem()
    }

    /// The challenge that it answers.
    pub fn id(&self) -> ChallengeId {
        self.id
    }
}

/// What the CA keeps until a challenge is answered. Reading it does not reveal the answer.
///
/// A challenge works once only if the CA discards this, and any stored copy, when it accepts a response.
#[derive(Debug)]
pub struct PendingChallenge {
    document: Document,
    id: ChallengeId,
    body: PendingBody,
}

#[derive(Debug, Sequence)]
struct PendingBody {
    id: OctetString,
    expires: u64,
    request_hash: OctetString,
    secret_hash: OctetString,
}

impl PendingChallenge {
    /// Checks that `response` comes from the holder of the key in `request`, and is in time.
    pub fn verify(
        self,
        request: &Request,
        response: &Response,
        now: UnixTime,
    ) -> Result<(), Error> {
        let problem = if response.id != self.id {
            "the response answers another challenge".to_owned()
        } else if now > self.expires() {
            format!(
                "the challenge expired at {}; make a new one",
                format_time(self.expires())
            )
        } else if self.body.request_hash.as_bytes() != request.fingerprint() {
            "the challenge was made for a different request".to_owned()
        } else if !bool::from(
            self.body
                .secret_hash
                .as_bytes()
                .ct_eq(&response.secret_hash),
        ) {
            "the response was made with another key, or for another request".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::not_proven(problem))
    }

    /// Reads a stored record, in PEM or DER.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        Self::from_document(Document::select_one(
            file,
            &[DocumentKind::PendingChallenge],
        )?)
    }

    fn from_document(document: Document) -> Result<Self, Error> {
        let body: PendingBody = super::unwrap(&document)?;
        Ok(Self {
            document,
            id: ChallengeId::decode(&body.id)?,
            body,
        })
    }

    /// The record as a file.
    pub fn to_pem(&self) -> String {
        self.document.to_pem()
    }

    /// The challenge's identifier.
    pub fn id(&self) -> ChallengeId {
        self.id
    }

    /// The last second in which a response is taken.
    pub fn expires(&self) -> UnixTime {
        time_at(self.body.expires)
    }
}

/// HPKE's exporter context.
fn binding(request: &Request, id: ChallengeId, expires: u64) -> Vec<u8> {
    [&request.fingerprint()[..], &id.0, &expires.to_be_bytes()].concat()
}

fn octets(bytes: &[u8]) -> Result<OctetString, Error> {
    OctetString::new(bytes).encoding()
}
