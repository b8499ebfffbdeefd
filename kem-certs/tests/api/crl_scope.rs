//! Which CRL speaks for a certificate, and for how long.

use kem_certs::pki_types::CertificateRevocationListDer;
use kem_certs::{CrlParams, VerifyErrorKind as Kind};

use super::editing::*;
use super::*;

type Crl = CertificateRevocationListDer<'static>;

fn empty_crl(issuer: &Authority, number: u64) -> Crl {
    issuer.crl(&CrlParams::new(number, [])).unwrap()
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
        let scope = point("crl:a", &only);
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
