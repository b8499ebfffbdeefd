//! An application's own verifier, choice of credential and private key.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use kem_certs::pki_types::{CertificateDer, ServerName, UnixTime};
use kem_certs::{Credential, PrivateKey};
use kemtls_core::{
    Alert, Authentication, ChainVerifier, ClientConfig, ConfigError, CredentialChooser, Error,
    ExternalKey, Fault, HelloInfo, Identity, Mode, Refusal, ServerConfig, SessionCache, Side,
    Standing, TicketKeys, Violation,
};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{Pki, serving, stored};
use kemtls_tests::wiretap::Wiretap;

use crate::editing::{KEM_ENCAPSULATION, verdict};

/// Accepts everyone until it is switched off.
#[derive(Default)]
struct Switch {
    off: AtomicBool,
}

impl Switch {
    fn verdict(&self) -> Result<(), Refusal> {
        if self.off.load(Relaxed) {
            return Err(Refusal::new("not today"));
        }
        Ok(())
    }
}

impl ChainVerifier for Switch {
    fn verify_server(
        &self,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: UnixTime,
    ) -> Result<(), Refusal> {
        self.verdict()
    }

    fn verify_client(&self, _: &[CertificateDer<'_>], _: UnixTime) -> Result<(), Refusal> {
        self.verdict()
    }
}

enum Held {
    Key(PrivateKey),
    Offline,
    Answering(usize),
}

impl Held {
    fn answer(&self, work: impl FnOnce(&PrivateKey) -> Vec<u8>) -> Result<Vec<u8>, Refusal> {
        match self {
            Self::Key(key) => Ok(work(key)),
            Self::Offline => Err(Refusal::new("the HSM is offline")),
            Self::Answering(len) => Ok(vec![0; *len]),
        }
    }

    fn behind(self, credential: &Credential) -> Identity {
        Identity::with_external_key(credential.certified().clone(), Arc::new(self)).unwrap()
    }
}

impl ExternalKey for Held {
    fn decapsulate(&self, ciphertext: &[u8]) -> Result<Vec<u8>, Refusal> {
        self.answer(|key| {
            key.as_kem()
                .unwrap()
                .decapsulate_raw(ciphertext)
                .unwrap()
                .as_bytes()
                .to_vec()
        })
    }

    fn sign(&self, scheme: u16, message: &[u8]) -> Result<Vec<u8>, Refusal> {
        self.answer(|key| key.as_signing().unwrap().sign(scheme, message).unwrap())
    }
}

fn held(credential: &Credential) -> Identity {
    Held::Key(credential.key().clone()).behind(credential)
}

#[test]
fn an_own_verifier_has_the_last_word_in_every_mode_on_either_side() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    for mode in [Mode::Kemtls, Mode::KemtlsPdk, Mode::Resumed] {
        for side in [Side::Client, Side::Server] {
            let judges = [(); 2].map(|()| Arc::new(Switch::default()));
            let server = serving(&own).require_client_certificate_with(judges[1].clone());
            let server = server.tickets(TicketKeys::rotating());
            let client = ClientConfig::builder().chain_verifier(judges[0].clone());
            let client = client.credential(pki.client("ML-KEM-512"));
            let client = match mode {
                Mode::KemtlsPdk => client.key_store(stored(Standing::Hint, &own)),
                Mode::Resumed => client.sessions(Arc::new(SessionCache::default())),
                _ => client,
            };
            connect(&client, &server);
            connect(&client, &server).assert_works(mode);
            judges[side as usize].off.store(true, Relaxed);
            let error = connect(&client, &server).assert_refused(side, Alert::BAD_CERTIFICATE);
            assert_eq!(
                error.to_string(),
                "the peer's certificate was refused: not today"
            );
        }
    }
}

#[test]
fn a_verifier_refuses_the_side_that_it_was_not_written_for() {
    struct Blank;
    impl ChainVerifier for Blank {}
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512"));
    connect(
        &ClientConfig::builder().chain_verifier(Arc::new(Blank)),
        &server,
    )
    .assert_refused(Side::Client, Alert::BAD_CERTIFICATE);
    let server = server.request_client_certificate_with(Arc::new(Blank));
    connect(&pki.trusting(), &server).assert_works(Mode::Kemtls);
    connect(
        &pki.trusting().credential(pki.client("ML-KEM-512")),
        &server,
    )
    .assert_refused(Side::Server, Alert::BAD_CERTIFICATE);
}

#[test]
fn a_chain_that_an_own_verifier_accepts_must_still_prove_its_key() {
    let pki = Pki::default();
    let client = ClientConfig::builder().chain_verifier(Arc::new(Switch::default()));
    let client = client.authentication(Authentication::Any);
    for (algorithm, expected) in [
        ("ML-KEM-512", Error::KeyMismatch),
        ("Ed25519", Error::BadSignature),
    ] {
        let impostor =
            Held::Key(pki.server(algorithm).key().clone()).behind(&pki.server(algorithm));
        let pair = connect(&client, &ServerConfig::builder().identity(impostor));
        assert_eq!(
            (pair.client.error(), pair.client.peer()),
            (Some(&expected), None)
        );
    }
}

#[test]
fn external_keys_serve_both_sides_in_every_mode() {
    let pki = Pki::default();
    for (algorithm, mode) in [
        ("ML-KEM-1024", Mode::Kemtls),
        ("X-Wing", Mode::Kemtls),
        ("X25519", Mode::Kemtls),
        ("ML-KEM-512", Mode::KemtlsPdk),
        ("ECDSA-P256", Mode::Tls13),
    ] {
        let own = pki.server(algorithm);
        let server = ServerConfig::builder().identity(held(&own));
        let mut client = pki.trusting().identity(held(&pki.client(algorithm)));
        if mode == Mode::KemtlsPdk {
            client = client.key_store(stored(Standing::Pin, &own));
        }
        let server = server.require_client_certificate(pki.verifier());
        connect(&client.authentication(Authentication::Any), &server).assert_works(mode);
    }
}

#[test]
fn an_external_key_that_fails_ends_the_handshake_though_another_would_do() {
    let pki = Pki::default();
    for algorithm in ["ML-KEM-512", "Ed25519"] {
        let own = pki.server(algorithm);
        let client = pki.trusting().authentication(Authentication::Any);
        for client in [
            client.clone(),
            client.key_store(stored(Standing::Hint, &own)),
        ] {
            for key in [Held::Offline, Held::Answering(0), Held::Answering(1 << 16)] {
                let server = ServerConfig::builder().identity(key.behind(&own));
                let server = server.credential(pki.server(algorithm));
                let error =
                    connect(&client, &server).assert_refused(Side::Server, Alert::INTERNAL_ERROR);
                assert!(matches!(error, Error::ExternalKey(_)), "{error}");
                assert_eq!(error.fault(), Fault::Local);
            }
        }
    }
}

#[test]
fn a_clients_external_key_that_fails_is_no_reason_to_go_without_the_hint() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let server = serving(&own).request_client_certificate(pki.verifier());
    let client = pki.trusting().key_store(stored(Standing::Hint, &own));
    let client = client.identity(Held::Offline.behind(&pki.client("ML-KEM-512")));
    let client = client.build().unwrap();
    for _ in 0..2 {
        let mut pair = Start::default().pair_with(&client, &server);
        pair.settle();
        let error = pair.assert_refused(Side::Client, Alert::INTERNAL_ERROR);
        assert!(matches!(error, Error::ExternalKey(_)), "{error}");
        assert_eq!(pair.client.summary().mode(), Some(Mode::KemtlsPdk));
        assert!(!pair.client.is_worth_retrying());
    }
}

#[test]
fn an_external_key_never_sees_a_ciphertext_of_the_wrong_length() {
    let pki = Pki::default();
    let server = ServerConfig::builder().identity(Held::Offline.behind(&pki.server("ML-KEM-512")));
    let wiretap = Wiretap::new(Start::default(), &pki.trusting(), &server);
    let error = verdict(wiretap, (KEM_ENCAPSULATION, 0), |parts| {
        parts.head = vec![0, 0, 1, 7]
    });
    assert_eq!(error, Some(Violation::BadEncapsulation.into()));
}

struct Chooser {
    answer: Mutex<Result<Vec<Identity>, Refusal>>,
    asked: Mutex<Vec<String>>,
}

impl CredentialChooser for Chooser {
    fn choose(&self, hello: &HelloInfo<'_>) -> Result<Vec<Identity>, Refusal> {
        let protocols = hello.offered_alpn().iter().copied().chain(hello.alpn());
        let protocols = String::from_utf8(protocols.collect::<Vec<_>>().join(&b' ')).unwrap();
        let name = hello.server_name().unwrap().to_str();
        self.asked
            .lock()
            .unwrap()
            .push(format!("{name} {protocols}"));
        self.answer.lock().unwrap().clone()
    }
}

#[test]
fn a_chooser_is_asked_once_and_its_refusal_holds_in_every_mode() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let identities = [&pki.server("Ed25519"), &own].map(|each| Identity::new(each).unwrap());
    let client = pki
        .trusting()
        .authentication(Authentication::Any)
        .alpn(["a", "b"]);
    for (mode, client) in [
        (Mode::Kemtls, client.clone().small_first_hello(true)),
        (
            Mode::KemtlsPdk,
            client.clone().key_store(stored(Standing::Pin, &own)),
        ),
        (
            Mode::Resumed,
            client.sessions(Arc::new(SessionCache::default())),
        ),
    ] {
        let chooser = Arc::new(Chooser {
            answer: Ok(identities.to_vec()).into(),
            asked: Mutex::default(),
        });
        let server = ServerConfig::builder().credential_chooser(chooser.clone());
        let server = server.alpn(["b"]).tickets(TicketKeys::rotating());
        connect(&client, &server);
        connect(&client, &server).assert_works(mode);
        assert_eq!(*chooser.asked.lock().unwrap(), ["localhost a b b"; 2]);
        let refusal = |alert| Err(Refusal::new("gone").with_alert(alert));
        for (answer, alert) in [
            (refusal(Alert::UNRECOGNIZED_NAME), Alert::UNRECOGNIZED_NAME),
            (refusal(Alert::CLOSE_NOTIFY), Alert::HANDSHAKE_FAILURE),
            (Ok(Vec::new()), Alert::HANDSHAKE_FAILURE),
        ] {
            *chooser.answer.lock().unwrap() = answer;
            connect(&client, &server).assert_refused(Side::Server, alert);
        }
        let both = server.credential(own.clone()).build();
        assert_eq!(both.err(), Some(ConfigError::CredentialsBesideChooser));
    }
}

#[test]
fn a_chosen_credential_is_refused_if_no_client_could_answer_it_in_kind() {
    let pki = Pki::default();
    let chooser = Arc::new(Chooser {
        answer: Mutex::new(Ok(vec![Identity::new(&pki.server("Ed25519")).unwrap()])),
        asked: Mutex::default(),
    });
    let server = ServerConfig::builder()
        .credential_chooser(chooser)
        .require_client_certificate(pki.verifier())
        .peer_algorithms(["ML-KEM-768".parse().unwrap()]);
    let client = pki.trusting().authentication(Authentication::Any);
    let error = connect(&client, &server).assert_refused(Side::Server, Alert::HANDSHAKE_FAILURE);
    assert!(error.to_string().contains("can never be used"), "{error}");
}
