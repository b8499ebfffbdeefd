//! Tickets.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kem_certs::Purpose;
use kemtls_core::{
    Alert, Authentication, CipherSuite, ClientConfig, ClientConfigBuilder, Mode,
    ServerConfigBuilder, Session, SessionCache, SessionError, SessionStore, Side, Standing,
    TicketKeys,
};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{DAY, Pki, serving, stored};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn session_from(client: &ClientConfigBuilder, server: &ServerConfigBuilder) -> Session {
    let sessions = Arc::new(SessionCache::default());
    connect(&client.clone().sessions(sessions.clone()), server);
    sessions.take(&"localhost".try_into().unwrap()).unwrap()
}

pub(crate) fn holding(session: &Session, client: ClientConfigBuilder) -> ClientConfigBuilder {
    let sessions = SessionCache::default();
    sessions.put(Session::from_bytes(session.to_bytes().as_ref()).unwrap());
    client.sessions(Arc::new(sessions))
}

#[test]
fn tickets_expire_a_day_after_the_original_authentication() {
    let (pki, now) = (Pki::default(), SystemTime::now());
    let server = serving(&pki.server("ML-KEM-512")).tickets(TicketKeys::rotating());
    let client = pki.trusting().sessions(Arc::new(SessionCache::default()));
    for (hours, mode) in [
        (0, Mode::Kemtls),
        (7, Mode::Resumed),
        (23, Mode::Resumed),
        (24, Mode::Kemtls),
        (47, Mode::Resumed),
    ] {
        Start::at(now + hours * HOUR)
            .run(&client, &server)
            .assert_works(mode);
    }
}

#[test]
fn the_server_keeps_its_own_time() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512")).tickets(TicketKeys::shared(&[1; 32], []));
    let (session, now) = (session_from(&pki.trusting(), &server), SystemTime::now());
    for (server_time, mode) in [
        (now + 23 * HOUR, Mode::Resumed),
        (now + 24 * HOUR, Mode::Kemtls),
        (now - HOUR, Mode::Kemtls),
    ] {
        let mut pair = Start::at(now).pair(&holding(&session, pki.trusting()), &server);
        pair.now = server_time;
        pair.settle();
        pair.assert_works(mode);
    }
}

#[test]
fn a_ticket_keeps_both_identities() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512"))
        .require_client_certificate(pki.verifier())
        .tickets(TicketKeys::rotating());
    let client = pki
        .trusting()
        .credential(pki.client("ML-KEM-768"))
        .sessions(Arc::new(SessionCache::default()));
    let first = connect(&client, &server);
    for _ in 0..2 {
        let mut resumed = connect(&client, &server);
        resumed.assert_works(Mode::Resumed);
        assert_eq!(
            (resumed.client.peer(), resumed.server.peer()),
            (first.client.peer(), first.server.peer())
        );
    }
}

#[test]
fn a_signed_ticket_never_satisfies_a_kem_only_policy() {
    let (pki, keys) = (Pki::default(), TicketKeys::rotating());
    let kem_only = serving(&pki.server("ML-KEM-512")).tickets(keys);
    let both = kem_only.clone().credential(pki.server("Ed25519"));
    let session = session_from(
        &pki.trusting().authentication(Authentication::Signature),
        &both,
    );
    let any = pki.trusting().authentication(Authentication::Any);
    connect(&holding(&session, any.clone()), &both).assert_works(Mode::Resumed);
    connect(&holding(&session, pki.trusting()), &both).assert_works(Mode::Kemtls);
    connect(&holding(&session, any), &kem_only).assert_works(Mode::Kemtls);
}

#[test]
fn an_anonymous_ticket_never_satisfies_a_server_that_requires_a_certificate() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512")).tickets(TicketKeys::rotating());
    let session = session_from(&pki.trusting(), &server);
    let strict = server.require_client_certificate(pki.verifier());
    connect(&holding(&session, pki.trusting()), &strict)
        .assert_refused(Side::Server, Alert::CERTIFICATE_REQUIRED);
}

#[test]
fn each_side_checks_the_ticket_against_the_settings_of_today() {
    let (pki, now) = (Pki::default(), SystemTime::now());
    let own = pki.server("Ed25519");
    let theirs = pki.leaf("Ed25519", Purpose::Client, "client.example", now + HOUR);
    let plain = serving(&own).tickets(TicketKeys::rotating());
    let server = plain.clone().require_client_certificate(pki.verifier());
    let signed = |client: ClientConfigBuilder| {
        client
            .authentication(Authentication::Signature)
            .credential(theirs.clone())
    };
    let client = signed(pki.trusting());
    let session = session_from(&client, &server);
    let trusting = |verifier| signed(ClientConfig::builder().verifier(verifier));
    for (client, server, hours, refuser, alert) in [
        (
            trusting(pki.verifier_revoking(&[&own])),
            server.clone(),
            0,
            Side::Client,
            Alert::CERTIFICATE_REVOKED,
        ),
        (
            trusting(Pki::default().verifier()),
            server.clone(),
            0,
            Side::Client,
            Alert::UNKNOWN_CA,
        ),
        (
            client
                .clone()
                .key_store(stored(Standing::Pin, &pki.server("Ed25519"))),
            server.clone(),
            0,
            Side::Client,
            Alert::BAD_CERTIFICATE,
        ),
        (
            client.clone(),
            plain
                .clone()
                .require_client_certificate(pki.verifier_revoking(&[&theirs])),
            0,
            Side::Server,
            Alert::CERTIFICATE_REVOKED,
        ),
        (
            client.clone(),
            server
                .clone()
                .peer_algorithms(["ML-DSA-65".parse().unwrap()]),
            0,
            Side::Server,
            Alert::CERTIFICATE_REQUIRED,
        ),
        (
            client.clone(),
            server.clone(),
            2,
            Side::Server,
            Alert::CERTIFICATE_EXPIRED,
        ),
    ] {
        Start::at(now + hours * HOUR + Duration::from_secs(60))
            .run(&holding(&session, client), &server)
            .assert_refused(refuser, alert);
    }
    // Neither a client with another key now, nor a server that cannot check it, resumes as the old one.
    let another = pki
        .trusting()
        .authentication(Authentication::Signature)
        .credential(pki.client("Ed25519"));
    connect(&holding(&session, another), &server).assert_works(Mode::Tls13);
    connect(&holding(&session, client), &plain).assert_works(Mode::Tls13);
}

#[test]
fn a_ticket_is_bound_to_the_server_name() {
    let pki = Pki::default();
    let wildcard = pki.leaf(
        "ML-KEM-512",
        Purpose::Server,
        "*.x.example",
        SystemTime::now() + DAY,
    );
    let server = serving(&wildcard).tickets(TicketKeys::rotating());
    let sessions = Arc::new(SessionCache::default());
    let start = |name| Start {
        name,
        ..Start::default()
    };
    start("a.x.example").run(&pki.trusting().sessions(sessions.clone()), &server);
    let mut bytes = sessions
        .take(&"a.x.example".try_into().unwrap())
        .unwrap()
        .to_bytes()
        .as_ref()
        .to_vec();
    // A client that edits its own session still gets no further with the server.
    let at = bytes
        .windows(3)
        .position(|window| window == b"a.x")
        .unwrap();
    bytes[at] = b'b';
    let client = holding(&Session::from_bytes(&bytes).unwrap(), pki.trusting());
    start("b.x.example")
        .run(&client, &server)
        .assert_works(Mode::Kemtls);
}

#[test]
fn servers_that_share_keys_honour_each_other() {
    let pki = Pki::default();
    let server = |keys| serving(&pki.server("ML-KEM-512")).tickets(keys);
    let session = session_from(&pki.trusting(), &server(TicketKeys::shared(&[1; 32], [])));
    for (server, mode) in [
        (
            server(TicketKeys::shared(&[2; 32], [&[1; 32]])),
            Mode::Resumed,
        ),
        (
            server(TicketKeys::shared(&[1; 32], []))
                .cipher_suites([CipherSuite::ChaCha20Poly1305Sha256]),
            Mode::Resumed,
        ),
        (
            server(TicketKeys::shared(&[1; 32], [])).cipher_suites([CipherSuite::Aes256GcmSha384]),
            Mode::Kemtls,
        ),
        (server(TicketKeys::shared(&[2; 32], [])), Mode::Kemtls),
        (server(TicketKeys::rotating()), Mode::Kemtls),
    ] {
        connect(&holding(&session, pki.trusting()), &server).assert_works(mode);
    }
}

#[test]
fn a_stored_key_goes_before_a_ticket() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let server = serving(&own).tickets(TicketKeys::rotating());
    let hinted = pki.trusting().key_store(stored(Standing::Hint, &own));
    let session = session_from(&hinted, &server);
    connect(&holding(&session, hinted), &server).assert_works(Mode::KemtlsPdk);
    connect(&holding(&session, pki.trusting()), &server).assert_works(Mode::Resumed);
}

#[test]
fn a_cut_session_is_an_error() {
    let pki = Pki::default();
    let session = session_from(
        &pki.trusting(),
        &serving(&pki.server("ML-KEM-512")).tickets(TicketKeys::rotating()),
    );
    let mut bytes = session.to_bytes().as_ref().to_vec();
    for len in 0..bytes.len() {
        let expected = if len < 14 {
            SessionError::NotASession
        } else {
            SessionError::Damaged
        };
        assert_eq!(Session::from_bytes(&bytes[..len]).unwrap_err(), expected);
    }
    bytes[14] = 3;
    assert_eq!(
        Session::from_bytes(&bytes).unwrap_err(),
        SessionError::NewerVersion(3)
    );
}

#[test]
fn a_client_that_has_gained_a_certificate_does_not_resume_as_anonymous() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512"))
        .request_client_certificate(pki.verifier())
        .tickets(TicketKeys::rotating());
    let session = session_from(&pki.trusting(), &server);
    let client = holding(
        &session,
        pki.trusting().credential(pki.client("ML-KEM-512")),
    );
    assert!(connect(&client, &server).server.peer().is_some());
}
