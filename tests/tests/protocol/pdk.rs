//! Stored keys, every way of declining them, and 0-RTT data.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kem_certs::pki_types::ServerName;
use kem_certs::{Document, DocumentKind, PrivateKey, Purpose};
use kem_suite::AuthKem;
use kemtls_core::OfferStatus::{Accepted, Declined, NotOffered};
use kemtls_core::{
    Alert, Authentication, CipherSuite, ClientConfig, Connection, ConnectionOptions, Fault,
    KeyStore, KeyStoreError, Mode, ServerConfig, Side, Standing, StoredKey,
};
use kemtls_pdk::{Keyring, KnownKeys, ReplayCache, read_key};
use kemtls_tests::pair::{Start, connect, take_output};
use kemtls_tests::pki::{DAY, Pki, serving, stored};

use crate::modes::replay_cache;

#[test]
fn the_server_decides_as_the_table_says() {
    use CipherSuite::*;
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let anonymous = pki.trusting().key_store(stored(Standing::Hint, &own));
    let known = anonymous.clone().credential(pki.client("ML-KEM-512"));
    let open = serving(&own).early_data(replay_cache());
    let optional = open.clone().request_client_certificate(pki.verifier());
    let required = open.clone().require_client_certificate(pki.verifier());
    let other_suite =
        |server: &kemtls_core::ServerConfigBuilder| server.clone().cipher_suites([Aes256GcmSha384]);
    let (pdk, full) = (Mode::KemtlsPdk, Mode::Kemtls);
    let cases = [
        (anonymous.clone(), serving(&own), pdk, false, Declined),
        (anonymous.clone(), optional.clone(), pdk, false, Accepted),
        (known.clone(), open.clone(), pdk, false, Declined),
        (known.clone(), required.clone(), pdk, true, Accepted),
        // The client's first suite wins over the server's order, if the server has it at all.
        (
            known
                .clone()
                .cipher_suites([ChaCha20Poly1305Sha256, Aes128GcmSha256]),
            required.clone(),
            pdk,
            true,
            Accepted,
        ),
        (anonymous.clone(), other_suite(&open), pdk, false, Declined),
        (known.clone(), other_suite(&optional), pdk, false, Declined),
        (known.clone(), other_suite(&required), full, true, Declined),
        (
            anonymous.clone().alpn(["a", "b"]),
            open.clone().alpn(["a", "b"]),
            pdk,
            false,
            Accepted,
        ),
        (
            known.alpn(["a", "b"]),
            required.alpn(["b", "a"]),
            pdk,
            true,
            Declined,
        ),
        (
            anonymous.clone().alpn(["a"]),
            open.clone(),
            pdk,
            false,
            Declined,
        ),
        (
            anonymous.authentication(Authentication::Any),
            serving(&pki.server("Ed25519")),
            Mode::Tls13,
            false,
            Declined,
        ),
        (pki.trusting(), open, full, false, NotOffered),
    ];
    for (index, (client, server, mode, mutual, early)) in cases.into_iter().enumerate() {
        let mut pair = Start::early(b"early").run(&client, &server);
        let statuses = [
            pair.client.summary().early_data(),
            pair.server.summary().early_data(),
        ];
        assert_eq!(
            (statuses, pair.server.peer().is_some()),
            ([early; 2], mutual),
            "case {index}"
        );
        // Declined data is not sent again, and accepted data is never mixed with the rest.
        assert_eq!(
            pair.server.take_early_data(),
            if early == Accepted {
                &b"early"[..]
            } else {
                b""
            }
        );
        assert!(pair.server.data().is_empty());
        pair.assert_works(mode);
    }
}

#[test]
fn a_key_serves_only_the_names_of_its_certificate() {
    let pki = Pki::default();
    let elsewhere = pki.leaf(
        "ML-KEM-512",
        Purpose::Server,
        "other.example",
        SystemTime::now() + DAY,
    );
    let server = serving(&elsewhere).credential(pki.server("ML-KEM-512"));
    let mut pair = connect(
        &pki.trusting().key_store(stored(Standing::Hint, &elsewhere)),
        &server,
    );
    pair.assert_works(Mode::Kemtls);
    assert_eq!(pair.client.summary().stored_key(), Declined);
}

#[test]
fn every_kem_works_as_a_bare_pinned_key() {
    for kem in AuthKem::all()
        .into_iter()
        .filter(|kem| kem.public_key_len() < 300_000)
    {
        let key = PrivateKey::generate(kem_suite::KeyAlgorithm::Kem(kem)).unwrap();
        let pin = StoredKey::from_key(Standing::Pin, key.public_key().clone());
        let client =
            ClientConfig::builder().key_store(Arc::new(KnownKeys::new().for_every_name(pin)));
        let server = ServerConfig::builder().pdk_keys(Arc::new(Keyring::new().with_key(key)));
        let mut pair = connect(&client, &server);
        pair.assert_works(Mode::KemtlsPdk);
        assert!(pair.client.peer().unwrap().names().is_empty());
        connect(&Pki::default().trusting(), &server)
            .assert_refused(Side::Server, Alert::HANDSHAKE_FAILURE);
    }
}

#[test]
fn a_retired_key_serves_its_own_names_until_its_time_is_up() {
    let (pki, now) = (Pki::default(), SystemTime::now());
    let (old, new) = (pki.server("ML-KEM-512"), pki.server("ML-KEM-512"));
    let server = serving(&new).pdk_keys(Arc::new(
        Keyring::new().with_retired(old.clone(), now + DAY),
    ));
    let client = pki.trusting().key_store(stored(Standing::Hint, &old));
    Start::at(now)
        .run(&client, &server)
        .assert_works(Mode::KemtlsPdk);
    Start::at(now + DAY)
        .run(&client, &server)
        .assert_works(Mode::Kemtls);
    let elsewhere = Start {
        name: "other.example",
        ..Start::default()
    }
    .run(&client, &server);
    assert_eq!(elsewhere.server.summary().stored_key(), Declined);
}

#[test]
fn a_ring_that_replaces_another_keeps_its_keys_for_the_grace_period() {
    let (pki, now) = (Pki::default(), SystemTime::now());
    let [certified, bare, kept] = [(); 3].map(|()| pki.server("ML-KEM-512"));
    let ring = || Keyring::new().with_credential(kept.clone());
    let first = ring()
        .with_credential(certified.clone())
        .with_key(bare.key().clone());
    let second = ring().replacing(&first, 2 * DAY, now);
    let third = ring().replacing(&second, Duration::MAX, now + DAY);
    let serving = |ring: &Keyring, name: &'static str, days: u32| {
        [&certified, &bare, &kept].map(|own| {
            let (key, name) = (own.key().public_key(), name.try_into().unwrap());
            kemtls_core::PdkKeys::find(ring, &key.fingerprint(), Some(&name), now + days * DAY)
                .is_some()
        })
    };
    assert_eq!(serving(&third, "localhost", 1), [true; 3]);
    assert_eq!(serving(&third, "other.example", 1), [false, true, false]);
    assert_eq!(serving(&third, "localhost", 2), [false, false, true]);
    assert!(
        Keyring::new()
            .replacing(&first, Duration::ZERO, now)
            .is_empty()
    );
}

#[test]
fn crls_are_honoured_for_hints() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let hinted = |verifier, store| ClientConfig::builder().verifier(verifier).key_store(store);
    let bare = StoredKey::from_key(Standing::Hint, own.key().public_key().clone());
    let bare: Arc<dyn kemtls_core::KeyStore> = Arc::new(KnownKeys::new().for_every_name(bare));
    let certified = stored(Standing::Hint, &own);
    connect(
        &hinted(pki.verifier_revoking(&[]), certified.clone()),
        &serving(&own),
    )
    .assert_works(Mode::KemtlsPdk);
    connect(&hinted(pki.verifier(), bare.clone()), &serving(&own)).assert_works(Mode::KemtlsPdk);
    for store in [certified, bare] {
        let client = hinted(pki.verifier_revoking(&[&own]), store);
        connect(&client, &serving(&own)).assert_refused(Side::Client, Alert::CERTIFICATE_REVOKED);
    }
}

#[test]
fn a_replayed_flight_delivers_its_data_at_most_once_even_across_a_restart() {
    let (pki, now) = (Pki::default(), SystemTime::now());
    let own = pki.server("ML-KEM-512");
    let client = pki.trusting().key_store(stored(Standing::Pin, &own));
    let started_at = |time| serving(&own).early_data(Arc::new(ReplayCache::new(time)));
    let first_run = started_at(now - DAY);
    let start = Start {
        now,
        ..Start::early(b"pay")
    };
    let flight = take_output(&mut start.pair(&client, &first_run).client);
    let delivered = |server, seconds| {
        let mut pair = Start::at(now + Duration::from_secs(seconds)).pair(&client, server);
        pair.feed(Side::Server, &flight);
        assert_eq!(pair.server.error(), None);
        pair.server.take_early_data()
    };
    assert_eq!(delivered(&first_run, 0), b"pay");
    let second_run = started_at(now + Duration::from_millis(1));
    for server in [&first_run, &second_run] {
        for seconds in [0, 2, 10, 11, 12, 3600] {
            assert_eq!(delivered(server, seconds), b"");
        }
    }
}

#[test]
fn a_server_can_answer_0_rtt_data_in_its_first_flight() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let client = pki.trusting().key_store(stored(Standing::Pin, &own));
    let mut pair = Start::early(b"ping").pair(&client, &serving(&own).early_data(replay_cache()));
    pair.deliver(Side::Client);
    assert!(pair.server.expects_early_data() && !pair.server.is_confirmed());
    assert_eq!(pair.server.write(b"pong"), Ok(4));
    pair.deliver(Side::Server);
    assert_eq!(pair.client.data(), b"pong");
    pair.deliver(Side::Client);
    assert!(!pair.server.expects_early_data() && pair.server.is_confirmed());
}

#[test]
fn a_hint_ends_when_it_expires_or_the_server_moves_on() {
    let (pki, now) = (Pki::default(), SystemTime::now());
    let old = pki.leaf("ML-KEM-512", Purpose::Server, "localhost", now + DAY);
    let client = pki.trusting().key_store(stored(Standing::Hint, &old));
    let offered = |time| {
        Start::at(time)
            .pair(&client, &serving(&old))
            .client
            .summary()
            .stored_key()
            != NotOffered
    };
    assert!(offered(now) && !offered(now + 2 * DAY));
    connect(&client, &serving(&pki.server("ML-KEM-512"))).assert_works(Mode::Kemtls);
    assert!(!offered(now));
}

#[test]
fn a_key_store_that_fails_never_falls_back_to_the_roots() {
    struct Offline;
    impl KeyStore for Offline {
        fn get(
            &self,
            _: &ServerName<'_>,
            _: SystemTime,
        ) -> Result<Option<StoredKey>, KeyStoreError> {
            Err(KeyStoreError::new("the database is offline"))
        }
    }
    let config = Pki::default().trusting().key_store(Arc::new(Offline));
    let (name, options) = ("localhost".try_into().unwrap(), ConnectionOptions::new());
    let started = Connection::client(&config.build().unwrap(), name, options, SystemTime::now());
    let error = started.unwrap_err();
    assert_eq!((error.fault(), error.alert()), (Fault::Local, None));
    assert_eq!(
        error.to_string(),
        "cannot look up the server's key: the database is offline"
    );
}

#[test]
fn a_pin_file_with_a_key_and_a_certificate_must_agree_with_itself() {
    let pki = Pki::default();
    let (own, other) = (pki.server("ML-KEM-512"), pki.server("ML-KEM-512"));
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |certificate: &[u8]| {
        let certificate = Document::new(DocumentKind::Certificate, certificate.to_vec());
        std::fs::write(
            &file,
            own.key().public_key().to_pem() + &certificate.to_pem(),
        )
        .unwrap();
        read_key(Standing::Pin, &file)
    };
    assert_eq!(read(&own.chain()[0]).unwrap().chain(), own.chain());
    let error = read(&other.chain()[0]).unwrap_err().to_string();
    assert!(error.contains("a certificate for another key"), "{error}");
    assert!(read(&own.chain()[0][..100]).is_err());
}
