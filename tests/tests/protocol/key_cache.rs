//! The cache that learns servers' keys.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kem_certs::Purpose;
use kemtls_core::{Alert, Authentication, ClientConfig, KeyStore, Mode, Side, Standing, StoredKey};
use kemtls_pdk::{KeyCache, KnownKeys};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{DAY, Pki, serving};

fn in_directory(path: &Path) -> Arc<KeyCache> {
    Arc::new(KeyCache::in_directory(path).unwrap())
}

fn files(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory)
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect()
}

#[test]
fn a_key_is_learned_only_from_a_confirmed_handshake() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512"));
    let client = pki.trusting().key_store(Arc::new(KeyCache::in_memory()));
    let mut unconfirmed = Start::default().pair(&client, &server);
    unconfirmed.deliver(Side::Client);
    unconfirmed.deliver(Side::Server);
    assert!(unconfirmed.client.can_write());
    connect(&client, &server).assert_works(Mode::Kemtls);
    let mut second = connect(&client, &server);
    second.assert_works(Mode::KemtlsPdk);
    assert_eq!(
        second.client.peer().unwrap().names(),
        ["localhost".parse().unwrap()]
    );
}

#[test]
fn an_entry_lasts_seven_days_from_the_full_handshake() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512"));
    let client = pki.trusting().key_store(Arc::new(KeyCache::in_memory()));
    let now = SystemTime::now();
    for (days, mode) in [
        (0, Mode::Kemtls),
        (6, Mode::KemtlsPdk),
        (7, Mode::Kemtls),
        (13, Mode::KemtlsPdk),
        (1, Mode::Kemtls),
    ] {
        Start::at(now + days * DAY)
            .run(&client, &server)
            .assert_works(mode);
    }
}

#[test]
fn an_entry_is_checked_against_the_settings_of_today() {
    let (pki, now) = (Pki::default(), SystemTime::now());
    let own = pki.leaf("ML-KEM-512", Purpose::Server, "*.a.example", now + 2 * DAY);
    let (server, cache) = (serving(&own), Arc::new(KeyCache::in_memory()));
    let start = |name, days: u32| Start {
        name,
        ..Start::at(now + days * DAY)
    };
    let client = pki.trusting().key_store(cache.clone());
    start("x.a.example", 0)
        .run(&client, &server)
        .assert_works(Mode::Kemtls);
    start("X.A.example", 0)
        .run(&client, &server)
        .assert_works(Mode::KemtlsPdk);
    start("y.a.example", 0)
        .run(&client, &server)
        .assert_works(Mode::Kemtls);

    let with = |verifier| {
        ClientConfig::builder()
            .verifier(verifier)
            .key_store(cache.clone())
    };
    for (client, days, refuser, alert) in [
        (
            with(pki.verifier_revoking(&[&own])),
            0,
            Side::Client,
            Alert::CERTIFICATE_REVOKED,
        ),
        (
            with(Pki::default().verifier()),
            0,
            Side::Client,
            Alert::UNKNOWN_CA,
        ),
        (
            client
                .clone()
                .peer_algorithms(["ML-KEM-768".parse().unwrap()]),
            0,
            Side::Server,
            Alert::HANDSHAKE_FAILURE,
        ),
        (client, 3, Side::Client, Alert::CERTIFICATE_EXPIRED),
    ] {
        start("x.a.example", days)
            .run(&client, &server)
            .assert_refused(refuser, alert);
    }
}

/// A verifier remembers that it validated the chain. That must not outlast the chain.
#[test]
fn a_remembered_validation_ends_with_the_certificate() {
    let (pki, now) = (Pki::default(), SystemTime::now());
    let own = pki.leaf("ML-KEM-512", Purpose::Server, "localhost", now + 2 * DAY);
    let client = pki.trusting().key_store(Arc::new(KeyCache::in_memory()));
    connect(&client, &serving(&own));
    let config = client.build().unwrap();
    for (days, offered) in [(1, true), (1, true), (3, false)] {
        let name = "localhost".try_into().unwrap();
        let connection =
            kemtls_core::Connection::client(&config, name, Default::default(), now + days * DAY)
                .unwrap();
        assert_eq!(
            connection.summary().stored_key() == kemtls_core::OfferStatus::Pending,
            offered
        );
    }
}

#[test]
fn a_stale_key_or_hint_is_replaced() {
    let pki = Pki::default();
    let old = pki.server("ML-KEM-512");
    let hint = StoredKey::from_key(Standing::Hint, old.key().public_key().clone());
    let keys = KnownKeys::new()
        .for_every_name(hint)
        .with_cache(KeyCache::in_memory());
    let client = pki
        .trusting()
        .authentication(Authentication::Any)
        .key_store(Arc::new(keys));
    connect(&client, &serving(&old)).assert_works(Mode::KemtlsPdk);
    for _ in 0..2 {
        let rotated = serving(&pki.server("ML-KEM-768"));
        connect(&client, &rotated).assert_works(Mode::Kemtls);
        connect(&client, &rotated).assert_works(Mode::KemtlsPdk);
    }
}

#[test]
fn a_damaged_file_costs_one_full_handshake() {
    let (pki, directory) = (Pki::default(), tempfile::tempdir().unwrap());
    let server = serving(&pki.server("ML-KEM-512"));
    let new_process = || pki.trusting().key_store(in_directory(directory.path()));
    connect(&new_process(), &server).assert_works(Mode::Kemtls);
    let [path] = &files(directory.path())[..] else {
        panic!("one entry")
    };
    let text = fs::read_to_string(path).unwrap();
    fs::write(path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    connect(&new_process(), &server).assert_works(Mode::KemtlsPdk);
    for damaged in [
        String::new(),
        text[..text.len() / 2].to_owned(),
        text.replace("cache 1", "cache 2"),
        text.replace("name localhost", "name elsewhere"),
        text.replace("learned 1", "learned 2"),
    ] {
        fs::write(path, damaged).unwrap();
        connect(&new_process(), &server).assert_works(Mode::Kemtls);
        connect(&new_process(), &server).assert_works(Mode::KemtlsPdk);
    }
}

#[test]
fn the_cache_is_bounded_and_safe_to_share() {
    let (pki, directory) = (Pki::default(), tempfile::tempdir().unwrap());
    let leaf = pki.server("ML-KEM-512").chain()[0].clone();
    let key = StoredKey::from_chain(Standing::Learned, leaf, []).unwrap();
    fs::write(directory.path().join("notes.txt"), "not ours").unwrap();
    let open = || {
        KeyCache::in_directory(directory.path())
            .unwrap()
            .capacity(4)
    };
    let name = |index: usize| format!("host{index}.example").try_into().unwrap();
    let now = SystemTime::now();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..50 {
                    open().learn(&name(0), key.clone(), now);
                    assert!(open().get(&name(0), now).unwrap().is_some());
                }
            });
        }
    });
    let in_memory = KeyCache::in_memory().capacity(4);
    for index in 0..10 {
        open().learn(&name(index), key.clone(), now);
        in_memory.learn(
            &name(index),
            key.clone(),
            now + Duration::from_secs(index as u64),
        );
    }
    assert_eq!(files(directory.path()).len(), 4 + 1);
    assert!(open().get(&name(9), now).unwrap().is_some());
    let kept = (0..10).filter(|&index| in_memory.get(&name(index), now + DAY).unwrap().is_some());
    assert_eq!(kept.collect::<Vec<_>>(), [6, 7, 8, 9]);
}

#[test]
fn no_key_is_learned_from_a_server_that_would_refuse_the_early_certificate() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512")).require_client_certificate(pki.verifier());
    let client = pki
        .trusting()
        .credential(pki.client("X25519"))
        .credential(pki.client("ML-KEM-512"));
    let client = client.key_store(Arc::new(KeyCache::in_memory()));
    for _ in 0..2 {
        connect(&client, &server).assert_works(Mode::Kemtls);
    }
}

#[test]
fn in_the_background_no_connection_reads_a_file() {
    let (pki, directory) = (Pki::default(), tempfile::tempdir().unwrap());
    let server = serving(&pki.server("ML-KEM-512"));
    let new_process = || {
        let cache = KeyCache::in_directory(directory.path()).unwrap();
        let (cache, writer) = cache.in_background().unwrap();
        (pki.trusting().key_store(Arc::new(cache)), writer)
    };
    let ((first, writer), (started_before, _)) = (new_process(), new_process());
    connect(&first, &server).assert_works(Mode::Kemtls);
    connect(&first, &server).assert_works(Mode::KemtlsPdk);
    drop(writer);
    // On a loaded machine, the writer may have given up waiting.
    while in_directory(directory.path())
        .get(&"localhost".try_into().unwrap(), SystemTime::now())
        .unwrap()
        .is_none()
    {
        std::thread::yield_now();
    }
    let (started_after, _) = new_process();
    let unaware = Start::default().pair(&started_before, &server).client;
    assert_eq!(
        unaware.summary().stored_key(),
        kemtls_core::OfferStatus::NotOffered
    );
    directory.close().unwrap();
    connect(&started_after, &server).assert_works(Mode::KemtlsPdk);
}
