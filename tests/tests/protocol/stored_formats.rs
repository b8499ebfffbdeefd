//! What an earlier release stored must still open. These fixtures never change.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kem_certs::{Verifier, files};
use kemtls_core::{
    ClientConfig, ClientConfigBuilder, Mode, OfferStatus, ServerConfigBuilder, Session,
    SessionCache, SessionStore, TicketKeys,
};
use kemtls_pdk::KeyCache;
use kemtls_tests::pair::Start;
use kemtls_tests::pki::serving;

fn fixture(name: &str) -> PathBuf {
    [
        env!("CARGO_MANIFEST_DIR"),
        "fixtures",
        "connection-v1",
        name,
    ]
    .iter()
    .collect()
}

/// The two ends that made the fixtures, an hour later.
fn ends() -> (Start, ClientConfigBuilder, ServerConfigBuilder) {
    let made_at: u64 = std::fs::read_to_string(fixture("unix-time"))
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    let start = Start::at(SystemTime::UNIX_EPOCH + Duration::from_secs(made_at + 3600));
    let roots = Verifier::builder()
        .roots(files::certificates(fixture("root.pem")).unwrap())
        .build()
        .unwrap();
    let [client, server] = ["client.pem", "server.pem"]
        .map(|name| files::credential(fixture(name), fixture(name)).unwrap());
    let server = serving(&server)
        .require_client_certificate(roots.clone())
        .tickets(TicketKeys::shared(&[7; 32], []));
    (
        start,
        ClientConfig::builder().verifier(roots).credential(client),
        server,
    )
}

#[test]
fn a_version_1_session_and_its_ticket_resume() {
    let ((start, client, server), sessions) = (ends(), Arc::new(SessionCache::default()));
    sessions.put(Session::from_bytes(&std::fs::read(fixture("session")).unwrap()).unwrap());
    let mut pair = start.run(&client.sessions(sessions), &server);
    pair.assert_works(Mode::Resumed);
    assert_eq!(
        pair.server.peer().unwrap().names(),
        ["client.example".parse().unwrap()]
    );
}

#[test]
fn a_version_1_key_cache_gives_a_pdk_handshake() {
    // The server requires a certificate, so it declines a key that comes without one.
    for (folder, mode) in [
        ("key-cache", Mode::KemtlsPdk),
        ("key-cache-unasked", Mode::Kemtls),
    ] {
        let ((start, client, server), copy) = (ends(), tempfile::tempdir().unwrap());
        for entry in fixture(folder).read_dir().unwrap().flatten() {
            std::fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
        }
        let cache = KeyCache::in_directory(copy.path()).unwrap();
        let mut pair = start.run(&client.key_store(Arc::new(cache)), &server);
        pair.assert_works(mode);
        assert_ne!(pair.client.summary().stored_key(), OfferStatus::NotOffered);
    }
}
