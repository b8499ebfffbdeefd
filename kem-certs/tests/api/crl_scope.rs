//! Which CRL speaks for a certificate, and for how long.

use kem_certs::pki_types::CertificateRevocationListDer;
use kem_certs::{CrlParams, Revocation, RevocationReason, VerifyErrorKind as Kind, files};

use super::editing::*;
use super::*;

pub(super) type Crl = CertificateRevocationListDer<'static>;

pub(super) fn empty_crl(issuer: &Authority, number: u64) -> Crl {
    issuer.crl(&CrlParams::new(number, [])).unwrap()
}

/// A CRL that is valid between two days, counted from now.
pub(super) fn dated(issuer: &Authority, number: u64, days: [i64; 2], revoked: &[&Cert]) -> Crl {
    let entry = |cert: &&Cert| Revocation::new(serial(cert), at(1), RevocationReason::Superseded);
    let params = CrlParams::new(number, revoked.iter().map(entry));
    let midnight = |day| at(in_days(day).as_secs() / DAY as u64 * DAY as u64);
    let params = params.validity(midnight(days[0]), in_days(days[1]));
    issuer.crl(&params).unwrap()
}

/// The verdict on the leaf under these CRLs of its issuer, which is the same in reverse order.
fn verdict<const N: usize>(pki: &Pki, chain: &[Cert], mut crls: [&Crl; N]) -> Option<Kind> {
    let [forwards, backwards] = [(); 2].map(|()| {
        crls.reverse();
        let builder = pki.builder().crls([empty_crl(&pki.root, 1)]);
        let verifier = builder.crls(crls.map(Clone::clone)).build().unwrap();
        refusal(&verifier, chain, in_days(0))
    });
    assert_eq!(forwards, backwards);
    forwards
}

fn without_key_id(issuer: &Authority, number: u64) -> Crl {
    with_extension(
        &empty_crl(issuer, number),
        issuer.key(),
        ISSUER_KEY_ID,
        None,
    )
}

fn refusal(verifier: &Verifier, chain: &[Cert], now: UnixTime) -> Option<Kind> {
    let result = verifier.verify_server(chain, &host(HOST), now);
    result.err().map(|error| error.kind())
}

/// A distribution point (RFC 5280 sections 4.2.1.13 and 5.2.5), with further fields after its name.
fn point(uri: &str, more: &[u8]) -> Vec<u8> {
    let name = tlv(0xa0, &tlv(0xa0, &tlv(0x86, uri.as_bytes())));
    tlv(0x30, &[&name, more].concat())
}

#[test]
fn a_partial_crl_covers_only_its_own_kind_of_certificate() {
    let pki = Pki::new();
    let (leaves, cas) = ([0x81, 1, 0xff], [0x82, 1, 0xff]);
    let scoped = |issuer: &Authority, only: [u8; 3]| -> Crl {
        let scope = tlv(0x30, &only);
        with_extension(&empty_crl(issuer, 1), issuer.key(), CRL_SCOPE, Some(&scope))
    };
    for (of_root, of_ca, expected) in [
        (cas, leaves, None),
        (leaves, leaves, Some(Kind::RevocationUnknown)),
        (cas, cas, Some(Kind::RevocationUnknown)),
    ] {
        let crls = [scoped(&pki.root, of_root), scoped(&pki.ca, of_ca)];
        let verifier = pki.builder().crls(crls).build().unwrap();
        assert_eq!(refusal(&verifier, &pki.chain(), in_days(0)), expected);
    }
}

#[test]
fn a_partial_crl_covers_only_its_own_distribution_point() {
    let pki = Pki::new();
    let scope = point("crl:a", &[]);
    let partial = with_extension(
        &empty_crl(&pki.ca, 1),
        pki.ca.key(),
        CRL_SCOPE,
        Some(&scope),
    );
    let crls = [empty_crl(&pki.root, 1), partial];
    let verifier = pki.builder().crls(crls).build().unwrap();
    let (some_reasons, other_issuer) = ([0x81, 2, 6, 0x40], tlv(0xa2, &tlv(0x86, b"ca:b")));
    for (points, covered) in [
        (point("crl:a", &[]), true),
        ([point("crl:b", &[]), point("crl:a", &[])].concat(), true),
        (point("crl:b", &[]), false),
        (point("crl:a", &some_reasons), false),
        (point("crl:a", &other_issuer), false),
        (tlv(0x30, &other_issuer), false),
        (UNREADABLE.into(), false),
    ] {
        let leaf = pki.leaf_with(CRL_POINTS, Some(&tlv(0x30, &points)));
        assert_eq!(
            refusal(&verifier, &pki.chain_of(leaf), in_days(0)),
            (!covered).then_some(Kind::RevocationUnknown),
            "{points:x?}"
        );
    }
}

#[test]
fn a_crl_without_a_key_identifier_goes_by_name_and_signature() {
    let pki = Pki::new();
    let crls = [without_key_id(&pki.root, 2), without_key_id(&pki.ca, 1)];
    let verifier = pki.builder().crls(crls).build().unwrap();
    assert!(verifier.has_crls() && !pki.builder().build().unwrap().has_crls());
    assert_eq!(refusal(&verifier, &pki.chain(), in_days(0)), None);

    // The signature that has just verified says nothing about another CA of that name.
    let namesake = pki
        .root
        .intermediate(ED25519, &CaParams::new("Test CA"))
        .unwrap();
    let leaf = namesake.issue(pki.key.public_key(), &server(&[HOST]));
    let chain = [leaf.unwrap(), namesake.certificate().clone()];
    let result = verifier.verify_server(&chain, &host(HOST), in_days(0));
    assert_fails(result, Kind::RevocationUnknown, &["signature"]);
}

#[test]
fn the_signer_of_a_crl_needs_that_key_usage() {
    let pki = Pki::new();
    let only_certificates = pki.ca_with(KEY_USAGE, Some(&[3, 2, 2, 4]));
    let crls = [empty_crl(&pki.root, 1), empty_crl(&pki.ca, 1)];
    let verifier = pki.builder().crls(crls).build().unwrap();
    let chain = [pki.leaf, only_certificates];
    let result = verifier.verify_server(&chain, &host(HOST), in_days(0));
    assert_fails(result, Kind::WrongKeyUsage, &["Test CA", "cRLSign"]);
}

#[test]
fn a_crl_has_run_out_at_its_next_update() {
    let (pki, end) = (Pki::new(), in_days(1));
    let params = CrlParams::new(1, []).validity(in_days(0), end);
    let crls = [empty_crl(&pki.root, 1), pki.ca.crl(&params).unwrap()];
    let verifier = pki.builder().crls(crls).build().unwrap();
    assert_eq!(
        [at(end.as_secs() - 1), end].map(|now| refusal(&verifier, &pki.chain(), now)),
        [None, Some(Kind::RevocationUnknown)]
    );
}

#[test]
fn numbers_compare_only_within_one_scope() {
    let pki = Pki::new();
    let scoped = |crl: Crl, scope: &[u8]| -> Crl {
        with_extension(&crl, pki.ca.key(), CRL_SCOPE, Some(scope))
    };
    let revoking = dated(&pki.ca, 1, [-1, 9], &[&pki.leaf]);
    let elsewhere = scoped(empty_crl(&pki.ca, 2), &point("crl:b", &[]));
    let chain = pki.chain();
    assert_eq!(
        verdict(&pki, &chain, [&revoking, &elsewhere]),
        Some(Kind::Revoked)
    );
    // A CRL for a point says nothing of a certificate that names none.
    assert_eq!(
        verdict(&pki, &chain, [&elsewhere]),
        Some(Kind::RevocationUnknown)
    );

    let named = pki.leaf_with(CRL_POINTS, Some(&tlv(0x30, &point("crl:b", &[]))));
    let named = pki.chain_of(named);
    assert_eq!(verdict(&pki, &named, [&elsewhere]), None);
    assert_eq!(
        verdict(&pki, &named, [&revoking, &elsewhere]),
        Some(Kind::Revoked)
    );

    // A serial number is its issuer's, so a revocation counts from any scope.
    let misfiled = scoped(revoking, &point("crl:c", &[]));
    let full = empty_crl(&pki.ca, 3);
    assert_eq!(
        verdict(&pki, &chain, [&misfiled, &full]),
        Some(Kind::Revoked)
    );

    let issuer = tlv(0xa4, &body(&pki.leaf)[ISSUER]);
    let by_issuer = scoped(full, &tlv(0x30, &tlv(0xa0, &tlv(0xa0, &issuer))));
    assert_eq!(verdict(&pki, &chain, [&by_issuer]), None);
}

#[test]
fn a_crl_from_the_future_can_revoke_but_not_vouch() {
    let pki = Pki::new();
    let (chain, leaf) = (pki.chain(), [&pki.leaf]);
    let [clean, revoking] = [&[][..], &leaf].map(|list| dated(&pki.ca, 1, [-1, 9], list));
    let [next_clean, next_revoking] = [&[][..], &leaf].map(|list| dated(&pki.ca, 2, [7, 20], list));
    assert_eq!(
        verdict(&pki, &chain, [&revoking, &next_clean]),
        Some(Kind::Revoked)
    );
    assert_eq!(
        verdict(&pki, &chain, [&clean, &next_revoking]),
        Some(Kind::Revoked)
    );
    assert_eq!(verdict(&pki, &chain, [&clean, &next_clean]), None);
    assert_eq!(
        verdict(&pki, &chain, [&next_clean]),
        Some(Kind::RevocationUnknown)
    );

    let start = in_days(1).as_secs();
    let params = CrlParams::new(1, []).validity(at(start), in_days(9));
    let crls = [empty_crl(&pki.root, 1), pki.ca.crl(&params).unwrap()];
    let verifier = pki.builder().crls(crls).build().unwrap();
    assert_eq!(refusal(&verifier, &chain, at(start - 300)), None);
    let early = verifier.verify_server(&chain, &host(HOST), at(start - 301));
    assert_fails(
        early,
        Kind::RevocationUnknown,
        &["not valid before", "clock"],
    );
}

#[test]
fn crls_without_a_number_go_by_their_time() {
    let pki = Pki::new();
    let unnumbered = |crl: Crl| -> Crl { with_extension(&crl, pki.ca.key(), CRL_NUMBER, None) };
    let version_1 = |crl: Crl| -> Crl {
        resigned(&crl, pki.ca.key(), |body| {
            body.remove(0);
            body.pop();
            if let Some(list) = body.get_mut(4) {
                *list = edited(list, |all| all[0] = edited(&all[0], |one| one.truncate(2)));
            }
        })
    };
    for form in [&unnumbered as &dyn Fn(Crl) -> Crl, &version_1] {
        let crl = |day, revoked: &[&Cert]| form(dated(&pki.ca, 1, [day, 9], revoked));
        let (chain, revoking) = (pki.chain(), crl(-2, &[&pki.leaf]));
        assert_eq!(verdict(&pki, &chain, [&crl(-3, &[])]), None);
        assert_eq!(verdict(&pki, &chain, [&revoking, &crl(-1, &[])]), None);
        // Of two from the same second, neither hides the other.
        for other in [crl(-3, &[]), crl(-2, &[]), dated(&pki.ca, 9, [-3, 9], &[])] {
            assert_eq!(
                verdict(&pki, &chain, [&revoking, &other]),
                Some(Kind::Revoked)
            );
        }
    }
}

#[test]
fn a_crl_that_no_verifier_takes_is_refused_with_its_file_and_cause() {
    let pki = Pki::new();
    let (crl, key) = (dated(&pki.ca, 1, [-1, 9], &[&pki.leaf]), pki.ca.key());
    let with = |arc, value: &[u8]| -> Crl { with_extension(&crl, key, arc, Some(value)) };
    let scope = |field: &[u8]| with(CRL_SCOPE, &tlv(0x30, field));
    let in_entry = |arc: u8, critical: &[u8]| -> Crl {
        let extension = [&tlv(6, &[0x55, 0x1d, arc]), critical, &tlv(4, UNREADABLE)].concat();
        resigned(&crl, key, |body| {
            body[5] = edited(&body[5], |all| {
                all[0] = edited(&all[0], |one| one[2] = tlv(0x30, &tlv(0x30, &extension)));
            });
        })
    };
    let twice = resigned(&crl, key, |body| {
        body[6] = edited(&body[6], |list| {
            list[0] = edited(&list[0], |all| all.push(all[0].clone()))
        });
    });
    for (crl, cause) in [
        (with(27, &[2, 1, 1]), "a delta CRL"),
        (with(99, UNREADABLE), "critical extension 2.5.29.99"),
        (scope(&[0x83, 2, 6, 0x40]), "only some reasons"),
        (scope(&[0x84, 1, 0xff]), "an indirect CRL"),
        (scope(&[0x85, 1, 0xff]), "attribute certificates"),
        (scope(&tlv(0xa0, &tlv(0xa1, &[]))), "relative name"),
        (in_entry(29, &[]), "an indirect CRL"),
        (in_entry(99, &[1, 1, 0xff]), "critical extension 2.5.29.99"),
        (
            resigned(&crl, key, |body| drop(body.remove(4))),
            "nextUpdate",
        ),
        (
            resigned(&crl, key, |body| body[0] = tlv(2, &[2])),
            "version",
        ),
        (
            resigned(&crl, key, |body| body[1] = UNREADABLE.into()),
            "two signature algorithms",
        ),
        (twice, "twice"),
    ] {
        let result = super::files::with_file(&crl, |path| files::crls(path));
        assert_says(result, &["input: ", "Test CA", cause]);
    }
}
