//! Peers that show a valid certificate without holding its key. No public call can build one.

use std::sync::Arc;

use kem_certs::PrivateKey;

use super::{hint, pki, settle, start};
use crate::config::Settings;
use crate::{Alert, Authentication, ClientConfig, Error, ServerConfig};

const MODES: [(&str, bool); 3] = [
    ("ML-KEM-768", false),
    ("ML-KEM-768", true),
    ("Ed25519", false),
];

fn mutual(algorithm: &str, pdk: bool) -> (ClientConfig, ServerConfig) {
    let ([own, theirs], verifier) = pki(algorithm);
    let mut client = ClientConfig::builder()
        .verifier(verifier.clone())
        .credential(theirs);
    if pdk {
        client = client.key_store(hint(own.key().public_key()));
    }
    let server = ServerConfig::builder()
        .credential(own)
        .request_client_certificate(verifier);
    (
        client.authentication(Authentication::Any).build().unwrap(),
        server.build().unwrap(),
    )
}

fn lose_the_key(settings: &mut Settings) {
    let key = &mut settings.identities[0].key;
    *key = Arc::new(PrivateKey::generate(key.algorithm()).unwrap());
}

#[test]
fn a_server_without_its_key_is_never_confirmed_and_reads_nothing() {
    for (algorithm, pdk) in MODES {
        for anonymous in [false, true] {
            let (mut client, mut server) = mutual(algorithm, pdk);
            lose_the_key(&mut Arc::get_mut(&mut server.0).unwrap().settings);
            if anonymous {
                Arc::get_mut(&mut client.0)
                    .unwrap()
                    .settings
                    .identities
                    .clear();
            }
            let mut ends = start(&client, &server);
            settle(&mut ends);
            for end in &ends {
                assert!(!end.is_confirmed() && end.peer().is_none() && end.data().is_empty());
            }
            let errors = ends.each_ref().map(|end| end.error().unwrap().clone());
            match (algorithm, pdk && !anonymous) {
                ("Ed25519", _) => assert_eq!(errors[0], Error::BadSignature),
                // The server cannot read the early Certificate, and so is the first to notice.
                (_, true) => assert_eq!(
                    errors,
                    [
                        Error::AlertReceived(Alert::BAD_RECORD_MAC),
                        Error::KeyMismatch
                    ]
                ),
                _ => assert_eq!(
                    (&errors[0], errors[1].alert()),
                    (&Error::KeyMismatch, Some(Alert::BAD_RECORD_MAC))
                ),
            }
        }
    }
}

#[test]
fn a_client_with_the_certificate_of_another_is_never_authenticated() {
    for (algorithm, pdk) in MODES {
        let (mut client, server) = mutual(algorithm, pdk);
        lose_the_key(&mut Arc::get_mut(&mut client.0).unwrap().settings);
        let mut ends = start(&client, &server);
        settle(&mut ends);
        let [client, server] = ends;
        assert!(server.error().is_some() && server.peer().is_none() && server.data().is_empty());
        assert_eq!(server.summary().client_algorithm(), None);
        assert!(
            client.data().is_empty(),
            "what the server wrote early is of no use to it"
        );
    }
}

#[test]
fn a_server_cannot_pick_a_kind_of_key_that_the_client_did_not_offer() {
    let ([own, _], verifier) = pki("Ed25519");
    let mut client = ClientConfig::builder().verifier(verifier).build().unwrap();
    // The server hears an offer of Ed25519, as if it ignored the real one.
    Arc::get_mut(&mut client.0).unwrap().schemes = vec![0x0807];
    let mut ends = start(
        &client,
        &ServerConfig::builder().credential(own).build().unwrap(),
    );
    settle(&mut ends);
    assert_eq!(
        ends[0].error(),
        Some(&Error::KeyNotAccepted("Ed25519".parse().unwrap()))
    );
    assert_eq!(
        ends[1].error(),
        Some(&Error::AlertReceived(Alert::UNSUPPORTED_CERTIFICATE))
    );
}
