//! Tests of the public API, by topic.

extern crate alloc;

mod bare_metal;
mod bundles;
mod choice;
mod crl_scope;
mod editing;
#[cfg(feature = "encrypted-keys")]
mod encrypted_keys;
mod enroll;
mod files;
mod issue;
mod keys;
mod paths;
mod profile;
mod proof;
mod requests;
mod revocation;
mod service;
mod stateful;
mod text;
mod vectors;
mod verify;

use std::time::Duration;

use der::Decode;
use der::asn1::AnyRef;
use kem_certs::pki_types::{CertificateDer, ServerName, UnixTime};
use kem_certs::{
    Authority, CaParams, CertificateInfo, LeafParams, Name, PrivateKey, Purpose, Serial,
    VerifiedLeaf, Verifier, VerifierBuilder, VerifyError, VerifyErrorKind,
};
use kem_suite::{AuthKem, SignatureAlgorithm};

const ED25519: SignatureAlgorithm = SignatureAlgorithm::ED25519;
const HOST: &str = "db.example.org";
const DAY: i64 = 24 * 60 * 60;

type Cert = CertificateDer<'static>;

/// A root, an intermediate and an ML-KEM server leaf for [`HOST`].
struct Pki {
    root: Authority,
    ca: Authority,
    key: PrivateKey,
    leaf: Cert,
}

impl Pki {
    fn new() -> Self {
        Self::with(CaParams::new("Test Root"), CaParams::new("Test CA"))
    }

    fn with(root: CaParams, ca: CaParams) -> Self {
        let root = Authority::root(ED25519, &root).unwrap();
        let ca = root.intermediate(ED25519, &ca).unwrap();
        let key = kem_key();
        let leaf = ca.issue(key.public_key(), &server(&[HOST])).unwrap();
        Self {
            root,
            ca,
            key,
            leaf,
        }
    }

    fn chain(&self) -> Vec<Cert> {
        self.chain_of(self.leaf.clone())
    }

    fn chain_of(&self, leaf: Cert) -> Vec<Cert> {
        vec![leaf, self.ca.certificate().clone()]
    }

    fn builder(&self) -> VerifierBuilder {
        Verifier::builder().roots([self.root.certificate().clone()])
    }

    fn verify(&self, chain: &[Cert]) -> Result<VerifiedLeaf, VerifyError> {
        self.builder()
            .build()
            .unwrap()
            .verify_server(chain, &host(HOST), UnixTime::now())
    }
}

fn root(name: &str) -> Authority {
    Authority::root(ED25519, &CaParams::new(name)).unwrap()
}

fn trusting(roots: &[&Cert]) -> VerifierBuilder {
    Verifier::builder().roots(roots.iter().copied().cloned())
}

fn kem_key() -> PrivateKey {
    PrivateKey::generate(AuthKem::ML_KEM_512.into()).unwrap()
}

fn signing_key() -> PrivateKey {
    PrivateKey::generate(ED25519.into()).unwrap()
}

fn names(names: &[&str]) -> Vec<Name> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

fn server(hosts: &[&str]) -> LeafParams {
    LeafParams::new(Purpose::Server, names(hosts))
}

fn host(name: &str) -> ServerName<'_> {
    name.try_into().unwrap()
}

fn in_days(days: i64) -> UnixTime {
    at(UnixTime::now().as_secs().strict_add_signed(days * DAY))
}

fn at(seconds: u64) -> UnixTime {
    UnixTime::since_unix_epoch(Duration::from_secs(seconds))
}

fn serial(certificate: &Cert) -> Serial {
    CertificateInfo::of(certificate).unwrap().serial
}

fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let start = bytes
        .windows(old.len())
        .position(|window| window == old)
        .expect("the bytes to replace");
    [&bytes[..start], new, &bytes[start + old.len()..]].concat()
}

/// Makes what our CA refuses to: edits a certificate in place, and signs it again with an Ed25519 key.
fn forge(certificate: &[u8], old: &[u8], new: &[u8], signer: &PrivateKey) -> Cert {
    let mut der = replace(certificate, old, new);
    let contents = AnyRef::from_der(&der).unwrap().value();
    let after_body = AnyRef::from_der_partial(contents).unwrap().1;
    let body = &contents[..contents.len() - after_body.len()];
    let signature = signer.as_signing().unwrap().sign_certificate(body).unwrap();
    let start = der.len() - signature.len();
    der[start..].copy_from_slice(&signature);
    der.into()
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T, impl ToString>, words: &[&str]) {
    let message = result.map_err(|error| error.to_string()).unwrap_err();
    for word in words {
        assert!(message.contains(word), "{word:?} is not in {message:?}");
    }
}

#[track_caller]
fn assert_fails(result: Result<VerifiedLeaf, VerifyError>, kind: VerifyErrorKind, words: &[&str]) {
    assert_eq!(
        result.as_ref().err().map(VerifyError::kind),
        Some(kind),
        "{result:?}"
    );
    assert_says(result, words);
}
