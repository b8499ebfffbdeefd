//! What is checked before files go into service.

use kem_certs::{Credential, VerifyErrorKind as Kind};

use super::crl_scope::{Crl, dated, empty_crl};
use super::editing::*;
use super::*;

fn credential(pki: &Pki, bundle: &[&Cert]) -> Credential {
    Credential::new(bundle.iter().copied().cloned().collect(), pki.key.clone()).unwrap()
}

fn damaged<T: From<Vec<u8>>>(der: &[u8]) -> T {
    let mut der = der.to_vec();
    *der.iter_mut().nth_back(40).unwrap() ^= 1;
    der.into()
}

fn with_crls(pki: &Pki, crls: &[&Crl]) -> Verifier {
    pki.builder()
        .crls(crls.iter().copied().cloned())
        .build()
        .unwrap()
}

fn not_after(cert: &Cert) -> UnixTime {
    CertificateInfo::of(cert).unwrap().not_after
}

#[test]
fn our_own_chain_must_be_sound_valid_and_fit_for_its_purpose() {
    let pki = Pki::new();
    let (leaf, ca, root) = (&pki.leaf, pki.ca.certificate(), pki.root.certificate());
    let fault = |bundle: &[&Cert], verifier| {
        let result = credential(&pki, bundle).check(Purpose::Server, verifier, in_days(0));
        result.err().map(|error| error.kind())
    };
    let client_auth = [0x30, 10, 6, 8, 0x2b, 6, 1, 5, 5, 7, 3, 2];
    let only_net = tlv(0x30, &tlv(0xa0, &tlv(0x30, &tlv(0x82, b"example.net"))));
    assert_eq!(fault(&[leaf, ca, root], None), None);
    assert_eq!(fault(&[leaf], None), None);
    for (bundle, kind) in [
        ([&redated(leaf, &pki.ca, [-9, -1]), ca], Kind::Expired),
        ([&redated(leaf, &pki.ca, [1, 9]), ca], Kind::NotYetValid),
        ([leaf, &redated(ca, &pki.root, [-9, -1])], Kind::Expired),
        ([&damaged(leaf), ca], Kind::BadSignature),
        (
            [&pki.leaf_with(EXTENDED_KEY_USAGE, Some(&client_auth)), ca],
            Kind::WrongPurpose,
        ),
        (
            [leaf, &pki.ca_with(EXTENDED_KEY_USAGE, Some(&client_auth))],
            Kind::WrongPurpose,
        ),
        (
            [&pki.leaf_with(KEY_USAGE, Some(ONLY_SIGNATURES)), ca],
            Kind::WrongKeyUsage,
        ),
        (
            [leaf, &pki.ca_with(KEY_USAGE, Some(ONLY_SIGNATURES))],
            Kind::WrongKeyUsage,
        ),
        (
            [leaf, &pki.ca_with(NAME_CONSTRAINTS, Some(&only_net))],
            Kind::ConstraintViolated,
        ),
    ] {
        assert_eq!(fault(&bundle, None), Some(kind));
    }

    // The last signature can be checked only with the root, and a namesake is not the root.
    let (broken, namesake) = (damaged(ca), Pki::new().root_with(KEY_ID, None));
    let [ours, theirs] = [root, &namesake].map(|root| trusting(&[root]).build().unwrap());
    assert_eq!(
        fault(&[leaf, &broken, root], None),
        Some(Kind::BadSignature)
    );
    assert_eq!(
        fault(&[leaf, &broken], Some(&ours)),
        Some(Kind::BadSignature)
    );
    assert_eq!(fault(&[leaf, ca], Some(&theirs)), None);
    assert_eq!(fault(&[leaf, &broken, ca], Some(&ours)), None);
}

#[test]
fn an_expired_cross_certificate_counts_only_on_the_way_to_a_known_root() {
    let (pki, former) = (Pki::new(), root("Former"));
    let cross = redated(
        &cross_signed(pki.root.certificate(), &former),
        &former,
        [-9, 5],
    );
    let long = [&pki.leaf, pki.ca.certificate(), &cross];
    let check =
        |bundle: &[&Cert], day| credential(&pki, bundle).check(Purpose::Server, None, in_days(day));
    assert_eq!(check(&long, 0), Ok(not_after(&cross)));
    assert_eq!(check(&long, 6), Ok(not_after(&pki.leaf)));
    let rooted = [&long[..], &[former.certificate()]].concat();
    assert_says(check(&rooted, 6), &["Test Root", "expired"]);
}

#[test]
fn a_new_chain_may_not_lose_its_intermediate() {
    let pki = Pki::new();
    let old = credential(&pki, &[&pki.leaf, pki.ca.certificate()]);
    let replaces = |bundle: &[&Cert]| credential(&pki, bundle).check_replaces(&old, in_days(0));
    assert_says(
        replaces(&[&pki.leaf]),
        &["without its intermediate", "Test CA"],
    );
    replaces(&[&pki.leaf, pki.ca.certificate()]).unwrap();
    replaces(&[&pki
        .root
        .issue(pki.key.public_key(), &server(&[HOST]))
        .unwrap()])
    .unwrap();
}

#[test]
fn a_leaf_of_a_new_ca_must_bring_that_ca() {
    let pki = Pki::new();
    let old = credential(&pki, &[&pki.leaf, pki.ca.certificate()]);
    let replaces = |bundle: &[&Cert]| credential(&pki, bundle).check_replaces(&old, in_days(0));
    let next = pki.root.intermediate(ED25519, &CaParams::new("Next"));
    for ca in [next.unwrap(), root("Next")] {
        let leaf = ca.issue(pki.key.public_key(), &server(&[HOST])).unwrap();
        assert_says(replaces(&[&leaf]), &["without its issuer", "Next"]);
        assert_says(replaces(&[&leaf, pki.ca.certificate()]), &["Next"]);
        replaces(&[&leaf, ca.certificate()]).unwrap();
    }
}

#[test]
fn a_verifier_is_unfit_while_no_peer_can_pass() {
    let (pki, other) = (Pki::new(), Pki::new());
    let (of_root, of_ca) = (
        dated(&pki.root, 1, [-1, 20], &[]),
        dated(&pki.ca, 1, [-1, 10], &[]),
    );
    let check = |crls: &[&Crl], day| with_crls(&pki, crls).check(&pki.chain(), in_days(day));
    check(&[], 0).unwrap();
    check(&[&of_root, &of_ca], 0).unwrap();
    check(&[&of_root], 15).unwrap();
    check(&[&of_root, &of_ca, &dated(&other.ca, 1, [-9, -1], &[])], 0).unwrap();
    assert_says(check(&[], 4000), &["Test Root", "expired"]);
    assert_says(check(&[&of_root, &of_ca], 15), &["Test CA", "expired"]);
    assert_says(check(&[&of_root, &of_ca], 25), &["Test Root", "expired"]);
    let with_ca = trusting(&[pki.root.certificate(), pki.ca.certificate()]);
    let with_ca = with_ca
        .crls([of_root.clone(), of_ca.clone()])
        .build()
        .unwrap();
    with_ca.check(&[], in_days(0)).unwrap();
    assert_says(with_ca.check(&[], in_days(15)), &["Test CA", "expired"]);
    assert_says(check(&[&of_ca], 0), &["none of the CRLs", "Test Root"]);
    assert_says(
        check(&[&empty_crl(&other.root, 1)], 0),
        &["none of the CRLs"],
    );
    assert_says(
        check(&[&damaged(&of_root), &of_ca], 0),
        &["Test Root", "signature"],
    );
    assert_says(
        check(&[&of_root, &damaged(&of_ca)], 0),
        &["Test CA", "signature"],
    );
}

#[test]
fn new_crls_never_go_back_or_cover_less() {
    let pki = Pki::new();
    let of_root = empty_crl(&pki.root, 1);
    let of_ca = |number, days| dated(&pki.ca, number, days, &[&pki.leaf]);
    let current = of_ca(5, [-2, 9]);
    let old = with_crls(&pki, &[&of_root, &current]);
    let replaces = |crls: &[&Crl]| with_crls(&pki, crls).check_replaces(&old, &[], in_days(0));
    replaces(&[&of_root, &current]).unwrap();
    replaces(&[&of_root, &of_ca(4, [-3, 9]), &of_ca(6, [-1, 9])]).unwrap();
    let only_cas: Crl = with_extension(
        &of_ca(6, [-1, 9]),
        pki.ca.key(),
        CRL_SCOPE,
        Some(&[0x30, 3, 0x82, 1, 0xff]),
    );
    for (crl, cause) in [
        (of_ca(4, [-1, 9]), "never goes back"),
        (dated(&pki.ca, 5, [-3, 9], &[]), "never goes back"),
        (of_ca(6, [-3, -1]), "expired"),
        (of_ca(6, [7, 9]), "not valid before"),
        (only_cas, "not among the new"),
        (empty_crl(&Pki::new().ca, 9), "not among the new"),
    ] {
        assert_says(replaces(&[&of_root, &crl]), &["Test CA", cause]);
    }
    assert_says(replaces(&[&current]), &["Test Root", "not among the new"]);
    assert_says(replaces(&[]), &["not among the new"]);
    let same_second = resigned(&current, pki.ca.key(), |body| drop(body.remove(5)));
    assert_says(replaces(&[&of_root, &same_second]), &["never goes back"]);
}

#[test]
fn a_new_crl_is_checked_under_the_ca_that_an_earlier_verifier_has_seen() {
    let pki = Pki::new();
    let (of_root, of_ca) = (empty_crl(&pki.root, 1), empty_crl(&pki.ca, 1));
    let [first, second] = [(); 2].map(|()| with_crls(&pki, &[&of_root, &of_ca]));
    first.verify(&pki.chain(), None, None, in_days(0)).unwrap();
    second.check_replaces(&first, &[], in_days(0)).unwrap();
    let third = with_crls(&pki, &[&of_root, &damaged(&empty_crl(&pki.ca, 2))]);
    assert_says(
        third.check_replaces(&second, &[], in_days(0)),
        &["Test CA", "signature"],
    );
}

#[test]
fn a_crl_may_go_with_its_ca_or_once_it_has_expired() {
    let (pki, other) = (Pki::new(), Pki::new());
    let of_root = empty_crl(&pki.root, 1);
    let old = with_crls(&pki, &[&of_root, &dated(&pki.ca, 1, [-1, 9], &[])]);
    let revoking = dated(&pki.root, 2, [0, 9], &[pki.ca.certificate()]);
    let (only_root, moved) = (
        with_crls(&pki, &[&of_root]),
        with_crls(&other, &[&empty_crl(&other.root, 1)]),
    );
    // First without the intermediate's certificate, since a check that has it leaves it known.
    for cas in [&[][..], &pki.chain()] {
        assert_says(
            only_root.check_replaces(&old, cas, in_days(0)),
            &["Test CA"],
        );
        only_root.check_replaces(&old, cas, in_days(10)).unwrap();
        moved.check_replaces(&old, cas, in_days(0)).unwrap();
        with_crls(&pki, &[&revoking])
            .check_replaces(&old, cas, in_days(0))
            .unwrap();
    }
    let revoking_another = dated(&pki.root, 2, [0, 9], &[&pki.leaf]);
    let result = with_crls(&pki, &[&revoking_another]).check_replaces(&old, &[], in_days(0));
    assert_says(result, &["Test CA"]);
}

#[test]
fn expiries_leave_out_what_has_been_replaced() {
    let (pki, other) = (Pki::new(), root("Other"));
    let renewed = pki.root.certificate();
    let (replaced, brief) = (
        redated(renewed, &pki.root, [-9, 2]),
        redated(other.certificate(), &other, [-9, 5]),
    );
    let verifier = trusting(&[&replaced, renewed, &brief]).build().unwrap();
    let ends = [0, 6, 9000].map(|day| verifier.root_expiry(in_days(day)));
    assert_eq!(ends, [&brief, renewed, renewed].map(not_after));

    let crls = [
        dated(&pki.ca, 1, [-2, 3], &[]),
        dated(&pki.ca, 2, [-1, 9], &[]),
        empty_crl(&pki.root, 1),
    ];
    let verifier = with_crls(&pki, &crls.each_ref());
    let end = kem_certs::CrlInfo::of(&crls[1]).unwrap().next_update;
    assert_eq!(verifier.crl_expiry(&crls, in_days(0)), end);
    assert_eq!(verifier.crl_expiry(&crls[..1], in_days(0)), None);
}
