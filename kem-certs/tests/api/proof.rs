//! Requests that carry a proof from their key's generation.

use kem_certs::ErrorKind;
use kem_certs::enroll::Request;

use super::editing::*;
use super::enroll::der;
use super::*;

fn verify(request: &[u8]) -> Result<(), kem_certs::Error> {
    Request::parse(request).unwrap().verify_proof()
}

#[test]
fn a_proven_key_is_an_ordinary_key_and_its_proof_has_a_fixed_size() {
    for (kem, len) in [
        (AuthKem::ML_KEM_512, 36_787),
        (AuthKem::ML_KEM_768, 79_134),
        (AuthKem::ML_KEM_1024, 140_520),
    ] {
        let (key, request) = Request::with_proof(kem, &names(&[HOST])).unwrap();
        let request = der(&request.to_pem());
        verify(&request).unwrap();
        edited(&request, |signed| {
            assert_eq!(AnyRef::from_der(&signed[2]).unwrap().value().len(), 1 + len);
        });
        let read = PrivateKey::parse(key.to_pem().as_bytes()).unwrap();
        assert_eq!(
            read.public_key(),
            Request::parse(&request).unwrap().public_key()
        );
    }
    assert_says(
        Request::with_proof(AuthKem::X_WING, &names(&[HOST])),
        &["only ML-KEM", "X-Wing"],
    );
}

#[test]
fn a_proof_is_refused_for_another_name_key_length_or_algorithm() {
    let (key, request) = Request::with_proof(AuthKem::ML_KEM_512, &names(&[HOST])).unwrap();
    assert!(request.has_proof() && request.verify_signature().is_err());
    let request = der(&request.to_pem());
    let other_key = kem_key();
    let swap = |old: &[u8], new: &[u8]| {
        let at = request
            .windows(old.len())
            .rposition(|each| each == old)
            .unwrap();
        [&request[..at], new, &request[at + old.len()..]].concat()
    };
    let (ours, theirs) = (
        key.public_key().as_bytes(),
        other_key.public_key().as_bytes(),
    );
    let with_proof = |proof: &[u8]| edited(&request, |signed| signed[2] = tlv(3, proof));
    for (request, cause) in [
        (swap(HOST.as_bytes(), b"db.example.com"), "other names"),
        (swap(ours, theirs), "another key"),
        (swap(&ours[..768], &theirs[..768]), "another key"),
        (with_proof(&[0; 100]), "99 bytes, expected 36787"),
        (with_proof(&[1, 0]), "canonically"),
        (
            edited(&request, |signed| *signed[1].last_mut().unwrap() = 3),
            "no proof",
        ),
        (
            der(&Request::new(&key, &names(&[HOST])).unwrap().to_pem()),
            "no proof",
        ),
    ] {
        let result = verify(&request);
        assert_eq!(result.as_ref().unwrap_err().kind(), ErrorKind::NotProven);
        assert_says(result, &[cause]);
    }
}

#[test]
fn a_stored_proof_stays_valid() {
    verify(include_bytes!("../fixtures/v1-proven.req")).unwrap();
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn the_request_of_the_vectors_is_proven() {
    let path = std::env::var("KEMTLS_VECTORS").unwrap() + "/possession/request-512.der";
    let request = Request::parse(&std::fs::read(path).unwrap()).unwrap();
    request.verify_proof().unwrap();
    assert_eq!(request.names(), names(&[HOST]));
}
