//! Signed TLS 1.3 with quinn on rustls, in both directions.

use std::sync::{Arc, LazyLock};

use kem_certs::Credential;
use kem_certs::pki_types::PrivateKeyDer;
use kemtls_core::{
    Authentication, CipherSuite, ConnectionOptions, Mode, OfferStatus, ServerConfig, TicketKeys,
};
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::RootCertStore;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::server::WebPkiClientVerifier;

use crate::cases::*;
use crate::sim::{CLIENT, SERVER, Sim};

static CLASSICAL: LazyLock<Pki> = LazyLock::new(|| Pki::new("Ed25519"));

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn roots() -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add(CLASSICAL.root.certificate().clone()).unwrap();
    Arc::new(roots)
}

fn key(credential: &Credential) -> PrivateKeyDer<'static> {
    PrivateKeyDer::Pkcs8(credential.key().pkcs8().to_vec().into())
}

/// A mutual handshake after a Retry, then one resumed with 0-RTT data, each with key updates.
fn check(ours: usize, suite: CipherSuite, start: impl Fn() -> Sim) {
    for (mode, early_data) in [
        (Mode::Tls13, OfferStatus::NotOffered),
        (Mode::Resumed, OfferStatus::Accepted),
    ] {
        let mut sim = start();
        sim.retry = mode == Mode::Tls13;
        sim = sim.run();
        let (status, summary) = (sim.ends[ours].status(), sim.ends[ours].status().summary());
        assert_eq!((status.error(), &sim.ends[ours].lost), (None, &None));
        assert_eq!(
            (summary.mode(), summary.early_data()),
            (Some(mode), early_data)
        );
        assert_eq!(summary.cipher_suite(), Some(suite));
        assert_eq!(sim.round_trips() == 1, mode == Mode::Resumed);
        assert!(status.peer().is_some());
        assert_eq!(
            sim.ends[CLIENT].export().unwrap(),
            sim.ends[SERVER].export().unwrap()
        );
        for end in [CLIENT, SERVER, CLIENT] {
            sim.ends[end].connection().force_key_update();
            sim.ask_again();
            sim = sim.run();
            sim.round_trips();
        }
    }
}

#[test]
fn our_client_reaches_a_rustls_server() {
    for &suite in CipherSuite::ALL {
        let verifier = WebPkiClientVerifier::builder_with_provider(roots(), provider());
        let own = &CLASSICAL.signing_server;
        let mut theirs = rustls::ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .unwrap()
            .with_client_cert_verifier(verifier.build().unwrap())
            .with_single_cert(own.chain().to_vec(), key(own))
            .unwrap();
        (theirs.alpn_protocols, theirs.max_early_data_size) = (vec!["echo".into()], u32::MAX);
        let theirs = QuicServerConfig::try_from(theirs).unwrap();
        let theirs = quinn::ServerConfig::with_crypto(Arc::new(theirs));
        let ours = resuming()
            .verifier(CLASSICAL.roots.clone())
            .credential(CLASSICAL.signing_client.clone())
            .authentication(Authentication::Any)
            .cipher_suites([suite]);
        let ours = connector(ours).early_data(true);
        check(CLIENT, suite, || {
            let (config, status) = ours.prepare(ConnectionOptions::new());
            Sim::between((config, Some(status)), (theirs.clone(), None))
        });
    }
}

#[test]
fn a_rustls_client_reaches_our_server_beside_its_kem_key() {
    for &suite in CipherSuite::ALL {
        let own = &CLASSICAL.signing_client;
        let mut theirs = rustls::ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .unwrap()
            .with_root_certificates(roots())
            .with_client_auth_cert(own.chain().to_vec(), key(own))
            .unwrap();
        (theirs.alpn_protocols, theirs.enable_early_data) = (vec!["echo".into()], true);
        let theirs =
            quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(theirs).unwrap()));
        let ours = ServerConfig::builder()
            .credential(CLASSICAL.server.clone())
            .credential(CLASSICAL.signing_server.clone())
            .require_client_certificate(CLASSICAL.roots.clone())
            .tickets(TicketKeys::rotating())
            .early_data(Arc::new(OnceEach::default()))
            .cipher_suites([suite]);
        let ours = acceptor(ours.alpn(["echo"]));
        check(SERVER, suite, || {
            let (config, status) = ours.prepare(ConnectionOptions::new());
            Sim::between((theirs.clone(), None), (config, Some(status)))
        });
    }
}
