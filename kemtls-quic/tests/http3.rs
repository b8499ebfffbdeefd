//! The two HTTP/3 examples.

#[expect(dead_code)]
#[path = "../examples/h3_client.rs"]
mod h3_client;
#[expect(dead_code)]
#[path = "../examples/h3_server.rs"]
mod h3_server;
#[path = "quic/tamper.rs"]
mod tamper;

use std::sync::Arc;
use std::time::Duration;

use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};
use kemtls_core::{Authentication, ClientConfig, ConnectionOptions, ServerConfig};
use kemtls_quic::quinn::{Connection, ConnectionError, Endpoint};
use kemtls_quic::{Acceptor, Connector, Error, Handshake};

use self::tamper::{Passage, Space, tampered};

const PATIENCE: Duration = Duration::from_secs(90);
const URL: &str = "https://localhost/page";

/// A server with this kind of leaf, and a client's handshake with it.
fn start(leaf: &str) -> (Acceptor, Endpoint, Handshake) {
    let ca = Authority::root("ML-DSA-44".parse().unwrap(), &CaParams::new("Test CA")).unwrap();
    let key = PrivateKey::generate(leaf.parse().unwrap()).unwrap();
    let params = LeafParams::new(Purpose::Server, ["localhost".parse().unwrap()]);
    let chain = vec![ca.issue(key.public_key(), &params).unwrap()];
    let server = ServerConfig::builder()
        .credential(Credential::new(chain, key).unwrap())
        .alpn(["h3"]);
    let acceptor = Acceptor::new(server.build().unwrap()).unwrap();
    let roots = Verifier::builder().roots([ca.certificate().clone()]);
    let client = ClientConfig::builder()
        .verifier(roots.build().unwrap())
        .authentication(Authentication::Any)
        .alpn(["h3"]);
    let connector = Connector::new(client.build().unwrap()).unwrap();

    let any = "127.0.0.1:0".parse().unwrap();
    let endpoint = Endpoint::server(acceptor.server_config(), any).unwrap();
    let handshake = connector.timeout(PATIENCE).start(
        &Endpoint::client(any).unwrap(),
        endpoint.local_addr().unwrap(),
        "localhost".try_into().unwrap(),
        ConnectionOptions::new(),
    );
    (acceptor.timeout(PATIENCE), endpoint, handshake.unwrap())
}

#[tokio::test]
async fn the_client_gets_the_servers_page_and_both_end_cleanly() {
    for (leaf, mode) in [("ML-KEM-768", "kemtls"), ("ML-DSA-65", "tls13")] {
        let (acceptor, endpoint, handshake) = start(leaf);
        let mut body = Vec::new();
        let (fetched, served) = tokio::join!(
            h3_client::fetch(handshake, URL.parse().unwrap(), &mut body),
            async { h3_server::serve(&acceptor, endpoint.accept().await.unwrap()).await }
        );
        fetched.unwrap();
        served.unwrap();
        assert_eq!(body, format!("you asked for /page by {mode}\n").as_bytes());
    }
}

/// Waits for the request, and answers with a control stream that lacks SETTINGS. Returns how the
/// client then closed the connection, if it did.
async fn provoke(connection: &Connection) -> Result<(), ConnectionError> {
    const CONTROL_STREAM_WITH_GOAWAY: [u8; 4] = [0, 7, 1, 0];
    const RESERVED_STREAM: [u8; 1] = [0x21];
    let (_response, mut request) = connection.accept_bi().await?;
    assert!(!request.read_to_end(1000).await.unwrap().is_empty());
    // By when the second has been acknowledged, the client has had its turn to act on the first.
    for bytes in [&CONTROL_STREAM_WITH_GOAWAY[..], &RESERVED_STREAM] {
        let mut stream = connection.open_uni().await?;
        let _ = stream.write_all(bytes).await;
        let _ = stream.finish();
        let _ = stream.stopped().await;
    }
    connection.close_reason().map_or(Ok(()), Err)
}

#[tokio::test]
async fn the_client_asks_before_the_servers_finished_and_reads_no_settings_without_it() {
    for withholds in [true, false] {
        let (acceptor, endpoint, handshake) = start("ML-KEM-768");
        let server = async {
            let edit = move |passage, bytes: &mut Vec<u8>| {
                if withholds && passage == Passage::Sent(Space::OneRtt) {
                    bytes.clear();
                }
            };
            let config = tampered(acceptor.server_config(), Arc::new(edit));
            let incoming = endpoint.accept().await.unwrap();
            let connecting = incoming.accept_with(Arc::new(config)).unwrap();
            let connection = connecting.await.unwrap();
            let reaction = provoke(&connection).await;
            if withholds {
                connection.close(77u8.into(), b"");
                return reaction;
            }
            Err(connection.closed().await)
        };
        let mut body = Vec::new();
        let client = h3_client::fetch(handshake, URL.parse().unwrap(), &mut body);
        let (fetched, reaction) = tokio::join!(client, server);
        let code = |error: &ConnectionError| match error {
            ConnectionError::ApplicationClosed(close) => close.error_code.into_inner(),
            other => panic!("{other}"),
        };
        let failure = fetched.unwrap_err();
        match (withholds, reaction, failure.downcast_ref()) {
            (true, Ok(()), Some(Error::Connection(error))) => assert_eq!(code(error), 77),
            (false, Err(error), None) => {
                assert_eq!(code(&error), h3::error::Code::H3_MISSING_SETTINGS.value());
            }
            other => panic!("{other:?}: {failure}"),
        }
        assert!(body.is_empty());
    }
}
