//! Serves gRPC's health service on a loopback port, and calls it.
//!
//! ```sh
//! cargo run -p kemtls-tokio --features tonic --example tonic_health -- \
//!     ca/root.pem server.pem server.key
//! ```

use kem_certs::{Verifier, files};
use kemtls_core::{ClientConfig, ServerConfig};
use kemtls_tokio::axum::Listener;
use kemtls_tokio::hyper::HttpsConnector;
use kemtls_tokio::tonic::incoming;
use tokio::net::TcpListener;
use tonic::transport::{Channel, Endpoint, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [roots, cert, key] = &args[..] else {
        return Err("usage: tonic_health ROOTS CERT KEY".into());
    };

    let config = ServerConfig::builder().credential(files::credential(cert, key)?);
    let tcp = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("https://localhost:{}", tcp.local_addr()?.port());
    let listener = Listener::new(tcp, config.alpn(["h2"]).build()?);
    let (_, service) = tonic_health::server::health_reporter();
    let server = Server::builder().add_service(service);
    tokio::spawn(server.serve_with_incoming(incoming(listener)));

    let servers = Verifier::builder().roots(files::certificates(roots)?);
    let config = ClientConfig::builder().verifier(servers.build()?);
    let connector = HttpsConnector::new(config.alpn(["h2"]).build()?);
    let channel = Channel::connect(connector, Endpoint::from_shared(url)?).await?;
    let mut client = HealthClient::new(channel);
    let reply = client.check(HealthCheckRequest::default()).await?;
    println!("{:?}", reply.get_ref().status());
    Ok(())
}
