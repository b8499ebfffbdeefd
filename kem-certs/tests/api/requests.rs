//! Requests and enrolment files that were not written by this crate.

use kem_certs::enroll::{Challenge, Request, Response, SealedCertificate};
use kem_certs::{Credential, Document, DocumentKind};

use super::editing::*;
use super::enroll::der;
use super::*;

// Positions in the signed body of a request.
const REQUEST_SUBJECT: usize = 1;
const ATTRIBUTES: usize = 3;

fn request_by(key: &PrivateKey) -> Vec<u8> {
    der(&Request::new(key, &names(&[HOST])).unwrap().to_pem())
}

fn parse(der: Vec<u8>) -> Result<Request, kem_certs::Error> {
    Request::parse(
        Document::new(DocumentKind::SignedRequest, der)
            .to_pem()
            .as_bytes(),
    )
}

#[test]
fn a_request_s_signature_counts_only_under_the_algorithm_that_it_names() {
    for algorithm in [
        SignatureAlgorithm::ECDSA_P256,
        SignatureAlgorithm::ECDSA_P384,
    ] {
        let key = PrivateKey::generate(algorithm.into()).unwrap();
        parse(request_by(&key)).unwrap().verify_signature().unwrap();
    }
    let request = request_by(&signing_key());
    let ed448 = edited(&request, |signed| *signed[1].last_mut().unwrap() += 1);
    let a_bit_short = edited(&request, |signed| {
        signed[2] = tlv(3, &[&[1][..], &[0; 64]].concat());
    });
    for request in [ed448, a_bit_short] {
        assert_says(
            parse(request).unwrap().verify_signature(),
            &["does not verify"],
        );
    }
}

#[test]
fn a_request_without_extensions_asks_for_its_common_name() {
    let key = signing_key();
    let request = request_by(&key);
    let not_text = replace(&body(&request)[REQUEST_SUBJECT], &[0x0c, 14], &[4, 14]);
    for (subject, expected) in [
        (body(&request).remove(REQUEST_SUBJECT), names(&[HOST])),
        (tlv(0x30, &[]), vec![]),
        (not_text, vec![]),
        (UNREADABLE.into(), vec![]),
    ] {
        let request = resigned(&request, &key, |body| {
            (body[REQUEST_SUBJECT], body[ATTRIBUTES]) = (subject, tlv(0xa0, &[]));
        });
        assert_eq!(parse(request).unwrap().names(), expected);
    }
}

#[test]
fn a_request_has_one_list_of_extensions() {
    let key = signing_key();
    let request = resigned(&request_by(&key), &key, |body| {
        body[ATTRIBUTES] = edited(&body[ATTRIBUTES], |attributes| {
            attributes.push(replace(&attributes[0], b"db.", b"my."));
        });
    });
    assert_says(parse(request), &["twice"]);
}

#[test]
fn a_statement_names_the_issuer_of_a_signer_that_may_sign() {
    let (pki, key) = (Pki::new(), signing_key());
    let leaf = pki.ca.issue(key.public_key(), &server(&[HOST])).unwrap();
    let signed_by = |chain: &[Cert], key: &PrivateKey| {
        let signer = Credential::new(chain.to_vec(), key.clone()).unwrap();
        Request::with_statement(&pki.key, &names(&[HOST]), &signer)
    };
    let verifier = pki.builder().build().unwrap();
    let check =
        |request: Request, chain: &[Cert]| request.verify_statement(chain, &verifier, in_days(0));
    let same_serial = pki.root.issue(key.public_key(), &server(&[HOST])).unwrap();
    let same_serial = resigned(&same_serial, pki.root.key(), |cert| {
        cert[SERIAL] = body(&leaf).remove(SERIAL);
    });
    let (chain, ca) = (pki.chain_of(leaf), &pki.chain()[1..]);
    for (result, cause) in [
        (
            check(parse(request_by(&key)).unwrap(), &chain),
            "no statement",
        ),
        (
            check(signed_by(&chain, &key).unwrap(), &[same_serial]),
            "does not name",
        ),
        (
            check(signed_by(ca, pki.ca.key()).unwrap(), ca),
            "does not allow it to sign",
        ),
        (signed_by(&pki.chain(), &pki.key).map(drop), "cannot sign"),
    ] {
        assert_says(result, &[cause]);
    }
}

#[test]
fn a_challenge_is_neither_a_response_nor_for_another_kem() {
    let [ours, theirs] = [AuthKem::ML_KEM_512, AuthKem::ML_KEM_768].map(|kem| {
        let key = PrivateKey::generate(kem.into()).unwrap();
        (Request::new(&key, &names(&[HOST])).unwrap(), key)
    });
    let (challenge, _) = Challenge::new(&theirs.0, at(0), Duration::ZERO).unwrap();
    assert_says(
        challenge.respond(&ours.0, &ours.1),
        &["not for this ML-KEM-512 key"],
    );
    let relabelled = challenge.to_pem().replace("KEM CHALLENGE", "KEM RESPONSE");
    assert_says(
        Response::parse(relabelled.as_bytes()),
        &["holds something else"],
    );
}

#[test]
fn the_fields_of_a_sealed_certificate_have_their_lengths() {
    let pki = Pki::new();
    assert_says(SealedCertificate::seal(&[]), &["no certificate"]);
    let file = der(&SealedCertificate::seal(&pki.chain()).unwrap().to_pem());
    for (field, cause) in [(0, "has 32 bytes"), (1, "damaged")] {
        let file = edited(&file, |envelope| {
            envelope[2] = edited(&envelope[2], |body| body[field] = tlv(4, &[0; 31]));
        });
        let sealed = SealedCertificate::parse(&file);
        assert_says(sealed.and_then(|sealed| sealed.open(&pki.key)), &[cause]);
    }
}
