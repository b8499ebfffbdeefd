use kem_certs::pki_types::CertificateRevocationListDer;
use kem_certs::{CrlInfo, CrlParams, Revocation, RevocationReason, VerifyErrorKind as Kind};

use super::*;

type Crl = CertificateRevocationListDer<'static>;

fn crl(issuer: &Authority, number: u64, revoked: &[&Cert]) -> Crl {
    let entry =
        |cert: &&Cert| Revocation::new(serial(cert), in_days(0), RevocationReason::KeyCompromise);
    issuer
        .crl(&CrlParams::new(number, revoked.iter().map(entry)))
        .unwrap()
}

fn verify(pki: &Pki, crls: &[&Crl]) -> Result<VerifiedLeaf, VerifyError> {
    let verifier = pki
        .builder()
        .crls(crls.iter().copied().cloned())
        .build()
        .unwrap();
    let check = || verifier.verify_server(&pki.chain(), &host(HOST), in_days(0));
    assert_eq!(
        check().err(),
        check().err(),
        "a remembered CRL signature changes nothing"
    );
    check()
}

fn kind(pki: &Pki, crls: &[&Crl]) -> Option<Kind> {
    verify(pki, crls).err().map(|error| error.kind())
}

#[test]
fn a_revoked_leaf_or_intermediate_is_refused() {
    let pki = Pki::new();
    let (root, ca) = (crl(&pki.root, 1, &[]), crl(&pki.ca, 1, &[]));
    let expiry = [&root, &ca].map(|crl| CrlInfo::of(crl).unwrap().next_update.unwrap().as_secs());
    assert_eq!(
        verify(&pki, &[&root, &ca]).unwrap().valid_until(),
        at(expiry[0].min(expiry[1]) - 1)
    );

    let leaf_revoked = crl(&pki.ca, 2, &[&pki.leaf]);
    assert_eq!(kind(&pki, &[&root, &leaf_revoked]), Some(Kind::Revoked));
    assert_says(
        verify(&pki, &[&root, &leaf_revoked]),
        &[HOST, "key-compromise"],
    );
    assert_says(
        verify(&pki, &[&crl(&pki.root, 2, &[pki.ca.certificate()])]),
        &["Test CA", "revoked"],
    );
}

#[test]
fn a_revoked_intermediate_is_refused_even_if_it_is_among_the_roots() {
    let pki = Pki::new();
    let lower = pki.ca.intermediate(ED25519, &CaParams::new("Low")).unwrap();
    let deep = lower.issue(pki.key.public_key(), &server(&[HOST])).unwrap();
    let (root, ca) = (pki.root.certificate(), pki.ca.certificate());
    for revoked in [&[][..], &[ca]] {
        let crls = [
            crl(&pki.root, 1, revoked),
            crl(&pki.ca, 1, &[]),
            crl(&lower, 1, &[]),
        ];
        for (roots, first) in [
            (&[root, ca][..], &pki.leaf),
            (&[root, ca], ca),
            (&[ca], &pki.leaf),
            (&[root, ca, lower.certificate()], &deep),
        ] {
            let verifier = trusting(roots).crls(crls.clone()).build().unwrap();
            let result = verifier.verify(&pki.chain_of(first.clone()), None, None, in_days(0));
            assert_eq!(
                result.err().map(|error| error.kind()),
                revoked.first().map(|_| Kind::Revoked)
            );
        }
    }
}

#[test]
fn every_certificate_needs_an_unexpired_crl() {
    let pki = Pki::new();
    let (root, ca) = (crl(&pki.root, 1, &[]), crl(&pki.ca, 1, &[]));
    assert_eq!(kind(&pki, &[&root]), Some(Kind::RevocationUnknown));
    assert_eq!(kind(&pki, &[&ca]), Some(Kind::RevocationUnknown));
    let expired = pki
        .ca
        .crl(&CrlParams::new(2, []).validity(in_days(-2), in_days(-1)))
        .unwrap();
    assert_says(
        verify(&pki, &[&root, &ca, &expired]),
        &["Test CA", "expired"],
    );
}

#[test]
fn the_highest_number_wins_in_any_order() {
    let pki = Pki::new();
    let root = crl(&pki.root, 1, &[]);
    let [old, new, newest] = [
        crl(&pki.ca, 255, &[]),
        crl(&pki.ca, 256, &[&pki.leaf]),
        crl(&pki.ca, 257, &[]),
    ];
    assert_eq!(kind(&pki, &[&root, &old, &new]), Some(Kind::Revoked));
    assert_eq!(kind(&pki, &[&new, &old, &root]), Some(Kind::Revoked));
    assert_eq!(kind(&pki, &[&new, &newest, &root]), None);
}

#[test]
fn only_the_issuer_s_own_intact_crl_counts() {
    let (pki, namesake) = (Pki::new(), Pki::new());
    let (root, ca) = (crl(&pki.root, 1, &[]), crl(&pki.ca, 1, &[]));
    let foreign = crl(&namesake.ca, 9, &[&pki.leaf]);
    assert_eq!(kind(&pki, &[&root, &foreign, &ca]), None);
    assert_eq!(
        kind(&pki, &[&root, &foreign]),
        Some(Kind::RevocationUnknown)
    );

    let edited = replace(
        &crl(&pki.ca, 2, &[&pki.leaf]),
        serial(&pki.leaf).as_bytes(),
        &[0x41; 16],
    )
    .into();
    assert_says(verify(&pki, &[&root, &ca, &edited]), &["signature"]);
}

#[test]
fn a_crl_reads_back_and_a_serial_with_its_top_bit_set_stays_positive() {
    let entry = Revocation::new(
        "80:01".parse().unwrap(),
        at(1_700_000_000),
        RevocationReason::Superseded,
    );
    let plain = Revocation::new(
        "0x7".parse().unwrap(),
        at(4_000_000_000),
        RevocationReason::Unspecified,
    );
    let crl = Pki::new()
        .ca
        .crl(&CrlParams::new(u64::MAX, [entry.clone(), plain.clone()]))
        .unwrap();
    assert!(crl.windows(5).any(|bytes| bytes == [2, 3, 0, 0x80, 1]));
    let info = CrlInfo::of(&crl).unwrap();
    assert_eq!(
        (info.number, info.revocations),
        (Some(u64::MAX.into()), vec![entry, plain])
    );
}

#[test]
fn no_crl_ends_before_it_starts() {
    let params = CrlParams::new(1, []).validity(in_days(1), in_days(0));
    assert_says(Pki::new().ca.crl(&params), &["ends before it starts"]);
}
