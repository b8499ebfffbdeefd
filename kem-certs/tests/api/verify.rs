use kem_certs::VerifyErrorKind as Kind;

use super::*;

/// The keyUsage bit strings of a KEM leaf, a signing leaf and a CA, each with its OCTET STRING header.
const ENCIPHERMENT: &[u8] = &[4, 4, 3, 2, 5, 0x20];
const SIGNATURE: &[u8] = &[4, 4, 3, 2, 7, 0x80];
const CERT_AND_CRL_SIGN: &[u8] = &[4, 4, 3, 2, 1, 6];

#[test]
fn a_good_chain_yields_its_key_and_expiry() {
    let pki = Pki::new();
    let leaf = pki.verify(&pki.chain()).unwrap();
    assert_eq!(leaf.public_key(), pki.key.public_key());
    assert_eq!(
        leaf.valid_until(),
        CertificateInfo::of(&pki.leaf).unwrap().not_after
    );
}

#[test]
fn an_unknown_ca_is_unknown_even_under_a_trusted_name() {
    let (pki, namesake) = (Pki::new(), Pki::new());
    assert_fails(
        pki.verify(&namesake.chain()),
        Kind::UnknownIssuer,
        &["CN=Test CA", "unknown issuer"],
    );
    assert_fails(
        pki.verify(&pki.chain()[..1]),
        Kind::UnknownIssuer,
        &[HOST, "missing intermediate"],
    );
    assert_fails(pki.verify(&[]), Kind::Malformed, &["no certificate"]);
}

#[test]
fn name_purpose_and_time_are_checked() {
    let pki = Pki::new();
    let (verifier, chain) = (pki.builder().build().unwrap(), pki.chain());
    let check = |name, time| verifier.verify_server(&chain, &host(name), time);
    assert_fails(
        check("example.org", in_days(0)),
        Kind::WrongName,
        &["name example.org", HOST],
    );
    assert_fails(
        check(HOST, in_days(366)),
        Kind::Expired,
        &[HOST, "expired at"],
    );
    assert_fails(
        check(HOST, in_days(-1)),
        Kind::NotYetValid,
        &[HOST, "not valid before"],
    );
    assert_fails(
        verifier.verify_client(&chain, in_days(0)),
        Kind::WrongPurpose,
        &["clientAuth"],
    );
}

#[test]
fn the_issuer_that_is_out_of_date_is_named() {
    let late = |name| CaParams::new(name).validity(in_days(1), in_days(9));
    let pki = Pki::with(CaParams::new("Test Root"), late("Late CA"));
    assert_fails(pki.verify(&pki.chain()), Kind::NotYetValid, &["Late CA"]);
    let pki = Pki::with(late("Late Root"), CaParams::new("Test CA"));
    assert_fails(pki.verify(&pki.chain()), Kind::NotYetValid, &["Late Root"]);
}

#[test]
fn key_usage_is_checked_for_the_leaf_and_every_issuer() {
    let pki = Pki::new();
    let leaf = forge(&pki.leaf, ENCIPHERMENT, SIGNATURE, pki.ca.key());
    assert_fails(
        pki.verify(&pki.chain_of(leaf)),
        Kind::WrongKeyUsage,
        &[HOST, "keyEncipherment"],
    );

    let ca = forge(
        pki.ca.certificate(),
        CERT_AND_CRL_SIGN,
        SIGNATURE,
        pki.root.key(),
    );
    assert_fails(
        pki.verify(&[pki.leaf.clone(), ca.clone()]),
        Kind::WrongKeyUsage,
        &["Test CA", "keyCertSign"],
    );
    pki.verify(&[pki.leaf.clone(), ca, pki.ca.certificate().clone()])
        .expect("the other path is sound");

    let root = forge(
        pki.root.certificate(),
        CERT_AND_CRL_SIGN,
        SIGNATURE,
        pki.root.key(),
    );
    let verifier = Verifier::builder().roots([root]).build().unwrap();
    assert_fails(
        verifier.verify(&pki.chain(), None, None, in_days(0)),
        Kind::WrongKeyUsage,
        &["Test Root"],
    );
}

#[test]
fn a_leaf_cannot_issue_and_a_ca_cannot_serve() {
    let pki = Pki::new();
    let signer = PrivateKey::generate(ED25519.into()).unwrap();
    // Its subject is as long as the CA's, which lets it take the CA's place as an issuer.
    let issuer = pki
        .root
        .issue(signer.public_key(), &server(&["test.ca"]))
        .unwrap();
    let key_id = |cert: &Cert| CertificateInfo::of(cert).unwrap().key_id.unwrap();
    let leaf = replace(&pki.leaf, &key_id(pki.ca.certificate()), &key_id(&issuer));
    let leaf = forge(&leaf, b"Test CA", b"test.ca", &signer);
    assert_fails(
        pki.verify(&[leaf.clone(), issuer.clone()]),
        Kind::ConstraintViolated,
        &["test.ca", "not a CA"],
    );
    let trusting_the_leaf = Verifier::builder().roots([issuer]).build().unwrap();
    assert_fails(
        trusting_the_leaf.verify(&[leaf], None, None, in_days(0)),
        Kind::WrongKeyUsage,
        &["keyCertSign"],
    );

    let as_client = pki
        .builder()
        .build()
        .unwrap()
        .verify_client(&pki.chain()[1..], in_days(0));
    assert_fails(
        as_client,
        Kind::ConstraintViolated,
        &["Test CA", "marked as a CA"],
    );
}

#[test]
fn a_root_s_path_length_counts() {
    let pki = Pki::with(
        CaParams::new("Test Root").path_len(1),
        CaParams::new("Test CA"),
    );
    pki.verify(&pki.chain()).unwrap();
    let root = forge(
        pki.root.certificate(),
        &[1, 1, 0xff, 2, 1, 1],
        &[1, 1, 0xff, 2, 1, 0],
        pki.root.key(),
    );
    let verifier = Verifier::builder().roots([root]).build().unwrap();
    for chain in [&pki.chain()[..], &pki.chain()[1..]] {
        assert_fails(
            verifier.verify(chain, None, None, in_days(0)),
            Kind::ConstraintViolated,
            &["path length"],
        );
    }
}

#[test]
fn a_ca_s_own_certificate_can_be_checked() {
    let pki = Pki::new();
    let verifier = pki.builder().build().unwrap();
    let check = |cert: &Cert, time| verifier.verify(std::slice::from_ref(cert), None, None, time);
    check(pki.root.certificate(), in_days(0)).unwrap();
    check(pki.ca.certificate(), in_days(0)).unwrap();
    assert_fails(
        check(pki.root.certificate(), in_days(4000)),
        Kind::Expired,
        &["Test Root"],
    );
    assert_fails(
        check(Pki::new().root.certificate(), in_days(0)),
        Kind::UnknownIssuer,
        &[],
    );
    let altered = replace(pki.ca.certificate(), b"Test CA", b"Best CA").into();
    assert_fails(
        check(&altered, in_days(0)),
        Kind::BadSignature,
        &["Best CA"],
    );
}

#[test]
fn only_enabled_signature_algorithms_count() {
    let pki = Pki::new();
    let verifier = pki
        .builder()
        .signature_algorithms([SignatureAlgorithm::ML_DSA_65])
        .build()
        .unwrap();
    let result = verifier.verify_server(&pki.chain(), &host(HOST), in_days(0));
    assert_fails(
        result,
        Kind::UnsupportedSignatureAlgorithm,
        &["Test CA", "Ed25519"],
    );
    assert_says(Verifier::builder().build(), &["trusted root"]);
}

#[test]
fn a_bad_or_unknown_leaf_key_is_told_apart() {
    let pki = Pki::new();
    let key = pki.key.public_key();
    let out_of_range = forge(&pki.leaf, &key.as_bytes()[..9], &[0xff; 9], pki.ca.key());
    assert_fails(
        pki.verify(&pki.chain_of(out_of_range)),
        Kind::InvalidKey,
        &[HOST],
    );
    let id = key.algorithm().algorithm_id();
    let unknown = forge(
        &pki.leaf,
        id,
        &[&id[..id.len() - 1], &[99]].concat(),
        pki.ca.key(),
    );
    assert_fails(
        pki.verify(&pki.chain_of(unknown)),
        Kind::UnsupportedKey,
        &["4.4.99"],
    );
}

#[test]
fn name_constraints_bind_a_ca_that_ignores_them() {
    let pki = Pki::with(
        CaParams::new("Test Root").permit(["example.org".parse().unwrap()]),
        CaParams::new("Test CA"),
    );
    let verifier = pki.builder().build().unwrap();
    let rogue =
        Authority::from_parts(vec![pki.ca.certificate().clone()], pki.ca.key().clone()).unwrap();
    for name in [
        "example.com",
        "badexample.org",
        "10.0.0.1",
        "::1",
        "a@example.org",
        "https://example.org/",
    ] {
        let params = LeafParams::new(Purpose::Client, names(&[HOST, name]));
        let chain = pki.chain_of(rogue.issue(pki.key.public_key(), &params).unwrap());
        assert_fails(
            verifier.verify_client(&chain, in_days(0)),
            Kind::ConstraintViolated,
            &[name, "Test Root"],
        );
    }
}

#[test]
fn no_damaged_chain_is_accepted_or_panics() {
    let pki = Pki::new();
    let verifier = pki.builder().build().unwrap();
    for (index, cert) in pki.chain().iter().enumerate() {
        for position in 0..cert.len() {
            let mut flipped = cert.to_vec();
            flipped[position] ^= 1 << (position % 8);
            for damaged in [flipped, cert[..position].to_vec()] {
                let mut chain = pki.chain();
                chain[index] = damaged.into();
                let result = verifier.verify_server(&chain, &host(HOST), in_days(0));
                assert!(result.is_err(), "byte {position} of certificate {index}");
                let _ = (
                    CertificateInfo::of(&chain[index]),
                    kem_certs::CertificateSizes::of(&chain[index]),
                );
            }
        }
    }
}

#[test]
fn text_from_a_certificate_cannot_steer_a_terminal() {
    let pki = Pki::new();
    let hostile = b"\x1b[2J\r\nple.org!";
    let leaf = forge(
        &replace(&pki.leaf, HOST.as_bytes(), hostile),
        HOST.as_bytes(),
        hostile,
        pki.ca.key(),
    );
    let info = CertificateInfo::of(&leaf).unwrap();
    let error = pki.verify(&pki.chain_of(leaf)).unwrap_err();
    for text in [error.to_string(), info.subject, info.names[0].to_string()] {
        assert!(
            text.contains("ple.org!") && !text.contains(char::is_control),
            "{text:?}"
        );
    }
}
