//! The hyper connector against the axum listener.

mod grpc;

use std::error::Error;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::routing::{get, post};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Request, Response, Version};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};
use kemtls_core::{ClientConfig, ClientConfigBuilder, Mode, PeerIdentity, ServerConfig, Summary};
use kemtls_tokio::axum::{ClientInfo, Listener};
use kemtls_tokio::hyper::HttpsConnector;
use kemtls_tokio::{Acceptor, Connector};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};

struct Ca(Authority);

impl Ca {
    fn new() -> Self {
        Self(Authority::root("ML-DSA-44".parse().unwrap(), &CaParams::new("Test CA")).unwrap())
    }

    fn issue(&self, purpose: Purpose, name: &str) -> Credential {
        let key = PrivateKey::generate("ML-KEM-768".parse().unwrap()).unwrap();
        let params = LeafParams::new(purpose, [name.parse().unwrap()]);
        Credential::new(vec![self.0.issue(key.public_key(), &params).unwrap()], key).unwrap()
    }

    fn verifier(&self) -> Verifier {
        let roots = [self.0.certificate().clone()];
        Verifier::builder().roots(roots).build().unwrap()
    }

    fn client(&self) -> ClientConfigBuilder {
        ClientConfig::builder().verifier(self.verifier())
    }

    async fn serve(&self, timeout: Duration, max_handshakes: usize) -> SocketAddr {
        let config = ServerConfig::builder()
            .credential(self.issue(Purpose::Server, "127.0.0.1"))
            .request_client_certificate(self.verifier())
            .alpn(["h2", "http/1.1"]);
        let acceptor = Acceptor::new(config.build().unwrap()).timeout(timeout);
        let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = tcp.local_addr().unwrap();
        let listener =
            Listener::new(tcp, acceptor).max_handshakes(NonZeroUsize::new(max_handshakes).unwrap());
        let app = Router::new()
            .route("/", get(who))
            .route("/echo", post(async |body: String| body));
        let app = app.into_make_service_with_connect_info::<ClientInfo>();
        tokio::spawn(axum::serve(listener, app).into_future());
        address
    }
}

const PATIENT: Duration = Duration::from_secs(3600);

async fn who(ConnectInfo(client): ConnectInfo<ClientInfo>) -> String {
    let name = client.identity().map(|who| who.names()[0].to_string());
    let mode = client.summary().mode().unwrap();
    format!("{name:?} {} {mode}", client.address().ip())
}

fn client(connector: HttpsConnector) -> Client<HttpsConnector, String> {
    Client::builder(TokioExecutor::new()).build(connector)
}

async fn fetch(connector: HttpsConnector, url: String) -> Result<Response<Incoming>, String> {
    let response = client(connector).get(url.parse().unwrap()).await;
    response.map_err(|error| error.source().unwrap().to_string())
}

async fn text(response: Response<Incoming>) -> String {
    let body = response.into_body().collect().await.unwrap().to_bytes();
    String::from_utf8(body.to_vec()).unwrap()
}

#[tokio::test]
async fn each_side_learns_who_the_other_is_in_both_versions() {
    let ca = Ca::new();
    let address = ca.serve(PATIENT, 100).await;
    for (alpn, version) in [("h2", Version::HTTP_2), ("http/1.1", Version::HTTP_11)] {
        let credential = ca.issue(Purpose::Client, "spiffe://example.org/web");
        let config = ca.client().credential(credential).alpn([alpn]);
        let connector = Connector::new(config.build().unwrap()).wait_for_confirmation(true);
        let response = fetch(
            HttpsConnector::new(connector),
            format!("https://{address}/"),
        );
        let response = response.await.unwrap();
        assert_eq!(response.version(), version);
        let server = response.extensions().get::<PeerIdentity>().unwrap();
        assert_eq!(server.names(), ["127.0.0.1".parse().unwrap()]);
        let summary = response.extensions().get::<Summary>().unwrap();
        assert_eq!(summary.mode(), Some(Mode::Kemtls));
        let expected = r#"Some("spiffe://example.org/web") 127.0.0.1 kemtls"#;
        assert_eq!(text(response).await, expected);
    }
}

#[tokio::test]
async fn large_bodies_cross_in_both_versions() {
    let ca = Ca::new();
    let address = ca.serve(PATIENT, 100).await;
    let body: String = (0..200_000).map(|n| format!("{n} ")).collect();
    for alpn in ["h2", "http/1.1"] {
        let client = client(HttpsConnector::new(
            ca.client().alpn([alpn]).build().unwrap(),
        ));
        for _ in 0..2 {
            let request = Request::post(format!("https://{address}/echo")).body(body.clone());
            let response = client.request(request.unwrap()).await.unwrap();
            assert!(text(response).await == body);
        }
    }
}

#[tokio::test]
async fn the_connector_refuses_plain_http_and_unverified_servers() {
    let ca = Ca::new();
    let address = ca.serve(PATIENT, 100).await;
    let trusting = HttpsConnector::new(ca.client().build().unwrap());
    let stranger = HttpsConnector::new(Ca::new().client().build().unwrap());
    let misnamed = trusting
        .clone()
        .server_name("db.example".try_into().unwrap());
    for (connector, scheme, expected) in [
        (trusting.clone(), "http", "must begin with https://"),
        (stranger, "https", "certificate is not valid"),
        (misnamed, "https", "db.example"),
    ] {
        let error = fetch(connector, format!("{scheme}://{address}/")).await;
        let error = error.unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    let response = fetch(trusting, format!("https://{address}/")).await;
    assert_eq!(text(response.unwrap()).await, "None 127.0.0.1 kemtls");
}

#[tokio::test]
async fn a_silent_client_holds_up_no_other() {
    let ca = Ca::new();
    let address = ca.serve(PATIENT, 100).await;
    let _silent = TcpStream::connect(address).await.unwrap();
    let connector = HttpsConnector::new(ca.client().build().unwrap());
    let response = fetch(connector, format!("https://{address}/")).await;
    assert_eq!(response.unwrap().status(), 200);
}

#[tokio::test]
async fn at_the_limit_a_client_waits_until_a_silent_one_is_dropped() {
    let ca = Ca::new();
    let address = ca.serve(Duration::from_secs(1), 1).await;
    let mut silent = TcpStream::connect(address).await.unwrap();
    let connector = HttpsConnector::new(ca.client().build().unwrap());
    let response = fetch(connector, format!("https://{address}/")).await;
    assert_eq!(response.unwrap().status(), 200);
    let mut byte = [0];
    let dropped = tokio::time::timeout(Duration::ZERO, silent.read(&mut byte));
    assert_eq!(dropped.await.unwrap().unwrap(), 0);
}

#[tokio::test]
async fn silent_clients_that_take_every_place_shut_nobody_out() {
    let ca = Ca::new();
    let address = ca.serve(PATIENT, 2).await;
    let mut oldest = TcpStream::connect(address).await.unwrap();
    let _second = TcpStream::connect(address).await.unwrap();
    let connector = Connector::new(ca.client().build().unwrap()).timeout(Duration::from_secs(60));
    let response = fetch(
        HttpsConnector::new(connector),
        format!("https://{address}/"),
    );
    assert_eq!(response.await.unwrap().status(), 200);
    assert_eq!(oldest.read(&mut [0]).await.unwrap(), 0);
}
