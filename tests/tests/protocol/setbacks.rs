//! Whatever is wrong with a hint, a learned key or a session, the next connection works.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kem_certs::PublicKey;
use kemtls_core::OfferStatus::{NotOffered, Pending};
use kemtls_core::{
    Alert, ClientConfig, Mode, ServerConfig, ServerConfigBuilder, Session, SessionCache,
    SessionStore, Side, Standing, StoredKey, TicketKeys,
};
use kemtls_pdk::{KeyCache, Keyring, KnownKeys};
use kemtls_tests::pair::{Pair, Start, connect, take_output};
use kemtls_tests::pki::{Pki, serving, stored};

/// What a server that knows no PDK says to early records.
const UNEXPECTED_MESSAGE: &[u8] = &[21, 3, 3, 0, 2, 2, 10];

fn run(client: &ClientConfig, server: &ServerConfigBuilder) -> Pair {
    let mut pair = Start::default().pair_with(client, server);
    pair.settle();
    pair
}

/// A client whose first flight has left, and reached nobody.
fn unanswered(start: Start, client: &ClientConfig, server: &ServerConfigBuilder) -> Pair {
    let mut pair = start.pair_with(client, server);
    take_output(&mut pair.client);
    pair
}

#[test]
fn a_learned_key_is_dropped_however_its_early_records_are_refused() {
    let (pki, directory) = (Pki::default(), tempfile::tempdir().unwrap());
    let server = serving(&pki.server("ML-KEM-512"));
    let new_process = || {
        let cache = KeyCache::in_directory(directory.path()).unwrap();
        pki.trusting().key_store(Arc::new(cache)).build().unwrap()
    };
    let ends: [fn(&mut Pair); 3] = [
        |pair| pair.feed(Side::Client, UNEXPECTED_MESSAGE),
        |pair| assert!(pair.client.receive_end().is_err()),
        |_timeout| {},
    ];
    run(&new_process(), &server).assert_works(Mode::Kemtls);
    for end in ends {
        let mut pair = unanswered(Start::early(b"early"), &new_process(), &server);
        assert_eq!(pair.client.summary().stored_key(), Pending);
        end(&mut pair);
        assert!(pair.client.is_worth_retrying());
        drop(pair);
        run(&new_process(), &server).assert_works(Mode::Kemtls);
    }
    // Without early records, a server that is down costs no key.
    let mut pair = unanswered(Start::default(), &new_process(), &server);
    assert!(pair.client.receive_end().is_err() && !pair.client.is_worth_retrying());
    run(&new_process(), &server).assert_works(Mode::KemtlsPdk);
}

#[test]
fn a_server_that_comes_to_refuse_the_early_certificate_costs_one_connection() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let before = serving(&own).require_client_certificate(pki.verifier());
    let after = before
        .clone()
        .peer_algorithms(["ML-KEM-768".parse().unwrap()]);
    let client = pki.trusting().credential(pki.client("ML-KEM-512"));
    let client = client.credential(pki.client("ML-KEM-768"));
    for store in [
        Arc::new(KeyCache::in_memory()),
        stored(Standing::Hint, &own),
    ] {
        let client = client.clone().key_store(store).build().unwrap();
        run(&client, &before);
        run(&client, &after).assert_refused(Side::Server, Alert::UNSUPPORTED_CERTIFICATE);
        run(&client, &after).assert_works(Mode::Kemtls);
    }
}

#[test]
fn a_hint_is_passed_over_once_and_after_a_second_failure_for_an_hour() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let client = pki.trusting().key_store(stored(Standing::Hint, &own));
    let (client, server) = (client.build().unwrap(), serving(&own));
    let fail = || {
        let mut pair = unanswered(Start::default(), &client, &server);
        assert_eq!(pair.client.summary().stored_key(), Pending);
        pair.feed(Side::Client, UNEXPECTED_MESSAGE);
    };
    fail();
    // Whoever caused the failure must not talk the client into writing before it is confirmed.
    let mut pair = Start::default().pair_with(&client, &server);
    pair.deliver(Side::Client);
    pair.deliver(Side::Server);
    assert!(!pair.client.can_write());
    pair.settle();
    pair.assert_works(Mode::Kemtls);

    fail();
    for (minutes, mode) in [(0, Mode::Kemtls), (50, Mode::Kemtls), (61, Mode::KemtlsPdk)] {
        let start = Start::at(SystemTime::now() + Duration::from_secs(60 * minutes));
        let mut pair = start.pair_with(&client, &server);
        pair.settle();
        pair.assert_works(mode);
    }
}

#[test]
fn whoever_makes_a_client_forget_a_learned_key_does_not_make_it_write_early() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512"));
    let client = pki.trusting().key_store(Arc::new(KeyCache::in_memory()));
    let client = client.build().unwrap();
    run(&client, &server).assert_works(Mode::Kemtls);
    unanswered(Start::default(), &client, &server).feed(Side::Client, UNEXPECTED_MESSAGE);

    let mut pair = Start::default().pair_with(&client, &server);
    pair.deliver(Side::Client);
    pair.deliver(Side::Server);
    assert!(!pair.client.can_write());
    pair.settle();
    pair.assert_works(Mode::Kemtls);
}

#[test]
fn a_hint_comes_back_for_a_server_that_has_no_certificate() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let client = pki.trusting().key_store(stored(Standing::Hint, &own));
    let keys = Arc::new(Keyring::new().with_key(own.key().clone()));
    let (client, server) = (
        client.build().unwrap(),
        ServerConfig::builder().pdk_keys(keys),
    );
    unanswered(Start::early(b"early"), &client, &server);
    assert!(!run(&client, &server).client.is_worth_retrying());
    run(&client, &server).assert_works(Mode::KemtlsPdk);
}

#[test]
fn a_pin_is_never_left_out() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let client = pki.trusting().key_store(stored(Standing::Pin, &own));
    let (client, server) = (client.build().unwrap(), serving(&own));
    let mut pair = unanswered(Start::early(b"early"), &client, &server);
    pair.feed(Side::Client, UNEXPECTED_MESSAGE);
    assert!(!pair.client.is_worth_retrying());
    run(&client, &server).assert_works(Mode::KemtlsPdk);
}

#[test]
fn a_hint_that_nothing_can_be_encapsulated_to_is_not_offered() {
    let pki = Pki::default();
    let own = pki.server("X25519");
    let mut spki = own.key().public_key().spki().to_vec();
    spki[12..].fill(0);
    let hint = StoredKey::from_key(Standing::Hint, PublicKey::from_spki(&spki).unwrap());
    let keys = Arc::new(KnownKeys::new().for_every_name(hint));
    let mut pair = connect(&pki.trusting().key_store(keys), &serving(&own));
    pair.assert_works(Mode::Kemtls);
    assert_eq!(pair.client.summary().stored_key(), NotOffered);
}

#[test]
fn a_store_full_of_bad_sessions_costs_one_connection() {
    let (pki, sessions) = (Pki::default(), Arc::new(SessionCache::default()));
    let server = serving(&pki.server("ML-KEM-512")).tickets(TicketKeys::rotating());
    let client = pki.trusting().sessions(sessions.clone()).build().unwrap();
    run(&client, &server);
    let session = sessions.take(&"localhost".try_into().unwrap()).unwrap();
    let mut bytes = session.to_bytes().as_ref().to_vec();
    *bytes.last_mut().unwrap() ^= 1;
    for _ in 0..5 {
        sessions.put(Session::from_bytes(&bytes).unwrap());
    }
    let mut pair = run(&client, &server);
    pair.assert_refused(Side::Server, Alert::DECRYPT_ERROR);
    assert!(pair.client.is_worth_retrying());
    run(&client, &server).assert_works(Mode::Kemtls);
    run(&client, &server).assert_works(Mode::Resumed);
}

#[test]
fn no_early_certificate_goes_to_a_server_that_did_not_ask_for_one() {
    let (pki, directory) = (Pki::default(), tempfile::tempdir().unwrap());
    let open = serving(&pki.server("ML-KEM-512"));
    let strict = open.clone().require_client_certificate(pki.verifier());
    let client = pki.trusting().credential(pki.client("ML-KEM-512"));
    let new_process = || {
        let cache = KeyCache::in_directory(directory.path()).unwrap();
        client.clone().key_store(Arc::new(cache))
    };
    for (server, mode, sends_it_next) in [
        (&open, Mode::Kemtls, false),
        (&open, Mode::KemtlsPdk, false),
        (&strict, Mode::Kemtls, true),
        (&strict, Mode::KemtlsPdk, true),
        (&open, Mode::KemtlsPdk, false),
        (&open, Mode::Kemtls, false),
    ] {
        connect(&new_process(), server).assert_works(mode);
        let next = Start::default().pair(&new_process(), server).client;
        let hello_len = u16::from_be_bytes([next.output()[3], next.output()[4]]);
        assert_eq!(
            next.output().len() > 5 + usize::from(hello_len),
            sends_it_next
        );
    }
}
