//! Stateful keys without their store, and other implementations' XMSS certificates.

use kem_certs::enroll::Request;
use kem_certs::{CrlParams, ErrorKind, IndexFloor, PublicKey, files};

use super::editing::*;
use super::*;

const S1: SignatureAlgorithm = SignatureAlgorithm::XMSSMT_S1;
/// A root's key and certificate, and a CRL that it signed with index 2.
const ROOT: &[u8] = include_bytes!("../fixtures/v1-xmss.pem");

#[test]
fn a_stateful_key_signs_nothing_without_its_store() {
    let key = PrivateKey::parse(ROOT).unwrap();
    let copy = Authority::from_parts(files::parse_chain(ROOT).unwrap(), key.clone()).unwrap();
    let params = CaParams::new("CA");
    for result in [
        PrivateKey::generate(S1.into()).map(drop),
        Authority::root(S1, &params).map(drop),
        root("Root").intermediate(S1, &params).map(drop),
        copy.intermediate(ED25519, &params).map(drop),
        copy.issue(kem_key().public_key(), &server(&[HOST]))
            .map(drop),
        copy.crl(&CrlParams::new(1, Vec::new())).map(drop),
        Request::new(&key, &names(&[HOST])).map(drop),
    ] {
        assert_eq!(result.as_ref().unwrap_err().kind(), ErrorKind::Refused);
        assert_says(result, &["XMSSMT-S1", "stateful"]);
    }
}

#[test]
fn only_a_newer_genuine_signature_raises_the_floor() {
    let documents = kem_certs::Document::parse_all(ROOT).unwrap();
    let [_, certificate, crl] = [0, 1, 2].map(|at| documents[at].der());
    let mut floor = IndexFloor::new(PublicKey::parse(ROOT).unwrap()).unwrap();
    // The index follows the BIT STRING's header and its count of unused bits.
    let forged = edited(certificate, |signed| signed[2][5] = 1);
    let raised =
        [&forged, &b"junk"[..], certificate, crl, crl, certificate].map(|der| floor.raise(der));
    assert_eq!(
        (raised, floor.get()),
        ([false, false, true, true, false, false], 3)
    );
    assert!(IndexFloor::new(signing_key().public_key().clone()).is_none());
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn the_certificates_of_rfc_9802_verify() {
    for (name, algorithm) in [
        ("xmss", SignatureAlgorithm::XMSS),
        ("xmssmt", SignatureAlgorithm::XMSS_MT),
    ] {
        let path = format!(
            "{}/xmss/{name}_cert.pem",
            std::env::var("KEMTLS_VECTORS").unwrap()
        );
        let certificate = files::certificates(path).unwrap().remove(0);
        let verifier = trusting(&[&certificate]).build().unwrap();
        assert!(verifier.signature_algorithms().contains(&algorithm));
        let key = PublicKey::of_certificate(&certificate).unwrap();
        assert_eq!(key.algorithm(), algorithm.into());
        let [body, _, signature] = fields(&certificate).try_into().unwrap();
        let verify = |body: &[u8]| {
            algorithm.verification_algorithms()[0].verify_signature(
                key.as_bytes(),
                body,
                &signature[5..],
            )
        };
        assert!(verify(&body).is_ok() && verify(&body[1..]).is_err());
    }
}
