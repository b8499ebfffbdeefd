//! tonic's client against tonic's server. Its own TLS is compiled in, as in most programs.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::mpsc;

use kem_certs::Purpose;
use kemtls_core::{ClientConfigBuilder, Mode, ServerConfig};
use kemtls_tokio::axum::{ClientInfo, Listener};
use kemtls_tokio::hyper::HttpsConnector;
use kemtls_tokio::tonic::incoming;
use kemtls_tokio::{Acceptor, Connector};
use tokio::net::{TcpListener, TcpStream};
use tonic::Request;
use tonic::service::InterceptorLayer;
use tonic::transport::{Channel, Endpoint, Server};
use tonic_health::ServingStatus;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus::{NotServing, Serving};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::server::{HealthReporter, health_reporter};

use crate::{Ca, PATIENT};

/// A server that requires client certificates, and tells who made each call.
async fn serve(ca: &Ca) -> (SocketAddr, HealthReporter, mpsc::Receiver<ClientInfo>) {
    let config = ServerConfig::builder()
        .credential(ca.issue(Purpose::Server, "127.0.0.1"))
        .require_client_certificate(ca.verifier())
        .alpn(["h2"]);
    let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = tcp.local_addr().unwrap();
    let listener = Listener::new(tcp, Acceptor::new(config.build().unwrap()).timeout(PATIENT));
    let (sender, callers) = mpsc::channel();
    let note_caller = InterceptorLayer::new(move |request: Request<()>| {
        let caller = request.extensions().get::<ClientInfo>().unwrap();
        sender.send(caller.clone()).unwrap();
        Ok(request)
    });
    let (health, service) = health_reporter();
    let server = Server::builder().layer(note_caller).add_service(service);
    tokio::spawn(server.serve_with_incoming(incoming(listener)));
    (address, health, callers)
}

fn member(ca: &Ca) -> ClientConfigBuilder {
    ca.client()
        .credential(ca.issue(Purpose::Client, "web.example"))
}

fn connector(config: ClientConfigBuilder) -> HttpsConnector {
    HttpsConnector::new(Connector::new(config.alpn(["h2"]).build().unwrap()).timeout(PATIENT))
}

fn endpoint(scheme: &str, address: SocketAddr) -> Endpoint {
    Endpoint::from_shared(format!("{scheme}://{address}")).unwrap()
}

fn causes(error: &dyn Error) -> String {
    let rest = error.source().map(causes).unwrap_or_default();
    format!("{error}: {rest}")
}

#[tokio::test]
async fn calls_and_streams_cross_and_the_server_learns_who_calls() {
    let ca = Ca::new();
    let (address, health, callers) = serve(&ca).await;
    let _silent = TcpStream::connect(address).await.unwrap();
    let channel = Channel::connect(connector(member(&ca)), endpoint("https", address));
    let mut client = HealthClient::new(channel.await.unwrap());

    let reply = client.check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(reply.get_ref().status(), Serving);
    let caller = callers.try_recv().unwrap();
    let names = caller.identity().unwrap().names();
    assert_eq!(names, ["web.example".parse().unwrap()]);
    assert_eq!(caller.address().ip(), address.ip());
    assert_eq!(caller.summary().mode(), Some(Mode::Kemtls));

    let changes = client.watch(HealthCheckRequest::default()).await;
    let mut changes = changes.unwrap().into_inner();
    assert_eq!(changes.message().await.unwrap().unwrap().status(), Serving);
    health
        .set_service_status("", ServingStatus::NotServing)
        .await;
    let change = changes.message().await.unwrap().unwrap();
    assert_eq!(change.status(), NotServing);
}

#[tokio::test]
async fn a_refused_call_reaches_no_service_and_the_server_goes_on() {
    let ca = Ca::new();
    let (address, _health, callers) = serve(&ca).await;
    let call = async |config, scheme| {
        let channel = Channel::new(connector(config), endpoint(scheme, address));
        let mut client = HealthClient::new(channel);
        client.check(HealthCheckRequest::default()).await
    };
    for (config, scheme, expected) in [
        (member(&ca), "http", "must begin with https://"),
        (member(&Ca::new()), "https", "certificate is not valid"),
        (ca.client(), "https", "certificate_required"),
    ] {
        let error = causes(&call(config, scheme).await.unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
    assert!(callers.try_recv().is_err());
    call(member(&ca), "https").await.unwrap();
}

/// The manual warns of this.
#[tokio::test]
async fn connect_with_connector_wants_tonics_own_tls() {
    let ca = Ca::new();
    let endpoint = endpoint("https", serve(&ca).await.0);
    let channel = endpoint.connect_with_connector(connector(member(&ca)));
    let error = causes(&channel.await.unwrap_err());
    assert!(error.contains("HTTPS without TLS enabled"), "{error}");
}
