//! Several certificates for one place in a chain. Their order never decides.

use kem_certs::{Credential, VerifyErrorKind as Kind, files};

use super::editing::*;
use super::*;

fn both_orders<const N: usize>(bundle: [&Cert; N]) -> [Vec<Cert>; 2] {
    let forwards: Vec<_> = bundle.into_iter().cloned().collect();
    [forwards.iter().rev().cloned().collect(), forwards]
}

/// The chain that a bundle gives, which is the same in reverse order, and without the key.
fn loaded<const N: usize>(pki: &Pki, bundle: [&Cert; N]) -> Vec<Cert> {
    let [first, second] = both_orders(bundle).map(|bundle| {
        let file: Vec<u8> = bundle.iter().flat_map(|cert| cert.to_vec()).collect();
        let credential = Credential::new(bundle, pki.key.clone()).unwrap();
        assert_eq!(files::parse_chain(&file).unwrap(), credential.chain());
        credential.chain().to_vec()
    });
    assert_eq!(first, second);
    first
}

#[test]
fn an_intermediate_under_two_roots_serves_the_peers_of_both() {
    let (pki, new_root) = (Pki::new(), root("New Root"));
    let twin = cross_signed(pki.ca.certificate(), &new_root);
    let chain = loaded(&pki, [&pki.leaf, pki.ca.certificate(), &twin]);
    for root in [&pki.root, &new_root] {
        let verifier = trusting(&[root.certificate()]).build().unwrap();
        verifier
            .verify_server(&chain, &host(HOST), in_days(0))
            .unwrap();
    }
}

#[test]
fn what_is_valid_now_is_preferred_to_what_was_or_will_be() {
    let pki = Pki::new();
    let ca = pki.ca.certificate();
    for days in [[-9, -1], [1, 9000]] {
        let (other_leaf, other_ca) = (
            redated(&pki.leaf, &pki.ca, days),
            redated(ca, &pki.root, days),
        );
        assert_eq!(loaded(&pki, [&other_leaf, &pki.leaf, ca]), pki.chain());
        let chain = loaded(&pki, [&pki.leaf, &other_ca, ca]);
        assert_eq!(chain[..2], pki.chain());
        let end = Credential::new(chain, pki.key.clone()).unwrap().not_after();
        assert_eq!(end, CertificateInfo::of(&pki.leaf).unwrap().not_after);
    }
}

#[test]
fn a_ca_s_own_certificate_is_checked_by_whichever_path_is_valid() {
    let pki = Pki::new();
    let lower = pki.ca.intermediate(ED25519, &CaParams::new("Low")).unwrap();
    let expired = redated(pki.ca.certificate(), &pki.root, [-9, -1]);
    let elsewhere = cross_signed(pki.ca.certificate(), &root("Other"));
    let powerless = pki.ca_with(KEY_USAGE, Some(ONLY_SIGNATURES));
    let future_root = redated(pki.root.certificate(), &pki.root, [1, 9000]);
    let verifier = pki.builder().roots([future_root]).build().unwrap();
    for issuers in both_orders([&expired, &elsewhere, &powerless, pki.ca.certificate()]) {
        let chain = [vec![lower.certificate().clone()], issuers].concat();
        verifier.verify(&chain, None, None, in_days(0)).unwrap();
    }
}

#[test]
fn the_fault_on_the_way_to_a_trusted_root_is_the_one_named() {
    let pki = Pki::new();
    let expired = redated(pki.ca.certificate(), &pki.root, [-9, -1]);
    let elsewhere = cross_signed(pki.ca.certificate(), &root("Other"));
    for issuers in both_orders([&expired, &elsewhere]) {
        let chain = [vec![pki.leaf.clone()], issuers].concat();
        assert_fails(
            pki.verify(&chain),
            Kind::Expired,
            &["Test CA", "expired at"],
        );
    }
}

#[test]
fn a_root_is_found_among_any_number_of_namesakes() {
    let pki = Pki::new();
    let namesakes: Vec<_> = (0..150)
        .map(|_| root("Test Root").certificate().clone())
        .collect();
    let builder = Verifier::builder().roots(namesakes);
    let check = |builder: VerifierBuilder| {
        builder
            .build()
            .unwrap()
            .verify_server(&pki.chain(), &host(HOST), in_days(0))
    };
    assert_fails(check(builder.clone()), Kind::UnknownIssuer, &["Test Root"]);
    check(builder.roots([pki.root.certificate().clone()])).unwrap();

    // A key identifier is only a hint: a root that was issued again may have another.
    let renamed: Cert = forge(
        pki.root.certificate(),
        &CertificateInfo::of(pki.root.certificate())
            .unwrap()
            .key_id
            .unwrap(),
        &[7; 20],
        pki.root.key(),
    );
    check(trusting(&[&renamed])).unwrap();
}

#[test]
fn the_credential_that_fits_best_is_one_that_the_peer_can_use() {
    let pki = Pki::new();
    let ecdsa = Authority::root(SignatureAlgorithm::ECDSA_P256, &CaParams::new("EC")).unwrap();
    let issue = |ca: &Authority, params| ca.issue(pki.key.public_key(), &params).unwrap();
    let mixed = ecdsa
        .intermediate(ED25519, &CaParams::new("Mixed"))
        .unwrap();
    let other = root("Other");
    let credentials = [
        pki.chain_of(redated(&pki.leaf, &pki.ca, [-9, -1])),
        pki.chain_of(issue(
            &pki.ca,
            LeafParams::new(Purpose::Client, names(&[HOST])),
        )),
        vec![issue(&mixed, server(&[HOST])), mixed.certificate().clone()],
        pki.chain(),
        vec![issue(&ecdsa, server(&[HOST]))],
        vec![issue(&other, server(&[HOST]))],
    ]
    .map(|chain| Credential::new(chain, pki.key.clone()).unwrap());
    let best = |schemes: &[u16], authority: Option<&Authority>| {
        let name = authority.map(|ca| body(ca.certificate()).remove(SUBJECT));
        let fits = credentials.each_ref().map(|credential| {
            let is_named = |issuer: &[u8]| name.as_deref() == Some(issuer);
            credential.fit(
                Purpose::Server,
                in_days(0),
                |each| schemes.contains(&each),
                is_named,
            )
        });
        (0..6)
            .filter(|index| Some(&fits[*index]) == fits.iter().max())
            .collect::<Vec<_>>()
    };
    let (ed25519, p256) = (0x0807, 0x0403);
    assert_eq!(best(&[ed25519, p256], None), [2, 3, 4, 5]);
    assert_eq!(best(&[ed25519], None), [3, 5]);
    assert_eq!(best(&[p256], None), [4]);
    assert_eq!(best(&[], None), [2, 3, 4, 5]);
    assert_eq!(best(&[ed25519, p256], Some(&other)), [5]);
    assert_eq!(best(&[ed25519, p256], Some(&pki.root)), [3]);
    assert_eq!(best(&[ed25519], Some(&mixed)), [2]);
    assert_eq!(best(&[p256], Some(&other)), [4]);
}

#[test]
fn a_file_gives_a_credential_for_each_certificate_of_its_key() {
    let (pki, other) = (Pki::new(), root("Other"));
    let second = other
        .issue(pki.key.public_key(), &server(&[HOST]).days(9))
        .unwrap();
    let file = [
        &second[..],
        pki.ca.certificate(),
        &pki.leaf,
        pki.key.pkcs8(),
    ]
    .concat();
    super::files::with_file(&file, |path| {
        let credentials = files::credentials(path, path, None).unwrap();
        let chains: Vec<_> = credentials
            .iter()
            .map(|each| each.chain().to_vec())
            .collect();
        assert_eq!(chains, [pki.chain(), vec![second]]);
        assert_eq!(files::chains(path).unwrap(), chains);
    });
}

#[test]
fn refusing_a_stranger_takes_no_more_work_for_1500_roots() {
    let (pki, model) = (Pki::new(), root("Root 0000").certificate().clone());
    let (chain, now) = (pki.chain(), in_days(0));
    let allocations = [1, 1500].map(|count| {
        let numbered = |number| {
            let name = format!("Root {number:04}");
            let once = replace(&model, b"Root 0000", name.as_bytes());
            Cert::from(replace(&once, b"Root 0000", name.as_bytes()))
        };
        let verifier = Verifier::builder()
            .roots((1..=count).map(numbered))
            .build()
            .unwrap();
        let refuse = || {
            assert_fails(
                verifier.verify(&chain, None, None, now),
                Kind::UnknownIssuer,
                &[],
            )
        };
        refuse();
        allocation_counter::measure(refuse).count_total
    });
    assert_eq!(allocations[0], allocations[1]);
}
