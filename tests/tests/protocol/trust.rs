//! When a client relies on a stored key or a cached chain, and when it learns a key.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use kem_certs::pki_types::ServerName;
use kem_certs::{PrivateKey, Purpose};
use kemtls_core::{
    Alert, Authentication, ClientConfig, ClientConfigBuilder, Connection, ConnectionOptions, Error,
    Event, KeyStore, KeyStoreError, Misuse, Mode, OfferStatus, Operation, SessionCache, Side,
    Standing, StoredKey, TicketKeys,
};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{DAY, Pki, serving, stored};
use kemtls_tests::wiretap::Wiretap;

use crate::editing::{CERTIFICATE, edit};

/// Has the same key for every name, and counts the keys that it is told to learn.
#[derive(Default)]
struct Store {
    key: Option<StoredKey>,
    learned: AtomicUsize,
}

impl Store {
    fn with(standing: Standing, key: &PrivateKey) -> Arc<Self> {
        Arc::new(Self {
            key: Some(StoredKey::from_key(standing, key.public_key().clone())),
            ..Self::default()
        })
    }
}

impl KeyStore for Store {
    fn get(&self, _: &ServerName<'_>, _: SystemTime) -> Result<Option<StoredKey>, KeyStoreError> {
        Ok(self.key.clone())
    }

    fn learn(&self, _: &ServerName<'_>, _: StoredKey, _: SystemTime) {
        self.learned.fetch_add(1, Relaxed);
    }
}

fn offers_key(config: &ClientConfig, name: &'static str, now: SystemTime) -> Result<bool, Error> {
    let name = name.try_into().unwrap();
    let connection = Connection::client(config, name, ConnectionOptions::new(), now)?;
    Ok(connection.summary().stored_key() == OfferStatus::Pending)
}

#[test]
fn a_stored_key_implies_its_algorithm_unless_the_settings_rule_it_out() {
    let pki = Pki::default();
    let only = |name: &str| pki.trusting().peer_algorithms([name.parse().unwrap()]);
    let by = |authentication| pki.trusting().authentication(authentication);
    for (algorithm, client, accepted) in [
        ("X25519", pki.trusting(), true),
        ("X25519", only("X25519"), true),
        ("X25519", only("ML-KEM-768"), false),
        ("ML-KEM-512", by(Authentication::Signature), false),
        ("MLDSA44-Ed25519", by(Authentication::Any), false),
    ] {
        let key = PrivateKey::generate(algorithm.parse().unwrap()).unwrap();
        let found = [Standing::Pin, Standing::Hint].map(|standing| {
            let client = client.clone().key_store(Store::with(standing, &key));
            offers_key(&client.build().unwrap(), "localhost", SystemTime::now())
        });
        let expected = match accepted {
            true => [Ok(true), Ok(true)],
            false => [
                Err(Misuse::PinNotAccepted(key.algorithm()).into()),
                Ok(false),
            ],
        };
        assert_eq!(found, expected, "{algorithm}");
    }
}

#[test]
fn the_algorithm_of_a_stale_hint_is_accepted_in_the_full_handshake() {
    let pki = Pki::default();
    let client = pki
        .trusting()
        .key_store(stored(Standing::Hint, &pki.server("X25519")));
    connect(&client, &serving(&pki.server("X25519"))).assert_works(Mode::Kemtls);
}

#[test]
fn a_hint_lasts_through_the_last_second_of_its_certificate() {
    let (pki, end) = (Pki::default(), SystemTime::now() + DAY);
    let own = pki.leaf("ML-KEM-512", Purpose::Server, "localhost", end);
    let config = pki
        .trusting()
        .key_store(stored(Standing::Hint, &own))
        .build()
        .unwrap();
    assert_eq!(
        [end, end + Duration::from_secs(1)].map(|now| offers_key(&config, "localhost", now)),
        [Ok(true), Ok(false)]
    );
}

#[test]
fn a_learned_key_needs_a_root_and_is_validated_once_for_its_own_name() {
    let (pki, now) = (Pki::default(), SystemTime::now());
    let learned = stored(Standing::Learned, &pki.server("ML-KEM-512"));
    let rootless = ClientConfig::builder()
        .key_store(learned.clone())
        .build()
        .unwrap();
    assert_eq!(
        offers_key(&rootless, "localhost", now),
        Err(Misuse::NoTrust.into())
    );

    let config = pki.trusting().key_store(learned).build().unwrap();
    let validations = Arc::new(AtomicUsize::new(0));
    for _ in 0..3 {
        let validations = validations.clone();
        let options = ConnectionOptions::new().observer(move |event: &Event<'_>| {
            let validates = *event == Event::OperationStarted(Operation::ValidateChain);
            validations.fetch_add(validates.into(), Relaxed);
        });
        Connection::client(&config, "localhost".try_into().unwrap(), options, now).unwrap();
    }
    assert_eq!(validations.load(Relaxed), 1);
    assert_eq!(offers_key(&config, "other.example", now), Ok(false));
}

#[test]
fn a_key_is_learned_only_if_a_root_vouches_for_it_and_pdk_would_work() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-1024");
    let open = serving(&own);
    let strict = open.clone().require_client_certificate(pki.verifier());
    let known = pki.trusting().credential(pki.client("ML-KEM-512"));
    let signed = pki.trusting().authentication(Authentication::Signature);
    // The ciphertext does not fit a small hello, so the handshake is a full one.
    let pin_only = ClientConfig::builder().small_first_hello(true);
    for (client, store, server, learned) in [
        (known.clone(), Arc::default(), &open, 1),
        (known, Arc::default(), &strict, 1),
        (signed, Arc::default(), &serving(&pki.server("Ed25519")), 0),
        (pin_only, Store::with(Standing::Pin, own.key()), &open, 0),
    ] {
        let pair = connect(&client.key_store(store.clone()), server);
        assert!(pair.client.is_confirmed());
        assert_eq!(store.learned.load(Relaxed), learned);
    }
}

#[test]
fn a_pin_binds_a_cached_chain() {
    let pki = Pki::default();
    let (pinned, other) = (pki.server("Ed25519"), pki.server("Ed25519"));
    for client in [pki.trusting(), ClientConfig::builder()] {
        let client = client.authentication(Authentication::Signature);
        let client = client.key_store(stored(Standing::Pin, &pinned));
        let [mut right, mut wrong] = [&pinned, &other].map(|own| {
            connect(
                &client.clone().cached_chain(own.chain().to_vec()),
                &serving(own),
            )
        });
        right.assert_works(Mode::Tls13Cached);
        let error = wrong.assert_refused(Side::Client, Alert::BAD_CERTIFICATE);
        assert_eq!(error, Error::PinMismatch);
    }
}

fn pinning(own: &kem_certs::Credential) -> ClientConfigBuilder {
    let client = ClientConfig::builder().authentication(Authentication::Any);
    client.key_store(stored(Standing::Pin, own))
}

#[test]
fn a_pin_alone_is_enough_to_resume() {
    let own = Pki::default().server("Ed25519");
    let client = pinning(&own).sessions(Arc::new(SessionCache::default()));
    let server = serving(&own).tickets(TicketKeys::rotating());
    for mode in [Mode::Tls13, Mode::Resumed] {
        connect(&client, &server).assert_works(mode);
    }
}

#[test]
fn an_invalid_key_and_a_stale_crl_have_their_own_alerts() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-1024");
    let client = pinning(&own).small_first_hello(true);
    let wiretap = Wiretap::new(Start::default(), &client, &serving(&own));
    let (mut pair, _) = edit(wiretap, (CERTIFICATE, 0), |m| m.head[500..510].fill(0xFF));
    pair.assert_refused(Side::Client, Alert::ILLEGAL_PARAMETER);

    let client = ClientConfig::builder().verifier(pki.verifier_revoking(&[]));
    Start::at(SystemTime::now() + 25 * DAY)
        .run(&client, &serving(&own))
        .assert_refused(Side::Client, Alert::CERTIFICATE_UNKNOWN);
}
