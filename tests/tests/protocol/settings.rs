//! The edges of what can be configured, and what follows from it.

use std::collections::HashSet;
use std::sync::Arc;

use kem_suite::Group;
use kemtls_core::CipherSuite::{Aes128GcmSha256, Aes256GcmSha384};
use kemtls_core::{
    Alert, Authentication, ChainVerifier, CipherSuite, ClientConfig, ConfigError, Mode,
    OfferStatus, Side, Standing,
};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{Pki, serving, stored};
use kemtls_tests::wiretap::Wiretap;

use crate::editing::{CERTIFICATE_SCHEMES, CLIENT_HELLO, GROUPS, SCHEMES, first};
use crate::modes::{Scenario, scenario};

#[test]
fn a_list_of_algorithms_must_leave_one_for_handshakes() {
    let pki = Pki::default();
    for (algorithm, list) in [
        ("MLDSA44-Ed25519", "authentication algorithms"),
        (
            "Ed25519",
            "algorithms for the chosen kind of authentication",
        ),
    ] {
        let client = pki.trusting().peer_algorithms([algorithm.parse().unwrap()]);
        assert_eq!(client.build().unwrap_err(), ConfigError::EmptyList(list));
    }
}

#[test]
fn a_server_s_key_needs_a_match_only_if_clients_are_asked_for_theirs() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let server = serving(&own).peer_algorithms(["Ed25519".parse().unwrap()]);
    server.clone().build().unwrap();
    assert_eq!(
        server
            .request_client_certificate(pki.verifier())
            .build()
            .unwrap_err(),
        ConfigError::UnusableCredential(own.key().algorithm())
    );
}

#[test]
fn a_protocol_name_and_a_chain_must_fit_their_length_fields() {
    let pki = Pki::default();
    let alpn = |len| pki.trusting().alpn([vec![b'a'; len]]).build().err();
    assert_eq!([alpn(255), alpn(256)], [None, Some(ConfigError::BadAlpn)]);

    let leaf = pki.server("Ed25519").chain()[0].clone();
    let padding = vec![0; (1 << 24) - 8 - (5 + leaf.len()) - 5];
    let client = pki.trusting().cached_chain(vec![leaf, padding.into()]);
    assert_eq!(client.build().unwrap_err(), ConfigError::ChainTooLong);
}

#[test]
fn a_cipher_suite_parses_in_any_spelling() {
    assert_eq!("tls-aes-256-gcm-sha384".parse(), Ok(Aes256GcmSha384));
    let unknown = ConfigError::UnknownCipherSuite("RC4".into());
    assert_eq!("RC4".parse::<CipherSuite>(), Err(unknown));
}

#[test]
fn a_hello_lists_nothing_twice() {
    let Scenario { client, server, .. } = scenario("signed");
    let client = client.groups([Group::MLKEM512; 2]);
    let mut hello = first(
        Wiretap::new(Start::default(), &client, &server),
        CLIENT_HELLO,
    );
    for list in [GROUPS, SCHEMES] {
        let codes = hello.get(list)[2..].chunks(2);
        assert_eq!(codes.clone().collect::<HashSet<_>>().len(), codes.len());
    }
}

/// A new row of the table must not show here.
#[test]
fn a_default_hello_lists_the_same_algorithms_in_every_release() {
    struct Nobody;
    impl ChainVerifier for Nobody {}

    const KEMS: &str = "fe41fe42fe40fe7a";
    const ML_DSA: &str = "090509060904";
    const SLH_DSA: &str = "09110912091309150917";
    const CURVES: &str = "0807040305030603";
    const PSS: &str = "080408050806";
    let pki = Pki::default();
    let own = pki.server("ML-KEM-768");
    let leaves = format!("{KEMS}{ML_DSA}{CURVES}{PSS}");
    let builder = ClientConfig::builder;
    for (client, leaves) in [
        (pki.trusting(), &leaves[..]),
        (builder().chain_verifier(Arc::new(Nobody)), &leaves),
        (builder().key_store(stored(Standing::Pin, &own)), "fe41"),
    ] {
        let client = client.authentication(Authentication::Any);
        let wiretap = Wiretap::new(Start::default(), &client, &serving(&own));
        let mut hello = first(wiretap, CLIENT_HELLO);
        assert_eq!(
            [GROUPS, SCHEMES, CERTIFICATE_SCHEMES].map(|list| hex::encode(&hello.get(list)[2..])),
            [
                "11ec11eb11ed020102020200001d00170018",
                leaves,
                &format!("{ML_DSA}{SLH_DSA}{CURVES}040105010601{PSS}"),
            ]
        );
    }
}

#[test]
fn an_slh_dsa_leaf_is_accepted_once_it_is_named_or_held() {
    let pki = Pki::default();
    let own = pki.server("SLH-DSA-SHA2-128f");
    let client = pki.trusting().authentication(Authentication::Any);
    connect(&client, &serving(&own)).assert_refused(Side::Server, Alert::HANDSHAKE_FAILURE);
    let named = client.clone().peer_algorithms([own.key().algorithm()]);
    connect(&named, &serving(&own)).assert_works(Mode::Tls13);

    let holding = client.credential(pki.client("SLH-DSA-SHA2-128f"));
    let asking = serving(&own).require_client_certificate(pki.verifier());
    connect(&holding, &asking).assert_works(Mode::Tls13);
}

#[test]
fn without_early_records_the_server_s_order_of_suites_decides() {
    let Scenario { client, server, .. } = scenario("PDK");
    let pair = connect(
        &client,
        &server.cipher_suites([Aes256GcmSha384, Aes128GcmSha256]),
    );
    assert_eq!(pair.client.summary().cipher_suite(), Some(Aes256GcmSha384));
}

#[test]
fn a_name_that_no_credential_covers_gets_the_first_one() {
    let Scenario { client, server, .. } = scenario("full");
    let start = Start {
        name: "other.example",
        ..Start::default()
    };
    start
        .run(&client, &server)
        .assert_refused(Side::Client, Alert::BAD_CERTIFICATE);
}

#[test]
fn a_small_first_hello_has_room_for_x_wing_and_none_for_0_rtt() {
    let pki = Pki::default();
    let own = pki.server("X-Wing");
    let client = pki.trusting().small_first_hello(true);
    let client = client.key_store(stored(Standing::Hint, &own));
    let mut pair = Start::early(b"early").run(&client, &serving(&own));
    pair.assert_works(Mode::KemtlsPdk);
    assert_eq!(pair.server.summary().early_data(), OfferStatus::NotOffered);
}

#[test]
fn the_early_certificate_is_the_first_with_a_kem_key() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let client = pki.trusting().authentication(Authentication::Any);
    let client = client
        .credential(pki.client("Ed25519"))
        .credential(pki.client("ML-KEM-512"));
    let server = serving(&own).require_client_certificate(pki.verifier());
    connect(&client.key_store(stored(Standing::Hint, &own)), &server).assert_works(Mode::KemtlsPdk);
}
