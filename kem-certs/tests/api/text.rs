//! The edges of what parses from text.

use kem_certs::{RevocationReason, Subtree};

use super::*;

#[test]
fn a_prefix_or_a_rare_character_keeps_a_name_s_kind() {
    let longest = format!("{}@example.org", "a".repeat(64));
    for (text, name) in [
        ("email:a@example.org", Name::Email("a@example.org".into())),
        (&longest, Name::Email(longest.clone())),
        ("URI:urn:7", Name::Uri("urn:7".into())),
        ("git+ssh://host", Name::Uri("git+ssh://host".into())),
    ] {
        assert_eq!(text.parse::<Name>().unwrap(), name);
    }
}

#[test]
fn a_bad_name_is_refused_with_the_rule_that_it_breaks() {
    for (text, rule) in [
        ("[::1]:443", "without its port"),
        ("a*.example.org", "whole first label"),
        ("a b@example.org", "user@domain"),
        (&format!("{}@example.org", "a".repeat(65)), "up to 64"),
        ("1a://host", "has a scheme"),
        ("a_b://host", "has a scheme"),
        ("a://<host>", "percent-encodes"),
    ] {
        assert_says(text.parse::<Name>(), &[rule]);
    }
}

#[test]
fn an_international_name_needs_its_feature() {
    let result = "bücher.example".parse::<Name>();
    match cfg!(feature = "idna") {
        true => assert_eq!(result.unwrap(), Name::Dns("xn--bcher-kva.example".into())),
        false => assert_says(result, &["xn-- form"]),
    }
}

#[test]
fn a_network_may_be_one_address_and_reads_back_from_its_ca() {
    let texts = ["example.org", "10.0.0.1/32", "fd00::1/128"];
    let subtrees = texts.map(|text| text.parse::<Subtree>().unwrap());
    let ca = Authority::root(ED25519, &CaParams::new("CA").permit(subtrees.clone())).unwrap();
    assert_eq!(
        CertificateInfo::of(ca.certificate()).unwrap().permitted,
        subtrees
    );
    assert_says("fd00::/129".parse::<Subtree>(), &["prefix length"]);
}

#[test]
fn a_serial_has_up_to_20_bytes_after_a_sign_byte() {
    let longest = "ff".repeat(20);
    assert_eq!(
        format!("00{longest}").parse::<Serial>().unwrap().as_bytes(),
        [0xff; 20]
    );
    for text in ["", "xy", &format!("00ff{longest}")] {
        assert_says(text.parse::<Serial>(), &["up to 20 bytes"]);
    }
}

#[test]
fn purposes_and_reasons_parse_in_any_case() {
    let purposes = ["Server", "CLIENT"].map(|text| text.parse::<Purpose>().unwrap());
    assert_eq!(purposes, [Purpose::Server, Purpose::Client]);
    assert_says("both".parse::<Purpose>(), &["server or client"]);
    let reason = "keyCompromise".parse::<RevocationReason>();
    assert_eq!(reason.unwrap(), RevocationReason::KeyCompromise);
    assert_says("bored".parse::<RevocationReason>(), &["superseded"]);
}
