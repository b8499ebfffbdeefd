//! What a CA refuses to be or to write, and the details of what it does write.

use kem_certs::enroll::Request;
use kem_certs::{CrlParams, Revocation, RevocationReason};

use super::editing::*;
use super::enroll::der;
use super::*;

#[test]
fn an_authority_needs_its_own_key_and_the_right_to_issue() {
    let pki = Pki::new();
    let load = |cert: Cert, key: &PrivateKey| Authority::from_parts(vec![cert], key.clone());
    let (ca, key) = (pki.ca.certificate().clone(), pki.ca.key());
    assert_says(
        Authority::from_parts(vec![], key.clone()),
        &["does not belong"],
    );
    assert_says(load(ca.clone(), pki.root.key()), &["does not belong"]);
    let with_a_kem_key = resigned(&ca, pki.root.key(), |body| {
        body[SPKI] = pki.key.public_key().spki().into();
    });
    for result in [
        load(with_a_kem_key, &pki.key),
        load(pki.ca_with(BASIC_CONSTRAINTS, None), key),
        load(pki.ca_with(KEY_USAGE, Some(ONLY_SIGNATURES)), key),
    ] {
        assert_says(result, &["Test CA", "may not sign certificates"]);
    }
}

#[test]
fn a_ca_s_name_has_1_to_64_printable_characters() {
    let root = |name: &str| Authority::root(ED25519, &CaParams::new(name));
    for name in ["x", &"é".repeat(64)] {
        root(name).unwrap();
    }
    for name in ["", &"x".repeat(65), "a\nb"] {
        assert_says(root(name), &["1 to 64 printable"]);
    }
}

#[test]
fn a_certificate_may_last_for_one_second_but_no_less() {
    let pki = Pki::new();
    let end = CertificateInfo::of(pki.ca.certificate()).unwrap().not_after;
    let issue = |from, to| {
        let params = server(&[HOST]).validity(from, to);
        pki.ca.issue(pki.key.public_key(), &params)
    };
    issue(end, end).unwrap();
    assert_says(
        issue(end, at(end.as_secs() - 1)),
        &["ends before it starts"],
    );
}

#[test]
fn the_longest_certificate_has_65535_bytes() {
    let pki = Pki::new();
    let issue = |len: usize| {
        let name = Name::Uri(format!("urn:{}", "a".repeat(len)));
        pki.ca.issue(
            pki.key.public_key(),
            &LeafParams::new(Purpose::Client, [name]),
        )
    };
    let room = 1000 + 0xffff - issue(1000).unwrap().len();
    assert_eq!(issue(room).unwrap().len(), 0xffff);
    assert_says(issue(room + 1), &["64 KiB"]);
}

/// The last arc of each critical extension in a list.
fn critical(extensions: &[u8]) -> Vec<u8> {
    let extensions = fields(extensions).into_iter().map(|each| fields(&each));
    let critical = extensions.filter(|parts| parts.len() == 3);
    critical.map(|parts| *parts[0].last().unwrap()).collect()
}

fn critical_in(signed: &[u8]) -> Vec<u8> {
    critical(&fields(body(signed).last().unwrap())[0])
}

#[test]
fn the_subject_is_the_first_name_that_fits_or_else_the_names_are_critical() {
    let pki = Pki::new();
    let [fits, too_long] = [60, 61].map(|len| format!("{}.org", "a".repeat(len)));
    for (hosts, subject, critical) in [
        (["10.0.0.1", &fits], format!("CN={fits}"), &[KEY_USAGE][..]),
        (
            ["10.0.0.1", &too_long],
            String::new(),
            &[ALT_NAMES, KEY_USAGE],
        ),
    ] {
        let leaf = pki.ca.issue(pki.key.public_key(), &server(&hosts)).unwrap();
        assert_eq!(CertificateInfo::of(&leaf).unwrap().subject, subject);
        assert_eq!(critical_in(&leaf), critical);

        let request = Request::new(pki.ca.key(), &names(&hosts)).unwrap();
        let marked = [6, 3, 0x55, 0x1d, ALT_NAMES, 1, 1, 0xff];
        let found = der(&request.to_pem())
            .windows(8)
            .any(|bytes| bytes == marked);
        assert_eq!(found, subject.is_empty());
    }
}

#[test]
fn a_ca_s_limits_are_critical_and_nothing_in_a_crl_is() {
    const NAME_CONSTRAINTS: u8 = 30;
    let params = CaParams::new("CA").permit(["example.org".parse().unwrap()]);
    let ca = Authority::root(ED25519, &params).unwrap();
    let expected = [BASIC_CONSTRAINTS, KEY_USAGE, NAME_CONSTRAINTS];
    assert_eq!(critical_in(ca.certificate()), expected);

    let entries = [RevocationReason::Unspecified, RevocationReason::Superseded]
        .map(|reason| Revocation::new("07".parse().unwrap(), in_days(0), reason));
    let crl = ca.crl(&CrlParams::new(1, entries)).unwrap();
    let entries = fields(&body(&crl)[5]);
    assert_eq!(fields(&entries[0]).len(), 2, "no reason, so no extensions");
    assert!(critical(&fields(&entries[1])[2]).is_empty() && critical_in(&crl).is_empty());
}
