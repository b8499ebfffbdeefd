//! Greets each client by the names in its certificate.
//!
//! ```sh
//! cargo run -p kemtls-tokio --features axum --example axum_server -- \
//!     127.0.0.1:4433 ca/root.pem server.pem server.key
//! ```

use axum::Router;
use axum::extract::ConnectInfo;
use axum::routing::get;
use kem_certs::{Verifier, files};
use kemtls_core::{PeerIdentity, ServerConfig};
use kemtls_tokio::axum::{ClientInfo, Listener};
use tokio::net::TcpListener;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [address, roots, cert, key] = &args[..] else {
        return Err("usage: axum_server ADDRESS ROOTS CERT KEY".into());
    };
    let clients = Verifier::builder().roots(files::certificates(roots)?);
    let config = ServerConfig::builder()
        .credential(files::credential(cert, key)?)
        .require_client_certificate(clients.build()?)
        .alpn(["h2", "http/1.1"])
        .build()?;

    let tcp = TcpListener::bind(address).await?;
    eprintln!("listening on {}", tcp.local_addr()?);
    let app = Router::new().route("/", get(greet));
    let app = app.into_make_service_with_connect_info::<ClientInfo>();
    Ok(axum::serve(Listener::new(tcp, config), app).await?)
}

async fn greet(ConnectInfo(client): ConnectInfo<ClientInfo>) -> String {
    let names = client.identity().into_iter().flat_map(PeerIdentity::names);
    names.map(|name| format!("hello, {name}\n")).collect()
}
