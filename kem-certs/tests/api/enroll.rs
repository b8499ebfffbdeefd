use kem_certs::enroll::{Challenge, PendingChallenge, Request, Response, SealedCertificate};
use kem_certs::{Credential, CrlParams, Document, Revocation, RevocationReason};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

pub(super) fn der(pem: &str) -> Vec<u8> {
    Document::parse_all(pem.as_bytes()).unwrap()[0]
        .der()
        .to_vec()
}

fn edit(request: &Request, old: &[u8], new: &[u8]) -> Request {
    Request::parse(&replace(&der(&request.to_pem()), old, new)).unwrap()
}

#[test]
fn both_methods_work_for_every_kem_that_can_be_certified() {
    let pki = Pki::new();
    for kem in AuthKem::all()
        .into_iter()
        .filter(|kem| kem.is_certifiable())
    {
        let key = PrivateKey::generate(kem.into()).unwrap();
        let request = Request::new(&key, &names(&[HOST])).unwrap();
        assert_says(request.verify_signature(), &["cannot sign"]);
        let (challenge, pending) = Challenge::new(&request, at(0), HOUR).unwrap();
        pending
            .verify(
                &request,
                &challenge.respond(&request, &key).unwrap(),
                at(3600),
            )
            .unwrap();

        let chain = pki.chain_of(pki.ca.issue(key.public_key(), &server(&[HOST])).unwrap());
        assert_eq!(
            SealedCertificate::seal(&chain)
                .unwrap()
                .open(&key)
                .unwrap()
                .chain(),
            chain
        );
    }
}

#[test]
fn a_response_fails_for_a_wrong_key_name_request_or_time() {
    let (key, other_key) = (kem_key(), kem_key());
    let request = Request::new(&key, &names(&[HOST])).unwrap();
    let renamed = edit(&request, b"db.", b"my.");
    let rekeyed = edit(
        &request,
        key.public_key().spki(),
        other_key.public_key().spki(),
    );
    let twin = Request::new(&key, &names(&[HOST])).unwrap();
    let attempt =
        |challenged: &Request, answered: &Request, key: &PrivateKey, issued: &Request, now| {
            let (challenge, pending) = Challenge::new(challenged, at(0), HOUR).unwrap();
            pending.verify(issued, &challenge.respond(answered, key)?, at(now))
        };
    assert_says(
        attempt(&request, &request, &other_key, &request, 0),
        &["does not belong"],
    );
    assert_says(
        attempt(&request, &rekeyed, &other_key, &request, 0),
        &["another key"],
    );
    assert_says(
        attempt(&request, &request, &key, &request, 3601),
        &["expired"],
    );
    assert_says(
        attempt(&request, &request, &key, &renamed, 0),
        &["different request"],
    );
    // Someone asks for the victim's key under another name, and passes the challenge on to the victim.
    assert_says(
        attempt(&renamed, &request, &key, &renamed, 0),
        &["another request"],
    );
    assert_says(
        attempt(&twin, &request, &key, &twin, 0),
        &["another request"],
    );

    let response = Challenge::new(&request, at(0), HOUR)
        .unwrap()
        .0
        .respond(&request, &key)
        .unwrap();
    let (_, later) = Challenge::new(&request, at(0), HOUR).unwrap();
    assert_says(
        later.verify(&request, &response, at(0)),
        &["another challenge"],
    );
}

#[test]
fn a_response_is_a_secret_of_its_own_hpke_context() {
    let key = kem_key();
    let request = Request::new(&key, &names(&[HOST])).unwrap();
    let (challenge, pending) = Challenge::new(&request, at(0), HOUR).unwrap();
    let response = der(&challenge.respond(&request, &key).unwrap().to_pem());
    let file = der(&challenge.to_pem());
    let enc = &file[file.len() - AuthKem::ML_KEM_512.ciphertext_len()..];
    let id = hex::decode(challenge.id().to_string()).unwrap();
    let context = [&request.fingerprint()[..], &id, &3600u64.to_be_bytes()].concat();
    let export = |info: &str| {
        key.as_kem()
            .unwrap()
            .decapsulate(enc, info.as_bytes(), &context)
            .unwrap()
    };

    assert!(response.ends_with(export("kem-certs challenge v1").as_bytes()));
    for other_use in ["tls13 auth-kem", "kem-certs sealed certificate v1"] {
        assert!(!response.ends_with(export(other_use).as_bytes()));
    }
    let secret = &response[response.len() - 32..];
    assert!(
        !der(&pending.to_pem())
            .windows(32)
            .any(|stored| stored == secret)
    );
}

#[test]
fn a_sealed_certificate_opens_only_intact_and_with_its_key() {
    let (pki, other) = (Pki::new(), kem_key());
    let sealed = SealedCertificate::seal(&pki.chain()).unwrap();
    assert_says(sealed.open(&other), &["does not belong"]);

    let mut file = der(&sealed.to_pem());
    assert!(
        !file
            .windows(HOST.len())
            .any(|window| window == HOST.as_bytes())
    );
    let readdressed = replace(
        &file,
        &sealed.recipient(),
        &other.public_key().fingerprint(),
    );
    assert_says(
        SealedCertificate::parse(&readdressed).unwrap().open(&other),
        &["damaged"],
    );
    *file.last_mut().unwrap() ^= 1;
    assert_says(
        SealedCertificate::parse(&file).unwrap().open(&pki.key),
        &["damaged"],
    );
}

#[test]
fn a_signed_request_covers_its_names() {
    let key = PrivateKey::generate(SignatureAlgorithm::ML_DSA_44.into()).unwrap();
    let request = Request::new(&key, &names(&[HOST, "www.example.org"])).unwrap();
    request.verify_signature().unwrap();
    assert_says(
        edit(&request, b"www.", b"ftp.").verify_signature(),
        &["does not verify"],
    );
    assert_says(Challenge::new(&request, at(0), HOUR), &["needs a KEM key"]);
}

#[test]
fn a_statement_needs_a_valid_signer_that_holds_the_names() {
    let pki = Pki::new();
    let signing_key = PrivateKey::generate(ED25519.into()).unwrap();
    let certify = || {
        pki.chain_of(
            pki.ca
                .issue(signing_key.public_key(), &server(&[HOST, "10.0.0.1"]))
                .unwrap(),
        )
    };
    let signer = Credential::new(certify(), signing_key.clone()).unwrap();
    let request = |wanted| Request::with_statement(&pki.key, &names(wanted), &signer).unwrap();
    let verifier = pki.builder().build().unwrap();
    let check = |request: &Request| request.verify_statement(signer.chain(), &verifier, in_days(0));

    let good = request(&[HOST]);
    check(&good).unwrap();
    assert_eq!(
        good.statement().unwrap().serial(),
        serial(&signer.chain()[0])
    );
    assert_says(good.verify_signature(), &["does not verify"]);
    let for_signing = Request::with_statement(pki.ca.key(), &names(&[HOST]), &signer);
    assert_says(check(&for_signing.unwrap()), &["signing key"]);
    assert_says(
        check(&request(&[HOST, "new.example.org"])),
        &["does not hold", "new.example.org"],
    );
    assert_says(
        check(&edit(
            &good,
            pki.key.public_key().spki(),
            kem_key().public_key().spki(),
        )),
        &["does not verify"],
    );
    assert_says(
        good.verify_statement(signer.chain(), &verifier, in_days(400)),
        &["expired"],
    );
    assert_says(
        good.verify_statement(&certify(), &verifier, in_days(0)),
        &["does not name"],
    );

    let entry = Revocation::new(
        serial(&signer.chain()[0]),
        in_days(0),
        RevocationReason::KeyCompromise,
    );
    let crls = [
        pki.root.crl(&CrlParams::new(1, [])),
        pki.ca.crl(&CrlParams::new(1, [entry])),
    ];
    let verifier = pki
        .builder()
        .crls(crls.map(Result::unwrap))
        .build()
        .unwrap();
    assert_says(
        good.verify_statement(signer.chain(), &verifier, in_days(0)),
        &["revoked"],
    );
}

#[test]
fn version_1_files_stay_readable() {
    let key = PrivateKey::parse(include_bytes!("../fixtures/v1.key")).unwrap();
    let request = Request::parse(include_bytes!("../fixtures/v1.req")).unwrap();
    let challenge = Challenge::parse(include_bytes!("../fixtures/v1.challenge")).unwrap();
    let pending = PendingChallenge::parse(include_bytes!("../fixtures/v1.pending")).unwrap();
    let response = Response::parse(include_bytes!("../fixtures/v1.response")).unwrap();
    let sealed = SealedCertificate::parse(include_bytes!("../fixtures/v1.sealed")).unwrap();

    assert_eq!(
        challenge.respond(&request, &key).unwrap().to_pem(),
        response.to_pem()
    );
    pending
        .verify(&request, &response, challenge.expires())
        .unwrap();
    assert_eq!(sealed.open(&key).unwrap().names(), names(&[HOST]));

    let from_the_future = replace(
        &der(&request.to_pem()),
        &[2, 1, 1, 2, 1, 1],
        &[2, 1, 2, 2, 1, 1],
    );
    assert_says(Request::parse(&from_the_future), &["version 2", "newer"]);
}

#[test]
fn no_damaged_file_panics() {
    let pki = Pki::new();
    let files = [
        der(include_str!("../fixtures/v1.key")),
        der(include_str!("../fixtures/v1.req")),
        der(include_str!("../fixtures/v1.challenge")),
        der(include_str!("../fixtures/v1.pending")),
        der(include_str!("../fixtures/v1.response")),
        der(&Request::new(pki.ca.key(), &names(&[HOST]))
            .unwrap()
            .to_pem()),
        pki.ca.crl(&CrlParams::new(1, [])).unwrap().to_vec(),
    ];
    let readers = |file: &[u8]| {
        [
            PrivateKey::parse(file).is_ok(),
            Request::parse(file).is_ok(),
            Challenge::parse(file).is_ok(),
            PendingChallenge::parse(file).is_ok(),
            Response::parse(file).is_ok(),
            pki.builder().crls([file.into()]).build().is_ok(),
        ]
        .into_iter()
        .filter(|&accepted| accepted)
        .count()
    };
    for file in files {
        assert_eq!(readers(&file), 1);
        for position in 0..file.len() {
            assert_eq!(readers(&file[..position]), 0);
            let mut flipped = file.clone();
            flipped[position] ^= 1 << (position % 8);
            assert!(readers(&flipped) <= 1);
        }
    }
}
