//! What a server may answer to an offer, and what a client accepts as an answer.

use aws_lc_rs::digest::{SHA256, digest};
use kem_suite::Group;
use kemtls_core::CipherSuite::{Aes128GcmSha256, Aes256GcmSha384, ChaCha20Poly1305Sha256};
use kemtls_core::Violation::*;
use kemtls_core::{Alert, Authentication, Error, Mode, OfferStatus, Side, Standing, TicketKeys};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{Pki, serving, stored};
use kemtls_tests::wiretap::{Item, Wiretap};

use crate::editing::*;
use crate::modes::{Scenario, replay_cache, scenario};
use crate::resumption::{holding, session_from};

const EXTENSIONS: (u8, usize) = (ENCRYPTED_EXTENSIONS, 0);

#[test]
fn a_server_chooses_only_among_what_was_offered() {
    let Scenario { client, server, .. } = scenario("full");
    let client = client.cipher_suites([Aes128GcmSha256]).alpn(["a"]);
    let wiretap = || Wiretap::new(Start::default(), &client, &server);
    for found in [
        verdict(wiretap(), (SERVER_HELLO, 0), |m| m.head[68] = 3),
        verdict(wiretap(), EXTENSIONS, |m| m.set(ALPN, &[0, 2, 1, b'b'])),
    ] {
        assert_eq!(found, Some(UnofferedChoice.into()));
    }
}

#[test]
fn a_server_name_is_acknowledged_only_if_it_was_sent() {
    let Scenario { client, server, .. } = scenario("full");
    let wiretap = |name| {
        Wiretap::new(
            Start {
                name,
                ..Start::default()
            },
            &client,
            &server,
        )
    };
    assert!(first(wiretap("localhost"), ENCRYPTED_EXTENSIONS).has(SERVER_NAME));
    assert_eq!(
        verdict(wiretap("127.0.0.1"), EXTENSIONS, |m| m
            .add(SERVER_NAME, &[])),
        Some(UnsolicitedExtension.into())
    );
}

#[test]
fn a_client_refuses_0_rtt_that_the_server_cannot_have_accepted() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let hinted = pki.trusting().key_store(stored(Standing::Hint, &own));
    let server = serving(&own).cipher_suites([Aes128GcmSha256]);
    for (declined, client, server) in [
        (
            "the key",
            hinted.clone(),
            serving(&pki.server("ML-KEM-512")),
        ),
        (
            "the certificate",
            hinted.clone().credential(pki.client("ML-KEM-512")),
            server.clone(),
        ),
        (
            "the first suite",
            hinted
                .clone()
                .cipher_suites([ChaCha20Poly1305Sha256, Aes128GcmSha256]),
            server.clone(),
        ),
        (
            "the first protocol",
            hinted.alpn(["a", "b"]),
            server.alpn(["b"]),
        ),
    ] {
        let wiretap = Wiretap::new(Start::early(b"early"), &client, &server);
        assert_eq!(
            verdict(wiretap, EXTENSIONS, |m| m.add(EARLY_DATA, &[])),
            Some(ImpossibleAcknowledgement.into()),
            "{declined}"
        );
    }
}

#[test]
fn a_cached_chain_is_acknowledged_only_in_a_signed_handshake() {
    let Scenario { client, server, .. } = scenario("PDK");
    let client = client.cached_chain(Pki::default().server("Ed25519").chain().to_vec());
    let wiretap = Wiretap::new(Start::default(), &client, &server);
    assert_eq!(
        verdict(wiretap, EXTENSIONS, |m| m.add(CACHED_INFO, &[0, 1, 1])),
        Some(ImpossibleAcknowledgement.into())
    );

    for (name, cached_type, acknowledged) in [
        ("signed", 1, true),
        ("signed", 2, false),
        ("full", 1, false),
    ] {
        let scenario = scenario(name);
        let certificate = hold(&mut scenario.wiretap(), (CERTIFICATE, 0)).1;
        let object = [
            &[cached_type, 32],
            digest(&SHA256, &certificate.bytes).as_ref(),
        ]
        .concat();
        let mut wiretap = scenario.wiretap();
        deliver_edited(&mut wiretap, (CLIENT_HELLO, 0), |m| {
            m.add(CACHED_INFO, &prefixed(&object))
        });
        let flight = wiretap.intercept(Side::Server);
        let reply = flight
            .iter()
            .find(|item| item.message_type() == Some(ENCRYPTED_EXTENSIONS));
        assert_eq!(
            Parts::of(reply.unwrap()).has(CACHED_INFO),
            acknowledged,
            "{name}"
        );
    }
}

/// The server wants the client's second group.
fn retried(name: &str) -> Wiretap {
    let Scenario { client, server, .. } = scenario(name);
    let client = client.groups([Group::MLKEM512, Group::MLKEM768]);
    Wiretap::new(Start::default(), &client, &server.groups([Group::MLKEM768]))
}

#[test]
fn a_retry_must_change_the_hello() {
    fn only_a_cookie(m: &mut Parts) {
        m.remove(KEY_SHARE);
        m.add(COOKIE, &prefixed(b"x"));
    }
    let retry = (SERVER_HELLO, 0);
    assert_eq!(verdict(retried("full"), retry, only_a_cookie), None);
    for found in [
        verdict(retried("full"), retry, |m| m.remove(KEY_SHARE)),
        verdict(retried("full"), retry, |m| m.set(KEY_SHARE, &[2, 0])),
        // This client has sent no share yet.
        verdict(scenario("full, retried").wiretap(), retry, only_a_cookie),
    ] {
        assert_eq!(found, Some(PointlessRetry.into()));
    }
}

#[test]
fn a_cookie_may_fill_the_second_hello() {
    let len = hold(&mut retried("full"), (CLIENT_HELLO, 1)).1.bytes.len() - 4;
    let room = 0xFFFF - len - 6;
    for (cookie, expected) in [(room, None), (room + 1, Some(OversizedCookie.into()))] {
        let add = |m: &mut Parts| m.add(COOKIE, &prefixed(&vec![7; cookie]));
        assert_eq!(verdict(retried("full"), (SERVER_HELLO, 0), add), expected);
    }
}

#[test]
fn a_retry_keeps_the_stored_key_and_ends_early_authentication() {
    for at in [1, 40] {
        let change = |m: &mut Parts| m.get(STORED_KEY)[at] ^= 1;
        let found = verdict(retried("PDK"), (CLIENT_HELLO, 1), change);
        assert_eq!(found, Some(ChangedAfterRetry.into()));
    }
    let found = verdict(retried("PDK, mutual"), (SERVER_HELLO, 1), |m| {
        m.set(STORED_KEY, &[1]);
        m.add(EARLY_AUTH, &[]);
    });
    assert_eq!(found, Some(ImpossibleAcknowledgement.into()));
}

#[test]
fn a_retry_with_another_hash_drops_the_ticket() {
    let Scenario { client, server, .. } = scenario("full, retried");
    let server = server.tickets(TicketKeys::rotating());
    let session = session_from(&client, &server);
    for (suite, kept) in [(ChaCha20Poly1305Sha256, true), (Aes256GcmSha384, false)] {
        let (client, server) = (
            holding(&session, client.clone()),
            server.clone().cipher_suites([suite]),
        );
        let mut wiretap = Wiretap::new(Start::default(), &client, &server);
        assert_eq!(
            Parts::of(&hold(&mut wiretap, (CLIENT_HELLO, 1)).1).has(PSK),
            kept
        );
    }
}

#[test]
fn a_fingerprint_that_is_not_of_a_kem_key_is_declined() {
    let pki = Pki::default();
    let signer = pki.server("Ed25519");
    let server = serving(&pki.server("ML-KEM-512")).credential(signer.clone());
    for fingerprint in [&signer.key().public_key().fingerprint()[..], &[7; 31]] {
        let offer = [&[fingerprint.len() as u8], fingerprint, &[0, 1, 7]].concat();
        let mut wiretap = Wiretap::new(Start::default(), &pki.trusting(), &server);
        deliver_edited(&mut wiretap, (CLIENT_HELLO, 0), |m| {
            m.add(STORED_KEY, &offer)
        });
        let server = wiretap.pair.server;
        assert_eq!(
            (server.error(), server.summary().stored_key()),
            (None, OfferStatus::Declined)
        );
    }
    let pair = connect(&pki.trusting(), &server);
    assert_eq!(pair.server.summary().stored_key(), OfferStatus::NotOffered);
}

#[test]
fn a_short_ciphertext_is_refused_even_for_a_key_that_would_be_declined() {
    let found = verdict(scenario("PDK, mutual").wiretap(), (CLIENT_HELLO, 0), |m| {
        m.remove(EARLY_AUTH);
        m.get(STORED_KEY).truncate(33);
        m.get(STORED_KEY).extend(prefixed(&[0; 31]));
    });
    assert_eq!(found, Some(BadEncapsulation.into()));
}

#[test]
fn a_time_stamp_alone_is_no_offer_of_0_rtt() {
    let Scenario { client, server, .. } = scenario("PDK");
    let server = server.early_data(replay_cache());
    let mut wiretap = Wiretap::new(Start::early(b"early"), &client, &server);
    deliver_edited(&mut wiretap, (CLIENT_HELLO, 0), |m| m.remove(EARLY_DATA));
    let server = wiretap.pair.server;
    assert!(server.error().is_none() && !server.expects_early_data());
}

#[test]
fn a_declined_early_certificate_is_skipped() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let client = pki.trusting().credential(pki.client("ML-KEM-512"));
    let client = client.key_store(stored(Standing::Hint, &own));
    for (server, mode) in [
        (serving(&own), Mode::KemtlsPdk),
        (serving(&own).groups([Group::MLKEM768]), Mode::KemtlsPdk),
        (serving(&pki.server("ML-KEM-512")), Mode::Kemtls),
    ] {
        let mut pair = connect(&client, &server);
        pair.assert_works(mode);
        let accepted = pair.server.summary().stored_key() == OfferStatus::Accepted;
        assert_eq!(accepted, mode == Mode::KemtlsPdk);
    }
}

#[test]
fn a_client_that_sent_an_early_certificate_can_still_be_heard() {
    let mut wiretap = scenario("PDK, mutual").wiretap();
    deliver_edited(&mut wiretap, EXTENSIONS, |m| m.add(EARLY_DATA, &[]));
    wiretap.pair.deliver(Side::Client);
    wiretap
        .pair
        .assert_refused(Side::Client, Alert::UNSUPPORTED_EXTENSION);
}

#[test]
fn both_sides_authenticate_the_same_way() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512")).credential(pki.server("Ed25519"));
    let server = server.request_client_certificate(pki.verifier());
    let signer = pki.trusting().credential(pki.client("Ed25519"));

    // Asked for a signature in a KEM handshake, the client has no certificate to show.
    let client = signer.clone().authentication(Authentication::Any);
    let mut wiretap = Wiretap::new(Start::default(), &client, &server);
    let (mut answer, ed25519_only) = (None, [0, 0, 8, 0, 13, 0, 4, 0, 2, 8, 7]);
    wiretap.settle(|sender, mut item| {
        match (sender, item.message_type()) {
            (_, Some(CERTIFICATE_REQUEST)) => {
                item = Item::message(item.stage, CERTIFICATE_REQUEST, &ed25519_only);
            }
            (Side::Client, Some(CERTIFICATE)) => answer = Some(Parts::of(&item).head),
            _ => {}
        }
        vec![item]
    });
    assert_eq!(answer.unwrap(), [0; 4]);

    // A server refuses a KEM certificate in a signed handshake.
    let by_kem = pki.trusting().credential(pki.client("ML-KEM-512"));
    let mut wiretap = Wiretap::new(Start::default(), &by_kem, &server);
    let kem_chain = Parts::of(&hold(&mut wiretap, (CERTIFICATE, 1)).1).head;
    let client = signer.authentication(Authentication::Signature);
    let wiretap = Wiretap::new(Start::default(), &client, &server);
    assert_eq!(
        verdict(wiretap, (CERTIFICATE, 1), |m| m.head = kem_chain),
        Some(Error::KeyNotAccepted("ML-KEM-512".parse().unwrap()))
    );
}
