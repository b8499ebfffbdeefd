//! Paths with certificates that another CA might write.

use kem_certs::{Credential, PublicKey, VerifyErrorKind as Kind};

use super::editing::*;
use super::*;

fn check(roots: &[&Cert], chain: &[&Cert]) -> Result<VerifiedLeaf, VerifyError> {
    let owned = |list: &[&Cert]| list.iter().copied().cloned().collect::<Vec<_>>();
    let verifier = Verifier::builder().roots(owned(roots)).build().unwrap();
    verifier.verify(&owned(chain), None, None, in_days(0))
}

fn not_after(cert: &Cert) -> UnixTime {
    CertificateInfo::of(cert).unwrap().not_after
}

#[test]
fn the_rules_of_the_root_that_signed_apply_and_not_those_of_another() {
    let (pki, other) = (Pki::new(), Pki::new());
    let chain = [&pki.leaf, pki.ca.certificate()];
    let powerless = |pki: &Pki| pki.root_with(KEY_USAGE, Some(ONLY_SIGNATURES));
    check(&[&powerless(&other), pki.root.certificate()], &chain).unwrap();
    let result = check(&[other.root.certificate(), &powerless(&pki)], &chain);
    assert_fails(result, Kind::WrongKeyUsage, &["keyCertSign"]);
}

#[test]
fn a_root_must_be_able_to_issue() {
    let pki = Pki::new();
    let chain = [&pki.leaf, pki.ca.certificate()];
    for (constraints, kind, cause) in [
        (IS_NO_CA, Kind::ConstraintViolated, "is not a CA"),
        (UNREADABLE, Kind::Malformed, "cannot be used"),
    ] {
        let root = pki.root_with(BASIC_CONSTRAINTS, Some(constraints));
        assert_fails(check(&[&root], &chain), kind, &["Test Root", cause]);
    }
}

#[test]
fn the_intermediate_at_fault_is_named() {
    let pki = Pki::new();
    let lower = pki.ca.intermediate(ED25519, &CaParams::new("Low")).unwrap();
    let leaf = lower.issue(pki.key.public_key(), &server(&[HOST])).unwrap();
    let no_ca_below: &[u8] = &[0x30, 6, 1, 1, 0xff, 2, 1, 0];
    for (constraints, cause) in [(None, "is not a CA"), (Some(no_ca_below), "limit of 0")] {
        let ca = pki.ca_with(BASIC_CONSTRAINTS, constraints);
        let chain = [&leaf, lower.certificate(), &ca];
        // A CA's own certificate is checked by other code than a leaf.
        for chain in [&chain[..], &chain[1..]] {
            let result = check(&[pki.root.certificate()], chain);
            assert_fails(result, Kind::ConstraintViolated, &["Test CA", cause]);
        }
    }
    let client_auth = [0x30, 10, 6, 8, 0x2b, 6, 1, 5, 5, 7, 3, 2];
    let ca = pki.ca_with(EXTENDED_KEY_USAGE, Some(&client_auth));
    let result = pki.verify(&[pki.leaf.clone(), ca]);
    assert_fails(result, Kind::WrongPurpose, &["Test CA", "serverAuth"]);
}

#[test]
fn a_ca_s_own_certificate_obeys_the_rules_of_an_issuer() {
    let pki = Pki::new();
    let (root, ca) = (pki.root.certificate(), pki.ca.certificate());
    let powerless = pki.ca_with(KEY_USAGE, Some(ONLY_SIGNATURES));
    let result = check(&[root], &[&powerless]);
    assert_fails(result, Kind::WrongKeyUsage, &["keyCertSign"]);
    let unknown_and_critical = pki.ca_with(99, Some(UNREADABLE));
    let result = check(&[root], &[&unknown_and_critical]);
    assert_fails(result, Kind::Malformed, &["Test CA"]);

    // A trusted intermediate needs nothing above it, but a trusted root must have signed itself.
    check(&[ca], &[ca]).unwrap();
    let forged = resigned(root, pki.ca.key(), |_| {});
    let result = check(&[&forged], &[&forged]);
    assert_fails(result, Kind::BadSignature, &["Test Root"]);
    let keyless = resigned(root, pki.root.key(), |body| body[SPKI] = UNREADABLE.into());
    assert_fails(check(&[&keyless], &[ca]), Kind::BadSignature, &["Test CA"]);
    check(&[&keyless, root], &[&pki.leaf, ca]).unwrap();
}

#[test]
fn a_path_has_at_most_six_intermediates() {
    let root = Authority::root(ED25519, &CaParams::new("Root")).unwrap();
    let mut cas = vec![root.clone()];
    for depth in 0..8 {
        let params = CaParams::new(format!("CA {depth}"));
        cas.insert(0, cas[0].intermediate(ED25519, &params).unwrap());
    }
    let chain: Vec<_> = cas[..8].iter().map(Authority::certificate).collect();
    check(&[root.certificate()], &chain[1..]).unwrap();
    let result = check(&[root.certificate()], &chain);
    assert_fails(result, Kind::UnknownIssuer, &[]);
}

#[test]
fn a_ca_passes_as_one_only_if_it_signs_and_no_name_is_asked_for() {
    let pki = Pki::new();
    let (verifier, ca) = (pki.builder().build().unwrap(), &pki.chain()[1..]);
    let kem_ca = pki.chain_of(pki.leaf_with(BASIC_CONSTRAINTS, Some(IS_CA)));
    for result in [
        verifier.verify(ca, None, Some(&host(HOST)), in_days(0)),
        verifier.verify(&kem_ca, None, None, in_days(0)),
    ] {
        assert_fails(result, Kind::ConstraintViolated, &["marked as a CA"]);
    }
    let explicit = pki.leaf_with(BASIC_CONSTRAINTS, Some(IS_NO_CA));
    assert!(!CertificateInfo::of(&explicit).unwrap().is_ca);
}

#[test]
fn a_self_signed_leaf_can_be_trusted_itself() {
    let (pki, key) = (Pki::new(), signing_key());
    let leaf = pki.ca.issue(key.public_key(), &server(&[HOST])).unwrap();
    let leaf: Cert = with_extension(&leaf, &key, ISSUER_KEY_ID, None);
    let leaf = resigned(&leaf, &key, |body| body[ISSUER] = body[SUBJECT].clone());
    let verified = check(&[&leaf], &[&leaf]).unwrap();
    assert_eq!(verified.public_key(), key.public_key());
}

#[test]
fn a_chain_ends_with_its_first_certificate_to_expire() {
    let pki = Pki::new();
    let brief = Authority::root(ED25519, &CaParams::new("Brief").days(2)).unwrap();
    let ca: Cert = resigned(pki.ca.certificate(), pki.root.key(), |ca| {
        ca[VALIDITY] = body(brief.certificate()).remove(VALIDITY);
    });
    let (chain, end) = (vec![pki.leaf.clone(), ca], not_after(brief.certificate()));
    assert_eq!(pki.verify(&chain).unwrap().valid_until(), end);
    assert_eq!(Credential::new(chain, pki.key).unwrap().not_after(), end);
}

#[test]
fn a_validity_period_includes_both_of_its_ends() {
    let root = Authority::root(ED25519, &CaParams::new("Root").validity(at(100), at(200)));
    let chain = [root.unwrap().certificate().clone()];
    let verifier = Verifier::builder().roots(chain.clone()).build().unwrap();
    let kinds = [99, 100, 200, 201].map(|second| {
        let result = verifier.verify(&chain, None, None, at(second));
        result.err().map(|error| error.kind())
    });
    let expected = [Some(Kind::NotYetValid), None, None, Some(Kind::Expired)];
    assert_eq!(kinds, expected);
}

#[test]
fn an_unreadable_name_does_not_slip_past_name_constraints() {
    let root = CaParams::new("Test Root").permit(["example.org".parse().unwrap()]);
    let pki = Pki::with(root, CaParams::new("Test CA"));
    let named = |other: Vec<u8>| {
        let names = tlv(0x30, &[tlv(0x82, HOST.as_bytes()), other].concat());
        pki.verify(&pki.chain_of(pki.leaf_with(ALT_NAMES, Some(&names))))
    };
    assert_fails(named(tlv(0x86, b"urn:\xff")), Kind::Malformed, &[HOST]);
    let message = named(tlv(0x82, b"example.com")).unwrap_err().to_string();
    assert!(message.contains("permits example.org") && !message.contains("Test CA"));

    // A CA that cannot be described still has its constraints.
    let names = tlv(0x30, &tlv(0x82, b"example.com"));
    let chain = [
        &pki.leaf_with(ALT_NAMES, Some(&names)),
        pki.ca.certificate(),
    ];
    let result = check(
        &[&pki.root_with(EXTENDED_KEY_USAGE, Some(UNREADABLE))],
        &chain,
    );
    assert_fails(result, Kind::ConstraintViolated, &["example.com"]);
}

#[test]
fn a_pinned_leaf_needs_a_sound_key_and_its_key_usage() {
    let pki = Pki::new();
    let key = pki.key.public_key();
    assert_eq!(PublicKey::of_pinned_leaf(&pki.leaf).unwrap(), *key);
    for (leaf, kind) in [
        (pki.leaf[..100].to_vec().into(), Kind::Malformed),
        (
            replace(&pki.leaf, &key.as_bytes()[..9], &[0xff; 9]).into(),
            Kind::InvalidKey,
        ),
        (
            pki.leaf_with(KEY_USAGE, Some(ONLY_SIGNATURES)),
            Kind::WrongKeyUsage,
        ),
    ] {
        assert_eq!(PublicKey::of_pinned_leaf(&leaf).unwrap_err().kind(), kind);
    }
}

#[test]
fn every_standard_signature_algorithm_is_accepted_by_default() {
    let pki = Pki::new();
    let params = CaParams::new("Other");
    let ca = pki
        .root
        .intermediate(SignatureAlgorithm::ECDSA_P256, &params)
        .unwrap();
    let leaf = ca.issue(pki.key.public_key(), &server(&[HOST])).unwrap();
    pki.verify(&[leaf, ca.certificate().clone()]).unwrap();
    let none = pki.builder().signature_algorithms([]).build();
    assert_says(none, &["a signature algorithm"]);
}

#[test]
fn a_research_algorithm_is_accepted_only_for_a_root_that_uses_it() {
    let accepted = |root: &Authority| {
        let verifier = Verifier::builder().roots([root.certificate().clone()]);
        verifier.build().unwrap().signature_algorithms().to_vec()
    };
    let (standard, research): (Vec<_>, Vec<_>) = SignatureAlgorithm::all()
        .into_iter()
        .partition(|each| each.is_standard());
    assert_eq!(accepted(&Pki::new().root), standard);
    for algorithm in research.into_iter().filter(|each| !each.is_stateful()) {
        let root = Authority::root(algorithm, &CaParams::new("Root")).unwrap();
        assert!(accepted(&root).contains(&algorithm));
    }
}

#[test]
fn an_intermediate_that_is_not_der_is_refused() {
    let pki = Pki::new();
    let padded_serial = resigned(pki.ca.certificate(), pki.root.key(), |ca| {
        ca[SERIAL] = tlv(2, &[0, 1]);
    });
    let result = pki.verify(&[pki.leaf.clone(), padded_serial]);
    assert_fails(result, Kind::Malformed, &["malformed certificate"]);
}

#[test]
fn a_self_signed_copy_of_an_intermediate_does_not_hide_the_way_to_the_root() {
    let pki = Pki::new();
    let lower = pki.ca.intermediate(ED25519, &CaParams::new("Low")).unwrap();
    let copy = resigned(&pki.ca_with(ISSUER_KEY_ID, None), pki.ca.key(), |ca| {
        ca[ISSUER] = ca[SUBJECT].clone();
    });
    let chain = [lower.certificate(), &copy, pki.ca.certificate()];
    check(&[pki.root.certificate()], &chain).unwrap();
}

#[test]
fn what_validation_does_not_support_is_named() {
    let pki = Pki::new();
    let subtree = tlv(0x30, &tlv(0xa4, &body(&pki.leaf)[SUBJECT]));
    let directory = tlv(0x30, &tlv(0xa0, &subtree));
    let any_policy = tlv(0x30, &tlv(0x30, &tlv(6, &[0x55, 0x1d, 32, 0])));
    let ca = pki.ca.certificate().clone();
    let version_1 = resigned(&pki.leaf, pki.ca.key(), |leaf| {
        leaf.remove(0);
        leaf.pop();
    });
    let unique_id = resigned(&pki.leaf, pki.ca.key(), |leaf| {
        leaf.insert(7, tlv(0x82, &[0, 1]))
    });
    for (chain, words) in [
        (
            [
                pki.leaf.clone(),
                pki.ca_with(NAME_CONSTRAINTS, Some(&directory)),
            ],
            ["Test CA", "directory name"],
        ),
        (
            [pki.leaf.clone(), pki.ca_with(POLICIES, Some(&any_policy))],
            ["Test CA", "certificatePolicies"],
        ),
        (
            [pki.leaf_with(POLICIES, Some(&any_policy)), ca.clone()],
            [HOST, "certificatePolicies"],
        ),
        ([version_1, ca.clone()], [HOST, "version 1"]),
        ([unique_id, ca.clone()], [HOST, "unique identifier"]),
    ] {
        assert_says(pki.verify(&chain), &words);
    }
    let nameless = pki.verify(&[pki.leaf_with(ALT_NAMES, None), ca]);
    assert_fails(nameless, Kind::WrongName, &["no subject alternative name"]);
}

#[test]
fn a_post_quantum_leaf_has_no_key_usage_that_its_key_cannot_serve() {
    let pki = Pki::new();
    let ml_dsa = PrivateKey::generate(SignatureAlgorithm::ML_DSA_44.into()).unwrap();
    let signing = pki.ca.issue(ml_dsa.public_key(), &server(&[HOST])).unwrap();
    for (leaf, bits, refused) in [
        (&pki.leaf, [5, 0xa0], Some("digitalSignature")),
        (&pki.leaf, [2, 0x24], Some("keyCertSign")),
        (&pki.leaf, [4, 0x30], Some("dataEncipherment")),
        (&signing, [3, 0x88], Some("keyAgreement")),
        (&signing, [4, 0x90], Some("dataEncipherment")),
        (&signing, [6, 0xc0], None),
        (&signing, [5, 0xa0], None),
    ] {
        let leaf: Cert = with_extension(leaf, pki.ca.key(), KEY_USAGE, Some(&tlv(3, &bits)));
        assert_eq!(PublicKey::of_pinned_leaf(&leaf).is_ok(), refused.is_none());
        match (pki.verify(&pki.chain_of(leaf)), refused) {
            (result, Some(usage)) => assert_fails(result, Kind::WrongKeyUsage, &[HOST, usage]),
            (result, None) => drop(result.unwrap()),
        }
    }
}

#[test]
fn an_rsa_server_may_also_encipher_keys_as_nss_demands() {
    let pki = Pki::new();
    let key = PrivateKey::generate("RSA-2048".parse().unwrap()).unwrap();
    let usages = [Purpose::Server, Purpose::Client].map(|purpose| {
        let leaf = pki
            .ca
            .issue(key.public_key(), &LeafParams::new(purpose, names(&[HOST])));
        CertificateInfo::of(&leaf.unwrap()).unwrap().key_usage
    });
    assert_eq!(
        usages,
        [
            &["digitalSignature", "keyEncipherment"][..],
            &["digitalSignature"]
        ]
    );
}

#[test]
fn an_identifier_of_any_length_leaves_names_and_purposes_readable() {
    let pki = Pki::new();
    let uuid = tlv(6, &[&[0x69][..], &[0x83; 18], &[1]].concat());
    let other_name = tlv(0xa0, &[uuid.clone(), tlv(0xa0, &tlv(12, b"a"))].concat());
    let alt_names = tlv(0x30, &[other_name, tlv(0x82, HOST.as_bytes())].concat());
    let usages = tlv(0x30, &[uuid, tlv(6, &[0x2b, 6, 1, 5, 5, 7, 3, 1])].concat());
    let leaf = pki.leaf_with(ALT_NAMES, Some(&alt_names));
    let leaf: Cert = with_extension(&leaf, pki.ca.key(), EXTENDED_KEY_USAGE, Some(&usages));
    let info = CertificateInfo::of(&leaf).unwrap();
    assert_eq!(
        (info.names, info.purposes),
        (names(&[HOST]), vec![Purpose::Server])
    );
    let credential = Credential::new(pki.chain_of(leaf), pki.key.clone()).unwrap();
    pki.verify(credential.chain()).unwrap();
    assert_says(
        credential.check(Purpose::Client, None, in_days(0)),
        &["clientAuth"],
    );
}

#[test]
fn a_root_that_looks_right_but_cannot_serve_is_explained() {
    let pki = Pki::new();
    let (root, chain) = (pki.root.certificate(), [&pki.leaf, pki.ca.certificate()]);
    let changed = |field: usize, old: &[u8], new: &[u8]| -> Cert {
        resigned(root, pki.root.key(), |body| {
            body[field] = replace(&body[field], old, new)
        })
    };
    let printable = changed(SUBJECT, b"\x0c\x09Test", b"\x13\x09Test");
    assert_fails(
        check(&[&printable], &chain),
        Kind::UnknownIssuer,
        &["byte for byte"],
    );

    let start = fields(&body(root)[VALIDITY]).remove(0);
    let early = changed(VALIDITY, &start, &tlv(0x17, b"650101000000Z"));
    assert_says(trusting(&[&early]).build(), &["before 1970"]);

    let huge = pki.leaf_with(ALT_NAMES, Some(&tlv(0x30, &[0x82, 0].repeat(1 << 17))));
    assert_says(kem_certs::names(&huge), &["256 KiB"]);
}

#[test]
fn a_signature_from_liboqs_names_the_feature_if_this_build_lacks_it() {
    let pki = Pki::new();
    let falcon = tlv(0x30, &tlv(6, &[0x2b, 0xce, 0x0f, 3, 11]));
    let leaf = edited(&pki.leaf, |signed| {
        signed[0] = edited(&signed[0], |body| body[SERIAL + 1] = falcon.clone());
        signed[1] = falcon.clone();
    });
    let cause = match "Falcon-512".parse::<SignatureAlgorithm>() {
        Ok(_) => "not among the accepted",
        Err(_) => "--features oqs",
    };
    let result = pki.verify(&pki.chain_of(leaf.into()));
    assert_fails(
        result,
        Kind::UnsupportedSignatureAlgorithm,
        &["Falcon-512", cause],
    );
}
