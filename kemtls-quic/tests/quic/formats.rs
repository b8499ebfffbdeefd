//! What an earlier release stored must still open. These fixtures never change.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kem_certs::{Verifier, files};
use kemtls_core::{
    ClientConfig, ClientConfigBuilder, Mode, OfferStatus, ServerConfig, Session, SessionCache,
    SessionStore, TicketKeys,
};
use kemtls_pdk::{KeyCache, ReplayCache};

use crate::cases::{client, connector};
use crate::crypto_streams::{settle, start};

fn from_tcp(name: &str) -> PathBuf {
    [
        env!("CARGO_MANIFEST_DIR"),
        "../tests/fixtures/connection-v1",
        name,
    ]
    .iter()
    .collect()
}

/// Runs the two ends that made the fixtures, an hour later.
fn connect(with: impl FnOnce(ClientConfigBuilder) -> ClientConfigBuilder) -> (Mode, OfferStatus) {
    let made_at = std::fs::read_to_string(from_tcp("unix-time")).unwrap();
    let made_at = SystemTime::UNIX_EPOCH + Duration::from_secs(made_at.trim().parse().unwrap());
    let roots = Verifier::builder().roots(files::certificates(from_tcp("root.pem")).unwrap());
    let roots = roots.build().unwrap();
    let [client, server] = ["client.pem", "server.pem"]
        .map(|name| files::credential(from_tcp(name), from_tcp(name)).unwrap());
    let server = ServerConfig::builder()
        .credential(server)
        .require_client_certificate(roots.clone())
        .tickets(TicketKeys::shared(&[7; 32], []))
        .early_data(Arc::new(ReplayCache::new(made_at)));
    let client = with(ClientConfig::builder().verifier(roots).credential(client));
    let (client, server) = (client.alpn(["echo"]).build(), server.alpn(["echo"]).build());
    let now = made_at + Duration::from_secs(3600);
    settle(
        &mut start(&client.unwrap(), &server.unwrap(), now),
        usize::MAX,
        now,
    )
}

fn resume(stored: &[u8]) -> (Mode, OfferStatus) {
    let (session, sessions) = (
        Session::from_bytes(stored).unwrap(),
        SessionCache::default(),
    );
    assert_eq!(session.to_bytes().as_ref(), stored);
    sessions.put(session);
    connect(|client| client.sessions(Arc::new(sessions)))
}

#[test]
fn a_version_1_session_from_tcp_resumes() {
    let stored = std::fs::read(from_tcp("session")).unwrap();
    assert_eq!(resume(&stored), (Mode::Resumed, OfferStatus::NotOffered));
}

#[test]
fn a_version_2_session_and_its_ticket_resume_with_0_rtt() {
    let stored = include_bytes!("../fixtures/session-v2");
    assert_eq!(resume(stored), (Mode::Resumed, OfferStatus::Accepted));
}

#[test]
fn a_version_1_key_cache_from_tcp_gives_a_pdk_handshake() {
    let copy = tempfile::tempdir().unwrap();
    for entry in from_tcp("key-cache").read_dir().unwrap().flatten() {
        std::fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let cache = Arc::new(KeyCache::in_directory(copy.path()).unwrap());
    assert_eq!(connect(|client| client.key_store(cache)).0, Mode::KemtlsPdk);
}

#[test]
fn version_1_parameters_are_restored() {
    let (stored, connector) = (
        include_bytes!("../fixtures/parameters-v1"),
        connector(client()),
    );
    let name = || "localhost".try_into().unwrap();
    connector.restore_parameters(name(), stored).unwrap();
    assert_eq!(connector.saved_parameters(&name()).unwrap(), stored);
}
